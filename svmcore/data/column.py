"""One column as it was read, before anything is known of its kind."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from svmcore.arrays import Floats
from svmcore.data.cells import NO_NUMBER, BadCell, Ints, Notation, level_text

T = TypeVar("T")
_PROBE = 200


class BadRow(Exception):
    """A BadCell together with its place in the column."""

    def __init__(self, row: int, cause: BadCell) -> None:
        super().__init__(str(cause))
        self.row = row


class Column:
    """Cells held as a numeric array, a list of Python values, or an Arrow array of text.

    Whatever is worked out from them is kept, so that the folds of a table never parse anything again.
    """

    def __init__(self, cells: Any) -> None:
        self.cells = cells
        self.categorical = False  # whether its frame says so
        self.is_array = isinstance(cells, np.ndarray)
        self.is_arrow = not self.is_array and not isinstance(cells, (list, tuple))
        self._known: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.cells)

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = work()
        return cast(T, self._known[key])

    @cached_property
    def distinct(self) -> tuple[list[Any], Ints]:
        """The different values, and for each row the index of its own."""
        if self.is_array:
            values, codes = np.unique(self.cells, return_inverse=True)
            return values.tolist(), codes
        if self.is_arrow:
            coded = self.cells.dictionary_encode().combine_chunks()
            return coded.dictionary.to_pylist(), coded.indices.to_numpy()
        # As keys, 1, 1.0 and True would be one value, and a list none at all.
        plain = set(map(type, self.cells)) <= {str, type(None)}
        keys = self.cells if plain else list(map(repr, self.cells))
        found = dict(zip(keys, self.cells, strict=True))
        index = dict(zip(found, range(len(found)), strict=True))
        return list(found.values()), np.fromiter(map(index.__getitem__, keys), np.intp, len(keys))

    @cached_property
    def levels(self) -> list[str]:
        """The name of each distinct value."""
        return self.each(level_text)

    def probe(self) -> list[Any]:
        """A few cells from all along the column."""
        rows = range(0, len(self), max(1, len(self) // _PROBE))
        return (
            cast(list[Any], self.cells.take(np.array(rows)).to_pylist())
            if self.is_arrow
            else [self.cells[i] for i in rows]
        )

    def each(self, read: Callable[[Any], T]) -> list[T]:
        """`read` of each distinct value."""
        values, codes = self.distinct
        results: list[T] = []
        try:
            results.extend(map(read, values))
        except BadCell as cause:
            raise BadRow(int(np.argmax(codes == len(results))), cause) from None
        return results

    def numbers(self, notation: Notation) -> Floats:
        """Each row's finite value, or NaN where it has none."""
        plain = self.plain_numbers(notation.decimal)
        if plain is not None:
            return plain
        return self.once(notation, lambda: np.array(self.each(notation.number), np.float64)[self.distinct[1]])

    def plain_numbers(self, decimal: str) -> Floats | None:
        """The same in bulk, or None if any cell needs a closer look."""
        return self.once(decimal, lambda: self._convert(decimal))

    def _convert(self, decimal: str) -> Floats | None:
        values: Floats | None = None
        if self.is_array:
            values = self.cells.astype(np.float64, copy=False)
        elif self.is_arrow:
            values = _cast_text(self.cells, decimal)
        else:
            types = set(map(type, self.cells))
            # Python's float() also reads "1_0" and the digits of other scripts.
            text = "".join(self.cells) if types == {str} and decimal == "." else "_"
            if types <= {float, int, type(None)} or (text.isascii() and "_" not in text):
                try:
                    values = np.array(self.cells, np.float64)
                except (ValueError, OverflowError):
                    return None
        return None if values is None or np.isinf(values).any() else values


def _cast_text(cells: Any, decimal: str) -> Floats | None:
    import pyarrow as pa
    import pyarrow.compute as pc

    def tidy(text: Any) -> Any:
        text = pc.ascii_trim_whitespace(text)
        text = pc.if_else(pc.is_in(text, pa.array(NO_NUMBER, text.type)), None, text)
        # Thousands points are spoilt on purpose: they take the closer look.
        return text if decimal == "." else pc.replace_substring(pc.replace_substring(text, ".", "x"), ",", ".")

    def convert(text: Any) -> Floats | None:
        try:
            # A cast goes on past a bad cell, slowly, so a short one comes first.
            if len(text) > 10 * _PROBE:
                text[:_PROBE].cast(pa.float64())
            return cast(Floats, text.cast(pa.float64()).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            return None

    values = convert(cells) if decimal == "." else None
    if values is None and convert(tidy(cells[:_PROBE])) is not None:
        values = convert(tidy(cells))
    return values
