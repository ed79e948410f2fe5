"""A cache of float32 kernel rows, for data so wide that reading a value beats computing it again."""

from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices, Reals
from svmcore.control import Control
from svmcore.kernels.jit import compiled
from svmcore.kernels.layout import Panel
from svmcore.kernels.matrices import empty_matrix, in_tasks, padded
from svmcore.kernels.transposing import mirror
from svmcore.kernels.vectors import add_rows
from svmcore.solver.gram import Gram, TiledGram
from svmcore.solver.stored import GATHER_COST, READ_COST


class RowCache:
    """Whole rows of a Gram matrix, within a budget of bytes. The rows used longest ago make room for new ones."""

    def __init__(self, source: TiledGram, budget: float) -> None:
        self._source, size = source, len(source.index)
        capacity = int(min(size, budget // (4 * padded(size, np.float32))))
        self.values = empty_matrix(capacity, size, np.float32)  # takes memory only as it is filled
        self.slots = np.full(size, -1)
        self._owners, self._used = np.full(capacity, -1), np.zeros(capacity, np.intp)
        self._clock = 0
        self._panel: Panel | None = None

    def request(self, rows: Indices, compute: bool, control: Control) -> Indices:
        """The slots of `rows`, or -1. With `compute`, missing rows are brought in as far as there is room."""
        self._clock += 1
        slots = self.slots[rows]
        self._used[slots[slots >= 0]] = self._clock
        missing = np.unique(rows[slots < 0])[: np.count_nonzero(self._used < self._clock) if compute else 0]
        if not len(missing):
            return slots
        source, data = self._source, self._source.rows(np.float32)
        self._panel = self._panel or source.panel(source.index, np.float32)
        free = np.argsort(self._used, kind="stable")[: len(missing)]
        dropped = self._owners[free]
        self.slots[dropped[dropped >= 0]] = self._owners[free] = -1
        source.evaluator.fill(data, source.index[missing], self._panel, self.values, free, control)
        self.slots[missing], self._owners[free], self._used[free] = free, missing, self._clock
        return self.slots[rows]

    def weighted_sum(self, slots: Indices, weights: Floats, control: Control) -> Floats:
        sums = np.zeros(len(self.slots))

        def add(part: slice) -> None:
            add_rows(self.values, slots, weights, part.start, sums[part])

        in_tasks(add, len(sums), READ_COST * len(slots), control)
        return sums


class CachedGram(Gram):
    """Keeps the row of each variable that moves. Its subsets share the cache, and float64 goes around it."""

    block_size, largest_block, part_size = 256, 512, 2**16

    def __init__(self, source: TiledGram, budget: float) -> None:
        self._source, self._cache = source, RowCache(source, budget)
        self.index, self.diagonal, self.cost = np.arange(len(source.index)), source.diagonal, source.cost

    def block(self, rows: Indices, dtype: Any, control: Control) -> Reals:
        source, rows = self._source, self.index[rows]
        if dtype is np.float64:
            return source.block(rows, dtype, control)
        values, slots, block = self._cache.values, self._cache.slots[rows], empty_matrix(len(rows), len(rows), dtype)
        among = source.block(rows[slots < 0], dtype, control) if slots.min() < 0 else block
        in_tasks(
            lambda at: _gather(values, slots, rows, among, at.start, at.stop, block),
            len(rows),
            GATHER_COST * len(rows),
            control,
        )
        mirror(block, len(rows))
        return block

    def times(self, targets: Indices, sources: Indices, weights: Floats, dtype: Any, control: Control) -> Floats:
        targets, sources = self.index[targets], self.index[sources]
        if dtype is np.float64:
            return self._source.times(targets, sources, weights, dtype, control)
        # A whole row is not worth computing for the sake of a few active rows.
        slots = self._cache.request(sources, 4 * len(targets) > len(self._source.index), control)
        held = slots >= 0
        result = self._source.times(targets, sources[~held], weights[~held], dtype, control)
        if held.any():
            result += self._cache.weighted_sum(slots[held], weights[held], control)[targets]
        return result

    def rounding(self, sources: Indices, weights: Floats) -> float:
        return self._source.rounding(self.index[sources], weights)


@compiled
def _gather(values: Reals, slots: Indices, rows: Indices, among: Reals, first: int, last: int, block: Reals) -> None:
    """Lines `first` to `last` of the lower triangle. A value is in either row's slot, or else in `among`."""
    places = np.cumsum(slots < 0) - 1
    for i in range(first, min(last, len(rows))):
        line = block[i]
        if slots[i] >= 0:
            source = values[slots[i]]
            for j in range(i + 1):
                line[j] = source[np.uintp(rows[j])]
        else:
            for j in range(i + 1):
                line[j] = values[slots[j], rows[i]] if slots[j] >= 0 else among[places[i], places[j]]
        line[len(rows) :] = 0
