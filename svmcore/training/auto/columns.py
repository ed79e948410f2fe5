"""A sample's encoded outputs as the things that each get a weight: binned amounts, categories, and vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Matrix, as_dense
from svmcore.preprocessing import Feature

Placed = Sequence[tuple[Feature, int]]

_FEWEST_BINS, _MOST_BINS = 32, 128
_ROWS_A_BIN = 6
# Closer knots would differ by little more than the rounding of standardisation.
_NEAREST_KNOTS = 1e-12


@dataclass(frozen=True)
class Amount:
    """One output. A row's bin is that of the nearest of `knots`."""

    output: int
    values: Floats
    knots: Floats
    bins: NDArray[Any]

    @property
    def size(self) -> int:
        return len(self.knots)


@dataclass(frozen=True)
class Levels:
    """The `size` outputs of a category, from `output` on. A row's bin is the one that it fills."""

    output: int
    size: int
    bins: NDArray[Any]


Column = Amount | Levels


def vectors_of(placed: Placed, kinds: Sequence[str]) -> list[slice]:
    """The outputs of the features of these kinds, each of which has one weight for them all."""
    return [slice(offset, offset + feature.width) for feature, offset in placed if feature.kind in kinds]


def columns_of(X: Matrix, placed: Placed, vector_kinds: Sequence[str]) -> list[Column]:
    columns: list[Column] = []
    most = int(np.clip(X.shape[0] // _ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS))
    for feature, offset in placed:
        if feature.kind in vector_kinds:
            continue
        outputs = X[:, offset : offset + feature.width]
        if feature.kind == "category":
            columns.append(Levels(offset, feature.width, (outputs @ np.arange(feature.width)).astype(np.intp)))
        else:
            amounts = enumerate(as_dense(outputs).T.copy(), offset)
            columns += [_binned(output, values, most) for output, values in amounts]
    return columns


def _binned(output: int, values: Floats, most: int) -> Amount:
    ordered = np.sort(values)
    knots = np.unique(ordered)
    if len(knots) > most:
        knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, most).round().astype(np.intp)])
    knots = knots[np.append(True, np.diff(knots) > _NEAREST_KNOTS * np.maximum(1, np.abs(knots[1:])))]
    if len(knots) == 1:
        knots = np.append(knots, knots + 1)
    # A value often lies just halfway between two knots, where rounding must not decide its bin.
    return Amount(output, values, knots, (knots[:-1] + 0.500001 * np.diff(knots)).searchsorted(values))
