"""JSON Lines, or one JSON array of rows. NaN, which Python writes for a gap, is read as one."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from svmcore.data import Table
from svmcore.data.cells import folded, listed, shown, storable
from svmcore.errors import InputError
from svmcore.readers.lenient import Unread, evened, set_aside
from svmcore.readers.objects import from_rows, is_sparse_row
from svmcore.readers.request import Request
from svmcore.readers.streams import TextStream

_SPACE = re.compile(r"\s*")
_BETWEEN = re.compile(r"\s*(?:(,)\s*|\]\s*\Z)")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_decode = json.JSONDecoder().raw_decode
# Python objects take about this many times the bytes of their JSON.
_GROWTH = 8


def read_json(text: TextStream, request: Request) -> Iterator[Table]:
    is_array = _is_array(text.peek())
    rows: list[Any] = []
    lines: list[int] = []
    size, count, absent = 0, 0, set(request.expected.needed or request.expected.names)

    def table(whole: bool) -> Table:
        unread: dict[int, Unread] = {}
        if request.lenient:
            rows[:], unread = evened(rows, request, count - len(rows))
        # A key that the rows of one batch all lack is an empty cell like any other, if it turns up in another.
        if isinstance(rows[0], dict) and not whole and not is_sparse_row(rows[0]):
            present = set(map(folded, set(chain.from_iterable(row for row in rows if isinstance(row, dict)))))
            rows[0] |= dict.fromkeys((request.expected.needed or request.expected.names) - present)
            absent.difference_update(present)
        else:
            absent.clear()
        made = from_rows(rows, request.limits, None if is_array else lines, count - len(rows), request.expected.width)
        made.dialect = request.dialect.found(format="json")
        set_aside(made, unread.items())
        return made

    for row, line, length in _elements(text) if is_array else _lines(text, request.lenient):
        if rows and request.batch_bytes and size * _GROWTH > request.batch_bytes:
            yield table(whole=False)
            rows, lines, size = [], [], 0
        rows.append(row)
        lines.append(line)
        size, count = size + length, count + 1
        request.limits.check_shape(count, 0)
    last = table(whole=count == len(rows))
    if absent:
        raise InputError(f"no row has the column {listed([shown(name) for name in sorted(absent)])}: correct the names")
    yield last


def has_row_on_second_line(head: bytes, request: Request) -> bool:
    """Whether this is JSON Lines for the model whatever its first line is, as where a file was cut by bytes."""
    second = re.match(rb".*\n(\{.*)", head)
    try:
        names = set(map(folded, json.loads(second[1]))) if second else set()
    except (ValueError, RecursionError):
        return False
    return bool(request.expected.needed) and request.expected.needed <= names


def _is_array(head: bytes) -> bool:
    """An array of rows is the file's only line, or spreads over several. Any other list is a row of JSON Lines."""
    first, _, rest = head.lstrip().partition(b"\n")
    if not first.startswith(b"["):
        return False
    of_rows = first[1:].lstrip()[:1] in (b"[", b"{")
    return not first.rstrip().endswith(b"]") or (
        of_rows and (not rest.strip() or first.count(b"[") > first.count(b"]"))
    )


def _as_unicode(row: Any, source: str) -> Any:
    """Half of an emoji, left where text was cut short, could not be written back in a kept cell or a reject."""
    return json.loads(storable(json.dumps(row, ensure_ascii=False))) if _SURROGATE.search(source) else row


def _lines(text: TextStream, lenient: bool) -> Iterator[tuple[Any, int, int]]:
    number = 0
    while block := text.take():
        for line in block[:-1].split(b"\n"):
            number += 1
            try:
                if line and not line.isspace():
                    yield _as_unicode(json.loads(source := line.decode()), source), number, len(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                reason = f"line {number} is not one JSON value ({cause}): write one row a line"
                if not lenient:
                    raise InputError(reason) from None
                yield Unread(reason, line.decode()), number, len(line)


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
        yield _as_unicode(row, buffer[at:end]), 0, end - at
        at, count = between.end(), count + 1
        if not between[1]:
            if text.take().strip():
                raise InputError("the file goes on after its JSON array: keep one array, or write one row a line")
            return
