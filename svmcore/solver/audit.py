"""The outer loop: descend in float32 for speed, audit in float64 for truth, and repeat until the audit is content.

The audit computes Ka over every row from the net change in a since the last audit. It therefore also brings back the
rows that shrinking set aside, and whatever is reported about a fit comes from it.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmcore.arrays import Floats
from svmcore.control import Control
from svmcore.solver.descent import Descent
from svmcore.solver.gram import Gram
from svmcore.solver.problem import MAX_ITER, MAX_TIME, ROUNDING, UNFINISHED, Audit, Problem, examine, feasible

_STALLS = 4  # audits in a row that may show no gain


@dataclass(frozen=True)
class Solution:
    """A feasible point, its last audit, and why the solve ended."""

    a: Floats
    audit: Audit
    steps: int
    outcome: int


def step_budget(variables: int) -> int:
    """The steps that a fit gets when `max_iter` is not given."""
    return 20_000_000 + 1000 * variables


def solve(
    problem: Problem,
    gram: Gram,
    tol: float,
    control: Control,
    guess: Floats | None = None,
    max_steps: int = -1,
    shrinking: bool = True,
) -> Solution:
    """Minimise `problem` until its KKT gap is within `tol`, or say what stopped it."""
    size = len(gram.index)
    budget = step_budget(len(problem.p)) if max_steps < 0 else max_steps
    dtype = _precision(problem, gram)
    a = np.zeros(len(problem.p)) if guess is None else guess.copy()
    feasible(problem, a)
    if max_steps < 0 and gram.improve(problem, a, control):
        feasible(problem, a)
    everyone, audited, Ka = np.arange(size), np.zeros(size), np.zeros(size)

    def updated(dtype: Any) -> tuple[Floats, Floats]:
        coefficients = np.bincount(problem.rows, a, size)
        moved = (coefficients != audited).nonzero()[0]
        if not len(moved):
            return coefficients, Ka
        return coefficients, Ka + gram.times(everyone, moved, coefficients[moved] - audited[moved], dtype, control)

    g = updated(dtype)[1][problem.rows] - problem.p
    steps, stalls, done, allowance = 0, 0, 0.0, 100_000 + 100 * len(a)
    best_gap = best_objective = math.inf
    while True:
        descent = Descent(problem, gram, a, g, dtype, shrinking)
        # A little under `tol`, so that float32's errors seldom cost another audit.
        descent.run(0.9 * tol, min(allowance, budget - steps), control.part(None, done, 0.8 + 0.2 * done))
        steps, done, allowance = steps + descent.steps, 0.8 + 0.2 * done, 2 * allowance
        audited, Ka = updated(np.float64)
        audit = examine(problem, a, Ka, gram.diagonal, tol)
        gained = audit.gap < 0.9 * best_gap or audit.objective < best_objective - 1e-12 * abs(audit.objective)
        stalls = 0 if gained else stalls + 1
        if audit.outcome != UNFINISHED:
            return Solution(a, audit, steps, audit.outcome)
        if descent.timed_out or steps >= budget or stalls >= _STALLS:
            return Solution(
                a, audit, steps, MAX_TIME if descent.timed_out else MAX_ITER if steps >= budget else ROUNDING
            )
        g, best_gap, best_objective = audit.g, min(best_gap, audit.gap), min(best_objective, audit.objective)
        if stalls or not np.abs(descent.g - g[descent.active]).max() < 0.2 * descent.first_gap:
            dtype = np.float64


def _precision(problem: Problem, gram: Gram) -> Any:
    """Float32, unless the problem is too small to gain from it or its values could swamp a gradient of order 1."""
    if len(gram.index) <= 128:
        return np.float64
    reach, largest = float((problem.hi - problem.lo).max()), float(np.abs(gram.diagonal).max())
    sane = 1e-6 < largest < 1e6 and 1e-12 < reach < 1e6 / largest and np.abs(problem.p).max() < 1e8
    return np.float32 if sane else np.float64
