"""Held-out metrics of the whole recipe: the encoder, the search and the fit never see the rows they are scored on."""

from contextlib import suppress
from dataclasses import replace
from statistics import stdev

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.errors import InputError
from svmcore.model.metrics import Predictions, measure
from svmcore.prediction import Machine
from svmcore.preprocessing import Encoder
from svmcore.report import Threshold, Tuning, Validation
from svmcore.training.dataset import Dataset
from svmcore.training.held_out import HeldOut
from svmcore.training.importance import Rises, rises_of
from svmcore.training.parallel import LEARNING_ROWS, run_each
from svmcore.training.thresholds import threshold_table
from svmcore.training.trainer import ran_out_of_time
from svmcore.training.tuning import tune

FEWEST_ROWS = 20
# Past these, one fold is a large enough sample. A search is repeated in every fold, so it switches sooner.
_CROSS_VALIDATED_ROWS = 5000
_NESTED_ROWS = 2000
_FITS_IN_A_SEARCH = 80
_PERIODS = 3
_COMPARED_ROWS = 1000

Final = tuple[Encoder, Machine]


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


def hold_out(
    splits: Splits, tuning: Tuning | None, final: Final, control: Control
) -> tuple[list[HeldOut], list[Rises | None]]:
    """The held-out answers and each fold's importances. With one split, `tuning` must have searched `fitted(0)` alone.

    How well a model holds over time varies from one period to the next, which the latest alone cannot show. So two
    earlier periods follow it in the list. The search has seen those, which can only make them look better.
    """
    in_time = splits.in_time and splits.count == 1
    latest, rises = _answers(splits, tuning, final, control.part(None, 0, 1 / _PERIODS if in_time else 1))
    periods = [latest]
    with suppress(InputError, OutOfTime):
        while in_time and len(periods) < _PERIODS and (splits := Splits(splits.fitted(0), tuned=False)).count == 1:
            if len(splits.held_out(0)) < FEWEST_ROWS:
                break
            part = control.part(None, len(periods) / _PERIODS, (len(periods) + 1) / _PERIODS)
            periods.append(_answers(splits, tuning, final, part, importance=False)[0])
    return periods, rises


def measured(periods: list[HeldOut], method: str, machine: Machine, threshold: Threshold | None) -> Validation:
    def of(held: HeldOut) -> Validation:
        dataset = held.dataset
        truth = None if dataset.y is None else held.truth
        found = measure(
            held.predictions, truth, held.weight, dataset.classes, dataset.positive, held.clusters, threshold
        )
        return Validation(method=method, **dict(found))

    return _cautious(list(map(of, periods))).model_copy(update={"thresholds": threshold_table(periods[0], machine)})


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


def _answers(
    splits: Splits, tuning: Tuning | None, final: Final, control: Control, importance: bool = True
) -> tuple[HeldOut, list[Rises | None]]:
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
        encoder = encoder.with_geometry(fit.geometry)
        X = encoder.transform(dataset.table.take(rows))
        if importance and dataset.y is not None:
            rises = rises_of(encoder, fit.machine, (X, dataset.y[rows], dataset.weight[rows]), len(folds), part)
        found = Predictions.of(fit.machine, X, fitted.min_prediction)
        if dataset.spec.threshold is not None and found.scores is not None:
            found = replace(found, scores=_on_final_scale(found.scores, fitted, (encoder, fit.machine), final))
        return found, rises

    fits = len(folds) * (_FITS_IN_A_SEARCH if splits.nested else 1)
    answers = run_each(answer, folds, control, fits * (len(dataset) + LEARNING_ROWS * (dataset.spec.kernel == "auto")))
    rows = np.concatenate([splits.held_out(fold) for fold in folds])
    return HeldOut(dataset, rows, Predictions.joined([one for one, _ in answers])), [rises for _, rises in answers]


def _on_final_scale(scores: Floats, fitted: Dataset, own: Final, final: Final) -> Floats:
    """A fold's scores, moved and stretched to be like the final model's.

    More rows, or another C or gamma, change the size of a model's scores. The two models are compared on rows that
    both were fitted on, which flatter both alike.
    """
    rows = fitted.table.take(np.sort(np.random.default_rng(0).permutation(len(fitted))[:_COMPARED_ROWS]))
    before, after = (machine.decision(encoder.transform(rows)) for encoder, machine in (own, final))
    stretch = float(after.std() / before.std()) if before.std() else 1.0
    return (scores - float(before.mean())) * stretch + float(after.mean())
