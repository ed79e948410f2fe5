"""How far a weighted sum of float32 kernel values can be from the truth.

An RBF or Laplacian value is in [0, 1], and each vector z has an error e that holds against every row x. A sum of
a K(x, z) is then off by at most the sum of e |a|. Prediction and the audit use that to tell which rows need float64.
"""

import numpy as np

from svmcore.arrays import Floats, Matrix
from svmcore.kernels.algebra import Kernel
from svmcore.kernels.layout import PackedRows, TileLayout, reaches
from svmcore.kernels.program import MEASURE, SQUARED
from svmcore.kernels.tiles import DEPTH
from svmcore.kernels.vectors import RUN

_ROUNDING = 2.0**-23  # twice float32's, which covers the terms of second order
_FIRST_ORDER = 0.05  # an error in a kernel value under which the terms of second order are covered
_SUMMING = RUN + 12  # roundings in the exponential, the weight and the weighted sum


def is_bounded(kernel: Kernel) -> bool:
    """Whether `float32_errors` holds for this kernel."""
    return kernel.single is not None and kernel.is_shift_invariant and 1e-20 < (kernel.single.gamma or 0) < 1e20


def float32_errors(program: Floats, vectors: Matrix, layout: TileLayout, rows: PackedRows) -> Floats:
    """e for each of `vectors`, which are `rows` in that layout. It is infinite for one that lies too far out."""
    with np.errstate(over="ignore"):
        errors = _ROUNDING * (_distance_errors(program, vectors, layout, rows) + _SUMMING)
    return np.where(errors < _FIRST_ORDER, errors, np.inf)


def _distance_errors(program: Floats, vectors: Matrix, layout: TileLayout, rows: PackedRows) -> Floats:
    """For each vector z, the most that rounding in t = gamma distance(x, z) can move exp(-t), in `_ROUNDING`s.

    That is exp(-t) times the error in t, which grows with t and with z's reach r. Since t exp(-t) < 0.4, the product
    is bounded for every x, however far away.
    """
    measure = int(program[0, MEASURE])
    reach = reaches(vectors, program, layout.centre, measure)
    radius = np.sqrt(reach) if measure == SQUARED else reach
    # The additions that a dense column's term goes through: those of its own run of columns, then one for each run.
    additions = min(layout.n_dense, DEPTH) + layout.n_dense // DEPTH
    # Rounding the rows, and sums whose every term is part of t.
    differences = 2 * radius + 0.4 * (additions + 8)
    if not layout.expanded and layout.n_dense == len(layout.places):
        return differences
    # The terms that are summed before norms cancel them. A sparse column that z does not fill adds an exact zero.
    entries = np.diff(rows.bounds[::2]) if len(rows.bounds) else 0
    terms = entries + (additions if layout.expanded else 0)
    if measure == SQUARED:
        # |x| <= radius + sqrt(t) bounds the products and the norms. Rare entries are added after the norms.
        rare = (entries + 2) * (2 * radius + 1) ** 2 / 2 if layout.n_rare else 0
        return differences + 1.1 * (terms * radius * (radius + 0.5) + 2 * reach + radius + 1 + rare)
    # No partial sum of min(x, z) or of overlaps exceeds r + t, and the distance holds it twice.
    return differences + 1.1 * (terms + 12) * (reach + 0.4)
