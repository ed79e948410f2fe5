"""Sequential minimal optimisation on one block of the problem in `problem.py`, whose Gram matrix K is at hand.

A step raises a_i and lowers a_j by the same amount. i has the least gradient among those that can rise, and j gains
the most, (g_j - g_i)**2 / (K_ii + K_jj - 2 K_ij), among those that can fall: second-order selection, from Fan, Chen
and Lin, "Working set selection using second order information for training SVM", JMLR 6 (2005).

A step has no branch on a variable: one that cannot move carries a huge penalty in `up` or `down`.
"""

from typing import Any, NamedTuple

import numpy as np

from svmcore.arrays import Floats, Indices, Reals
from svmcore.kernels.jit import as_int, compiled, inner
from svmcore.kernels.simd import aligned, fma, lanes, larger, load, splat, store, tagged, top_tag
from svmcore.solver.selection import LEVEL


class _Variables(NamedTuple):
    """A block's variables. `drift` is how far each has come from `anchor`, where it stood some steps ago."""

    a: Floats
    lo: Floats
    hi: Floats
    groups: Any
    anchor: Floats
    drift: Floats


class _Vectors(NamedTuple):
    """What a step reads, in K's precision and padded to whole strips. `up` and `down` have a line for each group."""

    g: Reals
    diagonal: Reals
    K_drift: Reals
    up: Reals
    down: Reals


@inner
def _advance(g: Reals, rise: Reals, fall: Reals, step: float, up: Reals, down: Reals, huge: float) -> tuple[int, int]:
    """Add a step to the gradient, and find the two ends of the KKT gap."""
    # Tagged too, so that the positions lie within the block even if the gradient has overflowed and nothing is larger.
    lowest = highest = tagged(splat(g, -4 * huge), as_int(0))
    amount = splat(g, step)
    for at in range(0, len(g), lanes(g)):
        gradient = fma(load(rise, at) - load(fall, at), amount, load(g, at))
        store(g, at, gradient)
        lowest = larger(lowest, tagged(load(up, at) - gradient, at))
        highest = larger(highest, tagged(load(down, at) + gradient, at))
    return top_tag(lowest), top_tag(highest)


@inner
def _partner(g: Reals, row: Reals, diagonal: Reals, down: Reals, i: int, flattest: float) -> Any:
    best = splat(g, 0)
    for at in range(0, len(g), lanes(g)):
        slope = larger(load(g, at) + load(down, at) - g[i], 0)
        curvature = larger(fma(load(row, at), -2, load(diagonal, at) + diagonal[i]), flattest)
        best = larger(best, tagged(slope * slope / curvature, at))
    return top_tag(best)


@inner
def _add_row(sums: Reals, row: Reals, weight: float) -> None:
    for at in range(0, len(sums), lanes(sums)):
        store(sums, at, fma(load(row, at), weight, load(sums, at)))


@inner
def _extrapolate(K: Reals, variables: _Variables, vectors: _Vectors) -> None:
    """Follow the free variables' drift since the anchor to the least objective on that line.

    On a badly conditioned problem the steps zigzag along a valley for millions of steps, and this crosses it in one.
    """
    a, lo, hi, groups, anchor, d = variables
    g, Kd = vectors.g, vectors.K_drift
    for group in range(len(vectors.up)):
        drift, count = 0.0, 0
        for at in range(len(a)):
            if groups[at] == group:
                d[at] = a[at] - anchor[at] if lo[at] < a[at] < hi[at] else 0.0
                drift, count = drift + d[at], count + (d[at] != 0)
        for at in range(len(a)):
            if groups[at] == group and d[at] != 0:
                d[at] -= drift / count
    for at in range(len(Kd)):
        Kd[at] = 0
    slope, curvature, reach, first = 0.0, 0.0, np.inf, 0
    for at in range(len(a)):
        if d[at] != 0:
            _add_row(Kd, K[at], d[at])
            room = ((hi[at] if d[at] > 0 else lo[at]) - a[at]) / d[at]
            if room < reach:
                reach, first = room, at
    for at in range(len(a)):
        slope, curvature = slope + g[at] * d[at], curvature + Kd[at] * d[at]
    # The cap keeps rounding errors in d from growing into a broken sum.
    length = min(reach, 1e4, -slope / curvature if curvature > 0 else np.inf) if slope < 0 else 0.0
    _add_row(g, Kd, length)
    for at in range(len(a)):
        if length == reach or length == 0:
            anchor[at] = a[at]
        a[at] = min(hi[at], max(lo[at], a[at] + length * d[at]))
    if length == reach:
        a[first] = hi[first] if d[first] > 0 else lo[first]


@inner
def _set_penalties(variables: _Variables, vectors: _Vectors, at: int, huge: float) -> None:
    a, group = variables.a[at], variables.groups[at]
    vectors.up[group, at] = 0 if a < variables.hi[at] else -huge
    vectors.down[group, at] = 0 if a > variables.lo[at] else -huge


@inner
def _iterate(K: Reals, variables: _Variables, vectors: _Vectors, target: float, reduction: float, limit: int) -> int:
    g, diagonal, a, lo, hi = vectors.g, vectors.diagonal, variables.a, variables.lo, variables.hi
    huge, epsilon = (1e30, 1.2e-7) if K.itemsize == 4 else (1e300, 2.3e-16)
    n_groups, window = len(vectors.up), 2 * len(a) + 16
    i = j = steps = until = as_int(0)
    step = 0.0
    while steps < limit:
        if steps == until:
            if steps:
                _add_row(g, K[i], step)
                _add_row(g, K[j], -step)
                _extrapolate(K, variables, vectors)
            step, until = 0.0, steps + window
            for at in range(len(a)):
                _set_penalties(variables, vectors, at, huge)
        rise, fall, gap, chosen = K[i], K[j], 0.0, 0
        for group in range(n_groups):
            up, down = vectors.up[group], vectors.down[group]
            low, high = _advance(g, rise, fall, 0.0 if group else step, up, down, huge)
            if up[low] == 0 and down[high] == 0 and g[high] - g[low] > gap:
                i, j, gap, chosen = low, high, np.float64(g[high]) - g[low], group
        if steps == 0:
            target = max(min(target, gap / 2), reduction * gap)
        if gap <= target:
            break
        flattest = epsilon * abs(diagonal[i]) + (1e-20 if K.itemsize == 4 else 1e-200)
        partner = _partner(g, K[i], diagonal, vectors.down[chosen], i, flattest)
        if vectors.down[chosen, partner] == 0 and g[partner] > g[i]:
            j = partner
        curvature = max(flattest, np.float64(diagonal[i]) + diagonal[j] - 2 * K[i, j])
        above, below = hi[i] - a[i], a[j] - lo[j]
        step = min((np.float64(g[j]) - g[i]) / curvature, above, below)
        # A variable within rounding of its bound is put on it, or a speck of it would stay a support vector.
        a[i] = hi[i] if step >= above * (1 - 1e-13) else a[i] + step
        a[j] = lo[j] if step >= below * (1 - 1e-13) else a[j] - step
        _set_penalties(variables, vectors, i, huge)
        _set_penalties(variables, vectors, j, huge)
        steps += 1
    return steps


@compiled
def solve_block(
    K: Reals,
    block: Indices,
    a: Floats,
    g: Floats,
    lo: Floats,
    hi: Floats,
    groups: Any,
    ends: Floats,
    target: float,
    reduction: float,
    limit: int,
) -> tuple[Indices, Floats, int]:
    """Step until the block's gap is `target` or has fallen by `reduction`. Gives who moved in `a`, and how far."""
    count, width, n_groups = len(block), K.shape[1], len(ends)
    room = aligned(np.zeros((3 + 2 * n_groups) * width + 16, K.dtype)).reshape(3 + 2 * n_groups, width)
    room[3:] = -1e30 if K.itemsize == 4 else -1e300
    vectors = _Vectors(room[0], room[1], room[2], room[3 : 3 + n_groups], room[3 + n_groups :])
    columns = np.empty((6, count))  # one allocation: for a small block, each takes as long as a step
    own = _Variables(columns[0], columns[1], columns[2], np.empty(count, np.int8), columns[3], columns[4])
    for at in range(count):
        variable = block[at]
        own.a[at] = own.anchor[at] = a[variable]
        own.lo[at], own.hi[at], own.groups[at] = lo[variable], hi[variable], groups[variable]
        # Only differences within a group matter, and they keep their digits best near zero.
        vectors.g[at], vectors.diagonal[at] = g[variable] - ends[groups[variable], LEVEL], K[at, at]
    steps = _iterate(K, own, vectors, target, reduction, limit)
    moved, deltas, changes = np.empty(count, np.intp), columns[5], 0
    for at in range(count):
        if own.a[at] != a[block[at]]:
            moved[changes], deltas[changes] = block[at], own.a[at] - a[block[at]]
            a[block[at]] = own.a[at]
            changes += 1
    return moved[:changes], deltas[:changes], steps
