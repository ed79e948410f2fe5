"""Columns as plain arrays, and the few statistics of them that every search for a leak is made of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices

Keys = NDArray[np.uint64]
Kind = Literal["numeric", "date", "category", "id", "other"]

SAMPLE = 4000
"""The most rows that a test looks at. Only hashing and sorting ever pass over more."""
_FEWEST_SETS = 100
_MOST_CLASSES = 10
_MOST_REGRESSORS = 24
_WILD = 4.0  # standard deviations


@dataclass(frozen=True, eq=False)
class Variable:
    """One column. Equal cells have equal `keys`, and an empty cell has 0. Numbers and dates also have `values`."""

    name: str
    kind: Kind
    keys: Keys
    values: Floats | None = None
    feature: bool = True
    """Whether the model reads it."""
    declared: bool = False
    """Whether the user said what it is, so that it is never taken for an id."""

    @classmethod
    def of_numbers(cls, name: str, kind: Kind, values: Floats, feature: bool = True) -> "Variable":
        keys = ~(values + 0.0).view(np.uint64)
        keys[np.isnan(values)] = 0
        return cls(name, kind, keys, values, feature)

    def take(self, rows: Indices) -> "Variable":
        return replace(self, keys=self.keys[rows], values=None if self.values is None else self.values[rows])

    @cached_property
    def words(self) -> str:
        """The name in lower case with spaces between its words: "customer id" for CustomerID."""
        return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|#", self.name)).lower()

    @cached_property
    def whole(self) -> bool:
        return self.values is None or not (self.values[:SAMPLE] % 1 > 0).any()


def scrambled(keys: Keys) -> Keys:
    """Keys whose order and sums have nothing to do with the values that they stand for."""
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        keys = (keys ^ (keys >> np.uint64(32))) * np.uint64(factor)
    return keys


def joint(columns: Sequence[Keys]) -> Keys:
    """Keys that are equal where those of every column are."""
    keys = scrambled(columns[0])
    for column in columns[1:]:
        keys = scrambled(keys + column + np.uint64(1))
    return keys


def codes_of(keys: NDArray[Any]) -> Indices:
    return np.unique(keys, return_inverse=True)[1]


def set_sizes(keys: NDArray[Any]) -> Indices:
    """How many times each different key occurs."""
    return np.unique(keys, return_counts=True)[1]


def repeated_share(sizes: Indices) -> float:
    """The share of the rows that are in sets of two or more."""
    return float(sizes[sizes > 1].sum() / max(1, sizes.sum()))


def apart(codes: Indices, alone: NDArray[np.bool_]) -> Indices:
    """`codes`, with a code of its own for each row in `alone`."""
    return codes_of(np.where(alone, -1 - np.arange(len(codes)), codes)) if alone.any() else codes


def some_rows(count: int, most: int = SAMPLE) -> Indices:
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def whole_sets(keys: Keys) -> Indices:
    """A sample that takes all the rows of a key or none, so that keys repeat in it as they do in the whole.

    Sets so large that few would fit are thinned first.
    """
    if len(keys) <= SAMPLE:
        return np.arange(len(keys))
    rows = (keys := scrambled(~keys)).argpartition(SAMPLE)[:SAMPLE]
    if (sets := len(set_sizes(keys[rows]))) < _FEWEST_SETS:
        thinned = some_rows(len(keys), min(_FEWEST_SETS * SAMPLE, max(SAMPLE, len(keys) * sets // _FEWEST_SETS)))
        rows = thinned[keys[thinned].argpartition(SAMPLE - 1)[:SAMPLE]]
    return np.sort(rows)


def connected(first: Indices, second: Indices, count: int) -> Indices:
    """For each of `count` things, a code that it shares with all that these pairs link it to."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    links = coo_matrix((np.ones(len(first)), (first, second)), (count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def standardised(values: Floats) -> Floats:
    """Each column with mean 0 and deviation 1, once wild cells are drawn in. Empty cells and constants are 0."""
    known = ~np.isnan(values)
    counts = np.maximum(1, known.sum(axis=0))
    values = np.where(known, values, 0.0)
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    for limit in (_WILD, _WILD, np.inf):
        values = (values - values.sum(axis=0) / counts) * known
        deviation = np.sqrt(np.einsum("i...,i...->...", values, values) / counts)
        values = (values / np.where(deviation > 1e-13, deviation, np.inf)).clip(-limit, limit)
    return np.asarray(values)


def target_columns(y: NDArray[Any]) -> Floats:
    """The target as centred columns whose variances sum to 1: itself, or a mark for each of the commonest classes."""
    if y.dtype.kind == "f":
        return standardised(y)[:, None]
    counts = np.bincount(y)
    marks = y[:, None] == np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MOST_CLASSES]
    centred: Floats = (marks - marks.mean(axis=0)) / (np.sqrt(marks.var(axis=0).sum()) or 1.0)
    return centred


def regressors(variables: Sequence[Variable], rows: Indices) -> Floats:
    """Standardised columns for a rough linear model: the numbers, and marks for each category's commonest levels."""
    numeric = [one.values for one in variables if one.kind == "numeric" and one.values is not None]
    columns: list[Any] = [values[rows] for values in numeric[:_MOST_REGRESSORS]]
    for one in variables:
        if one.kind == "category" and len(columns) < _MOST_REGRESSORS:
            levels, counts = np.unique(keys := one.keys[rows], return_counts=True)
            columns += [keys == level for level in levels[np.argsort(-counts, kind="stable")[:-1][:3]]]
    columns = columns[: min(_MOST_REGRESSORS, len(rows) // 10)]
    return standardised(np.array(columns, np.float64).reshape(len(columns), len(rows)).T)


def residuals(target: Floats, X: Floats) -> Floats:
    """What a linear model of `X` leaves of `target`. Both are centred."""
    # Not BLAS, whose threads take longer to wake than these products take, and then spin beside the fit's.
    gram, moments = np.einsum("ij,ik->jk", X, X), np.einsum("ij,ik->jk", X, target)
    left: Floats = target - np.einsum("ij,jk->ik", X, np.linalg.solve(gram + np.eye(len(gram)), moments))
    return left
