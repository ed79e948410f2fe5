"""From rows and parameters to a `Machine`: distinct rows, the pairs' problems, their calibration and their assembly."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, canonical, totals
from svmcore.control import Control
from svmcore.params import CLASSIFIERS, Params, check_weights
from svmcore.prediction import Machine, calibration
from svmcore.prediction.multiclass import pairs_by_class
from svmcore.solver.problem import MAX_TIME
from svmcore.splitting import Splitter, splitter_of_copies
from svmcore.svm.assembly import assemble
from svmcore.svm.pairs import PairSolutions, PairSolver
from svmcore.svm.refusals import check_classes, check_outcomes
from svmcore.svm.strategy import choose_gram
from svmcore.svm.unique import UniqueRows

_CALIBRATION_TOL = 0.02  # a sigmoid reads scores to a few per cent, so its folds need no more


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
        self._prepared: dict[object, tuple[UniqueRows, PairSolver]] = {}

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
        key = (params.kernel, params.type, params.device)
        if key not in self._prepared:
            self._prepared = {key: self._prepare(params)}
        unique, pairs = self._prepared[key]
        counts = totals(unique.of_row, weight)
        if params.type in CLASSIFIERS:
            check_classes(params, self._y, weight, self._labels)
        share = 0.4 if params.probability else 1.0
        solved = self._solve(
            params, unique, pairs, counts, self._keep or params.probability, control.part(None, 0, share)
        )
        machine = assemble(params, self._X, weight, unique, pairs.gram, solved)
        if params.probability:
            assert self._y is not None
            splitter = splitter or splitter_of_copies(self._X, unique.of_row, weight)
            folds = splitter.calibration_folds(self._y.astype(np.intp), weight, unique.of_row, params.seed)
            machine = self._calibrate(machine, params, unique, pairs, folds, control.part(None, share, 1))
            pairs.start_from(solved)
        return machine

    def _prepare(self, params: Params) -> tuple[UniqueRows, PairSolver]:
        X, y, classes = self._X, self._y, 0
        if y is not None and params.type in CLASSIFIERS:
            classes = max(int(y.max()) + 1, len(params.class_weight or ()), len(self._labels or ()))
        unique = UniqueRows.of(X, y, classes, merge=params.kernel is not None)
        targets = np.zeros(len(unique.first)) if y is None else y[unique.first].astype(np.float64)
        return unique, PairSolver(choose_gram(X, params).subset(unique.first), unique.starts, targets)

    def _solve(
        self, params: Params, unique: UniqueRows, pairs: PairSolver, counts: Floats, keep: bool, control: Control
    ) -> PairSolutions:
        weights = counts if params.class_weight is None else counts * np.take(params.class_weight, unique.codes)
        solved = pairs.solve(params, weights, keep, control)
        check_outcomes(params, solved.figures["outcome"], pairs.classes, self._labels)
        return solved

    def _calibrate(
        self,
        machine: Machine,
        params: Params,
        unique: UniqueRows,
        pairs: PairSolver,
        folds: list[tuple[Floats, Floats]],
        control: Control,
    ) -> Machine:
        """Add sigmoids fitted on held-out scores. Class weights steer the fits only, so that they stay true."""
        if params.type == "svc" and math.inf > params.C:
            params = replace(params, tol=max(params.tol, _CALIBRATION_TOL))
        samples = []
        for fold, (counts, out) in enumerate(folds):
            part = control.part(None, fold / len(folds), (fold + 1) / len(folds))
            solved = None if part.expired() else self._solve(params, unique, pairs, counts, True, part)
            if solved is None or (solved.figures["outcome"] == MAX_TIME).any():
                break
            weight = totals(unique.first, counts, self._X.shape[0])
            samples.append(self._sample(assemble(params, self._X, weight, unique, pairs.gram, solved), unique, out))
        if not samples:
            samples = [self._sample(machine, unique, folds[0][1])]
            warning = "max_time ran out before calibration, so probabilities come from training scores and are too sure"
            machine = replace(machine, warnings=(*machine.warnings, warning))
        scores, codes, shares = map(np.concatenate, zip(*samples, strict=True))
        return replace(machine, platt=calibration.fit_sigmoids(scores, codes, shares, pairs.classes))

    def _sample(self, machine: Machine, unique: UniqueRows, shares: Floats) -> tuple[Floats, Indices, Floats]:
        """For the distinct rows that have a share: their scores in their own class's pairs, classes and shares."""
        rows, own_pairs = shares.nonzero()[0], pairs_by_class(machine.n_classes)
        scores, step = np.empty((len(rows), own_pairs.shape[1])), 1 + 2**22 // len(machine.intercept)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            found = machine.decision(self._X[unique.first[part]], "ovo")
            found = -found[:, None] if found.ndim == 1 else found
            scores[start : start + step] = np.take_along_axis(found, own_pairs[unique.codes[part]], axis=1)
        return scores, unique.codes[rows], shares[rows]
