"""Fitting the features of an encoder to a table. A row of weight w counts as w rows."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from svmcore.arrays import Floats, as_dense
from svmcore.data.categories import Category, fit_category
from svmcore.data.cells import POINT, Bools, shown
from svmcore.data.dates import Date, column_seconds, fit_date
from svmcore.data.kinds import Kind, is_clock, is_named_as_date, kind_of
from svmcore.data.numeric import Numeric, Sparse, fit_sparse, is_dense_enough, moments
from svmcore.data.table import Table
from svmcore.data.text import Text, fit_text
from svmcore.errors import InputError

Feature = Numeric | Sparse | Category | Date | Text

_CONSTANT = "it has no two different values"
_EMPTY = "it is empty"
_TIME = "it is a time, and every later row would count as an anomaly"


@dataclass
class Learner:
    """Chooses each column's feature, or the reason to leave it out."""

    table: Table
    weight: Floats | None
    scale: bool
    one_class: bool
    left_out: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.weight is not None:
            counted = self.weight > 0
            if not counted.any():
                raise InputError("every weight is zero: give some rows a positive weight")
            if not counted.all():
                self.table, self.weight = self.table.take(counted), self.weight[counted]
            # Weights that are shares rather than counts must not make every level and word rare.
            self.weight = self.weight / min(1.0, float(self.weight.mean()))

    def features(self, ignore: Iterable[str | int], categorical: Iterable[str | int]) -> list[Feature]:
        table = self.table
        ignored, codes = set(map(table.find, ignore)), set(map(table.find, categorical))
        if table.sparse and not is_dense_enough(table.matrix):
            if ignored or codes:
                raise InputError("`ignore` and `categorical` do not apply to sparse data: change the matrix instead")
            return [fit_sparse(table.pick(table.matrix), self.weight, self.scale)]
        self.left_out = dict.fromkeys(ignored, "it is listed under `ignore`")
        kinds = {j: Kind("category") if j in codes else self._kind(j) for j in range(table.width) if j not in ignored}
        for j, kind in kinds.items():
            if kind.name == "id":
                self.left_out[j] = kind.note
            elif self.one_class and self._is_time(j, kind):
                self.left_out[j] = _TIME
            elif kind.note:
                self.notes.append(f"column {shown(table.names[j])} {kind.note}")
        features = self._fit({j: kind for j, kind in kinds.items() if j not in self.left_out})
        return features or self._last_resort(kinds)

    def _kind(self, j: int) -> Kind:
        if self.table.matrix is not None and not self._may_number_rows[j]:
            return Kind("numeric")
        with self.table.blaming(self.table.names[j]):
            return kind_of(self.table.column(j), self.table.names[j], self.table.decimal)

    @cached_property
    def _may_number_rows(self) -> Bools:
        """The columns of a matrix whose first values are whole and mostly different: only they need a closer look."""
        start = np.sort(as_dense(self.table.matrix[:64]), axis=0)
        return np.asarray(
            (start == np.round(start)).all(axis=0) & (2 * (start[1:] != start[:-1]).sum(axis=0) >= len(start))
        )

    def _is_time(self, j: int, kind: Kind) -> bool:
        if is_named_as_date(self.table.names[j]):
            return True
        if kind.name != "numeric":
            return kind.name == "date"
        with self.table.blaming(self.table.names[j]):
            return is_clock(self.table.column(j).numbers(kind.notation), self.table.names[j])

    def _fit(self, kinds: dict[int, Kind], keep_constant: bool = False) -> list[Feature]:
        numeric = {j: kind for j, kind in kinds.items() if kind.name == "numeric"}
        features: list[Feature | None] = [self._numeric(numeric, keep_constant) if numeric else None]
        for j, kind in kinds.items():
            if j not in numeric:
                with self.table.blaming(self.table.names[j]):
                    features.append(self._other(j, kind))
                if features[-1] is None:
                    self.left_out[j] = "none of its words comes up twice" if kind.name == "text" else _CONSTANT
        return [feature for feature in features if feature is not None]

    def _numeric(self, kinds: dict[int, Kind], keep_constant: bool) -> Numeric | None:
        table, columns = self.table, np.array(list(kinds), np.int64)
        values = self._values(kinds)
        if values.dtype.kind == "f" and np.isinf(values).any():
            j = int(columns[np.isinf(values).any(axis=0).argmax()])
            with table.blaming(table.names[j]):
                table.column(j).numbers(POINT)
        mean, deviation = moments(values, self.weight)
        kept = ~np.isnan(mean) if keep_constant else deviation > 0
        self.left_out |= {
            int(j): _EMPTY if np.isnan(m) else _CONSTANT for j, m in zip(columns[~kept], mean[~kept], strict=True)
        }
        if not kept.any():
            return None
        mean, deviation, columns = mean[kept], np.where(deviation > 0, deviation, 1.0)[kept], columns[kept]
        center, scale = (mean, deviation) if self.scale else (np.zeros(len(mean)), np.ones(len(mean)))
        units = tuple((j, kinds[j].notation.unit) for j in columns.tolist() if kinds[j].notation.unit)
        return Numeric(columns, mean, center, scale, units)

    def _values(self, kinds: dict[int, Kind]) -> Any:
        table = self.table
        if table.matrix is None:
            return np.array([table.pick(table.column(j).numbers(kind.notation)) for j, kind in kinds.items()]).T
        values = as_dense(table.pick(table.matrix))
        return values if len(kinds) == table.width else values[:, list(kinds)]

    def _other(self, j: int, kind: Kind) -> Feature | None:
        column = self.table.column(j)
        if kind.name == "date":
            return fit_date(j, kind.form, self.table.pick(column_seconds(column, kind.form)), self.weight)
        texts = column.levels
        totals = np.bincount(self.table.pick(column.distinct[1]), self.weight, len(texts)).tolist()
        counts: defaultdict[str, float] = defaultdict(float)
        for text, total in zip(texts, totals, strict=True):
            if total:
                counts[text] += total
        if kind.name == "text":
            feature = fit_text(j, counts.items())
            return feature if feature.width else None
        category = fit_category(j, counts)
        stray = len(self.table) > 10 and sum(counts.values()) - counts.get("", 0) <= 1
        return category if category.width > 1 and not stray else None

    def _last_resort(self, kinds: dict[int, Kind]) -> list[Feature]:
        """With nothing else to learn from, a column that counts up, or else a constant one, is a feature."""
        reasons = "; ".join(f"{shown(self.table.names[j])}: {why}" for j, why in sorted(self.left_out.items())[:10])
        usable = {j: kind for j, kind in kinds.items() if kind.name == "numeric"}
        usable |= {j: Kind(kind.if_alone, kind.notation) for j, kind in kinds.items() if kind.if_alone}
        for keep_constant in (False, True) if len(usable) == len(kinds) else (False,):
            self.left_out = {j: why for j, why in self.left_out.items() if j not in usable}
            if features := self._fit(usable, keep_constant):
                return features
        raise InputError(f"no column is left to learn from ({reasons}): add one, or list one under `categorical`")
