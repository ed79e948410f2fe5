"""Data that runs in time, where a random fold would score the model on moments whose neighbours it has seen.

A date alone proves nothing. It counts once the target, or the way it depends on the features, changes along it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, totals
from svmcore.training.leakage.variables import (
    SAMPLE,
    Variable,
    codes_of,
    regressors,
    residuals,
    some_rows,
    standardised,
    target_columns,
)

_YEAR = re.compile(r"((fiscal|calendar|survey|report|reporting|sale|sales|order) ?)?(year|yr)( sold)?|fy")
_TIME = re.compile(r"\b(time|timestamp|date|epoch|ts|t|year|yr|quarter|month|week|day|hour|period|step|tick|cycle)\b")
# Such dates describe a row, and do not say when it arose.
_ATTRIBUTE = re.compile(r"birth|\b(dob|born|built|founded|expir\w*|manufactur\w*)\b")
# Past these, a number counts on through the years, in whatever order the rows are.
_CYCLES = {"day": 366, "week": 53, "month": 12, "quarter": 4, "time step": 0, "timestep": 0}
_FEWEST_ROWS = 30
_MOST_CLOCKS = 4
_STRETCHES = 20
_WAVES = 16


class _Proof(NamedTuple):
    """What a change must show. On many rows, changes too small to move a score are significant too."""

    share: float
    """Of a variance, that it explains."""
    false_alarms: float


_IN_A_COLUMN = _Proof(0.004, 1e-4)
# Every table has a row order, and most keep some trace of how they were put together.
_IN_ROW_ORDER = _Proof(0.06, 1e-7)


@dataclass(frozen=True)
class Clock:
    """`column` is None for the order of the rows. `drifts` says whether the data changes along `times`."""

    column: Variable | None
    times: Floats
    drifts: bool


def find_clock(variables: Sequence[Variable], y: NDArray[Any], groups: Indices | None) -> Clock | None:
    """The likeliest time along which the data changes; failing that a time along which it does not, if there is one."""
    if len(y) < _FEWEST_ROWS:
        return None
    features = [one for one in variables if one.feature]
    found = sorted(_time_columns(variables), key=lambda pair: (not _is_sorted(pair[1]), pair[0].kind != "date"))
    for column, times in found[:_MOST_CLOCKS]:
        if _drifts(
            times, [one for one in features if all(one is not other for other, _ in found)], y, groups, _IN_A_COLUMN
        ):
            return Clock(column, times, True)
    order = np.arange(len(y), dtype=np.float64)
    if _may_be_a_series(features, y, groups) and _drifts(order, features, y, groups, _IN_ROW_ORDER):
        return Clock(None, order, True)
    return Clock(*found[0], False) if found else None


def earliest_if_empty(times: Floats) -> Floats:
    """Rows with no time are fitted on and never scored, since they cannot be shown to be later."""
    return np.where(np.isnan(times), np.fmin.reduce(times), times)


def _time_columns(variables: Sequence[Variable]) -> Iterator[tuple[Variable, Floats]]:
    month = next((one.values for one in variables if one.words == "month" and one.values is not None), None)
    for one in variables:
        named = _TIME.search(one.words)
        if (values := one.values) is None or _ATTRIBUTE.search(one.words):
            continue
        if not (named or one.kind == "date" or abs(values[0]) > 6.3e8) or np.isnan(values).mean() > 0.2:
            continue
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if _YEAR.fullmatch(one.words) and 1800 <= low < high <= 2200:
            values = values if month is None else values + np.nan_to_num(month) / 13
        elif one.kind != "date":
            unix = any(low > 6.3e8 * unit and high < min(1.5 * low, 2.5e9 * unit) for unit in (1, 1e3, 1e6, 1e9))
            counts_on = high > _CYCLES.get(one.words, np.inf) and one.whole
            if not (unix or counts_on or (named and _is_sorted(values, restarts=True))):
                continue
        if len(np.unique(values[some_rows(len(values))])) >= 3:
            yield one, earliest_if_empty(values)


def _is_sorted(values: NDArray[Any], restarts: bool = False) -> bool:
    """Whether the values run one way, but for a few that are late. With `restarts`, they may start again a few times.

    Hours and weekdays start again all the time: they are cycles, and say nothing of which row is later.
    """
    steps = np.sign(np.diff(values[~np.isnan(values)] / 2))
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return bool(more > 0 and fewer <= more / (50 if restarts else 200))


def _may_be_a_series(features: Sequence[Variable], y: NDArray[Any], groups: Indices | None) -> bool:
    """Whether the rows' order could be that of time, and is not the result of sorting by the target or a feature."""
    rows = np.arange(min(len(y), SAMPLE))
    if _is_sorted(y) or (y.dtype.kind != "f" and np.count_nonzero(np.diff(y)) < 3 * len(np.unique(y))):
        return False
    steps = rows[1:] if groups is None else rows[1:][np.diff(groups[rows]) != 0]
    if len(steps) < _FEWEST_ROWS:
        return False

    def smoothness(X: Floats) -> Floats:
        """The correlation of each column's neighbours."""
        return np.asarray(1 - np.square(X[steps] - X[steps - 1]).mean(axis=0) / 2)[X.any(axis=0)]

    numeric = [one for one in features if one.kind == "numeric" and one.values is not None]
    free = [one for one in numeric if one.values is not None and not _is_sorted(one.values[rows])]
    numbers = smoothness(regressors(free, rows))
    if len(free) < len(numeric):
        # Sorted by a feature, any target that depends on it is smooth. Readings that wander on their own are not.
        ticks = [np.diff(one.values[rows]) for one in numeric if one not in free and one.values is not None]
        ticking = all(np.ptp(tick) <= 1e-6 * abs(tick[0]) for tick in ticks)
        return bool(ticking and len(numbers) >= 2 and np.median(numbers) > 0.7)
    categories = smoothness(regressors([one for one in features if one.kind == "category"], rows))
    unordered = max(numbers.max(initial=0), categories.max(initial=0)) < max(0.1, 4 / np.sqrt(len(steps)))
    wanders = len(numbers) and np.median(numbers) > 0.7
    return bool(
        unordered or wanders or (y.dtype.kind == "f" and smoothness(target_columns(y[rows])).max(initial=0) > 0.9)
    )


def _drifts(
    times: Floats, features: Sequence[Variable], y: NDArray[Any], groups: Indices | None, least: _Proof
) -> bool:
    shuffled = np.random.default_rng(0).permutation(len(y))
    # In a file that is in time order, the rows of one day are most likely in order too.
    order = np.argsort(times, kind="stable") if _is_sorted(times) else shuffled[times[shuffled].argsort(kind="stable")]
    if groups is None:
        return _changes(_stretches(order), features, y, None, least)
    # A group's rows resemble each other at any time, so groups are compared with each other, and rows within theirs.
    chosen = np.zeros(len(y), np.bool_)
    chosen[shuffled[np.unique(groups[shuffled], return_index=True)[1]]] = True
    # Rows of one group that follow each other are held out together anyway.
    visits = order[np.diff(groups[order], prepend=-1) != 0]
    several = visits[np.bincount(groups[visits])[groups[visits]] > 1]
    return _changes(_stretches(order[chosen[order]]), features, y, None, least) or _changes(
        _stretches(several), features, y, groups, least
    )


def _stretches(order: Indices) -> Indices:
    """Unbroken stretches from all along `order`, which show both slow and quick changes."""
    length = SAMPLE // _STRETCHES
    if len(order) <= length * _STRETCHES:
        return order
    starts = np.linspace(0, len(order) - length, _STRETCHES).astype(np.intp)
    return order.take(starts[:, None] + np.arange(length)).ravel()


def _changes(
    rows: Indices, features: Sequence[Variable], y: NDArray[Any], within: Indices | None, least: _Proof
) -> bool:
    """Whether the target, a linear model's residual, or the residual times a feature, moves along `rows`.

    The products are the scores of that model's coefficients, as in the tests for parameter instability of Zeileis and
    Hornik, Statistica Neerlandica 61 (2007). Random waves of the features stand in for what is not linear.
    """
    count = len(rows)
    if count < _FEWEST_ROWS:
        return False
    X, target = regressors(features, rows), target_columns(y[rows])[:, :3]
    generator, width = np.random.default_rng(0), X.shape[1]
    if width and count >= 20 * _WAVES:
        angles = np.einsum("ij,jk->ik", X, generator.normal(size=(width, _WAVES)))
        angles = angles / np.sqrt(width) + generator.uniform(0, 7, _WAVES)
        X = np.hstack([X, standardised(np.cos(angles.astype(np.float32)).astype(np.float64))])
    left = residuals(target, X)
    series = np.hstack([target, left, *(X * column[:, None] for column in left.T)])
    if within is not None:
        groups = codes_of(within[rows])
        series -= np.column_stack([totals(groups, column) / np.bincount(groups) for column in series.T])[groups]
    series -= series.mean(axis=0)
    deviation = np.sqrt(np.einsum("ij,ij->j", series, series) / count)
    series /= np.where(deviation > 1e-9, deviation, np.inf)
    squares = np.square(series)
    # Sums of a series that is nearly all in a few rows are far from normal.
    tails, own = np.einsum("ij,ij->j", squares, squares) / count, 2 * target.shape[1]
    memory = np.einsum("ij,ij->j", series[1:, :own], series[:-1, :own]) / count
    clear = memory * np.sqrt(count) > _limit(least.false_alarms / own)
    if (clear & (memory > 1.5 * np.sqrt(least.share)) & (tails[:own] ** 2 < count)).any():
        return True
    for blocks in (2, 5, 15):
        starts = np.arange(blocks) * count // blocks
        between = (np.square(np.add.reduceat(series, starts)) / np.diff([*starts, count])[:, None]).sum(axis=0)
        # Wilson and Hilferty's quantile of the chi-squared distribution.
        spread = 2 / (9 * (blocks - 1))
        limit = (blocks - 1) * (1 - spread + _limit(least.false_alarms / len(between)) * np.sqrt(spread)) ** 3
        if ((between > max(limit, least.share * count)) & (3 * tails * blocks < count)).any():
            return True
    return False


def _limit(chance: float) -> float:
    """The normal deviate that is passed with this chance."""
    return -NormalDist().inv_cdf(chance)
