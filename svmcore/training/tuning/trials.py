"""One candidate's scores over the folds, and how candidates are ranked by them."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix
from svmcore.control import Control
from svmcore.errors import InputError
from svmcore.report import Candidate
from svmcore.spec import ProbabilityMetric
from svmcore.splitting import FOLDS, Splitter
from svmcore.svm import Fitter
from svmcore.training.auto import Recipe
from svmcore.training.losses import losses, margins
from svmcore.training.trainer import Trainer, ran_out_of_time
from svmcore.training.tuning.grid import flexibility
from svmcore.training.tuning.scorers import metric_name, scorer

# A candidate that needs more solver steps a row than this is dropped: its final fit would be as slow.
_STEPS_PER_ROW = 100
_FEWEST_STEPS = 250_000
_SQUARED_TOL = 0.02  # the squared loss is so smooth that a closer fit changes no ranking
_COUNTING_METRICS = ("accuracy", "balanced_accuracy")


@dataclass(eq=False)
class Trial:
    hyperparameters: dict[str, float]
    recipe: Recipe | None = None
    scores: dict[int, float] = field(default_factory=dict)
    """By fold; rounds on subsamples have negative numbers."""
    losses: dict[int, Floats] = field(default_factory=dict)
    """Likewise, each held-out row's smooth loss times its relative weight."""
    full_seconds: float = 0.0
    """The time of its last fit, scaled up to all the rows."""
    unbounded: bool = False
    """No coefficient reached C, so a larger C gives the same model."""

    def score(self, rounds: Sequence[int]) -> float:
        return float(f"{fmean(self.scores[number] for number in rounds):.12g}")

    def row_losses(self, rounds: Sequence[int]) -> Floats:
        return np.concatenate([self.losses[number] for number in rounds])

    def candidate(self) -> Candidate:
        folds = [self.scores[number] for number in sorted(self.scores) if number >= 0]
        screened = self.scores[min(self.scores)] if self.scores else None
        return Candidate(
            parameters=self.hyperparameters,
            score=fmean(folds) if folds else screened,
            folds=len(folds),
            **(self.recipe._asdict() if self.recipe else {}),
        )


@dataclass(frozen=True)
class Round:
    """Rows to fit on, as weights on `X`, and rows to score. `trainer` turns hyperparameters into the solver's."""

    number: int
    trainer: Trainer
    X: Matrix
    target: NDArray[Any]
    weight: Floats
    splitter: Splitter
    held_out: tuple[Matrix, NDArray[Any], Floats]


class Judge:
    """Scores trials and ranks them. It is `complete` until time runs out."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.metric, self.complete = trainer, metric_name(trainer), True
        self._score = scorer(self.metric, trainer)

    def run(self, trial: Trial, fitter: Fitter, round_: Round, control: Control) -> None:
        """Give `trial` its score for this round, unless it cannot be fitted."""
        trainer, (X, y, weight) = round_.trainer, round_.held_out
        params = replace(trainer.params(trial.hyperparameters), probability=self.metric in get_args(ProbabilityMetric))
        if params.max_iter < 0:
            params = replace(params, max_iter=max(_FEWEST_STEPS, _STEPS_PER_ROW * len(round_.weight)))
        if trial.recipe and params.is_squared:
            params = replace(params, tol=max(params.tol, _SQUARED_TOL))
        control.report(0)
        started = time.monotonic()
        try:
            machine = None if control.expired() else fitter.fit(params, round_.weight, control, round_.splitter)
            if machine is None or ran_out_of_time(machine):
                self.complete = False
                return
            growth = len(self.trainer.weight) / np.count_nonzero(round_.weight)
            trial.full_seconds = (time.monotonic() - started) * growth**2
            converged = machine.certificate is not None and machine.certificate.converged
            if not converged or not math.isfinite(score := self._score(machine, X, y, weight)):
                return
        except InputError:
            # Such as an infeasible nu. If the fault is not this candidate's, the final fit raises it again.
            return
        if self.metric in _COUNTING_METRICS or trial.recipe:
            if self.metric == "balanced_accuracy":
                weight = weight / np.bincount(y, weight)[y]
            target, weight = y if machine.n_classes else (y - trainer.mean) / trainer.unit, weight / weight.mean()
            trial.losses[round_.number] = weight * losses(machine, margins(machine, X, target), weight)
        trial.scores[round_.number] = score
        trial.unbounded = "C" in trial.hyperparameters and not params.is_squared and len(machine.support) > 0
        trial.unbounded &= not machine.at_bound.any()

    def ranked(self, trials: Sequence[Trial], rounds: Sequence[int]) -> list[Trial]:
        """Those with a score in all the `rounds`, best first; of equals, the more regularised.

        An accuracy within a standard error of the best may be behind by luck, so those are ranked by their smooth loss.
        """
        scored = [trial for trial in trials if all(number in trial.scores for number in rounds)]
        scored.sort(key=lambda trial: (-trial.score(rounds), flexibility(trial.hyperparameters)))
        if not scored or self.metric not in _COUNTING_METRICS:
            return scored
        best = scored[0].score(rounds)
        floor = best - math.sqrt(max(0, best * (1 - best)) / len(scored[0].row_losses(rounds)))
        tied = sum(trial.score(rounds) >= floor for trial in scored)
        return sorted(scored[:tied], key=lambda trial: round(trial.row_losses(rounds).mean(), 6)) + scored[tied:]


def some_rows(trainer: Trainer, rows: Indices, size: int) -> Indices:
    """About `size` of `rows`, with some of every class."""
    rows = np.random.default_rng(trainer.spec.seed).permutation(rows)
    if trainer.classes is None or trainer.y is None:
        return rows[:size]
    groups = [rows[trainer.y[rows] == code] for code in range(len(trainer.classes))]
    return np.concatenate([group[: max(2 * FOLDS, len(group) * size // len(rows))] for group in groups])
