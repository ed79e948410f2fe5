"""Rows that cannot be read at all, for a caller that sets bad rows aside. A blank row keeps the place of each."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from svmcore.data import Table
from svmcore.data.cells import folded, listed, shown
from svmcore.errors import InputError, LimitError
from svmcore.readers.objects import check_sparse_row, from_rows, is_lone_text, is_sparse_row, not_a_row
from svmcore.readers.request import Request

# Blank rows cost memory that their own bytes do not account for. No batch of real rows has this many cells.
_MOST_BLANK_CELLS = 1 << 24


@dataclass(frozen=True, slots=True)
class Unread:
    reason: str
    text: str


def repeated_header(line: int, text: str) -> Unread:
    return Unread(f"line {line} repeats the header, as where files were joined: remove it", text)


def check_blanks(count: int, width: int) -> None:
    if count * width > _MOST_BLANK_CELLS:
        raise LimitError(
            f"{count:,} rows close together have next to none of the {width:,} cells of a row, which is too many to "
            "set aside: check that this is the right data, and its separator"
        )


def set_aside(table: Table, unread: Iterable[tuple[int, Unread]]) -> None:
    """Mark rows, given by their place in the table."""
    for row, fault in unread:
        table.rejected = table.rejected or {}
        table.rejected[row], table.unread[row] = fault.reason, fault.text


def set_lines_aside(table: Table, unread: Mapping[int, Unread]) -> None:
    """Mark the rows that start on these lines."""
    if not unread:
        return
    rows = np.flatnonzero(np.isin(table.numbers, list(unread)))
    set_aside(table, zip(rows.tolist(), map(unread.__getitem__, table.numbers[rows].tolist()), strict=True))


def evened(
    rows: Sequence[Any], request: Request, start: int = 0, whole_rows: bool = False
) -> tuple[list[Any], dict[int, Unread]]:
    """JSON rows of one form, which is the commonest among them, and those that were replaced to make them so.

    With `whole_rows`, an object must have every column that the model needs, as in a request.
    """
    expected, forms = request.expected, [_form(row) for row in rows]
    usual = next((form for form, _ in Counter(forms).most_common() if form), "object" if expected.header else "list")
    width = expected.width or 1
    if usual == "text" and len(expected.needed) != 1 and width != 1:
        usual = next((form for form in forms if form not in ("", "text")), "list")
    lengths = Counter(len(row) for row, form in zip(rows, forms, strict=True) if form == "list")
    # A file's rows may hold the target too.
    width += not whole_rows and lengths[width + 1] > lengths[width]

    @cache
    def absent(names: tuple[Any, ...]) -> str:
        return listed([shown(name) for name in sorted(expected.needed - {folded(str(name)) for name in names})])

    def check(i: int, row: Any) -> None:
        if _form(row) != usual:
            raise not_a_row(i, row)
        if usual == "list" and len(row) != width:
            raise InputError(f"row {i} has {len(row)} values, but the model takes {width:,}")
        if usual == "sparse":
            check_sparse_row(i, row, size, size or expected.width or request.limits.sparse_columns)
            if any(value != value for value in row["values"]):
                raise InputError(f"row {i}: a sparse row has no empty cells, so give a value or leave the entry out")
        if usual == "object" and whole_rows and (names := absent(tuple(row))):
            raise InputError(f"row {i} has no column {names}: correct the name, or send null for an unknown value")

    size = next((row.get("size") for row, form in zip(rows, forms, strict=True) if form == "sparse"), None)
    size = size if type(size) is int and size > 0 else None
    blanks: dict[str, Any] = {
        "object": dict.fromkeys(expected.needed) if usual == "object" else None,
        "list": [None] * width,
        "sparse": {"indices": [], "values": []} | ({"size": size} if size else {}),
        "text": None,
    }
    even, unread = list(rows), {}
    for at, row in enumerate(rows):
        try:
            if isinstance(row, Unread):
                unread[at] = row
            else:
                check(start + at, row)
        except InputError as error:
            unread[at] = Unread(str(error), json.dumps(row, ensure_ascii=False, default=str))
    check_blanks(len(unread), 0 if usual == "sparse" else width)
    # A good row's names are spelt as the others' are, and a second spelling would be a second column.
    good = next((row for at, row in enumerate(rows) if at not in unread), None)
    for at in unread:
        even[at] = {} if usual == "object" and good else blanks[usual]
    return even, unread


def from_any_rows(rows: Sequence[Any], request: Request) -> Table:
    """As `from_rows`, for a request's rows."""
    even, unread = evened(rows, request, whole_rows=True)
    table = from_rows(even, request.limits, width=request.expected.width)
    set_aside(table, unread.items())
    return table


def _form(row: object) -> str:
    if isinstance(row, Mapping):
        return "sparse" if is_sparse_row(row) else "object"
    return "list" if isinstance(row, (list, tuple, np.ndarray)) else "text" if is_lone_text(row) else ""
