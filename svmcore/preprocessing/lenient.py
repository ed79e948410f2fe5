"""Inputs that set a row with a bad cell aside, where the usual ones refuse the whole table.

A bad cell is read as an empty one, so a table takes one more pass over a column's different values, however many are
bad. A column with none is read as it always is.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from svmcore.arrays import Floats
from svmcore.data import Column
from svmcore.data.cells import BadCell, Ints
from svmcore.data.column import BadRow
from svmcore.preprocessing.inputs import Inputs
from svmcore.schema import Field


@dataclass(frozen=True)
class _Read:
    """A value for each row that was read, or for each different cell; and what is wrong in each row that is bad."""

    values: Any
    faults: dict[int, str]


class LenientInputs(Inputs):
    def number(self, column: int) -> Floats:
        cells, own = self._column(column), self._field(column)
        found = cells.once(("lenient", own), partial(_numbers, cells, own, self._may_settle))
        values: Floats = self.table.pick(self._noted(column, found))
        return values

    def vectors(self, column: int) -> Floats:
        cells, own = self._column(column), self._field(column)
        vectors: Floats = self.table.pick(
            self._noted(column, cells.once(("lenient", own), partial(_vectors, cells, own)))
        )
        return vectors

    def levels(self, column: int) -> tuple[list[str], Ints]:
        cells, own = self._column(column), self._field(column)
        found = cells.once(("lenient levels", own), partial(_each, cells, own.level, ""))
        return self._noted(column, found), self.table.pick(cells.distinct[1])

    def _noted(self, column: int, found: _Read) -> Any:
        if found.faults:
            rows = np.flatnonzero(np.isin(self.table.rows, list(found.faults)))
            self._reject(column, rows, (found.faults[row] for row in self.table.rows[rows].tolist()))
        return found.values


def _each(cells: Column, read: Callable[[Any], Any], blank: Any) -> _Read:
    (distinct, codes), values, faults = cells.distinct, [], {}
    for code, cell in enumerate(distinct):
        try:
            values.append(read(cell))
        except BadCell as fault:
            values.append(blank)
            faults[code] = str(fault)
    rows = np.flatnonzero(np.isin(codes, list(faults)))
    return _Read(values, {row: faults[code] for row, code in zip(rows.tolist(), codes[rows].tolist(), strict=True)})


def _numbers(cells: Column, own: Field, settle: bool) -> _Read:
    try:
        return _Read(own.numbers(cells, settle), {})
    except BadRow:
        found = _each_number(cells, own)
    # The other decimal mark wins where it would have, had the cells that neither can read not been there.
    if settle and (other := own.with_other_mark(cells)) is not None:
        second = _each_number(cells, other)
        found = second if second.faults.keys() < found.faults.keys() else found
    return found


def _each_number(cells: Column, own: Field) -> _Read:
    """Arrow reads the plain numerals, so that one bad cell does not send a million good ones through Python."""
    import pyarrow.compute as pc

    values, rest = np.empty(len(cells)), np.arange(len(cells))
    if cells.is_text and not cells.is_mixed and own.kind == "numeric":
        numeral = rf"^-?[0-9]+([{own.decimal}][0-9]+)?$"
        plain = np.asarray(pc.match_substring_regex(cells.cells, numeral).fill_null(False))
        if (bulk := own.in_bulk(Column(cells.cells.filter(plain)))) is not None:
            values[plain], rest, cells = bulk, rest[~plain], Column(cells.cells.filter(~plain))
    found = _each(cells, own.number, math.nan)
    values[rest] = np.array(found.values, np.float64)[cells.distinct[1]]
    return _Read(values, {int(rest[row]): fault for row, fault in found.faults.items()})


def _vectors(cells: Column, own: Field) -> _Read:
    try:
        return _Read(own.vectors(cells), {})
    except BadRow:
        found = _each(cells, own.vector, np.full(own.size, np.nan))
        return _Read(np.array(found.values)[cells.distinct[1]], found.faults)
