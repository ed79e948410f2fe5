"""CSV, TSV and their kin, through Arrow. Every cell is read as text: what a column holds is for the schema to say."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from svmcore.data import Column, Table
from svmcore.data.cells import shown
from svmcore.data.column import decimal_mark
from svmcore.errors import InputError
from svmcore.readers.headers import finished_table
from svmcore.readers.quoting import NO_SEPARATOR, cells_of, respelt
from svmcore.readers.request import Request
from svmcore.readers.sniffing import sniff
from svmcore.readers.streams import TextStream

_BLOCK_BYTES = 1 << 20  # Arrow gives each thread one at a time


def read_delimited(text: TextStream, request: Request) -> Iterator[Table]:
    block = text.take()
    dialect, header = sniff(block, request)
    separator, line = dialect.separator or NO_SEPARATOR, dialect.skipped_lines + 1
    above = re.match(rb"(?:(.*\n)){0,%d}" % dialect.skipped_lines, block)
    assert above
    repeated = above[1] if header.names and header.width > 1 else None
    block, first = block[above.end() :], True
    del above
    while True:
        last, end = text.at_end, _end_of_rows(block, separator, text.at_end)
        if end:
            rows = block if end == len(block) else block[:end]
            if repeated and (at := 0 if rows.startswith(repeated) else rows.find(b"\n" + repeated) + 1 or -1) >= 0:
                again = line + rows.count(b"\n", 0, at)
                raise InputError(f"line {again} repeats the header, as where files were joined: remove it")
            count = rows.count(b"\n")
            if count > request.limits.rows and b'"' not in rows and b"\n\n" not in rows:
                request.limits.check_shape(count, header.width)
            if cells := _regular(rows, count, separator, header.width):
                lines: Sequence[int] = range(line, line + count)
            else:
                cells, lines, end = _irregular(rows, line, separator, header.width, last)
                count = rows.count(b"\n", 0, end)
            if len(lines):
                columns = [Column(own) for own in cells]
                if first and dialect.decimal is None:
                    dialect = dialect.found(decimal=decimal_mark(columns, dialect.separator))
                yield finished_table(columns, header, dialect, lines, first, last)
                first = False
            line += count
        if last:
            break
        block = block[end:] + text.take()
    if first:
        raise InputError("the file has a header but no rows: add some, or set header=false if that line is data")


def _end_of_rows(block: bytes, separator: str, last: bool) -> int:
    """Where the rows end, before blank lines and the rows of bare separators that a spreadsheet pads with.

    One such row alone at the end is no padding: it is how a last row with no values is written.
    """
    padding = b" \t\n\x1a" + separator.encode()
    tail = block[-4096:].rstrip(padding)
    filled = len(block) - min(len(block), 4096) + len(tail) if tail else len(block.rstrip(padding))
    end = block.find(b"\n", filled) + 1 if filled else 0
    bare = (
        [line for line in block[end:].split(b"\n") if separator.encode() in line] if last and separator != " " else []
    )
    return block.find(b"\n", block.find(separator.encode(), end)) + 1 if len(bare) == 1 else end


def _regular(rows: bytes, count: int, separator: str, width: int) -> list[Any] | None:
    """The columns if Arrow finds a row in every line as it stands, and there is no padded or unclosed quote."""
    if separator == " ":
        return None
    if b'"' in rows:
        last_line = rows[rows.rfind(b"\n", 0, -1) + 1 :]
        if f'{separator} "'.encode() in rows or b'\n "' in rows or rows[:2] == b' "' or last_line.count(b'"') % 2:
            return None
    try:
        table = _parse(rows, separator, width)
    except pa.ArrowInvalid:
        return None
    return list(table.columns) if table.num_rows == count else None


def _irregular(rows: bytes, line: int, separator: str, width: int, last: bool) -> tuple[list[Any], Any, int]:
    """The columns, the line of each row, and how many bytes they took. Blank lines are rows only in a lone column."""
    regular, used = respelt(rows, separator, width, last)
    records, mark = regular.split(b"\n")[:-1], "\t" if separator == " " else separator
    heights = np.array([1 + record.count(b"\r") for record in records] if b"\r" in regular else [1] * len(records))
    numbers, padding = line + heights.cumsum() - heights, b" \t" + mark.encode()
    kept = [
        i
        for i, record in enumerate(records)
        if width == 1 or record.strip(padding) or record.count(mark.encode()) == width - 1
    ]
    if not kept:
        return [], [], used
    try:
        table = _parse(b"".join([records[i] + b"\n" for i in kept]), mark, width)
    except pa.ArrowInvalid as error:
        for i in kept:
            if (found := len(cells_of(records[i], mark))) != width:
                raise _ragged(int(numbers[i]), rows.split(b"\n")[numbers[i] - line], found, width, mark) from None
        raise InputError(f"the rows from line {line} cannot be read ({error!s:.200}): save them as CSV") from None
    broken = b"\r" in regular
    return [pc.replace_substring(own, "\r", "\n") if broken else own for own in table.columns], numbers[kept], used


def _ragged(number: int, line: bytes, found: int, width: int, separator: str) -> InputError:
    if line.count(b'"') % 2 and re.search(rb'(?:^|%s) *"' % re.escape(separator.encode()), line):
        return InputError(f'line {number} opens a quote that is not closed: close it, or write the quote as ""')
    return InputError(
        f"line {number} has {found} cell(s) where the table has {width}: {shown(line.decode().strip())}: "
        "correct or remove it, and quote cells that hold the separator"
    )


def _parse(rows: bytes, separator: str, width: int) -> Any:
    names = [str(j) for j in range(width)]
    # A row must not span more than two of Arrow's blocks.
    size = max(_BLOCK_BYTES, 64 * width, len(rows) // 16)

    def read(size: int) -> Any:
        return csv.read_csv(
            pa.BufferReader(rows),
            csv.ReadOptions(column_names=names, block_size=min(size, 2**31 - 1), use_threads=len(rows) > size),
            csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in rows, ignore_empty_lines=width > 1),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    try:
        return read(size)
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error):
            raise
        return read(len(rows))
