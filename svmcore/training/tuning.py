"""A cross-validated search, run as a race.

Candidates with one gamma form a chain on one `Fitter`, so they share kernel values and each starts from the solution
before it. In the first heat a chain is only followed while its scores climb. After every fold only the leaders go on:
a score's noise falls as 1 / sqrt(rows scored), and near a smooth optimum in two parameters so does the share of the
grid within that noise of the best, so that is the share kept. On large data the first heats use subsamples.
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

from svmcore.arrays import Floats, Indices, Matrix
from svmcore.control import Control
from svmcore.errors import InputError
from svmcore.report import Candidate, Tuning
from svmcore.spec import ProbabilityMetric
from svmcore.svm import Fitter
from svmcore.training.folds import FOLDS, assign_folds, run_each
from svmcore.training.grid import Grid, flexibility
from svmcore.training.problem import Problem, ran_out_of_time
from svmcore.training.scorers import metric_name, scorer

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
class _Runner:
    setting: dict[str, float]
    scores: dict[int, float] = field(default_factory=dict)
    """By fold; heats on subsamples have negative numbers."""
    full_seconds: float = 0.0
    """The time of its last fit, scaled up to all the rows."""
    unbounded: bool = False
    """No coefficient reached C, so a larger C gives the same model."""


@dataclass(frozen=True)
class _Heat:
    """Rows to fit on, as weights on `X`, and rows to score."""

    number: int
    X: Matrix
    target: NDArray[Any]
    weight: Floats
    held_out: tuple[Matrix, NDArray[Any], Floats]


def tune(problem: Problem, control: Control, reserve: float = math.inf) -> Tuning:
    """The search's result. Its `best` is empty if no candidate could be scored.

    If time runs out, `best` is the best so far of those that should fit all the rows in `reserve` seconds.
    """
    with warnings.catch_warnings():
        # A poor candidate may never predict some class, which scikit-learn's scorers warn of and count as zero.
        warnings.filterwarnings("ignore", module="sklearn")
        return _Search(problem).run(control, reserve)


class _Search:
    def __init__(self, problem: Problem) -> None:
        assert problem.y is not None and problem.target is not None
        self.problem, self.y, self.target, self.grid = problem, problem.y, problem.target, Grid(problem)
        self.metric = metric_name(problem)
        self.score = scorer(self.metric, problem)
        self.fold_of = assign_folds(len(self.y), self.y, problem.spec.seed)
        self.folds = min(FOLDS, math.ceil(_ENOUGH_ROWS * FOLDS / len(self.y)))
        self.fitters: dict[float | None, Fitter] = {}
        self.first_heat = self.complete = True

    def run(self, control: Control, reserve: float) -> Tuning:
        everyone = runners = [_Runner(setting) for setting in self.grid.coarse()]
        screens = self._screens()
        standings: list[_Runner] = []
        for place, heat in enumerate(screens):
            part = control.part(None, 0.3 * place / len(screens), 0.3 * (place + 1) / len(screens))
            ranked = _ranked(self._run_heat(runners, heat, part), [heat.number])
            standings = self._merged(ranked, standings)
            runners = ranked[: max(2 * _FINALISTS, len(runners) // 6)] or runners
            self.fitters.clear()
        size = len(everyone)
        standings = self._race(runners, 2 * size, standings, control.part(None, 0.3 if screens else 0.0, 0.7))
        if standings and self.complete:
            known = [runner.setting for runner in everyone]
            neighbours = [_Runner(near) for near in self.grid.around(standings[0].setting) if near not in known]
            everyone = everyone + neighbours
            # Neighbours differ so little that dropping the best of them costs less.
            refined = self._race([standings[0], *neighbours], size, standings, control.part(None, 0.7, 1.0))
            standings = refined if self.complete else standings
        if not self.complete:
            standings = sorted(standings, key=lambda runner: max(reserve, runner.full_seconds))
        return Tuning(
            metric=self.metric,
            folds=self.folds,
            rows=len(self.y),
            best=standings[0].setting if standings else {},
            grid=[_candidate(runner) for runner in everyone],
            complete=self.complete,
        )

    def _merged(self, ranked: list[_Runner], standings: list[_Runner]) -> list[_Runner]:
        """A heat's ranking goes ahead of the earlier ones, unless time ran out before all had run."""
        return list(dict.fromkeys(ranked + standings if self.complete else standings + ranked))

    def _held_out(self, rows: Indices) -> tuple[Matrix, NDArray[Any], Floats]:
        return self.problem.X[rows], self.y[rows], self.problem.weight[rows]

    def _screens(self) -> list[_Heat]:
        """Heats on growing subsamples of the first fold, each at most half its size."""
        problem, size = self.problem, _SMALLEST_SCREEN
        heats: list[_Heat] = []
        fitted, scored = np.flatnonzero(self.fold_of != 0), np.flatnonzero(self.fold_of == 0)
        while 2 * size <= len(fitted):
            rows, held_out = self._sample(fitted, size), self._held_out(self._sample(scored, size))
            heats.append(_Heat(-1 - len(heats), problem.X[rows], self.target[rows], problem.weight[rows], held_out))
            size *= 4
        return heats

    def _sample(self, rows: Indices, size: int) -> Indices:
        """About `size` of `rows`, with some of every class."""
        rows = np.random.default_rng(self.problem.spec.seed).permutation(rows)
        if self.problem.classes is None:
            return rows[:size]
        groups = [rows[self.y[rows] == code] for code in range(len(self.problem.classes))]
        return np.concatenate([group[: max(2 * FOLDS, len(group) * size // len(rows))] for group in groups])

    def _race(self, runners: list[_Runner], places: int, standings: list[_Runner], control: Control) -> list[_Runner]:
        """The standings, best first, once `runners` have been through the folds.

        After each, `places` / sqrt(rows scored) of them go on.
        """
        problem, scored = self.problem, 0
        for fold in range(self.folds):
            out = self.fold_of == fold
            heat = _Heat(fold, problem.X, self.target, problem.weight * ~out, self._held_out(np.flatnonzero(out)))
            # The first fold has the most candidates, so it takes the most time.
            part = control.part(None, math.sqrt(fold / self.folds), math.sqrt((fold + 1) / self.folds))
            ranked = _ranked(self._run_heat(runners, heat, part), list(range(fold + 1)))
            standings = self._merged(ranked, standings)
            if not ranked or not self.complete:
                break
            scored += int(out.sum())
            runners = ranked[: max(_FINALISTS, math.ceil(places / math.sqrt(scored)))]
        return standings

    def _run_heat(self, runners: list[_Runner], heat: _Heat, control: Control) -> list[_Runner]:
        """Score `runners` on one heat, and return those that have a score for it."""
        chains: dict[float | None, list[_Runner]] = defaultdict(list)
        for runner in sorted(runners, key=lambda runner: flexibility(runner.setting)):
            chains[runner.setting.get("gamma")].append(runner)
        kept = chains if len(chains) <= _KEPT_CHAINS else {}
        self.fitters = {gamma: self.fitters.get(gamma) or Fitter(heat.X, heat.target) for gamma in kept}

        def run(gamma: float | None, part: Control) -> None:
            fitter, chain = self.fitters.get(gamma) or Fitter(heat.X, heat.target), chains[gamma]
            if kept:
                part.memory_share = control.memory_share / len(kept)

            def score(runner: _Runner) -> float | None:
                if heat.number not in runner.scores:
                    place = chain.index(runner)
                    self._run_one(runner, fitter, heat, part.part(None, place / len(chain), (place + 1) / len(chain)))
                return runner.scores.get(heat.number)

            if self.first_heat:
                self._explore(chain, score)
            else:
                for runner in chain:
                    score(runner)

        # Nearest the default first: if time runs out, the likeliest candidates have been tried.
        usual = self.problem.defaults.get("gamma", 1.0)
        order = sorted(chains, key=lambda gamma: abs(math.log((gamma or usual) / usual)))
        run_each(run, order, control, len(heat.weight) * sum(heat.number not in runner.scores for runner in runners))
        self.first_heat = False
        return [runner for runner in runners if heat.number in runner.scores]

    def _explore(self, chain: list[_Runner], score: Callable[[_Runner], float | None]) -> None:
        """Climb from the usual C towards more flexible models, and the other way too unless that clearly helped."""
        start = sum(self.grid.is_underfit(runner.setting) for runner in chain)
        upward = _climb(chain[start:], score, upward=True)
        if start and (len(upward) < 2 or upward[1] <= upward[0]):
            _climb(chain[start::-1] if upward else chain[start - 1 :: -1], score, upward=False)

    def _run_one(self, runner: _Runner, fitter: Fitter, heat: _Heat, control: Control) -> None:
        params, rows = self.problem.params(runner.setting), len(heat.weight)
        params = replace(params, probability=self.metric in get_args(ProbabilityMetric))
        if params.max_iter < 0:
            params = replace(params, max_iter=max(_FEWEST_STEPS, _STEPS_PER_ROW * rows))
        control.report(0)
        started = time.monotonic()
        try:
            machine = None if control.expired() else fitter.fit(params, heat.weight, control)
            if machine is None or ran_out_of_time(machine):
                self.complete = False
                return
            runner.full_seconds = (time.monotonic() - started) * (len(self.y) / np.count_nonzero(heat.weight)) ** 2
            converged = machine.certificate is not None and machine.certificate.converged
            if converged and math.isfinite(score := self.score(machine, *heat.held_out)):
                runner.scores[heat.number] = score
                runner.unbounded = "C" in runner.setting and len(machine.support) > 0 and not machine.at_bound.any()
        except InputError:
            # Such as an infeasible nu. If the fault is not this candidate's, the final fit raises it again.
            return


def _climb(path: list[_Runner], score: Callable[[_Runner], float | None], upward: bool) -> list[float]:
    """The scores along `path`, until two in a row are under the best or nothing more can be gained."""
    scores: list[float] = []
    for runner in path:
        if (found := score(runner)) is not None:
            scores.append(found)
        # A C that was too slow rules out the larger ones, but an infeasible nu says nothing of the smaller ones.
        elif upward and (scores or "C" in runner.setting):
            break
        if (upward and runner.unbounded) or (len(scores) > 2 and max(scores[-2:]) < max(scores)):
            break
    return scores


def _ranked(runners: list[_Runner], heats: list[int]) -> list[_Runner]:
    """Best first; of equals, the more regularised."""

    def key(runner: _Runner) -> tuple[float, tuple[float, ...]]:
        return -float(f"{fmean(runner.scores[heat] for heat in heats):.12g}"), flexibility(runner.setting)

    return sorted(runners, key=key)


def _candidate(runner: _Runner) -> Candidate:
    folds = [score for number, score in runner.scores.items() if number >= 0]
    screened = runner.scores[min(runner.scores)] if runner.scores else None
    return Candidate(parameters=runner.setting, score=fmean(folds) if folds else screened, folds=len(folds))
