"""Small positive definite systems. LAPACK would start threads that spin beside ours."""

from svmcore.arrays import Floats
from svmcore.kernels.jit import compiled


@compiled
def solve_definite(matrix: Floats, right: Floats) -> Floats:
    """Elimination on the upper half, which needs no pivots. The solution overwrites `right`."""
    size = len(right)
    for i in range(size):
        matrix[i, i] = max(matrix[i, i], 1e-300)
        for j in range(i + 1, size):
            factor = matrix[i, j] / matrix[i, i]
            right[j] -= factor * right[i]
            source, target = matrix[i, j:], matrix[j, j:]
            for column in range(len(source)):
                target[column] -= factor * source[column]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            right[i] -= matrix[i, j] * right[j]
        right[i] /= matrix[i, i]
    return right
