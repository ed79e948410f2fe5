"""A caller's data as request bodies, in the forms that the server reads fastest and that keep every value exact."""

import io
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from svmcore.data import Column, ReadOptions, Table
from svmcore.data.cells import is_null, level_text
from svmcore.data.column import is_nested
from svmcore.errors import InputError
from svmcore.readers import read_table
from svmcore.readers.objects import column_of
from svmcore.readers.request import NO_ROWS
from svmcore.readers.sources import is_file
from svmcore.schema import labelled
from svmcore.spec import COLUMN_LISTS, NULL
from svmserve.monitoring.ids import as_ids

JSON, NPY, ANY_FILE = "application/json", "application/x-npy", "application/octet-stream"
# The server answers this many numbers sooner as JSON, which it reads without going to a thread.
_FEW = 100


@dataclass(frozen=True)
class Payload:
    """Rows to score, of which any run can be sent alone."""

    count: int
    media_type: str
    body: Callable[[slice], bytes]
    ids_column: str | None = None


@contextmanager
def opened(file: Any) -> Iterator[IO[bytes]]:
    """A path or a file's bytes as a stream of known length. A pipe has none, so it is copied to the disk first."""
    if not isinstance(file, (str, os.PathLike)):
        yield io.BytesIO(file)
        return
    with open(file, "rb") as stream:
        if os.path.isfile(file):
            yield stream
            return
        with TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield copy


def rows_to_score(source: Any, ids: Any = None) -> Payload:
    """With `ids`, an array goes as JSON, since a .npy file has no place for them."""
    if type(source) is np.ndarray and source.dtype == np.float64 and source.ndim == 2 and 0 < source.size <= _FEW:
        source = source.tolist() if np.isfinite(source).all() else source
    if isinstance(source, (list, tuple)):
        if not source:
            raise InputError(NO_ROWS)
        return _as_json(len(source), source.__getitem__, ids)
    table = read_table(source)
    if table.sparse:
        return _as_json(len(table), lambda part: _sparse_rows(table.matrix[part]), ids)
    if table.matrix is not None and ids is not None:
        return _as_json(len(table), table.matrix.__getitem__, ids)
    if table.matrix is not None:
        return Payload(len(table), NPY, lambda part: _npy(table.matrix[part]))
    # Parquet has one type for a column. And in a file with no names, a column too many would be taken for the target.
    if not table.named or any(table.column(j).is_mixed for j in range(table.width)):
        rows = zip(*map(table.cells, table.names), strict=True)
        listed = [dict(zip(table.names, row, strict=True)) for row in rows] if table.named else list(rows)
        return rows_to_score(listed, ids)
    columns = _arrow(table)
    name = None
    if ids is not None:
        name = _unused_name("ids", table)
        columns = columns.append_column(name, column_of(as_ids(_listed(ids), len(table))).cells)
    return Payload(len(table), ANY_FILE, lambda part: _parquet(columns[part]), name)


def _as_json(count: int, rows: Callable[[slice], Any], ids: Any) -> Payload:
    if ids is None:
        return Payload(count, JSON, lambda part: _json({"instances": rows(part)}))
    texts = as_ids(_listed(ids), count)
    return Payload(count, JSON, lambda part: _json({"instances": rows(part), "ids": texts[part]}))


def _unused_name(name: str, table: Table) -> str:
    while name in table.names:
        name += "_"
    return name


@contextmanager
def labelled_body(source: Any, y: Any, options: dict[str, Any], *, to_train: bool = False) -> Iterator[dict[str, Any]]:
    """httpx's arguments for sending labelled rows and options. A file is streamed as it is."""
    if is_file(source) and y is None:
        name = Path(source).name if isinstance(source, (str, os.PathLike)) else "the data"
        with opened(source) as file:
            yield {"files": {"file": (name.encode(errors="replace").decode(), file)}, "data": _form(options)}
        return
    header, target, weight = map(_set(options).get, ("header", "target", "weight"))
    table = read_table(source, ReadOptions.parse({"header": header}))
    if table.is_text:
        raise InputError("a file holds its own targets: name their column in target, or pass a frame or an array")
    if y is not None or target is not None:
        labelled(table, target, y)  # refuses labels of mixed types, while they still have them
    if table.sparse:
        targets = None if y is None else Table([column_of(y)]).cells(0)
        document = {"instances": _sparse_rows(table.matrix), "targets": targets, **options}
        yield {"content": _json(document), "headers": {"Content-Type": JSON}}
        return
    columns = _arrow(table)
    if to_train:
        columns = _with_categories(columns, table, [target, weight])
    if y is not None:
        options = options | _by_name(options, table)
        name = _unused_name("target" if table.named else str(table.width), table)
        columns, options = columns.append_column(name, _cells(column_of(y))), options | {"target": name}
    yield {"files": {"file": ("the data", _parquet(columns))}, "data": _form(options)}


def true_labels(ids: Any, targets: Any) -> dict[str, Any]:
    """httpx's arguments for sending feedback."""
    return {"content": _json({"ids": _listed(ids), "targets": _listed(targets)}), "headers": {"Content-Type": JSON}}


def _listed(values: Any) -> list[Any]:
    """The cells of a list, a range, an array or a series."""
    return list(values) if isinstance(values, (list, tuple, range)) else Table([column_of(values)]).cells(0)


def _by_name(options: dict[str, Any], table: Table) -> dict[str, Any]:
    """The options that give columns, by name: a position such as -1 would move when a column is added."""
    options = _set(options)
    lists = {key: [table.names[table.find(one)] for one in options[key]] for key in COLUMN_LISTS if key in options}
    given = (key for key in ("weight", "group", "time") if options.get(key) is not None)
    return lists | {key: table.names[table.find(options[key])] for key in given}


def _set(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value != NULL}


def _form(options: dict[str, Any]) -> dict[str, str]:
    given = {name: value for name, value in options.items() if value is not None}
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}


def _json(document: Any) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, (np.ndarray, np.generic)):
            return value.tolist()
        if isinstance(value, Decimal):
            # A float would respell a code such as 1.10, but as text 1.250 could be taken for thousands.
            return float(value) if value.as_tuple().exponent == -3 else str(value)
        if is_null(value):
            return None
        if not is_nested(value):
            return level_text(value)
        raise InputError(f"{value!r:.80} cannot be sent: a row holds numbers, text, booleans, dates and None")

    # The standard encoder writes an infinity as such, for the server to refuse. Faster ones make it a missing value.
    write = partial(json.dumps, default=plain, separators=(",", ":"))
    if "NaN" in (text := write(document)):  # an empty cell, which JSON spells null
        text = write(json.loads(text, parse_constant=lambda name: None if name == "NaN" else float(name)))
    return text.encode()


def _sparse_rows(matrix: Any) -> list[dict[str, Any]]:
    indices, values = matrix.indices.tolist(), matrix.data.tolist()
    rows = [{"indices": indices[a:b], "values": values[a:b]} for a, b in pairwise(matrix.indptr.tolist())]
    return [rows[0] | {"size": matrix.shape[1]}, *rows[1:]]


def _npy(array: Any) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def _arrow(table: Table) -> Any:
    import pyarrow as pa

    return pa.table([_cells(table.column(j)) for j in range(table.width)], list(table.names))


def _with_categories(columns: Any, table: Table, taken: list[str | int | None]) -> Any:
    """A frame's categorical columns as coded text, which is the only kind that Parquet brings back as categorical."""
    import pyarrow as pa

    for j in set(range(table.width)) - {table.find(name) for name in taken if name is not None}:
        if (column := table.column(j)).declared == "category":
            levels = pa.array(column.each(level_text), pa.string()).take(column.distinct[1])
            columns = columns.set_column(j, table.names[j], levels.dictionary_encode())
    return columns


def _cells(column: Column) -> Any:
    """Python's dates, times and decimals keep their type, where Arrow finds one for them all."""
    import pyarrow as pa

    if column.is_mixed and len(set(map(type, column.distinct[0])) - {type(None)}) == 1:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(column.distinct[0]).take(column.distinct[1])
    return column.cells


def _parquet(columns: Any) -> bytes:
    from pyarrow import parquet

    stream = io.BytesIO()
    parquet.write_table(columns, stream, use_dictionary=False, write_statistics=False)
    return stream.getvalue()
