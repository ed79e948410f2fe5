"""Learn how large a regressor's error is at each row, and calibrate its intervals, from the held-out errors.

The variance is a ridge regression of the squared errors with a log link, as for a gamma distribution. Each error is
then divided by the deviation that the regression gives it when its fold is left out, so no row flatters itself. Rows
of one group or one period err together, so they share a fold.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmcore import threads
from svmcore.arrays import Floats, Indices, Matrix, is_dense
from svmcore.kernels import laplacian
from svmcore.model.spread import Basis, Spread
from svmcore.prediction import Machine
from svmcore.preprocessing import Encoder
from svmcore.training.held_out import HeldOut, design_effect, effective_rows

_MOST_ROWS, _MOST_QUANTILES = 10_000, 2000
_MOST_ANCHORS, _ROWS_AN_ANCHOR = 96, 8
_MOST_KNOTS, _ROWS_A_KNOT = 9, 60
_RIDGES = np.geomspace(1e-4, 1e2, 7)  # as shares of a term's sum of squares
_STEPS, _HALF_STEPS = 14, 2
_LARGEST_RATIO = 12.0  # of a square to its variance, past which it pulls no harder
_LARGEST_ERROR = 30.0  # as a multiple of the mean error
_LOG_RANGE = 12.0  # errors of exactly zero would draw a variance down without end
_UNUSUAL = 0.99
_FOLDS = 10


class _Errors(NamedTuple):
    """Held-out rows as the final encoder gives them. Those with one code in `clusters` are not independent."""

    X: Matrix
    predicted: Floats
    errors: Floats
    weight: Floats
    clusters: Indices
    folds: Indices


def _pooled(periods: list[HeldOut], encoder: Encoder) -> _Errors:
    """One period alone cannot show how errors change from one to the next, so all of them count."""
    matrices, columns = [], []
    for number, held in enumerate(periods):
        chosen = np.sort(np.random.default_rng(0).permutation(len(held.rows))[: _MOST_ROWS // len(periods)])
        predicted, clusters = held.predictions.predicted[chosen], held.clusters
        clusters = np.unique(chosen if clusters is None else clusters[chosen], return_inverse=True)[1]
        folds = np.full(len(chosen), number) if len(periods) > 1 else clusters % _FOLDS
        errors = np.abs(held.truth[chosen] - predicted)
        matrices.append(encoder.transform(held.dataset.table.take(held.rows[chosen])))
        columns.append((predicted, errors, held.weight[chosen], clusters * len(periods) + number, folds))
    X = np.vstack(matrices) if is_dense(matrices[0]) else sparse.vstack(matrices, "csr")
    return _Errors(X, *map(np.concatenate, zip(*columns, strict=True)))


def fit_spread(periods: list[HeldOut], encoder: Encoder, machine: Machine) -> Spread:
    X, predicted, errors, weight, clusters, folds = _pooled(periods, encoder)
    weight, rows = weight / weight.mean(), effective_rows(weight)
    count = min(_MOST_ANCHORS, int(rows) // _ROWS_AN_ANCHOR, len(machine.support))
    anchors = np.sort(np.random.default_rng(0).permutation(len(machine.support))[:count])
    shares = np.linspace(0.01, 0.99, int(np.clip(rows / _ROWS_A_KNOT, 2, _MOST_KNOTS)))
    vectors = machine.vectors[anchors]
    basis = Basis(np.unique(np.quantile(predicted, shares)), vectors, 1 / _usual_distance(vectors))
    terms, distances = basis.of(X, predicted)
    unit = float(np.average(errors, weights=weight)) or 1.0
    squares = np.square(np.minimum(errors / unit, _LARGEST_ERROR))
    squares /= np.average(squares, weights=weight) or 1.0
    with threads.single_threaded_blas():
        coefficients, logs = (own / 2 for own in _log_variances(terms, len(basis.knots), squares, weight, folds))
    # The hats add up to one, so they carry the unit.
    coefficients[: len(basis.knots)] += np.log(unit)
    logs += np.log(unit)
    low, high = np.quantile(logs, [0.002, 0.998]).tolist()
    spread = Spread(
        basis, anchors, coefficients, low, high, float(np.quantile(distances, _UNUSUAL)) or 1.0, np.empty(0)
    )
    ratios = errors / spread.expected(logs, distances)
    rows /= design_effect(ratios > np.median(ratios), weight, clusters)
    size = min(_MOST_QUANTILES, max(1, round(rows)))
    ranks = (np.arange(size) + 1 - 1e-6) / size
    return replace(spread, quantiles=np.quantile(ratios, ranks, weights=weight, method="inverted_cdf"))


def _usual_distance(vectors: Matrix) -> float:
    """The median between two of them."""
    if vectors.shape[0] < 2 or not (size := float(abs(vectors - vectors[np.zeros(vectors.shape[0], int)]).sum())):
        return 1.0
    scale: float = size / vectors.shape[0]
    distances = -np.log(laplacian(1 / scale)(vectors))[np.triu_indices(vectors.shape[0], 1)]
    return scale * max(1e-3, float(np.median(distances)))


def _log_variances(terms: Floats, hats: int, squares: Floats, weight: Floats, folds: Indices) -> tuple[Floats, Floats]:
    """The coefficients, and each row's log variance from the other folds alone. `squares` and `weight` average 1."""
    means = weight @ terms / len(weight)
    centred = terms - means
    gram = (centred.T * weight) @ centred
    # The prediction is one strong sign among many weak ones, so its terms are held back less.
    sizes = np.diag(gram) + 1e-9 * len(weight)
    scales = np.append(np.full(hats, 3 / np.sqrt(sizes[:hats].mean())), np.ones(len(means) - hats))
    scales[hats:] /= np.sqrt(sizes[hats:].sum() or 1)
    strengths, directions = np.linalg.eigh(gram * scales * scales[:, None])
    directions *= scales[:, None]
    components = centred @ directions
    # Every ridge at once, a column for each. With this link the weights never change, and so neither does `gram`.
    logs = np.zeros((len(weight), len(_RIDGES)))
    for step in range(_STEPS):
        working = logs + np.minimum(squares[:, None] * np.exp(-logs), _LARGEST_RATIO) - 1
        working = np.maximum(working, -_LOG_RANGE)
        constants = weight @ working / len(weight)
        fitted = components.T @ (weight[:, None] * working) / (strengths[:, None] + _RIDGES)
        logs += (constants + components @ fitted - logs) / (2 if step < _HALF_STEPS else 1)
    left_out = _left_out(components, working, weight, folds).clip(-_LOG_RANGE, _LOG_RANGE)
    best = int((weight @ (left_out + squares[:, None] * np.exp(-left_out))).argmin())
    coefficients = directions @ fitted[:, best]
    coefficients[:hats] += constants[best] - means @ coefficients
    return coefficients, left_out[:, best]


def _left_out(components: Floats, working: Floats, weight: Floats, folds: Indices) -> Floats:
    """The last step again without each fold, for that fold's rows. There is a column for each ridge."""
    terms, found = np.column_stack([np.ones(len(weight)), components]), np.empty_like(working)
    weighted, penalties = terms.T * weight, np.diag([1e-6, *[1.0] * components.shape[1]])
    grams, moments = weighted @ terms + _RIDGES[:, None, None] * penalties, weighted @ working
    for fold in np.unique(folds):
        rows = folds == fold
        others = grams - weighted[:, rows] @ terms[rows], (moments - weighted[:, rows] @ working[rows]).T[:, :, None]
        found[rows] = terms[rows] @ np.linalg.solve(*others)[:, :, 0].T
    return found
