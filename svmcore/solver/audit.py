"""The outer loop: descend in float32 for speed, audit in float64 for truth, and repeat until the audit is content.

The audit computes Ka over every row from the net change in a since the last audit. It therefore also brings back the
rows that shrinking set aside, and whatever is reported about a fit comes from it.
"""

import math
from typing import Any

import numpy as np

from svmcore.arrays import Floats
from svmcore.control import Control
from svmcore.errors import InputError
from svmcore.solver import selection
from svmcore.solver.descent import Descent
from svmcore.solver.gram import Gram
from svmcore.solver.problem import Problem, Solution, Standing

_EPSILON = float(np.finfo(np.float64).eps)
_DEEPEST = 1e-4  # the most that one descent lowers the gap before it is checked
_STALLS = 4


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
    """Minimise `problem` until its KKT gap is at most `tol` times its unit, or say what stopped it."""
    size = len(gram.index)
    everyone = np.arange(size)
    largest = float(np.abs(gram.diagonal).max())
    _require_finite(largest)
    budget = step_budget(len(problem.p)) if max_steps < 0 else max_steps
    dtype = _precision(problem, size, largest)
    a = problem.feasible(gram.start(problem, control) if guess is None and max_steps < 0 else guess)
    audited, Ka = np.zeros(size), np.zeros(size)

    def on_rows() -> Floats:
        return np.bincount(problem.rows, a, size)

    def Ka_now(dtype: Any) -> Floats:
        change = on_rows() - audited
        moved = change.nonzero()[0]
        return Ka + gram.times(everyone, moved, change[moved], dtype, control) if len(moved) else Ka

    def stand(g: Floats) -> Standing:
        return Standing.of(selection.survey(a, g, problem.lo, problem.hi, problem.groups, len(problem.sums)))

    g = Ka_now(dtype)[problem.rows] - problem.p
    standing = stand(g)
    steps = stalls = 0
    best_gap = best_objective = math.inf
    allowance = 100_000 + 100 * len(a)
    done = 0.0
    while True:
        before = standing.gap
        descent = Descent(problem, gram, a, g, dtype, shrinking)
        part = control.part(None, done, done := done + 0.8 * (1 - done))
        descent.run(0.95 * tol, _DEEPEST * before, min(allowance, budget - steps), part)
        steps += descent.steps
        allowance *= 2

        Ka, audited = Ka_now(np.float64), on_rows()
        g = Ka[problem.rows] - problem.p
        standing = stand(g)
        mass, square = float(np.abs(audited).sum()), float((audited * Ka).sum())
        _require_finite(square)
        objective = square / 2 - float((problem.p * a).sum())
        unit = problem.unit(standing.levels)
        improved = standing.gap < 0.9 * best_gap or objective < best_objective - 1e-12 * abs(objective)
        stalls = 0 if improved else stalls + 1
        best_gap, best_objective = min(best_gap, standing.gap), min(best_objective, objective)

        if problem.margin_floor and abs(square) <= (problem.margin_floor * mass) ** 2 * largest:
            outcome = "no_margin"
        elif standing.gap <= tol * unit:
            # A gap that is small only by the luck of rounding proves nothing.
            noise = _EPSILON * math.sqrt(largest) * float((np.abs(audited) * np.sqrt(np.abs(gram.diagonal))).sum())
            outcome = "converged" if noise <= max(tol, 1e-6) * unit or not mass else "rounding"
        elif descent.timed_out:
            outcome = "max_time"
        elif steps >= budget:
            outcome = "max_iter"
        elif stalls >= _STALLS:
            outcome = "rounding"
        else:
            drift = np.abs(descent.g - g[descent.active]).max()
            if stalls or not drift < 0.2 * before:
                dtype = np.float64
            continue
        return Solution(a, Ka, standing.gap, standing.levels, steps, outcome)


def _precision(problem: Problem, size: int, largest: float) -> Any:
    """Float32, unless the problem is too small to gain from it or its values could swamp a gradient of order 1."""
    reach = float((problem.hi - problem.lo).max())
    sane = 1e-6 < largest < 1e6 and 1e-12 < reach and reach * largest < 1e6 and np.abs(problem.p).max() < 1e8
    return np.float32 if sane and size > 128 else np.float64


def _require_finite(value: float) -> None:
    if not math.isfinite(value):
        raise InputError("kernel values overflow float64: scale the features, or lower gamma, degree or C")
