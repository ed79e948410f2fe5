"""A regressor's prediction intervals: normalised conformal prediction (Papadopoulos, Gammerman and Vovk 2008).

An interval is the prediction, plus or minus a quantile times the size of error that is expected at that row. The
quantile is of the held-out errors, each divided by the size that was expected of it. So the intervals cover whether
or not those sizes are right, and the sizes only decide where they are wide.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix, plain
from svmcore.errors import InputError, ModelFileError
from svmcore.kernels import laplacian
from svmcore.kernels.layout import TileLayout
from svmcore.kernels.matrices import Evaluator
from svmcore.params import check_number

_ROWS_AT_ONCE = 4096
_FIGURES = ("gamma", "usual_distance", "low", "high")


@dataclass(frozen=True, eq=False)
class Basis:
    """What a row's expected error may depend on: its prediction, and how near it is to some `anchors`."""

    knots: Floats
    anchors: Matrix
    gamma: float

    def of(self, X: Matrix, predicted: Floats) -> tuple[Floats, Floats]:
        """Each row's terms, and a smooth measure of its distance from the anchors."""
        hats = np.column_stack([np.interp(predicted, self.knots, line) for line in np.eye(len(self.knots))])
        if not (count := self.anchors.shape[0]):
            return hats, np.zeros(len(hats))
        evaluator, layout, panel = self._packed
        near = evaluator.matrix(layout.rows(X), np.arange(len(hats)), panel)[:, :count]
        return np.hstack([hats, near]), -np.log(near.mean(axis=1))

    @cached_property
    def _packed(self) -> tuple[Evaluator, TileLayout, Any]:
        program = laplacian(self.gamma).program
        layout = TileLayout.of(self.anchors, program)
        panel = layout.panel(layout.rows(self.anchors), np.arange(self.anchors.shape[0]))
        return Evaluator(program, layout), layout, panel


@dataclass(frozen=True, eq=False)
class Spread:
    """The log of the expected error is `coefficients` times the basis, kept between `low` and `high`.

    Past `usual_distance` no held-out row says what to expect, so the error is taken to grow with the distance.
    `anchors` are positions among the support vectors. `quantiles` rise, and are of as many rows as they number.
    """

    basis: Basis
    anchors: Indices
    coefficients: Floats
    low: float
    high: float
    usual_distance: float
    quantiles: Floats

    @cached_property
    def cost(self) -> float:
        """Roughly the multiply-adds that one row takes."""
        return 20_000.0 + 2 * int(self.basis.anchors.size)

    @property
    def nbytes(self) -> int:
        """With the anchors as they are and as they are packed."""
        return self.quantiles.nbytes + 24 * int(self.basis.anchors.size)

    def expected(self, logs: Floats, distances: Floats) -> Floats:
        sizes: Floats = np.exp(logs.clip(self.low, self.high)) * np.maximum(1, distances / self.usual_distance)
        return sizes

    def quantile(self, level: float) -> float:
        check_number("interval", level, "the share of rows to cover, above 0 and below 1, such as 0.9", high=1 - 1e-16)
        count = len(self.quantiles)
        # A new row is one more among the held-out ones, and as likely to take any rank.
        if (rank := math.ceil((count + 1) * level - 1e-9)) > count:
            highest = math.floor(1e4 * count / (count + 1)) / 1e4
            raise InputError(
                f"interval={level:g} is more than this model's held-out rows can support: ask for at most {highest:g}"
            )
        return float(self.quantiles[max(1, rank) - 1])

    @np.errstate(over="ignore")
    def intervals(self, X: Matrix, predicted: Floats, level: float, floor: float | None) -> Floats:
        quantile, half = self.quantile(level), np.empty(len(predicted))
        for start in range(0, len(half), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            terms, distances = self.basis.of(X if len(half) <= _ROWS_AT_ONCE else X[rows], predicted[rows])
            half[rows] = quantile * self.expected(np.einsum("ij,j->i", terms, self.coefficients), distances)
        largest = np.finfo(np.float64).max
        return np.column_stack([predicted - half, predicted + half]).clip(-largest if floor is None else floor, largest)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        figures = self.basis.gamma, self.usual_distance, self.low, self.high
        arrays = {"knots": self.basis.knots, "coefficients": self.coefficients, "quantiles": self.quantiles}
        return dict(zip(_FIGURES, figures, strict=True)), arrays | {"anchors": plain(self.anchors, np.int64)}

    @classmethod
    def from_parts(cls, meta: Any, arrays: dict[str, NDArray[Any]], vectors: Matrix) -> "Spread":
        gamma, distance, low, high = figures = np.array([meta[name] for name in _FIGURES], np.float64).tolist()
        knots, coefficients, quantiles = reals = [arrays[name] for name in ("knots", "coefficients", "quantiles")]
        anchors = arrays["anchors"]
        if not (
            all(own.ndim == 1 and own.dtype == np.float64 and len(own) and np.isfinite(own).all() for own in reals)
            and anchors.ndim == 1
            and anchors.dtype == np.int64
            and ((anchors >= 0) & (anchors < vectors.shape[0])).all()
            and len(coefficients) == len(knots) + len(anchors) <= 1000
            and (np.diff(knots) > 0).all()
            and (np.diff(quantiles, prepend=0) >= 0).all()
            and all(map(math.isfinite, figures))
            and min(gamma, distance) > 0
            and low <= high < 700
        ):
            raise ModelFileError("the model's intervals are damaged: train the model again")
        return cls(Basis(knots, vectors[anchors], gamma), anchors, coefficients, low, high, distance, quantiles)
