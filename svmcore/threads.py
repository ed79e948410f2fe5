"""One pool of threads for all compiled work, which releases the GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

from svmcore import resources


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(resources.cores(), "svmcore")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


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
