"""Equal rows as one row with their summed weight.

That makes weights and repeated rows the same problem, and shrinks data that has many repeats. The distinct rows come
out in an order set by their values alone, so the order of the user's rows does not steer the solver.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, is_dense

_CHUNK_VALUES = 2**17


@dataclass(frozen=True)
class UniqueRows:
    """`first[d]` is a row that stands for distinct row d, and `of_row[r]` is the distinct row that r equals.

    Distinct rows are sorted by class: `codes` has their classes, and class c has those from `starts[c]` on.
    """

    first: Indices
    of_row: Indices
    codes: Indices
    starts: Indices

    @classmethod
    def of(cls, X: Matrix, y: Any, classes: int, merge: bool) -> "UniqueRows":
        """Rows are equal if their `y` is too. With no `classes`, all rows count as class 0."""
        count, width = X.shape
        hashes = np.arange(count, dtype=np.uint64)
        if merge:
            # Not BLAS, whose result for a row depends on where the row lies.
            keys = np.einsum("ij,j->i", X, _direction(width)) if is_dense(X) else X @ _direction(width)
            # Scrambled bits order the rows at random: sorted data would put near copies in every block.
            hashes = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        order = hashes.argsort()
        if y is not None:
            order = order[
                (y[order].astype(np.min_scalar_type(classes)) if classes else y[order]).argsort(kind="stable")
            ]
        hashes = hashes[order]
        new = np.ones(count, np.bool_)
        suspects = (hashes[1:] == hashes[:-1]).nonzero()[0]
        step = max(1, _CHUNK_VALUES // (width if is_dense(X) else 64))
        for start in range(0, len(suspects), step):
            at = suspects[start : start + step]
            left, right = order[at], order[at + 1]
            new[at + 1] = False if y is None else y[left] != y[right]
            differing = X.take(left, 0) != X.take(right, 0) if is_dense(X) else X[left] != X[right]
            if not is_dense(X) or differing.any():
                new[at[differing.nonzero()[0]] + 1] = True
        first, of_row = order[new], np.empty(count, np.intp)
        of_row[order] = new.cumsum() - 1
        codes = y[first].astype(np.intp) if classes else np.zeros(len(first), np.intp)
        return cls(first, of_row, codes, codes.searchsorted(np.arange(max(1, classes) + 1)))

    def share_out(self, rows: Indices, weights: Floats, fill: Floats) -> tuple[Floats, Floats]:
        """How copies divide their distinct row's coefficient: each takes all it can hold before the next takes any.

        `rows` lists whole sets of copies, and `fill` has a column for each. Gives each copy's share, and its own fill.
        """
        owners = self.of_row[rows]
        totals = np.bincount(owners, weights)[owners]
        order = np.argsort(owners, kind="stable")
        before = np.empty(len(rows))
        running = np.cumsum(weights[order]) - weights[order]
        before[order] = running - running[np.searchsorted(owners[order], owners[order])]
        used = fill * totals
        taken = np.where(fill == 1, weights, np.clip(used - before, 0, weights))
        taken[(taken < 1e-12 * used) & (fill < 1)] = 0
        return taken / np.where(used > 0, used, 1), taken / weights


@lru_cache(maxsize=8)
def _direction(size: int) -> Floats:
    return np.random.default_rng(0).uniform(1, 2, size)
