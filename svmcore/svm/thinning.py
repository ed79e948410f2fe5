"""A small share of each class's rows that stands for them all, for when time is short."""

import numpy as np

from svmcore.arrays import Floats, Indices, totals

FEWEST_OF_A_CLASS = 3


def thin(starts: Indices, weights: Floats, size: int) -> tuple[Indices, Floats]:
    """About `size` evenly spaced rows of positive weight, and weights for them that keep each class's total.

    Rows are sorted by class, and class c has those from `starts[c]` on.
    """
    rows = weights.nonzero()[0]
    edges = rows.searchsorted(starts)
    counts = np.diff(edges)
    kept = np.minimum(counts, np.maximum(FEWEST_OF_A_CLASS, counts * size // len(rows)))
    codes = np.arange(len(counts)).repeat(kept)
    turns = np.arange(len(codes)) - (kept.cumsum() - kept)[codes]
    chosen = rows[edges[codes] + turns * counts[codes] // kept[codes]]
    whole = totals(np.arange(len(counts)).repeat(counts), weights[rows])
    return chosen, weights[chosen] * whole[codes] / totals(codes, weights[chosen])[codes]
