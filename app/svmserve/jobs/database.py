"""The job database, on SQLite or PostgreSQL: DBOS's workflows, workers' heartbeats, and the totals of old jobs."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus

from svmserve.errors import Unavailable
from svmserve.jobs.connection import database_errors, open_engine
from svmserve.jobs.job import JobRequest, Outcome, QueueStats, Totals
from svmserve.records import Job, JobProgress, Status
from svmserve.registry.promotion import UNCONVERGED, held_back
from svmserve.settings import Settings

# Stored with every job. DBOS runs a job only under the names and the version it was queued with, so these never change.
APPLICATION = "svmserve"
APPLICATION_VERSION = "1"
QUEUE = "training"
WORKFLOW = "train"

POOL_SIZE = 5
SET_UP_SECONDS = 60
PROGRESS = "progress"
STATES: dict[Status, list[str]] = {
    "queued": ["ENQUEUED"],
    "running": ["PENDING"],
    "succeeded": ["SUCCESS"],
    "failed": ["ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"],
    "cancelled": ["CANCELLED"],
}
_STATUS = {state: status for status, states in STATES.items() for state in states}
_ACTIVE = STATES["queued"] + STATES["running"]

_WORKERS = sa.Table(
    "svmserve_workers",
    sa.MetaData(),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("seen", sa.Double, nullable=False),
)
_TOTALS = sa.Table("svmserve_totals", sa.MetaData(), sa.Column("totals", sa.Text, nullable=False))


class Database:
    """Creates or upgrades the tables when opened. No method waits for a database that is down."""

    def __init__(self, settings: Settings) -> None:
        self._timeout = settings.worker_timeout
        # Heartbeats use the database's clock, so that the machines' clocks need not agree.
        now = (
            "((julianday('now') - 2440587.5) * 86400)"
            if settings.sqlite_path
            else "extract(epoch from clock_timestamp())"
        )
        self._now = sa.literal_column(now, sa.Double)
        with database_errors(), ExitStack() as undo:
            self.engine = open_engine(settings, POOL_SIZE)
            undo.callback(self.engine.dispose)
            self._client = DBOSClient(
                system_database_engine=self.engine,
                serializer=DBOSPortableJSONSerializer(),
                application_name=APPLICATION,
                retry_connection_errors=False,
            )
            self._create_tables()
            self._migrate()
            undo.pop_all()

    def close(self) -> None:
        self._client.destroy()
        self.engine.dispose()

    @database_errors()
    def enqueue(self, job_id: str, request: JobRequest) -> None:
        """Does nothing if the id is taken."""
        options: EnqueueOptions = {
            "workflow_name": WORKFLOW,
            "queue_name": QUEUE,
            "workflow_id": job_id,
            "app_version": APPLICATION_VERSION,
            # The one free-form field that DBOS can filter by on both databases.
            "authenticated_user": request.model,
        }
        self._client.enqueue(options, request.model_dump(mode="json"))

    @database_errors()
    def find(self, job_id: str) -> tuple[Job, JobRequest] | None:
        rows = self._client.list_workflows(workflow_ids=[job_id])
        return (self._job(rows[0]), _request(rows[0])) if rows else None

    @database_errors()
    def find_many(self, job_ids: list[str]) -> dict[str, Job]:
        """In the order of `job_ids`, without those that do not exist."""
        rows = {row.workflow_id: row for row in self._client.list_workflows(workflow_ids=job_ids)} if job_ids else {}
        return {job_id: self._job(rows[job_id]) for job_id in job_ids if job_id in rows}

    @database_errors()
    def jobs(self, model: str | None, status: Status | None, offset: int, limit: int) -> list[Job]:
        """Newest first."""
        states = STATES[status] if status else None
        if not (newest := self._outlines(states, user=model, sort_desc=True, limit=offset + limit)):
            return []
        # SQLite before 3.42 stamps whole seconds, and only an ascending query keeps ties in the order of submission.
        since = datetime.fromtimestamp((newest[-1].created_at or 0) // 1000, UTC).isoformat()
        page = [row.workflow_id for row in self._outlines(states, user=model, start_time=since)][::-1][offset:][:limit]
        return list(self.find_many(page).values())

    @database_errors()
    def open_queue(self) -> None:
        self._client.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=0.1)

    @database_errors()
    def cancel(self, job_id: str) -> None:
        self._client.cancel_workflow(job_id)

    def queued(self) -> int:
        return len(self._outlines(STATES["queued"]))

    def stats(self) -> QueueStats:
        # Read in this order, a job that is being pruned is among the rows or in the totals.
        rows = self._outlines(None)
        totals = _with_jobs(self._stored_totals(), rows, math.inf)
        statuses = [_STATUS[row.status] for row in rows]
        alive = sum(self.workers().values())
        return QueueStats(statuses.count("queued"), statuses.count("running"), alive, totals.ended)

    def owners(self) -> set[str]:
        """The workers, dead or alive, that hold a job."""
        return {row.executor_id for row in self._outlines(STATES["running"]) if row.executor_id}

    @database_errors()
    def uploads_in_use(self) -> set[str]:
        rows = self._client.list_workflows(name=WORKFLOW, status=_ACTIVE, load_output=False)
        return {_request(row).upload for row in rows}

    @database_errors()
    def prune(self, older_than: float) -> None:
        """Forget the jobs that ended more than `older_than` seconds ago, once the totals count them."""
        cutoff = int((time.time() - older_than) * 1000)
        stored = self._stored_totals()
        ended = self._outlines([state for state in _STATUS if state not in _ACTIVE])
        totals = _with_jobs(stored, ended, cutoff)
        totals.until = max(totals.until, cutoff)
        swap = _TOTALS.update().where(_TOTALS.c.totals == stored).values(totals=totals.model_dump_json())
        with self.engine.begin() as connection:
            if not connection.execute(swap).rowcount:
                return  # another worker is pruning
        old = [row.workflow_id for row in ended if _end(row) < cutoff]
        for start in range(0, len(old), 500):
            self._client.delete_workflows(old[start : start + 500])

    @database_errors()
    def workers(self) -> dict[str, bool]:
        """Whether each known worker's heartbeat is recent."""
        with self.engine.connect() as connection:
            rows = connection.execute(sa.select(_WORKERS.c.id, self._now - _WORKERS.c.seen))
            return {worker: silence < self._timeout for worker, silence in rows}

    @database_errors()
    def beat(self, worker: str) -> None:
        with self.engine.begin() as connection:
            if not connection.execute(_WORKERS.update().where(_WORKERS.c.id == worker).values(seen=self._now)).rowcount:
                connection.execute(_WORKERS.insert().values(id=worker, seen=self._now))

    @database_errors()
    def forget(self, worker: str) -> None:
        with self.engine.begin() as connection:
            connection.execute(_WORKERS.delete().where(_WORKERS.c.id == worker))

    @contextmanager
    def _alone(self) -> Iterator[sa.Connection]:
        """A transaction in which no other process sets up the database. IF NOT EXISTS does not stop a collision."""
        # CREATE INDEX CONCURRENTLY waits for every snapshot. A statement that blocks on the lock holds one, and so
        # does one with parameters until its transaction ends.
        lock = f"SELECT pg_try_advisory_xact_lock(hashtext('{_WORKERS.name}'))"
        for _ in range(SET_UP_SECONDS * 10):
            with self.engine.begin() as connection:
                if self.engine.dialect.name != "postgresql" or connection.exec_driver_sql(lock).scalar():
                    yield connection
                    return
            time.sleep(0.1)
        raise Unavailable("another process is still setting up the job database: try again shortly")

    def _migrate(self) -> None:
        """DBOS.migrate would connect in its own way, and rely on a session's lock. Neither holds behind a pooler."""
        with self._alone():
            self._client._sys_db.run_migrations()

    def _create_tables(self) -> None:
        with self._alone() as connection:
            for table in (_WORKERS, _TOTALS):
                connection.execute(sa.schema.CreateTable(table, if_not_exists=True))
            first = sa.select(sa.literal(Totals().model_dump_json(), sa.Text)).where(~sa.select(_TOTALS).exists())
            connection.execute(_TOTALS.insert().from_select(["totals"], first))

    @database_errors()
    def _stored_totals(self) -> str:
        with self.engine.connect() as connection:
            return str(connection.scalar(sa.select(_TOTALS)))

    @database_errors()
    def _outlines(self, states: list[str] | None, **filters: Any) -> list[WorkflowStatus]:
        return self._client.list_workflows(name=WORKFLOW, status=states, load_input=False, load_output=False, **filters)

    def _job(self, row: WorkflowStatus) -> Job:
        status = _STATUS[row.status]
        outcome = Outcome.model_validate(row.output) if status == "succeeded" else Outcome()
        progress = JobProgress(stage=status, fraction=float(status == "succeeded"))
        if status == "running" and not self.workers().get(row.executor_id or ""):
            progress.stage = "interrupted, waiting for a worker"
        elif status == "running" and (event := self._client.get_event(row.workflow_id, PROGRESS, timeout_seconds=0)):
            progress = JobProgress.model_validate(event)
        error = getattr(row.error, "message", None) or str(row.error or "it was restarted too many times")
        return Job(
            id=row.workflow_id,
            model=_request(row).model,
            status=status,
            progress=progress,
            created=datetime.fromtimestamp((row.created_at or 0) / 1000, UTC),
            started=_moment(row.dequeued_at),
            finished=_moment(row.completed_at),
            version=outcome.version,
            live=outcome.live,
            report=outcome.report,
            error=error if status == "failed" else None,
            warnings=outcome.warnings or _unconverged(outcome),
        )


def _unconverged(outcome: Outcome) -> list[str]:
    """The first release stored no warnings with an outcome, and held a version back for this reason alone."""
    stopped_short = outcome.report and not outcome.report.converged and not outcome.live
    return [held_back([UNCONVERGED])] if stopped_short else []


def _with_jobs(stored: str, rows: list[WorkflowStatus], before: float) -> Totals:
    """The stored totals, plus the jobs that ended since and before that millisecond."""
    totals = Totals.model_validate_json(stored)
    for row in rows:
        if row.status not in _ACTIVE and totals.until <= _end(row) < before:
            totals.ended[_STATUS[row.status]].add(max(0, _end(row) - (row.created_at or 0)) / 1000)
    return totals


def _end(row: WorkflowStatus) -> int:
    return row.completed_at or row.updated_at or 0


def _request(row: WorkflowStatus) -> JobRequest:
    return JobRequest.model_validate(row.input["args"][0] if row.input else None)


def _moment(milliseconds: int | None) -> datetime | None:
    return None if milliseconds is None else datetime.fromtimestamp(milliseconds / 1000, UTC)
