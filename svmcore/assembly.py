"""The solved problems of one fit, put together as a `Machine` on the user's own rows."""

from dataclasses import dataclass, replace

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix
from svmcore.distinct import Distinct
from svmcore.formulations import Fit
from svmcore.machine import Certificate, Machine, linear_weights
from svmcore.params import Params

_SCALE_HINT = "scale the features or lower C"
_STOPS = {
    "max_time": f"max_time ran out; raise it, {_SCALE_HINT}",
    "max_iter": f"its budget of steps ran out; raise max_iter, {_SCALE_HINT}",
    "rounding": f"rounding errors in float64 exceed the tolerance; raise tol, {_SCALE_HINT}",
}


@dataclass(frozen=True)
class Solved:
    """One problem's fit, cut down to its support vectors, which are the distinct rows `rows`."""

    classes: tuple[int, int] | None
    rows: Indices
    fit: Fit
    platt: tuple[float, float] | None

    @classmethod
    def of(
        cls, classes: tuple[int, int] | None, rows: Indices, fit: Fit, platt: tuple[float, float] | None
    ) -> "Solved":
        support = fit.coef.nonzero()[0]
        return cls(classes, rows[support], replace(fit, coef=fit.coef[support], fill=fit.fill[support]), platt)

    @classmethod
    def walkover(cls, classes: tuple[int, int], winner: float) -> "Solved":
        """A pair in which a class has no weight: the other always wins."""
        nothing = np.empty(0)
        fit = Fit(nothing, winner, nothing, np.inf, 0.0, 0.0, 0.0, 0, "converged")
        return cls(classes, np.empty(0, np.intp), fit, (-30.0, 0.0))


def assemble(
    params: Params,
    X: Matrix,
    weight: Floats,
    distinct: Distinct,
    codes: Indices | None,
    solved: list[Solved],
    centre: Floats | None,
) -> Machine:
    """`codes` are the distinct rows' classes. `centre` is the origin that a linear kernel was solved around."""
    fits = [part.fit for part in solved]
    last = solved[-1].classes
    groups = 1 if last is None else last[1] + 1
    in_use = np.zeros(len(distinct.first), np.bool_)
    rows = np.concatenate([part.rows for part in solved])
    in_use[rows] = True
    columns = np.cumsum(in_use) - 1

    # A support vector has a line for each other class: scikit-learn's layout, with the vector's own class left out.
    lines = np.zeros(len(rows), np.intp)
    if codes is not None and groups > 2:
        own = codes[rows]
        other = np.repeat([sum(part.classes or ()) for part in solved], [len(part.rows) for part in solved]) - own
        lines = other - (other > own)
    table = np.zeros((2, max(1, groups - 1), columns[-1] + 1))
    table[0, lines, columns[rows]] = np.concatenate([fit.coef for fit in fits])
    table[1, lines, columns[rows]] = np.concatenate([fit.fill for fit in fits])

    support = (in_use[distinct.of_row] & (weight > 0)).nonzero()[0]
    if codes is not None:
        support = support[np.argsort(codes[distinct.of_row[support]], kind="stable")]
    coef, fill = table[:, :, columns[distinct.of_row[support]]]
    shares, fill = distinct.share_out(support, weight[support], fill)
    kept = shares.any(axis=0)
    sign = -1.0 if groups == 2 else 1.0
    support, dual_coef = support[kept], np.ascontiguousarray((sign * coef * shares)[:, kept]) + 0.0
    n_support = (
        np.array([len(support)]) if codes is None else np.bincount(codes[distinct.of_row[support]], None, groups)
    )

    vectors = np.empty((0, X.shape[1])) if params.kernel is None else X[support]
    intercept = sign * np.array([fit.intercept for fit in fits])
    if centre is not None and centre.any():
        intercept -= linear_weights(dual_coef, n_support, vectors) @ centre
    primal, dual = sum(fit.primal for fit in fits), sum(fit.dual for fit in fits)
    converged = all(fit.outcome == "converged" for fit in fits)
    kkt_gap, steps = max(fit.kkt_gap for fit in fits), sum(fit.steps for fit in fits)
    return Machine(
        type=params.type,
        kernel=params.kernel,
        vectors=vectors,
        support=support,
        n_support=n_support,
        dual_coef=dual_coef,
        intercept=intercept,
        at_bound=(fill[:, kept] >= 1).any(axis=0),
        margin=np.array([fit.margin for fit in fits]),
        platt=np.array([part.platt for part in solved]) if params.probability else None,
        class_weight=params.class_weight,
        certificate=Certificate(converged, kkt_gap, primal, dual, max(0.0, primal - dual), steps),
        warnings=_warnings(params, fits, len(support)),
        steps=tuple(fit.steps for fit in fits),
        tube=fits[0].tube,
    )


def _warnings(params: Params, fits: list[Fit], support_vectors: int) -> tuple[str, ...]:
    if short := [fit for fit in fits if fit.outcome != "converged"]:
        worst = max(short, key=lambda fit: fit.kkt_gap)
        return (f"the fit did not converge (KKT gap {worst.kkt_gap:.3g}, tol={params.tol:g}): {_STOPS[worst.outcome]}",)
    if params.type == "svr" and not support_vectors:
        return ("epsilon covers every target, so the model is a constant: lower epsilon",)
    return ()
