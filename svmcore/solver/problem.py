"""The dual problem of every SVM type, over signed coefficients a:

    minimise  a'(K + R)a / 2 - p'a    with  lo <= a <= hi  and  the sum of a over each group fixed.

R is a diagonal `ridge`. It is zero for the hinge loss; for the squared loss it is positive, and takes the place of each
variable's outer bound, which is then infinite.

With the gradient g = (K + R)a - p, a is optimal when no pair in a group can trade to advantage: when the KKT gap

    max {g_j : a_j > lo_j} - min {g_i : a_i < hi_i}

is at most zero in each group. The multiplier of a group's sum lies between those two ends: it is the group's level.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices
from svmcore.kernels.jit import as_int, compiled
from svmcore.solver.selection import LEVEL, gradient_range, kkt_gap

# What an audit finds, and then what else can end a solve.
UNFINISHED, CONVERGED, NO_MARGIN, ROUNDING, OVERFLOW, MAX_TIME, MAX_ITER = range(7)
MARGIN_FLOOR = 1e-6  # of the data's radius: under it, float64 cannot tell a margin from none
_EPSILON = float(np.finfo(np.float64).eps)


class DualProblem(NamedTuple):
    """`rows` gives each variable's row of K; regression has two variables a row.

    A `relative` problem has p = 0 and so no scale of its own. Its tolerance shrinks with its margin, and it has no
    solution of use once sqrt(a'Ka) / sum|a|, which bounds that margin, falls under `MARGIN_FLOOR`.
    """

    p: Floats
    lo: Floats
    hi: Floats
    ridge: Floats
    rows: Indices
    groups: NDArray[np.int8]
    sums: Floats
    relative: bool

    @property
    def is_squared(self) -> bool:
        """Whether it has a ridge. It then has one group, whose sum is zero."""
        return bool(self.ridge[0])

    def take(self, at: Indices) -> "DualProblem":
        each = (self.p[at], self.lo[at], self.hi[at], self.ridge[at], self.rows[at], self.groups[at])
        return DualProblem(*each, self.sums, self.relative)


class Audit(NamedTuple):
    """A point examined in float64 over every row. The tolerance applies to `gap / unit`; `square` is a'Ka."""

    g: Floats
    first_level: float
    last_level: float
    gap: float
    unit: float
    square: float
    objective: float
    outcome: int


def best_levels(problem: DualProblem, a: Floats, g: Floats) -> list[float]:
    """The levels that minimise the primal objective of the model `a`, whose gradient is `g`."""
    if not problem.is_squared:
        return vertex(problem, g)[1]
    # Each variable has a best value at a given level, and their sum rises with the level.
    errors = g - problem.ridge * a
    low, high = float(errors.min()), float(errors.max())
    for _ in range(50):
        level = (low + high) / 2
        total = ((level - errors) / problem.ridge).clip(problem.lo, problem.hi).sum()
        low, high = (level, high) if total < 0 else (low, level)
    return [level]


def vertex(problem: DualProblem, g: Floats) -> tuple[Floats, list[float]]:
    """The feasible point that minimises g'a, and its levels. Every bound must be finite."""
    a, levels = problem.lo.copy(), []
    for group, total in enumerate(problem.sums):
        members = (problem.groups == group).nonzero()[0]
        members = members[g[members].argsort()]
        filled = problem.lo[members].sum() + (problem.hi - problem.lo)[members].cumsum()
        last = min(len(members) - 1, int(filled.searchsorted(total)))
        a[members[: last + 1]] = problem.hi[members[: last + 1]]
        a[members[last]] = max(problem.lo[members[last]], a[members[last]] - max(0, a[members].sum() - total))
        levels.append(float(g[members[last]]))
    return a, levels


@compiled
def scales(problem: DualProblem) -> Floats:
    """Each variable's natural size: its range, or for the squared loss its value at a slack of 1."""
    sizes = np.empty(len(problem.p))
    for at in range(len(sizes)):
        sizes[at] = 1 / problem.ridge[at] if problem.ridge[at] else problem.hi[at] - problem.lo[at]
    return sizes


@compiled
def make_feasible(problem: DualProblem, a: Floats) -> None:
    """Move `a` to a feasible point nearby, making as few new support vectors as may be."""
    _, lo, hi, ridge, _, groups, sums, _ = problem
    for group in range(len(sums)):
        missing, mass = sums[group], abs(sums[group])
        for at in range(len(a)):
            if groups[at] == group:
                a[at] = min(hi[at], max(lo[at], a[at]))
                missing, mass = missing - a[at], mass + abs(a[at])
        if ridge[0] and abs(missing) > 1e-15 * mass:
            # No bound would stop one variable from taking it all, so the heavier sign is scaled down instead.
            kept = (mass - abs(missing)) / (mass + abs(missing))
            for at in range(len(a)):
                a[at] *= kept if a[at] * missing < 0 else 1.0
            continue
        # First the free variables give way, then those in use return towards zero, and only then do new ones start.
        for turn in range(3):
            for at in range(len(a)):
                if groups[at] == group and abs(missing) > 1e-15 * mass:
                    bound = hi[at] if missing > 0 else lo[at]
                    if turn == 2 or (lo[at] < a[at] < hi[at] if turn == 0 else bound == 0):
                        moved = bound if abs(bound - a[at]) <= abs(missing) * (1 + 1e-12) else a[at] + missing
                        missing, a[at] = missing - (moved - a[at]), moved


@compiled
def audit_point(problem: DualProblem, a: Floats, Ka: Floats, diagonal: Floats, tol: float) -> Audit:
    p, lo, hi, ridge, rows, groups, sums, relative = problem
    g, square, linear, mass, reach, radius = np.empty(len(a)), 0.0, 0.0, 0.0, 0.0, 0.0
    for at in range(len(a)):
        length = np.sqrt(abs(diagonal[rows[at]]))
        g[at] = Ka[rows[at]] + ridge[at] * a[at] - p[at]
        square, linear = square + a[at] * Ka[rows[at]], linear + a[at] * (p[at] - ridge[at] * a[at] / 2)
        mass, reach, radius = mass + abs(a[at]), reach + abs(a[at]) * length, max(radius, length)
    ends = gradient_range(a, g, lo, hi, groups, len(sums))
    gap, unit = kkt_gap(ends, relative)
    outcome = UNFINISHED
    if not abs(square) + radius < np.inf:
        outcome = OVERFLOW
    elif relative and np.sqrt(abs(square)) <= MARGIN_FLOOR * mass * radius:
        outcome = NO_MARGIN
    elif gap <= tol * unit:
        # A gap that is small only by the luck of rounding proves nothing.
        outcome = CONVERGED if _EPSILON * radius * reach <= max(tol, 1e-6) * unit else ROUNDING
    return Audit(g, ends[0, LEVEL], ends[-1, LEVEL], gap, unit, square, square / 2 - linear, as_int(outcome))
