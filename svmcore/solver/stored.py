"""A Gram matrix that lies whole in memory: the user's own, or one from `dense_blocks.py`."""

from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices, Reals
from svmcore.control import Control
from svmcore.kernels.jit import compiled
from svmcore.kernels.matrices import empty_matrix, in_tasks
from svmcore.kernels.simd import MAX_TAG
from svmcore.kernels.transposing import mirror
from svmcore.kernels.vectors import add_rows
from svmcore.solver.gram import Gram

READ_COST, GATHER_COST = 20, 400  # of a stored value, in dense columns: along a row, and at random
ONE = 2**31 - 1  # what stands for a kernel value of 1 in int32
ROUNDING_ERROR = 0.501 / ONE  # in such a value; the excess covers float64's rounding in a sum of them


class StoredGram(Gram):
    """`matrix` may be padded on the right. Its values are in units of `_unit`."""

    block_size, largest_block, part_size = 256, 256, 2**16
    cost: float = READ_COST
    _unit = 1.0

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        self.index, self.diagonal = np.arange(len(matrix)), matrix.diagonal() * self._unit
        if len(matrix) <= MAX_TAG:  # copying the matrix once costs less than gathering many small blocks of it
            self.block_size = self.largest_block = MAX_TAG

    def block(self, rows: Indices, dtype: Any, control: Control) -> Reals:
        rows, block = self.index[rows], empty_matrix(len(rows), len(rows), dtype)
        in_a_run = bool((np.diff(rows) == 1).all())

        def gather(at: slice) -> None:
            _gather(self._matrix, self._unit, rows, in_a_run, at.start, at.stop, block)

        in_tasks(gather, len(rows), (READ_COST if in_a_run else GATHER_COST) * len(rows), control)
        if not in_a_run:
            mirror(block, len(rows))
        return block

    def times(self, targets: Indices, sources: Indices, weights: Floats, dtype: Any, control: Control) -> Floats:
        sums, rows, amounts = np.zeros(len(self._matrix)), self.index[sources], weights * self._unit

        def add(columns: slice) -> None:
            add_rows(self._matrix, rows, amounts, columns.start, sums[columns])

        in_tasks(add, len(sums), READ_COST * len(rows), control)
        return sums[self.index[targets]]


class RoundedGram(StoredGram):
    """The values of `source`, which lie in [0, 1], as multiples of 1 / `ONE`. Float64 goes around them."""

    is_rounded = True
    _unit = 1 / ONE

    def __init__(self, matrix: Any, source: Gram) -> None:
        super().__init__(matrix)
        self._source, self.cost = source, source.cost

    def block(self, rows: Indices, dtype: Any, control: Control) -> Reals:
        if dtype is np.float64:
            return self._source.block(self.index[rows], dtype, control)
        return super().block(rows, dtype, control)

    def times(self, targets: Indices, sources: Indices, weights: Floats, dtype: Any, control: Control) -> Floats:
        if dtype is np.float64:
            return self._source.times(self.index[targets], self.index[sources], weights, dtype, control)
        return super().times(targets, sources, weights, dtype, control)

    def rounding(self, sources: Indices, weights: Floats) -> float:
        return ROUNDING_ERROR * float(np.abs(weights).sum())


@compiled
def _gather(matrix: Any, unit: float, rows: Indices, in_a_run: bool, first: int, last: int, block: Reals) -> None:
    """Lines `first` to `last` of the block: whole if the rows follow each other, and else up to the diagonal."""
    for i in range(first, min(last, len(rows))):
        source, line = matrix[rows[i]], block[i]
        if in_a_run:
            source = source[rows[0] :]
            for j in range(len(rows)):
                line[j] = unit * source[j]
        else:
            for j in range(i + 1):
                line[j] = unit * source[np.uintp(rows[j])]
        line[len(rows) :] = 0
