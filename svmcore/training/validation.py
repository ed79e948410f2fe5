"""Held-out metrics of the whole recipe: the encoder, the search and the fit never see the rows they are scored on."""

from contextlib import suppress
from statistics import stdev

import numpy as np

from svmcore.arrays import Indices
from svmcore.control import Control
from svmcore.errors import InputError
from svmcore.model.metrics import Predictions, measure
from svmcore.report import Tuning, Validation
from svmcore.training.dataset import Dataset
from svmcore.training.importance import Rises, rises_of
from svmcore.training.parallel import LEARNING_ROWS, run_each
from svmcore.training.trainer import ran_out_of_time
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


def validate(splits: Splits, tuning: Tuning | None, control: Control) -> tuple[Validation, list[Rises | None]]:
    """The metrics and each fold's importances. With one split, `tuning` must have searched `splits.fitted(0)` alone.

    How well a model holds over time varies from one period to the next, which the latest alone cannot show. So two
    earlier periods are scored too, and one that did clearly worse is reported instead. The search has seen those,
    which can only make them less likely to be chosen.
    """
    if not (splits.in_time and splits.count == 1):
        return _score(splits, tuning, control)
    latest, rises = _score(splits, tuning, control.part(None, 0, 1 / _PERIODS))
    periods = [latest]
    with suppress(InputError, OutOfTime):
        while len(periods) < _PERIODS and (splits := Splits(splits.fitted(0), tuned=False)).count == 1:
            if len(splits.held_out(0)) < FEWEST_ROWS:
                break
            part = control.part(None, len(periods) / _PERIODS, (len(periods) + 1) / _PERIODS)
            periods.append(_score(splits, tuning, part, importance=False)[0])
    return _cautious(periods), rises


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


def _score(
    splits: Splits, tuning: Tuning | None, control: Control, importance: bool = True
) -> tuple[Validation, list[Rises | None]]:
    dataset = splits.dataset
    folds = range(splits.count)

    def answer(fold: int, part: Control) -> tuple[Predictions, Rises | None]:
        if part.expired():
            raise OutOfTime
        fitted = splits.fitted(fold)
        encoder, trainer = fitted.encoded()
        own = tune(trainer, part.part(None, 0, 0.9)) if splits.nested else tuning
        fit = trainer.fit(own, part.part(None, 0.9 if splits.nested else 0, 1))
        if fit.cut_short or ran_out_of_time(fit.machine) or (splits.nested and own and not own.complete):
            raise OutOfTime
        rows, rises = splits.held_out(fold), None
        X = encoder.with_geometry(fit.geometry).transform(dataset.table.take(rows))
        if importance and dataset.y is not None:
            rises = rises_of(encoder, fit.machine, (X, dataset.y[rows], dataset.weight[rows]), len(folds), part)
        return Predictions.of(fit.machine, X, fitted.min_prediction), rises

    fits = len(folds) * (_FITS_IN_A_SEARCH if splits.nested else 1)
    answers = run_each(answer, folds, control, fits * (len(dataset) + LEARNING_ROWS * (dataset.spec.kernel == "auto")))
    predictions = Predictions.joined([one for one, _ in answers])
    rows = np.concatenate([splits.held_out(fold) for fold in folds])
    truth = None if dataset.y is None else dataset.y[rows]
    clusters = dataset.splitter.take(rows).clusters()
    metrics = measure(predictions, truth, dataset.weight[rows], dataset.classes, dataset.positive, clusters)
    return Validation(method=splits.method, **dict(metrics)), [rises for _, rises in answers]
