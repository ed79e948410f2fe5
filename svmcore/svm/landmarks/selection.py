"""Which rows become landmarks: those that an exact fit on a sample, the pilot, needs most."""

import numpy as np

from svmcore.arrays import Indices
from svmcore.prediction import Machine
from svmcore.svm.landmarks.batches import Batch
from svmcore.svm.unique import UniqueRows


def choose_landmarks(sample: Batch, pilot: Machine, count: int, seed: int) -> Indices:
    """Up to `count` different rows of the pilot's sample, sorted by class, with one at least from each class."""
    need = np.full(len(sample.rows), 1e-6)
    sizes = np.sqrt(np.abs(pilot.dual_coef).sum(axis=0))
    need[pilot.support] += sizes / (sizes.mean() if len(sizes) else 1)
    rows = UniqueRows.of(sample.X, sample.codes if pilot.n_classes > 2 else None, 0, merge=True).first
    keys = np.random.default_rng(seed).spawn(2)[1].exponential(size=len(rows)) / need[rows]
    rows = rows[keys.argsort()]
    firsts = np.unique(sample.codes[rows], return_index=True)[1]
    chosen = np.concatenate([rows[firsts], np.delete(rows, firsts)])[:count]
    by_class: Indices = chosen[sample.codes[chosen].argsort(kind="stable")]
    return by_class
