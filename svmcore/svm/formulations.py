"""Each SVM type as inputs to the one problem in `solver/problem.py`, and its solution as f(x) = sum a K(., x) + b.

`weights` are positive counts of rows. For classifiers `targets` are +1 and -1, and a coefficient's sign is its class.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from svmcore.arrays import Floats
from svmcore.kernels.jit import compiled
from svmcore.params import Params
from svmcore.solver.problem import CONVERGED, Audit, DualProblem, scales

SVC, HARD_MARGIN, NU_SVC, ONE_CLASS, SVR, NU_SVR = range(6)
# What is known of one solved problem, in the units of its model. `tube` is the half-width of a regression's tube.
FIGURES = np.dtype(
    [(name, np.float64) for name in ("intercept", "margin", "tube", "kkt_gap", "primal", "dual")]
    + [("steps", np.int64), ("outcome", np.int64)]
)


class Formulation(NamedTuple):
    kind: int
    C: float
    nu: float
    epsilon: float
    squared: bool

    @classmethod
    def of(cls, params: Params) -> "Formulation":
        kind = {"svc": SVC, "nu_svc": NU_SVC, "one_class": ONE_CLASS, "svr": SVR, "nu_svr": NU_SVR}[params.type]
        kind = HARD_MARGIN if math.inf == params.C else kind
        return cls(kind, float(params.C), float(params.nu), float(params.epsilon), params.is_squared)


@compiled
def formulate(formulation: Formulation, targets: Floats, weights: Floats) -> DualProblem:
    kind, C, nu, epsilon, squared = formulation
    size, regression = len(weights), kind >= SVR
    count = size * (1 + regression)
    columns = np.zeros((4, count))
    p, lo, hi, ridge = columns[0], columns[1], columns[2], columns[3]
    rows, groups = np.empty(count, np.intp), np.zeros(count, np.int8)
    offset, total, positive = _offset(targets), 0.0, 0.0
    for at in range(count):
        # Regression has a variable for a target above the tube, and a second for a target below it.
        row = rows[at] = at - size * (at >= size)
        sign = 1.0 if kind == ONE_CLASS or (regression and at < size) else -1.0 if regression else targets[row]
        # The hard margin is half the distance between the classes' convex hulls; a bound of 2 never binds there.
        bound = 2.0 if kind == HARD_MARGIN else weights[row] * (1.0 if kind in (NU_SVC, ONE_CLASS) else C)
        if squared:
            ridge[at], bound = 1 / (2 * bound), np.inf
        lo[at], hi[at] = min(0.0, sign * bound), max(0.0, sign * bound)
        total, positive = total + bound, positive + hi[at]
        if kind == SVC:
            p[at] = sign
        elif regression:
            p[at] = targets[row] - offset - (sign * epsilon if kind == SVR else 0.0)
        groups[at] = sign < 0 and kind in (HARD_MARGIN, NU_SVC, NU_SVR)
    sums = np.zeros(2 if kind in (HARD_MARGIN, NU_SVC, NU_SVR) else 1)
    if kind == ONE_CLASS:
        sums[0] = nu * total
    elif len(sums) == 2:
        # A fold may fall just short of a nu that all the rows can meet.
        half = min(nu * total / (4 if regression else 2), positive, total - positive)
        sums[0], sums[1] = (1.0, -1.0) if kind == HARD_MARGIN else (half, -half)
    return DualProblem(p, lo, hi, ridge, rows, groups, sums, kind in (HARD_MARGIN, NU_SVC, ONE_CLASS))


@compiled
def _offset(targets: Floats) -> float:
    """Taken off regression targets, so that targets such as timestamps keep their digits in the gradient."""
    low, high = np.inf, -np.inf
    for target in targets:
        low, high = min(low, target), max(high, target)
    return low / 2 + high / 2


@compiled
def interpret(
    formulation: Formulation, targets: Floats, problem: DualProblem, a: Floats, audit: Audit, figures: Any
) -> Floats:
    """Fill in `figures`, and give each row's coefficient and, under it, that as a signed share of its scale."""
    kind = formulation.kind
    _, lo, hi, ridge, rows, groups, _, _ = problem
    intercept, half_width = -(audit.first_level + audit.last_level) / 2, (audit.first_level - audit.last_level) / 2
    # The objectives are the primal's, a minimum, and its dual's, a maximum. They differ by what each variable could
    # still gain at its level, which is a sum of terms that are not negative.
    dual = primal = -audit.objective
    mass, closest, innermost = 0.0, np.inf, np.inf
    for at in range(len(a)):
        pull = (audit.last_level if groups[at] else audit.first_level) - audit.g[at]
        move = (hi[at] if pull > 0 else lo[at]) - a[at]
        if abs(move) * ridge[at] > abs(pull):
            move = pull / ridge[at]
        primal += move * (pull - ridge[at] * move / 2)
        mass, closest = mass + abs(a[at]), min(closest, targets[rows[at]] * (audit.g[at] + intercept))
        innermost = min(innermost, audit.g[at] if a[at] < hi[at] else np.inf)
    scale, width, gap = 1.0, 1.0, audit.gap
    if kind in (HARD_MARGIN, NU_SVC):
        # Rescaled so that the margin is at 1, this solves the C-SVC whose C is `scale`. A fit that was stopped before
        # it had a margin uses its mean score instead.
        scale = 1 / half_width if half_width > 0 else mass / audit.square if audit.square > 0 else 1.0
        gap, primal, dual = scale * gap, scale * (mass + scale * primal), scale * (mass + scale * dual)
        if kind == HARD_MARGIN:
            primal = audit.square / closest**2 / 2 if closest > 0 else np.inf
    elif kind == ONE_CLASS:
        width, gap = abs(intercept), gap / audit.unit if audit.unit else gap
        # A row within the tolerance of the boundary is an inlier, so the boundary is put just outside them all.
        intercept = max(intercept, -innermost if audit.outcome == CONVERGED else -np.inf) + 1e-9 * width
    elif kind != SVC:
        intercept += _offset(targets)
    figures.intercept, figures.kkt_gap, figures.primal, figures.dual = scale * intercept, gap, primal, dual
    figures.margin = width / (scale * np.sqrt(audit.square)) if audit.square > 0 else np.inf
    figures.tube = formulation.epsilon if kind == SVR else max(0.0, -half_width) if kind == NU_SVR else 0.0
    result, sizes = np.zeros((2, len(targets))), scales(problem)
    for at in range(len(a)):
        result[0, rows[at]] += scale * a[at]
        result[1, rows[at]] += a[at] / sizes[at]
    return result
