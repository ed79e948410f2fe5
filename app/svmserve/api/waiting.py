"""Long polls. One query answers every caller, however many wait and for whichever jobs."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

from svmserve.errors import Unavailable
from svmserve.jobs import Jobs
from svmserve.records import Job

# A short job's end is noticed at once, and a long one costs four queries a second.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.025, 0.25


@dataclass
class _Watch:
    """`job` is the last reading. `seen` is set at the first attempt, and `over` once waiting longer is no use."""

    job: Job | None
    error: Exception | None = None
    callers: int = 0
    seen: asyncio.Event = field(default_factory=asyncio.Event)
    over: asyncio.Event = field(default_factory=asyncio.Event)


class JobWatcher:
    def __init__(self, jobs: Jobs, stopping: Callable[[], bool]) -> None:
        self._jobs, self._stopping = jobs, stopping
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="waiting")
        self._watches: dict[str, _Watch] = {}
        self._polling: asyncio.Task[None] | None = None
        self._newest = 0.0

    async def wait(self, job_id: str, seconds: float, known: Job | None = None) -> Job:
        """The job once it has ended, or as it stands after `seconds`, in an outage, or when the server stops."""
        if (watch := self._watches.get(job_id)) is None or watch.over.is_set():
            watch = self._watches[job_id] = _Watch(known)
            self._newest = monotonic()
        watch.job = watch.job or known
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        watch.callers += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await watch.over.wait()
            if watch.job is None:
                await watch.seen.wait()
        finally:
            watch.callers -= 1
            if not watch.callers and self._watches.get(job_id) is watch:
                del self._watches[job_id]
        # In an outage the job is stored all the same, and its caller must learn its id.
        if watch.job is None or (watch.error and not isinstance(watch.error, Unavailable)):
            raise watch.error or self._jobs.unknown(job_id)
        return watch.job

    async def _poll(self) -> None:
        while watches := dict(self._watches):
            found, error = {}, None
            try:
                found = await asyncio.wrap_future(self._thread.submit(self._jobs.get_many, list(watches)))
            except Exception as failure:
                error = failure
            for job_id, watch in watches.items():
                watch.job, watch.error = found.get(job_id, watch.job if error else None), error
                watch.seen.set()
                if error or watch.job is None or watch.job.ended or self._stopping():
                    watch.over.set()
            began = monotonic()
            # A new watch shortens the pause that is under way.
            while monotonic() - began < min(SHORTEST_PAUSE + (began - self._newest) / 50, LONGEST_PAUSE):
                await asyncio.sleep(SHORTEST_PAUSE)
