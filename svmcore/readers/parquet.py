"""Parquet files. A few kilobytes can stand for gigabytes, so each part is measured before it is expanded."""

from collections.abc import Iterator
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from svmcore.data import Column, Table
from svmcore.errors import InputError
from svmcore.readers.objects import check_shape
from svmcore.readers.request import Request

_MOST_ROWS = 1 << 16


def read_parquet(file: IO[bytes], request: Request) -> Iterator[Table]:
    try:
        yield from _tables(file, request)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"the Parquet file cannot be read ({error}): export it again") from None


def _tables(file: IO[bytes], request: Request) -> Iterator[Table]:
    metadata = parquet.read_metadata(file)
    schema = metadata.schema.to_arrow_schema()
    stored_index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if not (name in stored_index and name.startswith("__"))]
    check_shape((metadata.num_rows, len(names)), request.limits)
    parts: Any = _parts(file, metadata, names, request)
    if request.batch_bytes is None:
        parts = [pa.concat_tables(parts)]
    for part in parts:
        columns = [Column.of_arrow(cells) for cells in part.columns]
        for name, column in zip(names, columns, strict=True):
            column.declared = "category" if pa.types.is_dictionary(schema.field(name).type) else column.declared
        numbered = names == [str(j) for j in range(len(names))]
        yield Table(columns, None if numbered else names, dialect=request.dialect.found(format="parquet"))


def _parts(file: IO[bytes], metadata: Any, names: list[str], request: Request) -> Iterator[Any]:
    """Runs of rows whose text is still coded by its dictionary, each of about `batch_bytes` once expanded."""
    limits, unpacked = request.limits, 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        chunks = [group.column(j) for j in range(group.num_columns)]
        widths = [max(8, metadata.schema.column(j).length or 0) for j in range(group.num_columns)]
        fixed = sum(chunk.num_values * width for chunk, width in zip(chunks, widths, strict=True))
        stored = sum(chunk.total_uncompressed_size for chunk in chunks)
        rows = min(_MOST_ROWS, 1 + (request.batch_bytes or limits.bytes) * group.num_rows // max(1, fixed, stored))
        # Arrow cannot leave prefix-coded text coded, and each of its cells may be as long as the whole chunk.
        prefixed = [chunk for chunk in chunks if "DELTA_BYTE_ARRAY" in chunk.encodings]
        rows = min(rows, 1 + limits.bytes // max(1, sum(chunk.total_uncompressed_size for chunk in prefixed)))
        coded = [c.path_in_schema for c in chunks if c.physical_type == "BYTE_ARRAY" and c not in prefixed]
        limits.check_bytes(unpacked + max(stored, fixed * min(rows, group.num_rows) // max(1, group.num_rows)))
        reader = parquet.ParquetFile(file, metadata=metadata, read_dictionary=coded, buffer_size=1 << 16)
        for batch in reader.iter_batches(rows, [number], names, use_threads=False):
            ends = np.cumsum(sum(map(_row_bytes, batch.columns)))
            if len(ends):
                unpacked += int(ends[-1])
                limits.check_bytes(unpacked)
                cuts = [0, *np.flatnonzero(np.diff(ends // (request.batch_bytes or unpacked + 1))) + 1, len(ends)]
                yield from (_expanded(batch[start:stop]) for start, stop in pairwise(cuts))


def _row_bytes(cells: Any) -> Any:
    if pa.types.is_dictionary(cells.type) and not pa.types.is_primitive(cells.type.value_type):
        return 8 + pc.binary_length(cells.dictionary).take(cells.indices).fill_null(0).to_numpy().astype(np.int64)
    if pa.types.is_struct(cells.type):
        return sum(map(_row_bytes, cells.flatten()), np.zeros(len(cells), np.int64))
    inner = _row_bytes(cells.values).sum() if pa.types.is_nested(cells.type) else cells.nbytes
    return np.full(len(cells), 1 + inner // max(1, len(cells)))


def _expanded(batch: Any) -> Any:
    plain = [cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells for cells in batch.columns]
    return pa.table(plain, batch.schema.names)
