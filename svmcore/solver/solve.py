"""The outer loop: descend in float32 for speed, audit in float64 for truth, and repeat until the audit is content.

The audit covers every row. It therefore also brings back the rows that shrinking set aside, and whatever is reported
about a fit comes from it.

A large problem is first solved on a sample of its rows. That shows which rows lie near the margin, so that the first
descent need only look at those. It is also a sound model to fall back on, which a descent cut off midway is not.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.solver.audit import Auditor
from svmcore.solver.descent import Descent
from svmcore.solver.gram import Gram
from svmcore.solver.pivoting import Pivoting
from svmcore.solver.problem import (
    MAX_ITER,
    MAX_TIME,
    ROUNDING,
    UNFINISHED,
    Audit,
    DualProblem,
    best_levels,
    make_feasible,
    vertex,
)

_STALLS = 4  # audits in a row that may show no gain
SAMPLE_STRIDE, _SAMPLE_TOL = 8, 0.05
ROUGH_GAP = 0.5  # a gap above which the sample's model is the better one
_BOUNDED = 0.6  # the share of the sample's support vectors at a bound, from which far rows are shrunk away


@dataclass(frozen=True)
class Strategy:
    """How to go about one problem. It changes the time that a solve takes, and never what counts as solved.

    `start` moves a point near the solution, given the tolerance, and may leave it infeasible. With `samples`, the
    solve begins on every eighth row, and that one on every eighth of those, this many times over.
    """

    dtype: Any = np.float64
    start: Callable[[DualProblem, Any, Floats, float, Control], None] | None = None
    samples: int = 0
    shrinking: bool = True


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
    problem: DualProblem,
    gram: Gram,
    strategy: Strategy,
    tol: float,
    control: Control,
    guess: Floats | None = None,
    max_steps: int = -1,
) -> Solution:
    """Minimise `problem` until its KKT gap is within `tol`, or say what stopped it."""
    budget = step_budget(len(problem.p)) if max_steps < 0 else max_steps
    auditor, dtype, steps = Auditor(problem, gram, control), strategy.dtype, 0
    a = np.zeros(len(problem.p)) if guess is None else guess.copy()
    make_feasible(problem, a)
    active, fallback = np.arange(len(a)), None
    if strategy.start is not None:
        strategy.start(problem, gram, a, tol, control)
        make_feasible(problem, a)
    elif strategy.samples:
        steps = _solve_sample(problem, gram, strategy, a, max(tol, _SAMPLE_TOL), budget, control.part(None, 0, 0.05))
        fallback = a.copy()
    began = time.monotonic()
    g = auditor.estimate(a, active, dtype)
    # Shrinking by the sample commits to an audit of eight times the sample's support vectors, and in float64.
    in_time = control.remaining() > 5 * SAMPLE_STRIDE * (time.monotonic() - began)
    if fallback is not None and strategy.shrinking and in_time and _mostly_bounded(problem, a):
        active = _shrink_far_rows(problem, a, g)
        g = auditor.estimate(a, active, dtype)

    stalls, done, allowance, pivoting = 0, 0.05, 100_000 + 100 * len(a), Pivoting()
    best_gap = best_objective = math.inf
    while True:
        descent = Descent(problem, gram, a, active, g, dtype, strategy.shrinking, pivoting)
        # A little under `tol`, so that float32's errors seldom cost another audit.
        descent.run(0.9 * tol, min(allowance, budget - steps), control.part(None, done, 0.8 + 0.2 * done))
        steps, done, allowance = steps + descent.steps, 0.8 + 0.2 * done, 2 * allowance
        stop = MAX_TIME if descent.timed_out else MAX_ITER if steps >= budget else None
        if stop and fallback is not None and not descent.gap < ROUGH_GAP:
            a = fallback
        audit = auditor.audit(a, tol, dtype)
        gained = audit.gap < 0.9 * best_gap or audit.objective < best_objective - 1e-12 * abs(audit.objective)
        stalls = 0 if gained else stalls + 1
        if audit.outcome != UNFINISHED:
            return Solution(a, audit, steps, audit.outcome)
        if stop or stalls >= _STALLS:
            # Far from the optimum the free variables say little about the levels.
            levels = best_levels(problem, a, audit.g)
            return Solution(a, audit._replace(first_level=levels[0], last_level=levels[-1]), steps, stop or ROUNDING)
        if stalls or not np.abs(descent.g - audit.g[descent.active]).max() < 0.2 * descent.first_gap:
            dtype = np.float64
        active, g = np.arange(len(a)), audit.g
        best_gap, best_objective = min(best_gap, audit.gap), min(best_objective, audit.objective)


def _solve_sample(
    problem: DualProblem, gram: Gram, strategy: Strategy, a: Floats, tol: float, budget: int, control: Control
) -> int:
    """Put the solution for every eighth row in `a`. With zeros for the other rows, it is feasible for them all."""
    chosen = (problem.rows % SAMPLE_STRIDE == 0).nonzero()[0]
    sample = problem.take(chosen)._replace(rows=problem.rows[chosen] // SAMPLE_STRIDE)
    part = control.part(None, 0, 1, 0.7 * control.remaining())
    rows = np.arange(0, len(gram.index), SAMPLE_STRIDE)
    solution = solve(
        sample, gram.subset(rows), replace(strategy, samples=strategy.samples - 1), tol, part, None, budget
    )
    a[chosen] = solution.a
    return solution.steps


def _mostly_bounded(problem: DualProblem, a: Floats) -> bool:
    return bool(np.count_nonzero(np.abs(a) == problem.hi - problem.lo) > _BOUNDED * np.count_nonzero(a))


def _shrink_far_rows(problem: DualProblem, a: Floats, g: Floats) -> Indices:
    """Put each variable at the bound that the sample's gradient points to, and give those where that is in doubt."""
    a[:], levels = vertex(problem, g)
    nearest = np.abs(g - levels[0]).argsort()
    return np.sort(nearest[: max(2048, np.count_nonzero(a))])
