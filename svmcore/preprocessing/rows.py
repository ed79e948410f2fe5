"""Encoding a request's rows one by one, with no table in between.

Ordinary numbers and known levels are written on the spot. Any other cell goes to its field and its feature, as a
table's cells do, and whatever those refuse is left for the table's path to settle or to explain.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from svmcore.data.cells import folded, listed, shown
from svmcore.data.table import Places
from svmcore.errors import InputError
from svmcore.preprocessing.categories import Category
from svmcore.preprocessing.feature import Feature, OneColumn
from svmcore.preprocessing.findings import Encoded, Findings, Flags, State
from svmcore.preprocessing.numeric import Numeric
from svmcore.preprocessing.text import Text, as_csr
from svmcore.readers.objects import not_a_row
from svmcore.schema import Field, Schema


class RowEncoder:
    """The features of an encoder as flat lists of plain values, for rows that are all named or all positional."""

    def __init__(self, schema: Schema, placed: Sequence[tuple[Feature, int]], sparse: bool, by_name: bool) -> None:
        self._schema, self._sparse, self._by_name = schema, sparse, by_name
        self._width = sum(feature.width for feature, _ in placed)
        self._used = sorted({column for feature, _ in placed for column in feature.inputs})
        keys: Sequence[Any] = schema.names if by_name else range(schema.width)
        self._numbers: list[tuple[Any, int, float, float, float, float, tuple[Numeric, int, int]]] = []
        self._others: list[tuple[Any, int, Mapping[str, tuple[int, float]], OneColumn, Field]] = []
        self._texts: list[tuple[Any, int, Text, Field]] = []
        for feature, offset in placed:
            if isinstance(feature, Numeric):
                parts = (feature.columns, feature.center, feature.scale, *feature.ordinary(schema))
                for slot, (j, *figures) in enumerate(zip(*(part.tolist() for part in parts), strict=True)):
                    self._numbers.append((keys[j], offset + slot, *figures, (feature, slot, j)))  # type: ignore[arg-type]
            elif isinstance(feature, Text):
                self._texts.append((keys[feature.column], offset, feature, schema[feature.column]))
            elif isinstance(feature, OneColumn):
                own, known = schema[feature.column], dict[str, tuple[int, float]]()
                if isinstance(feature, Category):
                    slots = ((level, slot) for level, slot in feature.slot_of.items() if own.level(level) == level)
                    known = {level: (offset + slot, feature.height(slot)) for level, slot in slots if slot >= 0}
                self._others.append((keys[feature.column], offset, known, feature, own))

    def encode(self, rows: Sequence[Any]) -> Encoded:
        """Raises BadCell for a cell that cannot be read alone."""
        width, length = self._width, self._schema.width
        X: Any = None if self._sparse else np.zeros((len(rows), width))
        # Both take out[row * width + slot] = value.
        out: Any = {} if X is None else X.data.cast("B").cast("d")
        texts: list[list[str]] = [[] for _ in self._texts] if self._texts else []
        flags: Flags = {}
        for i, row in enumerate(rows):
            if type(row) is not dict if self._by_name else type(row) is not list or len(row) != length:
                self._check(row, i)
            try:
                found = self._write(row, i, out, i * width, texts)
            except KeyError:
                found = self._write(self._renamed(row, i), i, out, i * width, texts)
            for column, state, detail in found:
                flags.setdefault((column, state), ([], detail))[0].append(i)
        if X is None:
            parts = [text.entries(own, width, at) for (_, at, text, _), own in zip(self._texts, texts, strict=True)]
            if out or not parts:
                parts.append((np.fromiter(out, np.int64), np.fromiter(out.values(), np.float64)))
            X = as_csr(parts, len(rows), width)
        return Findings().encoded(X, flags, self._schema.names, len(self._used), _places) if flags else Encoded(X)

    def _write(self, row: Any, i: int, out: Any, base: int, texts: list[list[str]]) -> list[tuple[int, State, Any]]:
        found: list[tuple[int, State, Any]] = []
        for key, slot, center, scale, low, high, source in self._numbers:
            cell = row[key]
            if (type(cell) is float or type(cell) is int) and low < cell < high:
                out[base + slot] = (cell - center) / scale
                continue
            numeric, at, column = source
            out[base + slot], state = numeric.output(at, cell, self._schema[column])
            if state:
                found.append((column, state, state == State.FAR and (numeric.low[at], numeric.high[at])))
        for key, offset, known, feature, own in self._others:
            cell = row[key]
            if type(cell) is str and cell in known:
                slot, value = known[cell]
                out[base + slot] = value
            elif state := feature.write(cell, own, out, base + offset):
                found.append((feature.column, state, state == State.UNSEEN and own.level(cell)))
        for n, (key, _, text, own) in enumerate(self._texts) if texts else ():
            # By position, since a row is written again if one of its names needs another spelling.
            texts[n][i:] = [level := own.level(row[key])]
            if not level:
                found.append((text.column, State.EMPTY, None))
        return found

    def _check(self, row: Any, i: int) -> None:
        if not isinstance(row, Mapping if self._by_name else (list, tuple, np.ndarray)):
            raise not_a_row(i, row)
        if not self._by_name and len(row) != self._schema.width:
            raise InputError(f"row {i} has {len(row)} values, but {self._schema.takes()}")

    def _renamed(self, row: Mapping[Any, Any], i: int) -> dict[Any, Any]:
        """The row under the model's own spelling of its names."""
        schema = self._schema
        loose = {folded(str(key)): cell for key, cell in row.items() if key not in schema.name_set}
        wanted = [schema.names[j] for j in self._used]
        absent = [shown(name) for name in wanted if name not in row and folded(name) not in loose]
        if absent and not schema.named:
            raise InputError(f"row {i} has names, but the model's columns have none: {schema.takes()}, as a list")
        if absent:
            raise InputError(
                f"row {i} has no column {listed(absent)}: it has {listed([shown(key) for key in row]) or 'none'}; "
                "correct the name, or send null for a value that is not known"
            )
        return {name: row[name] if name in row else loose[folded(name)] for name in wanted}


def _places(rows: Any) -> Places:
    return Places("row", [int(row) for row in rows[:10]], len(rows))
