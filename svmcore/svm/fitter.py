"""From rows and parameters to a `Machine`: the exact fit or one over landmarks, and its calibration."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, canonical, totals
from svmcore.control import Control
from svmcore.params import CLASSIFIERS, Params, check_weights
from svmcore.prediction import Machine, calibration
from svmcore.prediction.multiclass import pairs_of
from svmcore.prediction.own_pairs import own_pair_scores
from svmcore.splitting import Splitter, splitter_of_copies
from svmcore.svm.exact import ExactFitter
from svmcore.svm.landmarks import LandmarkFitter, batches_of
from svmcore.svm.refusals import check_classes
from svmcore.svm.strategy import auto_landmarks
from svmcore.svm.thinning import thin
from svmcore.svm.unique import UniqueRows

_CALIBRATION_TOL = 0.02  # a sigmoid reads scores to a few per cent, so its folds need no more
_HURRIED_ROWS = 2000  # scored for the sigmoids when time has run out
_CALIBRATION_ROWS = 1000  # of each class, which fix a sigmoid as closely


def fit(
    X: Matrix,
    y: Any,
    params: Params,
    weight: Floats | None = None,
    control: Control | None = None,
    labels: Sequence[Any] | None = None,
    splitter: Splitter | None = None,
) -> Machine:
    """Fit once. `y` holds class codes from 0, regression targets, or is None; `labels` names the classes."""
    return Fitter(X, y, labels, keep=False).fit(params, weight, control, splitter)


class Fitter:
    """Fits the same rows again and again, as a search does. A fold is zero weight on the rows that it leaves out.

    While the kernel stays the same, each fit starts from the solution before it and reuses its kernel values.
    """

    def __init__(self, X: Matrix, y: Any, labels: Sequence[Any] | None = None, keep: bool = True) -> None:
        self._X, self._y = canonical(X), None if y is None else np.asarray(y)
        self._labels, self._keep = labels, keep
        self._prepared: dict[object, ExactFitter] = {}

    def fit(
        self,
        params: Params,
        weight: Floats | None = None,
        control: Control | None = None,
        splitter: Splitter | None = None,
    ) -> Machine:
        """`splitter` says how the rows are tied to each other, for the folds of calibration."""
        with (control or Control()).interruptible() as part:
            return self._fit(params, check_weights(weight, self._X.shape[0]), part, splitter)

    def _fit(self, params: Params, weight: Floats, control: Control, splitter: Splitter | None) -> Machine:
        if params.type in CLASSIFIERS:
            check_classes(params, self._y, weight, self._labels)
        params = replace(params, max_vectors=self._landmarks(params, weight, control.part(None, 0, 0)))
        if not params.probability:
            return self._solve(params, weight, self._keep, control)
        assert self._y is not None
        machine = self._solve(params, weight, True, control.part(None, 0, 0.4))
        exact = None if params.max_vectors else self._exact(params)
        unique = exact.unique if exact else UniqueRows.of(self._X, self._y, self._classes(params), merge=True)
        solution = exact.solver.last if exact else np.empty(0)
        splitter = splitter or splitter_of_copies(self._X, unique.of_row, weight)
        folds = splitter.calibration_folds(self._y.astype(np.intp), weight, unique.of_row, params.seed)
        machine = self._calibrate(machine, params, unique, folds, control.part(None, 0.4, 1))
        if exact:
            exact.solver.last = solution  # a better start for the next fit than a fold's
        return machine

    def _landmarks(self, params: Params, weight: Floats, control: Control) -> int | None:
        """`max_vectors` as a number that binds, or None."""
        if params.max_vectors is None:
            return None
        rows = int(np.count_nonzero(weight))
        if params.max_vectors != "auto":
            return int(params.max_vectors) if params.max_vectors < rows else None

        def support_counts(sizes: list[int]) -> list[int]:
            return self._landmark_fitter(params, weight).support_counts(sizes, control)

        some = self._X[:: max(1, len(weight) // 1000)]
        entries = len(some.nonzero()[0]) / some.shape[0]
        return auto_landmarks(params, rows, self._classes(params), entries, support_counts)

    def _solve(self, params: Params, weight: Floats, keep: bool, control: Control) -> Machine:
        if params.max_vectors is None:
            return self._exact(params).fit(params, weight, keep, control)
        return self._landmark_fitter(params, weight).fit(int(params.max_vectors), control)

    def _exact(self, params: Params) -> ExactFitter:
        key = (params.kernel, params.type, params.device)
        if key not in self._prepared:
            self._prepared = {key: ExactFitter(self._X, self._y, self._classes(params), params, self._labels)}
        return self._prepared[key]

    def _landmark_fitter(self, params: Params, weight: Floats) -> LandmarkFitter:
        classes = self._classes(params)
        return LandmarkFitter(batches_of(self._X, self._y, weight, classes > 0), classes, params)

    def _classes(self, params: Params) -> int:
        if self._y is None or params.type not in CLASSIFIERS:
            return 0
        return max(int(self._y.max()) + 1, len(params.class_weight or ()), len(self._labels or ()))

    def _calibrate(
        self, machine: Machine, params: Params, unique: UniqueRows, folds: list[tuple[Floats, Floats]], control: Control
    ) -> Machine:
        """Add sigmoids fitted on held-out scores. Class weights steer the fits only, so that they stay true."""
        if params.type == "svc" and math.inf > params.C:
            params = replace(params, tol=max(params.tol, _CALIBRATION_TOL))
        if params.max_vectors:
            folds = _enough_folds(folds, unique)
        samples = []
        for fold, (counts, out) in enumerate(folds):
            part = control.part(None, fold / len(folds), (fold + 1) / len(folds))
            if part.expired():
                break
            fitted = self._solve(params, totals(unique.first, counts, self._X.shape[0]), True, part)
            if fitted.certificate is not None and fitted.certificate.stop_reason == "max_time":
                break
            samples.append(self._sample(fitted, unique, out))
        if not samples:
            assert machine.certificate is not None
            samples = [
                self._sample(
                    machine, unique, totals(*thin(unique.starts, folds[0][1], _HURRIED_ROWS), len(unique.first))
                )
            ]
            warning = "max_time ran out before calibration, so probabilities come from training scores and are too sure"
            certificate = replace(machine.certificate, stop_reason="max_time")
            machine = replace(machine, warnings=(*machine.warnings, warning), certificate=certificate)
        scores, codes, shares = map(np.concatenate, zip(*samples, strict=True))
        classes = np.array(pairs_of(machine.n_classes))
        return replace(machine, platt=calibration.fit_sigmoids(scores, codes, shares, classes))

    def _sample(self, machine: Machine, unique: UniqueRows, shares: Floats) -> tuple[Floats, Indices, Floats]:
        """For the distinct rows that have a share: their scores in their own class's pairs, classes and shares."""
        rows = shares.nonzero()[0]
        codes = unique.codes[rows]
        return own_pair_scores(machine, self._X[unique.first[rows]], codes), codes, shares[rows]


def _enough_folds(folds: list[tuple[Floats, Floats]], unique: UniqueRows) -> list[tuple[Floats, Floats]]:
    """The first folds, as far as they are needed. Each is a whole new landmark fit, with no warm start."""
    scored = np.cumsum([np.bincount(unique.codes[out > 0], minlength=len(unique.starts) - 1) for _, out in folds], 0)
    return folds[: 1 + (scored >= np.minimum(_CALIBRATION_ROWS, scored[-1])).all(axis=1).argmax()]
