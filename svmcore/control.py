"""The time, cores and progress reporting that a piece of work is given."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass

from svmcore import resources

_GRACE = 1.0  # seconds


@dataclass(frozen=True)
class Progress:
    """Where a job stands: the stage's name, and the share of the whole job that is done."""

    stage: str
    fraction: float


class OutOfTime(Exception):
    """Work that has no use unless it is whole was stopped at its deadline."""


class Control:
    """A deadline, a thread count and a progress callback. The callback may raise to abort the work."""

    def __init__(
        self,
        max_time: float | None = None,
        progress: Callable[[Progress], object] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.deadline = math.inf if max_time is None else time.monotonic() + max_time
        self.n_jobs = n_jobs if n_jobs and n_jobs > 0 else max(1, resources.cores() + 1 + (n_jobs or -1))
        self.memory_share = 1.0
        self._progress = progress
        self._stage = "fit"
        self._start, self._span = 0.0, 1.0
        self._mark, self._reporting, self._pulsed = [0.0], threading.RLock(), 0.0
        self._aborted, self._cutoff = False, math.inf
        self._parent: Control | None = None

    @property
    def aborted(self) -> bool:
        return self._aborted or (self._parent is not None and self._parent.aborted)

    def remaining(self) -> float:
        return 0.0 if self.aborted else max(0.0, self.deadline - time.monotonic())

    def expired(self) -> bool:
        return self.remaining() == 0.0

    def abort(self) -> None:
        """Expire this control and its parts, so that work on other threads stops too."""
        self._aborted = True

    @contextmanager
    def interruptible(self) -> Iterator["Control"]:
        """A part that Ctrl-C aborts, raising KeyboardInterrupt once it has stopped. A second Ctrl-C does not wait.

        Raised at once, the interrupt may land while Numba hands back a result, and turn into a SystemError or a crash.
        """
        part, interrupted = self.part(None, 0, 1), []

        def interrupt(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            interrupted.append(True)
            part.abort()

        on_main = threading.current_thread() is threading.main_thread()
        if not on_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield part
            return
        signal.signal(signal.SIGINT, interrupt)
        try:
            yield part
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if interrupted:
                raise KeyboardInterrupt from None

    def report(self, fraction: float) -> None:
        """Say that `fraction` of this piece of work is done."""
        if self._progress is not None:
            # Parts that run side by side share one mark, so that progress never steps back.
            with self._reporting:
                self._mark[0] = max(self._mark[0], self._start + self._span * min(1.0, fraction))
                self._progress(Progress(self._stage, self._mark[0]))

    def pulse(self) -> None:
        """Let a long computation be stopped from outside: by an abort, or by the callback raising."""
        if self.aborted:
            raise CancelledError
        if self._cutoff < math.inf and time.monotonic() > self._cutoff:
            raise OutOfTime
        if self._progress is not None and time.monotonic() > self._pulsed + 0.1:
            self._pulsed = time.monotonic()
            self.report(0.0)

    def strict(self) -> "Control":
        """A part whose `pulse` raises `OutOfTime` soon after the deadline. The grace lets a closing audit finish."""
        part = self.part(None, 0, 1)
        part._cutoff = self.deadline + min(_GRACE, 0.2 * self.remaining())
        return part

    def part(
        self, stage: str | None, start: float, end: float, max_time: float | None = None, n_jobs: int | None = None
    ) -> "Control":
        """The control for a sub-task that takes this work from `start` to `end`.

        A part with fewer threads is taken to run beside others, so its share of the cache shrinks in step.
        """
        child = object.__new__(Control)
        vars(child).update(vars(self))
        child._parent = self
        child._stage = stage or self._stage
        child._start, child._span = self._start + self._span * start, self._span * (end - start)
        if max_time is not None:
            child.deadline = min(self.deadline, time.monotonic() + max_time)
        if n_jobs is not None:
            child.n_jobs = n_jobs
            child.memory_share *= min(1.0, n_jobs / self.n_jobs)
        return child
