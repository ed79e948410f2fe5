"""Optimality worked out from a fitted model's public attributes, in float64 and with none of svmcore's code.

It reads scikit-learn's models and ours alike.
"""

from itertools import combinations

import numpy as np
import scipy.sparse
from sklearn.metrics.pairwise import pairwise_kernels


def kernel_of(options):
    """The kernel that estimator options name. gamma must be a number."""
    name = options.get("kernel", "rbf")
    if callable(name):
        return name
    values = {"gamma": options.get("gamma"), "degree": options.get("degree", 3), "coef0": options.get("coef0", 0)}
    return lambda A, B: pairwise_kernels(A, B, name, filter_params=True, **values)


def problems(estimator, options, model, X, y, weight=None):
    """For each pair of classes, or the one problem: its rows' targets and weights, coefficients a, and Ka."""
    coef = model.dual_coef_.toarray() if scipy.sparse.issparse(model.dual_coef_) else np.asarray(model.dual_coef_)
    table = np.zeros((len(coef), X.shape[0]))
    table[:, model.support_] = coef
    weight = np.ones(X.shape[0]) if weight is None else np.asarray(weight, float)
    kernel = kernel_of(options)

    def problem(rows, targets, a):
        vectors, step = X[rows[a != 0]], 1 + 2**22 // (1 + np.count_nonzero(a))
        Ka = np.zeros(len(rows))
        for start in range(0, len(rows) if a.any() else 0, step):
            Ka[start : start + step] = kernel(X[rows[start : start + step]], vectors) @ a[a != 0]
        return targets, weight[rows], a, Ka

    if not estimator.endswith("SVC"):
        rows = np.flatnonzero(weight)
        yield problem(rows, None if y is None else np.asarray(y)[rows], table[0, rows])
        return
    classes = np.unique(np.asarray(y)[weight > 0])
    for i, j in combinations(range(len(classes)), 2):
        first, second = (np.flatnonzero((y == classes[c]) & (weight > 0)) for c in (i, j))
        signs = np.repeat([1.0, -1.0], [len(first), len(second)]) * (-1 if len(classes) == 2 else 1)
        yield problem(np.concatenate([first, second]), signs, np.concatenate([table[j - 1, first], table[i, second]]))


def _gap(a, g, lo, hi):
    slack = 1e-6 * (hi - lo) if np.isfinite(hi - lo).all() else 0  # a float32 solver misses its bounds by this much
    assert (a >= lo - slack).all() and (a <= hi + slack).all(), "a coefficient is outside its bounds"
    return max(0.0, g[a > lo + slack].max(initial=-np.inf) - g[a < hi - slack].min(initial=np.inf))


def kkt_gap(estimator, options, model, X, y, weight=None):
    """The worst violation by any two coefficients that could trade, in the units of the model's scores."""
    worst = 0.0
    for t, w, a, Ka in problems(estimator, options, model, X, y, weight):
        bound, zero = options.get("C", 1.0) * w, np.zeros(len(a))
        if estimator == "NuSVC":
            bound = w * np.abs(a).sum() / (options.get("nu", 0.5) * w.sum())
        if estimator == "OneClassSVM":
            gaps = [_gap(a, Ka, zero, w)]
        elif estimator.endswith("SVC"):
            lo, hi = np.where(t < 0, -bound, 0), np.where(t > 0, bound, 0)
            groups = [t > 0, t < 0] if estimator == "NuSVC" or np.isinf(bound).any() else [t != 0]
            gaps = [_gap(a[group], (Ka - t)[group], lo[group], hi[group]) for group in groups]
        else:
            epsilon = options.get("epsilon", 0.1) if estimator == "SVR" else 0
            sides = [
                (np.maximum(a, 0), Ka - t + epsilon, zero, bound),
                (np.minimum(a, 0), Ka - t - epsilon, -bound, zero),
            ]
            both = [np.concatenate(parts) for parts in zip(*sides, strict=True)]
            gaps = [_gap(*both)] if estimator == "SVR" else [_gap(*side) for side in sides]
        worst = max(worst, *gaps)
    return worst


def objective(estimator, options, model, X, y, weight=None):
    """The dual objective as LIBSVM prints it, summed over pairs: lower is better."""
    total = 0.0
    for t, w, a, Ka in problems(estimator, options, model, X, y, weight):
        if estimator == "NuSVC":
            total += a @ Ka / 2 * (options.get("nu", 0.5) * w.sum() / np.abs(a).sum()) ** 2
        elif estimator == "SVR":
            total += a @ Ka / 2 - t @ a + options.get("epsilon", 0.1) * np.abs(a).sum()
        else:
            total += a @ Ka / 2 - (0 if estimator == "OneClassSVM" else t @ a)
    return total
