"""The one place where rows are divided into folds, for validation, tuning and calibration.

A `Splitter` holds what ties rows to each other, and travels with them: `take` gives the splitter of a subset, so a
search or a calibration inside a validation fold keeps the same rows together and the same order in time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix, as_dense, totals

FOLDS = 5
_NEVER_HELD_OUT = -1
# Where each fold in time starts, as a share of the rows. Each is fitted on all that came before it.
_TIME_FOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)
_TIME_HOLDOUT = (0.8,)
_STRETCHES = 20
_MANY_VALUES = 20

Target = NDArray[Any] | None
"""Class codes as integers, a regression target as floats, or None."""


class Fold(NamedTuple):
    """The rows to fit on and the rows to score, each in rising order. Some rows may be in neither."""

    train: Indices
    test: Indices


@dataclass(frozen=True, eq=False)
class Splitter:
    """Rows with one code in `groups` are never on both sides of a fold. With `times`, a fold scores later rows only.

    With neither, the rows are independent, and so are the copies that a row's weight counts.
    """

    groups: Indices | None = None
    times: Floats | None = None

    def take(self, rows: Indices) -> "Splitter":
        groups, times = self.groups, self.times
        return Splitter(None if groups is None else groups[rows], None if times is None else times[rows])

    def folds(self, rows: int, y: Target, seed: int) -> list[Fold]:
        """Up to FOLDS folds for cross-validation, with every class, or range of the target, spread evenly.

        In time, the latest comes first. There are fewer, or none, where the groups or the times are too few.
        """
        if self.times is not None:
            return self._later(_TIME_FOLDS, y, seed)[:FOLDS]
        fold_of = _deal(np.arange(rows) if self.groups is None else self.groups, y, seed)
        return _usable([_fold(fold_of != fold, fold_of == fold) for fold in range(FOLDS)], y)

    def holdout(self, rows: int, y: Target, seed: int) -> list[Fold]:
        """Folds that between them score about a fifth of the rows: one, unless groups last through the times."""
        return self.folds(rows, y, seed)[:1] if self.times is None else self._later(_TIME_HOLDOUT, y, seed)

    def clusters(self) -> Indices | None:
        """A code for the rows that are no independent evidence of each other: a group, or a stretch of time."""
        if self.times is None:
            return self.groups
        stretches = np.sort(self.times).searchsorted(self.times) * _STRETCHES // len(self.times)
        # A few whole years make too few stretches to show their spread.
        return stretches if len(np.unique(stretches)) >= FOLDS else self.groups

    def calibration_folds(self, y: Indices, weight: Floats, same: Indices, seed: int) -> list[tuple[Floats, Floats]]:
        """For each fold, the weight to fit on and the weight to score, summed over the rows with one code in `same`.

        Those codes must rise with the class. A class that is never scored would get no probability at all, so time
        order, and then the groups, give way where they would leave one out.
        """
        rows, counts = weight.nonzero()[0], totals(same, weight)
        if self.groups is not None and self.times is None:
            # A group's copies of a row become one row, so that they are dealt as a weight would be.
            keys = self.groups[rows] * len(counts) + same[rows]
            first, copy_of = np.unique(keys, return_index=True, return_inverse=True)[1:]
            rows, weight = rows[first], totals(rows[first][copy_of], weight[rows])

        def summed(part: Indices) -> Floats:
            return totals(same[rows[part]], weight[rows[part]], len(counts))

        for splitter in self.take(rows)._ever_looser():
            if _covers_classes(folds := splitter.folds(len(rows), y[rows], seed), y[rows]):
                return [(summed(fold.train), summed(fold.test)) for fold in folds]
        classes = np.zeros(len(counts), np.intp)
        classes[same] = y
        return [(counts - held, held) for held in _deal_copies(classes, counts, seed)]

    def _ever_looser(self) -> Iterator["Splitter"]:
        if self.times is not None:
            yield self
        if self.groups is not None:
            yield replace(self, times=None)

    def _later(self, starts: tuple[float, ...], y: Target, seed: int) -> list[Fold]:
        """Folds that score the rows from each start to the next. Rows of one time stay together."""
        assert self.times is not None
        times, groups = self.times, self.groups
        moments, counts = np.unique(times, return_counts=True)
        if len(moments) < 2:
            return []
        earlier = np.cumsum(counts)[:-1] / len(times)
        cuts = sorted({moments[1 + np.abs(earlier - start).argmin()] for start in starts})
        windows = [(times < cut, (times >= cut) & (times < end)) for cut, end in pairwise([*cuts, np.inf])][::-1]
        if groups is None:
            return _usable([_fold(*window) for window in windows], y)
        purged = [_fold(past & ~np.isin(groups, groups[window]), window) for past, window in windows]
        if len(purged[0].train) >= 0.75 * windows[0][0].sum():
            return _usable(purged, y)
        # The same groups go on through time, so each fold scores some of them, and fits on the past of the others.
        fold_of, cut = _deal(groups, y, seed), cuts[len(cuts) // 2]
        return _usable(
            [_fold((times < cut) & (fold_of != k), (times >= cut) & (fold_of == k)) for k in range(FOLDS)], y
        )


def splitter_of_copies(X: Matrix, same: Indices, weight: Floats) -> Splitter:
    """The splitter for rows of which nothing is known but that those with one code in `same` are equal.

    Rows that hold a measurement are equal only if one was copied. Rows of a few codes are equal by chance, as new
    rows will be too, so those stay independent.
    """
    counts = totals(same, weight)
    if counts.max() <= 1:
        return Splitter()
    row_of = np.zeros(len(counts), np.intp)
    row_of[same] = np.arange(len(same))
    sample = row_of[counts > 0][: 10 * _MANY_VALUES]
    block = X[sample]
    values = np.sort(as_dense(block[:, np.unique(block.nonzero()[1])[:2000]]), axis=0)
    most = 1 + (values[1:] != values[:-1]).sum(axis=0).max(initial=0)
    return Splitter(same) if most > max(_MANY_VALUES, len(sample) / 2) else Splitter()


def _fold(train: NDArray[np.bool_], test: NDArray[np.bool_]) -> Fold:
    return Fold(np.flatnonzero(train), np.flatnonzero(test))


def _has_classes(y: Target) -> bool:
    return y is not None and y.dtype.kind != "f"


def _usable(folds: list[Fold], y: Any) -> list[Fold]:
    """Those with rows on both sides, and for a classifier two classes to tell apart."""
    filled = [fold for fold in folds if len(fold.train) and len(fold.test)]
    return [fold for fold in filled if np.ptp(y[fold.train])] if _has_classes(y) else filled


def _covers_classes(folds: list[Fold], y: Indices) -> bool:
    """Whether every class is scored by some fold that was also fitted on it."""
    covered = {code for fold in folds for code in np.intersect1d(y[fold.train], y[fold.test]).tolist()}
    return len(covered) == np.count_nonzero(np.bincount(y))


def _deal(groups: Indices, y: Any, seed: int) -> Indices:
    """Each row's fold. The only group that holds some class is never held out, so that every fit sees the class."""
    group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    count, generator = len(sizes), np.random.default_rng(seed)
    order, folds = generator.permutation(count), np.full(count, _NEVER_HELD_OUT)
    if y is not None and not _has_classes(y):
        order = order[np.argsort((totals(group_of, y) / sizes)[order], kind="stable")]
        # Dealing sorted targets in turn would give the first fold the lowest of every hand.
        hands = np.tile(np.arange(FOLDS), (-(-count // FOLDS), 1))
        folds[order] = generator.permuted(hands, axis=1).ravel()[:count]
        return folds[group_of]
    order = order[np.argsort(sizes[order], kind="stable")]
    if y is not None:
        # A group is dealt as one of its rarest class: that which the fewest groups hold.
        classes = int(y.max()) + 1
        holders = np.bincount(np.unique(group_of * classes + y) % classes, minlength=classes)
        rarest = np.full(count, np.iinfo(np.intp).max)
        np.minimum.at(rarest, group_of, holders[y] * classes + y)
        order = order[np.argsort(rarest[order] % classes, kind="stable")]
        order = order[rarest[order] // classes > 1]
    folds[order] = np.arange(len(order)) % FOLDS
    return folds[group_of]


def _deal_copies(classes: Indices, weights: Floats, seed: int) -> Floats:
    """The weight that each fold holds out of each row. Each class's rows are dealt in turn, one copy at a time."""
    held, random = np.zeros((FOLDS, len(weights))), np.random.default_rng(seed)
    for start, stop in pairwise(classes.searchsorted(np.arange(classes[-1] + 2)).tolist()):
        rows = start + random.permutation(weights[start:stop].nonzero()[0])
        copy = min(1.0, weights[rows].sum() / len(rows)) if len(rows) else 1.0
        edges = np.concatenate([[0], weights[rows].cumsum()]) / copy
        dealt = edges // FOLDS + (edges % FOLDS - np.arange(FOLDS)[:, None]).clip(0, 1)
        held[:, rows] = (dealt[:, 1:] - dealt[:, :-1]) * copy
    return np.where(held > weights * (1 - 1e-9), weights, held * (held > weights * 1e-9))
