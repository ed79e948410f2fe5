"""From any source to the reader of its format."""

import io
import os
import re
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import IO, Any

from svmcore.data import DEFAULT_LIMITS, Dialect, Limits, ReadOptions, Table
from svmcore.data.cells import shown
from svmcore.data.limits import TooManyBytes
from svmcore.dialect import DETECT
from svmcore.errors import InputError
from svmcore.readers.lenient import from_any_rows
from svmcore.readers.objects import from_object
from svmcore.readers.request import NO_ROWS, Expected, Request, known_names
from svmcore.readers.signatures import NPY, PARQUET, WORKBOOKS
from svmcore.readers.streams import ByteStream, TextStream

BATCH_BYTES = 1 << 22
_HEAD_BYTES, _HEAD_LIMIT = 1 << 18, 1 << 23
_JSON = re.compile(rb'\s*(?:(?:```|#|//).*\n)?(?:\{\s*"|\[\s*[\[{"\d.-])')
_ARFF = re.compile(rb"(?:\s*+%.*)*+\s*@relation\s", re.IGNORECASE)


def is_file(source: Any) -> bool:
    return isinstance(source, (str, os.PathLike, bytes, bytearray, memoryview))


def read_table(
    source: Any,
    options: ReadOptions = DETECT,
    *,
    name: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    expect: Expected | Iterable[str | int | None] = (),
) -> Table:
    """All of a path, a file's bytes, an array, a sparse matrix, a data frame or a list of rows.

    `name` is what messages call the file. `expect` names columns that it should have, which settles its header.
    """
    (table,) = read_batches(source, options, name=name, limits=limits, expect=expect, batch_bytes=None)
    return table


def read_head(
    source: Any,
    options: ReadOptions = DETECT,
    *,
    name: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    expect: Expected | Iterable[str | int | None] = (),
) -> Table | None:
    """The first rows of a file, at a small and bounded cost. None where they would cost more, as in a big workbook."""
    bounded = replace(limits, bytes=min(limits.bytes, _HEAD_LIMIT))
    try:
        with closing(
            read_batches(source, options, name=name, limits=bounded, expect=expect, batch_bytes=_HEAD_BYTES)
        ) as batches:
            return next(batches)
    except TooManyBytes:
        if bounded == limits:
            raise
        return None


def read_batches(
    source: Any,
    options: ReadOptions = DETECT,
    *,
    name: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    expect: Expected | Iterable[str | int | None] = (),
    batch_bytes: int | None = BATCH_BYTES,
    lenient: bool = False,
) -> Generator[Table, None, None]:
    """The same as one table or more, in the file's order and under one dialect. What is in memory already is one."""
    if isinstance(source, Table):
        yield source
        return
    dialect, expected = (
        Dialect.given(options),
        expect if isinstance(expect, Expected) else Expected(known_names(expect)),
    )
    request = Request(dialect, expected, limits, batch_bytes, lenient)
    if not is_file(source):
        listed = lenient and isinstance(source, (list, tuple))
        table = from_any_rows(source, request) if listed else from_object(source, limits, expected.width)
        table.rejected = (table.rejected or {}) if lenient else None
        table.dialect, table.options = dialect, options
        yield table
        return
    in_memory, rows = not isinstance(source, (str, os.PathLike)), 0
    settled: dict[int, str] = {}
    called = "the file" if in_memory and not name else shown(name or os.fspath(source))
    try:
        with io.BytesIO(source) if in_memory else open(source, "rb") as file:
            for table in _batches(file, request):
                table.rejected = (table.rejected or {}) if lenient else None
                table.start, rows = rows, rows + table.total
                table.options, table.settled = options, settled
                limits.check_shape(rows, table.width, table.sparse)
                yield table
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{called} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if not rows:
        raise InputError(NO_ROWS)


def _batches(file: IO[bytes], request: Request) -> Iterator[Table]:
    """Each reader is imported when its format comes up, since each brings a library."""
    content = ByteStream(file, request.limits)
    magic = content.peek(64)
    if magic.startswith(WORKBOOKS):
        from svmcore.readers.workbook import read_workbook

        return read_workbook(content.seekable_file(), request)
    if request.dialect.sheet is not None:
        raise InputError(f"sheet={shown(request.dialect.sheet)} is for a workbook, and this file is none: leave it out")
    if magic.startswith(NPY):
        from svmcore.readers.npy import read_npy

        return read_npy(content, request)
    if magic.startswith(PARQUET) and b"\0" in magic:
        from svmcore.readers.parquet import read_parquet

        return read_parquet(content.seekable_file(), request)
    return _text_batches(TextStream(content, request), request)


def _text_batches(text: TextStream, request: Request) -> Iterator[Table]:
    from svmcore.readers.arff_file import read_arff
    from svmcore.readers.delimited import read_delimited
    from svmcore.readers.json_rows import has_row_on_second_line, read_json
    from svmcore.readers.libsvm import is_libsvm, read_libsvm

    head, expected = text.peek(), request.expected
    if text.exhausted and (not head or head.isspace()):
        raise InputError("the file is empty: check that the export finished")
    read = read_delimited
    if request.dialect.separator is None:
        if _JSON.match(head) or has_row_on_second_line(head, request):
            read = read_json
        elif _ARFF.match(head):
            read = read_arff
        elif is_libsvm(head, expected=expected.index_base is not None and expected.width != 1):
            read = read_libsvm
    del head
    for table in read(text, request):
        table.dialect, table.notes = table.dialect.found(encoding=text.encoding), text.notes + table.notes
        yield table
