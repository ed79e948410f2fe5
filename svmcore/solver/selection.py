"""Passes over the active variables: how far from optimal they are, which to work on next, and which to set aside."""

from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.kernels.jit import as_int, compiled, inner

LOW, HIGH, LEVEL, FREE = range(4)
_FLOOR_RANK = 16


@compiled
def gradient_range(a: Floats, g: Floats, lo: Floats, hi: Floats, groups: Any, n_groups: int) -> Floats:
    """For each group: the least g that can rise, the greatest g that can fall, the level, and how many are free."""
    ends = np.empty((n_groups, 4))
    for group in range(n_groups):
        low, high, free_sum, free = _ends(a, g, lo, hi, groups, group)
        middle = high if low == np.inf else low if high == -np.inf else (low + high) / 2
        ends[group, LOW], ends[group, HIGH], ends[group, LEVEL] = low, high, free_sum / free if free else middle
        ends[group, FREE] = free
    return ends


@inner
def _ends(a: Floats, g: Floats, lo: Floats, hi: Floats, groups: Any, group: int) -> tuple[float, float, float, int]:
    low, high, free_sum, free = np.inf, -np.inf, 0.0, 0
    for at in range(len(a)):
        member = groups[at] == group
        rises, falls = member & (a[at] < hi[at]), member & (a[at] > lo[at])
        up, down = g[at] if rises else np.inf, g[at] if falls else -np.inf
        low, high = up if up < low else low, down if down > high else high
        free_sum += g[at] if rises & falls else 0.0
        free += rises & falls
    return low, high, free_sum, free


@compiled
def kkt_gap(ends: Floats, relative: bool) -> tuple[float, float]:
    """The KKT gap, and the unit of its tolerance: for a relative problem the margin, if that is under 1."""
    gap = max(0.0, ends[0, HIGH] - ends[0, LOW], ends[-1, HIGH] - ends[-1, LOW])
    margin = abs(ends[0, LEVEL]) if len(ends) == 1 else (ends[0, LEVEL] - ends[1, LEVEL]) / 2
    return gap, min(1.0, max(0.0, margin)) if relative else 1.0


@inner
def _offer(keys: Floats, items: Indices, key: float, item: int) -> None:
    """Put an item in place of the least in a heap."""
    at = as_int(0)
    while 2 * at + 1 < len(keys):
        child = 2 * at + 1
        if child + 1 < len(keys):
            child += keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[at], items[at], at = keys[child], items[child], child
    keys[at], items[at] = key, item


@compiled
def _largest(values: Floats, stride: int, count: int, floor: float) -> tuple[Floats, Indices]:
    """A heap of the `count` largest among every `stride`th value, and their places: -1 where too few reach `floor`."""
    keys, items, least = np.full(count, -np.inf), np.full(count, -1, np.intp), -np.inf
    for at in range(0, len(values), stride):
        value = values[np.uintp(at)]
        if (value >= floor) & (value > least):
            _offer(keys, items, value, at)
            least = keys[0]
    return keys, items


@compiled
def working_set(
    a: Floats, g: Floats, lo: Floats, hi: Floats, groups: Any, ends: Floats, last: Indices, size: int
) -> Indices:
    """The next block: the last block's free variables, up to half of `size`, and the worst violators from each end."""
    block, taken, count = np.empty(size, np.intp), np.zeros(len(a), np.bool_), 0
    surplus, violations = -(size // 2), np.empty(len(a))
    for at in last:
        surplus += lo[at] < a[at] < hi[at]
    for at in last:  # oldest first, so those that make way have had their turn
        if lo[at] < a[at] < hi[at]:
            if surplus <= 0:
                block[count], taken[at] = at, True
                count += 1
            surplus -= 1
    for end in range(2 * len(ends)):
        group, sign = end // 2, 1.0 if end % 2 else -1.0
        bounds = lo if end % 2 else hi
        room = (size - count) // (2 * len(ends) - end)
        for at in range(len(a)):
            eligible = (a[at] != bounds[at]) & (groups[at] == group) & (not taken[at])
            violations[at] = sign * g[at] if eligible else -np.inf
        # A heap is slow to take in items, so it is offered only those above a floor that about 1.5 `room` pass.
        floor = _largest(violations, 1 + room // _FLOOR_RANK, as_int(_FLOOR_RANK * 3 // 2), -np.inf)[0][0]
        for at in _largest(violations, as_int(1), room, floor)[1]:
            if at >= 0:
                block[count], taken[at] = at, True
                count += 1
    return block[:count]


@compiled
def violators(a: Floats, g: Floats, lo: Floats, hi: Floats, groups: Any, ends: Floats) -> Indices:
    """The variables that belong to a violating pair."""
    kept, count = np.empty(len(a), np.intp), 0
    for at in range(len(a)):
        low, high = ends[groups[at], LOW], ends[groups[at], HIGH]
        kept[count] = at
        count += ((a[at] < hi[at]) & (g[at] <= high)) | ((a[at] > lo[at]) & (g[at] >= low))
    return kept[:count]
