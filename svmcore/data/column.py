"""One column as it was read, before anything is known of its kind: an Arrow array.

pyarrow is imported on first use, so that a process that only scores JSON rows and arrays never loads it.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from datetime import date
from functools import cached_property
from typing import Any, Literal, TypeVar, cast

import numpy as np

from svmcore.arrays import Floats
from svmcore.data.cells import BadCell, Ints, is_null, level_text, storable
from svmcore.data.numerals import NUMERAL

T = TypeVar("T")
_PROBE = 200
_SIGN = r"(?:[$%]|[^\x00-\x7f])?"


class BadRow(Exception):
    """A BadCell together with its place in the column."""

    def __init__(self, row: int, cause: BadCell) -> None:
        super().__init__(str(cause))
        self.row = row


class Column:
    """`declared` is the kind that a frame or a file states for it, if any.

    Whatever is worked out from the cells is kept, so that the folds of a table never parse anything again.
    """

    def __init__(self, cells: Any, declared: Literal["category", "numeric", "duration"] | None = None) -> None:
        self.cells, self.declared = cells, declared
        self.is_mixed = False
        self.is_utc = False  # whether its timestamps had a time zone, in place of which they are now in UTC
        self._known: dict[Hashable, Any] = {}

    @classmethod
    def of_arrow(cls, cells: Any) -> "Column":
        """From an array of any Arrow type, cast to one of the few types that the rest has to know."""
        import pyarrow as pa

        kind, types = cells.type, pa.types
        if types.is_dictionary(kind):
            return cls(cls.of_arrow(cells.cast(kind.value_type)).cells, "category")
        if types.is_duration(kind):
            return cls.of_durations(cells.to_numpy(zero_copy_only=False))
        if types.is_timestamp(kind):
            column = cls(cells.cast(pa.timestamp("us"), safe=False))
            column.is_utc = kind.tz is not None
            return column
        if types.is_date(kind):
            return cls(cells.cast("date32"))
        if types.is_time(kind):
            return cls(cells.cast(pa.time64("us"), safe=False))
        if types.is_floating(kind):
            return cls(cells.cast(pa.float64()))
        if "string" in (name := str(kind).split("[")[0].split("<")[0]) or "binary" in name:
            try:
                return cls(cells.cast(pa.large_string()))
            except pa.ArrowInvalid:  # bytes that are no text, such as hashes
                return cls.of([cell.hex() if cell else None for cell in cells.cast(pa.large_binary()).to_pylist()])
        plain = types.is_integer(kind) or types.is_boolean(kind) or "list" in name
        return cls(cells) if plain else cls.of(cells.to_pylist())

    @classmethod
    def of_numbers(cls, values: Any) -> "Column":
        """A view of a NumPy array of numbers."""
        import pyarrow as pa

        dtype = np.float64 if values.dtype.kind == "f" else values.dtype.newbyteorder("=")
        values = np.ascontiguousarray(values, dtype)
        return cls(pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)]))

    @classmethod
    def of_durations(cls, values: Any) -> "Column":
        return cls(cls.of_numbers(values / np.timedelta64(1, "s")).cells, "duration")

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Column":
        """From Python values. Those of mixed types are held as their text, and `distinct` has them as they were."""
        import pyarrow as pa

        types = set(map(type, values)) - {type(None)}
        if types in ({str}, {int}, {float}, {bool}, {int, float}, {date}, {list}, {np.ndarray}):
            try:
                column = cls(pa.array(values))
                if not column.is_list or column.is_number_list:
                    return column
            except (pa.ArrowException, OverflowError, UnicodeError, RecursionError):
                pass  # such as whole numbers beyond 64 bits
        # As keys, 1, 1.0 and True would be one value, and a list none at all.
        keys = [id(value) if is_nested(value) else repr(value) for value in values]
        found = dict(zip(keys, values, strict=True))
        code_of = dict(zip(found, range(len(found)), strict=True))
        codes = np.fromiter(map(code_of.__getitem__, keys), np.intp, len(keys))
        column = cls(pa.array(list(map(_as_text, found.values())), pa.string()).take(codes))
        column.is_mixed = True
        column.distinct = [None if is_null(value) else value for value in found.values()], codes
        return column

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> "Column":
        import pyarrow as pa

        if len({part.cells.type for part in parts}) > 1 or any(part.is_mixed for part in parts):
            column = cls.of([part.distinct[0][code] for part in parts for code in part.distinct[1].tolist()])
        else:
            chunks = [chunk for part in parts for chunk in getattr(part.cells, "chunks", [part.cells])]
            column = cls(pa.chunked_array(chunks, parts[0].cells.type))
        column.declared = parts[0].declared
        return column

    def take(self, rows: Ints) -> "Column":
        values, codes = self.distinct if self.is_mixed else ([], rows)
        column = Column.of([values[code] for code in codes[rows].tolist()]) if values else Column(self.cells.take(rows))
        column.declared = self.declared
        return column

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def is_text(self) -> bool:
        return str(self.cells.type) in ("string", "large_string")

    @cached_property
    def is_list(self) -> bool:
        return hasattr(self.cells.type, "value_type")

    @property
    def is_number_list(self) -> bool:
        return self.is_list and str(self.cells.type.value_type).startswith(("int", "uint", "float", "double"))

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = work()
        return cast(T, self._known[key])

    @cached_property
    def _coded(self) -> Any:
        coded = self.cells.dictionary_encode(null_encoding="encode")
        return coded.combine_chunks() if hasattr(coded, "chunks") else coded

    @cached_property
    def distinct(self) -> tuple[list[Any], Ints]:
        """The different values, and for each row the index of its own."""
        if self.is_list:
            return self.cells.to_pylist(), np.arange(len(self))
        return self._coded.dictionary.to_pylist(), self._coded.indices.to_numpy()

    def sample_of_distinct(self, size: int) -> tuple[list[Any], int]:
        """About `size` of the different values, and how many there are. A million ids never become Python objects."""
        if "distinct" in self.__dict__ or self.is_list:
            values = self.distinct[0]
            return values[:: max(1, len(values) // size)], len(values)
        values = self._coded.dictionary
        return values.take(np.arange(0, len(values), max(1, len(values) // size))).to_pylist(), len(values)

    @cached_property
    def probe(self) -> list[Any]:
        """A few cells from all along the column."""
        rows = np.arange(0, len(self), max(1, len(self) // _PROBE))
        if "distinct" in self.__dict__:
            values, codes = self.distinct
            return [values[code] for code in codes[rows].tolist()]
        if getattr(self.cells, "num_chunks", 1) > 1:  # take would join them first
            return [self.cells[row].as_py() for row in rows.tolist()]
        return cast(list[Any], self.cells.take(rows).to_pylist())

    def each(self, read: Callable[[Any], T]) -> list[T]:
        """`read` of each distinct value."""
        values, codes = self.distinct
        results: list[T] = []
        try:
            results.extend(map(read, values))
        except BadCell as cause:
            raise BadRow(int(np.argmax(codes == len(results))), cause) from None
        return results

    def holds(self, text: str) -> bool:
        """Whether any cell may hold this text. Searching the bytes takes far less time than any parsing."""
        parts = getattr(self.cells, "chunks", [self.cells]) if self.is_text else ()
        return self.once(text, lambda: any(text.encode() in bytes(part.buffers()[2] or b"") for part in parts))

    def count_leading_zeros(self) -> int:
        """How many cells are digits with a zero in front."""
        import pyarrow.compute as pc

        cells = pc.ascii_trim_whitespace(self.cells) if self.holds(" ") else self.cells
        cells = cells.filter(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1)))
        return int(pc.sum(pc.ascii_is_decimal(cells)).as_py() or 0)

    def needs_mark(self, mark: str, unit: str = _SIGN) -> bool:
        """Whether some cell is a number with this decimal mark and none with the other, as 0,5 is but 1,250 is not."""
        import pyarrow.compute as pc

        def among(cells: Any) -> bool:
            own, other = (
                pc.match_substring_regex(cells, rf"^\s*-?{unit} ?{NUMERAL[one]} ?{unit}\s*$")
                for one in (mark, "," if mark == "." else ".")
            )
            return bool(pc.any(pc.and_not(own, other)).as_py())

        return self.is_text and (among(self.cells[:_PROBE]) or (len(self) > _PROBE and among(self.cells)))

    def cast(self, target: Any, blanks: Collection[str], decimal: str = ".") -> Floats | None:
        """Arrow's own reading of every cell as a float or a timestamp, or None if some cell needs a closer look.

        This is only a short cut: where it answers, reading cell by cell gives the same.
        """
        import pyarrow as pa
        import pyarrow.compute as pc

        def tidy(text: Any) -> Any:
            text = pc.ascii_trim_whitespace(text)
            text = pc.if_else(pc.is_in(text, pa.array(list(blanks), text.type)), None, text)
            return text if decimal == "." else pc.replace_substring(text, ",", ".")

        def convert(cells: Any) -> Floats | None:
            try:
                # Arrow goes on past a bad cell, slowly, so a short trial comes first.
                if len(cells) > 10 * _PROBE:
                    cells[:_PROBE].cast(target, safe=False)
                converted = cells.cast(target, safe=False)
            except pa.ArrowException:
                return None
            if target != pa.float64():
                return cast(Floats, converted.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6)
            values: Floats = converted.to_numpy(zero_copy_only=False)
            # Arrow also reads "inf" and any spelling of "nan".
            odd = len(values) - np.count_nonzero(np.isfinite(values)) - converted.null_count
            return None if odd and (self.is_text or np.isinf(values).any()) else values

        if not self.is_text:
            suits = ("int", "uint", "double") if target == pa.float64() else ("timestamp", "date")
            return convert(self.cells) if str(self.cells.type).startswith(suits) else None
        if decimal == "," and self.holds("."):
            return None
        values = convert(self.cells) if decimal == "." else None
        if values is None and convert(tidy(self.cells[:_PROBE])) is not None:
            values = convert(tidy(self.cells))
        return values


def decimal_mark(columns: Iterable[Column], separator: str | None) -> str | None:
    """The mark that some number in the data needs and none rules out. It settles cells such as 1,250 and 1.100."""
    texts = [column for column in columns if column.is_text]
    commas = [column for column in texts if column.holds(",")]
    if separator == "," and not commas:
        return "."
    comma = any(column.needs_mark(",") for column in commas)
    point = any(column.holds(".") and column.needs_mark(".") for column in texts)
    return None if comma == point else "," if comma else "."


def is_nested(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, (str, bytes))


def _as_text(value: object) -> str | None:
    if isinstance(value, str):
        return storable(value)
    try:
        return None if is_null(value) else level_text(value)
    except BadCell:
        return storable(str(value.tolist() if isinstance(value, np.ndarray) else value))
