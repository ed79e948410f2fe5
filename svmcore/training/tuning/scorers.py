"""The score that a search maximises, under scikit-learn's scorer names."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Matrix
from svmcore.errors import InputError
from svmcore.model import metrics
from svmcore.prediction import Machine
from svmcore.spec import METRICS_OF_POSITIVE, ProbabilityMetric, TwoClassMetric
from svmcore.splitting import FOLDS
from svmcore.training.trainer import Trainer, label_of

Scorer = Callable[[Machine, Matrix, NDArray[Any], Floats], float]

_OWN: dict[str, Callable[[Any, Any, Floats], float]] = {
    "accuracy": metrics.accuracy,
    "balanced_accuracy": metrics.balanced_accuracy,
    "r2": metrics.r2,
}
_RANKINGS = ("average_precision", "roc_auc", *get_args(ProbabilityMetric))


def metric_name(trainer: Trainer) -> str:
    """The metric that was asked for, if it suits the data, or else the default."""
    name = trainer.spec.metric
    if trainer.classes is None or trainer.y is None:
        return name or "r2"
    if name in get_args(TwoClassMetric) and len(trainer.classes) > 2:
        raise InputError(f"metric={name} is for two classes, and there are {len(trainer.classes)}: use f1_macro, say")
    if name in _RANKINGS and (sizes := np.bincount(trainer.y)).min() < FOLDS:
        rarest = trainer.classes[int(sizes.argmin())]
        raise InputError(
            f'metric={name} needs every class in each of {FOLDS} folds, and "{rarest}" has '
            f"{sizes.min()} rows to search on: use balanced_accuracy"
        )
    return name or ("accuracy" if trainer.class_weight is None else "balanced_accuracy")


def scorer(name: str, trainer: Trainer) -> Scorer:
    """A function of a machine fitted on `trainer.target`, held-out rows, their `y` and their weights."""

    def predict(machine: Machine, X: Matrix) -> NDArray[Any]:
        return machine.predict(X) if machine.n_classes else machine.predict(X) * trainer.unit + trainer.mean

    if name in _OWN:
        return lambda machine, X, y, weight: _OWN[name](y, predict(machine, X), weight)

    import sklearn.metrics
    from sklearn.base import BaseEstimator, ClassifierMixin

    class Regressor(BaseEstimator):  # type: ignore[misc]
        def __init__(self, machine: Machine) -> None:
            self.machine, self.classes_ = machine, np.arange(machine.n_classes)

        def predict(self, X: Matrix) -> NDArray[Any]:
            return predict(self.machine, X)

    class Classifier(ClassifierMixin, Regressor):  # type: ignore[misc]
        def decision_function(self, X: Matrix) -> Floats:
            return self.machine.decision(X)

        def predict_proba(self, X: Matrix) -> Floats:
            return self.machine.probabilities(X)[0]

    theirs, estimator = sklearn.metrics.get_scorer(name), Regressor if trainer.classes is None else Classifier
    if name in METRICS_OF_POSITIVE and trainer.classes is not None and trainer.spec.positive is not None:
        code = trainer.classes.index(label_of(trainer.spec.positive, trainer.classes))
        response = "decision_function" if name in _RANKINGS else "predict"
        function = getattr(sklearn.metrics, f"{name}_score")
        theirs = sklearn.metrics.make_scorer(function, response_method=response, pos_label=code)
    return lambda machine, X, y, weight: float(theirs(estimator(machine), X, y, sample_weight=weight))
