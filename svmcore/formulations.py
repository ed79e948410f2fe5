"""Each SVM type as inputs to the one problem in `solver/problem.py`, and its solution as f(x) = sum a K(., x) + b.

`weights` are positive counts of rows. For classifiers `targets` are +1 and -1, and the sign of a coefficient is its class.
"""

import math
from dataclasses import dataclass

import numpy as np

from svmcore.arrays import Floats
from svmcore.params import Params
from svmcore.solver.problem import Problem, Solution

MARGIN_FLOOR = 1e-6  # of the data's radius: under it, float64 cannot tell a margin from none


@dataclass(frozen=True)
class Fit:
    """One solved problem in the units of its model. `fill` is the share of its bound that a row's coefficient takes."""

    coef: Floats
    intercept: float
    fill: Floats
    margin: float
    kkt_gap: float
    primal: float
    dual: float
    steps: int
    outcome: str
    tube: float = 0.0

    @property
    def start(self) -> Floats:
        """The solution as signed shares of the bounds, in which form it carries over to another C or other weights."""
        return np.copysign(self.fill, self.coef)


def finds_margin(params: Params) -> bool:
    """Whether the margin is a variable of the problem. The hard margin is nu-SVC with no row allowed inside it."""
    return params.type == "nu_svc" or (params.type == "svc" and params.C == math.inf)


def formulate(params: Params, targets: Floats, weights: Floats) -> Problem:
    size, total = len(weights), float(weights.sum())
    rows, nothing, one_group = np.arange(size), np.zeros(size), np.zeros(size, np.int8)
    if params.type == "one_class":
        return Problem(nothing, nothing, weights, rows, one_group, (params.nu * total,), _level_unit, MARGIN_FLOOR)
    if finds_margin(params):
        # The hard margin is half the distance between the classes' convex hulls; a bound of 2 never binds there.
        half, bounds = (params.nu * total / 2, weights) if params.type == "nu_svc" else (1.0, np.full(size, 2.0))
        lo, hi, groups = np.minimum(0, targets * bounds), np.maximum(0, targets * bounds), (targets < 0).view(np.int8)
        return Problem(nothing, lo, hi, rows, groups, (half, -half), _margin_unit, MARGIN_FLOOR)
    bounds = params.C * weights
    if params.type == "svc":
        signed = targets * bounds
        return Problem(targets, np.minimum(0, signed), np.maximum(0, signed), rows, one_group, (0.0,))
    # Regression has a variable for a target above the tube, and one for a target below it.
    lo, hi, rows = np.concatenate([nothing, -bounds]), np.concatenate([bounds, nothing]), np.tile(rows, 2)
    centred = targets - _offset(targets)
    if params.type == "svr":
        p = np.concatenate([centred - params.epsilon, centred + params.epsilon])
        return Problem(p, lo, hi, rows, np.tile(one_group, 2), (0.0,))
    half = params.C * params.nu * total / 2
    return Problem(np.tile(centred, 2), lo, hi, rows, np.concatenate([one_group, one_group + 1]), (half, -half))


def _level_unit(levels: list[float]) -> float:
    return min(1.0, abs(levels[0]))


def _margin_unit(levels: list[float]) -> float:
    return min(1.0, max(0.0, levels[0] - levels[1]) / 2)


def _offset(targets: Floats) -> float:
    """Taken off regression targets, so that targets such as timestamps keep their digits in the gradient."""
    return float(targets.min() / 2 + targets.max() / 2)


def interpret(params: Params, targets: Floats, problem: Problem, solution: Solution) -> Fit:
    a, levels, size = solution.a, solution.levels, len(solution.Ka)
    intercept = -sum(levels) / len(levels)
    coef = np.bincount(problem.rows, a, size)
    square = float((coef * solution.Ka).sum())
    # Objectives are those of the primal, a minimum, and of its dual, a maximum. They differ by what each variable
    # could still gain at the levels, which is a sum of terms that are not negative.
    dual = float((problem.p * a).sum()) - square / 2
    pull = np.take(levels, problem.groups) - (solution.Ka[problem.rows] - problem.p)
    primal = dual + float((pull * (np.where(pull > 0, problem.hi, problem.lo) - a)).sum())
    scale, width, kkt_gap = 1.0, 1.0, solution.gap
    if finds_margin(params):
        scale = 2 / (levels[0] - levels[1]) if levels[0] > levels[1] else math.inf
        if scale == math.inf:  # stopped short, with no margin yet: the mean score stands in for it
            scale = float(np.abs(a).sum()) / square if square > 0 else 1.0
        # Rescaled so that the margin is at 1, this solves the C-SVC whose C is `scale`.
        primal, dual = (scale * float(np.abs(a).sum()) + scale**2 * value for value in (primal, dual))
        kkt_gap *= scale
        if params.type == "svc":
            closest = float((targets * (solution.Ka + intercept)).min())
            primal = square / closest**2 / 2 if closest > 0 else math.inf
    elif params.type == "one_class":
        width = abs(intercept)
        kkt_gap /= problem.unit(levels) or 1.0
        # A row within the tolerance of the boundary is an inlier, so the boundary is put just outside them all.
        inside = solution.Ka[a < problem.hi]
        edge = float(inside.min()) if len(inside) and solution.outcome == "converged" else -intercept
        intercept = -min(edge, -intercept) + 1e-9 * width
    elif params.type != "svc":
        intercept += _offset(targets)
    return Fit(
        coef=scale * coef,
        intercept=scale * intercept,
        fill=np.abs(coef) / (problem.hi - problem.lo)[:size],
        margin=width / (scale * math.sqrt(square)) if square > 0 else math.inf,
        kkt_gap=kkt_gap,
        primal=primal,
        dual=dual,
        steps=solution.steps,
        outcome=solution.outcome,
        tube={"svr": params.epsilon, "nu_svr": max(0.0, levels[-1] - levels[0]) / 2}.get(params.type, 0.0),
    )
