"""Held-out metrics of the whole recipe: the encoder, the search and the fit never see the rows they are scored on."""

import numpy as np

from svmcore.arrays import Indices
from svmcore.control import Control
from svmcore.model.metrics import Predictions, measure
from svmcore.report import Validation
from svmcore.training.dataset import Dataset
from svmcore.training.parallel import run_each
from svmcore.training.trainer import Hyperparameters, ran_out_of_time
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

    def __init__(self, dataset: Dataset, tuned: bool) -> None:
        self.dataset = dataset
        groups, self.in_time = dataset.splitter.groups, dataset.splitter.times is not None
        most = _NESTED_ROWS if tuned else _CROSS_VALIDATED_ROWS
        # A fifth of a few groups is a small sample however many rows they have.
        few_groups = groups is not None and groups.max() < most / 5 and len(dataset) <= 4 * most
        self.single = self.in_time or (len(dataset) > most and not few_groups)
        self.nested = tuned and not self.single
        split = dataset.splitter.holdout if self.single else dataset.splitter.folds
        self.folds = split(len(dataset), dataset.y, dataset.spec.seed)
        self.count = len(self.folds)

    @property
    def method(self) -> str:
        if self.single:
            return "the latest rows" if self.in_time else "one split"
        return f"{'nested ' if self.nested else ''}{self.count}-fold cross-validation"

    def fitted(self, fold: int) -> Dataset:
        return self.dataset.take(self.folds[fold].train)

    def held_out(self, fold: int) -> Indices:
        return self.folds[fold].test


def validate(splits: Splits, hyperparameters: Hyperparameters, control: Control) -> Validation:
    """With a single split, `hyperparameters` must have been chosen on `splits.fitted(0)` alone."""
    dataset = splits.dataset
    folds = range(splits.count)

    def answer(fold: int, part: Control) -> Predictions:
        if part.expired():
            raise OutOfTime
        fitted = splits.fitted(fold)
        encoder, trainer = fitted.encoded()
        tuning = tune(trainer, part.part(None, 0, 0.9)) if splits.nested else None
        machine = trainer.fit(tuning.best if tuning else hyperparameters, part.part(None, 0.9 if tuning else 0, 1))
        if ran_out_of_time(machine) or (tuning and not tuning.complete):
            raise OutOfTime
        return Predictions.of(
            machine, encoder.encode(dataset.table.take(splits.held_out(fold))).X, fitted.min_prediction
        )

    fits = len(folds) * (_FITS_IN_A_SEARCH if splits.nested else 1)
    predictions = Predictions.joined(run_each(answer, folds, control, fits * len(dataset)))
    rows = np.concatenate([splits.held_out(fold) for fold in folds])
    truth = None if dataset.y is None else dataset.y[rows]
    clusters = dataset.splitter.take(rows).clusters()
    metrics = measure(predictions, truth, dataset.weight[rows], dataset.classes, dataset.positive, clusters)
    return Validation(method=splits.method, **dict(metrics))
