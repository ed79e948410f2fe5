"""How one column's cells are read. A row of a request and a column of a file go through the very same functions."""

import json
import math
import unicodedata
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np

from svmcore.arrays import Floats
from svmcore.data import Column, Dialect
from svmcore.data.cells import MISSING, NO_NUMBER, TRUTH, BadCell, is_null, level_text, trim
from svmcore.data.column import BadRow
from svmcore.data.numerals import ascii_digits, parse_number
from svmcore.dialect import UNIX_UNITS
from svmcore.schema import times

Kind = Literal["numeric", "category", "text", "date", "time", "duration", "vector", "unused"]
TRUE_OR_FALSE = "true or false"  # the unit of a column in which these stand for 1 and 0


@dataclass(frozen=True)
class Field:
    """One column's kind, and how its cells are written."""

    kind: Kind = "numeric"
    decimal: Literal[".", ","] = "."
    thousands: bool = False
    """With a decimal comma: whether 1.100 is eleven hundred, as it is where the column's values reach that far."""
    unit: str = ""
    """What may stand beside each number."""
    date_format: str = ""
    size: int = 0
    """The length of a vector, or the digits of a code that is padded with zeros."""
    missing: tuple[str, ...] | None = None
    """The cells that mean no value, where they are not the usual words."""
    sentinels: tuple[float, ...] = ()
    """Numbers that were found to stand for no value, such as -999."""
    bounds: tuple[float, float] | None = None
    """Where training had wild values: what a number is clipped to."""
    note: str = ""
    """Why the column is unused, or what the user should know about its kind."""

    def describe(self) -> dict[str, Any]:
        """As JSON: its kind, and whatever else is not as usual."""
        own = {name: value for name, value in asdict(self).items() if name == "kind" or value != getattr(Field, name)}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in own.items()}

    def under(self, dialect: Dialect) -> "Field":
        """As it is read from data that states or shows its own notation."""
        changes: dict[str, Any] = {}
        if dialect.decimal and (dialect.decimal, dialect.decimal == ",") != (self.decimal, self.thousands):
            changes |= {"decimal": dialect.decimal, "thousands": dialect.decimal == ","}
        if dialect.date_format and self.kind == "date":
            changes["date_format"] = dialect.date_format
        if dialect.missing is not None:
            changes["missing"] = dialect.missing
        return replace(self, **changes) if changes else self

    @cached_property
    def no_level(self) -> frozenset[str]:
        return MISSING if self.missing is None else frozenset({"", *map(level_text, self.missing)})

    @cached_property
    def no_number(self) -> frozenset[str]:
        return NO_NUMBER | self.no_level

    @cached_property
    def no_value(self) -> frozenset[float]:
        """The numbers that mean no value, however they are spelt."""
        given = (parse_number(text, "," if "," in text else ".") for text in self.missing or ())
        return frozenset([*self.sentinels, *(value for value in given if value is not None)])

    def is_empty(self, cell: object) -> bool:
        """Whether the cell is empty, were it among numbers or dates."""
        if isinstance(cell, str):
            return trim(cell) in self.no_number
        return is_null(cell) or (isinstance(cell, (float, np.floating, Decimal)) and cell != cell)

    def level(self, cell: object) -> str:
        """The cell as a category's level or as text; "" if it has no value."""
        text = level_text(cell)
        # A spreadsheet or a JSON number drops the zeros in front of a code.
        return "" if text in self.no_level else text.zfill(self.size) if self.size and text.isdigit() else text

    def number(self, cell: object) -> float:
        """The cell's finite value, in seconds for a date, a time or a duration; NaN if it has none."""
        if isinstance(cell, (bytes, np.timedelta64)):
            cell = level_text(cell) if isinstance(cell, bytes) else cell.astype("timedelta64[us]").item()
        if self.is_empty(cell) or (self.missing and isinstance(cell, (int, float)) and cell in self.no_value):
            return math.nan
        if self.kind == "date":
            return times.date_seconds(cell, self.date_format)
        value = times.time_of_day(cell) if self.kind == "time" else self._amount(cell)
        if value is None and self.kind == "duration":
            value = times.duration(cell, self.date_format)
        if value is None:
            raise BadCell({"time": "a time of day", "duration": "a duration"}.get(self.kind, "a number"), cell)
        if math.isinf(value):
            raise BadCell("a finite number", cell)
        if value in self.no_value:
            return math.nan
        return value if self.bounds is None else min(max(value, self.bounds[0]), self.bounds[1])

    def vector(self, cell: object) -> Floats:
        """The cell's list of numbers, which text gives in brackets; NaN for each that is not there."""
        if self.is_empty(cell):
            return np.full(self.size, np.nan)
        values = as_vector(cell)
        if values is None or len(values) != self.size or np.isinf(values).any():
            raise BadCell(f"a list of {self.size} finite numbers", cell)
        return self.cleaned(values)

    def numbers(self, column: Column, settle: bool = True) -> Floats:
        """`number` of each row. With `settle`, a column that only the other decimal mark can read is read by that."""
        try:
            return self._numbers(column)
        except BadRow as fault:
            if (other := self.with_other_mark(column) if settle else None) is not None:
                try:
                    return other._numbers(column)
                except BadRow as second:
                    raise max(fault, second, key=lambda one: one.row) from None
            raise

    def vectors(self, column: Column) -> Floats:
        return column.once(self, lambda: self._vectors(column))

    def cleaned(self, values: Floats) -> Floats:
        """What `number` makes of values that are numbers already."""
        if self.no_value:
            values = np.where(np.isin(values, list(self.no_value)), np.nan, values)
        return values if self.bounds is None else values.clip(*self.bounds)

    @cached_property
    def _raw(self) -> "Field":
        return replace(self, sentinels=(), bounds=None, note="")

    def _numbers(self, column: Column) -> Floats:
        # Sentinels and bounds are found from the values, which are not parsed again to apply them.
        raw = self._raw if not self.thousands or column.holds(".") else replace(self._raw, thousands=False)

        def read() -> Floats:
            bulk = raw.in_bulk(column)
            return np.array(column.each(raw.number), np.float64)[column.distinct[1]] if bulk is None else bulk

        values = column.once(raw, read)
        return self.cleaned(values) if self.sentinels or self.bounds else values

    def in_bulk(self, column: Column) -> Floats | None:
        """`number` of each row if Arrow can read them all, which takes a fraction of the time."""
        import pyarrow as pa

        def cast(target: Any, decimal: str = ".") -> Floats | None:
            return column.once((target, decimal, self.missing), lambda: column.cast(target, self.no_number, decimal))

        if self.kind in ("numeric", "duration"):
            values = cast(pa.float64(), self.decimal if column.is_text else ".")
            return None if values is None else self.cleaned(values)
        if self.kind != "date" or "%" in self.date_format or (self.missing and column.is_text):
            return None
        if self.date_format in UNIX_UNITS and (values := cast(pa.float64())) is not None:
            return self.cleaned(values) / UNIX_UNITS[self.date_format]
        naive = cast(pa.timestamp("us"))
        return cast(pa.timestamp("us", "UTC")) if naive is None else naive

    def with_other_mark(self, column: Column) -> "Field | None":
        if self.kind != "numeric":
            return None
        other: Any = "," if self.decimal == "." else "."
        return replace(self, decimal=other, thousands=other == ",") if column.is_text else None

    def _amount(self, cell: object) -> float | None:
        if self.unit == TRUE_OR_FALSE and (truth := TRUTH.get(level_text(cell).lower())) is not None:
            return float(truth)
        if isinstance(cell, str):
            text = _without_unit(trim(cell), self.unit) if self.unit else trim(cell)
            if self.decimal == "," and (self.thousands or "," in text):
                value = parse_number(text, ",")
                return parse_number(text, ".") if value is None else value
            return parse_number(text, ".")
        if isinstance(cell, (int, float, np.integer, np.floating, Decimal)) and not isinstance(cell, bool):
            try:
                return float(cell)
            except OverflowError:
                return math.inf
        return cell.total_seconds() if isinstance(cell, timedelta) else None

    def _vectors(self, column: Column) -> Floats:
        cells = column.cells
        if column.is_number_list and not cells.null_count:
            import pyarrow.compute as pc

            values = np.asarray(pc.list_flatten(cells).to_numpy(zero_copy_only=False), np.float64)
            if (np.asarray(pc.list_value_length(cells)) == self.size).all() and not np.isinf(values).any():
                return self.cleaned(values.reshape(len(cells), self.size))
        vectors: Floats = np.array(column.each(self.vector))[column.distinct[1]]
        return vectors


def as_vector(cell: object) -> Floats | None:
    """A list of numbers, as Python, JSON, NumPy and PostgreSQL write one. None for anything else."""
    if isinstance(cell, str):
        text = trim(cell)
        if text[:1] + text[-1:] not in ("[]", "{}"):
            return None
        try:
            cell = json.loads(f"[{text[1:-1]}]")
        except (ValueError, RecursionError):
            cell = [parse_number(word, ".") for word in text[1:-1].replace(",", " ").split()]
            if None in cell:
                return None
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, (list, tuple)) and all(map(_is_numeric_type, set(map(type, cell)))):
        with suppress(OverflowError):
            return np.array(cell, np.float64)
    return None


def _is_numeric_type(kind: type) -> bool:
    return issubclass(kind, (int, float, np.integer, np.floating, type(None))) and kind is not bool


def date_order(column: Column) -> str:
    """The order of day and month that the column's own dates show, if they show one."""
    return column.once("order", lambda: next(filter(None, map(times.order_shown, column.distinct[0])), ""))


def _without_unit(text: str, unit: str) -> str:
    """A wrong code page turns £ into some letter, so one sign may stand for another, unless both are currencies."""
    own, theirs = ([], []) if unit in text else (_signs(text), _signs(unit))
    if len(own) == len(theirs) == 1 and set(map(unicodedata.category, own + theirs)) != {"Sc"}:
        text = text.replace(own[0], theirs[0])
    return trim(text.replace(unit, "", 1))


def _signs(text: str) -> list[str]:
    return [sign for sign in ascii_digits(text) if not sign.isascii() and not sign.isspace()]
