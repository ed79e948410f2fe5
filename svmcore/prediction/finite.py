"""Finding the first NaN or infinity, in less time than NumPy takes to say that there is none."""

import numpy as np

from svmcore.arrays import Floats, Matrix, is_dense, plain
from svmcore.kernels.jit import compiled


def first_not_finite(X: Matrix) -> tuple[int, int] | None:
    """Its row and column, in a plain array or a CSR matrix."""
    at = _scan(X.ravel() if is_dense(X) else plain(X.data))
    if at < 0:
        return None
    if is_dense(X):
        return divmod(at, int(X.shape[1]))
    return int(np.searchsorted(X.indptr, at, "right")) - 1, int(X.indices[at])


@compiled
def _scan(values: Floats) -> int:
    bad = 0
    for at in range(len(values)):  # with no way out, so that it vectorises
        bad += not abs(values[at]) < np.inf
    for at in range(len(values) if bad else 0):
        if not abs(values[at]) < np.inf:
            return at
    return -1
