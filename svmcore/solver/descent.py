"""Block SMO with shrinking: fast progress on a gradient that is only as exact as the working precision.

A round picks a block of variables, improves it by SMO, and updates the gradient for those that moved. With very many
variables the same idea is used twice: a round picks a large part and improves it by a descent of its own, so that a
variable which moves back and forth costs the part's rows each time, and all rows only once.
"""

import math
import time
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices, Reals
from svmcore.control import Control
from svmcore.solver import selection
from svmcore.solver.gram import Gram
from svmcore.solver.pivoting import Pivoting, steps_worth
from svmcore.solver.problem import DualProblem
from svmcore.solver.smo import solve_block

_DEEPEST = 1e-5  # the most that a descent lowers the gap before it is audited
_REDUCTION = 0.1  # of a block's or a part's gap, before the next is chosen
_CRAWL = 20  # steps for each variable of a block, after which it is given up
_PARTS = 4  # how many parts' worth of variables make it worth working in parts
_KEEP = 0.9  # the active set is made compact once it can shrink to this share


class Descent:
    """The active variables of a problem, held compactly. Those that cannot move for now are dropped as it goes."""

    def __init__(
        self,
        problem: DualProblem,
        gram: Gram,
        a: Floats,
        active: Indices,
        g: Floats,
        dtype: Any,
        shrinking: bool,
        pivoting: Pivoting,
    ) -> None:
        """`g` is the gradient of the variables `active`. The others are held where they are."""
        self._problem, self._gram, self._dtype, self._shrinking = problem, gram, dtype, shrinking
        self._all, self._chosen, self._pivoting = a, active[:0], pivoting
        self._activate(active, g)
        self.steps = 0
        self.timed_out = False
        self.first_gap = self._seconds_a_value = 0.0
        self.gap = math.inf

    def run(self, tol: float, limit: int, control: Control, reduction: float = _DEEPEST) -> None:
        """Move `a`, in place, until the active gap meets `tol`, or `limit` steps or the time are spent."""
        # A first round is always made: with no support vectors there would be no model to use.
        while self.steps < limit and not (self._out_of_time(control) and self._all.any()):
            control.pulse()
            ends = selection.gradient_range(*self._variables, len(self._problem.sums))
            gap, unit = selection.kkt_gap(ends, self._problem.relative)
            self.first_gap, self.gap = self.first_gap or gap, gap
            target = max(reduction * self.first_gap, tol * unit)
            if not target < gap < math.inf:
                break
            control.report(math.log(self.first_gap / gap) / math.log(self.first_gap / target))
            moved, deltas = self._improve(ends, target, limit, control)
            if not len(moved):
                break
            self._update(moved, deltas, control)
        self._all[self.active] = self._a

    @property
    def _variables(self) -> tuple[Floats, Floats, Floats, Floats, Any]:
        return self._a, self.g, self._lo, self._hi, self._groups

    def _support(self) -> int:
        """How many coefficients are not zero."""
        self._all[self.active] = self._a
        return int(np.count_nonzero(self._all))

    def _improve(self, ends: Floats, target: float, limit: int, control: Control) -> tuple[Indices, Floats]:
        """One round, which leaves `steps` within `limit`. Gives the variables that moved, and how far."""
        if self._pivoting.is_due(int(ends[:, selection.FREE].sum()), self._support):
            moved, deltas = self._pivot(ends, limit - self.steps, control)
            if len(moved) or self.steps == limit:
                return moved, deltas
        if len(self._a) > self._gram.block_size and self._shrinking:
            self._shrink(selection.violators(*self._variables, ends))
        improve = self._improve_part if len(self._a) > _PARTS * self._gram.part_size else self._improve_block
        return improve(ends, target, limit - self.steps, control)

    def _pivot(self, ends: Floats, limit: int, control: Control) -> tuple[Indices, Floats]:
        variables = (self._a, self.g - ends[self._groups, selection.LEVEL], self._lo, self._hi)
        chosen = self._pivoting.choose(*variables)
        a, g, lo, hi = (values[chosen] for values in variables)
        K = self._block(chosen, np.float64, control)
        self._a[chosen] = self._pivoting.step(K, a, g, lo, hi, self._groups[chosen], control)
        deltas = self._a[chosen] - a
        self.steps += min(limit, steps_worth(len(chosen)))
        return chosen[deltas != 0], deltas[deltas != 0]

    def _block(self, chosen: Indices, dtype: Any, control: Control) -> Reals:
        K = self._gram.block(self._rows[chosen], dtype, control)
        if self._problem.is_squared:
            K.ravel()[:: K.shape[1] + 1] += self._ridge[chosen]
        return K

    def _improve_block(self, ends: Floats, target: float, limit: int, control: Control) -> tuple[Indices, Floats]:
        # A block must hold the free variables and as many again, but its Gram matrix costs the square of its size.
        size = min(self._gram.largest_block, max(self._gram.block_size, 2 * int(ends[:, selection.FREE].sum())))
        if len(self._a) <= size:
            self._chosen, reduction = np.arange(len(self._a)), _DEEPEST
        else:
            self._chosen, reduction = selection.working_set(*self._variables, ends, self._chosen, size), _REDUCTION
        K, most = self._block(self._chosen, self._dtype, control), _CRAWL * size
        moved, deltas, steps = solve_block(
            K, self._chosen, *self._variables, ends, 0.99 * target, reduction, min(limit, most)
        )
        self.steps += steps
        if steps == most:
            self._pivoting.note_crawling(steps)
        return moved, deltas

    def _improve_part(self, ends: Floats, target: float, limit: int, control: Control) -> tuple[Indices, Floats]:
        chosen = self._chosen = selection.working_set(*self._variables, ends, self._chosen, self._gram.part_size)
        variables = self.active[chosen]
        self._all[variables] = self._a[chosen]
        problem = self._problem._replace(relative=False)
        inner = Descent(
            problem, self._gram, self._all, variables, self.g[chosen], self._dtype, self._shrinking, Pivoting()
        )
        inner.run(0.99 * target, min(limit, 20 * len(chosen)), control.part(None, 0, 0), _REDUCTION)
        self.steps += inner.steps
        self.timed_out = inner.timed_out
        deltas = self._all[variables] - self._a[chosen]
        self._a[chosen] = self._all[variables]
        return chosen[deltas != 0], deltas[deltas != 0]

    def _update(self, moved: Indices, deltas: Floats, control: Control) -> None:
        began = time.perf_counter()
        change = self._gram.times(self._targets, self._rows[moved], deltas, self._dtype, control)
        if (values := len(self._targets) * len(moved)) > 10**6 and not self._seconds_a_value:
            self._seconds_a_value = (time.perf_counter() - began) / values
        self.g += change if self._spread is None else change[self._spread]
        self.g[moved] += self._ridge[moved] * deltas

    def _shrink(self, kept: Indices) -> None:
        if len(kept) > _KEEP * len(self._a):
            return
        self._all[self.active] = self._a
        positions = kept.searchsorted(self._chosen)
        self._chosen = positions[kept.take(positions, mode="clip") == self._chosen]
        self._activate(self.active[kept], self.g[kept])

    def _activate(self, active: Indices, g: Floats) -> None:
        problem = self._problem
        self.active, self.g, self._a = active, g, self._all[active]
        self._lo, self._hi, self._groups = problem.lo[active], problem.hi[active], problem.groups[active]
        self._ridge = problem.ridge[active]
        self._rows = self._targets = problem.rows[active]
        self._spread: Indices | None = None
        if len(problem.p) > len(self._gram.index):  # two variables share each row, whose values are computed once
            self._targets, self._spread = np.unique(self._rows, return_inverse=True)

    def _out_of_time(self, control: Control) -> bool:
        """Whether only the time for the audit is left. A float64 value takes about three times as long."""
        if control.deadline == math.inf:
            return False
        support = max(np.count_nonzero(self._all), np.count_nonzero(self._a))
        self.timed_out = bool(control.remaining() <= 3 * self._seconds_a_value * len(self._gram.index) * support)
        return self.timed_out
