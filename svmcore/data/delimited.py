"""CSV, TSV and their kin. Every cell is read as text: what a column holds is decided later, or by the model."""

import csv
import io
import math
import re
from array import array
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from svmcore.data.cells import Notation, is_number, level_text, shown, trim
from svmcore.data.column import BadRow, Column
from svmcore.data.layout import NO_SEPARATOR, SEPARATORS, Hints, Layout, find_layout
from svmcore.data.limits import Limits
from svmcore.data.table import Table
from svmcore.errors import InputError

_HEAD_LINES = 100
_SMALL_BYTES = 8192  # below this, Arrow's cost for each column outweighs its speed
_ABSURD_WIDTH = 1_000_000  # more separators than any line of text holds, so not worth splitting
_CHUNK_CELLS = 20_000
_PATTERN_LINES = 2000
_NUMERAL = re.compile(r"-?\d[\d.,]*")
_BLANK_LINE = re.compile(rb"\n(?=\n)")
_TOTAL = re.compile(r"(grand |sub)?(totals?|summe|sum|gesamt|totale|totaal):?", re.IGNORECASE)
_SPACED_NUMBERS = re.compile(r" *(?:[-+.\deE?]+ +)+[^\s,;|:]+\s*")


def read_delimited(data: bytes, hints: Hints, limits: Limits) -> Table:
    """Read UTF-8 text whose lines end in a line feed."""
    csv.field_size_limit(2**31 - 1)
    head = list(islice(_lines(data), _HEAD_LINES))
    widest = max(line.count(separator) for line in head for separator in SEPARATORS) + 1
    if widest > _ABSURD_WIDTH:
        limits.check_shape(0, widest)
    filled = [line for line in head if not line.isspace()]
    if filled and all(map(_SPACED_NUMBERS.fullmatch, filled[1:] or filled)):
        data = b"\n".join(b"\t".join(line.split()) for line in data.removeprefix(b"#").split(b"\n"))
        head = list(islice(_lines(data), _HEAD_LINES))
    layout = find_layout(head, hints)
    limits.check_shape(0, layout.width)
    start = sum(len(line.encode()) for line in head[: layout.skipped])
    end = _end_of_rows(data, start, layout.separator)
    if start >= end:
        raise InputError("the file has a header but no rows: add some, or set header=false if that line is data")
    if layout.names and layout.width > 1:
        _refuse_repeated_header(data, head[layout.skipped - 1].encode(), start)
    columns, line_of = _read_regular(data, start, end, layout, limits) or _read_any(data[start:end], layout, limits)
    names = layout.names
    while len(columns) > 1 and _is_padding(columns[-1], names[len(columns) - 1] if names else None, head, layout):
        columns.pop()
    notes = [f"{layout.titles} line(s) above the table were read as its title"] if layout.titles else []
    if names is not None:
        names = [level_text(name) or f"Unnamed: {j}" for j, name in enumerate(names[: len(columns)])]
        if names == [str(j) for j in range(len(names))]:
            names = None
            notes.append(f"line {layout.skipped} was read as a header that numbers the columns")
    table = Table(columns, names, notes=notes, line_of=line_of)
    table.is_text, table.titles = True, layout.titles
    table.decimal = layout.decimal or _later_decimal_mark(columns) or hints.decimal
    _refuse_totals(table)
    return table


def _later_decimal_mark(columns: list[Column]) -> str | None:
    """The mark that some whole column needs, unless another column needs the other."""
    needed = [
        mark
        for mark, other in (",.", ".,")
        if any(_may_hold(column, mark) and _parses(column, mark) and not _parses(column, other) for column in columns)
    ]
    return needed[0] if len(needed) == 1 else None


def _may_hold(column: Column, mark: str) -> bool:
    """Searching a large column's bytes takes far less time than parsing it twice."""
    return not column.is_arrow or any(mark.encode() in part.buffers()[2].to_pybytes() for part in column.cells.chunks)


def _parses(column: Column, decimal: str) -> bool:
    try:
        return any(map(is_number, column.probe())) and column.numbers(Notation(decimal)) is not None
    except BadRow:
        return False


def _refuse_repeated_header(data: bytes, header: bytes, start: int) -> None:
    if (at := data.find(b"\n" + header, start)) >= 0:
        line = data.count(b"\n", 0, at) + 2
        raise InputError(f"line {line} repeats the header, as where files were joined: remove it")


def _lines(data: bytes) -> Iterator[str]:
    return map(bytes.decode, io.BytesIO(data))


def _end_of_rows(data: bytes, start: int, separator: str) -> int:
    """Where the rows end, before blank lines and the rows of bare separators that a spreadsheet pads with.

    One such row alone is no padding: it is how a last row with no values is written.
    """
    end, bare = len(data), []
    while end > start:
        line_start = max(start, data.rfind(b"\n", start, end) + 1)
        line = data[line_start:end]
        if line.strip(b" \t\r\x1a" + separator.encode()):
            break
        if separator.encode() in line:
            bare.append(end)
        end = line_start - 1
    return bare[0] if len(bare) == 1 else end


def _read_regular(
    data: bytes, start: int, end: int, layout: Layout, limits: Limits
) -> tuple[list[Column], Callable[[int], int]] | None:
    """The columns through Arrow, or None if the file has something that Arrow would read otherwise or not explain."""
    quoted = data.find(b'"', start, end) >= 0
    padded_quote = quoted and (data.find(f'{layout.separator} "'.encode(), start, end) >= 0 or b'\n "' in data)
    if end - start < _SMALL_BYTES or padded_quote:
        return None
    lines = data.count(b"\n", start, end) + 1
    if lines > limits.rows and not quoted and data.find(b"\n\n", start, end) < 0:
        limits.check_shape(lines, layout.width)
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    names = [str(j) for j in range(layout.width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[start:end]),
            arrow_csv.ReadOptions(column_names=names, block_size=1 << 22, use_threads=end - start > 1 << 22),
            arrow_csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=quoted, ignore_empty_lines=layout.width > 1
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and table.num_rows != lines and table.num_rows != lines - len(_BLANK_LINE.findall(data, start - 1, end)):
        return None
    limits.check_shape(table.num_rows, layout.width)
    columns = [Column(cells) for cells in table.columns]
    if table.num_rows == lines:
        return columns, lambda row: layout.skipped + 1 + row
    numbers = cache(lambda: array("q", (line for line, _ in _records(data[start:end], layout))))
    return columns, lambda row: numbers()[row]


def _read_any(body: bytes, layout: Layout, limits: Limits) -> tuple[list[Column], Callable[[int], int]]:
    records = _records(body, layout)
    numbers = array("q")
    chunks: list[Any] = []
    while batch := list(islice(records, 1 + _CHUNK_CELLS // layout.width)):
        lines, rows = zip(*batch, strict=True)
        numbers.extend(lines)
        limits.check_shape(len(numbers), layout.width)
        chunks.append(list(zip(*rows, strict=True)))
        if len(body) >= _SMALL_BYTES:
            import pyarrow as pa

            chunks[-1] = [pa.array(cells, pa.string()) for cells in chunks[-1]]
    if not chunks:
        raise InputError("the file has a header but no rows: add some")
    parts = chunks[0] if len(body) < _SMALL_BYTES else map(pa.chunked_array, zip(*chunks, strict=True))
    return [Column(cells) for cells in parts], numbers.__getitem__


def _records(body: bytes, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its first line. Blank lines are no rows, except in a file of one column."""
    consumed: list[str] = []

    def remembered() -> Iterator[str]:
        for text in _lines(body):
            consumed.append(text)
            yield text

    line, patterns = layout.skipped + 1, cache(lambda: _column_patterns(body, layout))
    for row in csv.reader(remembered(), delimiter=layout.separator, skipinitialspace=True):
        rows = [row] if len(consumed) == 1 else _untangled(row, consumed, line, layout, patterns())
        for offset, cells in enumerate(rows):
            if len(cells) == layout.width:
                yield line + offset, cells
            elif any(map(trim, cells)):
                raise InputError(
                    f"line {line + offset} has {len(cells)} cell(s) where the table has {layout.width}: "
                    f"{shown(consumed[offset].strip())}: correct or remove it, and quote cells that hold the separator"
                )
            elif layout.separator == NO_SEPARATOR:
                yield line + offset, [""]
        line += len(consumed)
        consumed.clear()


def _pattern(cell: str) -> str:
    return _NUMERAL.sub("0", trim(cell))


def _column_patterns(body: bytes, layout: Layout) -> dict[int, set[str]]:
    """For each column whose first cells are of a few patterns, such as numbers or labels, those patterns."""
    records = csv.reader(islice(_lines(body), _PATTERN_LINES), delimiter=layout.separator, skipinitialspace=True)
    rows = [row for row in records if len(row) == layout.width]
    found = (set(map(_pattern, cells)) for cells in zip(*rows, strict=True))
    return {j: patterns for j, patterns in enumerate(found) if len(patterns) <= max(2, len(rows) // 2)}


def _untangled(
    row: list[str], lines: list[str], first: int, layout: Layout, patterns: dict[int, set[str]]
) -> list[list[str]]:
    """The rows in a record of several lines: one if a cell has line breaks, else those that a stray quote swallowed."""
    separator, width = layout.separator, layout.width
    alone = []
    for line in filter(str.strip, lines):
        cells = next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True))
        alone.append(cells if len(cells) == width else line.rstrip("\r\n").split(separator))
    whole = all(len(cells) == width for cells in alone)
    try:
        next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        if whole:
            return alone
        raise InputError(f'line {first} opens a quote that is not closed: close it, or write the quote as ""') from None
    if not whole or len(row) != width:
        return alone if whole else [row]
    # Both readings are well formed. The lines are rows only if they look like rows outside the cell in question.
    telling = [j for j in patterns if "\n" not in row[j]]
    alike = sum(all(_pattern(cells[j]) in patterns[j] for j in telling) for cells in alone)
    return alone if telling and 2 * alike > len(alone) else [row]


def _is_padding(column: Column, name: str | None, head: list[str], layout: Layout) -> bool:
    """Whether a last column is only what a separator at the end of every line leaves."""
    if name or (name is None and not head[layout.skipped].rstrip("\r\n ").endswith(layout.separator)):
        return False
    # With no header, a few rows whose last value is empty look the same.
    return (name is not None or len(column) > 2) and not any(map(trim, column.distinct[0]))


def _refuse_totals(table: Table) -> None:
    last = table.total - 1
    labels = (trim(str(table.column(j).cells[last])) for j in range(min(table.width, 3)))
    if last < 2 or not any(map(_TOTAL.fullmatch, labels)):
        return
    for j in range(table.width):
        try:
            values = table.column(j).numbers(Notation(table.decimal or "."))
        except BadRow:
            continue
        total = sum(value for value in values[:-1].tolist() if not math.isnan(value))
        if total and math.isclose(total, values[-1], rel_tol=1e-3):
            raise InputError(f"{table.place(last)} holds the totals of the rows above it: remove it")
