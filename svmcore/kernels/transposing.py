"""Copies that turn a matrix on its side, for the half of a symmetric matrix that is not computed."""

import numpy as np

from svmcore.arrays import Reals
from svmcore.kernels.jit import as_int, compiled
from svmcore.kernels.simd import SQUARE, transpose


@compiled
def copy_transposed(source: Reals, height: int, width: int, target: Reals, top: int, left: int) -> None:
    """target[top + j, left + i] = source[i, j], for i under `height` and j under `width`."""
    starts, stride = np.arange(SQUARE) * source.shape[1], target.shape[1]
    rows, columns = height // SQUARE * SQUARE, width // SQUARE * SQUARE
    for j in range(0, columns, SQUARE):
        for i in range(0, rows, SQUARE):
            transpose(source, starts, i * source.shape[1] + j, target, (top + j) * stride + left + i, stride)
    for j in range(width):
        for i in range(rows if j < columns else 0, height):
            target[top + j, left + i] = source[i, j]


@compiled
def mirror(matrix: Reals, count: int) -> None:
    """Fill the upper triangle of the first `count` rows from the lower."""
    for start in range(0, count, 2 * SQUARE):
        end = min(count, start + 2 * SQUARE)
        copy_transposed(matrix[start:], end - start, start, matrix, as_int(0), start)
        for i in range(start, end):
            for j in range(start, i):
                matrix[j, i] = matrix[i, j]
