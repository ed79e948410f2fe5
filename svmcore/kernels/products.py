"""Dot products between two sets of long rows, at the processor's peak.

BLAS would need a copy of the rows in order, and may use narrower vectors than the processor has. The blocking is
that of Goto and van de Geijn, "Anatomy of high-performance matrix multiplication", ACM TOMS 34 (2008).
"""

from typing import Any

import numpy as np

from svmcore.arrays import Indices, Reals
from svmcore.kernels.jit import compiled, inner
from svmcore.kernels.layout import turn
from svmcore.kernels.simd import aligned, fma, lanes, load, prefetch, splat, store

DOWN, ACROSS = 768, 192  # the rows of each set that suit one call
_DEPTH = 256  # columns: `ACROSS` rows of so many stay in L2
_GROUP = 6  # rows: their strips of sums, and one of data, fill the registers


def corners_of(height: int, width: int, lower: bool) -> list[tuple[int, int]]:
    """The top and left of the tiles that cover a matrix, or with `lower` its lower triangle."""
    return [(top, left) for left in range(0, width, ACROSS) for top in range(left * lower, height, DOWN)]


@inner
def _add_group(rows: Reals, group: Indices, first: int, last: int, strip: Reals, sums: Reals, offset: int) -> None:
    x0, x1, x2 = rows[group[0], first:], rows[group[1], first:], rows[group[2], first:]
    x3, x4, x5 = rows[group[3], first:], rows[group[4], first:], rows[group[5], first:]
    a = b = c = d = e = f = splat(sums, 0)
    for column in range(last - first):
        z = load(strip, column * lanes(sums))
        a, b, c = fma(z, x0[column], a), fma(z, x1[column], b), fma(z, x2[column], c)
        d, e, f = fma(z, x3[column], d), fma(z, x4[column], e), fma(z, x5[column], f)
    stride = sums.shape[1]
    _add(sums, offset, a)
    _add(sums, offset + stride, b)
    _add(sums, offset + 2 * stride, c)
    _add(sums, offset + 3 * stride, d)
    _add(sums, offset + 4 * stride, e)
    _add(sums, offset + 5 * stride, f)


@inner
def _add(sums: Reals, offset: int, strip: Any) -> None:
    store(sums, offset, load(sums, offset) + strip)


@inner
def _sweep(rows: Reals, down: Indices, first: int, last: int, strips: Reals, lower: bool, sums: Reals) -> None:
    size = lanes(sums)
    for top in range(0, len(sums), _GROUP):
        for strip in range(min(len(strips), (top + _GROUP - 1) // size + 1) if lower else len(strips)):
            if strip < _GROUP:  # the next group's rows are fetched meanwhile
                start = down[top + _GROUP + strip] * rows.shape[1]
                for column in range(first, last, 64 // rows.itemsize):
                    prefetch(rows, start + column)
            _add_group(rows, down[top:], first, last, strips[strip], sums, top * sums.shape[1] + strip * size)


@compiled
def products(rows: Reals, down: Indices, across: Indices, lower: bool) -> Reals:
    """rows[down] @ rows[across].T, padded both ways. With `lower`, values above the diagonal may be left at zero."""
    size, columns = lanes(rows), rows.shape[1]
    count, height = (len(across) + size - 1) // size, (len(down) + _GROUP - 1) // _GROUP * _GROUP
    sums = aligned(np.zeros(height * count * size + 16, rows.dtype)).reshape(height, count * size)
    strips = aligned(np.zeros(count * _DEPTH * size + 16, rows.dtype)).reshape(count, _DEPTH, size)
    padded = np.empty(height + _GROUP, np.intp)
    for at in range(len(padded)):
        padded[at] = down[min(at, len(down) - 1)]
    runs = (columns + _DEPTH - 1) // _DEPTH
    for run in range(runs):
        first, last = columns * run // runs, columns * (run + 1) // runs
        turn(rows, across, first, last, strips)
        _sweep(rows, padded, first, last, strips, lower, sums)
    return sums
