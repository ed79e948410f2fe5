"""The profile of a model's training rows: where each distribution is cut, and how many rows lie above each cut."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices
from svmcore.kernels.jit import compiled
from svmcore.model.marginals import Marginals
from svmcore.model.metrics import Predictions
from svmcore.model.profile import LARGEST, Profile
from svmcore.prediction import Machine
from svmcore.preprocessing import Category, Date, Encoder, Numeric, Text
from svmcore.preprocessing.findings import Flags, State
from svmcore.preprocessing.inputs import Inputs
from svmcore.report import Threshold
from svmcore.spec import REGRESSORS
from svmcore.splitting import FOLDS
from svmcore.training.dataset import Dataset
from svmcore.training.held_out import HeldOut, effective_rows
from svmcore.training.thresholds import decided

# 10,000 rows give a share to within a point, and a drift is a change of several.
_FEWEST_ROWS, _MOST_ROWS, _MOST_VALUES = 1000, 10_000, 1 << 20
_MOST_LEVELS = 30
_BINS = 10
# In deviations: how far a value must move to cross a cut that follows a common value, or to be well out of range.
_MARGIN = 0.25
_ROUNDING = 1e-4


def profile_of(
    dataset: Dataset, encoder: Encoder, machine: Machine, threshold: Threshold | None, held_out: HeldOut | None
) -> Profile:
    """With nothing held out it counts no predictions, since those for the rows that were fitted are unlike new ones.

    Rows held out in time are only the latest, while the inputs are those of every period. So that the two describe the
    same traffic, the model's own predictions for the profile's rows are counted then.
    """

    def answers(rows: Indices) -> NDArray[Any]:
        own = Predictions.of(machine, encoder.transform(dataset.table.take(rows)), dataset.min_prediction)
        return decided(HeldOut(dataset, rows, own), threshold).predictions.predicted

    marginals = Marginals.of(encoder)
    width = len(marginals) if encoder.sparse else encoder.n_features
    rows = _sample(dataset.weight, int(np.clip(_MOST_VALUES // width, _FEWEST_ROWS, _MOST_ROWS)))
    X, flags = encoder.unmapped(dataset.table.take(rows))
    flags |= _alone_in_their_level(dataset, encoder, rows)
    values, predicted, scored = marginals.values(X, flags), None, rows[:0]
    if held_out is not None and dataset.splitter.times is not None:
        predicted, scored = answers(rows), rows
    elif held_out is not None:
        sample = _sample(held_out.weight, _MOST_ROWS)
        predicted, scored = held_out.predictions.predicted[sample], held_out.rows[sample]
    cuts = [*_input_cuts(marginals, values), _prediction_cuts(dataset, predicted, rows)]
    offsets = np.cumsum([0, *(len(own) + 2 for own in cuts)], dtype=np.int64)
    joined = np.concatenate([part for own in cuts for part in ([-LARGEST], own, [LARGEST])])
    profile = Profile(marginals, offsets, joined, np.zeros(1 + len(joined), np.int64), np.ones(1 + len(joined)))
    profile.count_inputs(X, flags, profile.counts)
    if predicted is not None:
        profile.count_predictions(predicted, profile.counts)
    if (groups := dataset.splitter.groups) is not None:
        _measure_design_effects(profile, 0, values, groups[rows])
        if predicted is not None:
            _measure_design_effects(profile, len(marginals), predicted[None], groups[scored])
    if held_out is not None:
        some = _sample(held_out.weight, _FEWEST_ROWS)
        _allow_for_other_models(profile, held_out.predictions.predicted[some], answers(held_out.rows[some]))
    return profile


def _allow_for_other_models(profile: Profile, held_out: NDArray[Any], fitted: NDArray[Any]) -> None:
    """Add the squared bias of the predictions' shares to their variance, since the folds' models gave those.

    How much the shares depend on the rows that were seen shows in the two kinds of answer for the same rows. A fold's
    model lacks one fold of the rows, so that part of the difference is taken as its bias.
    """
    start, (before, after) = 1 + profile.offsets[-2], (profile.zeros(), profile.zeros())
    profile.count_predictions(held_out, before)
    profile.count_predictions(fitted, after)
    bias = (after - before)[start:] / len(fitted) / FOLDS
    share = profile.counts[start:] / (rows := max(1, profile.counts[start]))
    variance = share * (1 - share) / rows + 1 / rows**2
    profile.design_effects[start:] += np.square(bias).sum() / variance.sum()


def _measure_design_effects(profile: Profile, first: int, values: NDArray[Any], groups: Indices) -> None:
    """For the marginals from `first` on: each count's variance over groups, divided by that over rows (Kish 1965).

    One customer's eight rows are one observation of the customer's age, and may be eight of the amounts paid.
    """
    sizes, rows = np.bincount(groups), len(groups)
    # A row that is alone in its group adds the same to both variances.
    shared = np.flatnonzero(sizes[groups] > 1)
    shared = shared[np.argsort(groups[shared], kind="stable")]
    starts = np.flatnonzero(np.diff(groups[shared], prepend=-1))
    for m, own in enumerate(values[:, shared] if len(shared) else (), first):
        start, end = profile.offsets[m : m + 2]
        share = profile.counts[1 + start : 1 + end] / rows
        residuals = (own > profile.cuts[start:end, None]) - share[:, None]
        excess = np.square(np.add.reduceat(residuals, starts, axis=1)).sum(axis=1) - np.square(residuals).sum(axis=1)
        variance = np.maximum(rows * share * (1 - share), 1e-9)
        # A cut with few rows or none on one side says little, so each has at least the effect of them all together.
        overall = max(0.0, excess.sum() / variance.sum())
        profile.design_effects[1 + start : 1 + end] += np.maximum(excess / variance, overall)


def _sample(weight: Floats, most: int) -> Indices:
    """Rows in proportion to their weights, and no more of them than the weights' effective sample size."""
    weight = weight / weight.max()
    size = min(most, round(effective_rows(weight)))
    order = np.random.default_rng(0).permutation(len(weight))
    ends = weight[order].cumsum()
    return np.sort(order[ends.searchsorted((np.arange(size) + 0.5) * (ends[-1] / size))])


def _alone_in_their_level(dataset: Dataset, encoder: Encoder, rows: Indices) -> Flags:
    """Such a row would be unseen were it not trained on, so their share is that to expect of new rows (Good 1953).

    The rows of a group stand or fall together.
    """
    inputs, flags, groups = Inputs(encoder.schema, dataset.table, (), own=True), Flags(), dataset.splitter.groups
    for feature in encoder.features:
        if isinstance(feature, Category):
            levels, codes = inputs.levels(feature.column)
            once = codes if groups is None else np.unique(groups * len(levels) + codes) % len(levels)
            alone = (np.bincount(once, minlength=len(levels)) == 1) & np.fromiter(map(bool, levels), np.bool_)
            flags[feature.column, State.UNSEEN] = np.flatnonzero(alone[codes[rows]]), None
    return flags


def _input_cuts(marginals: Marginals, values: Floats) -> list[Floats]:
    ranges, given = np.full((len(marginals), 2), np.nan), dict[int, Any]()
    for one in marginals.columns:
        feature, m = one.feature, one.marginals.start
        if isinstance(feature, Category):
            given[m] = np.arange(_named_levels(feature)) + 0.5
        elif isinstance(feature, Text):
            given |= dict.fromkeys(one.marginals, np.zeros(1))
        elif isinstance(feature, Date):
            # The encoder clips a date to the trained period, so only its very ends can stand for what lies past them.
            ranges[m] = (np.array([feature.first, feature.last]) - feature.center) / feature.scale
            ranges[m] += 2 * _ROUNDING, -2 * _ROUNDING
        elif isinstance(feature, Numeric) and one.first == one.last:
            slot = marginals.starts[m] - one.offset
            ranges[m] = (np.array([feature.low[slot], feature.high[slot]]) - feature.center[slot]) / feature.scale[slot]
    cuts, sizes = _quantile_cuts(np.sort(values, axis=1), ranges)
    return [given.get(m, cuts[m, :size]) for m, size in enumerate(sizes.tolist())]


def _named_levels(category: Category) -> int:
    """How many of the first slots have one level each and a bin of their own. The rest share the last bin."""
    return min(_MOST_LEVELS, sum(count == 1 for count in Counter(category.slots).values()))


def _prediction_cuts(dataset: Dataset, predicted: NDArray[Any] | None, rows: Indices) -> Floats:
    if dataset.type not in REGRESSORS:
        return np.arange(0.5, len(dataset.classes) - 1, dtype=np.float64) if dataset.classes else np.zeros(1)
    assert dataset.y is not None
    values = np.sort(dataset.y[rows] if predicted is None else predicted).astype(np.float64)
    cuts, sizes = _quantile_cuts(values[None], np.full((1, 2), np.nan))
    return cuts[0, : sizes[0]]


@compiled
def _quantile_cuts(ordered: Floats, ranges: Floats) -> tuple[Floats, Indices]:
    """For each sorted row: a cut well below its range, the range's low end, the deciles, the high end, and well above.

    A decile is moved into the gap after its value, and a common value has a cut before it too. `ranges` has NaN where
    the values' own is meant.
    """
    cuts, sizes = np.empty((len(ordered), 2 * _BINS + 4)), np.empty(len(ordered), np.intp)
    for m in range(len(ordered)):
        row, out, n, mean, spread = ordered[m], cuts[m], 0, 0.0, 0.0
        while n < len(row) and row[n] < np.inf:
            n += 1
        low, high = ranges[m, 0], ranges[m, 1]
        if np.isnan(low):
            low, high = (row[0], row[n - 1]) if n else (0.0, 0.0)
        # In units of the range, so that the squares of huge values stay finite.
        unit = high / 2 - low / 2 if high > low else 1.0
        for i in range(n):
            mean += min(max(row[i], low), high) / unit / n
        for i in range(n):
            spread += (min(max(row[i], low), high) / unit - mean) ** 2 / n
        deviation = np.sqrt(spread) * unit if spread > 1e-20 else unit
        margin, size, start = _MARGIN * deviation, 2, 0
        out[0], out[1] = max(low - margin, -LARGEST), max(low - _ROUNDING * deviation, -LARGEST)
        for end in range(1, n + 1):
            if end < n and row[end] == row[start]:
                continue
            if start * _BINS // n < end * _BINS // n:
                value = row[start]
                before = max(value / 2 + row[start - 1] / 2, value - margin) if start else low
                after = min(value / 2 + row[end] / 2, value + margin) if end < n else high
                for cut in (before if 2 * _BINS * (end - start) > n else low, after):
                    if max(low, out[size - 1]) < cut < high:
                        out[size] = cut
                        size += 1
            start = end
        out[size] = max(min(high + _ROUNDING * deviation, LARGEST), out[size - 1])
        out[size + 1] = max(min(high + margin, LARGEST), out[size])
        sizes[m] = size + 2
    return cuts, sizes
