"""Probabilities from scores.

A pair's probability is a sigmoid of its score, fitted on held-out scores: Platt, "Probabilistic outputs for support
vector machines" (1999). The pairs are then coupled by the second method of Wu, Lin and Weng, "Probability estimates
for multi-class classification by pairwise coupling", JMLR 5 (2004).
"""

import math

import numpy as np

from svmcore.arrays import Floats
from svmcore.kernels.simd import compiled

FOLDS = 5
MIN_ROWS = 3
_FLOOR = 1e-7  # on a pair's probability, which keeps the coupling's matrix regular


def deal_folds(signs: Floats, weights: Floats, seed: int) -> Floats:
    """The weight that each fold holds out of each row. Each class's rows are dealt in turn, one copy at a time."""
    held = np.zeros((FOLDS, len(weights)))
    order = np.random.default_rng(seed).permutation(len(weights))
    for sign in (1, -1):
        rows = order[signs[order] == sign]
        copy = min(1.0, float(weights[rows].mean()))
        edges = np.concatenate([[0], np.cumsum(weights[rows])]) / copy
        dealt = edges // FOLDS + np.clip(edges % FOLDS - np.arange(FOLDS)[:, None], 0, 1)
        held[:, rows] = np.diff(dealt) * copy
    return np.where(held > weights * (1 - 1e-9), weights, held * (held > weights * 1e-9))


def fit_sigmoid(scores: Floats, signs: Floats, weights: Floats) -> tuple[float, float]:
    """A and B of P(sign = +1) = 1 / (1 + exp(A score + B)), by Newton's method. A is never positive."""
    positive, negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    weights = weights * max(1.0, len(weights) / (positive + negative))
    positive, negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    # Targets short of 0 and 1 keep the slope finite when the scores separate the classes.
    targets = np.where(signs > 0, (positive + 1) / (positive + 2), 1 / (negative + 2))
    share = weights / weights.sum()
    rate, mean = (share * targets).sum(), (share * scores).sum()
    spread = math.sqrt((share * (scores - mean) ** 2).sum())
    point = np.array([0.0, math.log((1 - rate) / rate)])
    if (share * (scores - mean) * targets).sum() <= 1e-9 * spread:
        return 0.0, float(point[1])  # the scores tell nothing, or the reverse of the truth
    design = np.stack([(scores - mean) / spread, np.ones(len(scores))])

    def loss(point: Floats) -> float:
        z = point[0] * design[0] + point[1]
        return float((share * (np.logaddexp(0, z) - (1 - targets) * z)).sum())

    current = loss(point)
    for _ in range(100):
        p = _sigmoid(point[0] * design[0] + point[1])
        gradient = (design * (share * (targets - p))).sum(axis=1)
        hessian = np.einsum("in,jn->ij", design * (share * p * (1 - p)), design)
        step = np.linalg.solve(hessian + 1e-14 * np.eye(2), gradient)
        if gradient @ step < 1e-12:
            break
        while (trial := loss(point - step)) > current:
            step /= 2
        point, current = point - step, trial
    return float(point[0] / spread), float(point[1] - point[0] * mean / spread)


def _sigmoid(z: Floats) -> Floats:
    p: Floats = 1 / (1 + np.exp(np.minimum(z, 700)))
    return p


def probabilities(scores: Floats, platt: Floats, k: int) -> Floats:
    """Class probabilities from pair scores that favour each pair's first class."""
    return _couple(_sigmoid(scores * platt[:, 0] + platt[:, 1]), k)


@compiled
def _couple(first_wins: Floats, k: int) -> Floats:
    """The p that minimises p'Qp = sum (r_ji p_i - r_ij p_j)**2 and sums to 1: it solves (Q + 1) p = constant."""
    result, Q = np.empty((len(first_wins), k)), np.empty((k, k))
    for row in range(len(first_wins)):
        p = result[row]
        for i in range(k):
            Q[i, i], p[i] = 1.0, 1.0
        pair = 0
        for i in range(k):
            for j in range(i + 1, k):
                r = min(1 - _FLOOR, max(_FLOOR, first_wins[row, pair]))
                Q[i, i] += (1 - r) ** 2
                Q[j, j] += r**2
                Q[i, j] = 1 - r * (1 - r)
                pair += 1
        # The matrix is positive definite, so elimination on its upper half needs no pivots.
        for i in range(k):
            for j in range(i + 1, k):
                factor = Q[i, j] / Q[i, i]
                p[j] -= factor * p[i]
                for column in range(j, k):
                    Q[j, column] -= factor * Q[i, column]
        total = 0.0
        for i in range(k - 1, -1, -1):
            for j in range(i + 1, k):
                p[i] -= Q[i, j] * p[j]
            p[i] = max(1e-300, p[i] / Q[i, i])
            total += p[i]
        for i in range(k):
            p[i] /= total
    return result
