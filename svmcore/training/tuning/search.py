"""A cross-validated search, by successive halving.

Candidates with one gamma form a chain on one `Fitter`, so they share kernel values and each starts from the solution
before it. In the first round a chain is only followed while its scores climb. After every fold only the leaders go on:
a score's noise falls as 1 / sqrt(rows scored), and near a smooth optimum in two parameters so does the share of the
grid within that noise of the best, so that is the share kept. On large data the first rounds use subsamples.
"""

import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix, totals
from svmcore.control import Control
from svmcore.errors import InputError
from svmcore.report import Candidate, Tuning
from svmcore.spec import ProbabilityMetric
from svmcore.splitting import FOLDS, Splitter
from svmcore.svm import Fitter
from svmcore.training.parallel import run_each
from svmcore.training.trainer import Trainer, ran_out_of_time
from svmcore.training.tuning.grid import ParameterGrid, flexibility
from svmcore.training.tuning.scorers import metric_name, scorer

_FINALISTS = 3
_SMALLEST_SCREEN = 1500
# More held-out rows than this no longer change a ranking.
_ENOUGH_ROWS = 12_000
# A candidate that needs more solver steps a row than this is dropped: its final fit would be as slow.
_STEPS_PER_ROW = 100
_FEWEST_STEPS = 250_000
# With more chains than this, none keeps its kernel values for the next fold, since most will not get there.
_KEPT_CHAINS = 4


@dataclass(eq=False)
class _Trial:
    hyperparameters: dict[str, float]
    scores: dict[int, float] = field(default_factory=dict)
    """By fold; rounds on subsamples have negative numbers."""
    full_seconds: float = 0.0
    """The time of its last fit, scaled up to all the rows."""
    unbounded: bool = False
    """No coefficient reached C, so a larger C gives the same model."""


@dataclass(frozen=True)
class _Round:
    """Rows to fit on, as weights on `X`, and rows to score."""

    number: int
    X: Matrix
    target: NDArray[Any]
    weight: Floats
    splitter: Splitter
    held_out: tuple[Matrix, NDArray[Any], Floats]


def tune(trainer: Trainer, control: Control, reserve: float = math.inf) -> Tuning:
    """The search's result. Its `best` is empty if no candidate could be scored.

    If time runs out, `best` is the best so far of those that should fit all the rows in `reserve` seconds.
    """
    with warnings.catch_warnings():
        # A poor candidate may never predict some class, which scikit-learn's scorers warn of and count as zero.
        warnings.filterwarnings("ignore", module="sklearn")
        return _Search(trainer).run(control, reserve)


class _Search:
    def __init__(self, trainer: Trainer) -> None:
        assert trainer.y is not None and trainer.target is not None
        self.trainer, self.y, self.target, self.grid = trainer, trainer.y, trainer.target, ParameterGrid(trainer)
        self.metric = metric_name(trainer)
        self.score = scorer(self.metric, trainer)
        self.folds = trainer.folds()[: math.ceil(_ENOUGH_ROWS * FOLDS / len(self.y))]
        self.fitters: dict[float | None, Fitter] = {}
        self.first_round = self.complete = True

    def run(self, control: Control, reserve: float) -> Tuning:
        everyone = trials = [_Trial(hyperparameters) for hyperparameters in self.grid.coarse()]
        screens = self._screens()
        ranking: list[_Trial] = []
        for place, round_ in enumerate(screens):
            part = control.part(None, 0.3 * place / len(screens), 0.3 * (place + 1) / len(screens))
            ranked = _ranked(self._run_round(trials, round_, part), [round_.number])
            ranking = self._merged(ranked, ranking)
            trials = ranked[: max(2 * _FINALISTS, len(trials) // 6)] or trials
            self.fitters.clear()
        size = len(everyone)
        ranking = self._halve(trials, 2 * size, ranking, control.part(None, 0.3 if screens else 0.0, 0.7))
        if ranking and self.complete:
            known = [trial.hyperparameters for trial in everyone]
            neighbours = [_Trial(near) for near in self.grid.around(ranking[0].hyperparameters) if near not in known]
            everyone = everyone + neighbours
            # Neighbours differ so little that dropping the best of them costs less.
            refined = self._halve([ranking[0], *neighbours], size, ranking, control.part(None, 0.7, 1.0))
            ranking = refined if self.complete else ranking
        if not self.complete:
            ranking = sorted(ranking, key=lambda trial: max(reserve, trial.full_seconds))
        return Tuning(
            metric=self.metric,
            folds=len(self.folds),
            rows=len(self.y),
            best=ranking[0].hyperparameters if ranking else {},
            grid=[_candidate(trial) for trial in everyone],
            complete=self.complete,
        )

    def _merged(self, ranked: list[_Trial], ranking: list[_Trial]) -> list[_Trial]:
        """A round's ranking goes ahead of the earlier ones, unless time ran out before all had run."""
        return list(dict.fromkeys(ranked + ranking if self.complete else ranking + ranked))

    def _held_out(self, rows: Indices) -> tuple[Matrix, NDArray[Any], Floats]:
        return self.trainer.X[rows], self.y[rows], self.trainer.weight[rows]

    def _screens(self) -> list[_Round]:
        """Rounds on growing subsamples of the first fold, each at most half its size."""
        trainer, size = self.trainer, _SMALLEST_SCREEN
        rounds: list[_Round] = []
        fitted, scored = self.folds[0] if self.folds else (np.arange(0), np.arange(0))
        while 2 * size <= len(fitted):
            rows, held_out = self._sample(fitted, size), self._held_out(self._sample(scored, size))
            X, weight, splitter = trainer.X[rows], trainer.weight[rows], trainer.splitter.take(rows)
            rounds.append(_Round(-1 - len(rounds), X, self.target[rows], weight, splitter, held_out))
            size *= 4
        return rounds

    def _sample(self, rows: Indices, size: int) -> Indices:
        """About `size` of `rows`, with some of every class."""
        rows = np.random.default_rng(self.trainer.spec.seed).permutation(rows)
        if self.trainer.classes is None:
            return rows[:size]
        groups = [rows[self.y[rows] == code] for code in range(len(self.trainer.classes))]
        return np.concatenate([group[: max(2 * FOLDS, len(group) * size // len(rows))] for group in groups])

    def _halve(self, trials: list[_Trial], places: int, ranking: list[_Trial], control: Control) -> list[_Trial]:
        """The ranking, best first, once `trials` have been through the folds.

        After each, `places` / sqrt(rows scored) of them go on.
        """
        trainer, scored = self.trainer, 0
        for fold, (train, test) in enumerate(self.folds):
            weight = totals(train, trainer.weight[train], len(self.y))
            round_ = _Round(fold, trainer.X, self.target, weight, trainer.splitter, self._held_out(test))
            # The first fold has the most candidates, so it takes the most time.
            part = control.part(None, math.sqrt(fold / len(self.folds)), math.sqrt((fold + 1) / len(self.folds)))
            ranked = _ranked(self._run_round(trials, round_, part), list(range(fold + 1)))
            ranking = self._merged(ranked, ranking)
            if not ranked or not self.complete:
                break
            scored += len(test)
            trials = ranked[: max(_FINALISTS, math.ceil(places / math.sqrt(scored)))]
        return ranking

    def _run_round(self, trials: list[_Trial], round_: _Round, control: Control) -> list[_Trial]:
        """Score `trials` on one round, and return those that have a score for it."""
        chains: dict[float | None, list[_Trial]] = defaultdict(list)
        for trial in sorted(trials, key=lambda trial: flexibility(trial.hyperparameters)):
            chains[trial.hyperparameters.get("gamma")].append(trial)
        kept = chains if len(chains) <= _KEPT_CHAINS else {}
        self.fitters = {gamma: self.fitters.get(gamma) or Fitter(round_.X, round_.target) for gamma in kept}

        def run(gamma: float | None, part: Control) -> None:
            fitter, chain = self.fitters.get(gamma) or Fitter(round_.X, round_.target), chains[gamma]
            if kept:
                part.memory_share = control.memory_share / len(kept)

            def score(trial: _Trial) -> float | None:
                if round_.number not in trial.scores:
                    place = chain.index(trial)
                    self._run_one(trial, fitter, round_, part.part(None, place / len(chain), (place + 1) / len(chain)))
                return trial.scores.get(round_.number)

            if self.first_round:
                self._explore(chain, score)
            else:
                for trial in chain:
                    score(trial)

        # Nearest the default first: if time runs out, the likeliest candidates have been tried.
        usual = self.trainer.defaults.get("gamma", 1.0)
        order = sorted(chains, key=lambda gamma: abs(math.log((gamma or usual) / usual)))
        run_each(run, order, control, len(round_.weight) * sum(round_.number not in trial.scores for trial in trials))
        self.first_round = False
        return [trial for trial in trials if round_.number in trial.scores]

    def _explore(self, chain: list[_Trial], score: Callable[[_Trial], float | None]) -> None:
        """Climb from the usual C towards more flexible models, and the other way too unless that clearly helped."""
        start = sum(self.grid.is_underfit(trial.hyperparameters) for trial in chain)
        upward = _climb(chain[start:], score, upward=True)
        if start and (len(upward) < 2 or upward[1] <= upward[0]):
            _climb(chain[start::-1] if upward else chain[start - 1 :: -1], score, upward=False)

    def _run_one(self, trial: _Trial, fitter: Fitter, round_: _Round, control: Control) -> None:
        params, rows = self.trainer.params(trial.hyperparameters), len(round_.weight)
        params = replace(params, probability=self.metric in get_args(ProbabilityMetric))
        if params.max_iter < 0:
            params = replace(params, max_iter=max(_FEWEST_STEPS, _STEPS_PER_ROW * rows))
        control.report(0)
        started = time.monotonic()
        try:
            machine = None if control.expired() else fitter.fit(params, round_.weight, control, round_.splitter)
            if machine is None or ran_out_of_time(machine):
                self.complete = False
                return
            trial.full_seconds = (time.monotonic() - started) * (len(self.y) / np.count_nonzero(round_.weight)) ** 2
            converged = machine.certificate is not None and machine.certificate.converged
            if converged and math.isfinite(score := self.score(machine, *round_.held_out)):
                trial.scores[round_.number] = score
                trial.unbounded = (
                    "C" in trial.hyperparameters and len(machine.support) > 0 and not machine.at_bound.any()
                )
        except InputError:
            # Such as an infeasible nu. If the fault is not this candidate's, the final fit raises it again.
            return


def _climb(path: list[_Trial], score: Callable[[_Trial], float | None], upward: bool) -> list[float]:
    """The scores along `path`, until two in a row are under the best or nothing more can be gained."""
    scores: list[float] = []
    for trial in path:
        if (found := score(trial)) is not None:
            scores.append(found)
        # A C that was too slow rules out the larger ones, but an infeasible nu says nothing of the smaller ones.
        elif upward and (scores or "C" in trial.hyperparameters):
            break
        if (upward and trial.unbounded) or (len(scores) > 2 and max(scores[-2:]) < max(scores)):
            break
    return scores


def _ranked(trials: list[_Trial], rounds: list[int]) -> list[_Trial]:
    """Best first; of equals, the more regularised."""

    def key(trial: _Trial) -> tuple[float, tuple[float, ...]]:
        return -float(f"{fmean(trial.scores[round_] for round_ in rounds):.12g}"), flexibility(trial.hyperparameters)

    return sorted(trials, key=key)


def _candidate(trial: _Trial) -> Candidate:
    folds = [score for number, score in trial.scores.items() if number >= 0]
    screened = trial.scores[min(trial.scores)] if trial.scores else None
    return Candidate(parameters=trial.hyperparameters, score=fmean(folds) if folds else screened, folds=len(folds))
