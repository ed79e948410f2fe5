"""The cross-validated loss of a kernel ridge fit on one neighbourhood of rows, with its gradient.

Ridge regression on the labels is the squared-hinge SVM for rows inside the margin, with ridge = 1 / (2 C). With
K = exp(-D) + 1, whose 1 stands for the intercept, a fold that trains on rows T and tests on rows S has

    a = (K[T,T] + ridge)^-1 y[T],    r = y[S] - K[S,T] a,    loss = |r|^2 / 2
    u = (K[T,T] + ridge)^-1 K[T,S] r,    d loss = u' d(K[T,T] + ridge) a - r' dK[S,T] a

For a class, a residual beyond the margin counts as 0. Derivatives fill the lower triangle. These loops use no BLAS,
whose last bits would depend on the number of threads.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices
from svmcore.kernels.jit import compiled, inner, reordered
from svmcore.kernels.simd import aligned, fma, lanes, load, splat, store
from svmcore.kernels.vectors import add_multiple
from svmcore.training.auto.sample import TEST, TRAIN

Singles = NDArray[np.float32]


@inner
def _gap(squared: bool, unordered: bool, x: Any, level: Any, other_x: Any, other_level: Any) -> Any:
    """One column's distance between two rows. A category's `x` is the height of its one filled output."""
    if unordered:
        return np.float32(level != other_level) * (x * x + other_x * other_x if squared else x + other_x)
    return (x - other_x) * (x - other_x) if squared else abs(x - other_x)


@reordered
def _add_gaps(squared: bool, unordered: bool, x: Singles, levels: Singles, row: int, weight: Any, out: Singles) -> None:
    own, level = x[row], levels[row]
    for other in range(len(out)):
        out[other] += weight * _gap(squared, unordered, own, level, x[other], levels[other])


@reordered
def _sum_gaps(squared: bool, unordered: bool, x: Singles, levels: Singles, row: int, factors: Singles) -> Any:
    own, level, result = x[row], levels[row], np.float32(0)
    for other in range(len(factors)):
        result += factors[other] * _gap(squared, unordered, own, level, x[other], levels[other])
    return result


@reordered
def _dot(first: Singles, second: Singles, count: int) -> Any:
    result = np.float32(0)
    for at in range(count):
        result += first[at] * second[at]
    return result


@compiled
def distances(
    squared: bool, unordered: NDArray[np.bool_], x: Singles, levels: Singles, weights: Singles, rows: Indices
) -> Singles:
    """From each of `rows` to every row. `x` and `levels` have a line for each column."""
    result = np.zeros((len(rows), x.shape[1]), np.float32)
    for at, row in enumerate(rows):
        for column in range(len(x)):
            _add_gaps(squared, unordered[column], x[column], levels[column], row, weights[column], result[at])
    return result


@compiled
def column_gradients(
    squared: bool, unordered: NDArray[np.bool_], x: Singles, levels: Singles, by_distance: Singles
) -> Floats:
    """The loss's derivative by each column's weight, from its derivative by each pair's distance."""
    result = np.zeros(len(x))
    for row in range(x.shape[1]):
        for column in range(len(x)):
            factors = by_distance[row, :row]
            result[column] += _sum_gaps(squared, unordered[column], x[column], levels[column], row, factors)
    return result


@compiled
def cross_validate(
    kernel: Singles, ridge: Singles, targets: Singles, weight: Floats, roles: NDArray[np.int8], hinge: bool
) -> tuple[float, Singles, float]:
    """The squared residuals' weighted sum, and half its derivatives by each pair's distance and by log(ridge)."""
    size = len(ridge)
    by_kernel, work = np.zeros((size, size), np.float32), np.empty(size, np.float32)
    width = (size + lanes(work) - 1) // lanes(work) * lanes(work)
    factor = aligned(np.empty((size + 4) * width + 16, np.float32)).reshape(size + 4, width)
    loss = by_ridge = 0.0
    for role in roles:
        train, test = np.flatnonzero(role == TRAIN), np.flatnonzero(role == TEST)
        if not len(train) or not len(test):
            continue
        _cholesky(kernel, ridge, train, factor)
        for y in targets:
            a, pull, u = np.zeros(size, np.float32), np.zeros(size, np.float32), np.zeros(size, np.float32)
            _solve(factor, train, y, work, a)
            for held in test:
                residual = y[held] - _dot(kernel[held], a, size)
                if not hinge or residual * y[held] > 0:
                    loss += weight[held] * residual**2
                    u[held] = -weight[held] * residual
                    add_multiple(pull, -u[held], kernel[held])
            _solve(factor, train, pull, work, u)
            for row in range(size):
                by_ridge += u[row] * a[row] * ridge[row]
                add_multiple(by_kernel[row, :row], u[row], a)
                add_multiple(by_kernel[row, :row], a[row], u)
    for row in range(size):
        for other in range(row):
            by_kernel[row, other] *= np.float32(1) - kernel[row, other]
    return loss, by_kernel, by_ridge


@inner
def _cholesky(kernel: Singles, ridge: Singles, rows: Indices, factor: Singles) -> None:
    """The upper triangle U with U'U = kernel[rows, rows] + ridge. Its diagonal holds the reciprocals."""
    count, size, stride = len(rows), lanes(factor), factor.shape[1]
    for first in range(0, count, 4):
        last, left = min(first + 4, count), first // size * size
        factor[first : first + 4, left:] = 0
        for i in range(first, last):
            for j in range(i, count):
                factor[i, j] = kernel[rows[i], rows[j]]
        # Four lines share each load from the lines above them, which keeps the multipliers busy.
        for at in range(left, count, size):
            a = b = c = d = splat(factor, 0)
            for k in range(first):
                above, own = load(factor, k * stride + at), factor[k, first:]
                a, b = fma(above, own[0], a), fma(above, own[1], b)
                c, d = fma(above, own[2], c), fma(above, own[3], d)
            for line, sums in enumerate((a, b, c, d)):
                place = (first + line) * stride + at
                store(factor, place, load(factor, place) - sums)
        for i in range(first, last):
            for k in range(first, i):
                add_multiple(factor[i, i:count], -factor[k, i], factor[k, i:count])
            # No pivot is under its ridge, except by rounding.
            scale = np.float32(1 / math.sqrt(max(factor[i, i], 0) + ridge[rows[i]]))
            rest = factor[i, i + 1 : count]
            for j in range(len(rest)):
                rest[j] *= scale
            factor[i, i] = scale


@inner
def _solve(factor: Singles, rows: Indices, right: Singles, work: Singles, out: Singles) -> None:
    """out[rows] = (U'U)^-1 right[rows]"""
    count = len(rows)
    for i in range(count):
        work[i] = right[rows[i]]
    for i in range(count):
        work[i] *= factor[i, i]
        add_multiple(work[i + 1 : count], -work[i], factor[i, i + 1 :])
    for i in range(count - 1, -1, -1):
        out[rows[i]] = work[i] = (work[i] - _dot(factor[i, i + 1 :], work[i + 1 :], count - i - 1)) * factor[i, i]
