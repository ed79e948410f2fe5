"""Submitting, reading and cancelling training jobs. Every method may block on the database or the store."""

import hashlib
import json
import re
import secrets
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from svmcore.spec import TrainSpec
from svmserve.errors import Invalid, NotFound, QueueFull, ServiceError, StorageFull
from svmserve.jobs.job import JobRequest, QueueStats, Totals
from svmserve.records import Job, Status
from svmserve.registry import Registry, check_name
from svmserve.settings import Settings
from svmserve.storage import open_store

if TYPE_CHECKING:
    from svmserve.jobs.database import Database

_ID = re.compile("[0-9a-f]{32}")
NO_WORKER = "no training worker is alive: the job waits until `svmserve worker` runs"


class Jobs:
    """The database is opened on first use, so a server that only scores needs none."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self._settings, self._registry = settings, registry
        self._uploads = open_store(settings.uploads)
        self._opened: Database | None = None
        self._opening, self._admitting = threading.Lock(), threading.Lock()

    def check_room(self) -> None:
        """Raise QueueFull now, to spare a client an upload that `submit` would refuse."""
        if self._database().queued() >= self._settings.max_queue:
            raise QueueFull(
                f"the queue is full ({self._settings.max_queue} jobs are waiting): "
                "try again later, cancel some, or raise SVMSERVE_MAX_QUEUE"
            )

    def submit(
        self,
        model: str,
        data: Path,
        spec: TrainSpec,
        *,
        file_name: str | None,
        promote: bool = False,
        force: bool = False,
        idempotency_key: str | None = None,
        asked: dict[str, Any] | None = None,
    ) -> Job:
        """Store a copy of `data` and queue a job for it. Both are durable when this returns.

        `file_name` is the user's name for the file, or None if it holds `{"instances": ..., "targets": ...}`.
        The same key and request give the first job again; the same key with another request is refused.
        Where `spec` was inherited, requests are told apart by the options that were `asked` for.
        """
        check_name(model)
        if spec.max_time and spec.max_time > self._settings.job_max_time:
            raise Invalid(
                f"max_time={spec.max_time:g} is over this server's limit of {self._settings.job_max_time:g} seconds: "
                "lower it, or raise SVMSERVE_JOB_MAX_TIME"
            )
        options = spec.model_dump(mode="json", exclude_defaults=True)
        promotion = "force" if force else promote
        request = JobRequest(
            model=model,
            ticket=secrets.token_hex(16),
            file_name=file_name,
            options=options,
            promote=promote,
            force=force,
            fingerprint=_fingerprint(data, model, asked or options, promotion) if idempotency_key else None,
        )
        job_id = hashlib.sha256(ascii(idempotency_key).encode()).hexdigest()[:32] if idempotency_key else request.ticket
        job, queued = self._database().find(job_id) or self._enqueue(job_id, request, data)
        if queued.fingerprint != request.fingerprint:
            raise Invalid(f"this Idempotency-Key was used for another request (job {job_id}): use a new key")
        self._warn_if_no_worker([job])
        return job

    def get(self, job_id: str) -> Job:
        job = self._find(job_id)[0]
        self._warn_if_no_worker([job])
        return job

    def get_many(self, job_ids: Iterable[str]) -> dict[str, Job]:
        """Those of the jobs that exist, in one query."""
        wanted = [job_id for job_id in job_ids if _ID.fullmatch(job_id)]
        jobs = self._database().find_many(wanted) if wanted and not self._never_used() else {}
        self._warn_if_no_worker(jobs.values())
        return jobs

    def unknown(self, job_id: str) -> NotFound:
        days = self._settings.job_retention_days
        return NotFound(f"there is no job {job_id!r:.80}: ended jobs are kept for {days:g} days")

    def list(
        self, model: str | None = None, status: Status | None = None, offset: int = 0, limit: int = 50
    ) -> list[Job]:
        """Newest first."""
        if model is not None:
            check_name(model)
        jobs = [] if self._never_used() else self._database().jobs(model, status, min(offset, 2**31 - 1), limit)
        self._warn_if_no_worker(jobs)
        return jobs

    def cancel(self, job_id: str) -> Job:
        """Stop the job unless it has ended or published. The registry's log decides a race with publishing."""
        job, request = self._find(job_id)
        if job.ended:
            return job
        if self._registry.revoke(request.model, request.ticket) is None:
            self._database().cancel(job_id)
            self._discard(request)
        deadline = time.monotonic() + self._settings.trust_seconds + 2
        while not (job := self.get(job_id)).ended and time.monotonic() < deadline:
            time.sleep(0.05)
        return job

    def stats(self) -> QueueStats:
        if self._never_used():
            return QueueStats(0, 0, 0, Totals().ended)
        return self._database().stats()

    def close(self) -> None:
        with self._opening:
            if self._opened is not None:
                self._opened.close()
                self._opened = None

    def _enqueue(self, job_id: str, request: JobRequest, data: Path) -> tuple[Job, JobRequest]:
        self.check_room()
        self._uploads.put(request.upload, data)
        try:
            with self._admitting:
                self.check_room()
                self._database().enqueue(job_id, request)
        except (QueueFull, StorageFull):
            # After a lost connection the job may exist all the same, so then its upload is left for the sweep.
            self._discard(request)
            raise
        job, queued = self._find(job_id)
        if queued.ticket != request.ticket:
            self._discard(request)
        return job, queued

    def _find(self, job_id: str) -> tuple[Job, JobRequest]:
        if _ID.fullmatch(job_id) and not self._never_used() and (found := self._database().find(job_id)):
            return found
        raise self.unknown(job_id)

    def _warn_if_no_worker(self, jobs: Iterable[Job]) -> None:
        waiting = [job for job in jobs if not job.ended]
        with suppress(ServiceError):
            if waiting and not any(self._database().workers().values()):
                for job in waiting:
                    job.warnings.append(NO_WORKER)

    def _discard(self, request: JobRequest) -> None:
        with suppress(ServiceError):
            self._uploads.delete(request.upload)

    def _never_used(self) -> bool:
        """Reading must not create a database, least of all on a read-only disk."""
        path = self._settings.sqlite_path
        return self._opened is None and path is not None and not path.exists()

    def _database(self) -> "Database":
        if self._opened is None:
            from svmserve.jobs.database import Database

            # Opened outside the lock, so that callers do not queue behind each other's timeouts in an outage.
            database = Database(self._settings)
            with self._opening:
                if self._opened is None:
                    self._opened = database
                    return database
            database.close()
        return self._opened


def _fingerprint(data: Path, *request: object) -> str:
    with data.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps(request, sort_keys=True).encode())
    return digest.hexdigest()
