"""A caller's data as request bodies, in the forms that the server reads fastest and that keep every value exact."""

import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from svmcore.data import Table, labelled, read_table
from svmcore.data.objects import NO_ROWS, column_of
from svmcore.errors import InputError

JSON, CSV, NPY, ANY_FILE = "application/json", "text/csv", "application/x-npy", "application/octet-stream"
# The server answers this many numbers sooner as JSON, which it reads without going to a thread.
_FEW = 100
_COLUMN_LISTS = ("ignore", "categorical")


@dataclass(frozen=True)
class Rows:
    """Rows to score, of which any run can be sent alone. The server is told `header` and `decimal` with each.

    `notes` tell of what was passed over in reading the file, which the server does not see.
    """

    count: int
    media_type: str
    body: Callable[[slice], bytes]
    header: bool | None = None
    decimal: str | None = None
    notes: tuple[str, ...] = ()


def is_path(source: Any) -> bool:
    return isinstance(source, (str, os.PathLike))


def held(source: Any) -> Any:
    """The source in a form that has a length and can be read again, which a pipe is not."""
    if is_path(source):
        return source if os.path.isfile(source) else Path(source).read_bytes()
    return bytes(source) if isinstance(source, (bytearray, memoryview)) else source


def small_file(source: Any, most: int) -> bytes | None:
    """The content of a file, held or on disk, that can be sent as it is."""
    if is_path(source):
        return Path(source).read_bytes() if 0 < os.path.getsize(source) <= most else None
    return source if isinstance(source, bytes) and 0 < len(source) <= most else None


def rows_to_score(source: Any, header: bool | None) -> Rows:
    if type(source) is np.ndarray and source.dtype == np.float64 and source.ndim == 2 and 0 < source.size <= _FEW:
        source = source.tolist() if np.isfinite(source).all() else source
    if isinstance(source, list):
        if not source:
            raise InputError(NO_ROWS)
        return Rows(len(source), JSON, lambda part: _json({"instances": source[part]}))
    table = read_table(source, header=header)
    if table.index_base is not None:
        return Rows(len(table), ANY_FILE, lambda part: _libsvm(table.matrix[part], table.index_base or 0))
    if table.sparse:
        return Rows(len(table), JSON, lambda part: _json({"instances": _sparse_rows(table.matrix[part])}))
    if table.matrix is not None:
        return Rows(len(table), ANY_FILE if table.from_file else NPY, lambda part: _npy(table.matrix[part]))
    columns = _arrow(table)
    if table.is_text:
        if header is None and not table.named and table.titles:
            raise InputError(
                "the first line of this large file may be a title or a header: set header=false for a title, "
                "or quote the cells below a header that hold a separator"
            )
        return Rows(len(table), CSV, lambda part: _csv(columns[part], table), table.named, table.decimal, table.notes)
    if not table.named and not table.from_file:  # sent as a file, a column too many would be taken for the target
        return Rows(len(table), JSON, lambda part: _json({"instances": _lists(columns[part])}))
    return Rows(len(table), ANY_FILE, lambda part: _parquet(columns[part]))


@contextmanager
def labelled_body(source: Any, y: Any, options: dict[str, Any], *, to_train: bool = False) -> Iterator[dict[str, Any]]:
    """httpx's arguments for sending labelled rows and options. A file is streamed as it is."""
    source = held(source)
    if isinstance(source, bytes) and y is None:
        yield {"files": {"file": ("the data", source)}, "data": _form(options)}
        return
    if is_path(source) and y is None:
        with open(source, "rb") as file:
            yield {
                "files": {"file": (Path(source).name.encode(errors="replace").decode(), file)},
                "data": _form(options),
            }
        return
    table = read_table(source, header=options.get("header"))
    if table.is_text:
        raise InputError("a file holds its own targets: name their column in target, or pass a frame or an array")
    if y is not None or options.get("target") is not None:
        labelled(table, options.get("target"), y)  # refuses labels of mixed types, while they still have them
    if table.sparse:
        targets = None if y is None else column_of(y).cells
        rows = _sparse_rows(table.matrix)
        if table.width - 1 not in rows[0]["indices"]:  # the server takes the width from the highest index
            rows[0] = {"indices": [*rows[0]["indices"], table.width - 1], "values": [*rows[0]["values"], 0.0]}
        yield {"content": _json({"instances": rows, "targets": targets, **options}), "headers": {"Content-Type": JSON}}
        return
    columns = _arrow(table)
    if to_train:
        columns = _with_categories(columns, table, [options.get("target"), options.get("weight")])
    if y is not None:
        options = options | _by_name(options, table)
        name = "target" if table.named else str(table.width)
        while name in table.names:
            name += "_"
        columns, options = columns.append_column(name, _arrow_cells(column_of(y).cells)), options | {"target": name}
    yield {"files": {"file": ("the data", _parquet(columns))}, "data": _form(options)}


def _by_name(options: dict[str, Any], table: Table) -> dict[str, Any]:
    """The options that give columns, by name: a position such as -1 would move when a column is added."""
    lists = {key: [table.names[table.find(one)] for one in options[key]] for key in _COLUMN_LISTS if key in options}
    return lists | ({} if options.get("weight") is None else {"weight": table.names[table.find(options["weight"])]})


def _form(options: dict[str, Any]) -> dict[str, str]:
    given = {name: value for name, value in options.items() if value is not None}
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}


def _json(document: Any) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, (np.ndarray, np.generic)):
            return value.tolist()
        if isinstance(value, Decimal):
            return str(value)  # a float would respell a code such as 1.10
        if hasattr(value, "isoformat"):
            return value.isoformat() if value == value else None
        raise InputError(f"{value!r:.80} cannot be sent: a row holds numbers, text, booleans, dates and None")

    # The standard encoder writes an infinity as such, for the server to refuse. Faster ones make it a missing value.
    write = partial(json.dumps, default=plain, separators=(",", ":"))
    if "NaN" in (text := write(document)):  # an empty cell, which JSON spells null
        text = write(json.loads(text, parse_constant=lambda name: None if name == "NaN" else float(name)))
    return text.encode()


def _lists(columns: Any) -> list[tuple[Any, ...]]:
    return list(zip(*columns.to_pydict().values(), strict=True))


def _sparse_rows(matrix: Any) -> list[dict[str, list[Any]]]:
    indices, values = matrix.indices.tolist(), matrix.data.tolist()
    return [{"indices": indices[a:b], "values": values[a:b]} for a, b in pairwise(matrix.indptr.tolist())]


def _libsvm(matrix: Any, base: int) -> bytes:
    """The file's own indices: whether they count from 0 or 1 is for the model to say."""
    pairs = [
        f" {index}:{value!r}"
        for index, value in zip((matrix.indices + base).tolist(), matrix.data.tolist(), strict=True)
    ]
    return "".join(f"0{''.join(pairs[a:b])}\n" for a, b in pairwise(matrix.indptr.tolist())).encode()


def _npy(array: Any) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def _arrow(table: Table) -> Any:
    import pyarrow as pa

    return pa.table([_arrow_cells(table.column(j).cells) for j in range(table.width)], list(table.names))


def _with_categories(columns: Any, table: Table, taken: list[str | int | None]) -> Any:
    """A frame's categorical columns as coded text, which is the only kind that Parquet brings back as categorical."""
    import pyarrow as pa

    for j in set(range(table.width)) - {table.find(name) for name in taken if name is not None}:
        if (column := table.column(j)).categorical:
            levels = pa.array(column.levels, pa.string()).take(column.distinct[1])
            columns = columns.set_column(j, table.names[j], levels.dictionary_encode())
    return columns


def _arrow_cells(cells: Any) -> Any:
    import pyarrow as pa

    if isinstance(cells, (pa.Array, pa.ChunkedArray)):
        return cells
    try:
        return pa.array(cells, from_pandas=not isinstance(cells, np.ndarray))  # so that NaT is an empty cell
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None else str(cell) for cell in cells])


def _parquet(columns: Any) -> bytes:
    from pyarrow import parquet

    stream = io.BytesIO()
    parquet.write_table(columns, stream, use_dictionary=False, write_statistics=False)
    return stream.getvalue()


def _csv(columns: Any, table: Table) -> bytes:
    """Cells stay as they were written, so that the model reads them as it would in the whole file."""
    from pyarrow import csv

    stream = io.BytesIO()
    # Commas between cells would tell the server that the decimal mark is a point, where the file may leave it open.
    csv.write_csv(columns, stream, csv.WriteOptions(include_header=table.named, delimiter=";"))
    return stream.getvalue()
