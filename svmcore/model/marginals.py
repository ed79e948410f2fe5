"""Encoded rows reduced to a bounded number of values each, whose distributions can be counted and compared.

A marginal is the sum of a run of the encoder's outputs, before any geometry; for a category, its level's position.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from svmcore.arrays import Floats, Matrix, is_dense, plain
from svmcore.data.cells import Ints
from svmcore.kernels.jit import compiled
from svmcore.preprocessing import Category, Date, Empty, Encoder, Feature, Numeric, Sparse, Text, Vector
from svmcore.preprocessing.findings import Flags, State

MISSING, UNSEEN = np.nan, np.inf
"""The values of a cell that is empty, and of one that training never saw."""

MOST_NUMBERS = 1024  # past this, neighbouring numbers share a marginal
MOST_WORDS = 32

_VALUE_OF = {State.EMPTY: MISSING, State.UNUSUAL_GAP: MISSING, State.UNSEEN: UNSEEN}


class Watched(NamedTuple):
    """An input column, or neighbouring ones that share a marginal. The `feature`'s outputs start at `offset`."""

    first: int
    last: int
    marginals: range
    feature: Feature
    offset: int


class Marginals:
    """Marginal m is made of the outputs `starts[m]:ends[m]`. The runs are in order, and each lies in one feature."""

    def __init__(self, encoder: Encoder, starts: Ints, ends: Ints) -> None:
        self.encoder, self.starts, self.ends = encoder, plain(starts, np.int64), plain(ends, np.int64)
        self.columns = sorted(self._columns(), key=lambda one: one.first)
        self._others = {one.first: one for one in self.columns if not isinstance(one.feature, (Numeric, Sparse))}
        self._numbers = [one for one in self.columns if isinstance(one.feature, (Numeric, Sparse))]
        self._firsts = [one.first for one in self._numbers]
        self._is_level = np.zeros(len(starts), np.bool_)
        for one in self._others.values():
            self._is_level[one.marginals] = isinstance(one.feature, Category)
        self._implied = [one for one in self._others.values() if isinstance(one.feature, (Text, Empty))]

    @classmethod
    def of(cls, encoder: Encoder) -> "Marginals":
        numbers = [one for one in encoder.features if isinstance(one, (Numeric, Sparse, Vector))]
        step = math.ceil(sum(one.width for one in numbers) / MOST_NUMBERS)
        scaled = {j for one in numbers if isinstance(one, Numeric) for j in one.inputs}
        runs: list[tuple[int, int]] = []
        for feature, offset in encoder.placed:
            if not (isinstance(feature, Empty) and feature.column in scaled):
                runs += [(offset + start, offset + end) for start, end in _runs(feature, step)]
        return cls(encoder, *np.array(runs, np.int64).T)

    def __len__(self) -> int:
        return len(self.starts)

    def values(self, X: Matrix, flags: Flags | None) -> Floats:
        """A row for each marginal, and a column for each row of `X`."""
        values = sums_of_runs(X, self.starts, self.ends, self._is_level)
        for one in self._implied:
            own = values[one.marginals.start : one.marginals.stop]
            if isinstance(one.feature, Empty):
                own[own != 0] = MISSING
            else:
                words = np.append(
                    0, ((X.indices >= one.offset) & (X.indices < one.offset + one.feature.width)).cumsum()
                )
                own[:, np.diff(words[X.indptr]) == 0] = UNSEEN
        for (column, state), (rows, _) in flags.items() if flags else ():
            if state in _VALUE_OF:
                marginals = (
                    self._others.get(column) or self._numbers[bisect_right(self._firsts, column) - 1]
                ).marginals
                values[marginals.start : marginals.stop, rows] = _VALUE_OF[state]
        return values

    def _columns(self) -> Iterator[Watched]:
        offsets, starts, ends = [offset for _, offset in self.encoder.placed], self.starts.tolist(), self.ends.tolist()
        for position, group in groupby(range(len(starts)), lambda m: bisect_right(offsets, starts[m]) - 1):
            (feature, offset), own = self.encoder.placed[position], list(group)
            inputs = feature.inputs
            if isinstance(feature, (Numeric, Sparse)):
                for m in own:
                    first, last = inputs[starts[m] - offset], inputs[ends[m] - 1 - offset]
                    yield Watched(first, last, range(m, m + 1), feature, offset)
            else:
                yield Watched(inputs[0], inputs[0], range(own[0], own[-1] + 1), feature, offset)


def _runs(feature: Feature, step: int) -> list[tuple[int, int]]:
    if isinstance(feature, Category):
        return [(0, feature.width)]
    if isinstance(feature, Date):
        return [(0, 1)]  # the trend alone, since any short period covers only a part of each cycle
    if isinstance(feature, Text):
        # Only common words are as frequent in new rows as in those that chose the vocabulary.
        return [(slot, slot + 1) for slot in sorted(np.argsort(feature.idf, kind="stable")[:MOST_WORDS].tolist())]
    width = feature.size if isinstance(feature, Sparse) else feature.width
    step = step if isinstance(feature, (Numeric, Sparse, Vector)) else 1
    return [(start, min(start + step, width)) for start in range(0, width, step)]


def sums_of_runs(X: Matrix, starts: Ints, ends: Ints, is_level: Any) -> Floats:
    """Where `is_level`, the place in the run of its one output that is not zero."""
    if is_dense(X):
        return _of_dense(plain(X), starts, ends, is_level)
    return _of_sparse(plain(X.data), plain(X.indices, np.int32), plain(X.indptr, np.int64), starts, ends, is_level)


@compiled
def _of_dense(X: Floats, starts: Ints, ends: Ints, is_level: Any) -> Floats:
    values = np.empty((len(starts), len(X)))
    # A few rows at a time stay in the cache while each marginal takes its part of them.
    for first in range(0, len(X), 64):
        rows = X[first : first + 64]
        for m in range(len(starts)):
            out, start = values[m, first : first + 64], np.uint64(starts[m])
            for i in range(len(rows)):
                out[i] = 0.0 if is_level[m] else rows[i, start]
            for slot in range(1, ends[m] - starts[m]):
                j = start + np.uint64(slot)
                for i in range(len(rows)):
                    out[i] += slot * (rows[i, j] != 0) if is_level[m] else rows[i, j]
    return values


@compiled
def _of_sparse(data: Floats, indices: Any, indptr: Ints, starts: Ints, ends: Ints, is_level: Any) -> Floats:
    values = np.zeros((len(starts), len(indptr) - 1))
    for i in range(len(indptr) - 1):
        for at in range(indptr[i], indptr[i + 1]):
            j, m, high = indices[at], 0, len(starts)
            while high - m > 1:
                middle = (m + high) >> 1
                m, high = (middle, high) if starts[middle] <= j else (m, middle)
            if starts[m] <= j < ends[m]:
                values[m, i] += (j - starts[m]) * (data[at] != 0) if is_level[m] else data[at]
    return values
