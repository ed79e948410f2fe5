"""How svmcore's functions are compiled."""

import contextlib
import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# A machine integer. Given a bare constant instead, Numba compiles the callee again for that very value.
as_int = cast(Callable[[Any], int], np.int64)

_INNER = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Numba renews a cached function only when its own file changes, but these files' code is compiled into others.
_SHARED = (
    *(
        f"kernels/{name}.py"
        for name in ("jit", "layout", "program", "products", "simd", "tiles", "transposing", "vectors")
    ),
    *(f"solver/{name}.py" for name in ("elimination", "problem", "selection", "smo")),
    *("svm/formulations.py", "prediction/multiclass.py", "prediction/scoring.py"),
)
_ROOT = Path(__file__).parents[1]
_STAMP = zlib.crc32(b"".join((_ROOT / path).read_bytes() for path in _SHARED))


def compiled(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk if any folder is writable."""
    function.__qualname__ += f"_{_STAMP:08x}"  # names the cache's files
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(F, dispatcher)


def inner(function: F) -> F:
    """Compile a part of a hot loop. It cannot allocate, and so spends nothing on counting references."""
    return cast(F, numba.njit(forceinline=True, **_INNER)(function))


def reordered(function: F) -> F:
    """As `inner`, for a loop whose sum may be taken in any order, so that LLVM can vectorise it."""
    return cast(F, numba.njit(fastmath={"reassoc", "contract"}, **_INNER)(function))


def bound(function: Callable[..., Any], first: Any, *examples: Any) -> Callable[..., Any]:
    """A compiled function with its first argument fixed. The rest must have the examples' types: they are not checked.

    Working out the arguments' types on each call would take longer than scoring a row.
    """
    types = tuple(numba.typeof(value) for value in (first, *examples))
    return functools.partial(cast(Any, function).compile(types), first)
