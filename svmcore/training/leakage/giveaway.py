"""A column that gives the answer away, as a reason for cancelling does whether a customer cancelled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Indices
from svmcore.training.leakage.variables import Variable, some_rows

_FEWEST_PAIRS = 50
_GLANCE = 300
# How far the targets of rows that are alike in the column may differ, as a share of how far those of any two do.
_CLASS_LIMIT, _NUMBER_LIMIT = 0.06, 0.01


def find_giveaways(features: Sequence[Variable], y: NDArray[Any], groups: Indices | None) -> list[Variable]:
    """The columns that all but settle the target alone: by their values, or by being empty or not."""
    rows = np.random.default_rng(0).permutation(some_rows(len(y), 2000))
    numeric = y.dtype.kind == "f"
    if not numeric and (rare := np.flatnonzero(np.bincount(y)[y] < len(y) / 100)).size:
        rows = np.random.default_rng(0).permutation(np.union1d(rows, rare[some_rows(len(rare), 200)]))
    # Ranks, since a few huge targets would otherwise be all that there is to explain.
    target, groups = (
        np.sort(y[rows]).searchsorted(y[rows]) / len(rows) if numeric else y[rows],
        rows if groups is None else groups[rows],
    )
    shares = None if numeric else np.bincount(target) / len(rows)
    usual = 2 * target.var() if shares is None else 1 - shares @ shares

    def differing(cells: NDArray[Any], ordered: bool) -> float:
        """How far the targets of rows with like cells differ, as a share of the usual; NaN if too few tell."""
        order = np.argsort(cells, kind="stable")
        first, second = order[:-1], order[1:]
        # Rows of one group share their target whatever the column holds.
        pairs = groups[first] != groups[second]
        if not ordered and (equal := pairs & (cells[first] == cells[second])).sum() > 0.8 * pairs.sum():
            pairs = equal
        steps = (target[first] - target[second])[pairs]
        if len(steps) < _FEWEST_PAIRS or usual * len(steps) < 15:
            return np.nan
        return float(np.mean(np.square(steps) if numeric else steps != 0) / usual)

    def settles(one: Variable) -> bool:
        limit = _NUMBER_LIMIT if numeric else _CLASS_LIMIT
        if one.kind in ("numeric", "date") and one.values is not None:
            # A glance at a few rows clears most measurements.
            if differing(one.values[rows[:_GLANCE]], True) > 0.7:
                return False
            if differing(one.values[rows], True) < limit:
                return True
        keys = one.keys[rows]
        return differing(keys, False) < limit or (not keys.all() and differing(keys == 0, False) < limit)

    return list(filter(settles, features))
