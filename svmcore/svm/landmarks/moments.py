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

_CHUNK, _BAND = 2048, 256  # rows and columns of one product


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
        sums = np.zeros((size, size))
        for start in range(0, len(index), _CHUNK):
            at = slice(start, start + _CHUNK)
            Z, roots = np.empty((len(index[at]), size)), np.sqrt(weight[at])
            Z[:, :count], Z[:, count] = self._evaluator.matrix(rows, index[at], panel, control)[:, :count], 1
            if targets is not None:
                Z[:, -1] = targets[at]
            if keep is not None:
                Z, roots = Z[kept := keep(Z, at)], roots[kept]
            Z *= roots[:, None]

            def add_band(band: int, Z: Floats = Z) -> None:
                control.pulse()
                left, right = band * _BAND, (band + 1) * _BAND
                sums[left:right, left:right] += Z[:, left:right].T @ Z[:, left:right]
                sums[right:, left:right] += Z[:, right:].T @ Z[:, left:right]

            threads.run(add_band, -(-size // _BAND), control.n_jobs)
        return sums
