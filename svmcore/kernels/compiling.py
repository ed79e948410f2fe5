"""Tell the user when Numba compiles, since a first run would otherwise seem to hang."""

import functools
import logging
from collections.abc import Callable
from typing import Any

from numba.core import event

logger = logging.getLogger("svmcore")

NOTICE = "Compiling for this machine, which takes up to a minute."
_KEPT = "Later runs reuse the result."
_NOT_KEPT = "To keep the result for later runs, set NUMBA_CACHE_DIR to a writable folder."
_OURS = ("svmcore.", "svmserve.")


class _Listener(event.Listener):  # type: ignore[misc]
    def __init__(self, callback: Callable[[Any], object]) -> None:
        self._callback = callback

    def on_start(self, compilation: Any) -> None:
        dispatcher = compilation.data["dispatcher"]
        if (dispatcher.py_func.__module__ or "").startswith(_OURS):
            self._callback(dispatcher)

    def on_end(self, compilation: Any) -> None:
        pass


def on_compile(callback: Callable[[Any], object]) -> None:
    """Call back with each of our functions as it starts to compile. Loading one from the cache does not count."""
    event.register("numba:compile", _Listener(callback))


@functools.cache
def announce_compiling() -> None:
    """Log this process's first compilation. It is a warning, so that it shows where logging was never set up."""
    announced = False

    def announce(dispatcher: Any) -> None:
        nonlocal announced
        if not announced:
            announced = True
            logger.warning("%s %s", NOTICE, _KEPT if dispatcher.stats.cache_path else _NOT_KEPT)

    on_compile(announce)
