"""Numbers as features: imputed and standardised."""

import math
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from svmcore.arrays import Floats, Matrix, plain
from svmcore.data.cells import BadCell, Ints
from svmcore.kernels.jit import compiled
from svmcore.preprocessing.feature import NEVER_SEEN, OneColumn
from svmcore.preprocessing.findings import State
from svmcore.preprocessing.inputs import TOO_LARGE, Inputs
from svmcore.schema import Field, Schema

_BLOCK_CELLS = 1 << 16
# Any value below this scales without overflow, for all but absurd scales.
_ORDINARY = 1e150


@dataclass(frozen=True, eq=False)
class Numeric:
    """Output i is (x - center[i]) / scale[i], where x is input `columns[i]`, or `fill[i]` if that is empty.

    `low` and `high` are the range of training. They are empty where that is not known, as in an imported model.
    """

    kind: ClassVar[str] = "numeric"
    columns: Ints
    fill: Floats
    center: Floats
    scale: Floats
    low: Floats = field(default_factory=lambda: np.empty(0))
    high: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def inputs(self) -> Sequence[int]:
        columns: list[int] = self.columns.tolist()
        return columns

    def is_sound(self, schema: Schema) -> bool:
        sized = self.fill.shape == self.center.shape == self.scale.shape == self.columns.shape
        ranged = len(self.low) == len(self.high) and len(self.low) in (0, self.width)
        return sized and ranged and bool(self.scale.all())

    @cached_property
    @np.errstate(over="ignore")
    def _figures(self) -> Floats:
        """Center, scale, and the two ends of what is not far: outside the trained range by no more than its width."""
        low, high = (self.low, self.high) if len(self.low) else np.full((2, self.width), [[-np.inf], [np.inf]])
        far = np.nextafter([low - (high - low), high + (high - low)], [[-np.inf], [np.inf]])
        return plain([self.center, self.scale, *far])

    def ordinary(self, schema: Schema) -> tuple[Floats, Floats]:
        """Between these a number needs only scaling: it is not far, overflows nothing and is no mark for no value."""
        safe = (np.abs(self.scale) > 1 / _ORDINARY) & (np.abs(self.center) < _ORDINARY)
        low, high = (np.where(safe, bound.clip(-_ORDINARY, _ORDINARY), 0.0) for bound in self._figures[2:])
        for slot, column in enumerate(self.inputs):
            own = schema[column]
            if own.bounds:
                low[slot], high[slot] = max(low[slot], own.bounds[0]), min(high[slot], own.bounds[1])
            for value in own.no_value:
                if value <= self.fill[slot]:
                    low[slot] = max(low[slot], value)
                else:
                    high[slot] = min(high[slot], value)
        return low, high

    def transform(self, inputs: Inputs) -> Matrix:
        columns, (low, high) = self.inputs, self._figures[2:]
        values, X = inputs.numbers(columns), np.empty((len(inputs), self.width))
        if standardise(plain(values), np.arange(self.width), self._figures, X):
            return X
        odd = ~((values > low) & (values < high) & np.isfinite(X))
        for slot in np.flatnonzero(odd.any(axis=0)).tolist():
            rows = np.flatnonzero(odd[:, slot])
            if len(bad := rows[np.isinf(X[rows, slot])]):
                inputs.refuse(columns[slot], bad, values[bad, slot])
                X[bad, slot] = 0
            empty = np.isnan(values[rows, slot])
            X[rows[empty], slot] = (self.fill[slot] - self.center[slot]) / self.scale[slot]
            inputs.flag(columns[slot], self._gap(slot), rows[empty])
            if not empty.all():
                inputs.flag(columns[slot], State.FAR, rows[~empty], (self.low[slot], self.high[slot]))
        return X

    def output(self, slot: int, cell: object, own: Field) -> tuple[float, State | None]:
        """One output from one cell, and what was amiss with it."""
        value, state = own.number(cell), None
        if math.isnan(value):
            value, state = self.fill.item(slot), self._gap(slot)
        elif len(self.low):
            low, high = self.low.item(slot), self.high.item(slot)
            state = None if low - (high - low) <= value <= high + (high - low) else State.FAR
        if math.isinf(output := (value - self.center.item(slot)) / self.scale.item(slot)):
            raise BadCell(TOO_LARGE, cell)
        return output, state

    def _gap(self, slot: int) -> State:
        return State.UNUSUAL_GAP if len(self.high) and self.fill[slot] > self.high[slot] else State.EMPTY

    def decode(self, outputs: Floats, schema: Schema) -> dict[int, object]:
        return dict(zip(self.inputs, _unscaled(outputs, self.center, self.scale), strict=True))

    def example(self, schema: Schema) -> dict[int, object]:
        middle = (
            np.where(self.fill > self.high, self.low / 2 + self.high / 2, self.fill) if len(self.low) else self.fill
        )
        rounded = [float(f"{value:.4g}") if abs(value) < 1e4 else round(value, 0) for value in middle.tolist()]
        low, high = self.ordinary(schema)
        return dict(
            zip(self.inputs, np.where((low < rounded) & (rounded < high), rounded, middle).tolist(), strict=True)
        )

    def output_names(self, schema: Schema) -> list[str]:
        return [schema.names[column] for column in self.inputs]


@dataclass(frozen=True, eq=False)
class Vector(OneColumn):
    """A list of numbers, such as an embedding. Output i is (x[i] - center[i]) / scale[i], with `fill[i]` for a gap."""

    kind: ClassVar[str] = "vector"
    column: int
    fill: Floats
    center: Floats
    scale: Floats

    @property
    def width(self) -> int:
        return len(self.fill)

    def is_sound(self, schema: Schema) -> bool:
        return self.fill.shape == self.center.shape == self.scale.shape == (schema[self.column].size,) and bool(
            self.scale.all()
        )

    @np.errstate(over="ignore")
    def _outputs(self, values: Floats) -> Floats:
        return (np.where(np.isnan(values), self.fill, values) - self.center) / self.scale

    def transform(self, inputs: Inputs) -> Matrix:
        X = self._outputs(values := inputs.vectors(self.column))
        if len(bad := np.flatnonzero(np.isinf(X).any(axis=1))):
            inputs.refuse(self.column, bad, values[bad])
            X[bad] = 0
        inputs.flag(self.column, State.EMPTY, np.flatnonzero(np.isnan(values).all(axis=1)))
        return X

    def write(self, cell: Any, own: Field, out: MutableMapping[int, float], offset: int) -> State | None:
        outputs = self._outputs(values := own.vector(cell))
        if np.isinf(outputs).any():
            raise BadCell(TOO_LARGE, cell)
        for slot, value in enumerate(outputs.tolist(), offset):
            out[slot] = value
        return State.EMPTY if np.isnan(values).all() else None

    def decode(self, outputs: Floats, schema: Schema) -> dict[int, object]:
        return {self.column: _unscaled(outputs, self.center, self.scale)}

    def example(self, schema: Schema) -> dict[int, object]:
        return {self.column: [float(f"{value:.4g}") for value in self.fill.tolist()]}

    def output_names(self, schema: Schema) -> list[str]:
        return [f"{schema.names[self.column]}[{slot}]" for slot in range(self.width)]


@dataclass(frozen=True, eq=False)
class Empty(OneColumn):
    """One output, `height` where a numeric column has no value: a sentinel such as 999 for "never" often means much."""

    kind: ClassVar[str] = "empty"
    width: ClassVar[int] = 1
    column: int
    height: float

    def is_sound(self, schema: Schema) -> bool:
        return 0 < self.height <= NEVER_SEEN

    def transform(self, inputs: Inputs) -> Matrix:
        return self.height * np.isnan(inputs.numbers([self.column]))

    def write(self, cell: Any, own: Field, out: MutableMapping[int, float], offset: int) -> State | None:
        if math.isnan(own.number(cell)):
            out[offset] = self.height
        return None

    def decode(self, outputs: Floats, schema: Schema) -> dict[int, object]:
        return {self.column: None} if outputs[0] > self.height / 2 else {}

    def example(self, schema: Schema) -> dict[int, object]:
        return {}

    def output_names(self, schema: Schema) -> list[str]:
        return [f"{schema.names[self.column]}=(empty)"]


def _unscaled(outputs: Floats, center: Floats, scale: Floats) -> list[float]:
    """Rounded to shed the noise that scaling there and back leaves."""
    values = (outputs * scale + center).tolist()
    digits = 13 - np.floor(np.log10(np.maximum(np.abs(values) + np.abs(center), 1e-290))).astype(int)
    return [round(value, places) + 0.0 for value, places in zip(values, digits.tolist(), strict=True)]


@compiled
def standardise(values: Floats, columns: Ints, figures: Floats, out: Floats) -> bool:
    """`figures` has rows of centers, scales, lows and highs. True if all lie between those and stay finite."""
    center, scale, low, high, bad = figures[0], figures[1], figures[2], figures[3], 0
    # Reading through `columns` keeps the loop from being vectorised, so that is done only where it must be.
    in_order = True
    for slot in range(len(columns)):
        in_order &= columns[slot] == slot
    for i in range(len(values)):
        for slot in range(len(columns)):
            value = values[i, slot] if in_order else values[i, columns[slot]]
            out[i, slot] = output = (value - center[slot]) / scale[slot]
            bad += not ((low[slot] < value) & (value < high[slot]) & (abs(output) < np.inf))
    return bad == 0


def moments(values: Any, weight: Floats | None) -> tuple[Floats, Floats]:
    """The mean of each column's values, and its standard deviation once the gaps hold that mean.

    A constant column has deviation exactly 0, and an empty one mean NaN. No weight may be zero.
    """
    low, high = (reduce.reduce(values, axis=0).astype(np.float64) for reduce in (np.fmin, np.fmax))
    # Working in [-1, 1] keeps the squares of huge values finite, and those of large offsets exact.
    middle, radius = low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, 1.0)
    weight = np.ones(len(values)) if weight is None else weight / weight.max()
    step = max(1, _BLOCK_CELLS // values.shape[1])
    blocks = [slice(start, start + step) for start in range(0, len(values), step)]
    count, total, squares = np.zeros((3, values.shape[1]))
    for rows in blocks:
        block = (values[rows] - middle) / radius
        gaps = np.isnan(block)
        block[gaps] = 0.0
        count += weight[rows] @ ~gaps if gaps.any() else weight[rows].sum()
        total += weight[rows] @ block
    mean = total / np.where(count > 0, count, np.nan)
    for rows in blocks:
        block = (values[rows] - middle) / radius - mean
        block[np.isnan(block)] = 0.0
        squares += weight[rows] @ (block * block)
    return middle + radius * mean, np.where(high > low, radius * np.sqrt(squares / weight.sum()), 0.0)
