"""Dates and times as features: a trend that stops at the ends of the training period, and the cycles it covers."""

import math
import re
from collections.abc import MutableMapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, ClassVar, cast

import numpy as np

from svmcore.arrays import Floats
from svmcore.data.categories import EMPTY, PRESENT
from svmcore.data.cells import NO_NUMBER, POINT, BadCell, is_null, level_text, trim
from svmcore.data.column import Column
from svmcore.data.numeric import moments

DAY_FIRST, MONTH_FIRST, UNKNOWN_ORDER = "day first", "month first", ""
UNIX_UNITS = {"unix seconds": 1.0, "unix milliseconds": 1e3, "unix microseconds": 1e6, "unix nanoseconds": 1e9}

_DAY = 86400.0
_CYCLES = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}
_EPOCH = datetime(1970, 1, 1)
_MONTHS = {name: i for i, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1)}  # noqa: SIM905
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d)")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = r"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d(?:\.\d+)?))? ?(?P<half>[AP]M)?"
_ZONE = r" ?(?:UTC|Z|[A-Z]{2,3}T)?(?: ?(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d))?"
_TIME = rf"(?:[T ,:]+{_CLOCK}{_ZONE})?"
_YEAR, _MONTH, _NAME = r"(?P<y>(?:19|20)\d\d)", r"(?P<m>0[1-9]|1[0-2])", r"(?P<name>[a-z]{3})[a-z]*\.?"
_FORMS = [
    re.compile(_WEEKDAY + form, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)" + _TIME,
        r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})" + _TIME,
        r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)" + _TIME,
        r"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/](?P<y>\d{4}|\d\d)" + _TIME,
        rf"(?P<d>\d\d?)[ /-]?{_NAME}[ /-]?(?P<y>\d{{4}}|\d\d)" + _TIME,
        rf"{_NAME} (?P<d>\d\d?)(?:st|nd|rd|th)?,? (?P<y>\d{{4}})" + _TIME,
        rf"{_NAME} +(?P<d>\d\d?) {_CLOCK}{_ZONE} {_YEAR}",
        rf"{_YEAR}{_MONTH}(?P<d>0[1-9]|[12]\d|3[01])(?:T?(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)Z?)?",
        rf"(?P<y>\d{{4}})-{_MONTH}",
        rf"{_MONTH}/{_YEAR}",
        rf"{_NAME}[ -]{_YEAR}",
        r"(?P<name>[a-z]{3})-(?P<y>\d\d)",
    )
]


def is_date(cell: object) -> bool:
    """Whether the cell is written like a date, be it a possible one or not."""
    if isinstance(cell, str):
        return _ISO.match(cell) is not None or _fields(cell) is not None
    return isinstance(cell, date)


def order_shown(cell: object) -> str | None:
    """For a date like 31/01/2024, which order it must be in, or UNKNOWN_ORDER; None for any other cell."""
    fields = _fields(trim(cell)) if isinstance(cell, str) and not _ISO.match(cell) else None
    if not fields or "a" not in fields:
        return None
    return DAY_FIRST if int(fields["a"]) > 12 else MONTH_FIRST if int(fields["b"]) > 12 else UNKNOWN_ORDER


def seconds(cell: object, form: str) -> float:
    """Seconds since 1970, or NaN for an empty cell. A time with no zone is taken as it stands."""
    if is_null(cell):
        return math.nan
    if isinstance(cell, datetime):
        return cell.timestamp() if cell.tzinfo else (cell - _EPOCH).total_seconds()
    if isinstance(cell, date):
        return (cell - _EPOCH.date()).days * _DAY
    text = trim(cell) if isinstance(cell, str) else None
    if form in UNIX_UNITS and not is_date(text):
        return POINT.number(cell) / UNIX_UNITS[form]
    if text in NO_NUMBER or (isinstance(cell, float) and math.isnan(cell)):
        return math.nan
    text = text or level_text(cell)
    try:
        if fields := None if _ISO.match(text) and text[-1].isdigit() and " " not in text[11:] else _fields(text):
            return seconds(_assembled(fields, form, text), form)
        if _ISO.match(text):
            return seconds(datetime.fromisoformat(text), form)
    except (ValueError, OverflowError):
        pass
    order = f" ({form})" if form in (DAY_FIRST, MONTH_FIRST) else ""
    raise BadCell(f"a date{order}", cell, "write it like 2024-01-31, or leave it empty")


def _fields(text: str) -> dict[str, str] | None:
    for form in _FORMS:
        if (match := form.fullmatch(text)) and match.groupdict().get("name", "jan").lower() in _MONTHS:
            return match.groupdict()
    return None


def _assembled(fields: dict[str, str], form: str, text: str) -> datetime:
    if "a" in fields:
        order = form if form in (DAY_FIRST, MONTH_FIRST) else order_shown(text)
        if not order and int(fields["a"]) != int(fields["b"]):
            raise BadCell("a date whose day and month can be told apart", text, "write it like 2024-01-31")
        fields["d"], fields["m"] = (fields["a"], fields["b"]) if order == DAY_FIRST else (fields["b"], fields["a"])
    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year += 2000 if year < 69 else 1900
    month = _MONTHS[fields["name"].lower()] if "name" in fields else int(fields["m"])
    hour = int(fields.get("H") or 0)
    if half := fields.get("half"):
        hour = hour % 12 + 12 * (half.upper() == "PM")
    start = datetime(year, month, int(fields.get("d", 1)), hour, int(fields.get("M") or 0))
    if zone := fields.get("zone"):
        start -= timedelta(hours=int(zone), minutes=int(zone[0] + fields["zone_minutes"]))
    return start + timedelta(seconds=float(fields.get("S") or 0))


def column_order(column: Column) -> str:
    """The order of day and month that the column's own dates show."""
    shown = filter(None, map(order_shown, column.distinct[0]))
    return column.once("order", lambda: next(shown, UNKNOWN_ORDER))


def column_seconds(column: Column, form: str) -> Floats:
    def convert() -> Floats:
        if form in UNIX_UNITS and (numbers := column.plain_numbers(".")) is not None:
            return numbers / UNIX_UNITS[form]
        if column.is_arrow and (bulk := _cast_iso(column.cells)) is not None:
            return bulk
        own = form or column_order(column)
        return np.array(column.each(lambda cell: seconds(cell, own)), np.float64)[column.distinct[1]]

    return column.once(("seconds", form), convert)


def _cast_iso(cells: Any) -> Floats | None:
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = pc.if_else(pc.is_in(cells, pa.array(NO_NUMBER, cells.type)), None, cells)
    for zone in (None, "UTC"):
        try:
            cells[:100].cast(pa.timestamp("us", zone))
            return cast(Floats, cells.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy() / 1e6)
        except pa.ArrowInvalid:
            continue
    return None


@dataclass(frozen=True, eq=False)
class Date:
    """Outputs (clip(t, first, last) - center) / scale, then the sine and cosine of t in each cycle; zeros if empty."""

    kind: ClassVar[str] = "date"
    column: int
    form: str
    first: float
    last: float
    center: float
    scale: float
    cycles: tuple[str, ...]

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles)

    def is_sound(self) -> bool:
        in_range = all(-6.22e10 < value < 2.54e11 for value in (self.first, self.last, self.center))
        return in_range and 1e-9 < self.scale < 1e12 and set(self.cycles) <= set(_CYCLES)

    def outputs(self, moment: Any) -> list[Any]:
        """For one time or an array of them."""
        lib, clipped = (
            (math, min(max(moment, self.first), self.last))
            if isinstance(moment, float)
            else (np, moment.clip(self.first, self.last))
        )
        angles = [moment % _CYCLES[cycle] * (math.tau / _CYCLES[cycle]) for cycle in self.cycles]
        return [(clipped - self.center) / self.scale, *(wave(a) for a in angles for wave in (lib.sin, lib.cos))]

    def write(self, cell: object, out: MutableMapping[int, float], offset: int) -> int:
        moment = seconds(cell, self.form)
        if math.isnan(moment):
            return EMPTY
        for slot, value in enumerate(self.outputs(moment), offset):
            out[slot] = value
        return PRESENT

    def read(self, outputs: Any) -> object:
        moment = round(min(max(float(outputs[0]) * self.scale + self.center, self.first), self.last), 3)
        if self.form in UNIX_UNITS:
            return moment * UNIX_UNITS[self.form]
        stamp = datetime.fromtimestamp(min(max(moment, -6.2e10), 2.5e11), UTC).replace(tzinfo=None)
        return stamp.isoformat().removesuffix("T00:00:00")

    def example(self) -> object:
        return self.read([(self.center // _DAY * _DAY - self.center) / self.scale])

    def output_names(self) -> list[str]:
        return ["trend", *(f"{wave}({cycle})" for cycle in self.cycles for wave in ("sin", "cos"))]


def fit_date(column: int, form: str, times: Floats, weight: Floats | None) -> Date | None:
    """None if the times are all the same. A cycle counts once the period covers it, so that no phase is new later."""
    (center,), (deviation,) = moments(times[:, None], weight)
    if deviation <= 1e-9:
        return None
    known = times[~np.isnan(times)]
    first, last = float(known.min()), float(known.max())
    cycles = tuple(
        cycle for cycle, period in _CYCLES.items() if last - first >= 0.99 * period and np.ptp(known % period) > 0
    )
    return Date(column, form, first, last, float(center), float(deviation), cycles)
