"""The rows of a batch that got no answer, for a caller that asked to have bad rows set aside."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from svmcore.data import Table
from svmcore.data.cells import Ints
from svmserve.errors import Invalid
from svmserve.monitoring.ids import Ids, as_ids
from svmserve.results import Reject


def rejects_of(batch: Table, unanswered: Sequence[int]) -> list[Reject]:
    """`unanswered` counts within the batch. A row with no value at all is listed too, so that none goes unexplained."""
    rows, reasons = batch.rows[list(unanswered)].tolist(), batch.rejected or {}
    texts = {row: batch.unread[row] for row in rows if row in batch.unread}
    read = np.array([row for row in rows if row not in texts], np.intp)
    cells: dict[int, Any] = {}
    if batch.sparse:
        texts |= zip(read.tolist(), _sparse_texts(batch.matrix[read]), strict=True)
    elif len(read):
        cells = dict(zip(read.tolist(), _cells(batch, read), strict=True))
    return [
        Reject(
            batch.start + row,
            reasons.get(row) or f"{batch.place(row)}: no value at all",
            cells.get(row),
            texts.get(row),
        )
        for row in rows
    ]


def as_json(batch: Table, rejects: list[Reject]) -> dict[str, Any]:
    """A file's names are sent once, so that the answer grows no faster than the request."""
    listed = []
    for one in rejects:
        given: Any = one.cells if one.cells is None or not batch.ordered else list(one.cells.values())
        listed.append(
            {"row": one.row, "reason": one.reason} | ({"text": one.text} if given is None else {"cells": given})
        )
    named = batch.named and batch.ordered and listed
    return {"rejects": listed} | ({"input_columns": list(batch.names)} if named else {})


def usable_ids(batch: Table, cells: list[Any]) -> Ids:
    """The rows' ids. A row whose cell cannot be one is set aside."""
    ids: Ids = []
    for row, cell in zip(batch.rows.tolist(), cells, strict=True):
        try:
            ids += as_ids([cell], 1, batch.start + row)
        except Invalid as error:
            batch.reject(row, f"{batch.place(row)}: {error}")
            ids.append(None)
    return ids


def _cells(batch: Table, rows: Ints) -> list[dict[str, Any]]:
    if batch.matrix is None:
        coded = (batch.column(j).take(rows).distinct for j in range(batch.width))
        by_row = zip(*([values[code] for code in codes.tolist()] for values, codes in coded), strict=True)
    else:
        by_row = batch.matrix[rows].tolist()
    names = list(batch.names)
    return [
        {name: _sendable(cell) for name, cell in zip(names, row, strict=True) if batch.ordered or cell is not None}
        for row in by_row
    ]


def _sendable(cell: Any) -> Any:
    """JSON would turn an infinity into null, which is a valid cell."""
    return str(cell) if type(cell) is float and math.isinf(cell) else cell


def _sparse_texts(matrix: Any) -> list[str]:
    spans = map(slice, matrix.indptr[:-1], matrix.indptr[1:])
    return [json.dumps({"indices": matrix.indices[at].tolist(), "values": matrix.data[at].tolist()}) for at in spans]
