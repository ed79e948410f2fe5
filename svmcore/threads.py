"""One pool of threads for all compiled work, which releases the GIL."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

from svmcore import resources


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(resources.cores(), "svmcore")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


class _BlasLimit:
    """BLAS has one thread count for the whole process, so the first to enter lowers it and the last restores it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = _blas().limit(limits=1)
                self._hand_over()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()
                    self._hand_over()

    @staticmethod
    def _hand_over() -> None:
        """Once a thread has set OpenBLAS's count, threadpoolctl ignores the others until it leaves a `with` block."""
        with _blas().limit(limits=None):
            pass


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - brings its own BLAS, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


# Within it, our pool may call BLAS: its own threads would spin beside ours, ignore n_jobs and change the last digits.
single_threaded_blas = _BlasLimit()


def run(task: Callable[[int], object], count: int, threads: int, abort: Callable[[], None] | None = None) -> None:
    """Call `task(0)` to `task(count - 1)` on up to `threads` threads.

    The calling thread takes tasks too, so Ctrl-C is seen between tasks and a busy pool cannot deadlock a caller.
    The first error drops the tasks not yet begun, calls `abort` to stop those under way, and is raised.
    """
    if threads <= 1 or count <= 1:
        for number in range(count):
            task(number)
        return
    numbers = iter(range(count))
    errors: list[BaseException] = []

    def fail(error: BaseException) -> None:
        errors.append(error)
        if abort is not None:
            abort()

    def work() -> None:
        try:
            for number in numbers:
                if errors:
                    return
                task(number)
        except BaseException as error:
            fail(error)

    others = [_pool().submit(work) for _ in range(min(threads, count) - 1)]
    work()
    try:
        wait([future for future in others if not future.cancel()])
    except KeyboardInterrupt as error:
        fail(error)
    if errors:
        raise errors[0]
