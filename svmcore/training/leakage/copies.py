"""Rows that are equal in every feature, or equal but for noise.

A copy in the training rows gives a held-out row's answer away. Rows of a few coded columns are equal by chance
instead: new rows will equal them just as often, and holding out every one of a kind would test something harder.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices
from svmcore.training.leakage.variables import (
    SAMPLE,
    Keys,
    Variable,
    apart,
    codes_of,
    connected,
    joint,
    repeated_share,
    scrambled,
    set_sizes,
    some_rows,
)

_FEW_VALUES = 20
_MOST_MEASURES = 8
_PROBES = 64
_NEIGHBOURS = 24
_GAP = 3.0
# A row that is this many times as frequent as the usual one is a default, such as all zeros, and no copy.
_COMMONPLACE = 20


def find_copies(features: Sequence[Variable], weighted: bool) -> Indices | None:
    """A code that each row shares with its copies, or None if the rows are as good as independent.

    In `weighted` data each row stands for copies of itself, so there are codes even where no two rows are equal.
    """
    keys = joint([one.keys for one in features])
    sizes = set_sizes(keys)
    if (sizes.max() == 1 and not weighted) or _equal_by_chance(features, keys, sizes):
        return None
    codes = codes_of(keys)
    return apart(codes, sizes[codes] > max(_COMMONPLACE * np.median(sizes), len(keys) / 100))


def _equal_by_chance(features: Sequence[Variable], keys: Keys, sizes: Indices) -> bool:
    """Whether rows made up of cells from different rows are in the table about as often as its own rows recur."""
    rows, generator = some_rows(len(keys), 2000), np.random.default_rng(0)
    counts = [len(set_sizes(one.keys[rows])) for one in features]
    varied = [one for one, count in zip(features, counts, strict=True) if count > 1]
    widest = features[int(np.argmax(counts))]
    if not varied or len(set_sizes(widest.keys)) == len(sizes):
        # One column tells all the rows apart, as a town does its county too.
        coded = len(varied) == 1 or widest.kind == "category"
        even = sizes.var() < (sizes.mean() - 1) / 4 and sizes.mean() < _FEW_VALUES
        return max(counts) <= _FEW_VALUES or (coded and not even and all(map(_is_code, varied)))
    made_up = scrambled(joint([one.keys[generator.permutation(rows)] for one in features]))
    known = np.sort(scrambled(keys))
    found = known[known.searchsorted(made_up).clip(max=len(known) - 1)] == made_up
    return bool(found.mean() >= 0.7 * max(repeated_share(sizes), 0.01))


def _is_code(variable: Variable) -> bool:
    return variable.kind in ("numeric", "category") and variable.whole


def find_near_copies(features: Sequence[Variable], groups: Indices | None) -> Indices | None:
    """A code that each row shares with its noisy copies, if many rows have some outside their own group.

    Such copies leave a gap: a few neighbours lie very near, and the next lies several times as far.
    """
    generator, count = np.random.default_rng(0), len(features[0].keys) if features else 0
    rows = np.arange(count) if groups is None else np.unique(groups, return_index=True)[1]
    sample = rows[some_rows(len(rows), 500)]
    measured = [one.values for one in features if one.kind == "numeric" and one.values is not None]
    measured = [values for values in measured if len(set_sizes(values[sample])) > 0.9 * len(sample)][:_MOST_MEASURES]
    if len(measured) < 2 or len(rows) < 4 * _NEIGHBOURS:
        return None

    def points_of(part: Indices) -> NDArray[np.float32]:
        return np.array([_rescaled(values[part], values[sample]) for values in measured], np.float32)

    if len(rows) > SAMPLE:
        # The rows around the middle, among which copies are as complete as in the whole.
        offsets = (np.abs(_scaled(values, values[sample]) - 0.5) for values in measured[:3])
        rows = rows[reduce(np.fmax, offsets)[rows].argpartition(SAMPLE)[:SAMPLE]]
    near = points_of(rows)
    distances = _distances(near, near[:, generator.permutation(len(rows))[:_PROBES]])
    distances = np.sort(np.partition(distances, _NEIGHBOURS, axis=1)[:, : _NEIGHBOURS + 1], axis=1)[:, 1:]
    if not (gaps := distances[:, 1:] > _GAP * distances[:, :-1]).any():
        return None
    # A gap at the same distance for many rows is the noise's size. Chance gaps lie anywhere, though they are
    # common along a line, which is what two columns often make.
    inner, outer = distances[:, :-1][gaps], distances[:, 1:][gaps]
    radii = np.sqrt(np.maximum(inner, outer / _GAP**2) * outer)
    votes = ((inner < radii[:, None]) & (radii[:, None] < outer)).sum(axis=1)
    if votes.max() < (0.6 if len(measured) == 2 else 0.4) * len(distances):
        return None
    from scipy.spatial import KDTree

    points = points_of(np.arange(count)).T
    found = KDTree(points).query(points, 4, distance_upper_bound=radii[votes.argmax()])[1]
    codes = codes_of(connected(np.nonzero(found < count)[0], found[found < count], count))
    return codes if np.bincount(codes).max() < count / 10 else None


def _scaled(values: Floats, sample: Floats) -> Floats:
    """The values on a scale from 0 at the sample's lower quartile to 1 at its upper."""
    low, high = np.nanquantile(sample / 2, [0.25, 0.75])
    return np.asarray((values / 2 - low) / (high - low))


def _rescaled(values: Floats, sample: Floats) -> Floats:
    """Roughly each value's rank among the sample's, which makes heavy tails as dense as the middle."""
    known = np.unique(sample[~np.isnan(sample)])
    knots = known[:: len(known) // 16 + 1] / 2
    ranks = np.interp(values / 2, knots, np.linspace(0, 1, len(knots)))
    # Beyond the knots the values must stay apart too.
    return np.asarray(np.nan_to_num(ranks + np.arcsinh(_scaled(values, sample)) / 8, nan=-2))


def _distances(points: NDArray[np.float32], probes: NDArray[np.float32]) -> NDArray[np.float32]:
    """From each of `probes` to each of `points`, both with a line for each coordinate."""
    squares = sum(np.square(line - own[:, None]) for line, own in zip(points, probes, strict=True))
    return np.sqrt(np.asarray(squares, np.float32))
