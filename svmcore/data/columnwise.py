"""Encoding a whole table, a column at a time: the path of training and of files."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from svmcore import resources
from svmcore.arrays import Floats
from svmcore.data.categories import EMPTY, UNSEEN, Category
from svmcore.data.cells import MISSING, BadCell, Ints, listed, shown
from svmcore.data.column import BadRow
from svmcore.data.dates import Date, column_seconds
from svmcore.data.encoded import Encoded, Gaps
from svmcore.data.kinds import file_notation
from svmcore.data.numeric import Numeric, Sparse
from svmcore.data.objects import csr
from svmcore.data.rows import TOO_LARGE, as_csr
from svmcore.data.table import Table
from svmcore.data.text import Text
from svmcore.errors import InputError, LimitError

if TYPE_CHECKING:
    from svmcore.data.encoder import Encoder


def _check_dense_size(rows: int, width: int) -> None:
    if rows * width > 1 << 24 and 8 * rows * width > resources.memory_bytes() / 2:
        raise LimitError(f"{rows:,} rows of {width:,} features would fill over half the memory: use fewer at a time")


class TableEncoder:
    """One table on its way through an encoder."""

    def __init__(self, encoder: "Encoder", table: Table) -> None:
        self._encoder, self._table, self._gaps = encoder, table, Gaps()
        self._notes = table.notes
        self._positions = self._match()

    def encode(self) -> Encoded:
        encoder, table = self._encoder, self._table
        if not encoder.sparse:
            _check_dense_size(len(table), encoder.n_features)
        first = encoder.features[0]
        if isinstance(first, Sparse):
            X = self._sparse(first)
        elif encoder.sparse:
            X = sparse.hstack([self._as_sparse(feature) for feature in encoder.features], "csr")
        elif isinstance(first, Numeric) and len(encoder.features) == 1:
            X = self._numeric(first)
        else:
            X = np.zeros((len(table), encoder.n_features))
            for feature, offset in encoder.placed:
                if isinstance(feature, Category):
                    rows, slots = self._category(feature)
                    X[rows, offset + slots] = np.take(feature.heights, slots) if feature.heights else 1.0
                else:
                    X[:, offset : offset + feature.width] = self._block(feature)
        if not self._gaps.rows:
            return Encoded(X, self._notes)
        result = self._gaps.result(X, encoder.names, len(encoder.used), self._place)
        return Encoded(X, self._notes + result.warnings, result.empty)

    def _place(self, *rows: int, total: int | None = None) -> str:
        return self._table.place(*self._table.rows[list(rows)].tolist(), total=total)

    def _match(self) -> Sequence[int]:
        """Where each of the model's input columns stands in the table."""
        encoder, table = self._encoder, self._table
        if table.sparse and not encoder.numeric:
            raise InputError(f"sparse rows hold only numbers, but {encoder.takes()}: send lists or named rows")
        if table.named and (encoder.named or not table.ordered or set(table.names).issuperset(encoder.names)):
            found = {j: table.position(encoder.names[j]) for j in encoder.used}
            # A column that the model knows under its exact name never stands in for another.
            absent = [
                shown(encoder.names[j])
                for j, at in found.items()
                if at is None or (table.names[at] != encoder.names[j] and table.names[at] in encoder.name_set)
            ]
            if absent and not encoder.named:
                raise InputError(
                    f"the rows have names, but the model's columns have none: {encoder.takes()}, as a list"
                )
            if absent:
                raise InputError(
                    f"there is no column {listed(absent)}: the columns are {table.listed_names()}; "
                    "correct the header, or set header=false if there is none"
                )
            return [found.get(j) or 0 for j in range(encoder.n_inputs)]
        if table.index_base is not None:
            past = (
                np.flatnonzero(table.pick(table.matrix)[:, encoder.n_inputs :].getnnz(axis=1)).tolist()
                if table.width > encoder.n_inputs
                else []
            )
            if past and not (isinstance(encoder.features[0], Sparse) and encoder.features[0].spill):
                last = encoder.n_inputs - 1 + table.index_base
                self._notes += (
                    f"{self._place(*past[:10], total=len(past))}: indices past the model's last, {last}, were ignored",
                )
        elif (
            table.from_file
            and not table.taken
            and encoder.taken
            and table.width == encoder.n_inputs + len(encoder.taken)
        ):
            return [j for j in range(table.width) if j not in encoder.taken]
        elif table.width != encoder.n_inputs:
            raise InputError(f"the rows have {table.width:,} values, but {encoder.takes()}")
        return range(encoder.n_inputs)

    def _block(self, feature: Any) -> Any:
        if isinstance(feature, Numeric):
            return self._numeric(feature)
        return self._date(feature) if isinstance(feature, Date) else self._text(feature)

    def _as_sparse(self, feature: Any) -> Any:
        if not isinstance(feature, Category):
            return sparse.csr_matrix(self._block(feature))
        rows, slots = self._category(feature)
        count = len(self._table)
        heights = np.take(feature.heights, slots) if feature.heights else np.ones(len(rows))
        return csr(heights, slots, rows.searchsorted(np.arange(count + 1)), (count, feature.width))

    def _values(self, columns: Sequence[int], units: dict[int, str]) -> Any:
        """These inputs as a matrix, with NaN where empty. It may be the table's own."""
        table, positions = self._table, [self._positions[j] for j in columns]
        if table.matrix is None:
            values = np.empty((len(positions), len(table)))
            for target, j, position in zip(values, columns, positions, strict=True):
                column = table.column(position)
                numbers = column.plain_numbers(table.decimal or ".")
                if numbers is None:
                    with table.blaming(self._encoder.names[j]):
                        numbers = column.numbers(file_notation(column, table.decimal, units.get(j, "")))
                target[:] = table.pick(numbers)
            return values.T
        matrix = table.pick(table.matrix)
        if table.sparse:
            width = max(table.width, self._encoder.n_inputs)
            matrix = csr(matrix.data, matrix.indices, matrix.indptr, (len(table), width))
        if positions != list(range(matrix.shape[1])):
            matrix = matrix[:, positions]
        return matrix.toarray() if table.sparse else matrix

    def _numeric(self, feature: Numeric) -> Floats:
        columns = feature.columns.tolist()
        values = self._values(columns, dict(feature.units))
        X, finite = feature.apply(values, np.arange(len(columns)))
        for slot in () if finite else np.flatnonzero(~np.isfinite(X).all(axis=0)).tolist():
            self._refuse_infinite(X[:, slot], values[:, slot], columns[slot])
            rows = np.flatnonzero(np.isnan(X[:, slot]))
            X[rows, slot] = (feature.fill[slot] - feature.center[slot]) / feature.scale[slot]
            self._gaps.rows[columns[slot], EMPTY] = rows
        return X

    def _refuse_infinite(self, scaled: Floats, values: Floats, j: int) -> None:
        for row in np.flatnonzero(np.isinf(scaled))[:1].tolist():
            expected = "a finite number" if np.isinf(values[row]) else TOO_LARGE
            with self._table.blaming(self._encoder.names[j]):
                raise BadRow(int(self._table.rows[row]), BadCell(expected, values[row]))

    @np.errstate(over="ignore")
    def _sparse(self, feature: Sparse) -> Any:
        table = self._table
        if table.sparse and isinstance(self._positions, range):
            matrix = table.pick(table.matrix)
        else:
            values = self._values(range(feature.size), {})
            for j in np.flatnonzero(~np.isfinite(values).all(axis=0)).tolist():
                self._refuse_infinite(values[:, j], values[:, j], j)
                self._gaps.rows[j, EMPTY] = np.flatnonzero(np.isnan(values[:, j]))
            matrix = sparse.csr_matrix(np.nan_to_num(values) if self._gaps.rows else values, dtype=np.float64)
        X = feature.apply(matrix)
        if X is not matrix and not np.isfinite(X.data).all():
            row = X.indptr.searchsorted(np.isinf(X.data).argmax(), side="right") - 1
            raise InputError(f"{self._place(row)}: a value is too large to be scaled: correct it")
        return X

    def _category(self, feature: Category) -> tuple[Ints, Ints]:
        """The rows that have an output, and which."""
        column = self._table.column(self._positions[feature.column])
        with self._table.blaming(self._encoder.names[feature.column]):
            slots, states = np.array(column.each(feature.locate), np.int32).T
        cells, codes = column.distinct
        codes = self._table.pick(codes)
        for state in (EMPTY, UNSEEN):
            if state in states and len(rows := np.flatnonzero(states[codes] == state)):
                self._gaps.rows[feature.column, state] = rows
                self._gaps.unseen[feature.column] = cells[codes[rows[0]]]
        own = slots[codes]
        rows = np.flatnonzero(own >= 0)
        return rows, own if len(rows) == len(own) else own[rows]

    def _date(self, feature: Date) -> Floats:
        with self._table.blaming(self._encoder.names[feature.column]):
            times = self._table.pick(column_seconds(self._table.column(self._positions[feature.column]), feature.form))
        X = np.array(feature.outputs(times)).T
        if len(rows := np.flatnonzero(np.isnan(times))):
            X[rows] = 0.0
            self._gaps.rows[feature.column, EMPTY] = rows
        return X

    def _text(self, feature: Text) -> Any:
        column = self._table.column(self._positions[feature.column])
        with self._table.blaming(self._encoder.names[feature.column]):
            texts = column.levels
        used, codes = np.unique(self._table.pick(column.distinct[1]), return_inverse=True)
        texts = [texts[code] for code in used.tolist()]
        if len(rows := np.flatnonzero(np.array([text in MISSING for text in texts])[codes])):
            self._gaps.rows[feature.column, EMPTY] = rows
        return as_csr([feature.entries(texts, feature.width, 0)], len(texts), feature.width)[codes]
