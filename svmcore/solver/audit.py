"""The audit: a point's gradient over every row, and from it the KKT gap and the objectives, as float64 gives them.

Ka is brought up to date from the net change in a since the last audit. A row with no coefficient adds nothing to either
objective, and bears on the gap only if its gradient lies near the levels. It is therefore computed in float32 for as
long as a bound on that error (`kernels/rounding.py`) proves it to be clear of them, and in float64 from then on.

Where the values are float64's own, rounded for storage, the bound is usually so small that it is added to the gap, and
nothing is computed again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, totals
from svmcore.control import Control
from svmcore.solver.gram import Gram
from svmcore.solver.problem import Audit, DualProblem, audit_point
from svmcore.solver.selection import HIGH, LOW, gradient_range

ROUNDED_SHARE = 0.09  # of the tolerance; a descent aims a tenth under it
_WORTH_SCREENING = 1e8  # dense columns times kernel values
_WIDEST_DOUBT = 0.3  # of the support vectors' mean score, past which too many rows would be computed twice


class Auditor:
    """Ka as it stood at the last audit: within `_doubt` on the `_screened` rows, and in float64 on the others."""

    def __init__(self, problem: DualProblem, gram: Gram, control: Control) -> None:
        self._problem, self._gram, self._control = problem, gram, control
        self._audited, self._Ka = np.zeros(len(gram.index)), np.zeros(len(gram.index))
        self._screened, self._doubt = np.ones(len(gram.index), np.bool_), 0.0

    def estimate(self, a: Floats, variables: Indices, dtype: Any) -> Floats:
        """The gradient at `a`, for some of the variables."""
        if not a.any():
            return -self._problem.p[variables]
        rows, spread = np.unique(self._problem.rows[variables], return_inverse=True)
        change = totals(self._problem.rows, a, len(self._Ka)) - self._audited
        gradient: Floats = (self._Ka[rows] + self._times(rows, change, dtype))[spread] - self._problem.p[variables]
        return gradient + self._problem.ridge[variables] * a[variables]

    def audit(self, a: Floats, tol: float, dtype: Any) -> Audit:
        """`dtype` is the least precision that the problem can bear."""
        coefficients = totals(self._problem.rows, a, len(self._Ka))
        change, self._audited = coefficients - self._audited, coefficients
        exact = (~self._screened).nonzero()[0]
        self._Ka[exact] += self._times(exact, change, np.float64)
        moved, support = change.nonzero()[0], coefficients.nonzero()[0]
        dear = np.count_nonzero(self._screened) * len(support) * self._gram.cost > _WORTH_SCREENING
        self._doubt += self._gram.rounding(moved, change[moved]) if dear and dtype is np.float32 else np.inf
        if self._gram.is_rounded and not self._problem.relative and 2 * self._doubt < ROUNDED_SHARE * tol:
            self._update_screened(change)
            audit = audit_point(self._problem, a, self._Ka, self._gram.diagonal, tol - 2 * self._doubt)
            return audit._replace(gap=audit.gap + 2 * self._doubt)
        if self._doubt < np.inf:
            self._settle(self._problem.rows[a != 0])
        if self._doubt == np.inf or not self._doubt < _WIDEST_DOUBT * np.abs(self._Ka[support]).mean():
            self._settle(self._screened)
        self._update_screened(change)
        while True:
            audit = audit_point(self._problem, a, self._Ka, self._gram.diagonal, tol)
            if not self._screened.any() or not len(near := self._near_the_levels(a, audit.g)):
                return audit
            self._settle(near)

    def _update_screened(self, change: Floats) -> None:
        screened = self._screened.nonzero()[0]
        self._Ka[screened] += self._times(screened, change, np.float32)

    def _settle(self, chosen: Indices | NDArray[np.bool_]) -> None:
        """Compute these rows afresh in float64, unless they are in it already."""
        before = self._screened.copy()
        self._screened[chosen] = False
        rows = (before != self._screened).nonzero()[0]
        self._Ka[rows] = self._times(rows, self._audited, np.float64)

    def _near_the_levels(self, a: Floats, g: Floats) -> Indices:
        """The screened rows that could, within the doubt, reach the span between the two ends of a group's gap."""
        _, lo, hi, _, rows, groups, sums, _ = self._problem
        screened = self._screened[rows]
        exact = (~screened).nonzero()[0]
        ends = gradient_range(a[exact], g[exact], lo[exact], hi[exact], groups[exact], len(sums))[:, [LOW, HIGH]]
        above, below = g - self._doubt > ends.max(axis=1)[groups], g + self._doubt < ends.min(axis=1)[groups]
        near: Indices = rows[screened & ~((above | (a == hi)) & (below | (a == lo)))]
        return near

    def _times(self, rows: Indices, weights: Floats, dtype: Any) -> Floats:
        sources = weights.nonzero()[0]
        if not len(rows) or not len(sources):
            return np.zeros(len(rows))
        return self._gram.times(rows, sources, weights[sources], dtype, self._control)
