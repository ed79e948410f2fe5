"""Held-out metrics of the whole recipe: the encoder, the search and the fit never see the rows they are scored on."""

import numpy as np

from svmcore.arrays import Indices
from svmcore.control import Control
from svmcore.model.metrics import Answers, measure
from svmcore.report import Validation
from svmcore.training.examples import Examples
from svmcore.training.folds import FOLDS, assign_folds, run_each
from svmcore.training.problem import Setting, ran_out_of_time
from svmcore.training.tuning import tune

FEWEST_ROWS = 20
# Past these, one fold is a large enough sample. A search is repeated in every fold, so it switches sooner.
_CROSS_VALIDATED_ROWS = 5000
_NESTED_ROWS = 2000
_FITS_IN_A_SEARCH = 80


class OutOfTime(Exception):
    """Validation could not finish within max_time."""


class Splits:
    """The held-out sets that validation will use."""

    def __init__(self, examples: Examples, tuned: bool) -> None:
        self.examples = examples
        self.single = len(examples) > (_NESTED_ROWS if tuned else _CROSS_VALIDATED_ROWS)
        self.nested = tuned and not self.single
        self.count = 1 if self.single else FOLDS
        self._fold_of = assign_folds(len(examples), examples.y, examples.spec.seed)

    def fitted(self, fold: int) -> Examples:
        return self.examples.take(np.flatnonzero(self._fold_of != fold))

    def held_out(self, fold: int) -> Indices:
        return np.flatnonzero(self._fold_of == fold)


def validate(splits: Splits, setting: Setting, control: Control) -> Validation:
    """With a single split, `setting` must have been chosen on `splits.fitted(0)` alone."""
    examples = splits.examples
    folds = range(splits.count)

    def answer(fold: int, part: Control) -> Answers:
        if part.expired():
            raise OutOfTime
        encoder, problem = splits.fitted(fold).encoded()
        tuning = tune(problem, part.part(None, 0, 0.9)) if splits.nested else None
        machine = problem.fit(tuning.best if tuning else setting, part.part(None, 0.9 if tuning else 0, 1))
        if ran_out_of_time(machine) or (tuning and not tuning.complete):
            raise OutOfTime
        return Answers.of(machine, encoder.encode(examples.table.take(splits.held_out(fold))).X)

    fits = len(folds) * (_FITS_IN_A_SEARCH if splits.nested else 1)
    answers = Answers.joined(run_each(answer, folds, control, fits * len(examples)))
    rows = np.concatenate([splits.held_out(fold) for fold in folds])
    truth = None if examples.y is None else examples.y[rows]
    metrics = measure(answers, truth, examples.weight[rows], examples.classes)
    method = "one split" if splits.single else f"{'nested ' if splits.nested else ''}{FOLDS}-fold cross-validation"
    return Validation(method=method, **dict(metrics))
