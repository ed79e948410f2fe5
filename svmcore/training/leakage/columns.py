"""A table's columns as variables. Nothing else in this package knows of tables."""

from collections.abc import Collection

import numpy as np

from svmcore.arrays import Floats, Matrix, canonical, is_dense
from svmcore.data import Table
from svmcore.data.cells import MISSING, level_text
from svmcore.data.column import BadRow
from svmcore.data.dates import column_seconds
from svmcore.data.kinds import kind_of
from svmcore.spec import TrainSpec
from svmcore.training.leakage.variables import Kind, Variable

# A wider matrix holds pixels, words or an embedding. Its first columns stand for the rest, except to tell equal rows.
_WIDEST = 48


def variables_of(table: Table, spec: TrainSpec, stated: Collection[str]) -> list[Variable]:
    """A variable for each column; of a wide matrix, for some columns and those in `stated`, and one for whole rows."""
    ignored, declared = set(map(table.find, spec.ignore)), set(map(table.find, spec.categorical))
    wide = table.matrix is not None and table.width > _WIDEST
    positions = range(table.width if not wide else 0 if table.sparse else _WIDEST // 3)
    variables = [
        _variable(table, j, j in ignored, j in declared) for j in sorted({*positions, *map(table.find, stated)})
    ]
    if wide:
        matrix = table.pick(table.matrix)
        unused = {*ignored, *(table.find(one.name) for one in variables if not one.feature or one.name == spec.group)}
        variables.append(_whole_rows(matrix[:, np.delete(np.arange(table.width), list(unused))] if unused else matrix))
    return variables


def _whole_rows(matrix: Matrix) -> Variable:
    """Each row's length along a random direction, which only equal rows share."""
    direction = np.random.default_rng(0).uniform(1, 2, matrix.shape[1])

    def lengths(rows: Matrix) -> Floats:
        # Not BLAS, whose result for a row depends on where the row lies.
        return np.asarray(np.einsum("ij,j->i", rows, direction) if is_dense(rows) else rows @ direction, np.float64)

    found = lengths(matrix := canonical(matrix))
    if (gaps := np.flatnonzero(np.isnan(found))).size and is_dense(matrix):
        found[gaps] = lengths(np.nan_to_num(matrix[gaps], nan=np.pi))
    return Variable("", "other", found.view(np.uint64))


def _variable(table: Table, j: int, ignored: bool, declared: bool) -> Variable:
    column, name = table.column(j), table.names[j]
    kind: Kind = "category"
    try:
        found = None if declared else kind_of(column, name, table.decimal)
        if found and found.name == "date":
            return Variable.of_numbers(name, "date", table.pick(column_seconds(column, found.form)), not ignored)
        if found and (found.name == "numeric" or column.plain_numbers(".") is not None):
            values = table.pick(column.numbers(found.notation))
            kind = "other" if found.name == "text" else found.name
            return Variable.of_numbers(name, kind, values, not ignored and kind != "id")
        kind = "category" if not found else "id" if found.name == "id" else "other" if found.name == "text" else kind
    except BadRow:
        pass  # The encoder reports it, unless the column is ignored.
    cells, codes = column.distinct
    keys = table.pick(codes).astype(np.uint64) + np.uint64(1)
    # Only a value that many rows share can join them by mistake, so only those are read.
    for code in np.argsort(-np.bincount(codes))[:8].tolist():
        if level_text(cells[code]) in MISSING:
            keys[keys == code + 1] = 0
    return Variable(name, kind, keys, None, not ignored and kind != "id", declared)
