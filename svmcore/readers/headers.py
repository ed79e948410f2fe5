"""Where a table starts in a text file or a sheet: its titles and its header. And what trails it: padding and totals."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from svmcore.data import Column, Dialect, Table
from svmcore.data.cells import NO_NUMBER, folded, level_text, shown, trim
from svmcore.data.numerals import is_number, parse_number
from svmcore.errors import InputError
from svmcore.readers.request import Expected, Request

HEAD_ROWS = 30
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b|\d\d?:\d\d\b")
_TOTAL = re.compile(r"(grand |sub)?(totals?|summe|sum|gesamt|totale|totaal):?", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    width: int
    names: list[str] | None
    first_row: int  # of data, among the rows that were looked at
    titles: int  # the lines with text above the table
    padded: bool  # whether an empty last column is only what a separator at the end of each line leaves
    row_names: bool = False


def find_header(
    rows: list[list[str]], lines: Sequence[int], width: int, request: Request, row_names: bool = False
) -> Header:
    """From the first rows, the line of each, and their usual width. With `row_names`, a header may be a cell short."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError("the file has no rows: check that the export finished")
    # Where short files were joined the header stands twice, and the rows between are no title.
    start = rows.index(rows[_table_start(rows, filled, width, request, row_names)])
    first, below, titles = rows[start], _below(rows, start, width), filled.index(start)
    if row_names := row_names and request.dialect.header is not False and _has_row_names(rows, start, width):
        first = ["", *first]
    if not _is_header(first, below, lines[start], request):
        return Header(width, None, start, titles, padded=not first[-1] and width != request.expected.width)
    if request.expected.width is None:  # a model knows its own columns, and its levels may look like anything
        _refuse_several_rows(rows, lines, start, width, request.dialect.missing or ())
    if not (len(first) == width - 1 and not any(row[-1] for row in below)):
        width = len(first)
    names = first + [""] * (width - len(first))
    return Header(width, names, start + 1, titles, padded=not names[-1], row_names=row_names)


def finished_table(
    columns: list[Column],
    header: Header,
    dialect: Dialect,
    lines: Sequence[int],
    whole: bool = True,
    lenient: bool = False,
) -> Table:
    """A table of the rows under this header. With `whole`, they are all that the file has."""
    names = header.names
    # With no header, a few rows whose last value is empty look the same as padding.
    while header.padded and len(columns) > 1 and (not names[len(columns) - 1] if names else len(columns[0]) > 2):
        if any(map(level_text, columns[-1].distinct[0])):
            break
        columns = columns[:-1]
    notes = [f"{header.titles} line(s) above the table were read as its title"] if header.titles else []
    if header.row_names:
        notes.append("the header is one cell short, so the first column was read as the rows' names")
    if names is not None:
        names = [
            level_text(name.replace("\r", "\n")) or f"Unnamed: {j}" for j, name in enumerate(names[: len(columns)])
        ]
        if names == [str(j) for j in range(len(names))]:
            names = None
            notes.append(f"line {dialect.skipped_lines} was read as a header that numbers the columns")
    table = Table(columns, names, dialect=dialect, notes=notes, lines=lines)
    table.rejected = {} if lenient else None
    if whole:
        _refuse_totals(table)
    return table


def _is_header(first: list[str], below: list[list[str]], line: int, request: Request) -> bool:
    if request.dialect.header is not None:
        return request.dialect.header
    if not request.expected.levels.isdisjoint(first):
        return False
    if (found := is_named(first, request.expected) or _looks_like_header(first, below)) is not None:
        return found
    if _counts_up(first) or len(_over_values(first, below)) == 2:
        raise InputError(
            f"line {line} may be a header or a row of data, since it starts {shown(', '.join(first))}: "
            "set header=true or header=false"
        )
    return request.expected.header


def _has_row_names(rows: list[list[str]], i: int, width: int) -> bool:
    """Whether row i is a header that is one cell short because, as R writes it, each row below starts with its name."""
    first = rows[i]
    if len(first) != width - 1 or len(first) < 2 or not all(first) or any(map(_is_value, first)):
        return False
    below = [row for row in rows[i + 1 :] if any(row)]
    if not below or any(len(row) != width for row in below) or not any(row[-1] for row in below):
        return False
    names = [row[0] for row in below]
    return len(set(names)) == len(names)


def _refuse_several_rows(
    rows: list[list[str]], lines: Sequence[int], start: int, width: int, missing: Sequence[str]
) -> None:
    """A row of words over numbers right under the header, or a full row over a header whose names repeat."""
    header = [i for i in range(start + 1, min(start + 5, len(rows))) if _is_subheader(rows, i, width, missing)]
    names = [name for name in rows[start] if name]
    above = [i for i in range(start) if len(rows[i]) == width and 2 * sum(map(bool, rows[i])) > width]
    if (header and not any(any(map(_is_value, row)) for row in rows[start + 1 : header[-1] + 1])) or (
        above and len(set(names)) < len(names)
    ):
        raise InputError(
            f"lines {lines[min([*above, start])]} to {lines[max([start, *header])]} are a header of several rows: "
            "keep one row, with a different name for each column"
        )


def _is_subheader(rows: list[list[str]], i: int, width: int, missing: Sequence[str]) -> bool:
    row, below = ["" if cell in NO_NUMBER or cell in missing else cell for cell in rows[i]], _below(rows, i, width)
    worded = sum(map(bool, row)) > 1 and not any(map(_is_value, row))
    return worded and _over_values(row, below) == {False} and not _recurs(row, below[4:] or below)


def _refuse_totals(table: Table) -> None:
    last = table.total - 1
    labels = (trim(str(table.column(j).cells[last])) for j in range(min(table.width, 3)))
    if last < 2 or not any(map(_TOTAL.fullmatch, labels)):
        return
    for j in range(table.width):
        cells, codes = table.column(j).distinct
        numbers = [
            cell if isinstance(cell, (int, float)) else parse_number(level_text(cell), table.dialect.decimal or ".")
            for cell in cells
        ]
        *values, stated = (numbers[code] or 0.0 for code in codes.tolist())
        total = sum(values)
        if total and math.isclose(total, stated, rel_tol=1e-3):
            table.reject(last, f"{table.place(last)} holds the totals of the rows above it: remove it")


def _table_start(rows: list[list[str]], filled: list[int], width: int, request: Request, row_names: bool) -> int:
    """The first row of the table: a header under thinner rows, else the first row that is no one-cell title."""
    fullest, candidates = 0, []
    for i in filled if request.dialect.header is not False else ():
        count = sum(map(bool, rows[i]))
        apart = i > 0 and not any(rows[i - 1])
        if row_names and _has_row_names(rows, i, width) and is_named(rows[i], request.expected):
            return i
        if len(rows[i]) == width and (count > 1 or width == 1) and (count > fullest or apart):
            if is_named(rows[i], request.expected) and not _recurs(rows[i], _below(rows, i, width)):
                return i
            candidates.append(i)
        fullest = max(fullest, count)
    for i in candidates:
        row, below = rows[i], _below(rows, i, width)
        covers = all(row[j] or not any(other[j] for other in below) for j in range(1, width))
        if covers and _looks_like_header(row, below):
            return i
    return next((i for i in filled if not _is_title(rows, i, width)), filled[0])


def _is_title(rows: list[list[str]], i: int, width: int) -> bool:
    """Whether a row is one piece of text that cannot be the first cell of a row of data."""
    row = rows[i]
    if width == 1 or any(row[1:]) or is_number(row[0]):
        return False
    apart = i + 1 < len(rows) and not any(rows[i + 1])
    return len(row) == 1 or row[0] == "sep=" or apart or _over_values(row, _below(rows, i, width)) == {False}


def _below(rows: list[list[str]], start: int, width: int) -> list[list[str]]:
    return [row for row in rows[start + 1 :] if len(row) == width and any(row)]


def is_named(row: list[str], expected: Expected) -> bool:
    return bool(expected.names) and any(folded(cell) in expected.names for cell in row)


@lru_cache(maxsize=1024)
def _is_value(cell: str) -> bool:
    return is_number(cell) or _DATE.match(cell) is not None


def _over_values(row: list[str], below: list[list[str]]) -> set[bool]:
    """For the cells that stand over columns of numbers or dates: whether they are such values too."""
    found: set[bool] = set()
    for cell, cells in zip(row, zip(*below[:8], strict=True), strict=False):
        if cell not in NO_NUMBER and (own := _is_value(cell)) not in found:
            values = [_is_value(other) for other in cells if other not in NO_NUMBER]
            if 2 * sum(values) > len(values):
                found.add(own)
    return found


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    return any(cell and cell in cells for cell, cells in zip(row, zip(*below, strict=True), strict=False))


def _counts_up(row: list[str]) -> bool:
    """Whether the row starts 0, 1, 2, as the header that pandas writes for a frame with no names does."""
    numbered = [cell for cell in row if cell.isdigit()]
    return len(numbered) > 2 and numbered == row[: len(numbered)] == [str(j) for j in range(len(numbered))]


def _looks_like_header(row: list[str], below: list[list[str]]) -> bool | None:
    if below and _counts_up(row):
        fractions = (sum("." in cells[j] for cells in below) for j in range(3))
        return True if len(below) > 1 and 2 * max(fractions) > len(below) else None
    found = _over_values(row, below)
    if len(found) == 1:
        return found == {False}
    # Only the first column goes without a name, where pandas writes its index.
    gaps = ["0" if cell in NO_NUMBER and (j or cell) else "" for j, cell in enumerate(row)]
    is_data = not found and (any(map(_is_value, row)) or _over_values(gaps, below))
    return False if is_data or _recurs(row, below) else None
