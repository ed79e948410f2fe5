"""The rules for a gamma that the user did not give."""

import math

import numpy as np

from svmcore.arrays import Floats, Matrix, is_dense
from svmcore.errors import InputError


def default_gamma(X: Matrix, weight: Floats | None = None, rule: str = "scale") -> float:
    """1 / columns for "auto"; for "scale", that over the variance of all values, with weights as repeated rows."""
    rows, columns = X.shape
    if rule == "auto":
        return float(1 / columns)
    share = np.full(rows, 1 / rows) if weight is None else weight / weight.sum()
    with np.errstate(over="ignore", invalid="ignore"):
        mean = (share * np.asarray(X.sum(axis=1)).ravel()).sum() / columns
        if is_dense(X):
            step = max(1, 2**16 // columns)
            parts = ((X[at : at + step] - mean, share[at : at + step]) for at in range(0, rows, step))
            total = sum((np.einsum("ij,ij->i", part, part) * shares).sum() for part, shares in parts)
        else:
            filled = np.diff(X.indptr)
            total = (np.repeat(share, filled) * (X.data - mean) ** 2).sum()
            total += mean**2 * (share * (columns - filled)).sum()
    if not math.isfinite(total):
        raise InputError('gamma="scale": the variance of the data overflows float64, scale the features')
    # Constant data has a variance of rounding errors alone.
    return float(1 / total) if total > max(1e-300, columns * (1e-14 * mean) ** 2) else 1.0
