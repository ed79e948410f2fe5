"""The rows from which a geometry is learnt: the same whatever their order, and as weights or as copies."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix, is_dense, plain, projections, totals
from svmcore.splitting import Splitter, splitter_of_copies

NEITHER, TRAIN, TEST = range(3)
_FEWEST_ROWS, _MOST_ROWS = 20, 30_000
_MOST_VALUES = 4e6
_ENOUGH_ROWS = 4000
_DEALS = 4  # of the folds, so that no one division of a small table is learnt by heart


@dataclass(frozen=True)
class Sample:
    """`y` holds class codes or standardised amounts, and `weight` averages 1, with 1 standing for `unit` of the user's.

    `roles[deal][fold, row]` is TRAIN, TEST or NEITHER.
    """

    X: Matrix
    y: NDArray[Any]
    weight: Floats
    unit: float
    roles: list[NDArray[np.int8]]
    seed: int

    @property
    def has_classes(self) -> bool:
        return self.y.dtype.kind != "f"

    @classmethod
    def of(
        cls, X: Matrix, y: NDArray[Any], weight: Floats, class_weight: Floats | None, splitter: Splitter, seed: int
    ) -> "Sample | None":
        """None if there is too little to hold rows out from."""
        random, classes = np.random.default_rng(seed), y.dtype.kind != "f"
        # Standardising weights and standardising copies round differently, and float32 hides that.
        y = y if classes else y.astype(np.float32).astype(np.float64)
        first, merged_of = _merged(X, y, splitter)
        counts = totals(merged_of, weight)
        if splitter.groups is None and splitter_of_copies(X, merged_of, weight).groups is None:
            # These rows are equal by chance, as new rows will be, so each copy is evidence of its own.
            room = max(_ENOUGH_ROWS, 4 * len(first))
            pieces = np.maximum(1, counts * min(1, room / counts.sum()) + 1e-6).astype(np.intp)
            first, counts = first.repeat(pieces), (counts / pieces).repeat(pieces)
        if class_weight is not None:
            counts = counts * class_weight[y[first]]
        first, counts = first[counts > 0], counts[counts > 0]
        filled = X.shape[1] if is_dense(X) else X.nnz / X.shape[0]
        most = int(np.clip(_MOST_VALUES / max(1, filled), _ENOUGH_ROWS, _MOST_ROWS))
        chosen = random.permutation(len(first))[:most]
        rows, counts = first[chosen], counts[chosen]
        if len(rows) < _FEWEST_ROWS or not np.ptp(y[rows]):
            return None
        y = np.unique(y[rows], return_inverse=True)[1] if classes else y[rows]
        splitter = _renumbered(splitter.take(rows))
        roles = [_roles(splitter, y, int(deal)) for deal in random.integers(2**32, size=_DEALS)]
        if not (roles := [one for one in roles if len(one)]):
            return None
        unit = float(counts.mean())
        return cls(X[rows], y, plain((counts / unit).clip(1e-9).astype(np.float32)), unit, roles, seed)


def _merged(X: Matrix, y: NDArray[Any], splitter: Splitter) -> tuple[Indices, Indices]:
    """One row for each set of copies, in an order that their values decide, and each row's place among those."""
    keys = [key for key in (splitter.groups, splitter.times, y, projections(X)) if key is not None]
    order = np.lexsort(keys)
    new = np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0))
    merged_of = np.empty(len(order), np.intp)
    merged_of[order] = new.cumsum() - 1
    return order[new], merged_of


def _renumbered(splitter: Splitter) -> Splitter:
    """Groups numbered as they first appear, since the user's order of rows must not steer the folds."""
    if splitter.groups is None:
        return splitter
    _, first, group_of = np.unique(splitter.groups, return_index=True, return_inverse=True)
    return Splitter(first[group_of], splitter.times)


def _roles(splitter: Splitter, y: NDArray[Any], seed: int) -> NDArray[np.int8]:
    folds = splitter.folds(len(y), y, seed)
    roles = np.full((len(folds), len(y)), NEITHER, np.int8)
    for role, fold in zip(roles, folds, strict=True):
        role[fold.train], role[fold.test] = TRAIN, TEST
    return roles
