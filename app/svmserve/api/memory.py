"""Keeping an idle server process small."""

import ctypes
import os
import sys
from importlib import import_module

_BLAS = "scipy.linalg.cython_blas"
_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)
_GLIBC = hasattr(_libc, "malloc_trim")


def start_lean() -> None:
    """Call before compiled code or Arrow is first used."""
    # Arrow's own allocator holds on to megabytes for each thread, out of reach of `give_back`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if _GLIBC:
        # So do glibc's heaps for each thread. Threads here mostly allocate under the GIL, so one heap costs nothing.
        _libc.mallopt(_M_ARENA_MAX, 1)
    if _BLAS not in sys.modules:
        # This module loads scipy.linalg and a second BLAS, only to learn how np.correlate should be compiled.
        sys.modules[_BLAS] = None  # type: ignore[assignment]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules[_BLAS]


def give_back() -> None:
    """Return freed memory to the system. glibc keeps what the largest request took; other C libraries do not."""
    if _GLIBC:
        _libc.malloc_trim(0)
