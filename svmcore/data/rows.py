"""Encoding JSON rows one by one, with no table in between: the path of a request."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from svmcore.arrays import Floats
from svmcore.data.categories import EMPTY, UNSEEN, Category
from svmcore.data.cells import MISSING, BadCell, Ints, Notation, folded, level_text, listed, shown
from svmcore.data.encoded import Encoded, Gaps
from svmcore.data.numeric import Numeric, Sparse
from svmcore.data.objects import csr, not_a_row
from svmcore.data.text import Text
from svmcore.errors import InputError

if TYPE_CHECKING:
    from svmcore.data.encoder import Encoder

TOO_LARGE = "a number of a size that can be scaled"
# Any float or int below this converts and scales without overflow, for all but absurd scales.
_ORDINARY = 1e150
_DECIMAL_COMMA = re.compile(r"^[^,]*,[^,.]*$")


class RowEncoder:
    """The features of an encoder as flat lists of plain values, for rows that are all dicts or all lists."""

    def __init__(self, encoder: "Encoder", by_name: bool) -> None:
        self._encoder, self._by_name = encoder, by_name
        self._keys: Sequence[Any] = encoder.names if by_name else range(encoder.n_inputs)
        self._numbers: list[tuple[Any, int, float, float, float, tuple[int, float, Notation]]] = []
        self._others: list[tuple[Any, int, Mapping[str, tuple[int, float]], Any]] = []
        self._texts: list[tuple[Any, int, Text]] = []
        for feature, offset in encoder.placed:
            if isinstance(feature, Numeric):
                units = dict(feature.units)
                parts = (feature.columns, feature.center, feature.scale, feature.fill)
                for slot, (j, center, scale, fill) in enumerate(zip(*(p.tolist() for p in parts), strict=True), offset):
                    bound = _ORDINARY if abs(scale) > 1 / _ORDINARY and abs(center) < _ORDINARY else 0.0
                    self._numbers.append(
                        (self._keys[j], slot, center, scale, bound, (j, fill, Notation(unit=units.get(j, ""))))
                    )
            elif isinstance(feature, Text):
                self._texts.append((self._keys[feature.column], offset, feature))
            elif not isinstance(feature, Sparse):
                slots = {}
                if isinstance(feature, Category):
                    slots = {level: (offset + s, feature.height(s)) for level, s in feature.slot_of.items() if s >= 0}
                self._others.append((self._keys[feature.column], offset, slots, feature))

    def encode(self, rows: Sequence[Any]) -> Encoded:
        encoder = self._encoder
        width = encoder.n_features
        X: Any = None if encoder.sparse else np.zeros((len(rows), width))
        # Both take out[row * width + slot] = value.
        out: Any = {} if X is None else X.data.cast("B").cast("d")
        texts: list[list[str]] = [[] for _ in self._texts] if self._texts else []
        gaps = None
        for i, row in enumerate(rows):
            if type(row) is not dict if self._by_name else type(row) is not list or len(row) != encoder.n_inputs:
                self._check(row, i)
            try:
                gaps = self._write(row, i, out, i * width, texts, gaps)
            except KeyError:
                gaps = self._write(self._renamed(row, i), i, out, i * width, texts, gaps)
        if X is None:
            parts = [
                feature.entries(own, width, offset)
                for (_, offset, feature), own in zip(self._texts, texts, strict=True)
            ]
            if out or not parts:
                parts.append((np.fromiter(out, np.int64), np.fromiter(out.values(), np.float64)))
            X = as_csr(parts, len(rows), width)
        return Encoded(X) if gaps is None else gaps.result(X, encoder.names, len(encoder.used))

    def _write(self, row: Any, i: int, out: Any, base: int, texts: list[list[str]], gaps: Gaps | None) -> Gaps | None:
        found = []
        try:
            for key, slot, center, scale, bound, rest in self._numbers:
                cell = row[key]
                if (type(cell) is float or type(cell) is int) and -bound < cell < bound:
                    out[base + slot] = (cell - center) / scale
                    continue
                column, fill, notation = rest
                if self._encoder.decimal == "," and isinstance(cell, str) and _DECIMAL_COMMA.search(cell):
                    notation = Notation(",", notation.unit)
                value = notation.number(cell)
                if math.isnan(value):
                    value = fill
                    found.append((column, EMPTY, cell))
                out[base + slot] = value = (value - center) / scale
                if math.isinf(value):
                    raise BadCell(TOO_LARGE, cell)
            for key, offset, slots, feature in self._others:
                cell = row[key]
                if type(cell) is str and cell in slots:
                    slot, value = slots[cell]
                    out[base + slot] = value
                elif state := feature.write(cell, out, base + offset):
                    found.append((feature.column, state, cell))
            for n, (key, _, feature) in enumerate(self._texts) if texts else ():
                # By position, since a row is written again if one of its names needs another spelling.
                texts[n][i:] = [text := level_text(row[key])]
                if text in MISSING:
                    found.append((feature.column, EMPTY, text))
        except BadCell as fault:
            name = key if self._by_name else self._encoder.names[key]
            raise InputError(f"row {i}, column {shown(name)}: {fault}") from None
        for column, state, cell in found:
            gaps = gaps or Gaps()
            gaps.rows[column, state].append(i)
            if state == UNSEEN:
                gaps.unseen.setdefault(column, cell)
        return gaps

    def _check(self, row: Any, i: int) -> None:
        if not isinstance(row, dict if self._by_name else (list, tuple, np.ndarray)):
            raise not_a_row(i, row)
        if not self._by_name and len(row) != self._encoder.n_inputs:
            raise InputError(f"row {i} has {len(row)} values, but {self._encoder.takes()}")

    def _renamed(self, row: dict[Any, Any], i: int) -> dict[Any, Any]:
        """The row under the model's own spelling of its names."""
        loose = {folded(str(key)): cell for key, cell in row.items() if key not in self._encoder.name_set}
        wanted = [self._keys[j] for j in self._encoder.used]
        absent = [shown(name) for name in wanted if name not in row and folded(name) not in loose]
        if absent and not self._encoder.named:
            raise InputError(
                f"row {i} has names, but the model's columns have none: {self._encoder.takes()}, as a list"
            )
        if absent:
            raise InputError(
                f"row {i} has no column {listed(absent)}: it has {listed([shown(key) for key in row]) or 'none'}; "
                "correct the name, or send null for a value that is not known"
            )
        return {name: row[name] if name in row else loose[folded(name)] for name in wanted}


def as_csr(parts: list[tuple[Ints, Floats]], rows: int, width: int) -> Any:
    """CSR from runs of entries, each a value under the key row * width + column."""
    keys, values = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    order = keys.argsort(kind="stable")
    keys = keys[order]
    return csr(values[order], keys % width, keys.searchsorted(np.arange(0, (rows + 1) * width, width)), (rows, width))
