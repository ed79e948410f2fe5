"""The array types that pass between modules."""

from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[Any]  # float32 or float64, whichever the solver is working in
Indices: TypeAlias = NDArray[np.intp]
Matrix: TypeAlias = Any  # rows of finite float64 values: a two-dimensional ndarray, or a SciPy CSR matrix


def is_dense(X: Matrix) -> bool:
    return isinstance(X, np.ndarray)


def as_dense(X: Matrix) -> Floats:
    dense: Floats = X if is_dense(X) else X.toarray()
    return dense


def plain(array: Any, dtype: Any = np.float64) -> NDArray[Any]:
    """`array` in the one memory form that compiled code is built for: any other form would compile it again."""
    result: NDArray[Any] = np.ascontiguousarray(array, dtype)
    return result if result.flags.carray else result.copy()


def totals(bins: Indices, weights: Floats, count: int = 0) -> Floats:
    """The sum of the weights in each bin."""
    return cast(Floats, np.bincount(bins, weights, count))


def projections(X: Matrix) -> Floats:
    """Each row's length along one fixed random direction, which only equal rows share."""
    direction = np.random.default_rng(0).uniform(1, 2, X.shape[1])
    # Not BLAS, whose result for a row depends on where the row lies.
    return np.asarray(np.einsum("ij,j->i", X, direction) if is_dense(X) else X @ direction, np.float64)


def canonical(X: Matrix) -> Matrix:
    """`X` as a plain array, or as CSR with no column repeated in a row. The caller's own matrix is never changed."""
    if is_dense(X):
        return plain(X)
    X = X.tocsr().astype(np.float64, copy=False)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
