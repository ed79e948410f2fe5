"""Batch scoring on the GPU, in float64. Rows are streamed through it, so a batch may be of any size."""

from itertools import pairwise

import cupy
import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, is_dense
from svmcore.cuda.tiles import TILE_VALUES, Points, Tiles, on_gpu, upload
from svmcore.kernels import Kernel

_VECTORS = 4096  # in one tile


class CudaSums:
    """Each class's sums against the other classes, or the one sum of a machine with a single score."""

    def __init__(self, kernel: Kernel, vectors: Matrix, counts: Indices, dual_coef: Floats) -> None:
        self._across = max(1, min(_VECTORS, TILE_VALUES // vectors.shape[1]))
        self.rows_at_once = TILE_VALUES // max(self._across, vectors.shape[1], len(counts) * len(dual_coef))
        self._segments = (
            [(0, int(counts.sum()))] if len(dual_coef) == 1 else list(pairwise([0, *counts.cumsum().tolist()]))
        )
        with on_gpu():
            self._vectors, self._weights = upload(vectors), cupy.asarray(dual_coef)
            centred = is_dense(vectors) and kernel.is_shift_invariant
            self._centre = cupy.median(self._vectors[:: max(1, len(vectors) // 64)], axis=0) if centred else None
            if centred:
                self._vectors -= self._centre
            self._dense = Points.of(self._vectors) if is_dense(vectors) else None
            norms = self._dense.norms if self._dense else self._vectors.multiply(self._vectors).sum(axis=1)
            self._tiles = Tiles(kernel, np.float64, float(norms.max()))

    def __call__(self, X: Matrix) -> Floats:
        lines = len(self._weights)
        with on_gpu():
            rows = upload(X) if is_dense(X) else upload(X).toarray(order="C")
            A = Points.of(rows if self._centre is None else rows - self._centre)
            sums = cupy.zeros((len(self._segments), lines, X.shape[0]))
            for segment, (first, last) in enumerate(self._segments):
                for start in range(first, last, self._across):
                    part = slice(start, min(last, start + self._across))
                    B = self._dense[part] if self._dense else Points.of(self._vectors[part])
                    if lines == 1:
                        self._tiles.add_sums(A, B, self._weights[0, part], sums[segment, 0])
                    else:
                        sums[segment] += self._weights[:, part] @ self._tiles.matrix(A, B).T
            result: Floats = sums.reshape(-1, X.shape[0]).T.copy().get()
        return result
