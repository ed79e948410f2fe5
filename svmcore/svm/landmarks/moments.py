"""The dense matrices of a landmark fit: the landmarks' own kernel values, and weighted moments of a sample's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Indices, Matrix
from svmcore.control import Control
from svmcore.kernels import Kernel
from svmcore.kernels.layout import PackedRows, TileLayout
from svmcore.kernels.matrices import Evaluator
from svmcore.kernels.products import ACROSS, DOWN, corners_of, products
from svmcore.kernels.transposing import copy_transposed

_CHUNK = 2000  # rows of one product; lines a power of two apart would crowd the same sets of the cache


class LandmarkKernel:
    """Kernel values in `dtype` against the rows `landmarks`, or those of them that are a pair's `members`."""

    def __init__(self, kernel: Kernel, landmarks: Matrix, dtype: Any) -> None:
        self._layout, self._dtype = TileLayout.of(landmarks, kernel.program, kernel.is_shift_invariant), dtype
        self._evaluator, self._landmarks = Evaluator(kernel.program, self._layout), self.rows(landmarks)

    def rows(self, X: Matrix) -> PackedRows:
        return self._layout.rows(X, self._dtype)

    def among(self, members: Indices, control: Control) -> Floats:
        panel = self._layout.panel(self._landmarks, members)
        return self._evaluator.matrix(self._landmarks, members, panel, control)[:, : len(members)]

    def moments(
        self,
        rows: PackedRows,
        index: Indices,
        members: Indices,
        weight: Floats,
        control: Control,
        targets: Floats | None = None,
        keep: Callable[[Floats, slice], Any] | None = None,
    ) -> Floats:
        """The lower half of the weighted sum of z z' over `rows[index]`, for z = (K(x, members), 1, any target).

        `keep` is given the z of a slice of those rows, and says which of them count.
        """
        count, panel = len(members), self._layout.panel(self._landmarks, members)
        size = count + 1 + (targets is not None)
        sums, lines, corners = np.zeros((size, size)), np.arange(size), corners_of(size, size, lower=True)
        for start in range(0, len(index), _CHUNK):
            at = slice(start, start + _CHUNK)
            values, roots = self._evaluator.matrix(rows, index[at], panel, control), np.sqrt(weight[at])
            Z = np.empty((size, len(roots)), self._dtype)
            copy_transposed(values, len(roots), count, Z, 0, 0)
            Z[count:] = 1
            Z = Z.astype(np.float64, copy=False)
            if targets is not None:
                Z[-1] = targets[at]
            if keep is not None:
                Z, roots = Z.compress(kept := keep(Z.T, at), axis=1), roots[kept]
            Z *= roots

            def add_tile(number: int, Z: Floats = Z) -> None:
                control.pulse()
                top, left = corners[number]
                down, across = lines[top : top + DOWN], lines[left : left + ACROSS]
                tile = products(Z, down, across, top == left)[: len(down), : len(across)]
                sums[top : top + DOWN, left : left + ACROSS] += tile

            threads.run(add_tile, len(corners), control.n_jobs)
        return sums
