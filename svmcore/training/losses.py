"""Each held-out row's loss, by a measure that moves smoothly with the scores where accuracy moves in jumps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Matrix
from svmcore.prediction import Machine
from svmcore.prediction.own_pairs import own_pair_scores

_SHARPNESS = 2 ** np.arange(-3, 6.5, 0.5)


def margins(machine: Machine, X: Matrix, y: NDArray[Any]) -> Floats:
    """Each row's least score for its own class against another; or in a regression, its residual."""
    classes = machine.n_classes
    if classes <= 2:
        scores = machine.decision(X)
        return np.where(y == 1, scores, -scores) if classes else y - scores
    # A pair's score favours its first class.
    signs = np.where(np.arange(classes - 1) >= np.arange(classes)[:, None], 1.0, -1.0)
    least: Floats = (own_pair_scores(machine, X, y) * signs[y]).min(axis=1)
    return least


def losses(machine: Machine, margins: Floats, weight: Floats) -> Floats:
    """The squared residual, or the logistic loss of the margin. The last axis of `margins` is the rows.

    Margins are first put on the scale that suits their first line, so that models of any C or loss can be compared.
    """
    if not machine.n_classes:
        return margins**2
    first = margins.reshape(-1, len(weight))[0]
    scales = _SHARPNESS / (np.abs(first).mean() + 1e-300)
    best = scales[(np.logaddexp(0, -scales[:, None] * first) * weight).sum(axis=1).argmin()]
    result: Floats = np.logaddexp(0, -best * margins)
    return result
