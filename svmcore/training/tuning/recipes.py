"""The search under `kernel="auto"`: first among recipes, then around the winner's learnt gamma and C.

Every fold learns its own geometry, gamma and C, so a candidate is a recipe with factors on those. The first candidate
is the model that would be fitted with no search.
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
_ENOUGH_ROWS = 2500
_MOST_FITTED, _MOST_SCORED = 15_000, 5000
_FACTORS = {"gamma": (0.5, 1.0, 2.0), "C": (0.4, 1.0, 2.5)}
_CLEARLY = 2.0  # standard errors


class RecipeSearch:
    def __init__(self, judge: Judge) -> None:
        self.judge, self.trainer = judge, judge.trainer
        folds = self.trainer.folds()
        self.folds = folds[: 1 + int(np.cumsum([len(fold.test) for fold in folds]).searchsorted(_ENOUGH_ROWS))]
        self._rounds: dict[tuple[int, Recipe], Round] = {}

    def run(self, control: Control) -> tuple[list[Trial], list[Trial]]:
        """The ranking, best first, and every trial."""
        everyone = trials = [Trial({}, recipe) for recipe in self.trainer.recipes]
        count = len(self.folds)
        for fold in range(count):
            if len(trials) > 1 and self.judge.complete:
                self._score(trials, [fold], control.part(None, 0.5 * fold / count, 0.5 * (fold + 1) / count))
                trials = self._contenders(trials, list(range(fold + 1))) or trials[:1]
        if not self.judge.complete:
            return [], everyone
        names = [name for name in _FACTORS if getattr(self.trainer.spec, name) is None]
        winner, centre = trials[0], dict.fromkeys(names, 1.0)
        winner.hyperparameters = centre
        points = (dict(zip(names, pick, strict=True)) for pick in product(*(_FACTORS[name] for name in names)))
        square = [winner if point == centre else Trial(point, winner.recipe) for point in points]
        self._score(square, list(range(count)), control.part(None, 0.5, 1))
        ranking = self.judge.ranked(square, range(count)) if count else []
        return ranking, list(dict.fromkeys(everyone + square))

    def _contenders(self, trials: list[Trial], folds: list[int]) -> list[Trial]:
        """Best first, without those whose loss is clearly above the leader's."""
        ranked = self.judge.ranked(trials, folds)
        gaps = (trial.row_losses(folds) - ranked[0].row_losses(folds) for trial in ranked)
        return [
            trial
            for trial, gap in zip(ranked, gaps, strict=True)
            if gap.mean() <= _CLEARLY * gap.std() / math.sqrt(len(gap))
        ]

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
