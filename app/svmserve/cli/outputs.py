"""The files that `svmserve predict` writes, in the format that their names ask for.

Rows wait on the disk until the last batch is in, so that an error anywhere leaves nothing half written.
"""

import gzip
import pickle
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from svmcore.readers.signatures import PARQUET
from svmserve.cli.files import write
from svmserve.cli.terminal import warn
from svmserve.errors import Invalid
from svmserve.results import Reject
from svmserve.spreadsheet import cell_text, csv_header, csv_rows

Columns = dict[str, Any]
"""Each is a NumPy array, a list or an Arrow array. Only Parquet takes Arrow's types beyond text and integers."""

FORMATS = ("csv", "tsv", "jsonl", "json", "parquet")

_BY_SUFFIX = {f".{name}": name for name in FORMATS} | {
    ".txt": "csv",
    ".tab": "tsv",
    ".ndjson": "jsonl",
    ".pq": "parquet",
}
# CSV under one of these names would pass for a damaged file.
_NOT_WRITTEN = re.compile(
    r"\.(7z|br|bz2|lz4|tar|tgz|xz|zip|zst|ods|xls[bmx]?|arff|arrow|avro|dta|feather|h5|hdf5|ipc|libsvm|mat|np[yz]|orc"
    r"|rds|sav|db|duckdb|sqlite|joblib|pickle|pkl|html?|pdf|xml|ya?ml)"
)
_HELD_BYTES = 1 << 23
_CELLS_AT_ONCE = 1 << 20
_COPIED_ROWS = 1 << 13
_json = msgspec.json.Encoder(enc_hook=str)


@dataclass(frozen=True)
class Destination:
    path: Path
    format: str
    gzipped: bool

    @classmethod
    def named(cls, path: Path, format: str | None = None) -> Self:
        """`format` overrules the name, except for a last .gz."""
        gzipped = path.suffix.lower() == ".gz"
        suffix = (path.with_suffix("") if gzipped else path).suffix.lower()
        choices = ", ".join(FORMATS)
        if format is not None and format not in FORMATS:
            raise Invalid(f"--format {format:.80} is not written: use one of {choices}")
        if format is None and _NOT_WRITTEN.fullmatch(suffix):
            raise Invalid(f"{path}: {suffix} files are not written: end the name in one of {choices}, and perhaps .gz")
        path.parent.stat()  # a missing folder is reported now, and not after all the scoring
        if format is None and suffix and suffix not in _BY_SUFFIX:
            warn([f"{path} is written as CSV, since {suffix} is no format that svmserve knows"])
        return cls(path, format or _BY_SUFFIX.get(suffix, "csv"), gzipped)


class TableFile(ExitStack):
    """Takes batches that all have the same columns."""

    def __init__(self, destination: Destination) -> None:
        super().__init__()
        self._destination, self._format, self.rows = destination, destination.format, 0
        self._spool, self._started = self.enter_context(_spool()), False
        self._out: Any = self._spool
        if destination.gzipped:
            self._out = self.enter_context(gzip.GzipFile("", "wb", 6, self._spool, mtime=0))
        # A column's type is known only at the end: a batch may hold nothing but nulls, or only whole numbers.
        self._tables, self._types = _Shelf(self.enter_context(_spool())), dict[str, set[Any]]()

    def add(self, columns: Columns) -> None:
        count = len(next(iter(columns.values())))
        if self._format == "parquet":
            self._tables.put(table := pa.table({name: _as_arrow(cells) for name, cells in columns.items()}))
            for field in table.schema:
                self._types.setdefault(field.name, set()).add(field.type)
        elif self._format in ("csv", "tsv"):
            separator = "," if self._format == "csv" else "\t"
            self._out.write(b"" if self._started else csv_header(list(columns), separator))
            self._out.write(csv_rows(list(columns.values()), separator))
        elif count:
            rows = [dict(zip(columns, row, strict=True)) for row in zip(*map(_as_list, columns.values()), strict=True)]
            lines = _json.encode_lines(rows)
            if self._format == "json":
                lines = (b",\n" if self.rows else b"[\n") + lines[:-1].replace(b"\n", b",\n")
            self._out.write(lines)
        self._started, self.rows = True, self.rows + count

    def finish(self) -> None:
        if self._format == "parquet":
            self._write_parquet()
        elif self._format == "json":
            self._out.write(b"\n]\n" if self.rows else b"[]\n")
        if self._out is not self._spool:
            self._out.close()
        self._spool.seek(0)
        write(self._destination.path, iter(partial(self._spool.read, _HELD_BYTES), b""))

    def _write_parquet(self) -> None:
        from pyarrow import parquet

        schema = pa.schema({name: _common_type(types) for name, types in self._types.items()})
        # Looking for repeats among ids and scores would take most of the time. Compression finds them too.
        coded = [
            name for name in ("prediction", "version") if name in self._types and schema.field(name).type != "double"
        ]
        with parquet.ParquetWriter(self._out, schema, use_dictionary=coded) as writer:
            for table in self._tables:
                writer.write_table(pa.table([_cast(table[field.name], field.type) for field in schema], schema=schema))


class RejectsFile(ExitStack):
    """Each row that was set aside: its number, the reason, and its cells under the input's own column names."""

    def __init__(self, destination: Destination) -> None:
        super().__init__()
        self._file, self._batches = self.enter_context(TableFile(destination)), _Shelf(self.enter_context(_spool()))
        # Rows of JSON need not have the same names, so the header is known only at the end.
        self._names: dict[str, None] = {}
        self._any_unread = False
        self.count = 0

    def add(self, rejects: list[Reject]) -> None:
        self._batches.put([(one.row, one.reason, one.cells or {}, one.text) for one in rejects])
        for one in rejects:
            self._names.update(dict.fromkeys(one.cells or ()))
            self._any_unread |= one.text is not None
        self.count += len(rejects)

    def finish(self) -> None:
        step = max(1, _CELLS_AT_ONCE // (1 + len(self._names)))
        self._file.add(self._columns([]))
        for batch in self._batches:
            for start in range(0, len(batch), step):
                self._file.add(self._columns(batch[start : start + step]))
        self._file.finish()

    def _columns(self, batch: list[Any]) -> Columns:
        rows, reasons, cells, texts = map(list, zip(*batch, strict=True)) if batch else ([], [], [], [])
        own = {"row": np.array(rows, np.int64), "reason": reasons} | ({"unread": texts} if self._any_unread else {})
        # The input's names stay as they are, so that the file can be corrected and scored.
        columns = {self._free(name): column for name, column in own.items()}
        return columns | {name: [row.get(name) for row in cells] for name in self._names}

    def _free(self, name: str) -> str:
        return self._free(f"rejected_{name}") if name in self._names else name


class ParquetCopier(ExitStack):
    """A Parquet file's own columns, a run of rows at a time. An answer's `kept` has lost the types that JSON lacks."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._batches: Iterator[Any] | None = None
        self._held: Any = None

    @staticmethod
    def reads(path: Path) -> bool:
        if not path.is_file():  # a pipe gives its bytes once
            return False
        with pa.OSFile(str(path)) as file:
            return bool(file.read_at(len(PARQUET), 0) == PARQUET)

    def next_rows(self, kept: Columns) -> Columns:
        """The same columns as `kept`, and as many rows."""
        from pyarrow import parquet

        if self._batches is None:
            file = self.enter_context(parquet.ParquetFile(self._path, buffer_size=1 << 16))
            self._batches = file.iter_batches(_COPIED_ROWS, columns=list(kept), use_threads=False)
        count, parts = len(next(iter(kept.values()))), []
        while count:
            batch = self._held or next(self._batches)
            parts.append(batch[:count])
            self._held, count = batch[len(parts[-1]) :], count - len(parts[-1])
        return {name: pa.concat_arrays([part[name] for part in parts]) for name in kept}


class _Shelf:
    """Objects that wait in a private temporary file, to be read back once, in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def put(self, item: object) -> None:
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))


def _spool() -> IO[bytes]:
    return SpooledTemporaryFile(_HELD_BYTES)


def _as_list(cells: Any) -> list[Any]:
    if isinstance(cells, (pa.Array, pa.ChunkedArray)):
        return list(cells.to_pylist())
    return list(cells.tolist() if isinstance(cells, np.ndarray) else cells)


def _as_arrow(cells: Any) -> Any:
    if isinstance(cells, (pa.Array, pa.ChunkedArray)):
        return cells.cast(pa.string()) if cells.type == pa.large_string() else cells
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # cells of several types
        return _as_text(cells)


def _as_text(cells: Any) -> Any:
    return pa.array([None if cell is None else cell_text(cell) for cell in cells], pa.string())


def _common_type(types: set[Any]) -> Any:
    try:
        schemas = [pa.schema({"": kind}) for kind in types]
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()
    return pa.string() if pa.types.is_null(common) else common


def _cast(cells: Any, kind: Any) -> Any:
    return _as_text(cells.to_pylist()) if kind == pa.string() != cells.type else cells.cast(kind, safe=False)
