"""The dialect of a delimited text file, told once from its first lines."""

import re
from collections import Counter
from dataclasses import replace
from itertools import accumulate

from svmcore.data import Dialect
from svmcore.data.cells import NO_NUMBER, trim
from svmcore.data.numerals import is_number
from svmcore.readers.headers import HEAD_ROWS, Header, find_header, is_named
from svmcore.readers.quoting import NO_SEPARATOR, cells_of, respelt
from svmcore.readers.request import Request

# In order of preference: a file of decimal commas splits as evenly on its commas as on its semicolons.
_SEPARATORS = "\t;|,"
_ANY_SEPARATOR = re.compile(f"[{_SEPARATORS}]")
_ALIGNED_NUMBERS = re.compile(rb"\d {2,}[-+.\d]+ {2,}[-+.\d]")
_HEAD = re.compile(rb"(?:.*\n){0,100}")
_ABSURD_WIDTH = 1_000_000  # more separators than any line of text holds, so not worth splitting
_ENOUGH_CELLS = 1000

Rows = list[list[str]]


def sniff(text: bytes, request: Request) -> tuple[Dialect, Header]:
    head = next(_HEAD.finditer(text))[0]
    if len(head) > _ABSURD_WIDTH:
        widest = max(line.count(mark) for line in head.split(b"\n") for mark in _SEPARATORS.encode()) + 1
        request.limits.check_shape(0, widest if widest > _ABSURD_WIDTH else 0)
    lines = head.splitlines(keepends=True)
    remarks = _remarks(lines, request)
    head = b"".join(lines[remarks:])
    separator, rows, starts = _split(head, request)
    width = _usual_width(rows)[0]
    # Rows with a cell too many are more often split at a decimal comma than named, unless they are quoted as R does.
    row_names = separator != "," or head.startswith(b'"')
    numbers = [remarks + 1 + n for n in starts]
    header = find_header([list(map(trim, row)) for row in rows], numbers, width, request, row_names)
    header = replace(header, titles=header.titles + sum(not line.isspace() for line in lines[:remarks]))
    request.limits.check_shape(0, header.width)
    dialect = request.dialect.found(
        format="csv",
        separator=None if separator == NO_SEPARATOR else separator,
        header=header.names is not None,
        skipped_lines=remarks + starts[header.first_row],
    )
    return dialect, header


def _remarks(lines: list[bytes], request: Request) -> int:
    """The number of comments and unsplit lines above a header that has a known name, however many they are."""
    for i, line in enumerate(lines if request.dialect.header is not False and request.expected.names else ()):
        cells = _ANY_SEPARATOR.split(line.decode().replace('"', ""))
        if len(cells) > 1 and is_named(cells, request.expected):
            return i
        if (len(cells) > 1 and not line.startswith(b"#")) or is_named(cells, request.expected):
            break
    return 0


def _split(head: bytes, request: Request) -> tuple[str, Rows, list[int]]:
    """The separator that splits most lines alike, the rows, and how many lines lie before each row and after all."""
    if given := request.dialect.separator:
        return given, *_rows(head, given)
    best, most, parsed = NO_SEPARATOR, 0.0, None
    for separator in _SEPARATORS:
        if separator.encode() in head:
            width, share = _usual_width((candidate := _rows(head, separator))[0])
            if width > 1 and share > most:
                best, most, parsed = separator, share, candidate
    rows, starts = parsed or _rows(head, best)
    first = next((row for row in rows if any(row)), [])
    # A lone known name over cells that happen to hold commas is one column, unless a header follows it.
    if len(first) == 1 and is_named(first, request.expected):
        if not any(len(row) > 1 and is_named(row, request.expected) for row in rows):
            return NO_SEPARATOR, *_rows(head, NO_SEPARATOR)
    elif (best == NO_SEPARATOR and b" " in head) or (best == "\t" and _ALIGNED_NUMBERS.search(head)):
        aligned = _rows(head.removeprefix(b"#"), " ")
        if _is_aligned(aligned[0], rows, best, request):
            return " ", *aligned
    return best, rows, starts


def _is_aligned(aligned: Rows, rows: Rows, separator: str, request: Request) -> bool:
    """Whether spaces set the columns apart: every line then has as many cells, and more columns are numbers."""
    first, *below = [row for row in aligned if any(row)] or [[]]
    width = len((below or [first])[-1])
    if width < 2 or any(len(row) != width for row in below):
        return False
    gain = _numeric_columns(below or [first]) - _numeric_columns([row for row in rows[1:] if any(row)] or rows)
    # One number in each line may also be one column of cells like "5 kg".
    return gain >= 2 or (
        gain == 1 and separator == NO_SEPARATOR and len(first) == width and request.expected.width != 1
    )


def _numeric_columns(rows: Rows) -> int:
    columns = (set(map(trim, cells)) - NO_NUMBER for cells in zip(*rows, strict=False))
    return sum(bool(cells) and all(map(is_number, cells)) for cells in columns)


def _rows(head: bytes, separator: str) -> tuple[Rows, list[int]]:
    plain = b'"' not in head and separator != " "
    lines = (head if plain else respelt(head, separator)[0]).split(b"\n")[:-1][:HEAD_ROWS]
    rows, cells = [], 0
    for line in lines:
        rows.append(cells_of(line, separator))
        cells += len(rows[-1])
        if cells > _ENOUGH_CELLS and len(rows) > 12:
            break
    return rows, list(accumulate((1 + line.count(b"\r") for line in lines[: len(rows)]), initial=0))


def _usual_width(rows: Rows) -> tuple[int, float]:
    """The commonest width and its share of the rows, not counting titles before the first row that splits."""
    widths = [len(row) for row in rows if any(map(trim, row))]
    titles = next((i for i, width in enumerate(widths) if width > 1), 0)
    if not widths or 2 * titles > len(widths) + 2:
        return 1, 0.0
    width, count = Counter(widths[titles:]).most_common(1)[0]
    return (width, count / len(widths)) if 2 * count >= len(widths) - titles else (widths[titles], 0.01)
