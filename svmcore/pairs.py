"""One two-sided problem from start to end: a pair of classes, a regression or a one-class fit."""

import math
from dataclasses import replace

import numpy as np

from svmcore import calibration
from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.errors import InputError
from svmcore.formulations import MARGIN_FLOOR, Fit, finds_margin, formulate, interpret
from svmcore.params import Params
from svmcore.solver.audit import solve
from svmcore.solver.gram import Gram


def solve_pair(
    params: Params, gram: Gram, targets: Floats, weights: Floats, guess: Floats | None, control: Control, name: str
) -> Fit:
    """`guess` is an earlier fit's `start`. `name` says which classes these are, for messages."""
    problem = formulate(params, targets, weights)
    if guess is not None:
        guess = np.clip(guess[problem.rows], np.sign(problem.lo), np.sign(problem.hi)) * (problem.hi - problem.lo)
    solution = solve(problem, gram, params.tol, control, guess, params.max_iter, params.shrinking)
    outcome = solution.outcome
    if params.type == "svc" and finds_margin(params):
        if outcome in ("no_margin", "rounding") or (outcome == "max_iter" and params.max_iter < 0):
            raise InputError(f"C=inf: no hard margin found{name}, use a finite C")
    elif params.type == "nu_svc" and outcome in ("no_margin", "rounding"):
        raise InputError(
            f"nu={params.nu} leaves no margin{name} that can be told from zero "
            f"(under {MARGIN_FLOOR:g} of the data's radius): the classes overlap more than nu allows, so raise nu"
        )
    elif outcome == "no_margin":
        raise InputError(
            f"kernel={params.kernel}: the rows surround the origin, so no one-class boundary can part them from it: "
            "use the rbf or laplacian kernel"
        )
    return interpret(params, targets, problem, solution)


def nu_limit(targets: Floats, weights: Floats) -> float:
    """The largest nu that nu-SVC can meet: each class must be able to carry half of it."""
    return float(2 * min(weights[targets > 0].sum(), weights[targets < 0].sum()) / weights.sum())


def calibrate(
    params: Params, gram: Gram, signs: Floats, counts: Floats, weights: Floats, fit: Fit, control: Control, name: str
) -> tuple[float, float]:
    """Platt's A and B from cross-validated scores. The fits use `weights`; the sigmoid only `counts`, to stay true."""
    held = calibration.deal_folds(signs, counts, params.seed)
    scores, rows, shares = [], [], []
    for fold, out in enumerate(held):
        tested: Indices = out.nonzero()[0]
        kept = weights * (1 - out / counts)
        used = kept.nonzero()[0]
        if not len(tested) or abs(signs[used].sum()) == len(used):
            continue
        setting = params
        if params.type == "nu_svc":
            setting = replace(params, nu=min(params.nu, nu_limit(signs[used], kept[used])))
        elif params.C < math.inf:
            # The sigmoid reads scores to a few per cent, so these fits need no more.
            setting = replace(params, tol=max(params.tol, 0.02))
        part = control.part(None, fold / len(held), (fold + 1) / len(held))
        inner = solve_pair(setting, gram.subset(used), signs[used], kept[used], fit.start[used], part, name)
        support = inner.coef.nonzero()[0]
        scores.append(gram.times(tested, used[support], inner.coef[support], np.float64, part) + inner.intercept)
        rows.append(tested)
        shares.append(out[tested])
    return calibration.fit_sigmoid(np.concatenate(scores), signs[np.concatenate(rows)], np.concatenate(shares))
