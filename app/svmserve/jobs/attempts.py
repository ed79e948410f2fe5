"""One job on one worker: the DBOS workflow, its attempts in the child, and the count of its crashes."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from dbos import DBOS

from svmserve.errors import ServiceError, Unavailable
from svmserve.jobs.connection import database_errors
from svmserve.jobs.database import PROGRESS, WORKFLOW, Database
from svmserve.jobs.job import JobRequest, Order, Outcome
from svmserve.jobs.process import Crashed, FitProcess
from svmserve.records import JobProgress
from svmserve.registry import Published, Registry
from svmserve.settings import Settings
from svmserve.storage import open_store

logger = logging.getLogger(__name__)

MAX_CRASHES = 3
CRASHES = "crashes"
# Each report is also the check for a cancellation, so this bounds how long a cancelled fit keeps the CPU.
REPORT_SECONDS = 0.2


class JobFailed(Exception):
    """Ends a workflow as an error. The message is the job's `error`."""


class Interrupted(BaseException):
    """Leaves a workflow pending, to be resumed. DBOS records an outcome only for an Exception."""


class Attempts:
    def __init__(self, settings: Settings, database: Database, child: FitProcess) -> None:
        self._settings, self._database, self._child = settings, database, child
        self._registry, self._uploads = Registry(settings), open_store(settings.uploads)
        self._watcher = ThreadPoolExecutor(1, thread_name_prefix="watcher")
        self._working = threading.Lock()
        self._stopping = threading.Event()
        self._left_work = time.monotonic()

    def register(self) -> None:
        """Stored jobs name this workflow and its one step, so neither name ever changes."""
        step = DBOS.step(name="fit_and_publish")(lambda request: self._work(request))

        # DBOS counts clean restarts as recovery attempts too, so real crashes are counted here instead.
        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=10_000)
        def train(request: dict[str, Any]) -> dict[str, Any]:
            outcome: dict[str, Any] = step(request)
            # Only now, with the outcome on record, is the data no longer needed.
            self._discard(JobRequest.model_validate(request))
            if outcome["error"] or outcome["cancelled"]:
                raise JobFailed(outcome["error"] or "the job was cancelled")
            return outcome

    def idle_seconds(self) -> float:
        return 0.0 if self._working.locked() else time.monotonic() - self._left_work

    def keep_child_ready(self) -> None:
        if self._working.acquire(blocking=False):
            try:
                self._replace_dead_child()
            finally:
                self._working.release()

    def stop(self) -> None:
        """Kill the fit, and give its job a moment to record that this was no crash."""
        self._stopping.set()
        self._child.kill()
        self._working.acquire(timeout=3)
        self._child.kill()

    def _work(self, request: dict[str, Any]) -> dict[str, Any]:
        order = Order(job=DBOS.workflow_id or "", request=JobRequest.model_validate(request))
        fields = {"job": order.job, "model": order.request.model}
        with self._working:
            began = time.monotonic()
            logger.info("job started", extra=fields)
            try:
                outcome = self._attempt_until_ended(order)
                if outcome.cancelled:
                    self._database.cancel(order.job)
                    self._discard(order.request)
            except BaseException as error:
                logger.info("job cancelled or handed over", extra=fields)
                if isinstance(error, ServiceError):
                    # Trouble with the database or the worker's disk is no fault of the job's.
                    logger.error("%s", error, extra=fields)
                    raise Interrupted from error
                raise
            finally:
                self._left_work = time.monotonic()
        status = "cancelled" if outcome.cancelled else "failed" if outcome.error else "succeeded"
        seconds = round(time.monotonic() - began, 3)
        logger.info("job %s", status, extra={**fields, "version": outcome.version, "seconds": seconds})
        return outcome.model_dump(mode="json")

    def _attempt_until_ended(self, order: Order) -> Outcome:
        with database_errors():
            crashes: list[str] = DBOS.get_all_events(order.job).get(CRASHES, [])
        while len(crashes) < MAX_CRASHES:
            if self._stopping.is_set():
                raise Interrupted
            self._replace_dead_child()
            # Counted beforehand, since a worker that dies can count nothing.
            _set_event(CRASHES, [*crashes, "its worker died or lost the database"])
            try:
                outcome = self._attempt(order)
            except Crashed as crash:
                if not self._stopping.is_set():
                    logger.warning("%s", crash, extra={"job": order.job})
                    crashes = [*crashes, str(crash)]
                _set_event(CRASHES, crashes)
            else:
                return self._unless_published(order, outcome, self._registry.published_by) if outcome.error else outcome
        failure = Outcome(error=f"gave up after {MAX_CRASHES} crashes; the last time, {crashes[-1]}")
        # A worker that was only cut off may still be fitting, and must not publish for a job that has failed.
        return self._unless_published(order, failure, self._registry.revoke, self._registry.published_by)

    def _attempt(self, order: Order) -> Outcome:
        # The limits are enforced in another thread, because a report can block while the database is down.
        running = self._watcher.submit(self._child.run, order)
        try:
            while not wait([running], REPORT_SECONDS).done:
                _report(self._child.progress)
        except BaseException:
            self._child.kill()
            wait([running])
            raise
        return running.result()

    def _unless_published(
        self, order: Order, failure: Outcome, *asks: Callable[[str, str], Published | None]
    ) -> Outcome:
        """The registry's log has the last word: a child can be killed after it has published."""
        for ask in asks:
            with suppress(ServiceError):
                if published := self._when_available(ask, order.request):
                    self._registry.settle()
                    return Outcome.of(published)
        return failure

    def _when_available(self, ask: Callable[[str, str], Published | None], request: JobRequest) -> Published | None:
        while True:
            with suppress(Unavailable):
                return ask(request.model, request.ticket)
            _report(JobProgress(stage="waiting for storage", fraction=1.0))
            if self._stopping.wait(1):
                raise Interrupted

    def _discard(self, request: JobRequest) -> None:
        with suppress(ServiceError):
            self._uploads.delete(request.upload)

    def _replace_dead_child(self) -> None:
        if not self._child.alive and not self._stopping.is_set():
            self._child.kill()
            self._child = FitProcess(self._settings)


@database_errors()
def _set_event(key: str, value: object) -> None:
    """Raises a BaseException if the job was cancelled or given to another worker."""
    DBOS.set_event(key, value)


def _report(progress: JobProgress) -> None:
    with suppress(ServiceError):
        _set_event(PROGRESS, progress.model_dump())
