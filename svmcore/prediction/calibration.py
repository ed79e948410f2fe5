"""Probabilities from scores.

A pair's probability is a sigmoid of its score, fitted on held-out scores: Platt, "Probabilistic outputs for support
vector machines" (1999). The pairs are then coupled by the second method of Wu, Lin and Weng, "Probability estimates
for multi-class classification by pairwise coupling", JMLR 5 (2004).
"""

import math

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.kernels.jit import compiled, inner
from svmcore.solver.elimination import solve_definite

MIN_ROWS = 3
_FLOOR = 1e-7  # on a pair's probability, which keeps the coupling's matrix regular


def fit_sigmoids(scores: Floats, codes: Indices, weights: Floats, classes: Indices) -> Floats:
    """A and B for each pair of `classes`, from each row's scores against the classes that are not its own."""
    by_class = codes.argsort(kind="stable")
    return _fit_sigmoids(scores, by_class, codes[by_class].searchsorted(np.arange(classes.max() + 2)), weights, classes)


@compiled
def _fit_sigmoids(scores: Floats, by_class: Indices, starts: Indices, weights: Floats, classes: Indices) -> Floats:
    platt, sample = np.empty((len(classes), 2)), np.empty((len(weights), 3))
    for pair in range(len(classes)):
        first, second, count = classes[pair, 0], classes[pair, 1], 0
        for own in (first, second):
            for row in by_class[starts[own] : starts[own + 1]]:
                sample[count, 0] = scores[row, second - 1 if own == first else first]
                sample[count, 1], sample[count, 2] = own == first, weights[row]
                count += 1
        platt[pair, 0], platt[pair, 1] = _fit_sigmoid(sample[:count])
    return platt


@inner
def _fit_sigmoid(sample: Floats) -> tuple[float, float]:
    """P(first) = 1 / (1 + exp(A score + B)) from lines of (score, is first, weight), by Newton's method."""
    total = positive = mean = 0.0
    for at in range(len(sample)):
        score, is_first, weight = sample[at, 0], sample[at, 1], sample[at, 2]
        total, positive, mean = total + weight, positive + weight * is_first, mean + weight * score
    if positive == 0 or positive == total:
        return 0.0, 0.0 if total == 0 else 30.0 if positive == 0 else -30.0
    # Targets short of 0 and 1 keep the slope finite when the scores separate the classes.
    mean, copies = mean / total, max(1.0, len(sample) / total)
    high, low = 1 - 1 / (copies * positive + 2), 1 / (copies * (total - positive) + 2)
    rate = (positive * high + (total - positive) * low) / total
    flat = math.log((1 - rate) / rate)
    A, B, best, step_A, step_B = 0.0, flat, np.inf, 0.0, 0.0
    for _ in range(200):
        loss = by_A = by_B = AA = AB = BB = 0.0
        for at in range(len(sample)):
            score, target, share = sample[at, 0] - mean, high if sample[at, 1] else low, sample[at, 2] / total
            z = (A - step_A) * score + B - step_B
            small = math.exp(-abs(z))
            p = (small if z > 0 else 1.0) / (1 + small)
            loss += share * (max(z, 0.0) + math.log1p(small) - (1 - target) * z)
            slope, curvature = share * (target - p), share * p * (1 - p)
            by_A, by_B = by_A + slope * score, by_B + slope
            AA, AB, BB = AA + curvature * score * score, AB + curvature * score, BB + curvature
        if not loss <= best:
            step_A, step_B = step_A / 2, step_B / 2
            continue
        A, B, best, determinant = A - step_A, B - step_B, loss, AA * BB - AB * AB
        if not determinant > 1e-24 * BB * BB * mean * mean:
            break
        step_A, step_B = (BB * by_A - AB * by_B) / determinant, (AA * by_B - AB * by_A) / determinant
        if step_A * by_A + step_B * by_B < 1e-12:
            break
    # Scores that tell the reverse of the truth, as those of tiny folds can, are taken to tell nothing.
    return (A, B - A * mean) if A < 0 else (0.0, flat)


def probabilities(scores: Floats, platt: Floats, k: int) -> Floats:
    """Class probabilities from pair scores that favour each pair's first class."""
    return _couple(1 / (1 + np.exp(np.minimum(scores * platt[:, 0] + platt[:, 1], 700))), k)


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
        solve_definite(Q, p)
        total = 0.0
        for i in range(k):
            p[i] = max(1e-300, p[i])
            total += p[i]
        for i in range(k):
            p[i] /= total
    return result
