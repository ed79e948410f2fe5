"""CSV, TSV and their kin, through Arrow. Every cell is read as text: what a column holds is for the schema to say."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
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
from svmcore.readers.lenient import Unread, check_blanks, repeated_header, set_lines_aside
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
    start, first = above.end(), True
    del above
    while True:
        # The rows are block[start:end]. A block may be the whole file, so it is not copied to cut them out.
        last, end = text.at_end, _end_of_rows(block, start, separator, text.at_end)
        if end > start:
            unread: dict[int, Unread] = {}
            refuse = unread.__setitem__ if request.lenient else _raise
            for number in _lines_that_are(repeated, block, start, end, line) if repeated else ():
                refuse(number, repeated_header(number, (repeated or b"").decode().rstrip("\n")))
            count, quoted = block.count(b"\n", start, end), block.find(b'"', start, end) >= 0
            if count > request.limits.rows and not quoted and block.find(b"\n\n", start, end) < 0:
                request.limits.check_shape(count, header.width)
            lines: Sequence[int] = range(line, line + count)
            if not (cells := _regular(block, start, end, count, separator, header.width)):
                cells, lines, used = _irregular(block[start:end], line, separator, header.width, last, refuse)
                end, count = start + used, block.count(b"\n", start, start + used)
            if len(lines):
                columns = [Column(own) for own in cells]
                if first and dialect.decimal is None:
                    bare_commas = separator == "," and not quoted
                    dialect = dialect.found(decimal="." if bare_commas else decimal_mark(columns, dialect.separator))
                table = finished_table(columns, header, dialect, lines, first and last, request.lenient)
                set_lines_aside(table, unread)
                if first and not table.named and table.width < header.width == request.expected.ambiguous_width:
                    raise InputError(
                        "each line ends in a separator, which may be padding, or an empty last column after the "
                        "target: add a header, or remove the target or the separators"
                    )
                header, first = replace(header, padded=table.width < header.width), False
                yield table
            line += count
        if last:
            break
        block, start = block[end:] + text.take(), 0
    if first:
        raise InputError("the file has a header but no rows: add some, or set header=false if that line is data")


def _raise(_: int, fault: Unread) -> None:
    raise InputError(fault.reason) from None


def _lines_that_are(text: bytes, block: bytes, start: int, end: int, line: int) -> Iterator[int]:
    while (at := _line_start(block, text, start, end)) >= 0 and at < end:
        line += block.count(b"\n", start, at)
        yield line
        start, line = at + len(text), line + 1


def _line_start(block: bytes, line: bytes, start: int, end: int) -> int:
    return start if block.startswith(line, start) else block.find(b"\n" + line, start, end) + 1 or -1


def _end_of_rows(block: bytes, start: int, separator: str, last: bool) -> int:
    """Where the rows end, before blank lines and the rows of bare separators that a spreadsheet pads with.

    One such row alone at the end is no padding: it is how a last row with no values is written.
    """
    padding = b" \t\n\x1a" + separator.encode()
    tail = block[-4096:].rstrip(padding)
    filled = len(block) - min(len(block), 4096) + len(tail) if tail else len(block.rstrip(padding))
    end = block.find(b"\n", filled) + 1 if filled > start else start
    bare = (
        [line for line in block[end:].split(b"\n") if separator.encode() in line] if last and separator != " " else []
    )
    return block.find(b"\n", block.find(separator.encode(), end)) + 1 if len(bare) == 1 else end


def _regular(block: bytes, start: int, end: int, count: int, separator: str, width: int) -> list[Any] | None:
    """The columns if Arrow finds a row in every line as it stands, and there is no padded or unclosed quote."""
    if separator == " ":
        return None
    if quoted := block.find(b'"', start, end) >= 0:
        padded = block.find(f'{separator} "'.encode(), start, end) >= 0 or _line_start(block, b' "', start, end) >= 0
        if padded or block.count(b'"', block.rfind(b"\n", 0, end - 1) + 1, end) % 2:
            return None
    try:
        table = _parse(memoryview(block)[start:end], separator, width, quoted)
    except pa.ArrowInvalid:
        return None
    return list(table.columns) if table.num_rows == count else None


def _irregular(
    rows: bytes, line: int, separator: str, width: int, last: bool, refuse: Callable[[int, Unread], None]
) -> tuple[list[Any], Any, int]:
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

    def parsed() -> Any:
        return _parse(b"".join([records[i] + b"\n" for i in kept]), mark, width, quoted=True)

    try:
        table = parsed()
    except pa.ArrowInvalid:
        texts, blank, count = rows.split(b"\n"), mark.encode() * (width - 1), 0
        byte = mark.encode()
        for i in [i for i in kept if records[i].count(byte) != width - 1 or b'"' in records[i]]:
            if (found := len(cells_of(records[i], mark))) != width:
                number = int(numbers[i])
                own = texts[number - line : number - line + heights[i]]
                refuse(number, Unread(_ragged(number, own[0], found, width, mark), b"\n".join(own).decode()))
                records[i] = blank
                check_blanks(count := count + 1, width)
        try:
            table = parsed()
        except pa.ArrowInvalid as error:
            raise InputError(f"the rows from line {line} cannot be read ({error!s:.200}): save them as CSV") from None
    broken = b"\r" in regular
    return [pc.replace_substring(own, "\r", "\n") if broken else own for own in table.columns], numbers[kept], used


def _ragged(number: int, line: bytes, found: int, width: int, separator: str) -> str:
    if line.count(b'"') % 2 and re.search(rb'(?:^|%s) *"' % re.escape(separator.encode()), line):
        return f'line {number} opens a quote that is not closed: close it, or write the quote as ""'
    return (
        f"line {number} has {found} cell(s) where the table has {width}: {shown(line.decode().strip())}: "
        "correct or remove it, and quote cells that hold the separator"
    )


def _parse(rows: bytes | memoryview, separator: str, width: int, quoted: bool) -> Any:
    names = [str(j) for j in range(width)]
    # A row must not span more than two of Arrow's blocks.
    size = max(_BLOCK_BYTES, 64 * width, len(rows) // 16)

    def read(size: int) -> Any:
        return csv.read_csv(
            pa.BufferReader(rows),
            csv.ReadOptions(column_names=names, block_size=min(size, 2**31 - 1), use_threads=len(rows) > size),
            csv.ParseOptions(delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=width > 1),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    try:
        return read(size)
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error):
            raise
        return read(len(rows))
