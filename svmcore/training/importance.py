"""Permutation importance (Breiman 2001): how much the held-out loss rises when one column is shuffled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmcore.arrays import Floats, Matrix, is_dense
from svmcore.control import Control
from svmcore.prediction import Machine
from svmcore.preprocessing import Encoder
from svmcore.training.losses import losses, margins

Rises = dict[int, float]
"""The rise in the mean loss, by input column."""

_MOST_COLUMNS = 200
# For all the folds together. The cost is in multiply-adds: about half a second.
_COST, _FEWEST_ROWS, _MOST_ROWS = 5e9, 200, 2000


def rises_of(
    encoder: Encoder, machine: Machine, held_out: tuple[Matrix, NDArray[Any], Floats], folds: int, control: Control
) -> Rises | None:
    """On one of `folds` sets of held-out rows. None for a matrix of many columns, or if time runs out."""
    if encoder.features[0].kind == "sparse" or len(encoder.used) > _MOST_COLUMNS:
        return None
    count = int(np.clip(_COST / (machine.cost * len(encoder.used)), _FEWEST_ROWS, _MOST_ROWS)) // folds
    rows = np.random.default_rng(0).permutation(len(held_out[1]))[:count]
    X, y, weight = (part[rows] for part in held_out)
    others, found, owners = X[np.roll(np.arange(len(rows)), 1)], [margins(machine, X, y)], encoder.owners
    columns = np.unique(owners).tolist()
    for column in columns:
        control.pulse()
        if control.expired():
            return None
        found.append(margins(machine, _replaced(X, others, owners == column), y))
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.average(losses(machine, np.array(found), weight), axis=1, weights=weight)
        return dict(zip(columns, np.nan_to_num(means[1:] - means[0], posinf=0).tolist(), strict=True))


def shares_of(rises: Sequence[Rises | None], encoder: Encoder) -> dict[str, float] | None:
    """Each of the encoder's columns by name, the largest first. A column whose shuffling did no harm has 0."""
    if not rises or None in rises:
        return None
    sums = {j: max(0.0, sum(fold.get(j, 0) / len(rises) for fold in rises if fold)) for j in encoder.used}
    whole = sum(sums.values()) or 1.0
    return {encoder.names[j]: sums[j] / whole for j in sorted(sums, key=lambda j: -sums[j])}


def _replaced(X: Matrix, others: Matrix, outputs: NDArray[np.bool_]) -> Matrix:
    chosen = outputs.astype(np.float64)
    if is_dense(X):
        return np.where(chosen, others, X)
    return (X @ sparse.diags(1 - chosen) + others @ sparse.diags(chosen)).tocsr().sorted_indices()
