"""Equal rows as one row with their summed weight.

That makes weights and repeated rows the same problem, and shrinks data that has many repeats. The distinct rows come
out in an order set by their values alone, so the order of the user's rows does not steer the solver.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, is_dense

_CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class Distinct:
    """`first[d]` is a row that stands for distinct row d, and `of_row[r]` is the distinct row that r equals."""

    first: Indices
    of_row: Indices

    @classmethod
    def of(cls, X: Matrix, y: Floats | Indices | None) -> "Distinct":
        count, width = X.shape
        direction = _direction(width + 1)
        with np.errstate(all="ignore"):
            # Not BLAS, whose result for a row depends on where the row lies.
            keys = np.einsum("ij,j->i", X, direction[1:]) if is_dense(X) else X @ direction[1:]
        # Scrambled bits order the rows at random: sorted data would put near copies in every block.
        hashes = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        order = np.argsort(hashes)
        same = hashes[order[1:]] == hashes[order[:-1]]
        if not same.any():
            of_row = np.empty(count, np.intp)
            of_row[order] = np.arange(count)
            return cls(order, of_row)
        if y is not None:
            order = order[np.argsort(y[order], kind="stable")]
            same = (hashes[order[1:]] == hashes[order[:-1]]) & (y[order[1:]] == y[order[:-1]])
        suspects, step = np.flatnonzero(same), max(1, _CHUNK_VALUES // (width if is_dense(X) else 64))
        for start in range(0, len(suspects), step):
            at = suspects[start : start + step]
            differing = (X[order[at]] != X[order[at + 1]]).nonzero()[0]
            same[at[differing]] = False
        new = np.concatenate([[True], ~same])
        of_row = np.empty(count, np.intp)
        of_row[order] = np.cumsum(new) - 1
        first = order[new]
        shuffle = np.argsort(hashes[first], kind="stable")
        places = np.empty(len(first), np.intp)
        places[shuffle] = np.arange(len(first))
        return cls(first[shuffle], places[of_row])

    def share_out(self, rows: Indices, weights: Floats, fill: Floats) -> tuple[Floats, Floats]:
        """How copies divide their distinct row's coefficient: each takes all it can hold before the next takes any.

        `rows` lists whole sets of copies, and `fill` has a column for each. Gives each copy's share, and its own fill.
        """
        owners = self.of_row[rows]
        totals = np.bincount(owners, weights)[owners]
        if (totals == weights).all():
            return np.ones_like(fill), fill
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
