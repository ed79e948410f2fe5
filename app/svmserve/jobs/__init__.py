"""The training queue, its worker, and the child process that fits. Importing this does not import DBOS."""

from svmserve.jobs.job import QueueStats
from svmserve.jobs.queue import Jobs
from svmserve.jobs.trainer import trainer

__all__ = ["Jobs", "QueueStats", "trainer"]
