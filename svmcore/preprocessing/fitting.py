"""Fitting an encoder's features to a table. A row of weight w counts as w rows."""

from collections import defaultdict

import numpy as np

from svmcore.arrays import Floats
from svmcore.data import Table
from svmcore.data.cells import shown
from svmcore.errors import InputError
from svmcore.preprocessing.categories import fit_category
from svmcore.preprocessing.dates import fit_date, fit_time_of_day
from svmcore.preprocessing.feature import NEVER_SEEN, Feature
from svmcore.preprocessing.inputs import Inputs
from svmcore.preprocessing.numeric import Empty, Numeric, Vector, moments
from svmcore.preprocessing.sparse import fit_sparse
from svmcore.preprocessing.text import fit_text
from svmcore.schema import Schema
from svmcore.schema.inference import is_sparse

_CONSTANT = "it has no two different values"
_EMPTY = "it is empty"
_ENOUGH_GAPS = 5


class FeatureFitter:
    """Fits each column's feature, or finds the reason to leave it out.

    An anomaly detector (`one_class`) leaves out no column for being constant or empty: a change there matters most.
    """

    def __init__(self, table: Table, schema: Schema, weight: Floats | None, scale: bool, one_class: bool) -> None:
        if weight is not None:
            counted = weight > 0
            if not counted.any():
                raise InputError("every weight is zero: give some rows a positive weight")
            if not counted.all():
                table, weight = table.take(counted), weight[counted]
            # Weights that are shares rather than counts must not make every level and word rare.
            weight = weight / min(1.0, float(weight.mean()))
        self._inputs, self._schema = Inputs(schema, table, (), own=True), schema
        self._weight, self._scale, self._one_class = weight, scale, one_class
        self.left_out = {j: own.note for j, own in schema.fields.items() if own.kind == "unused"}

    def features(self) -> list[Feature]:
        """Numbers first, then the other columns in their order."""
        schema, table = self._schema, self._inputs.table
        if is_sparse(table):
            return [fit_sparse(table.pick(table.matrix), self._weight, self._scale)]
        used = [j for j in range(schema.width) if j not in self.left_out]
        numeric = [j for j in used if schema[j].kind in ("numeric", "duration")]
        numbers = self._numeric(numeric, self._one_class)
        others = map(self._other, sorted(set(used).difference(numeric)))
        features = [feature for feature in (*numbers[:1], *others, *numbers[1:]) if feature is not None]
        reasons = "; ".join(f"{shown(schema.names[j])}: {why}" for j, why in sorted(self.left_out.items())[:10])
        # Rows that are all the same still make a model, one that always gives the same answer.
        if not features and len(numeric) == schema.width:
            self.left_out = {}
            features = self._numeric(numeric, keep_constant=True)
        if not features:
            raise InputError(f"no column is left to learn from ({reasons}): add one, or list one under `categorical`")
        return features

    def _numeric(self, listed: list[int], keep_constant: bool) -> list[Feature]:
        """The numbers, and then an indicator for each column whose gaps tell something."""
        if not listed:
            return []
        values, columns = self._inputs.numbers(listed), np.array(listed, np.int64)
        low, high = (reduce.reduce(values, axis=0).astype(np.float64) for reduce in (np.fmin, np.fmax))
        for slot in np.flatnonzero(np.isinf(low) | np.isinf(high))[:1].tolist():
            row = int(np.isinf(values[:, slot]).argmax())
            self._inputs.refuse(listed[slot], np.array([row]), values[[row], slot])
        mean, deviation = moments(values, self._weight)
        indicators: list[Feature] = []
        for slot, column in enumerate(listed):
            own = self._schema[column]
            if (own.sentinels or self._one_class) and (gaps := self._gaps(values[:, slot])):
                if self._one_class:
                    indicators.append(Empty(column, min(NEVER_SEEN, max(gaps * (1 - gaps), 1e-12) ** -0.5)))
                elif gaps < 1 and gaps * self._rows >= _ENOUGH_GAPS:
                    indicators.append(Empty(column, 1.0))
            if own.bounds:
                tame = np.where(np.isin(values[:, slot], own.bounds), np.nan, values[:, slot])
                (mean[slot],), (deviation[slot],) = moments(tame[:, None], self._weight)
                low[slot], high[slot] = np.fmin.reduce(tame), np.fmax.reduce(tame)
        kept = ~np.isnan(mean) if keep_constant else deviation > 0
        indicated = {column for feature in indicators for column in feature.inputs}
        for column, empty in zip(columns[~kept].tolist(), np.isnan(mean[~kept]).tolist(), strict=True):
            if column not in indicated:
                self.left_out[column] = _EMPTY if empty else _CONSTANT
        if not kept.any():
            return indicators
        # Any change in a constant column is then many deviations.
        least = 1e-6 * np.where(mean == 0, 1.0, np.abs(mean)) if self._one_class else 1.0
        deviation = np.where(deviation > 0, deviation, least)
        fill = mean.clip(low, high)
        if self._one_class:
            far = high + NEVER_SEEN * (deviation if self._scale else np.nanmax(deviation))
            fill = np.where(np.isin(columns, list(indicated)), fill, far)
        center, scale = (mean, deviation) if self._scale else (np.zeros(len(mean)), np.ones(len(mean)))
        return [Numeric(columns[kept], *(part[kept] for part in (fill, center, scale, low, high))), *indicators]

    @property
    def _rows(self) -> float:
        return len(self._inputs) if self._weight is None else float(self._weight.sum())

    def _gaps(self, values: Floats) -> float:
        return float(np.average(np.isnan(values), weights=self._weight))

    def _other(self, column: int) -> Feature | None:
        kind, inputs, reason = self._schema[column].kind, self._inputs, _CONSTANT
        feature: Feature | None
        if kind in ("date", "time"):
            feature = (fit_date if kind == "date" else fit_time_of_day)(column, inputs.number(column), self._weight)
        elif kind == "vector":
            feature = self._vector(column)
        elif kind == "text":
            feature, reason = fit_text(column, self._counts(column)), "none of its words comes up twice"
        else:
            feature, reason = self._category(column)
        if feature is None or not feature.width:
            self.left_out[column] = reason
            return None
        return feature

    def _vector(self, column: int) -> Vector | None:
        mean, deviation = moments(self._inputs.vectors(column), self._weight)
        if not deviation.any():
            return None
        mean, deviation = np.nan_to_num(mean), np.where(deviation > 0, deviation, 1.0)
        return Vector(column, mean, *((mean, deviation) if self._scale else (np.zeros(len(mean)), np.ones(len(mean)))))

    def _category(self, column: int) -> tuple[Feature | None, str]:
        counts = self._counts(column)
        category = fit_category(column, counts, self._one_class)
        if len(category.levels) > 1 and set(category.slots) == {0} and (category.missing < 1 or self._one_class):
            return None, "each of its values is in too few rows to learn from, as with ids"
        filled = sum(counts.values()) - counts.get("", 0)
        if self._one_class or (category.width > 1 and (filled > 1 or len(self._inputs) <= 10)):
            return category, ""
        return None, _EMPTY if not filled else "only one row has a value" if filled <= 1 < len(counts) else _CONSTANT

    def _counts(self, column: int) -> dict[str, float]:
        levels, codes = self._inputs.levels(column)
        counts: defaultdict[str, float] = defaultdict(float)
        for level, total in zip(levels, np.bincount(codes, self._weight, len(levels)).tolist(), strict=True):
            if total:
                counts[level] += total
        return counts
