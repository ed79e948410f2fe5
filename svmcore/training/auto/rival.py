"""Whether plain RBF suits a table better than the geometry that was learnt for it.

It does where the target is a smooth function of many measurements at once. Maps then add only noise, and trees, which
drew them, are at their weakest.
"""

import math

import numpy as np

from svmcore.arrays import as_dense
from svmcore.kernels import default_gamma, laplacian, rbf
from svmcore.preprocessing import Geometry
from svmcore.training.auto.descent import held_out_loss
from svmcore.training.auto.sample import Sample

_ROWS = 384
# Of the outputs. Where more of them are levels or flags, a weight for each is worth more than a smooth kernel.
_MEASURED_SHARE = 0.75
_WIDTH, _RIDGES = 0.15, (0.05, 0.4)
# The geometry has seen the held-out rows, which lowers its error by about this times the root of columns over rows.
_OPTIMISM = 0.6
# Rows for each measurement, from which the maps are sure enough that RBF has to win outright.
_AMPLE_ROWS = 80


def plain_is_better(sample: Sample, geometry: Geometry, gamma: float, C: float) -> bool:
    """Against the Laplacian kernel with this `gamma` and `C`. Both are cross-validated on the sample's first rows."""
    rows = np.arange(min(_ROWS, len(sample.y)))
    X = as_dense(sample.X[rows])
    measured = np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0) > 1
    if measured.mean() < _MEASURED_SHARE:
        return False
    mapped = held_out_loss(sample, rows, laplacian(gamma)(geometry.apply(X)), 0.5 / (C * sample.unit))
    kernel = rbf(_WIDTH * default_gamma(X, sample.weight[rows], "scale"))(X)
    plain = min(held_out_loss(sample, rows, kernel, ridge) for ridge in _RIDGES)
    rows_each = len(sample.y) / measured.sum()
    allowance = _OPTIMISM / math.sqrt(rows_each) if rows_each < _AMPLE_ROWS else 0
    return math.sqrt(plain) < math.sqrt(mapped) * (1 + allowance)
