"""The search for hyperparameters: its candidates, its score, and the successive halving that ranks them."""

from svmcore.training.tuning.grid import ParameterGrid
from svmcore.training.tuning.search import tune

__all__ = ["ParameterGrid", "tune"]
