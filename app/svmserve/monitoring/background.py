"""Work on a store that is repeated in a thread of its own, so that no failure or delay of it reaches a request."""

import logging
import threading
from collections.abc import Callable

from svmserve.errors import ServiceError

logger = logging.getLogger(__name__)

# So that a server that is restarted often still does its rarer work.
_FIRST_SECONDS = 30.0


class Repeated:
    """`failure` says why the last run failed, if it did. The log gets each new reason once."""

    def __init__(self, what: str, work: Callable[[], object], seconds: float, at_stop: bool = False) -> None:
        self._what, self._work, self._seconds, self._at_stop = what, work, seconds, at_stop
        self._woken, self._stopping = threading.Event(), False
        # A daemon, since a store that hangs must not keep the process from ending.
        self._thread = threading.Thread(target=self._repeat, name=what, daemon=True)
        self.failure: str | None = None

    def start(self) -> None:
        self._thread.start()

    def hurry(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self._woken.set()

    def join(self, seconds: float) -> None:
        if self._thread.is_alive():
            self._thread.join(seconds)

    def _repeat(self) -> None:
        last, seconds = False, min(self._seconds, _FIRST_SECONDS)
        while not last:
            self._woken.wait(seconds)
            self._woken.clear()
            last, seconds = self._stopping, self._seconds
            if self._at_stop or not last:
                self._run()

    def _run(self) -> None:
        try:
            self._work()
            self.failure = None
        except Exception as error:
            # Any other error's message may quote the user's rows.
            reason = str(error) if isinstance(error, ServiceError) else type(error).__name__
            if self.failure is None:
                logger.warning("%s failed, and is tried again: %s", self._what, reason)
            self.failure = reason
