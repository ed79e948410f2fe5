"""A table's columns as variables. Nothing else in this package knows of tables."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from svmcore.arrays import Matrix, canonical, is_dense, projections
from svmcore.data import Table
from svmcore.data.column import BadRow
from svmcore.schema import Field, Schema
from svmcore.schema.inference import natural_field
from svmcore.spec import TrainSpec
from svmcore.training.leakage.variables import Kind, Variable

# A wider matrix holds pixels, words or an embedding. Its first columns stand for the rest, except to tell equal rows.
_WIDEST = 48
_KINDS: dict[str, Kind] = {"date": "date", "category": "category", "unused": "id"}
_KINDS |= {"numeric": "numeric", "duration": "numeric", "time": "numeric"}


def variables_of(table: Table, schema: Schema, spec: TrainSpec, stated: Collection[str]) -> list[Variable]:
    """A variable for each column; of a wide matrix, for some columns and those in `stated`, and one for whole rows."""
    ignored, declared = (
        set(map(table.find, spec.ignore)),
        set(map(table.find, (*spec.categorical, *spec.numeric, *spec.text))),
    )
    wide = table.matrix is not None and table.width > _WIDEST
    positions = range(table.width if not wide else 0 if table.sparse else _WIDEST // 3)
    variables = [_variable(table, j, schema[j], j in declared) for j in sorted({*positions, *map(table.find, stated)})]
    if wide:
        matrix = table.pick(table.matrix)
        unused = {*ignored, *(table.find(one.name) for one in variables if not one.feature or one.name == spec.group)}
        variables.append(_whole_rows(matrix[:, np.delete(np.arange(table.width), list(unused))] if unused else matrix))
    return variables


def _whole_rows(matrix: Matrix) -> Variable:
    found = projections(matrix := canonical(matrix))
    if (gaps := np.flatnonzero(np.isnan(found))).size and is_dense(matrix):
        found[gaps] = projections(np.nan_to_num(matrix[gaps], nan=np.pi))
    return Variable("", "other", found.view(np.uint64))


def _variable(table: Table, j: int, field: Field, declared: bool) -> Variable:
    """A column that is no feature can still tell entities or times, so it is read for what it is."""
    column, name, feature = table.column(j), table.names[j], field.kind != "unused"
    try:
        field = field if feature else natural_field(table, j)
    except BadRow:
        field = Field("category")
    kind = _KINDS.get(field.kind, "other")
    values = field.numbers(column) if kind in ("numeric", "date") else Field().in_bulk(column)
    if values is not None:
        return replace(Variable.of_numbers(name, kind, table.pick(values), feature), declared=declared)
    if field.kind == "vector" and feature:
        return replace(_whole_rows(table.pick(field.vectors(column))), name=name)
    cells, codes = column.distinct
    keys = table.pick(codes).astype(np.uint64) + np.uint64(1)
    # Only a value that many rows share can join them by mistake, so only those are read.
    for code in np.argsort(-np.bincount(codes))[:8].tolist():
        if field.is_empty(cells[code]) and not field.level(cells[code]):
            keys[keys == code + 1] = 0
    return Variable(name, kind, keys, None, feature, declared)
