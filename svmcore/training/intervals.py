"""Learn how large a regressor's error is at each row, and calibrate its intervals, from the held-out errors.

The variance is a ridge regression of the squared errors with a log link, as for a gamma distribution. Each error is
then divided by the deviation that the regression gives it when its row is left out, which has a closed form, so no
row flatters itself.
"""

from dataclasses import replace

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Matrix
from svmcore.kernels import laplacian
from svmcore.model.spread import Basis, Spread
from svmcore.prediction import Machine
from svmcore.preprocessing import Encoder
from svmcore.training.held_out import HeldOut, effective_rows

_MOST_ROWS, _MOST_QUANTILES = 10_000, 2000
_MOST_ANCHORS, _ROWS_AN_ANCHOR = 96, 8
_MOST_KNOTS, _ROWS_A_KNOT = 9, 60
_RIDGES = np.geomspace(1e-4, 1e2, 7)  # as shares of a term's sum of squares
_STEPS, _HALF_STEPS = 14, 2
_LARGEST_RATIO = 12.0  # of a square to its variance, past which it pulls no harder
_LARGEST_ERROR = 30.0  # as a multiple of the mean error
_LOG_RANGE = 12.0  # errors of exactly zero would draw a variance down without end
_UNUSUAL = 0.99


def fit_spread(held_out: HeldOut, encoder: Encoder, machine: Machine) -> Spread:
    chosen = np.sort(np.random.default_rng(0).permutation(len(held_out.rows))[:_MOST_ROWS])
    predicted, weight = held_out.predictions.predicted[chosen], held_out.weight[chosen]
    errors, weight = np.abs(held_out.truth[chosen] - predicted), weight / weight.mean()
    X, rows = encoder.transform(held_out.dataset.table.take(held_out.rows[chosen])), effective_rows(weight)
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
        coefficients, logs = (own / 2 for own in _log_variances(terms, len(basis.knots), squares, weight))
    # The hats add up to one, so they carry the unit.
    coefficients[: len(basis.knots)] += np.log(unit)
    logs += np.log(unit)
    low, high = np.quantile(logs, [0.002, 0.998]).tolist()
    spread = Spread(
        basis, anchors, coefficients, low, high, float(np.quantile(distances, _UNUSUAL)) or 1.0, np.empty(0)
    )
    size = min(_MOST_QUANTILES, max(1, round(rows)))
    ranks = (np.arange(size) + 1 - 1e-6) / size
    ratios = errors / spread.expected(logs, distances)
    return replace(spread, quantiles=np.quantile(ratios, ranks, weights=weight, method="inverted_cdf"))


def _usual_distance(vectors: Matrix) -> float:
    """The median between two of them."""
    if vectors.shape[0] < 2 or not (size := float(abs(vectors - vectors[np.zeros(vectors.shape[0], int)]).sum())):
        return 1.0
    scale: float = size / vectors.shape[0]
    distances = -np.log(laplacian(1 / scale)(vectors))[np.triu_indices(vectors.shape[0], 1)]
    return scale * max(1e-3, float(np.median(distances)))


def _log_variances(terms: Floats, hats: int, squares: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The coefficients, and each row's log variance from the other rows alone. `squares` and `weight` average 1."""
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
    leverages = weight[:, None] * (np.square(components) @ (1 / (strengths[:, None] + _RIDGES)) + 1 / len(weight))
    # Every ridge at once, a column for each. With this link the weights never change, and so neither do the leverages.
    logs = np.zeros_like(leverages)
    for step in range(_STEPS):
        working = logs + np.minimum(squares[:, None] * np.exp(-logs), _LARGEST_RATIO) - 1
        working = np.maximum(working, -_LOG_RANGE)
        constants = weight @ working / len(weight)
        fitted = components.T @ (weight[:, None] * working) / (strengths[:, None] + _RIDGES)
        logs += (constants + components @ fitted - logs) / (2 if step < _HALF_STEPS else 1)
    left_out = (logs - leverages * working) / np.maximum(1 - leverages, 1e-3)
    left_out = left_out.clip(-_LOG_RANGE, _LOG_RANGE)
    best = int((weight @ (left_out + squares[:, None] * np.exp(-left_out))).argmin())
    coefficients = directions @ fitted[:, best]
    coefficients[:hats] += constants[best] - means @ coefficients
    return coefficients, left_out[:, best]
