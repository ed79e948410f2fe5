"""Whole blocks of a Gram matrix, computed in float64, for wide data of which most rows become support vectors.

Each value is computed once, for both K(i, j) and K(j, i), and then serves the descent and the audit alike. A block
between two classes is needed by one pair alone, and a block within a class by all that class's pairs.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.kernels.jit import as_int, compiled
from svmcore.kernels.layout import DENSE_SQUARES
from svmcore.kernels.matrices import empty_matrix
from svmcore.kernels.products import ACROSS, DOWN, corners_of, products
from svmcore.kernels.program import ABSOLUTE, DOT, MEASURE, SQUARED
from svmcore.kernels.simd import aligned, fma, lanes, load, store
from svmcore.kernels.tiles import apply_kernel
from svmcore.kernels.transposing import copy_transposed, mirror
from svmcore.solver.gram import TiledGram
from svmcore.solver.stored import ONE


class BlockStore:
    """Blocks between groups of a Gram matrix's rows, in float64 or as `RoundedGram` takes them, in int32."""

    def __init__(self, gram: TiledGram, groups: Sequence[Indices], dtype: Any = np.float64) -> None:
        self.gram, self.groups, self.dtype = gram, groups, dtype
        self._kept: dict[tuple[int, int], Any] = {}
        self._locks = [threading.Lock() for _ in groups]

    def matrix(self, chosen: Sequence[int], control: Control, keep: bool = False) -> Any:
        """That of one group, or of one and then another. The block between them is kept only with `keep`."""
        # A thread that finds a group under way does the other first.
        for group in sorted(chosen, key=lambda group: self._locks[group].locked()):
            with self._locks[group]:
                if (group, group) not in self._kept:
                    within = empty_matrix(len(self.groups[group]), len(self.groups[group]), self.dtype)
                    self._compute(group, group, within, control)
                    self._kept[group, group] = within
        if len(chosen) == 1:
            return self._kept[chosen[0], chosen[0]]
        first, second = chosen
        split, size = len(self.groups[first]), len(self.groups[first]) + len(self.groups[second])
        matrix = empty_matrix(size, size, self.dtype)
        matrix[:split, :split] = self._kept[first, first][:, :split]
        matrix[split:, split:size] = self._kept[second, second][:, : size - split]
        if (between := self._kept.get((first, second))) is not None:
            _place(between, size - split, split, matrix, split, 0)
        else:
            self._compute(first, second, matrix, control)
            if keep:
                self._kept[first, second] = matrix[split:, :split].copy()
        return matrix

    def _compute(self, first: int, second: int, matrix: Any, control: Control) -> None:
        """Put K(second, first) in the lower left of `matrix`, and its transpose in the upper right."""
        gram, alone, within = self.gram, control.part(None, 0, 0, n_jobs=1), first == second
        columns, lines = gram.index[self.groups[first]], gram.index[self.groups[second]]
        rows, program, by_products = gram.rows(np.float64), gram.evaluator.program, _by_products(gram)
        squares = rows.norms[:, DENSE_SQUARES] if len(rows.norms) else np.zeros(len(rows.dense))
        corners = corners_of(len(lines), len(columns), within)

        def fill(number: int) -> None:
            control.pulse()
            top, left = corners[number]
            down, across, diagonal = lines[top : top + DOWN], columns[left : left + ACROSS], within and top == left
            if by_products:
                tile = products(rows.dense, down, across, diagonal)
                _from_products(program, tile, squares[down], squares[across])
            else:
                tile = gram.evaluator.matrix(rows, down, gram.panel(across, np.float64), alone)
            tile = tile if self.dtype is np.float64 else _rounded(tile)
            if diagonal:
                mirror(tile, len(across))
            _place(tile, len(down), len(across), matrix, top + len(matrix) - len(lines), left)

        threads.run(fill, len(corners), control.n_jobs)


def _by_products(gram: TiledGram) -> bool:
    """Whether every value follows from a matrix product of the rows as they are held."""
    layout, measures = gram.layouts[np.float64], gram.evaluator.program[:, MEASURE]
    dense = layout.n_dense == len(layout.places)
    return dense and ABSOLUTE not in measures and (SQUARED not in measures or bool(layout.expanded))


@compiled
def _from_products(program: Floats, tile: Floats, down: Floats, across: Floats) -> None:
    """Turn dot products into kernel values in place, given the rows' squared norms."""
    width = tile.shape[1]
    measures = aligned(np.zeros(4 * width + 16)).reshape(4, 1, width)
    for at in range(len(across)):
        measures[3, 0, at] = across[at]
    for row in range(len(down)):
        for at in range(0, width, lanes(tile)):
            dots = load(tile[row], at)
            store(measures[DOT], at, dots)
            store(measures[SQUARED], at, fma(dots, -2, load(measures[3], at) + down[row]))
        apply_kernel(program, measures, as_int(0), width, tile[row])


@compiled
def _rounded(tile: Floats) -> Any:
    whole = np.empty(tile.shape, np.int32)
    for row in range(len(tile)):
        for at in range(tile.shape[1]):
            whole[row, at] = np.int32(min(tile[row, at], 1.0) * ONE + 0.5)
    return whole


@compiled
def _place(tile: Any, height: int, width: int, matrix: Any, top: int, left: int) -> None:
    for row in range(height):
        source, target = tile[row], matrix[top + row, left:]
        for at in range(width):
            target[at] = source[at]
    copy_transposed(tile, height, width, matrix, left, top)
