"""The job database, on SQLite or PostgreSQL: DBOS's workflows, workers' heartbeats, and the totals of old jobs."""

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus
from dbos import error as dbos_error

from svmserve.errors import StorageFull, Unavailable
from svmserve.jobs.job import JobRequest, Outcome, QueueStats, Totals
from svmserve.records import Job, JobProgress, Status
from svmserve.registry.promotion import UNCONVERGED, held_back
from svmserve.settings import Settings
from svmserve.storage import disk_errors

# Stored with every job. DBOS runs a job only under the names and the version it was queued with, so these never change.
APPLICATION = "svmserve"
APPLICATION_VERSION = "1"
QUEUE = "training"
WORKFLOW = "train"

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


@contextmanager
def database_errors() -> Iterator[None]:
    """Turn a driver's error into one that is safe to show: the driver's own may quote the address or the query."""
    try:
        yield
    except (sa.exc.SQLAlchemyError, sqlite3.Error, dbos_error.DBOSException) as error:
        cause: Any = getattr(error, "orig", error)
        if getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL" or getattr(cause, "sqlstate", None) == "53100":
            raise StorageFull("no room on the disk for the job database: free some space") from error
        raise Unavailable(
            f"the job database cannot be used ({type(cause).__name__}): try again shortly, "
            "or check SVMSERVE_DATABASE_URL"
        ) from error


class Database:
    """Creates or upgrades the tables when opened. No method waits for a database that is down."""

    def __init__(self, settings: Settings) -> None:
        self._timeout = settings.worker_timeout
        url = sa.make_url(settings.database_url)
        if path := settings.sqlite_path:
            url = url.set(database=str(path))
            # Heartbeats use the database's clock, so that the machines' clocks need not agree.
            self._now = sa.literal_column("((julianday('now') - 2440587.5) * 86400)", sa.Double)
        else:
            defaults = {"connect_timeout": "3", "tcp_user_timeout": "10000"}
            url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
            self._now = sa.literal_column("extract(epoch from clock_timestamp())", sa.Double)
        self.url = url.render_as_string(hide_password=False)
        self._engine = sa.create_engine(
            url, pool_pre_ping=True, pool_size=2, connect_args={"timeout": 30} if path else {}
        )
        with database_errors():
            if path:
                _create_sqlite(path)
            self._create_tables()
            DBOS.migrate(self.url)
            self._client = DBOSClient(
                system_database_url=self.url,
                serializer=DBOSPortableJSONSerializer(),
                application_name=APPLICATION,
                retry_connection_errors=False,
            )

    def close(self) -> None:
        self._client.destroy()
        self._engine.dispose()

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
    def jobs(self, model: str | None, status: Status | None, offset: int, limit: int) -> list[Job]:
        """Newest first."""
        states = STATES[status] if status else None
        if not (newest := self._outlines(states, user=model, sort_desc=True, limit=offset + limit)):
            return []
        # SQLite before 3.42 stamps whole seconds, and only an ascending query keeps ties in the order of submission.
        since = datetime.fromtimestamp((newest[-1].created_at or 0) // 1000, UTC).isoformat()
        page = [row.workflow_id for row in self._outlines(states, user=model, start_time=since)][::-1][offset:][:limit]
        rows = {row.workflow_id: row for row in self._client.list_workflows(workflow_ids=page)} if page else {}
        return [self._job(rows[job_id]) for job_id in page if job_id in rows]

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
        with self._engine.begin() as connection:
            if not connection.execute(swap).rowcount:
                return  # another worker is pruning
        old = [row.workflow_id for row in ended if _end(row) < cutoff]
        for start in range(0, len(old), 500):
            self._client.delete_workflows(old[start : start + 500])

    @database_errors()
    def workers(self) -> dict[str, bool]:
        """Whether each known worker's heartbeat is recent."""
        with self._engine.connect() as connection:
            rows = connection.execute(sa.select(_WORKERS.c.id, self._now - _WORKERS.c.seen))
            return {worker: silence < self._timeout for worker, silence in rows}

    @database_errors()
    def beat(self, worker: str) -> None:
        with self._engine.begin() as connection:
            if not connection.execute(_WORKERS.update().where(_WORKERS.c.id == worker).values(seen=self._now)).rowcount:
                connection.execute(_WORKERS.insert().values(id=worker, seen=self._now))

    @database_errors()
    def forget(self, worker: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(_WORKERS.delete().where(_WORKERS.c.id == worker))

    def _create_tables(self) -> None:
        with self._engine.begin() as connection:
            if self._engine.dialect.name == "postgresql":
                # IF NOT EXISTS does not stop two PostgreSQL sessions from colliding.
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(_WORKERS.name))))
            for table in (_WORKERS, _TOTALS):
                connection.execute(sa.schema.CreateTable(table, if_not_exists=True))
            first = sa.select(sa.literal(Totals().model_dump_json(), sa.Text)).where(~sa.select(_TOTALS).exists())
            connection.execute(_TOTALS.insert().from_select(["totals"], first))

    @database_errors()
    def _stored_totals(self) -> str:
        with self._engine.connect() as connection:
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


def _create_sqlite(path: Path) -> None:
    with disk_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    # Changing the journal mode ignores the busy timeout, and a server and its worker start together.
    for attempts_left in reversed(range(100)):
        try:
            with closing(sqlite3.connect(path, timeout=30)) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if not (attempts_left and error.sqlite_errorname.startswith("SQLITE_BUSY")):
                raise
            time.sleep(0.05)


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
