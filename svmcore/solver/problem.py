"""The dual problem of every SVM type, over signed coefficients a:

    minimise  a'Ka / 2 - p'a    with  lo <= a <= hi  and  the sum of a over each group fixed.

With the gradient g = Ka - p, a is optimal when no pair in a group can trade to advantage, that is, when the KKT gap

    max {g_j : a_j > lo_j} - min {g_i : a_i < hi_i}

is at most zero in each group. The multiplier of a group's sum lies between those two ends: it is the group's `level`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices


@dataclass(frozen=True)
class Problem:
    """`rows` gives each variable's row of K; regression has two variables a row.

    `unit` maps the levels to the size that the tolerance is relative to. `margin_floor` ends the solve once
    sqrt(a'Ka) / sum|a|, a bound on the margin, falls below that fraction of the data's radius.
    """

    p: Floats
    lo: Floats
    hi: Floats
    rows: Indices
    groups: NDArray[np.int8]
    sums: tuple[float, ...]
    unit: Callable[[list[float]], float] = lambda levels: 1.0
    margin_floor: float = 0.0

    def feasible(self, guess: Floats | None) -> Floats:
        """A feasible point near `guess`, or near zero."""
        if guess is None and not any(self.sums):
            return np.zeros(len(self.p))
        a = np.zeros(len(self.p)) if guess is None else np.clip(guess, self.lo, self.hi)
        for group, wanted in enumerate(self.sums):
            members = np.flatnonzero(self.groups == group)
            # Variables already in use go first, so that no new support vectors are made without need.
            members = members[np.argsort(a[members] == 0, kind="stable")]
            for bound in (np.zeros(len(a)), self.lo, self.hi):
                missing = wanted - a[members].sum()
                room = np.maximum(0, np.sign(missing) * (bound[members] - a[members]))
                taken = np.clip(abs(missing) - (np.cumsum(room) - room), 0, room)
                taken[taken < 1e-14 * np.abs(a[members]).sum()] = 0
                full = (taken == room) & (room > 0)
                a[members] = np.where(full, bound[members], a[members] + np.sign(missing) * taken)
        return np.clip(a, self.lo, self.hi)


@dataclass(frozen=True)
class Standing:
    """How far a point is from optimal."""

    gap: float
    levels: list[float]

    @classmethod
    def of(cls, ends: Floats) -> "Standing":
        """From `selection.survey`: the level is the free variables' mean gradient, or else midway between the ends."""
        gap, levels = 0.0, []
        for low, high, free_sum, free in ends.tolist():
            gap = max(gap, high - low)
            finite = [end for end in (low, high) if math.isfinite(end)] or [0.0]
            levels.append(free_sum / free if free else sum(finite) / len(finite))
        return cls(gap, levels)


@dataclass(frozen=True)
class Solution:
    """A feasible point, with `Ka` and the gap computed in float64 over every row."""

    a: Floats
    Ka: Floats
    gap: float
    levels: list[float]
    steps: int
    outcome: str  # "converged", "max_time", "max_iter", "rounding" or "no_margin"
