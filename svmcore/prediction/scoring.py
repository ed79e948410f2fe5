"""A fitted machine's score for each pair of classes: through the tiles, or as one product where that is all it is."""

from typing import Any, NamedTuple

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, Reals, as_dense, is_dense
from svmcore.kernels import Kernel
from svmcore.kernels.jit import bound, compiled
from svmcore.kernels.layout import Panel, TileLayout, parts_of, split
from svmcore.kernels.matrices import padded
from svmcore.kernels.tiles import evaluate
from svmcore.prediction.multiclass import pair_scores


class ProductScorer:
    """X @ weights.T + intercept: a linear kernel's w, or the coefficients of a precomputed kernel's columns."""

    def __init__(self, weights: Matrix, intercept: Floats) -> None:
        self._weights: Any = np.ascontiguousarray(weights) if is_dense(weights) else weights.T.tocsr()
        self._intercept = intercept
        self.nbytes = 12 * int(weights.size)

    def __call__(self, X: Matrix) -> Floats:
        if is_dense(X) and is_dense(self._weights):
            # Not BLAS, whose threads would spin beside ours and whose sums depend on the batch.
            product = np.einsum("ij,kj->ik", X, self._weights)
        else:
            product = as_dense(X @ (self._weights.T if is_dense(self._weights) else self._weights))
        scores: Floats = product + self._intercept
        return scores


class Packed(NamedTuple):
    """Support vectors as a panel, each evaluated once for all its pairs. A class is a segment of whole strips."""

    layout: TileLayout
    program: Floats
    panel: Panel
    weights: Reals
    ends: Indices
    intercept: Floats

    @classmethod
    def of(
        cls, kernel: Kernel, vectors: Matrix, counts: Indices, dual_coef: Floats, intercept: Floats, dtype: Any
    ) -> "Packed":
        """A machine with a single score has a single segment."""
        layout = TileLayout.of(vectors, kernel.program, centred=kernel.is_shift_invariant)
        counts = counts.sum(keepdims=True) if len(intercept) == 1 else counts
        widths = np.array([padded(count, dtype) for count in counts.tolist()])
        lanes = np.arange(counts.sum()) + np.repeat(np.cumsum(widths - counts) - (widths - counts), counts)
        members, weights = np.full(widths.sum(), -1), np.zeros((len(dual_coef), widths.sum()), dtype)
        members[lanes], weights[:, lanes] = np.arange(len(lanes)), dual_coef
        panel = layout.panel(layout.rows(vectors, dtype), members)
        return cls(layout, kernel.program, panel, weights, np.cumsum(widths) // padded(1, dtype), intercept)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.weights, self.layout.places, self.layout.centre, *self.panel[:5]))


class KernelScorer:
    def __init__(self, packed: Packed) -> None:
        self.nbytes = packed.nbytes
        self._scores = bound(_scores, packed, *parts_of(np.empty((0, 0))))

    def __call__(self, X: Matrix) -> Floats:
        scores: Floats = self._scores(*parts_of(X))
        return scores


@compiled
def _scores(packed: Packed, values: Floats, starts: Indices, indices: Any) -> Floats:
    layout, program, panel, weights, ends, intercept = packed
    count = len(starts) - 1 if len(starts) else len(values)
    rows = split(layout, values, starts, indices, np.empty((count, layout.n_dense)))
    sums = np.zeros((count, len(ends) * len(weights)))
    evaluate(program, rows, np.arange(count), panel, weights, ends, sums, weights, ends[:0])
    return pair_scores(sums, intercept)
