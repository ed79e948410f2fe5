"""How the solver reaches the data: a block of the Gram matrix, and K(targets, sources) @ weights."""

import copy
import functools
import math
import threading
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, Reals
from svmcore.control import Control
from svmcore.kernels import Kernel, tiles
from svmcore.kernels.layout import PackedRows, Panel, TileLayout
from svmcore.kernels.matrices import ONE_TASK, Evaluator
from svmcore.kernels.rounding import float32_errors, is_bounded
from svmcore.solver.symmetric import symmetric_times

_PANEL_BYTES = 2**26
_SYMMETRIC_FROM = 384  # sources


class Gram(ABC):
    """The Gram matrix of the rows `index` of some data. Callers number those rows from 0."""

    index: Indices
    diagonal: Floats
    cost: float  # of one value, in dense columns
    block_size, largest_block, part_size = 512, 1024, 2**13  # variables: see descent.py
    max_parallel = 1024  # problems solved side by side
    is_rounded = False  # whether what it gives for float32 is float64's values, rounded to far more digits

    def subset(self, rows: Indices) -> Self:
        part = copy.copy(self)
        part.index, part.diagonal = self.index[rows], self.diagonal[rows]
        return part

    @abstractmethod
    def block(self, rows: Indices, dtype: Any, control: Control) -> Reals:
        """K(rows, rows), with each row padded to whole strips by finite values."""

    @abstractmethod
    def times(self, targets: Indices, sources: Indices, weights: Floats, dtype: Any, control: Control) -> Floats:
        """K(targets, sources) @ weights, with kernel values computed in `dtype`."""

    def rounding(self, sources: Indices, weights: Floats) -> float:
        """The most that `times` can be off in float32, at any target. It is infinite where no bound is known."""
        return math.inf


class TiledGram(Gram):
    """Computes each value when it is needed, which on narrow data is faster than reading it from memory."""

    def __init__(self, X: Matrix, kernel: Kernel, centred: bool) -> None:
        self.layout = TileLayout.of(X, kernel.program, centred)
        self.evaluator = Evaluator(kernel.program, self.layout)
        exact = self.layout.uncentred(X, kernel.program) if kernel.is_shift_invariant else self.layout
        self._X, self.layouts = X, {np.float32: self.layout, np.float64: exact}
        self._rows: dict[Any, PackedRows] = {}
        self._laying_out = threading.Lock()
        self.index = np.arange(X.shape[0])
        self.diagonal = tiles.diagonal(self.evaluator.program, self.rows(np.float64))
        self.cost = self.evaluator.cost
        self._bounded = is_bounded(kernel)
        self._errors: list[Floats] = []  # filled on first use, for every subset at once

    def rows(self, dtype: Any) -> PackedRows:
        with self._laying_out:
            if dtype not in self._rows:
                self._rows[dtype] = self.layouts[dtype].rows(self._X, dtype)
        return self._rows[dtype]

    def panel(self, members: Indices, dtype: Any) -> Panel:
        """`members` are rows of the data, as in `index`."""
        return self.layouts[dtype].panel(self.rows(dtype), members)

    def block(self, rows: Indices, dtype: Any, control: Control) -> Reals:
        data, index = self.rows(dtype), self.index[rows]
        return self.evaluator.matrix(data, index, self.panel(index, dtype), control)

    def times(self, targets: Indices, sources: Indices, weights: Floats, dtype: Any, control: Control) -> Floats:
        if (
            5 * len(sources) < len(targets)
            or len(sources) < _SYMMETRIC_FROM
            or len(sources) ** 2 * self.cost < ONE_TASK
        ):
            return self._times(targets, sources, weights, dtype, control)
        places = np.full(len(self.index), -1)
        places[sources] = np.arange(len(sources))
        places = places[targets]
        shared, result = places >= 0, np.empty(len(targets))
        if 4 * np.count_nonzero(shared) < 3 * len(sources):
            return self._times(targets, sources, weights, dtype, control)
        data, panel_of = self.rows(dtype), functools.partial(self.panel, dtype=dtype)
        among = symmetric_times(self.evaluator, data, self.index[sources], panel_of, weights, control)
        result[shared] = among[places[shared]]
        if not shared.all():
            result[~shared] = self._times(targets[~shared], sources, weights, dtype, control)
        return result

    def rounding(self, sources: Indices, weights: Floats) -> float:
        if not self._bounded:
            return math.inf
        if not self._errors:
            self._errors.append(float32_errors(self.evaluator.program, self._X, self.layout, self.rows(np.float32)))
        return float((self._errors[0][self.index[sources]] * np.abs(weights)).sum())

    def _times(self, targets: Indices, sources: Indices, weights: Floats, dtype: Any, control: Control) -> Floats:
        data, index = self.rows(dtype), self.index[targets]
        step = max(1024, _PANEL_BYTES // (8 * (1 + self.layout.n_dense + self.layout.n_common)))
        result = np.zeros(len(targets))
        for at in range(0, len(sources), step):
            panel = self.panel(self.index[sources[at : at + step]], dtype)
            result += self.evaluator.times(data, index, panel, weights[at : at + step], control)
        return result
