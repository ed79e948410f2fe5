"""A fit over rows that are never all in memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmcore.arrays import totals
from svmcore.control import Control
from svmcore.params import Params
from svmcore.prediction import Machine, calibration
from svmcore.prediction.multiclass import pairs_of
from svmcore.prediction.own_pairs import own_pair_scores
from svmcore.svm.landmarks import Batch, Batches, LandmarkFitter
from svmcore.svm.landmarks.batches import Reservoir
from svmcore.svm.strategy import landmark_count

_CALIBRATION_VALUES = 2**22


def fit_batches(source: Batches, classes: int, params: Params, control: Control) -> Machine:
    """Always over landmarks. `classes` is 0 for regression."""
    with control.interruptible() as part:

        def batches() -> Iterator[Batch]:
            for batch in source():
                part.pulse()
                yield batch

        fitter = LandmarkFitter(batches, classes, params)
        count = params.max_vectors if isinstance(params.max_vectors, int) else landmark_count(fitter.rows, classes)
        machine = fitter.fit(max(count, classes) if params.max_vectors == "auto" else count, part)
        return _calibrated(machine, batches, params.seed) if params.probability else machine


def _calibrated(machine: Machine, batches: Batches, seed: int) -> Machine:
    """With far more rows than landmarks a model cannot memorise, so its own scores are as good as held-out ones."""
    k = machine.n_classes
    weights = np.sum([totals(batch.codes, batch.weight, k) for batch in batches()], axis=0)
    size = min(50_000, max(20 * k, _CALIBRATION_VALUES // machine.n_features))
    reservoir = Reservoir(size, 1 / np.where(weights > 0, weights, 1), seed + 1)
    for batch in batches():
        reservoir.add(batch)
    sample = reservoir.sample()
    scores = own_pair_scores(machine, sample.X, sample.codes)
    return replace(machine, platt=calibration.fit_sigmoids(scores, sample.codes, sample.weight, np.array(pairs_of(k))))
