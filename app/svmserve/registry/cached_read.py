"""A value that is read from the store and then trusted for a short while."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from time import monotonic
from typing import Generic, TypeVar

from svmserve.errors import NotFound

T = TypeVar("T")
logger = logging.getLogger(__name__)

# How long a request waits for the store before the last known value serves: normally, and just after a failure.
PATIENCE = 2.0
PATIENCE_IN_OUTAGE = 0.05
OUTAGE_MEMORY = 5.0


class CachedRead(Generic[T]):
    """Trust is counted from when a read began, so a value is never used `trust` seconds after the store changed.

    The one exception is a store that fails or hangs: then the last value serves on.
    """

    def __init__(self, read: Callable[[], T], trust: float, threads: Executor) -> None:
        self._read, self._trust, self._threads = read, trust, threads
        self._lock = threading.Lock()
        self._running: Future[None] | None = None
        self._started = self._outage_until = 0.0
        self._known: tuple[T | None, float] = None, 0.0

    def peek(self) -> T | None:
        """The value if it is still trusted. Never waits: a value in use is renewed in the background."""
        value, expires = self._known
        left = expires - monotonic()
        if left <= 0:
            return None
        if left < self._trust / 2 and self._running is None:
            self._renew()
        return value

    def get(self) -> T:
        arrived = monotonic()
        while True:
            value, expires = self._known
            if value is not None and arrived < expires:
                return value
            renewal = self._renew()
            if value is None:
                renewal.result()
                continue
            patience = PATIENCE_IN_OUTAGE if arrived < self._outage_until else PATIENCE
            if wait([renewal], max(0.0, self._started + patience - monotonic())).done:
                renewal.result()
            else:
                self._serve_on()

    def _renew(self) -> Future[None]:
        with self._lock:
            if self._running is None:
                self._started = monotonic()
                self._running = self._threads.submit(self._refresh)
            return self._running

    def _refresh(self) -> None:
        began = monotonic()
        try:
            value = self._read()
            with self._lock:
                self._known, self._outage_until = (value, began + self._trust), 0.0
        except NotFound:
            with self._lock:
                self._known = None, 0.0
            raise
        except Exception as error:
            if self._known[0] is None:
                raise
            if began > self._outage_until:
                logger.warning("serving the last known state of the registry: %s", error)
            self._outage_until = monotonic() + OUTAGE_MEMORY
            self._serve_on()
        finally:
            with self._lock:
                self._running = None

    def _serve_on(self) -> None:
        with self._lock:
            self._known = self._known[0], monotonic() + self._trust
