"""What one server process holds: the registry, the loaded models, the job queue and the places for heavy work."""

import asyncio
import gc
import logging
import multiprocessing
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import Depends, Request

from svmcore import resources
from svmcore.model.profile import load_counting
from svmserve.api import memory
from svmserve.api.comparisons import Comparisons
from svmserve.api.drift_metrics import DriftMetrics
from svmserve.api.metrics import RequestCounts
from svmserve.api.subprocesses import Subprocesses
from svmserve.api.waiting import JobWatcher
from svmserve.errors import ServiceError
from svmserve.jobs import Jobs
from svmserve.monitoring.recorder import Recorder
from svmserve.registry import ModelCache, Registry
from svmserve.scoring import ScoringLimits
from svmserve.scoring.matrices import read_matrix
from svmserve.settings import Settings

logger = logging.getLogger(__name__)

WARM_RETRY_SECONDS = 1.0
IDLE_SECONDS = 0.5
# A compressed body to score may unpack to this many times the limit on bodies.
UNPACKED_PER_BODY = 8
# Each of them scores on every core, so more would only take memory.
SUBPROCESSES = 2
# The event loop needs the GIL several times for a request, and waits this long each time if a thread is busy.
GIL_SECONDS = 0.0005
# With a thousand callers waiting, a full collection stops every request for 70 ms. This makes one ten times rarer.
GC_THRESHOLDS = 700, 10, 100


class Lane:
    """Where requests' work waits its turn. The pools' sizes bound the memory that decoded bodies take."""

    def __init__(self, settings: Settings, name: str) -> None:
        self.threads = ThreadPoolExecutor(max(2, resources.cores()), thread_name_prefix=name)
        self.subprocesses = Subprocesses(settings, SUBPROCESSES)


class Service:
    """Scoring, loading and the other routes each have threads of their own, so a hung database stalls no scoring."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry = Registry(settings)
        self.cache = ModelCache(self.registry)
        self.jobs = Jobs(settings, self.registry)
        unpacked = min(settings.max_unpacked_bytes, UNPACKED_PER_BODY * settings.max_body_bytes)
        limits = settings.limits()
        self.scoring_limits = ScoringLimits(replace(limits, bytes=unpacked), limits, settings.max_outputs)
        self.recorder = Recorder(self.registry, self.cache)
        self.monitor = self.recorder.monitor
        self.drift_metrics = DriftMetrics(self.monitor, self.cache)
        self.comparisons = Comparisons(settings, self.scoring_limits, self.monitor.compared)
        self.watcher = JobWatcher(self.jobs, lambda: self.stopping)
        self.counts = RequestCounts()
        # A request with a small body never waits its turn behind one with a large body.
        self.small, self.large = Lane(settings, "small"), Lane(settings, "large")
        self.drawing = Subprocesses(settings, 1)
        self._pools = self.small.subprocesses, self.large.subprocesses, self.drawing
        self.not_ready: str | None = "the live models are still loading"
        self.damaged: dict[str, str] = {}
        self.stopping = False
        self.pending_bytes = 0
        self._tidying: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def running(self, _: object) -> AsyncIterator[None]:
        """The application's lifespan. Liveness is answered at once, while the models load."""
        # The server ends the lifespan only after the last request, too late to cut long polls short.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                if callable(handler := signal.getsignal(number)):
                    signal.signal(number, partial(self._stop, handler))
            if supervisor := multiprocessing.parent_process():
                asyncio.get_running_loop().add_reader(supervisor.sentinel, _follow, supervisor.sentinel)
        memory.start_lean()
        sys.setswitchinterval(GIL_SECONDS)
        gc.set_threshold(*GC_THRESHOLDS)
        tasks = [asyncio.create_task(self._warm()), asyncio.create_task(self._end_idle_subprocesses())]
        self.recorder.start()
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            for pool in self._pools:
                pool.end_idle(0)
            self.comparisons.close()
            await asyncio.to_thread(self.recorder.stop)
            self.cache.close()
            self.jobs.close()

    def tidy_when_idle(self) -> None:
        """After a request that may have taken much memory. Each call puts the tidying off again."""
        loop = asyncio.get_running_loop()
        if self._tidying:
            self._tidying.cancel()
        self._tidying = loop.call_later(IDLE_SECONDS, loop.run_in_executor, None, memory.give_back)

    def _stop(self, handler: Callable[..., object], *arguments: object) -> None:
        self.stopping = True
        handler(*arguments)

    async def _end_idle_subprocesses(self) -> None:
        while True:
            await asyncio.sleep(60)
            for pool in (*self._pools, self.comparisons.subprocesses):
                await asyncio.to_thread(pool.end_idle)

    async def _warm(self) -> None:
        while self.not_ready:
            try:
                await asyncio.to_thread(read_matrix, b"[[0]]", 1)  # loads its compiled code
                if self.monitor.on:
                    await asyncio.to_thread(load_counting)
                self.damaged = await asyncio.to_thread(self.cache.warm)
                self.not_ready = None
            except Exception as error:
                logger.warning("not ready: %s", error, exc_info=not isinstance(error, ServiceError))
                self.not_ready = "the live models could not be loaded, and the server's log says why"
                await asyncio.sleep(WARM_RETRY_SECONDS)
        # A full collection over the imported modules takes tens of milliseconds, which requests would wait out.
        gc.freeze()
        self.tidy_when_idle()


def _follow(sentinel: int) -> None:
    """Stop, since the process that started this worker is gone: an orphan would keep the port from its successor."""
    asyncio.get_running_loop().remove_reader(sentinel)
    signal.raise_signal(signal.SIGTERM)


async def _current_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(_current_service)]
