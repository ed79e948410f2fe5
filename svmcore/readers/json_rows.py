"""JSON Lines, or one JSON array of rows. NaN, which Python writes for a gap, is read as one."""

import json
import re
from collections.abc import Iterator
from typing import Any

from svmcore.data import Table
from svmcore.errors import InputError
from svmcore.readers.objects import from_rows
from svmcore.readers.request import Request
from svmcore.readers.streams import TextStream

_SPACE = re.compile(r"\s*")
_BETWEEN = re.compile(r"\s*(?:(,)\s*|\]\s*\Z)")
_ONE_LINE_OF_ROWS = re.compile(rb"\s*\[\s*[\[{].*\s*\Z")
_decode = json.JSONDecoder().raw_decode
# Python objects take about this many times the bytes of their JSON.
_GROWTH = 8


def read_json(text: TextStream, request: Request) -> Iterator[Table]:
    is_array = _is_array(text.peek())
    rows: list[Any] = []
    lines: list[int] = []
    size = count = 0
    for row, line, length in _elements(text) if is_array else _lines(text):
        if rows and request.batch_bytes and size * _GROWTH > request.batch_bytes:
            yield _table(rows, None if is_array else lines, count - len(rows), request)
            rows, lines, size = [], [], 0
        rows.append(row)
        lines.append(line)
        size, count = size + length, count + 1
        request.limits.check_shape(count, 0)
    if rows:
        yield _table(rows, None if is_array else lines, count - len(rows), request)


def _table(rows: list[Any], lines: list[int] | None, start: int, request: Request) -> Table:
    table = from_rows(rows, request.limits, lines, start, request.expected.width)
    table.dialect = request.dialect.found(format="json")
    return table


def _is_array(head: bytes) -> bool:
    """An array of rows is the file's only line, or spreads over several. Any other list is a row of JSON Lines."""
    head = head.lstrip()
    return head.startswith(b"[") and bool(
        _ONE_LINE_OF_ROWS.match(head) or not head[: head.find(b"\n")].rstrip().endswith(b"]") or _opens_more(head)
    )


def _opens_more(head: bytes) -> bool:
    first = head[: head.find(b"\n")]
    return first.startswith(b"[[") and first.count(b"[") > first.count(b"]")


def _lines(text: TextStream) -> Iterator[tuple[Any, int, int]]:
    number = 0
    while block := text.take():
        for line in block[:-1].split(b"\n"):
            number += 1
            try:
                if line and not line.isspace():
                    yield json.loads(line.decode()), number, len(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise InputError(f"line {number} is not one JSON value ({cause}): write one row a line") from None


def _elements(text: TextStream) -> Iterator[tuple[Any, int, int]]:
    """The array's rows one at a time, so that only its text is in memory, and of many lines only a block."""
    buffer, at, count = text.take().decode().lstrip()[1:], 0, 0
    while True:
        try:
            row, end = _decode(buffer, _SPACE.match(buffer, at).end())  # type: ignore[union-attr]
            if not (between := _BETWEEN.match(buffer, end)):
                raise json.JSONDecodeError("Expecting ',' or the closing ']'", buffer, _SPACE.match(buffer, end).end())  # type: ignore[union-attr]
        except (ValueError, RecursionError) as error:
            # Blocks end with a line, and no JSON token spans two, so a row that is merely cut fails at the very end.
            if getattr(error, "pos", 0) < len(buffer) or not (more := text.take()):
                cause = getattr(error, "msg", error)
                raise InputError(f"row {count} of the JSON array cannot be read ({cause}): correct it") from None
            buffer, at = buffer[at:] + more.decode(), 0
            continue
        yield row, 0, end - at
        at, count = between.end(), count + 1
        if not between[1]:
            if text.take().strip():
                raise InputError("the file goes on after its JSON array: keep one array, or write one row a line")
            return
