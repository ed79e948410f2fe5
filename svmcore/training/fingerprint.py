"""A hash of training data, which tells whether two models were trained on the same."""

import hashlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from svmcore.data import Column, Table
from svmcore.readers.objects import column_of


def fingerprint(source: Any, table: Table, *beside: Any) -> str:
    """SHA-256 of a file's bytes, or else of `table`'s cells; then of the targets and weights given `beside` it."""
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):
        with open(source, "rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    elif isinstance(source, bytes):
        digest = hashlib.sha256(source)
    else:
        digest = hashlib.sha256(repr((len(table), table.width, table.named and table.names)).encode())
        for part in _table_parts(table):
            digest.update(np.ascontiguousarray(part).data)
    for values in beside:
        for part in () if values is None else _column_parts(column_of(values)):
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


def _table_parts(table: Table) -> Iterator[Any]:
    if table.sparse:
        yield from (table.matrix.indptr, table.matrix.indices, table.matrix.data)
    elif table.matrix is not None:
        yield table.matrix
    else:
        for position in range(table.width):
            yield from _column_parts(table.column(position))


def _column_parts(column: Column) -> Iterator[Any]:
    if str(column.cells.type) in ("double", "int64"):
        yield column.cells.to_numpy(zero_copy_only=False)
    else:
        values, codes = column.distinct
        yield from (np.frombuffer(repr(values).encode(), np.uint8), codes)
