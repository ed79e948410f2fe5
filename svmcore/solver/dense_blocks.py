"""Whole blocks of a Gram matrix in float64, for wide data of which most rows become support vectors.

Each value is computed once, for both K(i, j) and K(j, i), and then serves the descent and the audit alike. A block
between two classes is needed by one pair alone, and a block within a class by all that class's pairs.
"""

import threading
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Indices, Reals
from svmcore.control import Control
from svmcore.kernels.jit import as_int, compiled
from svmcore.kernels.layout import DENSE_SQUARES
from svmcore.kernels.matrices import empty_matrix, in_tasks
from svmcore.kernels.program import ABSOLUTE, DOT, MEASURE, SQUARED
from svmcore.kernels.simd import MAX_TAG, lanes
from svmcore.kernels.tiles import apply_kernel
from svmcore.kernels.vectors import add_rows
from svmcore.solver.gram import Gram, TiledGram

_TILE = 512  # rows and columns of one task
_PRODUCTS_FROM = 150  # dense columns, from which BLAS is quicker than the tiles
_READ_COST = 20  # of a stored value, in dense columns


class BlockStore:
    """Blocks between groups of a Gram matrix's rows. Those within a group are kept."""

    def __init__(self, gram: TiledGram, groups: Sequence[Indices]) -> None:
        self.gram, self.groups = gram, groups
        self._within: dict[int, Floats] = {}
        self._locks = [threading.Lock() for _ in groups]
        self._dense: dict[int, Floats] = {}

    def blocks(self, chosen: Sequence[int], control: Control) -> list[list[Floats]]:
        """The matrix of one group or of two, as rows of blocks."""
        # A thread that finds a group under way does the other first.
        for group in sorted(chosen, key=lambda group: self._locks[group].locked()):
            with self._locks[group]:
                if group not in self._within:
                    if _by_products(self.gram):
                        self._dense[group] = self._rows_together(group, control)
                    self._within[group] = self._compute(group, group, control)[0]
        if len(chosen) == 1:
            return [[self._within[chosen[0]]]]
        first, second = chosen
        between, mirrored = self._compute(first, second, control)
        return [[self._within[first], between], [mirrored, self._within[second]]]

    def _rows_together(self, group: int, control: Control) -> Floats:
        """A copy of the group's rows, since BLAS cannot follow an index."""
        dense, index = self.gram.rows(np.float64).dense, self.gram.index[self.groups[group]]
        copy = np.empty((len(index), dense.shape[1]))
        in_tasks(lambda at: dense.take(index[at], 0, copy[at], "clip"), len(index), 100 * dense.shape[1], control)
        return copy

    def _compute(self, first: int, second: int, control: Control) -> tuple[Floats, Floats]:
        """K(first, second) and its transpose."""
        gram, alone = self.gram, control.part(None, 0, 0, n_jobs=1)
        left, right = gram.index[self.groups[first]], gram.index[self.groups[second]]
        matrix = np.empty((len(left), len(right)))
        mirrored = matrix if first == second else np.empty((len(right), len(left)))
        rows, program = gram.rows(np.float64), gram.evaluator.program
        squares = rows.norms[:, DENSE_SQUARES] if len(rows.norms) else np.zeros(len(rows.dense))
        tiles = [(down, across) for down in _spans(len(left)) for across in _spans(len(right))]
        tiles = [(down, across) for down, across in tiles if first != second or across.start <= down.start]

        def fill(number: int) -> None:
            control.pulse()
            down, across = tiles[number]
            if self._dense:
                tile = self._dense[first][down] @ self._dense[second][across].T
                _from_products(program, tile, squares[left[down]], squares[right[across]])
            else:
                tile = gram.evaluator.matrix(rows, left[down], gram.panel(right[across], np.float64), alone)
            _place(tile, down.start, across.start, across.stop - across.start, matrix, mirrored)

        with threads.single_threaded_blas():
            threads.run(fill, len(tiles), control.n_jobs)
        return matrix, mirrored


class BlockGram(Gram):
    """The Gram matrix of one or two groups of a store, one after the other."""

    block_size, largest_block, part_size = 256, 512, 2**16
    cost = _READ_COST

    def __init__(self, store: BlockStore, chosen: Sequence[int], control: Control) -> None:
        self._blocks = store.blocks(chosen, control)
        self._starts = np.cumsum([0, *(len(store.groups[group]) for group in chosen)])
        self.index = np.arange(self._starts[-1])
        self.diagonal = np.concatenate([store.gram.diagonal[store.groups[group]] for group in chosen])
        if len(self.index) <= MAX_TAG:  # gathering the matrix once costs less than many small blocks of it
            self.block_size = self.largest_block = MAX_TAG

    def block(self, rows: Indices, dtype: Any, control: Control) -> Reals:
        block, parts = empty_matrix(len(rows), len(rows), dtype), self._by_group(rows)
        block[:, len(rows) :] = 0
        for (down, sources), line in zip(parts, self._blocks, strict=True):
            for (across, columns), values in zip(parts, line, strict=True):
                _gather(values, sources, columns, down, across, block)
        return block

    def times(self, targets: Indices, sources: Indices, weights: Floats, dtype: Any, control: Control) -> Floats:
        sums, starts = np.zeros(self._starts[-1]), self._starts.tolist()
        parts = [(rows, weights[at]) for at, rows in self._by_group(sources)]

        def add(columns: slice) -> None:
            for group, (start, stop) in enumerate(pairwise(starts)):
                begin, end = max(start, columns.start), min(stop, columns.stop)
                for (rows, amounts), line in zip(parts, self._blocks, strict=True):
                    if begin < end:
                        add_rows(line[group], rows, amounts, begin - start, sums[begin:end])

        in_tasks(add, len(sums), _READ_COST * len(sources), control)
        return sums[self.index[targets]]

    def _by_group(self, rows: Indices) -> list[tuple[Indices, Indices]]:
        """For each group: where its rows stand in `rows`, and where in the group."""
        rows = self.index[rows]
        order = rows.argsort()  # in the order of memory, reads are prefetched
        places = [order[start:stop] for start, stop in pairwise(rows[order].searchsorted(self._starts))]
        return [(at, rows[at] - start) for at, start in zip(places, self._starts, strict=False)]


def _spans(count: int) -> list[slice]:
    edges = np.linspace(0, count, 1 + -(-count // _TILE)).astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _by_products(gram: TiledGram) -> bool:
    """Whether every value follows from a matrix product of the rows as they are held."""
    layout, measures = gram.layouts[np.float64], gram.evaluator.program[:, MEASURE]
    dense = layout.n_dense == len(layout.places) >= _PRODUCTS_FROM
    return dense and ABSOLUTE not in measures and (SQUARED not in measures or bool(layout.expanded))


@compiled
def _from_products(program: Floats, tile: Floats, down: Floats, across: Floats) -> None:
    """Turn dot products into kernel values in place, given the rows' squared norms."""
    count, size = len(across), lanes(tile)
    width = (count + size - 1) // size * size
    measures, values = np.zeros((3, 1, width)), np.empty(width)
    dots, distances = measures[DOT, 0], measures[SQUARED, 0]
    for row in range(len(tile)):
        line = tile[row]
        for at in range(count):
            dots[at], distances[at] = line[at], down[row] + across[at] - 2 * line[at]
        apply_kernel(program, measures, as_int(0), width, values)
        for at in range(count):
            line[at] = values[at]


@compiled
def _place(tile: Floats, top: int, left: int, width: int, matrix: Floats, mirrored: Floats) -> None:
    for row in range(len(tile)):
        source, target = tile[row], matrix[top + row, left : left + width]
        for at in range(width):
            target[at] = source[at]
    for at in range(width):
        target = mirrored[left + at, top : top + len(tile)]
        for row in range(len(tile)):
            target[row] = tile[row, at]


@compiled
def _gather(values: Floats, rows: Indices, columns: Indices, down: Indices, across: Indices, block: Reals) -> None:
    for row in range(len(rows)):
        source, target = values[rows[row]], block[down[row]]
        for at in range(len(columns)):
            target[np.uintp(across[at])] = source[np.uintp(columns[at])]
