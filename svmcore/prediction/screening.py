"""Labels from float32, wherever a bound on its error proves that float64 would give the same.

`kernels/rounding.py` bounds the error in each pair's score.
A class that wins each of its pairs by more than that has the most votes in float64 too. Finding it takes 2 (k - 1) of
the k (k - 1) / 2 pairs: a knock-out, and then the winner against all. Any other row is left for float64.
"""

from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, Reals, totals
from svmcore.kernels import Kernel
from svmcore.kernels.jit import as_int, bound, compiled, inner
from svmcore.kernels.layout import parts_of, split
from svmcore.kernels.rounding import float32_errors, is_bounded
from svmcore.kernels.simd import aligned
from svmcore.kernels.tiles import evaluate
from svmcore.kernels.vectors import dot_strips
from svmcore.prediction.multiclass import pair_coefficients, pair_number
from svmcore.prediction.scoring import Packed

UNDECIDED = -2
_WORTHWHILE = 0.3  # a bound above which too many rows would be scored twice
_BATCH_VALUES = 2**17  # kernel values held at once: they stay in L2


class Screen:
    """Gives class codes, or `UNDECIDED`. A machine with a single score has code 1 where that is positive."""

    def __init__(self, packed: Packed, bounds: Floats) -> None:
        self.nbytes = packed.nbytes
        self._winners = bound(_winners, (packed, bounds), np.empty(0, np.intp), *parts_of(np.empty((0, 0))))

    @classmethod
    def of(
        cls, kernel: Kernel, vectors: Matrix, counts: Indices, dual_coef: Floats, intercept: Floats
    ) -> "Screen | None":
        if not is_bounded(kernel) or not dual_coef.size:
            return None
        with np.errstate(over="ignore"):
            packed = Packed.of(kernel, vectors, counts, dual_coef, intercept, np.float32)
        errors = float32_errors(kernel.program, vectors, packed.layout, packed.layout.rows(vectors, np.float32))
        if not errors.max() < np.inf:
            return None
        values, pairs, owners = pair_coefficients(dual_coef, counts)
        bounds = totals(pairs, errors[owners] * np.abs(values), len(intercept)) + 1e-9
        return cls(packed, bounds) if np.median(bounds) < _WORTHWHILE else None

    def codes(self, X: Matrix) -> tuple[Indices, int]:
        """The codes, and how many of them are undecided."""
        codes = np.empty(X.shape[0], np.intp)  # NumPy makes an array sooner than Numba hands one back
        return codes, self._winners(codes, *parts_of(X))


@inner
def _segment_sum(values: Reals, weights: Reals, ends: Indices, segment: int) -> float:
    return dot_strips(values, weights, ends[segment - 1] if segment else 0, ends[segment])


@inner
def _lead(values: Reals, packed: Packed, bounds: Floats, own: int, other: int) -> tuple[float, float]:
    """By how much class `own` beats class `other`, and the most that this can be off."""
    weights, ends, k = packed.weights, packed.ends, len(packed.ends)
    first, second = min(own, other), max(own, other)
    pair = pair_number(first, second, k)
    score = _segment_sum(values, weights[second - 1], ends, first) + _segment_sum(values, weights[first], ends, second)
    return (score + packed.intercept[pair]) * (1 if own == first else -1), bounds[pair]


@inner
def _winner(values: Reals, packed: Packed, bounds: Floats) -> int:
    if len(bounds) == 1:
        score = _segment_sum(values, packed.weights[0], packed.ends, as_int(0)) + packed.intercept[0]
        return 1 if score > bounds[0] else 0 if score < -bounds[0] else UNDECIDED
    best = proven_from = as_int(0)
    for other in range(1, len(packed.ends)):
        lead, doubt = _lead(values, packed, bounds, best, other)
        if not lead > doubt:
            best, proven_from = other if lead < 0 else best, other + 1
    for other in range(proven_from):
        if other != best:
            lead, doubt = _lead(values, packed, bounds, best, other)
            if not lead > doubt:
                return UNDECIDED
    return best


@compiled
def _winners(model: tuple[Packed, Floats], codes: Indices, values: Floats, starts: Indices, indices: Any) -> int:
    packed, bounds = model
    count, width = len(codes), packed.weights.shape[1]
    rows = split(packed.layout, values, starts, indices, np.empty((count, packed.layout.n_dense), np.float32))
    # Wide support vectors are dear to fetch, so more rows share each pass over them.
    step = max(1, min(count, max(4 + packed.panel.strips.shape[1] // 32 * 4, min(64, _BATCH_VALUES // width // 4 * 4))))
    matrix = aligned(np.empty(step * width + 16, np.float32)).reshape(step, width)
    index, no_sums, undecided = np.arange(count), np.empty((0, 0)), 0
    for start in range(0, count, step):
        part = index[start : start + step]
        evaluate(packed.program, rows, part, packed.panel, matrix, packed.ends, no_sums, matrix, index[: len(part)])
        for at in range(len(part)):
            codes[start + at] = _winner(matrix[at], packed, bounds)
            undecided += codes[start + at] == UNDECIDED
    return undecided
