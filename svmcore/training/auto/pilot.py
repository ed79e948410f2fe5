"""A pilot of small boosted trees, grown only to see where they split. No tree is kept.

It is Newton boosting on histograms (Friedman 2001; Chen and Guestrin 2016), with the squared or the logistic loss. With
more than two classes, each tree takes one class against the rest. Each tree is grown on one fold's training rows, and
the fold's test rows say how much of each split's gain is real.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, plain, totals
from svmcore.control import Control
from svmcore.kernels.jit import compiled, inner
from svmcore.training.auto.columns import Column, Levels
from svmcore.training.auto.sample import TEST, TRAIN, Sample

_DEPTH = 5
_TREES, _TREES_A_CLASS, _MOST_TREES = 60, 10, 160
_TOTAL_RATE, _FASTEST_RATE = 10.0, 0.3
_COLUMN_SHARE, _MOST_COLUMNS = 0.7, 64  # that one tree may use
_SMALLEST_LEAF = 10
_SPLIT = np.dtype([("column", np.intp), ("bin", np.intp), ("gain", np.float64), ("held_out_gain", np.float64)])
_GRADIENT, _HESSIAN, _ROWS = range(3)


@dataclass(frozen=True)
class Pilot:
    """A split sends the bins up to its own to the left, or of a category its own alone.

    `doubt` is how far each row's class is from certain, and 1 in a regression.
    """

    splits: NDArray[Any]
    doubt: Floats


def grow_pilot(sample: Sample, columns: Sequence[Column], control: Control) -> Pilot:
    y, weight, random = sample.y, sample.weight, np.random.default_rng(sample.seed)
    bins = np.array([column.bins for column in columns], np.uint16)
    sizes = np.array([column.size for column in columns], np.intp)
    unordered = np.array([isinstance(column, Levels) for column in columns])
    if sample.has_classes:
        shares = totals(y, weight) / weight.sum()
        codes = np.array([1]) if len(shares) == 2 else np.argsort(-shares, kind="stable")[:_MOST_TREES]
        starts = np.log(shares[codes] + 1e-9) - np.log(1 - shares[codes] + 1e-9)
    else:
        codes, starts = np.array([0]), np.array([np.average(y, weights=weight)])
    trees = min(_MOST_TREES, _TREES + _TREES_A_CLASS * (len(codes) - 1))
    rate = min(_FASTEST_RATE, _TOTAL_RATE * len(codes) / trees)
    leaf, roles = int(np.clip(len(y) // 40, 2, _SMALLEST_LEAF)), np.concatenate(sample.roles)
    usable = min(_MOST_COLUMNS, int(np.ceil(_COLUMN_SHARE * len(columns))))
    scores, splits = starts[:, None] + np.zeros(len(y)), np.zeros((trees, 2**_DEPTH), _SPLIT)
    for tree in range(trees):
        control.report(tree / trees)
        if control.expired():
            break
        score, role = scores[tree % len(codes)], roles[random.integers(len(roles))]
        if sample.has_classes:
            chance = _logistic(score)
            gradient, hessian = weight * ((y == codes[tree % len(codes)]) - chance), weight * chance * (1 - chance)
        else:
            gradient, hessian = weight * (y - score), weight
        chosen = plain(random.permutation(len(columns))[:usable], np.intp)
        score += rate * _grow_tree(bins, sizes, unordered, chosen, gradient, hessian, role, leaf, splits[tree])
    doubt = np.abs((y == codes[:, None]) - _logistic(scores)).max(axis=0) if sample.has_classes else np.ones(len(y))
    return Pilot(splits[splits["gain"] > 0], doubt)


def _logistic(scores: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-scores.clip(-30, 30)))
    return chances


@compiled
def _grow_tree(
    bins: NDArray[np.uint16],
    sizes: Indices,
    unordered: NDArray[np.bool_],
    chosen: Indices,
    gradient: Floats,
    hessian: Floats,
    role: NDArray[np.int8],
    leaf: int,
    splits: Any,
) -> Floats:
    """Fill in `splits`, where node n has the children 2n and 2n + 1, and give each row's step."""
    # Unsigned indices spare each lookup a test for a negative one.
    everyone, node = np.arange(len(role)).astype(np.uint32), np.ones(len(role), np.uint32)
    train = everyone[role == TRAIN]
    sums = np.zeros((2 ** (_DEPTH + 1), 3, 3))  # by node and role
    histogram = np.zeros((2**_DEPTH, sizes.max(), 3))
    for level in range(_DEPTH + 1):
        _fill(sums, node, everyone, role, gradient, hessian)
        if level == _DEPTH:
            break
        train = train[sums[:, TRAIN, _ROWS][node[train]] >= 2 * leaf]
        nodes, own_gradient, own_hessian = node[train], gradient[train], hessian[train]
        for column in chosen:
            _fill(histogram, nodes, train, bins[column], own_gradient, own_hessian)
            for parent in range(2**level, 2 ** (level + 1)):
                if sums[parent, TRAIN, _ROWS] >= 2 * leaf:
                    found = histogram[parent, : sizes[column]]
                    gain, at = _best_split(found, sums[parent, TRAIN], unordered[column], leaf)
                    # Columns that divide the rows alike differ only by rounding, which must not choose between them.
                    if gain > splits[parent].gain * (1 + 1e-9) + 1e-12:
                        splits[parent].column, splits[parent].bin, splits[parent].gain = column, at, gain
        for row in range(len(role)):
            split = splits[node[row]]
            found_bin = bins[split.column, row]
            right = found_bin != split.bin if unordered[split.column] else found_bin > split.bin
            node[row] = 2 * np.intp(node[row]) + (right and split.gain > 0)
    steps = sums[:, TRAIN, _GRADIENT] / (sums[:, TRAIN, _HESSIAN] + 1)
    for parent in range(1, 2**_DEPTH):
        # The training rows' contrast between the two sides, times the test rows': on noise it averages zero.
        left, right_side = sums[2 * parent, TEST], sums[2 * parent + 1, TEST]
        contrast = left[_GRADIENT] * right_side[_HESSIAN] - right_side[_GRADIENT] * left[_HESSIAN]
        contrast /= left[_HESSIAN] + right_side[_HESSIAN] + 1e-9
        scale = sums[1, TRAIN, _ROWS] / sums[1, TEST, _ROWS]
        splits[parent].held_out_gain = scale * contrast * (steps[2 * parent] - steps[2 * parent + 1])
    moves: Floats = steps[node]
    return moves


@inner
def _fill(histogram: Floats, nodes: Any, rows: Any, bins: Any, gradient: Floats, hessian: Floats) -> None:
    for at in range(len(rows)):
        node, own, slope, curve = nodes[at], bins[rows[at]], gradient[at], hessian[at]
        histogram[node, own, _GRADIENT] += slope
        histogram[node, own, _HESSIAN] += curve
        histogram[node, own, _ROWS] += 1


@inner
def _best_split(histogram: Floats, whole: Floats, unordered: bool, leaf: int) -> tuple[float, int]:
    """The best gain and its bin, halfway through any empty bins that follow. The histogram is left empty."""
    best, first, last = 0.0, -1, -1
    gradient = hessian = rows = 0.0
    for at in range(len(histogram)):
        if histogram[at, _ROWS] == 0:
            last += last == at - 1 and first >= 0 and not unordered
            continue
        if unordered:
            gradient = hessian = rows = 0.0
        gradient += histogram[at, _GRADIENT]
        hessian += histogram[at, _HESSIAN]
        rows += histogram[at, _ROWS]
        histogram[at, _GRADIENT] = histogram[at, _HESSIAN] = histogram[at, _ROWS] = 0
        if leaf <= rows <= whole[_ROWS] - leaf:
            left, right = hessian + 1, whole[_HESSIAN] - hessian + 1
            fit = (gradient**2 * right + (whole[_GRADIENT] - gradient) ** 2 * left) / (left * right)
            if fit > best * (1 + 1e-12):
                best, first, last = fit, at, at
    return best - whole[_GRADIENT] ** 2 / (whole[_HESSIAN] + 1), (first + last) // 2
