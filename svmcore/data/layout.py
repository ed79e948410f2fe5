"""The layout of a delimited text file, told from its first lines: separator, titles, header and decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from svmcore.data.cells import COMMA, NO_NUMBER, POINT, folded, is_number, shown, trim
from svmcore.errors import InputError

# In order of preference: a file of decimal commas splits as evenly on its commas as on its semicolons.
SEPARATORS = "\t;|,"
NO_SEPARATOR = "\x1f"
_ANY_SEPARATOR = re.compile(f"[{SEPARATORS}]")
_ROWS = 30
_CELLS = 1000
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b")


@dataclass(frozen=True)
class Hints:
    """What the caller knows about a file beforehand."""

    header: bool | None = None
    names: frozenset[str] = frozenset()  # folded; a row that holds one of them is the header
    usually_named: bool = True  # settles a file whose first row looks like all the others
    decimal: str | None = None
    index_base: int | None = None
    width: int | None = None  # of the rows that the model takes
    levels: frozenset[str] = frozenset()  # a row that holds one of them is no header
    needed: frozenset[str] = frozenset()  # those of `names` that must be there, if not all


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    names: list[str] | None
    skipped: int  # lines before the first row of data
    titles: int  # lines with text above the table
    decimal: str | None  # None where the first rows leave it open


def find_layout(lines: Sequence[str], hints: Hints) -> Layout:
    remarks = _remarks(lines, hints)
    if remarks:
        layout = find_layout(lines[remarks:], hints)
        titles = sum(not line.isspace() for line in lines[:remarks])
        return replace(layout, skipped=layout.skipped + remarks, titles=layout.titles + titles)
    separator, width, rows, ends = _split(lines, hints)
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError("the file has no rows: check that the export finished")
    start = _table_start(rows, filled, width, hints)
    first, below = rows[start], _below(rows, start, width)
    header = hints.header
    if header is None and not hints.levels.isdisjoint(first):
        header = False
    if header is None:
        header = _is_named(first, hints) or _looks_like_header(first, below)
    if header is None:
        if _counts_up(first) or len(_over_values(first, below)) == 2:
            raise InputError(
                f"line {ends[start]} may be a header or a row of data, since it starts {shown(separator.join(first))}: "
                "set header=true or header=false"
            )
        header = hints.usually_named
    if header and not (len(first) == width - 1 and not any(row[-1] for row in below)):
        width = len(first)
    names = first + [""] * (width - len(first)) if header else None
    skipped = ends[start] if header else ends[start - 1] if start else 0
    decimal = "." if separator == "," else None
    if separator != "," or any('"' in line for line in lines):
        decimal = _decimal_mark(below if header else [first, *below]) or decimal
    return Layout(separator, width, names, skipped, filled.index(start), decimal)


def _remarks(lines: Sequence[str], hints: Hints) -> int:
    """The number of comments and unsplit lines above a header that has a known name, however many they are."""
    for i, line in enumerate(lines if hints.header is not False else ()):
        cells = _ANY_SEPARATOR.split(line.replace('"', ""))
        if len(cells) > 1 and _is_named(cells, hints):
            return i
        if (len(cells) > 1 and not line.startswith("#")) or _is_named(cells, hints):
            break
    return 0


def _split(lines: Sequence[str], hints: Hints) -> tuple[str, int, list[list[str]], list[int]]:
    """The separator that splits most lines alike, that width, the rows, and the line on which each ends."""
    sample = "".join(lines)
    best, most, parsed = NO_SEPARATOR, 0.0, None
    for separator in SEPARATORS:
        if separator in sample:
            width, share = _usual_width((candidate := _rows(lines, separator))[0])
            if width > 1 and share > most:
                best, most, parsed = separator, share, candidate
    rows, ends = parsed or _rows(lines, best)
    first = next((row for row in rows if any(row)), [])
    # A lone known name over cells that happen to hold commas is one column, unless a header follows it.
    if len(first) == 1 and _is_named(first, hints) and not any(len(row) > 1 and _is_named(row, hints) for row in rows):
        best = NO_SEPARATOR
        rows, ends = _rows(lines, best)
    return best, _usual_width(rows)[0], [list(map(trim, row)) for row in rows], ends


def _rows(lines: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends, cells = [], [], 0
    for row in islice(reader, _ROWS):
        rows.append(row)
        ends.append(reader.line_num)
        cells += len(row)
        if cells > _CELLS and len(rows) > 8:
            break
    return rows, ends


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest width and its share of the rows, not counting titles before the first row that splits."""
    widths = [len(row) for row in rows if any(row)]
    titles = next((i for i, width in enumerate(widths) if width > 1), 0)
    if not widths or 2 * titles > len(widths) + 2:
        return 1, 0.0
    width, count = Counter(widths[titles:]).most_common(1)[0]
    return (width, count / len(widths)) if 2 * count >= len(widths) - titles else (widths[titles], 0.01)


def _table_start(rows: list[list[str]], filled: list[int], width: int, hints: Hints) -> int:
    """The first row of the table: a header under thinner rows, else the first row that is no one-cell title."""
    fullest, candidates = 0, []
    for i in filled if hints.header is not False else ():
        count = sum(map(bool, rows[i]))
        apart = i > 0 and not any(rows[i - 1])
        if len(rows[i]) == width and (count > 1 or width == 1) and (count > fullest or apart):
            if _is_named(rows[i], hints) and not _recurs(rows[i], _below(rows, i, width)):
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


def _is_named(row: list[str], hints: Hints) -> bool:
    return bool(hints.names) and any(folded(cell) in hints.names for cell in row)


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


def _decimal_mark(rows: list[list[str]]) -> str | None:
    """The mark that some number needs and none rules out."""
    marked = {cell for row in rows for cell in row if "," in cell or "." in cell}
    comma = any(COMMA.parse(cell) is not None and POINT.parse(cell) is None for cell in marked if "," in cell)
    point = any(POINT.parse(cell) is not None and COMMA.parse(cell) is None for cell in marked)
    return None if comma == point else "," if comma else "."
