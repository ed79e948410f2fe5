"""From any source to a Table. A file's kind is told by its content, never by its name."""

import codecs
import gzip
import io
import math
import os
import re
import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, BinaryIO

from svmcore.data.cells import folded, is_number, shown
from svmcore.data.delimited import read_delimited
from svmcore.data.formats import read_json, read_npy, read_parquet, workbook_as_csv
from svmcore.data.layout import Hints
from svmcore.data.libsvm import is_libsvm, read_libsvm
from svmcore.data.limits import DEFAULT_LIMITS, Limits
from svmcore.data.objects import from_object
from svmcore.data.table import Table
from svmcore.errors import InputError

_NPY, _PARQUET, _WORKBOOKS = b"\x93NUMPY", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(?:(?:```|#|//).*\n)?(?:\{\s*"|\[\s*[\[{"\d.-])')
_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949"]
# Beside numbers these look like noise to the detector, which would refuse them or see another script in them.
_WESTERN_SIGNS = bytes(range(1, 128)) + "£€°".encode("cp1252")
_PEEK_BYTES = 1 << 20
_PEEK_ROWS = 1000


def read_table(
    source: Any,
    *,
    header: bool | None = None,
    name: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    expect: Iterable[str | int | None] = (),
    peek: bool = False,
) -> Table:
    """Read a path, a file's bytes, an array, a sparse matrix, a data frame or a list of JSON rows.

    `name` is what messages call the file. `expect` names columns that it should have, which settles its header.
    With `peek`, only the first rows of a large file are read.
    """
    return read_with(source, Hints(header, known_names(expect)), name, limits, peek)


def known_names(names: Iterable[str | int | None]) -> frozenset[str]:
    return frozenset(folded(name) for name in names if isinstance(name, str) and name and not is_number(name))


def read_with(source: Any, hints: Hints, name: str | None, limits: Limits, peek: bool = False) -> Table:
    if isinstance(source, Table):
        return source
    in_memory = isinstance(source, (bytes, bytearray, memoryview))
    if not in_memory and not isinstance(source, (str, os.PathLike)):
        return from_object(source, limits)
    called = "the file" if in_memory and not name else shown(name or os.fspath(source))
    try:
        with io.BytesIO(source) if in_memory else open(source, "rb") as stream:
            data, partial = _unpacked(stream, limits, peek)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{called} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    table = _parse(data, partial, hints, limits, peek)
    table.from_file = True
    return table


def _unpacked(stream: BinaryIO, limits: Limits, peek: bool) -> tuple[bytes, bool]:
    """The file's content, and whether that is only its beginning."""
    if not stream.seekable():
        stream = io.BytesIO(_bounded(stream, b"", limits))
    packed = stream.read(2) == b"\x1f\x8b"
    size = stream.seek(0, os.SEEK_END)
    limits.check_bytes(size)
    stream.seek(0)
    if not packed and not peek:
        return stream.read(), False
    content: Any = gzip.GzipFile(fileobj=stream) if packed else stream
    start = content.read(_PEEK_BYTES)
    lines = not start.startswith((_NPY, _PARQUET, *_WORKBOOKS, b"[")) and start.count(b"\n") > 2
    if peek and lines and len(start) == _PEEK_BYTES:
        limits.check_bytes(len(start))
        return start, True
    return _bounded(content, start, limits), False


def _bounded(stream: BinaryIO, start: bytes, limits: Limits) -> bytes:
    content = io.BytesIO()
    block = start or stream.read(_PEEK_BYTES)
    while block:
        content.write(block)
        limits.check_bytes(content.tell())
        block = stream.read(_PEEK_BYTES)
    return content.getvalue()


def _parse(data: bytes, partial: bool, hints: Hints, limits: Limits, peek: bool) -> Table:
    if data.startswith(_NPY):
        return read_npy(data, limits)
    if data.startswith(_PARQUET) and b"\0" in data:
        return read_parquet(data, limits, _PEEK_ROWS if peek else None)
    if data.startswith(_WORKBOOKS):
        text, notes = workbook_as_csv(data, hints.needed or hints.names, limits)
        table = read_delimited(text, replace(hints, decimal=None), limits)
        table.notes += tuple(notes)
        return table
    data = _as_utf8(_whole_lines(data) if partial else data)
    if not data or data.isspace():
        raise InputError("the file is empty: check that the export finished")
    if _JSON.match(data):
        return read_json(data, limits)
    if is_libsvm(data, expected=hints.index_base is not None and hints.width != 1):
        return read_libsvm(data, hints.index_base, limits)
    return read_delimited(_whole_records(data) if partial else data, hints, limits)


def _whole_lines(data: bytes) -> bytes:
    end = data.rfind(b"\n") + 1
    return data[: end + end % 2] if b"\0" in data[:4] else data[:end]


def _whole_records(data: bytes) -> bytes:
    """The text up to a line end that lies outside quotes."""
    lines = data.splitlines(keepends=True)
    quotes = data.count(b'"')
    while quotes % 2 and len(lines) > _PEEK_ROWS // 10:
        quotes -= lines.pop().count(b'"')
    return b"".join(lines)


def _as_utf8(data: bytes) -> bytes:
    """The text as UTF-8 with no byte-order mark, its lines ending in a line feed."""
    # Valid UTF-8 is never put to the detector, which takes columns of symbols or lone accents for other encodings.
    if b"\0" in data[:4] or not (data.isascii() or _is_utf8(data)):
        from charset_normalizer import from_bytes

        encodings, most_noise = (_ENCODINGS, 0.5) if data.translate(None, _WESTERN_SIGNS) else (["cp1252"], math.inf)
        readings = from_bytes(data, cp_isolation=encodings, threshold=most_noise, preemptive_behaviour=False)
        if not readings:
            raise InputError("the file is neither text nor a format that is read: save it as CSV in UTF-8")
        data = min(
            readings, key=lambda reading: (reading.chaos, "cp1252" not in reading.could_be_from_charset)
        ).output()
    data = data.removeprefix(codecs.BOM_UTF8)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
