"""Passes over the active variables: how far from optimal they are, which to work on next, and which to set aside."""

from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.kernels.simd import compiled, inner


@compiled
def survey(a: Floats, g: Floats, lo: Floats, hi: Floats, groups: Any, n_groups: int) -> Floats:
    """For each group: the least g that can rise, the greatest g that can fall, and the free ones' sum and count."""
    ends = np.empty((n_groups, 4))
    for group in range(n_groups):
        low, high, free_sum, free = np.inf, -np.inf, 0.0, 0
        for at in range(len(a)):
            member = groups[at] == group
            rises, falls = member & (a[at] < hi[at]), member & (a[at] > lo[at])
            up, down = g[at] if rises else np.inf, g[at] if falls else -np.inf
            low, high = up if up < low else low, down if down > high else high
            free_sum += g[at] if rises & falls else 0.0
            free += rises & falls
        ends[group, 0], ends[group, 1], ends[group, 2], ends[group, 3] = low, high, free_sum, free
    return ends


@inner
def _offer(keys: Floats, items: Indices, key: float, item: int) -> None:
    """Put an item in place of the least in a heap."""
    at = np.intp(0)
    while 2 * at + 1 < len(keys):
        child = 2 * at + 1
        if child + 1 < len(keys):
            child += keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[at], items[at], at = keys[child], items[child], child
    keys[at], items[at] = key, item


@compiled
def choose(
    a: Floats, g: Floats, lo: Floats, hi: Floats, groups: Any, ends: Floats, last: Indices, size: int
) -> Indices:
    """The next block: the last block's free variables, up to half of `size`, and the worst violators from each end."""
    block, taken, count = np.empty(size, np.intp), np.zeros(len(a), np.bool_), 0
    surplus = -(size // 2)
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
        keys, items = np.full(room, -np.inf), np.full(room, -1, np.intp)
        for at in range(len(a)):
            if (sign * g[at] > keys[0]) & (a[at] != bounds[at]) & (groups[at] == group) & (not taken[at]):
                _offer(keys, items, sign * g[at], at)
        for at in items:
            if at >= 0:
                block[count], taken[at] = at, True
                count += 1
    return block[:count]


@compiled
def in_play(a: Floats, g: Floats, lo: Floats, hi: Floats, groups: Any, ends: Floats, slack: float) -> Indices:
    """The variables that are within `slack` of belonging to a violating pair."""
    kept, count = np.empty(len(a), np.intp), 0
    for at in range(len(a)):
        low, high = ends[groups[at], 0] - slack, ends[groups[at], 1] + slack
        kept[count] = at
        count += ((a[at] < hi[at]) & (g[at] <= high)) | ((a[at] > lo[at]) & (g[at] >= low))
    return kept[:count]
