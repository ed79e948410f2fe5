"""A training worker: takes jobs from the queue, beats, recovers dead workers' jobs, and clears away what is old."""

import json
import logging
import os
import re
import secrets
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from dbos import DBOS, DBOSPortableJSONSerializer
from dbos import error as dbos_error

from svmserve.errors import ServiceError
from svmserve.jobs.attempts import Attempts, Interrupted, JobFailed
from svmserve.jobs.connection import database_errors
from svmserve.jobs.database import APPLICATION, APPLICATION_VERSION, Database
from svmserve.jobs.process import FitProcess, sweep_scratch
from svmserve.logs import configure_logging
from svmserve.registry import Registry
from svmserve.settings import Settings
from svmserve.storage import open_store

logger = logging.getLogger("svmserve.jobs.worker")

# How often leftovers are cleared, and how old one must be: a younger file may still be on its way into a record.
SWEEP_SECONDS = 3600


def run_worker(settings: Settings, stop: threading.Event | None = None) -> NoReturn:
    """Work until SIGTERM, Ctrl-C or `stop`, then end the process. A running job is left for another worker."""
    stop = stop or threading.Event()
    configure_logging(settings.log_level)
    _adopt_dbos_log()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    child = FitProcess(settings)
    worker = Worker(settings, child, stop)
    # DBOS blocks for as long as the database is down, which must not hold up a shutdown.
    thread = threading.Thread(target=worker.run, name="worker", daemon=True)
    thread.start()
    while thread.is_alive() and not stop.is_set():
        _mark(settings, "alive")
        time.sleep(0.05)
    status = 0 if stop.is_set() else 1
    stop.set()
    thread.join(5)
    child.kill()
    logging.shutdown()
    # A normal exit would wait for DBOS's threads.
    os._exit(status)


class Worker:
    def __init__(self, settings: Settings, child: FitProcess, stop: threading.Event) -> None:
        self._settings, self._first_child, self._stop = settings, child, stop
        # A second worker with the same id would take over this one's live job.
        self._id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(4)}"
        self._unburdened = time.monotonic()

    def run(self) -> None:
        if (database := self._connect()) is None:
            return
        attempts = Attempts(self._settings, database, self._first_child)
        try:
            self._launch(database, attempts)
            threading.Thread(target=self._keep_house, args=(database,), name="sweep", daemon=True).start()
            logger.info("worker started", extra={"worker": self._id})
            self._patrol(database, attempts)
        except Exception:
            logger.exception("the worker failed")
        finally:
            attempts.stop()
            with suppress(ServiceError):
                database.forget(self._id)
            logger.info("worker stopped", extra={"worker": self._id})

    def _connect(self) -> Database | None:
        pause = 0.25
        while True:
            try:
                database = Database(self._settings)
                database.open_queue()
                database.beat(self._id)
                return database
            except ServiceError as error:
                logger.error("cannot take training jobs: %s", error)
            if self._stop.wait(pause := min(30.0, 2 * pause)):
                return None

    def _launch(self, database: Database, attempts: Attempts) -> None:
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": APPLICATION_VERSION,
                "executor_id": self._id,
                "system_database_engine": database.engine,
                # A pooler in transaction mode drops a session's LISTEN, and no job waits on a notification.
                "use_listen_notify": False,
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "WARNING",
            }
        )
        attempts.register()
        DBOS.launch()

    def _patrol(self, database: Database, attempts: Attempts) -> None:
        timeout = self._settings.worker_timeout
        in_touch_since = last_beat = time.monotonic()
        while not self._stop.is_set():
            try:
                database.beat(self._id)
                if time.monotonic() - last_beat > timeout / 2:
                    in_touch_since = time.monotonic()
                last_beat = time.monotonic()
                _mark(self._settings, "ready")
                # After an outage every heartbeat is old, so the living get one timeout to show themselves.
                self._recover(database, attempts, judge=last_beat - in_touch_since > timeout)
                attempts.keep_child_ready()
            except ServiceError as error:
                logger.warning("%s", error)
            self._stop.wait(min(1.0, timeout / 6))

    def _recover(self, database: Database, attempts: Attempts, judge: bool) -> None:
        owners = database.owners()
        workers = database.workers()
        for worker in [worker for worker, alive in workers.items() if judge and not alive]:
            logger.warning("worker presumed dead", extra={"worker": worker})
            database.forget(worker)
            del workers[worker]
        gone = owners - workers.keys()
        # The database can say that this worker holds a job that it is not running, when a claim's answer was lost.
        if self._id not in owners:
            self._unburdened = time.monotonic()
        elif min(attempts.idle_seconds(), time.monotonic() - self._unburdened) > self._settings.worker_timeout:
            gone.add(self._id)
        if gone:
            with database_errors():
                for handle in DBOS.recover_workflows(sorted(gone)):
                    logger.info("job queued again", extra={"job": handle.workflow_id})

    def _keep_house(self, database: Database) -> None:
        while True:
            try:
                sweep(self._settings, database, SWEEP_SECONDS)
            except ServiceError as error:
                logger.warning("could not clear old files and jobs: %s", error)
            if self._stop.wait(SWEEP_SECONDS):
                return


def sweep(settings: Settings, database: Database, older_than: float) -> None:
    """Forget jobs past their retention, and remove files that nothing has claimed for `older_than` seconds."""
    sweep_scratch()
    database.prune(settings.job_retention_days * 86400)
    uploads, cutoff = open_store(settings.uploads), time.time() - older_than
    stored = uploads.objects()
    for name in stored.keys() - database.uploads_in_use():
        if stored[name] < cutoff and re.fullmatch(r"[0-9a-f]{32}\.upload|\.[0-9a-f]{16}\.part", name):
            uploads.delete(name)
    Registry(settings).sweep(older_than)


def _mark(settings: Settings, probe: str) -> None:
    """A worker has no port, so a probe looks at the age of a file."""
    if settings.worker_probes:
        with suppress(OSError):
            (settings.worker_probes / probe).touch()


def _adopt_dbos_log() -> None:
    """Send DBOS's records to our handler, less those of a cancelled job, and of a failed one, which may quote data."""
    log = logging.getLogger("dbos")
    log.handlers, log.propagate = [logging.NullHandler()], True
    expected = JobFailed | Interrupted | dbos_error.DBOSAwaitedWorkflowCancelledError
    log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], expected)))
    log.addFilter(lambda record: "recorded outcome" not in record.getMessage())


def _follow_server() -> NoReturn:
    """Run for `trainer`, which sends the settings on standard input and closes it to stop the worker."""
    settings, stop = Settings(**json.loads(sys.stdin.readline())), threading.Event()

    def watch() -> None:
        sys.stdin.read()
        stop.set()

    threading.Thread(target=watch, daemon=True).start()
    run_worker(settings, stop)


if __name__ == "__main__":
    _follow_server()
