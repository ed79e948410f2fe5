"""The requests that wait to be scored by both a live version and its canary, after they have been answered.

The scoring is done in a subprocess of low priority that loads the versions itself. So it holds no GIL of the server's,
takes no room in its cache, and cannot take it down. What does not fit in the queue is dropped and counted.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from svmserve.api.subprocesses import Subprocesses
from svmserve.errors import ServiceError
from svmserve.records import LIVE, Comparison
from svmserve.registry import ModelState
from svmserve.scoring import Body, ScoringLimits, ScoringRequest
from svmserve.scoring.comparison import Sent, compare_stored
from svmserve.settings import MIB, Settings

logger = logging.getLogger(__name__)

# The queue is emptied at most once in this time, so its two bounds also bound the work in a second.
PAUSE_SECONDS = 0.5
MOST_REQUESTS = 500
MOST_BYTES = 8 * MIB
# Long enough for a new process to compile, on a busy machine.
PATIENCE_SECONDS = 300

Recorder = Callable[[str, int, int, Comparison], object]
"""Takes a model's name, its live version, its canary, and what one batch of requests showed."""


@dataclass
class _Batch:
    file_bytes: int
    requests: list[Sent] = field(default_factory=list)
    dropped: int = 0


class Comparisons:
    """Used from the event loop alone."""

    def __init__(self, settings: Settings, limits: ScoringLimits, record: Recorder) -> None:
        self._settings, self._limits, self._record = settings, limits, record
        self.subprocesses = Subprocesses(settings, 1)
        self._batches: dict[tuple[str, int, int], _Batch] = {}
        self._requests = self._bytes = 0
        self._working: asyncio.Task[None] | None = None
        self._failing: set[tuple[str, int, int]] = set()

    def offer(self, state: ModelState, request: ScoringRequest, body: Body) -> None:
        """Queue a request for `live` that was answered while `state` had a canary."""
        assert state.canary is not None
        key = name, live, canary = state.name, state.aliases[LIVE], state.canary.version
        if (batch := self._batches.get(key)) is None:
            batch = self._batches[name, live, canary] = _Batch(state.versions[live].size + state.versions[canary].size)
        # A body on the disk is removed when its request ends.
        if isinstance(body, bytes) and self._requests < MOST_REQUESTS and self._bytes + len(body) <= MOST_BYTES:
            batch.requests.append((request, body))
            self._requests += 1
            self._bytes += len(body)
        else:
            batch.dropped += 1
        if self._working is None:
            self._working = asyncio.get_running_loop().create_task(self._work())

    def close(self) -> None:
        if self._working:
            self._working.cancel()
        self.subprocesses.end_idle(0)

    async def _work(self) -> None:
        try:
            while self._batches:
                await asyncio.sleep(PAUSE_SECONDS)
                batches, self._batches, self._requests, self._bytes = self._batches, {}, 0, 0
                for key, batch in batches.items():
                    found = await self._compare(key, batch) if batch.requests else Comparison()
                    found.dropped += batch.dropped
                    self._record(*key, found)
        finally:
            self._working = None

    async def _compare(self, key: tuple[str, int, int], batch: _Batch) -> Comparison:
        # A model is there three times over while it is unpacked.
        memory = self._settings.request_memory + 3 * batch.file_bytes
        work = compare_stored, self._settings, *key, batch.requests, self._limits
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                found: Comparison = await self.subprocesses.run(memory, *work)
        except (ServiceError, OSError) as error:
            if key not in self._failing:
                self._failing.add(key)
                logger.warning('model "%s": versions %d and %d could not be compared: %r', *key, error)
            return Comparison(dropped=len(batch.requests))
        self._failing.discard(key)
        return found
