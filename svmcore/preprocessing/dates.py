"""Dates and times of day as features: a trend that stops at the ends of the training period, and cycles."""

import math
from collections.abc import MutableMapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

import numpy as np

from svmcore.arrays import Floats, Matrix
from svmcore.dialect import UNIX_UNITS
from svmcore.preprocessing.feature import OneColumn
from svmcore.preprocessing.findings import State
from svmcore.preprocessing.inputs import Inputs
from svmcore.preprocessing.numeric import moments
from svmcore.schema import Field, Schema
from svmcore.schema.times import DAY

_CYCLES = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}


class _OfSeconds(OneColumn):
    """Its outputs are zeros for an empty cell."""

    def outputs(self, seconds: Any) -> list[Any]:
        """For one time or an array of them."""
        raise NotImplementedError

    def transform(self, inputs: Inputs) -> Matrix:
        seconds = inputs.number(self.column)
        X, rows = np.array(self.outputs(seconds)).T, np.flatnonzero(np.isnan(seconds))
        X[rows] = 0.0
        inputs.flag(self.column, State.EMPTY, rows)
        return X

    def write(self, cell: Any, own: Field, out: MutableMapping[int, float], offset: int) -> State | None:
        if math.isnan(seconds := own.number(cell)):
            return State.EMPTY
        for slot, value in enumerate(self.outputs(seconds), offset):
            out[slot] = value
        return None


def _waves(seconds: Any, period: float) -> tuple[Any, Any]:
    if isinstance(seconds, float):
        return math.sin(angle := seconds % period * (math.tau / period)), math.cos(angle)
    angles = (seconds - np.floor(seconds / period) * period) * (math.tau / period)  # NumPy's % is several times slower
    return np.sin(angles), np.cos(angles)


@dataclass(frozen=True, eq=False)
class Date(_OfSeconds):
    """Outputs (clip(t, first, last) - center) / scale, then the sine and cosine of t in each cycle."""

    kind: ClassVar[str] = "date"
    column: int
    first: float
    last: float
    center: float
    scale: float
    cycles: tuple[str, ...]

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles)

    def is_sound(self, schema: Schema) -> bool:
        in_range = all(-6.22e10 < value < 2.54e11 for value in (self.first, self.last, self.center))
        return in_range and 1e-9 < self.scale < 1e12 and set(self.cycles) <= set(_CYCLES)

    def outputs(self, seconds: Any) -> list[Any]:
        scalar = isinstance(seconds, float)
        clipped = min(max(seconds, self.first), self.last) if scalar else seconds.clip(self.first, self.last)
        waves = [wave for cycle in self.cycles for wave in _waves(seconds, _CYCLES[cycle])]
        return [(clipped - self.center) / self.scale, *waves]

    def decode(self, outputs: Any, schema: Schema) -> dict[int, object]:
        moment = round(min(max(float(outputs[0]) * self.scale + self.center, self.first), self.last), 3)
        if (form := schema[self.column].date_format) in UNIX_UNITS:
            return {self.column: moment * UNIX_UNITS[form]}
        stamp = datetime.fromtimestamp(min(max(moment, -6.2e10), 2.5e11), UTC).replace(tzinfo=None)
        return {self.column: stamp.isoformat().removesuffix("T00:00:00")}

    def example(self, schema: Schema) -> dict[int, object]:
        return self.decode([(self.center // DAY * DAY - self.center) / self.scale], schema)

    def output_names(self, schema: Schema) -> list[str]:
        names = ["trend", *(f"{wave}({cycle})" for cycle in self.cycles for wave in ("sin", "cos"))]
        return [f"{schema.names[self.column]}={name}" for name in names]


@dataclass(frozen=True, eq=False)
class TimeOfDay(_OfSeconds):
    """Outputs the time's sine and cosine in the day, less `center` and over `scale`, so that 23:59 lies by 00:01."""

    kind: ClassVar[str] = "time"
    width: ClassVar[int] = 2
    column: int
    center: tuple[float, float]
    scale: float

    def is_sound(self, schema: Schema) -> bool:
        return 1e-9 < self.scale < 2 and all(abs(value) <= 1 for value in self.center)

    def outputs(self, seconds: Any) -> list[Any]:
        return [(wave - center) / self.scale for wave, center in zip(_waves(seconds, DAY), self.center, strict=True)]

    def decode(self, outputs: Any, schema: Schema) -> dict[int, object]:
        seconds = math.atan2(*(np.multiply(outputs, self.scale) + self.center)) / math.tau * DAY
        return {self.column: (datetime.min + timedelta(seconds=round(seconds) % DAY)).time().isoformat()}

    def example(self, schema: Schema) -> dict[int, object]:
        return self.decode([0.0, 0.0], schema)

    def output_names(self, schema: Schema) -> list[str]:
        return [f"{schema.names[self.column]}={wave}(day)" for wave in ("sin", "cos")]


def fit_time_of_day(column: int, seconds: Floats, weight: Floats | None) -> TimeOfDay | None:
    (sine, cosine), deviations = moments(np.transpose(_waves(seconds, DAY)), weight)
    scale = float(np.hypot(*deviations))
    return TimeOfDay(column, (float(sine), float(cosine)), scale) if scale > 1e-9 else None


def fit_date(column: int, times: Floats, weight: Floats | None) -> Date | None:
    """None if the times are all the same. A cycle counts once the period covers it, so that no phase is new later."""
    (center,), (deviation,) = moments(times[:, None], weight)
    if deviation <= 1e-9:
        return None
    known = times[~np.isnan(times)]
    first, last = float(known.min()), float(known.max())
    cycles = tuple(
        cycle
        for cycle, period in _CYCLES.items()
        if last - first >= 0.99 * period and (np.ptp(known[:1000] % period) > 0 or np.ptp(known % period) > 0)
    )
    return Date(column, first, last, float(center), float(deviation), cycles)
