"""Loops over vectors that several compiled functions share."""

from typing import Any

from svmcore.arrays import Floats, Indices, Reals
from svmcore.kernels.jit import compiled, inner, reordered
from svmcore.kernels.simd import fma, lanes, load, splat, total

RUN = 16  # strips summed in their own precision before the sum goes to float64, which bounds its rounding


@reordered
def add_multiple(sums: Reals, amount: Any, values: Reals) -> None:
    for at in range(len(sums)):
        sums[at] += amount * values[at]


@inner
def dot_strips(values: Reals, weights: Reals, first: int, last: int) -> float:
    """The dot product over strips `first` to `last`."""
    result, size = 0.0, lanes(values)
    for start in range(first, last, RUN):
        sums = splat(values, 0)
        for strip in range(start, min(start + RUN, last)):
            sums = fma(load(values, strip * size), load(weights, strip * size), sums)
        result += total(sums)
    return result


@compiled
def add_rows(values: Reals, rows: Indices, amounts: Floats, start: int, sums: Floats) -> None:
    """sums += amounts @ values[rows, start:], in float64."""
    # Four rows at a time: several streams from memory at once, and a quarter of the stores.
    whole = len(rows) // 4 * 4
    for row in range(0, whole, 4):
        a, b = values[rows[row], start:], values[rows[row + 1], start:]
        c, d = values[rows[row + 2], start:], values[rows[row + 3], start:]
        p, q, r, s = amounts[row], amounts[row + 1], amounts[row + 2], amounts[row + 3]
        for at in range(len(sums)):
            sums[at] += (p * a[at] + q * b[at]) + (r * c[at] + s * d[at])
    for row in range(whole, len(rows)):
        add_multiple(sums, amounts[row], values[rows[row], start:])
