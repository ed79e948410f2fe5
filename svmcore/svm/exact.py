"""The exact fit: equal rows merged, each pair's dual problem solved, and the solutions put together."""

from typing import Any

import numpy as np

from svmcore.arrays import Floats, Matrix, totals
from svmcore.control import Control
from svmcore.params import Params
from svmcore.prediction import Machine
from svmcore.svm.assembly import assemble
from svmcore.svm.pairs import PairSolver
from svmcore.svm.refusals import Labels, check_outcomes
from svmcore.svm.strategy import choose_gram
from svmcore.svm.unique import UniqueRows


class ExactFitter:
    """Fits of one kernel, type and device on the same rows. Each starts from the solution before it."""

    def __init__(self, X: Matrix, y: Any, classes: int, params: Params, labels: Labels) -> None:
        """`classes` is their number, or 0 where the type is no classifier."""
        self._X, self._labels = X, labels
        self.unique = unique = UniqueRows.of(X, y, classes, merge=params.kernel is not None)
        targets = np.zeros(len(unique.first)) if y is None else y[unique.first].astype(np.float64)
        self.solver = PairSolver(choose_gram(X, params).subset(unique.first), unique.starts, targets)

    def fit(self, params: Params, weight: Floats, keep: bool, control: Control) -> Machine:
        """With `keep`, kernel values are kept for the next fit."""
        weights = totals(self.unique.of_row, weight)
        if params.class_weight is not None:
            weights = weights * np.take(params.class_weight, self.unique.codes)
        solved = self.solver.solve(params, weights, keep, control)
        check_outcomes(params, solved.figures["outcome"], self.solver.classes, self._labels)
        return assemble(params, self._X, weight, self.unique, self.solver.gram, solved, control)
