"""A cross-validated search, run as a race.

A coarse grid in steps of 4 runs first, then its winner's neighbours at steps of 2. Candidates with one gamma form a
chain on one `Fitter`, so they share kernel values and each starts from the solution before it. After every fold only
the leaders go on. A score's noise falls as 1 / sqrt(rows scored), and near a smooth optimum in two parameters so does
the share of the grid within that noise of the best, so that is the share kept. On large data the grid is first
screened on subsamples.
"""

import math
import warnings
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import product
from statistics import fmean
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix
from svmcore.control import Control
from svmcore.errors import InputError
from svmcore.fitting import Fitter
from svmcore.folds import FOLDS, assign_folds, run_each
from svmcore.problem import Problem
from svmcore.report import Candidate, Tuning
from svmcore.scorers import metric_name, scorer
from svmcore.spec import ProbabilityMetric

# Each runs from the most regularised value to the least. gamma and epsilon are multiples of their defaults.
_AXES = {
    "gamma": [4.0**power for power in range(-4, 4)],
    "C": [4.0**power for power in range(-2, 7)],
    "nu": [0.8 / 2**power for power in range(8)],
    "epsilon": [4.0, 2.0, 1.0, 0.25],
}
_FINALISTS = 3
_SMALLEST_SCREEN = 1500
# More held-out rows than this no longer change a ranking.
_ENOUGH_ROWS = 12_000
# A candidate that needs more solver steps a row than this is dropped: its final fit would be as slow.
_STEPS_PER_ROW = 100


@dataclass(eq=False)
class _Runner:
    setting: dict[str, float]
    scores: dict[int, float] = field(default_factory=dict)
    """By fold; screens have negative numbers."""

    def mean(self, folds: range) -> float:
        return fmean(self.scores[fold] for fold in folds)


@dataclass(frozen=True)
class _Heat:
    """Rows to fit on, as weights on `X`, and rows to score."""

    number: int
    X: Matrix
    target: NDArray[Any]
    weight: Floats
    held_out: tuple[Matrix, NDArray[Any], Floats]


def searched_options(problem: Problem) -> list[str]:
    return [name for name in _AXES if name in problem.defaults and getattr(problem.spec, name) is None]


def tune(problem: Problem, control: Control) -> Tuning:
    """The search's result. Its `best` is empty if no candidate could be scored."""
    with warnings.catch_warnings():
        # A poor candidate may never predict some class, which scikit-learn's scorers warn of and count as zero.
        warnings.filterwarnings("ignore", module="sklearn")
        return _Search(problem).run(control)


class _Search:
    def __init__(self, problem: Problem) -> None:
        assert problem.y is not None and problem.target is not None
        self.problem, self.y, self.target = problem, problem.y, problem.target
        self.metric = metric_name(problem)
        self.score = scorer(self.metric, problem)
        self.options = searched_options(problem)
        self.fold_of = assign_folds(len(self.y), self.y, problem.spec.seed)
        self.folds = min(FOLDS, math.ceil(_ENOUGH_ROWS * FOLDS / len(self.y)))
        self.fitters: dict[float | None, Fitter] = {}
        self.complete = True

    def run(self, control: Control) -> Tuning:
        grid = [_Runner(setting) for setting in self._coarse_grid()]
        runners = grid
        screens = self._screens()
        for place, heat in enumerate(screens):
            part = control.part(None, 0.3 * place / len(screens), 0.3 * (place + 1) / len(screens))
            finished = self._run_heat(runners, heat, part)
            ranked = _ranked(finished, range(heat.number, heat.number + 1))
            runners = ranked[: max(2 * _FINALISTS, len(ranked) // 4)] or runners
            self.fitters.clear()
        best = self._race(runners, control.part(None, 0.3 if screens else 0.0, 0.75))
        if best is not None and self.complete:
            known = [runner.setting for runner in grid]
            neighbours = [_Runner(setting) for setting in self._neighbours(best.setting) if setting not in known]
            grid = grid + neighbours
            challenger = self._race([best, *neighbours], control.part(None, 0.75, 1.0))
            best = challenger if challenger is not None and self.complete else best
        if best is None and runners[0].scores:
            best = runners[0]
        return Tuning(
            metric=self.metric,
            folds=self.folds,
            rows=len(self.y),
            best={} if best is None else best.setting,
            grid=[_candidate(runner) for runner in grid],
            complete=self.complete,
        )

    def _values(self, name: str) -> list[float]:
        unit = self.problem.defaults[name] if name in ("gamma", "epsilon") else 1.0
        return [unit * value for value in _AXES[name]]

    def _coarse_grid(self) -> list[dict[str, float]]:
        """Every pairing of gamma with the option that regularises. A third option stays at its default for now."""
        crossed = self.options[:2] if "gamma" in self.options else self.options[:1]
        start = {name: self.problem.defaults[name] for name in self.options}
        return [start | dict(zip(crossed, values, strict=True)) for values in product(*map(self._values, crossed))]

    def _neighbours(self, centre: dict[str, float]) -> list[dict[str, float]]:
        crossed = self.options[:2] if "gamma" in self.options else self.options[:1]
        steps = [(2**-0.5, 1, 2**0.5) if name == "nu" else (0.5, 1, 2) for name in crossed]
        around = [
            centre
            | {
                name: min(centre[name] * step, 1.0 if name == "nu" else math.inf)
                for name, step in zip(crossed, pick, strict=True)
            }
            for pick in product(*steps)
        ]
        return around + [
            centre | {name: value} for name in self.options[len(crossed) :] for value in self._values(name)
        ]

    def _held_out(self, rows: Indices) -> tuple[Matrix, NDArray[Any], Floats]:
        return self.problem.X[rows], self.y[rows], self.problem.weight[rows]

    def _screens(self) -> list[_Heat]:
        """Heats on growing subsamples of the first fold, each at most a third of its size."""
        problem, heats = self.problem, []
        fitted, scored = np.flatnonzero(self.fold_of != 0), np.flatnonzero(self.fold_of == 0)
        size = _SMALLEST_SCREEN
        while 3 * size <= len(fitted):
            rows = self._sample(fitted, size)
            number = -1 - len(heats)
            held_out = self._held_out(self._sample(scored, size))
            heats.append(_Heat(number, problem.X[rows], self.target[rows], problem.weight[rows], held_out))
            size *= 4
        return heats

    def _sample(self, rows: Indices, size: int) -> Indices:
        """About `size` of `rows`, with some of every class."""
        rows = np.random.default_rng(self.problem.spec.seed).permutation(rows)
        if self.problem.classes is None:
            return rows[:size]
        groups = [rows[self.y[rows] == code] for code in range(len(self.problem.classes))]
        return np.concatenate([group[: max(2 * FOLDS, len(group) * size // len(rows))] for group in groups])

    def _race(self, runners: list[_Runner], control: Control) -> _Runner | None:
        """The winner over all folds, or the leader when time ran out."""
        problem, field_size, scored, leader = self.problem, len(runners), 0, None
        for fold in range(self.folds):
            out = self.fold_of == fold
            heat = _Heat(fold, problem.X, self.target, problem.weight * ~out, self._held_out(np.flatnonzero(out)))
            # The first fold has the most candidates, so it takes the most time.
            part = control.part(None, math.sqrt(fold / self.folds), math.sqrt((fold + 1) / self.folds))
            ranked = _ranked(self._run_heat(runners, heat, part), range(fold + 1))
            if not ranked or not self.complete:
                return leader or next(iter(ranked), None)
            scored += int(out.sum())
            runners, leader = ranked[: max(_FINALISTS, math.ceil(field_size * 3 / math.sqrt(scored)))], ranked[0]
        return leader

    def _run_heat(self, runners: list[_Runner], heat: _Heat, control: Control) -> list[_Runner]:
        """Score `runners` on one heat, and return those that have a score for it."""
        chains: dict[float | None, list[_Runner]] = defaultdict(list)
        for runner in sorted(runners, key=_flexibility):
            chains[runner.setting.get("gamma")].append(runner)
        self.fitters = {gamma: self.fitters.get(gamma) or Fitter(heat.X, heat.target) for gamma in chains}

        def run(gamma: float | None, part: Control) -> None:
            # Every chain keeps its kernel values for the next fold, not only the chains now running.
            part.memory_share = control.memory_share / len(chains)
            self._run_chain(chains[gamma], self.fitters[gamma], heat, part)

        # Nearest the default first: if time runs out, the likeliest candidates have been tried.
        usual = self.problem.defaults.get("gamma", 1.0)
        order = sorted(chains, key=lambda gamma: abs(math.log((gamma or usual) / usual)))
        run_each(run, order, control, len(heat.weight))
        return [runner for runner in runners if heat.number in runner.scores]

    def _run_chain(self, chain: list[_Runner], fitter: Fitter, heat: _Heat, control: Control) -> None:
        """Go down the chain until its scores have clearly peaked, since the fits only get slower from there."""
        peak, falls = -math.inf, 0
        for place, runner in enumerate(chain):
            if heat.number not in runner.scores:
                self._run_one(runner, fitter, heat, control.part(None, place / len(chain), (place + 1) / len(chain)))
            if heat.number not in runner.scores:
                # A nu that is infeasible says nothing of the smaller ones after it.
                if self.complete and peak == -math.inf and "nu" in runner.setting:
                    continue
                return
            score = runner.scores[heat.number]
            peak, falls = max(peak, score), falls + 1 if score < peak else 0
            if falls == 2 and len(runner.scores) == 1 and len(chain) >= len(_AXES["nu"]):
                return

    def _run_one(self, runner: _Runner, fitter: Fitter, heat: _Heat, control: Control) -> None:
        params = replace(
            self.problem.params(runner.setting),
            probability=self.metric in get_args(ProbabilityMetric),
            max_iter=self.problem.spec.max_iter or _STEPS_PER_ROW * max(1000, len(heat.weight)),
        )
        try:
            machine = None if control.expired() else fitter.fit(params, heat.weight, control)
            if machine is None or control.expired():
                self.complete = False
            elif machine.certificate is not None and machine.certificate.converged:
                if math.isfinite(score := self.score(machine, *heat.held_out)):
                    runner.scores[heat.number] = score
        except InputError:
            # Such as an infeasible nu. If the fault is not this candidate's, the final fit raises it again.
            return


def _flexibility(runner: _Runner) -> tuple[float, ...]:
    setting = runner.setting
    return setting.get("C", 0), -setting.get("nu", 0), setting.get("gamma", 0), -setting.get("epsilon", 0)


def _ranked(runners: list[_Runner], folds: range) -> list[_Runner]:
    """Best first; of equals, the more regularised."""
    return sorted(runners, key=lambda runner: (-round(runner.mean(folds), 12), _flexibility(runner)))


def _candidate(runner: _Runner) -> Candidate:
    folds = [score for number, score in runner.scores.items() if number >= 0]
    screened = runner.scores[min(runner.scores)] if runner.scores else None
    return Candidate(parameters=runner.setting, score=fmean(folds) if folds else screened, folds=len(folds))
