"""Each row's scores in the k - 1 pairs of its own class, of all k (k - 1) / 2."""

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, as_dense
from svmcore.prediction.fitted import Machine
from svmcore.prediction.multiclass import pairs_by_class

_FEW_CLASSES = 24  # up to which it is quicker to score every pair
_PART_VALUES = 2**22


def own_pair_scores(machine: Machine, X: Matrix, codes: Indices) -> Floats:
    """Each favours its pair's first class. Rows that are sorted by class are scored soonest."""
    pairs = pairs_by_class(machine.n_classes)
    few = machine.n_classes <= _FEW_CLASSES
    scores, step = (
        np.empty((len(codes), pairs.shape[1])),
        1 + _PART_VALUES // (pairs.size if few else 1 + len(machine.support)),
    )
    for start in range(0, len(codes), step):
        part = slice(start, start + step)
        if few:
            found = machine.decision(X[part], "ovo")
            scores[part] = np.take_along_axis(-found[:, None] if found.ndim == 1 else found, pairs[codes[part]], axis=1)
        else:
            scores[part] = _sums(machine, X[part], codes[part]) + machine.intercept[pairs[codes[part]]]
    return scores


def _sums(machine: Machine, X: Matrix, codes: Indices) -> Floats:
    k, coef, starts = machine.n_classes, machine.dual_coef, np.cumsum([0, *machine.n_support])
    sums, owners = np.empty((len(codes), k - 1)), np.arange(k).repeat(machine.n_support)
    if machine.coef is not None:
        for own in np.unique(codes):
            sums[codes == own] = as_dense(X[codes == own] @ machine.coef[pairs_by_class(k)[own]].T)
        return sums
    K = X[:, machine.support] if machine.kernel is None else machine.kernel(X, machine.vectors)
    for own in np.unique(codes):
        values, segment = K[codes == own], slice(starts[own], starts[own + 1])
        facing = np.concatenate([coef[own - 1, : segment.stop], coef[min(own, k - 2), segment.stop :]])
        others = [np.delete(np.bincount(owners, row * facing, k), own) for row in values]
        sums[codes == own] = np.einsum("ij,lj->il", values[:, segment], coef[:, segment]) + others
    return sums
