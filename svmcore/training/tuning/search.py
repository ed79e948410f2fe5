"""A cross-validated search, by successive halving.

Candidates with one gamma form a chain on one `Fitter`, so they share kernel values and each starts from the solution
before it. In the first round a chain is only followed while its scores climb. After every fold only the leaders go on:
a score's noise falls as 1 / sqrt(rows scored), and near a smooth optimum in two parameters so does the share of the
grid within that noise of the best, so that is the share kept. On large data the first rounds use subsamples.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix, totals
from svmcore.control import Control
from svmcore.splitting import FOLDS
from svmcore.svm import Fitter
from svmcore.training.parallel import run_each
from svmcore.training.tuning.grid import ParameterGrid, flexibility
from svmcore.training.tuning.trials import Judge, Round, Trial, some_rows

_FINALISTS = 3
_SMALLEST_SCREEN = 1500
# More held-out rows than this no longer change a ranking.
_ENOUGH_ROWS = 12_000
# With more chains than this, none keeps its kernel values for the next fold, since most will not get there.
_KEPT_CHAINS = 4


class GridSearch:
    def __init__(self, judge: Judge) -> None:
        self.judge, trainer = judge, judge.trainer
        assert trainer.y is not None and trainer.target is not None
        self.trainer, self.y, self.target, self.grid = trainer, trainer.y, trainer.target, ParameterGrid(trainer)
        self.folds = trainer.folds()[: math.ceil(_ENOUGH_ROWS * FOLDS / len(self.y))]
        self.fitters: dict[float | None, Fitter] = {}
        self.first_round = True

    def run(self, control: Control) -> tuple[list[Trial], list[Trial]]:
        """The ranking, best first, and every trial."""
        everyone = trials = [Trial(hyperparameters) for hyperparameters in self.grid.coarse()]
        screens = self._screens()
        ranking: list[Trial] = []
        for place, round_ in enumerate(screens):
            part = control.part(None, 0.3 * place / len(screens), 0.3 * (place + 1) / len(screens))
            ranked = self.judge.ranked(self._run_round(trials, round_, part), [round_.number])
            ranking = self._merged(ranked, ranking)
            trials = ranked[: max(2 * _FINALISTS, len(trials) // 6)] or trials
            self.fitters.clear()
        size = len(everyone)
        ranking = self._halve(trials, 2 * size, ranking, control.part(None, 0.3 if screens else 0.0, 0.7))
        if ranking and self.judge.complete:
            known = [trial.hyperparameters for trial in everyone]
            neighbours = [Trial(near) for near in self.grid.around(ranking[0].hyperparameters) if near not in known]
            everyone = everyone + neighbours
            # Neighbours differ so little that dropping the best of them costs less.
            refined = self._halve([ranking[0], *neighbours], size, ranking, control.part(None, 0.7, 1.0))
            ranking = refined if self.judge.complete else ranking
        return ranking, everyone

    def _merged(self, ranked: list[Trial], ranking: list[Trial]) -> list[Trial]:
        """A round's ranking goes ahead of the earlier ones, unless time ran out before all had run."""
        return list(dict.fromkeys(ranked + ranking if self.judge.complete else ranking + ranked))

    def _held_out(self, rows: Indices) -> tuple[Matrix, NDArray[Any], Floats]:
        return self.trainer.X[rows], self.y[rows], self.trainer.weight[rows]

    def _screens(self) -> list[Round]:
        """Rounds on growing subsamples of the first fold, each at most half its size."""
        trainer, size = self.trainer, _SMALLEST_SCREEN
        rounds: list[Round] = []
        fitted, scored = self.folds[0] if self.folds else (np.arange(0), np.arange(0))
        while 2 * size <= len(fitted):
            rows, held_out = some_rows(trainer, fitted, size), self._held_out(some_rows(trainer, scored, size))
            X, weight, splitter = trainer.X[rows], trainer.weight[rows], trainer.splitter.take(rows)
            rounds.append(Round(-1 - len(rounds), trainer, X, self.target[rows], weight, splitter, held_out))
            size *= 4
        return rounds

    def _halve(self, trials: list[Trial], places: int, ranking: list[Trial], control: Control) -> list[Trial]:
        """The ranking, best first, once `trials` have been through the folds.

        After each, `places` / sqrt(rows scored) of them go on.
        """
        trainer, scored = self.trainer, 0
        for fold, (train, test) in enumerate(self.folds):
            weight = totals(train, trainer.weight[train], len(self.y))
            round_ = Round(fold, trainer, trainer.X, self.target, weight, trainer.splitter, self._held_out(test))
            # The first fold has the most candidates, so it takes the most time.
            part = control.part(None, math.sqrt(fold / len(self.folds)), math.sqrt((fold + 1) / len(self.folds)))
            ranked = self.judge.ranked(self._run_round(trials, round_, part), list(range(fold + 1)))
            ranking = self._merged(ranked, ranking)
            if not ranked or not self.judge.complete:
                break
            scored += len(test)
            trials = ranked[: max(_FINALISTS, math.ceil(places / math.sqrt(scored)))]
        return ranking

    def _run_round(self, trials: list[Trial], round_: Round, control: Control) -> list[Trial]:
        """Score `trials` on one round, and return those that have a score for it."""
        chains: dict[float | None, list[Trial]] = defaultdict(list)
        for trial in sorted(trials, key=lambda trial: flexibility(trial.hyperparameters)):
            chains[trial.hyperparameters.get("gamma")].append(trial)
        kept = chains if len(chains) <= _KEPT_CHAINS else {}
        self.fitters = {gamma: self.fitters.get(gamma) or Fitter(round_.X, round_.target) for gamma in kept}

        def run(gamma: float | None, part: Control) -> None:
            fitter, chain = self.fitters.get(gamma) or Fitter(round_.X, round_.target), chains[gamma]
            if kept:
                part.memory_share = control.memory_share / len(kept)

            def score(trial: Trial) -> float | None:
                if round_.number not in trial.scores:
                    place = chain.index(trial)
                    self.judge.run(trial, fitter, round_, part.part(None, place / len(chain), (place + 1) / len(chain)))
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

    def _explore(self, chain: list[Trial], score: Callable[[Trial], float | None]) -> None:
        """Climb from the usual C towards more flexible models, and the other way too unless that clearly helped."""
        start = sum(self.grid.is_underfit(trial.hyperparameters) for trial in chain)
        upward = _climb(chain[start:], score, upward=True)
        if start and (len(upward) < 2 or upward[1] <= upward[0]):
            _climb(chain[start::-1] if upward else chain[start - 1 :: -1], score, upward=False)


def _climb(path: list[Trial], score: Callable[[Trial], float | None], upward: bool) -> list[float]:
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
