"""A table's columns as a model's inputs: matched to the schema, and read by it."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from svmcore.arrays import Floats
from svmcore.data import Column, Table
from svmcore.data.cells import BadCell, Ints, listed, shown
from svmcore.data.table import Places
from svmcore.errors import InputError
from svmcore.preprocessing.findings import Flags, State
from svmcore.readers.objects import csr
from svmcore.schema import Field, Schema
from svmcore.schema.field import date_order

TOO_LARGE = "a number of a size that can be scaled"


class Inputs:
    """Features take their values from it, by input column, and flag the rows in which something was amiss.

    The table that the schema was inferred from (`own`) is read by the schema alone. Any other may show a notation.
    """

    def __init__(self, schema: Schema, table: Table, used: Sequence[int], own: bool = False) -> None:
        self.schema, self.table, self._own = schema, table, own
        self.flags: Flags = {}
        self._positions = range(schema.width) if own else _match(schema, table, used)

    def __len__(self) -> int:
        return len(self.table)

    def flag(self, column: int, state: State, rows: Ints, detail: object = None) -> None:
        if len(rows):
            self.flags[column, state] = rows, detail

    def places(self, rows: Any) -> Places:
        return self.table.places(self.table.rows[rows])

    def refuse(self, column: int, rows: Ints, values: Floats) -> None:
        """These rows, whose `values` in this column give no finite output."""
        faults = (BadCell("a finite number" if np.isinf(cell).any() else TOO_LARGE, cell.tolist()) for cell in values)
        self._reject(column, rows, faults)

    def number(self, column: int) -> Floats:
        """With NaN where a cell is empty."""
        with self._blaming(column):
            values: Floats = self.table.pick(self._field(column).numbers(self._column(column), self._may_settle))
        return values

    def numbers(self, columns: Sequence[int]) -> Any:
        """Several as a matrix, which may be the table's own."""
        table = self.table
        if table.matrix is None:
            values = np.empty((len(columns), len(table)))
            for target, column in zip(values, columns, strict=True):
                target[:] = self.number(column)
            return values.T
        matrix, positions = self.sparse_matrix() if table.sparse else table.pick(table.matrix), self._positions
        if len(columns) != matrix.shape[1] or list(columns) != list(positions):
            matrix = matrix[:, [positions[column] for column in columns]]
        matrix = matrix.toarray() if table.sparse else matrix
        listed_only = self.schema.usual.missing is None and table.dialect.missing is None
        special = [(at, j) for at, j in enumerate(columns) if not listed_only or j in self.schema.fields]
        if special:
            matrix = matrix.astype(np.float64)
            for at, column in special:
                matrix[:, at] = np.where(np.isinf(matrix[:, at]), np.inf, self._field(column).cleaned(matrix[:, at]))
        return matrix

    def sparse_matrix(self) -> Any:
        """A LIBSVM file's last columns may all be zero, and then it is narrower than the model."""
        matrix = self.table.pick(self.table.matrix)
        width = max(self.table.width, self.schema.width)
        return (
            matrix if width == matrix.shape[1] else csr(matrix.data, matrix.indices, matrix.indptr, (len(self), width))
        )

    @property
    def is_in_order(self) -> bool:
        return isinstance(self._positions, range)

    def levels(self, column: int) -> tuple[list[str], Ints]:
        """The different levels or texts, "" for an empty cell, and for each row the index of its own."""
        cells, field = self._column(column), self._field(column)
        with self._blaming(column):
            levels = cells.once(("levels", field), lambda: cells.each(field.level))
        return levels, self.table.pick(cells.distinct[1])

    def vectors(self, column: int) -> Floats:
        with self._blaming(column):
            vectors: Floats = self.table.pick(self._field(column).vectors(self._column(column)))
        return vectors

    @property
    def _may_settle(self) -> bool:
        """A column cannot overrule the file's decimal mark, nor a later batch the mark that the first was read with."""
        return self.table.start == 0 and not self.table.dialect.decimal

    def _reject(self, column: int, rows: Ints, faults: Iterable[object]) -> None:
        table, name = self.table, shown(self.schema.names[column])
        read = table.rows[rows]
        for row, number, fault in zip(read.tolist(), table.numbers[read].tolist(), faults, strict=True):
            table.reject(row, f"{table.numbered_by} {number}, column {name}: {fault}")

    def _field(self, column: int) -> Field:
        own, table, dialect = self.schema[column], self.table, self.table.dialect
        if self._own:
            return own
        if own.decimal == "," and not own.thousands and not table.options.decimal:
            # In a column that never reached a thousand, 1,250 is not made 1250 by the points in another.
            if dialect.decimal == "." and not self._column(column).needs_mark("."):
                dialect = dialect.found(decimal=None)
            # A format 1 model took its training file's mark for that of every delimited file.
            elif self.schema.usual.decimal == "," and dialect.format == "csv" and dialect.separator != ",":
                dialect = dialect.found(decimal=dialect.decimal or ",")
        own = own.under(dialect)
        if own.kind == "date" and not own.date_format and own.in_bulk(cells := self._column(column)) is None:
            table.settled[column] = table.settled.get(column) or date_order(cells)
            return replace(own, date_format=table.settled[column])
        return own

    def _column(self, column: int) -> Column:
        return self.table.column(self._positions[column])

    def _blaming(self, column: int) -> AbstractContextManager[None]:
        return self.table.blaming(self.schema.names[column])


def _match(schema: Schema, table: Table, used: Sequence[int]) -> Sequence[int]:
    """Where each of the model's input columns stands in the table."""
    if table.named and (schema.named or not table.ordered or set(table.names).issuperset(schema.names)):
        found = {j: table.position(schema.names[j]) for j in used}
        # A column that the model knows under its exact name never stands in for another.
        absent = [
            shown(schema.names[j])
            for j, at in found.items()
            if at is None or (table.names[at] != schema.names[j] and table.names[at] in schema.name_set)
        ]
        if absent and not schema.named:
            raise InputError(f"the rows have names, but the model's columns have none: {schema.takes()}, as a list")
        if absent:
            raise InputError(
                f"there is no column {listed(absent)}: the columns are {table.listed_names()}; "
                "correct the header, or set header=false if there is none"
            )
        return [found.get(j) or 0 for j in range(schema.width)]
    if table.width == schema.width or table.dialect.format == "libsvm":
        return range(schema.width)
    if table.dialect.format != "memory" and not table.taken and table.width == schema.width + len(schema.taken):
        return [j for j in range(table.width) if j not in schema.taken]
    if table.width == len(used) == 1 and schema[used[0]].kind == "text":
        return [0] * schema.width
    raise InputError(f"the rows have {table.width:,} values, but {schema.takes()}")
