"""A sparse matrix as a feature. Its zeros stay zeros."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from svmcore.arrays import Floats, Matrix
from svmcore.data.cells import Ints
from svmcore.preprocessing.findings import State
from svmcore.preprocessing.inputs import Inputs
from svmcore.preprocessing.numeric import moments
from svmcore.readers.objects import csr
from svmcore.schema import Schema
from svmcore.schema.outliers import find_outliers

_NARROW = 1000
_NO_LIMIT = float(np.finfo(np.float64).max)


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
    limit: Floats = field(default_factory=lambda: np.empty(0))  # if given, the size that each of those is clipped to

    @property
    def width(self) -> int:
        return self.size + self.spill

    @property
    def inputs(self) -> Sequence[int]:
        return range(self.size)

    def is_sound(self, schema: Schema) -> bool:
        inside = bool(((self.scaled >= 0) & (self.scaled < self.size)).all() and (np.diff(self.scaled) > 0).all())
        inside = inside and len(self.limit) in (0, len(self.scaled)) and bool((self.limit > 0).all())
        return inside and self.size == schema.width and self.scaled.shape == self.scale.shape and bool(self.scale.all())

    def divisors(self, indices: Ints) -> Floats:
        return self._of_scaled(self.scale, indices, 1.0)

    def _of_scaled(self, figures: Floats, indices: Ints, otherwise: float) -> Floats:
        if not len(figures):
            return np.full(len(indices), otherwise)
        found = np.minimum(np.searchsorted(self.scaled, indices), len(self.scaled) - 1)
        return np.where(self.scaled[found] == indices, figures[found], otherwise)

    @np.errstate(over="ignore")
    def transform(self, inputs: Inputs) -> Matrix:
        matrix = inputs.sparse_matrix() if inputs.table.sparse and inputs.is_in_order else self._from_dense(inputs)
        if matrix.shape[1] > self.size:
            rest, matrix = matrix[:, self.size :], matrix[:, : self.size]
            if self.spill:
                matrix = sparse.hstack([matrix, sparse.csr_matrix(np.sqrt(rest.multiply(rest).sum(axis=1)))], "csr")
        elif not len(self.scaled) and not self.spill:
            return matrix
        limits = self._of_scaled(self.limit, matrix.indices, np.inf)
        values = matrix.data.clip(-limits, limits) / self.divisors(matrix.indices)
        if not np.isfinite(values).all():
            table, bad = inputs.table, np.flatnonzero(np.isinf(values))
            for row in table.rows[matrix.indptr.searchsorted(bad, side="right") - 1].tolist():
                table.reject(row, f"{table.place(row)}: a value is too large to be scaled: correct it")
            values[bad] = 0
        return csr(values, matrix.indices, matrix.indptr, (matrix.shape[0], self.width))

    def _from_dense(self, inputs: Inputs) -> Any:
        values = inputs.numbers(range(self.size))
        columns = np.flatnonzero(~np.isfinite(values).all(axis=0)).tolist()
        for column in columns:
            if len(bad := np.flatnonzero(np.isinf(values[:, column]))):
                inputs.refuse(column, bad, values[bad, column])
            inputs.flag(column, State.EMPTY, np.flatnonzero(np.isnan(values[:, column])))
        return sparse.csr_matrix(np.nan_to_num(values, posinf=0, neginf=0) if columns else values, dtype=np.float64)

    def decode(self, outputs: Any, schema: Schema) -> dict[int, object]:
        row = sparse.csr_matrix(outputs)[:, : self.size]
        return dict(zip(row.indices.tolist(), (row.data * self.divisors(row.indices)).tolist(), strict=True))

    def example(self, schema: Schema) -> dict[int, object]:
        return {0: 1.0}

    def output_names(self, schema: Schema) -> list[str]:
        return [*schema.names, *["(other)"] * self.spill]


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
    divisors, limit = abs(part).max(axis=0).toarray()[0], np.full(len(columns), _NO_LIMIT)
    if common.any():
        filled = part[:, common].toarray()
        for at, cells in zip(np.flatnonzero(common), filled.T, strict=True):
            if far := find_outliers(cells):
                cells[np.isin(cells, [*far.sentinels, *far.wild])] = np.nan  # or they would flatten all the others
                limit[at] = max(-far.low, far.high) + far.high - far.low
        deviation = moments(filled, weight)[1]
        divisors[common] = np.where(deviation > 0, deviation, divisors[common])
    kept = common if wide else slice(None)
    return Sparse(size, columns[kept], divisors[kept], limit=limit[kept] if (limit < _NO_LIMIT).any() else limit[:0])
