"""Block SMO with shrinking: fast progress on a gradient that is only as exact as the working precision."""

import math
import time
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.solver import selection
from svmcore.solver.gram import Gram
from svmcore.solver.problem import Problem
from svmcore.solver.smo import solve_block

_DEEPEST = 1e-5  # the most that one descent lowers the gap before it is audited
_BLOCK_REDUCTION = 0.1
_BLOCK_WORK = 10**8  # steps times variables in one call: some 30 ms
_SLACK = 0.0
_KEEP = 0.8


class Descent:
    """The active variables of a problem, held compactly. Those that cannot move for now are dropped as it goes."""

    def __init__(self, problem: Problem, gram: Gram, a: Floats, g: Floats, dtype: Any, shrinking: bool) -> None:
        self._problem, self._gram, self._dtype, self._shrinking = problem, gram, dtype, shrinking
        self._all = a
        self.active = np.arange(len(a))
        self._a, self.g, self._lo, self._hi, self._groups = a, g, problem.lo, problem.hi, problem.groups
        self._block = self.active[:0]
        self._set_rows(problem.rows)
        self.steps = 0
        self.timed_out = False
        self.first_gap = self.seconds_a_value = 0.0

    def run(self, tol: float, limit: int, control: Control) -> None:
        """Move `a`, in place, until the active gap meets `tol`, or `limit` steps or the time are spent."""
        while self.steps < limit and not self._out_of_time(control):
            ends = selection.survey(*self._variables, len(self._problem.sums))
            gap, unit = selection.standing(ends, self._problem.relative)
            self.first_gap = self.first_gap or gap
            target = max(_DEEPEST * self.first_gap, tol * unit)
            if not target < gap < math.inf:
                break
            control.report(math.log(self.first_gap / gap) / math.log(self.first_gap / target))
            if len(self._a) > self._gram.block_size and self._shrinking:
                self._shrink(selection.in_play(*self._variables, ends, _SLACK * gap))
            if not self._round(ends, target, limit - self.steps, control):
                break
        self._all[self.active] = self._a

    @property
    def _variables(self) -> tuple[Floats, Floats, Floats, Floats, Any]:
        return self._a, self.g, self._lo, self._hi, self._groups

    def _round(self, ends: Floats, target: float, limit: int, control: Control) -> bool:
        gram = self._gram
        if len(self._a) <= gram.block_size:
            self._block, reduction = np.arange(len(self._a)), 1e-4
        else:
            self._block = selection.choose(*self._variables, ends, self._block, gram.block_size)
            reduction = _BLOCK_REDUCTION
            limit = min(limit, 20 * gram.block_size)
        K = gram.block(self._rows[self._block], self._dtype, control)
        limit = min(limit, _BLOCK_WORK // K.shape[1] // 4)
        moved, deltas, steps = solve_block(K, self._block, *self._variables, ends, 0.99 * target, reduction, limit)
        self.steps += steps
        began = time.perf_counter()
        change = gram.times(self._targets, self._rows[moved], deltas, self._dtype, control)
        if len(self._targets) * len(moved) > 10**6 and not self.seconds_a_value:
            self.seconds_a_value = (time.perf_counter() - began) / (len(self._targets) * len(moved))
        self.g += change if self._spread is None else change[self._spread]
        return len(moved) > 0

    def _shrink(self, kept: Indices) -> None:
        if len(kept) > _KEEP * len(self._a):
            return
        self._all[self.active] = self._a
        positions = np.searchsorted(kept, self._block)
        self._block = positions[kept.take(positions, mode="clip") == self._block]
        self._a, self.g, self._lo, self._hi, self._groups = (values[kept] for values in self._variables)
        self.active = self.active[kept]
        self._set_rows(self._rows[kept])

    def _set_rows(self, rows: Indices) -> None:
        """Where two variables share a row, the row's kernel values are computed once."""
        self._rows = self._targets = rows
        self._spread: Indices | None = None
        if len(self._problem.rows) > len(self._gram.index):
            self._targets, self._spread = np.unique(rows, return_inverse=True)

    def _out_of_time(self, control: Control) -> bool:
        """Whether only the time for the audit is left. A float64 value takes about three times as long."""
        if control.deadline == math.inf:
            return False
        self._all[self.active] = self._a
        audit = 3 * self.seconds_a_value * len(self._gram.index) * int(np.count_nonzero(self._all))
        self.timed_out = control.remaining() <= audit
        return self.timed_out
