"""Numbers as features: dense columns, imputed and standardised, and sparse matrices, whose zeros stay zeros."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from svmcore.arrays import Floats, plain
from svmcore.data.cells import Ints
from svmcore.data.objects import csr
from svmcore.kernels.jit import compiled

_BLOCK_CELLS = 1 << 16
_NARROW = 1000
_DENSE_SHARE = 1 / 3  # from here on, a dense copy is at most twice the size of CSR


@dataclass(frozen=True, eq=False)
class Numeric:
    """Output i is (x - center[i]) / scale[i], where x is input `columns[i]`, or `fill[i]` if that is empty."""

    kind: ClassVar[str] = "numeric"
    columns: Ints
    fill: Floats
    center: Floats
    scale: Floats
    units: tuple[tuple[int, str], ...] = ()  # (column, the unit that may stand beside its numbers)

    @property
    def width(self) -> int:
        return len(self.columns)

    def is_sound(self) -> bool:
        return self.fill.shape == self.center.shape == self.scale.shape == self.columns.shape and bool(self.scale.all())

    def apply(self, values: Any, columns: Ints | None = None) -> tuple[Floats, bool]:
        """The outputs for a matrix that has the inputs at `columns`, with NaN for gaps, and whether all are finite."""
        own, center, scale = self._plain
        out = np.empty((len(values), len(own)))
        return out, _standardise(plain(values), own if columns is None else columns, center, scale, out)

    @cached_property
    def _plain(self) -> tuple[Ints, Floats, Floats]:
        return plain(self.columns, np.int64), plain(self.center), plain(self.scale)

    def read(self, outputs: Floats) -> list[float]:
        """The inputs again, rounded to shed the noise that scaling there and back leaves."""
        values = (outputs * self.scale + self.center).tolist()
        digits = 13 - np.floor(np.log10(np.maximum(np.abs(values) + np.abs(self.center), 1e-290))).astype(int)
        return [round(value, places) + 0.0 for value, places in zip(values, digits.tolist(), strict=True)]


@dataclass(frozen=True, eq=False)
class Sparse:
    """All `size` inputs as they are, except that those in `scaled` are divided by `scale`.

    With `spill`, one more output holds the norm of a LIBSVM line's values past the last input. Against vectors that
    are zero there, every kernel of dot products or Euclidean distances then counts those values as LIBSVM does.
    """

    kind: ClassVar[str] = "sparse"
    size: int
    scaled: Ints
    scale: Floats
    spill: bool = False

    @property
    def width(self) -> int:
        return self.size + self.spill

    def is_sound(self) -> bool:
        inside = bool(((self.scaled >= 0) & (self.scaled < self.size)).all() and (np.diff(self.scaled) > 0).all())
        return inside and self.scaled.shape == self.scale.shape and bool(self.scale.all())

    def divisors(self, indices: Ints) -> Floats:
        found = np.minimum(np.searchsorted(self.scaled, indices), len(self.scaled) - 1)
        return np.where(self.scaled[found] == indices, self.scale[found], 1.0)

    def apply(self, matrix: Any) -> Any:
        """Encode a CSR matrix of any width."""
        if matrix.shape[1] > self.size:
            rest, matrix = matrix[:, self.size :], matrix[:, : self.size]
            if self.spill:
                matrix = sparse.hstack([matrix, sparse.csr_matrix(np.sqrt(rest.multiply(rest).sum(axis=1)))], "csr")
        if not len(self.scaled) and matrix.shape[1] == self.width:
            return matrix
        values = matrix.data / self.divisors(matrix.indices) if len(self.scaled) else matrix.data
        return csr(values, matrix.indices, matrix.indptr, (matrix.shape[0], self.width))


@compiled
def _standardise(values: Floats, columns: Ints, center: Floats, scale: Floats, out: Floats) -> bool:
    bad = 0
    for i in range(len(values)):
        for slot in range(len(columns)):
            out[i, slot] = value = (values[i, columns[slot]] - center[slot]) / scale[slot]
            bad += not abs(value) < np.inf
    return bad == 0


def moments(values: Any, weight: Floats | None) -> tuple[Floats, Floats]:
    """The mean of each column's values, and its standard deviation once the gaps hold that mean.

    A constant column has deviation exactly 0, and an empty one mean NaN. No weight may be zero.
    """
    low, high = (reduce.reduce(values, axis=0).astype(np.float64) for reduce in (np.fmin, np.fmax))
    # Working in [-1, 1] keeps the squares of huge values finite, and those of large offsets exact.
    middle, radius = low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, 1.0)
    weight = np.ones(len(values)) if weight is None else weight / weight.max()
    step = max(1, _BLOCK_CELLS // values.shape[1])
    blocks = [slice(start, start + step) for start in range(0, len(values), step)]
    count, total, squares = np.zeros((3, values.shape[1]))
    for rows in blocks:
        block = (values[rows] - middle) / radius
        gaps = np.isnan(block)
        block[gaps] = 0.0
        count += weight[rows] @ ~gaps if gaps.any() else weight[rows].sum()
        total += weight[rows] @ block
    mean = total / np.where(count > 0, count, np.nan)
    for rows in blocks:
        block = (values[rows] - middle) / radius - mean
        block[np.isnan(block)] = 0.0
        squares += weight[rows] @ (block * block)
    return middle + radius * mean, np.where(high > low, radius * np.sqrt(squares / weight.sum()), 0.0)


def is_dense_enough(matrix: Any) -> bool:
    """Whether a sparse matrix is really a table of measurements, to be standardised like one."""
    return bool(matrix.nnz >= _DENSE_SHARE * matrix.shape[0] * matrix.shape[1])


def fit_sparse(matrix: Any, weight: Floats | None, scale: bool) -> Sparse:
    """Bring measurements in large units to the size of the rest, and leave word counts and tf-idf alone.

    A column that is mostly filled is divided by its standard deviation, and a rare one by its largest value, since
    its deviation is tiny and would blow it up.
    """
    rows, size = matrix.shape
    values = matrix.data
    wide = size > _NARROW
    # In a wide matrix only what no weighting of words produces is taken for a measurement.
    large = 100.0 if wide else 1.0
    largest = float(np.abs(values).max(initial=0.0))
    if not scale or largest <= large or ((wide or largest <= 100) and values.min() >= 0 and not (values % 1).any()):
        return Sparse(size, np.empty(0, np.int64), np.empty(0))
    columns = np.unique(matrix.indices[np.abs(values) > large]).astype(np.int64)
    weight = np.ones(rows) if weight is None else weight
    part = matrix[:, columns].tocsc()
    common = (part != 0).T @ weight >= weight.sum() / 2
    divisors = abs(part).max(axis=0).toarray()[0]
    if common.any():
        deviation = moments(part[:, common].toarray(), weight)[1]
        divisors[common] = np.where(deviation > 0, deviation, divisors[common])
    return Sparse(size, columns[common], divisors[common]) if wide else Sparse(size, columns, divisors)
