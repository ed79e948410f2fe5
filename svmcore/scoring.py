"""A fitted machine's score for each pair of classes: through the tiles, or as one product where that is all it is."""

from typing import Any, Protocol

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, as_dense, is_dense
from svmcore.kernels import Kernel
from svmcore.kernels.layout import Layout
from svmcore.kernels.matrices import Evaluator, padded
from svmcore.multiclass import fold_pairs


class Scorer(Protocol):
    cost: float  # of one row, in dense columns
    nbytes: int

    def __call__(self, X: Matrix) -> Floats: ...


class ProductScorer:
    """X @ weights.T + intercept: a linear kernel's w, or the coefficients of a precomputed kernel's columns."""

    def __init__(self, weights: Matrix, intercept: Floats) -> None:
        self._weights: Any = np.ascontiguousarray(weights.T) if is_dense(weights) else weights.T.tocsr()
        self._intercept = intercept
        self.cost = 100.0 + (weights.size if is_dense(weights) else 200 * weights.shape[0])
        self.nbytes = 12 * int(weights.size)

    def __call__(self, X: Matrix) -> Floats:
        with np.errstate(all="ignore"):
            if is_dense(X) and is_dense(self._weights):
                # Not BLAS, whose threads would spin beside ours and whose sums depend on the batch.
                product = np.einsum("ij,jk->ik", X, self._weights)
            else:
                product = as_dense(X @ self._weights)
            scores: Floats = product + self._intercept
        return scores


class KernelScorer:
    """Evaluates each support vector once for all its pairs: each class is one segment of a panel."""

    def __init__(self, kernel: Kernel, vectors: Matrix, counts: Indices, dual_coef: Floats, intercept: Floats) -> None:
        self._layout = Layout.of(vectors, kernel)
        self._evaluator = Evaluator(kernel, self._layout)
        self._intercept, self._segments = intercept, len(counts)
        if len(intercept) == 1:
            counts = counts.sum(keepdims=True)
        widths = np.array([padded(count, np.float64) for count in counts.tolist()])
        lanes = np.arange(counts.sum()) + np.repeat(np.cumsum(widths - counts) - (widths - counts), counts)
        members = np.full(widths.sum(), -1)
        members[lanes] = np.arange(len(lanes))
        self._weights = np.zeros((len(dual_coef), len(members)))
        self._weights[:, lanes] = dual_coef
        self._ends = np.cumsum(widths) // padded(1, np.float64)
        self._panel = self._layout.panel(self._layout.rows(vectors), members)
        self.cost = 100.0 + 2 * (self._evaluator.cost + len(dual_coef)) * len(members)
        self.nbytes = self._weights.nbytes + sum(part.nbytes for part in self._panel)

    def __call__(self, X: Matrix) -> Floats:
        sums = self._evaluator.sums_here(self._layout.rows(X), self._panel, self._weights, self._ends)
        return pair_scores(sums, self._intercept, self._segments)


def pair_scores(sums: Floats, intercept: Floats, classes: int) -> Floats:
    """From each class's sums against the other classes, or from the one sum of a machine with a single score."""
    if len(intercept) == 1:
        return sums + intercept
    scores = np.empty((len(sums), len(intercept)))
    fold_pairs(sums, intercept, classes, scores)
    return scores
