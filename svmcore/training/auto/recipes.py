"""Which kernels and geometries suit some features, and the learning of one of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmcore.arrays import Floats
from svmcore.control import Control
from svmcore.preprocessing import Geometry
from svmcore.report import GeometryName
from svmcore.training.auto.columns import Amount, Column, Levels, Placed, columns_of, vectors_of
from svmcore.training.auto.descent import descend
from svmcore.training.auto.maps import lengths_of
from svmcore.training.auto.pilot import grow_pilot
from svmcore.training.auto.rival import plain_is_better
from svmcore.training.auto.sample import Sample
from svmcore.training.auto.space import Space

# More numeric columns than this are usually pixels, spectra or an embedding, where no one column means much.
_WIDE = 200
_VECTOR_KINDS = ("text", "vector")
# Past the training rows nothing is known, so a map goes on at this share of its mean slope.
_TAIL_SLOPE = 0.05


class Recipe(NamedTuple):
    kernel: str
    geometry: GeometryName


_PLAIN = Recipe("rbf", "standard")


@dataclass(frozen=True)
class Learnt:
    """`C` is for the squared loss. `residual` is the held-out error, in the sample's units.

    Under a geometry two rows are 1 apart on average, so that a gamma means the same for another sample's.
    """

    recipe: Recipe
    geometry: Geometry | None
    gamma: float
    C: float
    residual: float


def recipes_for(placed: Placed) -> list[Recipe]:
    """The default, then what `tune` sets against it. A sparse matrix has none, and keeps the plain model."""
    kinds = {feature.kind for feature, _ in placed}
    if "sparse" in kinds:
        return []
    if not kinds.intersection(_vector_kinds(placed, "rbf")):
        return [Recipe("laplacian", "mapped"), Recipe("rbf", "weighted"), _PLAIN]
    default = Recipe("rbf", "standard" if len(placed) == 1 else "mapped")
    return [default] if kinds.intersection(_VECTOR_KINDS) else [default, Recipe("laplacian", "mapped")]


def _vector_kinds(placed: Placed, kernel: str) -> tuple[str, ...]:
    wide = kernel == "rbf" and any(feature.kind == "numeric" and feature.width > _WIDE for feature, _ in placed)
    return (*_VECTOR_KINDS, "numeric") if wide else _VECTOR_KINDS


def learn(recipe: Recipe | None, sample: Sample, placed: Placed, C: float | None, control: Control) -> Learnt:
    """With no `recipe`, the default or, where that is better, plain RBF. With a `C`, the rest is fitted to suit it."""
    default, *others = recipes_for(placed)
    found = _learn(recipe or default, sample, placed, C, control)
    if recipe or _PLAIN not in others or found.geometry is None or control.expired():
        return found
    if plain_is_better(sample, found.geometry, found.gamma, found.C):
        return _learn(_PLAIN, sample, placed, C, control.part(None, 1, 1))
    return found


def _learn(recipe: Recipe, sample: Sample, placed: Placed, C: float | None, control: Control) -> Learnt:
    squared, kinds = recipe.kernel == "rbf", _vector_kinds(placed, recipe.kernel)
    columns, vectors = columns_of(sample.X, placed, kinds), vectors_of(placed, kinds)
    if recipe.geometry == "standard":
        columns, vectors = [], [slice(None)]
    lengths, doubt = [], np.ones(len(sample.y))
    if columns:
        pilot = grow_pilot(sample, columns, control.part(None, 0, 0.4))
        lengths, doubt = lengths_of(columns, pilot), pilot.doubt
    if recipe.geometry == "weighted":
        lengths = [_straightened(column, own) for column, own in zip(columns, lengths, strict=True)]
    shape = len(columns), len(sample.y)
    space = Space(
        squared,
        np.array([isinstance(column, Levels) for column in columns], np.bool_),
        np.array([_positions(*pair) for pair in zip(columns, lengths, strict=True)], np.float32).reshape(shape),
        np.array([column.bins for column in columns], np.float32).reshape(shape),
        [sample.X[:, outputs] for outputs in vectors],
    )
    # The columns between them start with as much distance as each vector.
    means = space.mean_distances() + 1e-12
    start = 1 / np.append(np.full(len(columns), means[: len(columns)].sum()), means[len(columns) :])
    ridge = None if C is None else 0.5 / (C * sample.unit)
    found = descend(sample, space, start / (start * means).sum(), doubt, ridge, control.part(None, 0.4, 1))
    C = 0.5 / (found.ridge * sample.unit)
    if recipe.geometry == "standard":
        return Learnt(recipe, None, float(found.weights[0]), C, found.residual)
    gamma = float((found.weights * means).sum())
    factors = (found.weights / gamma) ** (0.5 if squared else 1)
    geometry = _geometry(sample.X.shape[1], columns, lengths, vectors, factors, recipe.geometry == "mapped")
    return Learnt(recipe, geometry, gamma, C, found.residual)


def _positions(column: Column, lengths: Floats) -> Floats:
    if isinstance(column, Levels):
        return lengths.take(column.bins)
    return np.asarray(np.interp(column.values, column.knots, np.append(0, lengths.cumsum())))


def _straightened(column: Column, lengths: Floats) -> Floats:
    """One weight for each output in place of a map. The root keeps it between the pilot's opinion and no opinion."""
    if isinstance(column, Levels):
        return np.sqrt(lengths)
    spread = _positions(column, lengths).std() / (column.values.std() + 1e-12)
    return np.diff(column.knots) * float(np.sqrt(spread + 1e-12))


def _geometry(
    width: int,
    columns: Sequence[Column],
    lengths: Sequence[Floats],
    vectors: Sequence[slice],
    factors: Floats,
    mapped: bool,
) -> Geometry:
    slopes, maps = np.empty(width), []
    for column, own, factor in zip(columns, lengths, factors, strict=False):
        if not isinstance(column, Amount):
            slopes[column.output : column.output + column.size] = factor * own
            continue
        slopes[column.output] = factor * own.sum() / np.ptp(column.knots) * (_TAIL_SLOPE if mapped else 1)
        if mapped:
            maps.append((column.output, column.knots, factor * np.append(0, own.cumsum())))
    for outputs, factor in zip(vectors, factors[len(columns) :], strict=True):
        slopes[outputs] = factor
    return Geometry.of(slopes, maps)
