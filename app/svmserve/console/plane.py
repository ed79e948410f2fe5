"""A flat slice through a model's feature space, along the one or two features that move its scores most."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from svmcore.arrays import Floats, Indices, Matrix, as_dense
from svmcore.model import Model
from svmcore.prediction.multiclass import pairs_by_class
from svmcore.preprocessing import Category, Date, Encoder, Numeric, Sparse

# In multiply-adds. A whole picture is a fraction of a second, and a batch is too small to be spread over the cores.
_PICTURE_COST = 4e9
_BATCH_COST = 1e7
_FEWEST_STEPS, _MOST_STEPS = 16, 90
_CANDIDATES = 40
# Amounts make better axes than the 0 and 1 of a category, unless they matter far less.
_AMOUNT_BONUS = 3
_PROBES = np.linspace(0, 1, 5)
_DAY = 86_400


@dataclass(frozen=True)
class Direction:
    """An encoded feature, whose value v is `v * scale + center` in the user's units."""

    index: int
    name: str
    center: float = 0.0
    scale: float = 1.0


class Plane:
    """The other features stay at the support vectors' mean, which is near the boundary; in sparse rows, at zero."""

    def __init__(self, model: Model) -> None:
        # With a threshold, the labeller's intercept is moved so that its boundary is where the answer changes.
        self._machine, self.sparse = replace(model.labeller, platt=None), model.encoder.sparse
        # The plane lies before any learnt geometry, so that its axes are straight in the user's units.
        self._geometry, vectors = model.encoder.geometry, self._machine.vectors
        self._vectors = vectors if self._geometry is None else self._geometry.inverse.apply(vectors)
        self._origin = None if self.sparse else as_dense(self._vectors).mean(axis=0)
        # An imported LIBSVM model's last feature stands for those that it has never seen, and is none of the user's.
        self.n_features = sum(one.size if isinstance(one, Sparse) else one.width for one in model.encoder.features)
        self.directions = [_direction(model.encoder, index) for index in self._strongest(model)]
        self._indices = [direction.index for direction in self.directions]
        self._center, self._scale = np.array([(one.center, one.scale) for one in self.directions]).T

    @property
    def steps(self) -> int:
        """The side of the largest grid that is quick to score."""
        return int(np.clip(np.sqrt(_PICTURE_COST / self._machine.cost), _FEWEST_STEPS, _MOST_STEPS))

    def support_vectors(self, most: int) -> tuple[Indices, Floats]:
        """Which support vectors to show, spread evenly over the classes' lists, and their shadows on the plane."""
        vectors = self._vectors
        shown = np.arange(vectors.shape[0])
        shown = shown[np.unique(np.linspace(0, len(shown) - 1, most).round().astype(np.intp))]
        return shown, as_dense(vectors[shown][:, self._indices]) * self._scale + self._center

    def answers(self, shown: Indices, points: Floats) -> tuple[Floats, Floats]:
        """What the model answers for these support vectors, and for their shadows."""
        shadows = self._along(self._indices, (points - self._center) / self._scale, self._machine.predict)
        return self._machine.predict(self._machine.vectors[shown]), shadows

    def fields(self, points: Floats) -> Floats:
        """At each point: for a classifier, each class's least score against another; else the model's one score."""
        return self._along(self._indices, (points - self._center) / self._scale, self._fields)

    def regions(self, points: Floats) -> Floats:
        """At each point, for each class: positive where the scores choose that class, and over 1 past its margins."""
        return self._along(self._indices, (points - self._center) / self._scale, self._regions)

    def _along(self, indices: list[int], values: Floats, measure: Callable[[Matrix], Floats]) -> Floats:
        step = max(1, int(_BATCH_COST / self._machine.cost))
        batches = (self._rows(indices, values[start : start + step]) for start in range(0, len(values), step))
        return np.concatenate([measure(self._geometry.apply(rows) if self._geometry else rows) for rows in batches])

    def _fields(self, rows: Matrix) -> Floats:
        scores, k = self._machine.decision(rows, "ovo"), self._machine.n_classes
        if k <= 2:
            return np.column_stack([-scores, scores] if k else [scores])
        # A pair's score favours its first class.
        signs = np.where(np.arange(k - 1) >= np.arange(k)[:, None], 1.0, -1.0)
        least: Floats = (scores.take(pairs_by_class(k), axis=1) * signs).min(axis=2)
        return least

    def _regions(self, rows: Matrix) -> Floats:
        chosen = self._machine.predict(rows)[:, None]
        lead = np.take_along_axis(self._fields(rows), chosen, axis=1)
        # Where no class beats all the others, the votes still choose one, which is inside its margins there.
        lead = np.where(lead < 0, np.minimum(-lead, 0.5), lead)
        return np.where(chosen == np.arange(self._machine.n_classes), lead, -lead)

    def _rows(self, indices: list[int], values: Floats) -> Matrix:
        if self._origin is not None:
            rows = np.tile(self._origin, (len(values), 1))
            rows[:, indices] = values
            return rows
        places = np.repeat(np.arange(len(values)), len(indices)), np.tile(indices, len(values))
        return sparse.csr_matrix((values.ravel(), places), (len(values), self._machine.n_features))

    def _strongest(self, model: Model) -> list[int]:
        """The strongest feature of each of the two most important columns; with no importance, of them all."""
        machine, encoder = self._machine, model.encoder
        if self.n_features <= 2:
            return list(range(self.n_features))
        is_amount, column = np.zeros(machine.n_features, bool), np.full(machine.n_features, -1)
        for one, at in encoder.placed:
            is_amount[at : at + one.width] = isinstance(one, Numeric)
            if not isinstance(one, Sparse):
                column[at : at + one.width] = one.inputs
        ranked = np.argsort(-np.abs(machine.vectors.T @ machine.dual_coef[0])[: self.n_features], kind="stable")
        most = min(_CANDIDATES, self.steps**2 // (10 * len(_PROBES)))
        leading = [
            encoder.names.index(name) for name in list(model.report.importance or ())[:2] if name in encoder.names
        ]
        groups = [ranked[column[ranked] == j][:most] for j in leading]
        if len(groups) == 2 and all(map(len, groups)):
            return sorted(int(group[self._influence(group).argmax()]) for group in groups)
        candidates = np.concatenate([ranked[is_amount[ranked]][:most], ranked[~is_amount[ranked]][:most]])
        influence = self._influence(candidates) * np.where(is_amount[candidates], _AMOUNT_BONUS, 1)
        return sorted(candidates[np.argsort(-influence, kind="stable")[:2]].tolist())

    def _influence(self, candidates: Indices) -> Floats:
        influence = []
        for index, column in zip(candidates.tolist(), as_dense(self._vectors[:, candidates]).T, strict=True):
            low, high = (column.min(), column.max()) if self.sparse else np.quantile(column, [0.05, 0.95])
            fields = self._along([index], (low + (high - low) * _PROBES)[:, None], self._fields)
            influence.append(np.ptp(fields, axis=0).sum())
        return np.array(influence)


def _direction(encoder: Encoder, index: int) -> Direction:
    feature, offset = next((one, at) for one, at in encoder.placed if at <= index < at + one.width)
    slot, prefix = index - offset, "" if encoder.named else "column "
    if isinstance(feature, Sparse):
        scale = feature.divisors(np.array([slot]))[0] if len(feature.scaled) else 1.0
        return Direction(index, f"feature {slot + (encoder.schema.index_base or 0)}", 0.0, float(scale))
    if isinstance(feature, Numeric):
        name = prefix + encoder.names[int(feature.columns[slot])]
        return Direction(index, name, float(feature.center[slot]), float(feature.scale[slot]))
    if isinstance(feature, Date) and not slot:
        start = int(feature.first // _DAY)
        name = f"{prefix}{encoder.names[feature.column]}, days after {np.datetime64(start, 'D')}"
        return Direction(index, name, feature.center / _DAY - start, feature.scale / _DAY)
    height = feature.height(slot) if isinstance(feature, Category) else 1.0
    return Direction(index, prefix + encoder.feature_names()[index], 0.0, 1 / (height or 1.0))
