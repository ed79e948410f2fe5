"""Rows that are equal in every feature.

A copy in the training rows gives a held-out row's answer away. Rows of a few coded columns are equal by chance
instead: new rows will equal them just as often, and holding out every one of a kind would test something harder.
"""

from collections.abc import Sequence

import numpy as np

from svmcore.arrays import Indices
from svmcore.training.leakage.variables import (
    Variable,
    apart,
    codes_of,
    joint,
    repeated_share,
    scrambled,
    set_sizes,
    some_rows,
)

_FEW_VALUES = 20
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


def _equal_by_chance(features: Sequence[Variable], keys: np.ndarray, sizes: Indices) -> bool:
    """Whether rows made up of cells from different rows are in the table about as often as its own rows recur."""
    rows, generator = some_rows(len(keys), 2000), np.random.default_rng(0)
    counts = [len(set_sizes(one.keys[rows])) for one in features]
    varied = [one for one, count in zip(features, counts, strict=True) if count > 1]
    widest = features[int(np.argmax(counts))]
    if not varied or len(set_sizes(widest.keys)) == len(sizes):
        # One column tells all the rows apart, as a town does its county too.
        return max(counts) <= _FEW_VALUES // 2 or (widest.kind == "category" or (len(varied) == 1 and _is_code(widest)))
    made_up = scrambled(joint([one.keys[generator.permutation(rows)] for one in features]))
    known = np.sort(scrambled(keys))
    found = known[known.searchsorted(made_up).clip(max=len(known) - 1)] == made_up
    return bool(found.mean() >= 0.7 * max(repeated_share(sizes), 0.01))


def _is_code(variable: Variable) -> bool:
    return variable.kind == "numeric" and variable.whole
