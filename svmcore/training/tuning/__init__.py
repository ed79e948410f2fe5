"""The search for hyperparameters: its candidates, its score, and the two ways of going through them."""

import math
import warnings

from svmcore.control import Control
from svmcore.report import Tuning
from svmcore.training.trainer import Trainer
from svmcore.training.tuning.grid import ParameterGrid
from svmcore.training.tuning.recipes import RecipeSearch
from svmcore.training.tuning.search import GridSearch
from svmcore.training.tuning.trials import Judge

__all__ = ["ParameterGrid", "tune"]


def tune(trainer: Trainer, control: Control, reserve: float = math.inf) -> Tuning:
    """The search's result. Its `best` is empty if no candidate could be scored.

    If time runs out, `best` is the best so far of those that should fit all the rows in `reserve` seconds.
    """
    judge = Judge(trainer)
    search = RecipeSearch(judge) if trainer.recipes else GridSearch(judge)
    with warnings.catch_warnings():
        # A poor candidate may never predict some class, which scikit-learn's scorers warn of and count as zero.
        warnings.filterwarnings("ignore", module="sklearn")
        ranking, everyone = search.run(control)
    if not judge.complete:
        ranking = sorted(ranking, key=lambda trial: max(reserve, trial.full_seconds))
    return Tuning(
        metric=judge.metric,
        folds=len(search.folds),
        rows=len(trainer.weight),
        best=ranking[0].hyperparameters if ranking else {},
        grid=[trial.candidate() for trial in everyone],
        complete=judge.complete,
        **(ranking[0].recipe._asdict() if ranking and ranking[0].recipe else {}),
    )
