"""One against one: a machine for each pair of classes, and how their scores become one answer.

Pairs come in the order (0, 1), (0, 2), ..., (1, 2), ..., and a positive score favours the first class. With two
classes there is one score, and as in scikit-learn it favours the second.
"""

from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from numba.extending import register_jitable

from svmcore.arrays import Floats, Indices
from svmcore.kernels.jit import compiled


def pairs_of(n_classes: int) -> list[tuple[int, int]]:
    return list(combinations(range(n_classes), 2))


@register_jitable  # type: ignore[untyped-decorator]
def pair_number(first: Any, second: Any, k: int) -> Any:
    """Where the pair of classes `first < second` stands in that order: for numbers or arrays, compiled or not."""
    return first * (2 * k - first - 1) // 2 + second - first - 1


@lru_cache(maxsize=8)
def pairs_by_class(k: int) -> Indices:
    """For each class, the numbers of its k - 1 pairs, in the order of the other classes."""
    own, lines = np.arange(k)[:, None], np.arange(k - 1)
    other = lines + (lines >= own)
    numbers: Indices = pair_number(np.minimum(own, other), np.maximum(own, other), k)
    return numbers


def pair_coefficients(dual_coef: Floats, n_support: Indices) -> tuple[Floats, Indices, Indices]:
    """`dual_coef` as the values, pairs and support vectors of a sparse matrix with a row for each pair."""
    lines, vectors = dual_coef.nonzero()
    own = np.repeat(np.arange(len(n_support)), n_support)[vectors]
    return dual_coef[lines, vectors], pairs_by_class(max(2, len(n_support)))[own, lines], vectors


@compiled
def pair_scores(sums: Floats, intercept: Floats) -> Floats:
    """From each class's sums against the k - 1 others, or from the one sum of a machine with a single score."""
    scores, k = np.empty((len(sums), len(intercept))), int(np.sqrt(sums.shape[1])) + 1
    for row in range(len(sums)):
        pair = 0
        for first in range(k):
            for second in range(first + 1, k):
                score = sums[row, first * (k - 1) + second - 1] + intercept[pair]
                scores[row, pair] = score + sums[row, second * (k - 1) + first] if k > 2 else score
                pair += 1
    return scores


@compiled
def one_against_rest(scores: Floats, k: int, confidence: bool) -> Floats:
    """Each class's votes. `confidence` adds its summed scores, squeezed into (-1/3, 1/3) to break ties."""
    votes, sums = np.zeros((len(scores), k)), np.empty(k)
    for row in range(len(scores)):
        sums[:] = 0
        pair = 0
        for first in range(k):
            for second in range(first + 1, k):
                score = scores[row, pair]
                votes[row, first] += score > 0
                votes[row, second] += score < 0 if confidence else score <= 0
                if confidence and score == 0:  # half each, or the answer would depend on the classes' names
                    votes[row, first] += 0.5
                    votes[row, second] += 0.5
                sums[first] += score
                sums[second] -= score
                pair += 1
        for own in range(k if confidence else 0):
            votes[row, own] += sums[own] / (3 * (abs(sums[own]) + 1))
    return votes
