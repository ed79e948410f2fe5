"""What validation's models answered for the rows that they had not seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices
from svmcore.model.metrics import Predictions
from svmcore.training.dataset import Dataset


@dataclass(frozen=True)
class HeldOut:
    """`rows` are positions in `dataset`. With a threshold, the scores are on the scale of the final model's."""

    dataset: Dataset
    rows: Indices
    predictions: Predictions

    @property
    def truth(self) -> NDArray[Any]:
        assert self.dataset.y is not None
        return self.dataset.y[self.rows]

    @property
    def weight(self) -> Floats:
        return self.dataset.weight[self.rows]

    @property
    def clusters(self) -> Indices | None:
        return self.dataset.splitter.take(self.rows).clusters()


def effective_rows(weight: Floats) -> float:
    """How many equal rows are as much evidence (Kish 1965). A row's copies add none."""
    shares = weight / weight.sum()
    return float(1 / np.square(shares).sum())


def design_effect(right: NDArray[np.bool_], weight: Floats, clusters: Indices) -> float:
    """How many times the variance of the share that is `right` is raised by rows that are right or wrong together."""
    influence = weight * (right - np.average(right, weights=weight))
    alone = float(np.square(influence).sum())
    return max(1.0, float(np.square(np.bincount(clusters, influence)).sum()) / alone) if alone else 1.0
