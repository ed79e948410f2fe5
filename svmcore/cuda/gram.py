"""The solver's view of data that lies on the GPU."""

from typing import Any

import cupy
import cupyx
import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, Reals, is_dense
from svmcore.control import Control
from svmcore.cuda.tiles import TILE_VALUES, Points, Tiles, on_gpu, upload
from svmcore.kernels import Kernel
from svmcore.kernels.matrices import padded
from svmcore.kernels.simd import MAX_TAG
from svmcore.solver.gram import Gram

_SOURCES = 4096  # in one tile


class CudaGram(Gram):
    """Holds the rows in both precisions. Sparse rows stay sparse, and are made dense a tile at a time."""

    block_size, largest_block, part_size = MAX_TAG, MAX_TAG, 2**15
    max_parallel = 3  # Python's share of a round is too large for more threads to gain
    cost = 0.0
    _last: tuple[Indices, Any, Points] | None = None

    def __init__(self, X: Matrix, kernel: Kernel) -> None:
        self._dense, self._width = is_dense(X), X.shape[1]
        with on_gpu():
            data = upload(X)
            if self._dense and kernel.is_shift_invariant:
                data -= cupy.median(data[:: max(1, len(X) // 64)], axis=0)
            norms = Points.of(data).norms if self._dense else data.multiply(data).sum(axis=1).ravel()
            precisions = (np.float32, np.float64)
            self._data = {dtype: data if dtype is np.float64 else data.astype(dtype) for dtype in precisions}
            self._norms = {dtype: norms.astype(dtype) for dtype in precisions}
            self._tiles = {dtype: Tiles(kernel, dtype, float(norms.max())) for dtype in precisions}
            self.index, self.diagonal = np.arange(X.shape[0]), self._tiles[np.float64].diagonal(norms).get()

    def block(self, rows: Indices, dtype: Any, control: Control) -> Reals:
        with on_gpu():
            points = self._points(rows.take(np.arange(padded(len(rows), dtype)), mode="clip"), dtype)
            values = self._tiles[dtype].matrix(points, points)[: len(rows)]
            block: Reals = values.get(out=cupyx.empty_pinned(values.shape, dtype))
        return block

    def times(self, targets: Indices, sources: Indices, weights: Floats, dtype: Any, control: Control) -> Floats:
        across = max(1, min(len(sources), _SOURCES, TILE_VALUES // self._width))
        down = TILE_VALUES // max(across, self._width)
        with on_gpu():
            sums, amounts = cupy.zeros(len(targets)), cupy.asarray(weights.astype(dtype))
            members = cupy.asarray(self.index[sources])
            for at in range(0, len(targets), down):
                control.pulse()
                A, part = (
                    self._targets(targets if down >= len(targets) else targets[at : at + down], dtype),
                    sums[at : at + down],
                )
                for start in range(0, len(sources), across):
                    B = self._take(members[start : start + across], dtype)
                    self._tiles[dtype].add_sums(A, B, amounts[start : start + across], part)
            result: Floats = sums.get()
        return result

    def _targets(self, rows: Indices, dtype: Any) -> Points:
        """A descent asks for the same active rows round after round."""
        if self._last is None or self._last[0] is not rows or self._last[1] is not dtype:
            self._last = rows, dtype, self._points(rows, dtype)
        return self._last[2]

    def _points(self, rows: Indices, dtype: Any) -> Points:
        return self._take(cupy.asarray(self.index[rows]), dtype)

    def _take(self, index: Any, dtype: Any) -> Points:
        data = self._data[dtype]
        values = data.take(index, axis=0) if self._dense else data[index].toarray(order="C")
        return Points(values, self._norms[dtype].take(index))
