"""A sample's rows under a first geometry, as distances in parts: one part for each column, then for each vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix, as_dense, is_dense, plain
from svmcore.kernels import linear
from svmcore.training.auto import local_fit
from svmcore.training.auto.local_fit import Singles

_PAIRS = 2000


@dataclass(frozen=True)
class Space:
    """`x` and `levels` have a line for each column, as `local_fit` takes them. Only a squared distance has vectors."""

    squared: bool
    unordered: NDArray[np.bool_]
    x: Singles
    levels: Singles
    vectors: Sequence[Matrix]

    def take(self, rows: Indices) -> "Space":
        x, levels = self.x.take(rows, axis=1), self.levels.take(rows, axis=1)
        return Space(self.squared, self.unordered, x, levels, [vector[rows] for vector in self.vectors])

    def distances_from(self, row: int, weights: Floats) -> Singles:
        result: Singles = self._over_columns(weights, np.array([row], np.intp))[0]
        for vector, norms, weight in zip(self.vectors, self._norms, weights[len(self.x) :], strict=True):
            own = as_dense(vector[[row]])[0]
            dots = np.einsum("ij,j->i", vector, own) if is_dense(vector) else vector @ own
            result += weight * (norms + norms[row] - 2 * dots)
        return result

    def distances(self, weights: Floats) -> Singles:
        result = self._over_columns(weights, np.arange(self.x.shape[1]))
        for part, weight in zip(self._vector_distances, weights[len(self.x) :], strict=True):
            result += weight * part
        return result

    def gradients(self, by_distance: Singles) -> Floats:
        """The derivative by each part's weight, from that by each pair's distance."""
        columns = local_fit.column_gradients(self.squared, self.unordered, self.x, self.levels, by_distance)
        return np.append(columns, [(part * by_distance).sum() for part in self._vector_distances])

    def mean_distances(self) -> Floats:
        """Each part's mean between two rows. The rows are in random order, so neighbours in it make random pairs."""
        size = self.x.shape[1]
        first = np.arange(_PAIRS) % size
        second = (first + 1 + np.arange(_PAIRS) // size) % size
        a, b, power = self.x[:, first].astype(float), self.x[:, second].astype(float), 1 + self.squared
        differ = self.levels[:, first] != self.levels[:, second]
        gaps = np.where(self.unordered[:, None], differ * (a**power + b**power), np.abs(a - b) ** power)
        return np.append(gaps.mean(axis=1), [_squares(one[first] - one[second]).mean() for one in self.vectors])

    def _over_columns(self, weights: Floats, rows: Indices) -> Singles:
        return local_fit.distances(self.squared, self.unordered, self.x, self.levels, plain(weights, np.float32), rows)

    @cached_property
    def _norms(self) -> list[Floats]:
        return [_squares(vector) for vector in self.vectors]

    @cached_property
    def _vector_distances(self) -> list[Floats]:
        dots = (linear()(vector) if is_dense(vector) else (vector @ vector.T).toarray() for vector in self.vectors)
        return [(own + own[:, None] - 2 * dot).clip(0) for own, dot in zip(self._norms, dots, strict=True)]


def _squares(X: Matrix) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", X, X) if is_dense(X) else X.multiply(X).sum(axis=1)).ravel()
