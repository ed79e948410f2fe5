"""The search under `kernel="auto"`: first among recipes, then around the winner's learnt gamma and C.

Every fold learns its own geometry, gamma and C, so a candidate is a recipe with factors on those. The first candidate
is the default recipe.
"""

import math
from itertools import groupby, product

import numpy as np

from svmcore.control import Control
from svmcore.svm import Fitter
from svmcore.training.auto import Recipe
from svmcore.training.parallel import LEARNING_ROWS, run_each
from svmcore.training.tuning.trials import Judge, Round, Trial, some_rows

# Learnt values are near the best already, so fewer held-out rows settle the choice than in a search from nothing.
_ENOUGH_ROWS = 800
_MOST_FITTED, _MOST_SCORED = 15_000, 5000
_FACTORS = {"C": (2.5, 0.4), "gamma": (0.5, 2.0)}
# In standard errors of the difference in loss: how far behind a recipe is dropped, and how far ahead of the default a
# candidate must be to replace it, under the metrics that the loss stands for.
_BEHIND, _AHEAD = 2.0, 1.0
_USUAL_METRICS = ("accuracy", "balanced_accuracy", "r2")


class RecipeSearch:
    def __init__(self, judge: Judge) -> None:
        self.judge, self.trainer = judge, judge.trainer
        folds = self.trainer.folds()
        self.folds = folds[: 1 + int(np.cumsum([len(fold.test) for fold in folds]).searchsorted(_ENOUGH_ROWS))]
        self._rounds: dict[tuple[int, Recipe], Round] = {}

    def run(self, control: Control) -> tuple[list[Trial], list[Trial]]:
        """The ranking, best first, and every trial."""
        everyone = trials = [Trial({}, recipe) for recipe in self.trainer.recipes]
        count, done = len(self.folds), 0
        while done < count and len(trials) > 1 and self.judge.complete:
            self._score(trials, [done], control.part(None, 0.5 * done / count, 0.5 * (done + 1) / count))
            done += 1
            ranked = self.judge.ranked(trials, range(done)) or trials[:1]
            trials = [one for one in ranked if one is ranked[0] or _lead(ranked[0], one, done) <= _BEHIND]
        if not count or not self.judge.complete:
            return [], everyone
        winner = self._prudent(trials, everyone[0], done)[0]
        centre = winner.hyperparameters = {name: 1.0 for name in _FACTORS if getattr(self.trainer.spec, name) is None}
        near = [Trial(centre | {name: factor}, winner.recipe) for name in centre for factor in _FACTORS[name]]
        self._score([winner, *near], list(range(count)), control.part(None, 0.5, 1))
        return self._prudent(self.judge.ranked([winner, *near], range(count)), winner, count), everyone + near

    def _prudent(self, ranking: list[Trial], default: Trial, folds: int) -> list[Trial]:
        """With the default first, unless the leader is ahead of it by more than luck."""
        doubtful = self.judge.metric in _USUAL_METRICS and default in ranking[1:]
        if doubtful and _lead(ranking[0], default, folds) < _AHEAD:
            return [default, *(trial for trial in ranking if trial is not default)]
        return ranking

    def _score(self, trials: list[Trial], folds: list[int], control: Control) -> None:
        """Trials with one recipe and gamma follow each other on one `Fitter`, each from the solution before."""
        by_recipe = {recipe: list(own) for recipe, own in groupby(trials, lambda trial: trial.recipe) if recipe}

        def run(task: tuple[int, Recipe], part: Control) -> None:
            if task not in self._rounds:
                self._rounds[task] = self._round(*task, part.part(None, 0, 0.5))
            round_ = self._rounds[task]
            fitter = Fitter(round_.X, round_.target)
            for trial in by_recipe[task[1]]:
                if round_.number not in trial.scores:
                    self.judge.run(trial, fitter, round_, part.part(None, 0.5, 0.5))

        rows = len(self.folds) * len(trials) * (len(self.trainer.weight) + LEARNING_ROWS)
        run_each(run, list(product(folds, by_recipe)), control, rows)

    def _round(self, fold: int, recipe: Recipe, control: Control) -> Round:
        whole, (train, test) = self.trainer, self.folds[fold]
        trainer = whole.take(some_rows(whole, train, _MOST_FITTED)).learnt(recipe, control)
        test = some_rows(whole, test, _MOST_SCORED)
        assert whole.y is not None and trainer.target is not None
        held_out = trainer.mapped(whole.X[test]), whole.y[test], whole.weight[test]
        return Round(fold, trainer, trainer.X, trainer.target, trainer.weight, trainer.splitter, held_out)


def _lead(first: Trial, second: Trial, folds: int) -> float:
    """How much lower the first's loss is over the first `folds`, in standard errors."""
    gaps = second.row_losses(range(folds)) - first.row_losses(range(folds))
    return float(gaps.mean() * math.sqrt(len(gaps)) / (gaps.std() + 1e-300))
