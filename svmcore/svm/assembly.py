"""The solved problems of one fit, put together as a `Machine` on the user's own rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Matrix, totals
from svmcore.control import Control
from svmcore.kernels.matrices import take_rows
from svmcore.params import Params, StopReason
from svmcore.prediction import Certificate
from svmcore.prediction.fitted import Machine, linear_weights
from svmcore.solver.gram import Gram
from svmcore.solver.linear import LinearGram
from svmcore.solver.problem import CONVERGED, MAX_ITER, MAX_TIME, ROUNDING
from svmcore.svm.pairs import PairSolutions
from svmcore.svm.unique import UniqueRows

# Where pairs stop for different reasons, the first of these is given: it is the one that a caller can act on.
_STOP_REASONS: dict[int, StopReason] = {MAX_TIME: "max_time", MAX_ITER: "max_iter", ROUNDING: "rounding"}
_REMEDIES = {
    "max_time": "max_time ran out; raise it",
    "max_iter": "its budget of steps ran out; raise max_iter",
    "rounding": "rounding errors in float64 exceed the tolerance; raise tol",
}


def assemble(
    params: Params, X: Matrix, weight: Floats, unique: UniqueRows, gram: Gram, solved: PairSolutions, control: Control
) -> Machine:
    groups, figures = len(unique.starts) - 1, solved.figures
    support = (solved.table[0].any(axis=0)[unique.of_row] & (weight > 0)).nonzero()[0]
    if groups > 1:
        support = support[unique.codes[unique.of_row[support]].argsort(kind="stable")]
    coef, fill = solved.table.take(unique.of_row[support], axis=2)
    fill = np.zeros(fill.shape) if params.is_squared else np.abs(fill)
    if params.is_squared:  # the solution is unique, and gives each copy of a row its own weight's share
        coef = coef * (weight[support] / totals(unique.of_row, weight)[unique.of_row[support]])
    elif len(unique.first) < len(weight):
        shares, fill = unique.share_out(support, weight[support], fill)
        kept = shares.any(axis=0)
        support, coef, fill = support[kept], np.ascontiguousarray((coef * shares)[:, kept]), fill[:, kept]
    sign = -1.0 if groups == 2 else 1.0  # a lone pair's score favours its second class
    dual_coef, intercept = sign * coef + 0.0, sign * figures["intercept"]
    n_support = np.bincount(unique.codes[unique.of_row[support]], minlength=groups)
    # Under a control of its own: a fit that has come this far is not to be lost to its deadline.
    vectors = (
        np.empty((0, X.shape[1])) if params.kernel is None else take_rows(X, support, Control(n_jobs=control.n_jobs))
    )
    if isinstance(gram, LinearGram) and gram.layout.centre.any():
        intercept -= linear_weights(dual_coef, n_support, vectors) @ gram.layout.centre
    certificate = certificate_of(figures)
    return Machine(
        type=params.type,
        kernel=params.kernel,
        vectors=vectors,
        support=support,
        n_support=n_support,
        dual_coef=dual_coef,
        intercept=intercept,
        at_bound=(fill >= 1).any(axis=0),
        margin=figures["margin"].copy(),
        class_weight=params.class_weight,
        certificate=certificate,
        warnings=warnings_of(params, certificate, len(support)),
        steps=tuple(figures["steps"].tolist()),
        tube=float(figures["tube"][0]),
        device=params.device,
    )


def certificate_of(figures: NDArray[Any]) -> Certificate:
    """From each pair's `FIGURES`."""
    outcomes = set(figures["outcome"][figures["outcome"] != CONVERGED].tolist())
    with np.errstate(over="ignore", invalid="ignore"):
        primal, dual = float(figures["primal"].sum()), float(figures["dual"].sum())
    return Certificate(
        converged=not outcomes,
        kkt_gap=float(figures["kkt_gap"].max()),
        primal=primal,
        dual=dual,
        duality_gap=max(0.0, primal - dual),
        steps=int(figures["steps"].sum()),
        stop_reason=next((reason for outcome, reason in _STOP_REASONS.items() if outcome in outcomes), "converged"),
    )


def warnings_of(params: Params, certificate: Certificate, support_vectors: int) -> tuple[str, ...]:
    if reason := _REMEDIES.get(certificate.stop_reason or ""):
        gap = f"KKT gap {certificate.kkt_gap:.3g}, tol={params.tol:g}"
        gap = gap if certificate.kkt_gap < math.inf else "it was not measured on every row"
        easier = "raise nu" if params.type in ("nu_svc", "one_class") else "lower C"
        return (f"the fit did not converge ({gap}): {reason}, scale the features or {easier}",)
    if params.type == "svr" and not support_vectors:
        return ("epsilon covers every target, so the model is a constant: lower epsilon",)
    return ()
