"""Labels from float32, wherever a bound on its error proves that float64 would give the same.

For an RBF or Laplacian kernel each vector's value is in [0, 1] and is off by at most some e, so a pair's score is off
by at most sum e |a|.
A class that wins each of its pairs by more than that has the most votes in float64 too. Finding it takes 2 (k - 1) of
the k (k - 1) / 2 pairs: a knock-out, and then the winner against all. Any other row is left for float64.
"""

from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, Reals, totals
from svmcore.kernels import Kernel
from svmcore.kernels.jit import as_int, bound, compiled, inner
from svmcore.kernels.layout import TileLayout, parts_of, reaches, split
from svmcore.kernels.program import MEASURE, SQUARED
from svmcore.kernels.simd import aligned, fma, lanes, load, splat, total
from svmcore.kernels.tiles import evaluate
from svmcore.prediction.multiclass import pair_coefficients
from svmcore.prediction.scoring import Packed

UNDECIDED = -2
_ROUNDING = 2.0**-23  # twice float32's, which covers the terms of second order
_WORTHWHILE = 0.3  # a bound above which too many rows would be scored twice
_FIRST_ORDER = 0.05  # an error in a kernel value under which the terms of second order are covered
_RUN = 16  # strips summed in float32 before the sum goes to float64
_BATCH_VALUES = 2**17  # kernel values held at once: they stay in L2


class Screen:
    """Gives class codes, or `UNDECIDED`. A machine with a single score has code 1 where that is positive."""

    def __init__(self, packed: Packed, bounds: Floats) -> None:
        self.nbytes = packed.nbytes
        self._winners = bound(_winners, (packed, bounds), *parts_of(np.empty((0, 0))))

    @classmethod
    def of(
        cls, kernel: Kernel, vectors: Matrix, counts: Indices, dual_coef: Floats, intercept: Floats
    ) -> "Screen | None":
        program = kernel.program
        if kernel.single is None or not kernel.is_shift_invariant or not dual_coef.size:
            return None
        if not 1e-20 < (kernel.single.gamma or 0) < 1e20:
            return None
        with np.errstate(over="ignore"):
            packed = Packed.of(kernel, vectors, counts, dual_coef, intercept, np.float32)
            errors = _ROUNDING * (_distance_errors(program, vectors, packed.layout) + _RUN + 12)
        if not errors.max() < _FIRST_ORDER:
            return None
        values, pairs, owners = pair_coefficients(dual_coef, counts)
        bounds = totals(pairs, errors[owners] * np.abs(values), len(intercept)) + 1e-9
        return cls(packed, bounds) if np.median(bounds) < _WORTHWHILE else None

    def __call__(self, X: Matrix) -> tuple[Indices, int]:
        """The codes, and how many of them are undecided."""
        found: tuple[Indices, int] = self._winners(*parts_of(X))
        return found


def _distance_errors(program: Floats, vectors: Matrix, layout: TileLayout) -> Floats:
    """For each vector z, the most that rounding in t = gamma distance(x, z) can move exp(-t), in `_ROUNDING`s.

    That is exp(-t) times the error in t, which grows with t and with z's reach r. Since t exp(-t) < 0.4, the product
    is bounded for every x, however far away.
    """
    measure = int(program[0, MEASURE])
    reach = reaches(vectors, program, layout.centre, measure)
    radius = np.sqrt(reach) if measure == SQUARED else reach
    # Rounding the rows, and sums whose every term is part of t.
    differences = 2 * radius + 0.4 * (layout.n_dense + 8)
    if not layout.expanded and layout.n_dense == len(layout.places):
        return differences
    # The terms that are summed before norms cancel them. A sparse column that z does not fill adds an exact zero.
    bounds = layout.rows(vectors, np.float32).bounds
    entries = np.diff(bounds[::2]) if len(bounds) else 0
    terms = entries + (layout.n_dense if layout.expanded else 0)
    if measure == SQUARED:
        # |x| <= radius + sqrt(t) bounds the products and the norms. Rare entries are added after the norms.
        rare = (entries + 2) * (2 * radius + 1) ** 2 / 2 if layout.n_rare else 0
        return differences + 1.1 * (terms * radius * (radius + 0.5) + 2 * reach + radius + 1 + rare)
    # No partial sum of min(x, z) or of overlaps exceeds r + t, and the distance holds it twice.
    return differences + 1.1 * (terms + 12) * (reach + 0.4)


@inner
def _segment_sum(values: Reals, weights: Reals, ends: Indices, segment: int) -> float:
    result, size = 0.0, lanes(values)
    for first in range(ends[segment - 1] if segment else 0, ends[segment], _RUN):
        sums = splat(values, 0)
        for strip in range(first, min(first + _RUN, ends[segment])):
            sums = fma(load(values, strip * size), load(weights, strip * size), sums)
        result += total(sums)
    return result


@inner
def _lead(values: Reals, packed: Packed, bounds: Floats, own: int, other: int) -> tuple[float, float]:
    """By how much class `own` beats class `other`, and the most that this can be off."""
    weights, ends, k = packed.weights, packed.ends, len(packed.ends)
    first, second = min(own, other), max(own, other)
    pair = first * (2 * k - first - 1) // 2 + second - first - 1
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
def _winners(model: tuple[Packed, Floats], values: Floats, starts: Indices, indices: Any) -> tuple[Indices, int]:
    packed, bounds = model
    count, width = len(starts) - 1 if len(starts) else len(values), packed.weights.shape[1]
    rows = split(packed.layout, values, starts, indices, np.empty((count, packed.layout.n_dense), np.float32))
    # Wide support vectors are dear to fetch, so more rows share each pass over them.
    step = max(1, min(count, max(4 + packed.panel.strips.shape[1] // 32 * 4, min(64, _BATCH_VALUES // width // 4 * 4))))
    matrix = aligned(np.empty(step * width + 16, np.float32)).reshape(step, width)
    index, codes, no_sums, undecided = np.arange(count), np.empty(count, np.intp), np.empty((0, 0)), 0
    for start in range(0, count, step):
        part = index[start : start + step]
        evaluate(packed.program, rows, part, packed.panel, matrix, packed.ends, no_sums, matrix, index[: len(part)])
        for at in range(len(part)):
            codes[start + at] = _winner(matrix[at], packed, bounds)
            undecided += codes[start + at] == UNDECIDED
    return codes, undecided
