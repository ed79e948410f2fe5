"""Held-out metrics of the whole recipe: the encoder, the search and the fit never see the rows they are scored on."""

from contextlib import suppress
from statistics import stdev

import numpy as np

from svmcore.arrays import Indices
from svmcore.control import Control
from svmcore.errors import InputError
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
_PERIODS = 3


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
    """With a single split, `hyperparameters` must have been chosen on `splits.fitted(0)` alone.

    How well a model holds over time varies from one period to the next, which the latest alone cannot show. So two
    earlier periods are scored too, and one that did clearly worse is reported instead. The search has seen those,
    which can only make them less likely to be chosen.
    """
    if not (splits.in_time and splits.count == 1):
        return _score(splits, hyperparameters, control)
    periods = [_score(splits, hyperparameters, control.part(None, 0, 1 / _PERIODS))]
    with suppress(InputError, OutOfTime):
        while len(periods) < _PERIODS and (splits := Splits(splits.fitted(0), tuned=False)).count == 1:
            if len(splits.held_out(0)) < FEWEST_ROWS:
                break
            part = control.part(None, len(periods) / _PERIODS, (len(periods) + 1) / _PERIODS)
            periods.append(_score(splits, hyperparameters, part))
    return _cautious(periods)


def _cautious(periods: list[Validation]) -> Validation:
    """The latest period, unless an earlier one was worse by more than chance; with their spread in its error."""
    chosen, errors = periods[0], [_errors(one) for one in periods]
    if len(periods) < 2 or chosen.standard_error is None or not all(baseline for _, baseline in errors):
        return chosen
    # A period whose classes are more even is harder for any model, so each is set against its own baseline.
    ratios = [error / baseline for error, baseline in errors]
    if max(ratios) - ratios[0] > 2 * chosen.standard_error / errors[0][1]:
        method = f"the worst of the latest {len(periods)} periods"
        chosen = periods[ratios.index(max(ratios))].model_copy(update={"method": method})
    spread = stdev(error for error, _ in errors)
    return chosen.model_copy(update={"standard_error": max(chosen.standard_error or 0, spread)})


def _errors(found: Validation) -> tuple[float, float]:
    """What the model leaves wrong or unexplained, and what its baseline does."""
    if found.accuracy is not None and found.baseline is not None:
        return 1 - found.accuracy, 1 - (found.baseline.accuracy or 0)
    return (0, 0) if found.r2 is None else (1 - found.r2, 1)


def _score(splits: Splits, hyperparameters: Hyperparameters, control: Control) -> Validation:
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
            machine, encoder.transform(dataset.table.take(splits.held_out(fold))), fitted.min_prediction
        )

    fits = len(folds) * (_FITS_IN_A_SEARCH if splits.nested else 1)
    predictions = Predictions.joined(run_each(answer, folds, control, fits * len(dataset)))
    rows = np.concatenate([splits.held_out(fold) for fold in folds])
    truth = None if dataset.y is None else dataset.y[rows]
    clusters = dataset.splitter.take(rows).clusters()
    metrics = measure(predictions, truth, dataset.weight[rows], dataset.classes, dataset.positive, clusters)
    return Validation(method=splits.method, **dict(metrics))
