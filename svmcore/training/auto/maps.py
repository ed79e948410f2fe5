"""From the pilot's splits to a first geometry: distance is spent where the trees split."""

from collections.abc import Sequence

import numpy as np

from svmcore.arrays import Floats, totals
from svmcore.training.auto.columns import Amount, Column
from svmcore.training.auto.pilot import Pilot

# A low power lets many small splits count beside a few large ones.
_GAIN_POWER = 0.25
# Shares of distance that are spread without asking the pilot: among columns, along an amount, among levels.
_EVEN_COLUMNS, _EVEN_AMOUNT, _EVEN_LEVELS = 0.02, 0.15, 0.3
_BY_RANK = 0.8
_UNCONFIRMED = 0.02


def lengths_of(columns: Sequence[Column], pilot: Pilot) -> list[Floats]:
    """For an amount, the distance from each knot to the next; for a category, each level's distance from zero."""
    splits, count = pilot.splits, len(columns)
    owner, credit = splits["column"], splits["gain"] ** _GAIN_POWER
    confirmed = totals(owner, splits["held_out_gain"], count) / (totals(owner, splits["gain"], count) + 1e-12)
    shares = totals(owner, credit, count) * np.sqrt(confirmed.clip(0, 1) + _UNCONFIRMED)
    shares = _mixed(shares, np.ones(count), _EVEN_COLUMNS)
    lengths = []
    for number, column in enumerate(columns):
        own = totals(splits["bin"][owner == number], credit[owner == number], column.size)
        if isinstance(column, Amount):
            rows = totals(column.bins, np.ones(len(column.bins)), column.size)
            even = _mixed(np.diff(column.knots), rows[1:] + rows[:-1], _BY_RANK)
            lengths.append(shares[number] * _mixed(own[:-1], even, _EVEN_AMOUNT))
        else:
            lengths.append(shares[number] * _mixed(own, np.ones(column.size), _EVEN_LEVELS))
    return lengths


def _mixed(first: Floats, second: Floats, share: float) -> Floats:
    """Shares that sum to 1: `share` of them in proportion to `second`, and the rest to `first` if it has any."""
    even = second / second.sum()
    mixed: Floats = (1 - share) * first / first.sum() + share * even if first.any() else even
    return mixed
