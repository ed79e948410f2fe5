"""The training queue, its worker, and the child process that fits. Importing this does not import DBOS."""

from app.jobs.job import Job, JobProgress, QueueStats, Status
from app.jobs.queue import Jobs
from app.jobs.trainer import trainer

__all__ = ["Job", "JobProgress", "Jobs", "QueueStats", "Status", "trainer"]
