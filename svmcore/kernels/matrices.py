"""Kernel matrices and their products with vectors: the tiles, cut into short tasks for the threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from svmcore import resources, threads
from svmcore.arrays import Floats, Indices, Matrix, Reals, is_dense
from svmcore.control import Control
from svmcore.kernels import tiles
from svmcore.kernels.layout import PackedRows, Panel, TileLayout
from svmcore.kernels.simd import aligned, lanes_of

# In dense columns times kernel values: about 150 us, which pays for waking a thread, and 30 ms, for Ctrl-C.
_SHORTEST_TASK, LONGEST_TASK = 1e7, 2e9
ONE_TASK = 2 * _SHORTEST_TASK
_NO_INDEX = np.empty(0, np.intp)
_NO_SUMS = np.empty((0, 0))
_NO_MATRIX: dict[Any, Reals] = {np.dtype(np.float32): np.empty((0, 0), np.float32), np.dtype(np.float64): _NO_SUMS}


def padded(count: int, dtype: Any) -> int:
    """`count`, rounded up to whole strips."""
    size = lanes_of(dtype)
    return -(-count // size) * size


def empty_matrix(rows: int, columns: int, dtype: Any) -> Reals:
    """Room for kernel values, with each row padded to whole strips."""
    width = padded(columns, dtype)
    return aligned(np.empty(rows * width + 16, dtype)).reshape(rows, width)


def in_tasks(work: Callable[[slice], object], count: int, cost: float, control: Control | None) -> None:
    """Call `work` on slices that cover `count` rows of the given cost each; with no control, on every core."""
    if count * cost < ONE_TASK:
        work(slice(0, count))
        return
    cores = resources.cores() if control is None else control.n_jobs
    share = count * cost / (2 * cores) if cores > 1 else LONGEST_TASK
    step = 4 * max(4, int(min(LONGEST_TASK, max(_SHORTEST_TASK, share)) / cost / 4) + 1)

    def task(number: int) -> None:
        if control is not None:
            control.pulse()
        work(slice(number * step, (number + 1) * step))

    threads.run(task, -(-count // step), cores)


def take_rows(X: Matrix, index: Indices, control: Control) -> Matrix:
    """`X[index]`. Dense rows are copied on every thread, since fresh memory is slow to come by."""
    if not is_dense(X):
        return X[index]
    copy = np.empty((len(index), X.shape[1]))
    in_tasks(lambda at: X.take(index[at], 0, copy[at], "clip"), len(index), 100 * X.shape[1], control)
    return copy


class Evaluator:
    """A kernel on rows of one layout."""

    def __init__(self, program: Floats, layout: TileLayout) -> None:
        self.program = program
        self.cost = layout.cost + 20 * (len(self.program) - 1)

    def fill(
        self,
        rows: PackedRows,
        index: Indices,
        panel: Panel,
        matrix: Reals,
        slots: Indices,
        control: Control | None = None,
    ) -> None:
        """matrix[slots] = K(rows[index], panel)"""

        def work(part: slice) -> None:
            tiles.evaluate(self.program, rows, index[part], panel, matrix, _NO_INDEX, _NO_SUMS, matrix, slots[part])

        in_tasks(work, len(index), self.cost * panel.norms.shape[1], control)

    def matrix(self, rows: PackedRows, index: Indices, panel: Panel, control: Control | None = None) -> Reals:
        """K(rows[index], panel), padded."""
        matrix = empty_matrix(len(index), panel.norms.shape[1], rows.dense.dtype)
        self.fill(rows, index, panel, matrix, np.arange(len(index)), control)
        return matrix

    def times(self, rows: PackedRows, index: Indices, panel: Panel, weights: Floats, control: Control) -> Floats:
        """K(rows[index], panel) @ weights"""
        line = np.zeros((1, panel.norms.shape[1]), rows.dense.dtype)
        line[0, : len(weights)] = weights
        sums, ends, nothing = np.zeros((len(index), 1)), np.array([len(panel.strips)]), _NO_MATRIX[line.dtype]

        def work(part: slice) -> None:
            tiles.evaluate(self.program, rows, index[part], panel, line, ends, sums[part], nothing, _NO_INDEX)

        in_tasks(work, len(index), (self.cost + 1) * line.shape[1], control)
        return sums[:, 0]


def gram_matrix(program: Floats, X: Matrix, Z: Matrix) -> Floats:
    layout = TileLayout.of(Z, program)
    panel = layout.panel(layout.rows(Z), np.arange(Z.shape[0]))
    return Evaluator(program, layout).matrix(layout.rows(X), np.arange(X.shape[0]), panel)[:, : Z.shape[0]]
