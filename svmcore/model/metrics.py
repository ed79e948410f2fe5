"""Weighted metrics of predictions against the truth, the trivial baseline, and plain warnings about both.

They are a few lines of NumPy each, which keeps scikit-learn's import out of a server and out of a small job.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix
from svmcore.errors import InputError
from svmcore.prediction import Machine
from svmcore.report import Baseline, ClassMetrics, Label, Metrics, Threshold
from svmcore.schema import Labelled

_MAX_CONFUSION_CLASSES = 100
_RESIDUAL_SAMPLE = 200
_LARGEST = 1e100


@dataclass(frozen=True)
class Predictions:
    """All that a machine says about some rows: `scores` for two classes only, `probabilities` if calibrated."""

    predicted: NDArray[Any]
    scores: Floats | None = None
    probabilities: Floats | None = None

    @classmethod
    def of(cls, machine: Machine, X: Matrix, floor: float | None = None) -> "Predictions":
        if floor is not None:
            return cls(np.maximum(machine.predict(X), floor))
        scores = machine.decision(X) if machine.n_classes == 2 else None
        if machine.platt is None:
            return cls(machine.predict(X), scores)
        probabilities, predicted = machine.probabilities(X)
        return cls(predicted, scores, probabilities)

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        def join(arrays: list[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays)

        return cls(*(join([getattr(part, name) for part in parts]) for name in cls.__dataclass_fields__))


def check_sizes(found: Labelled) -> None:
    """Refuse targets and weights whose sums and products could overflow."""
    for name, values in (("target", found.y), ("weight", found.weight)):
        if values is not None and values.dtype.kind == "f" and np.abs(values).max() > _LARGEST:
            at = int(np.abs(values).argmax())
            place = found.table.place(int(found.table.rows[at]))
            raise InputError(
                f"{place}: the {name} {values[at]:g} is past {_LARGEST:g}: correct it, or use larger units"
            )


def measure(
    predictions: Predictions,
    truth: NDArray[Any] | None,
    weight: Floats,
    classes: Sequence[Label] | None,
    positive: Label | None = None,
    clusters: Indices | None = None,
    threshold: Threshold | None = None,
) -> Metrics:
    """The metrics that apply. `truth` holds class codes, numbers, or is None for a one-class model.

    Rows with one code in `clusters` are right or wrong together, which widens the standard error. `threshold` is the
    one that gave the predictions.
    """
    if truth is None:
        return Metrics(rows=len(weight), flagged=float(np.average(predictions.predicted < 0, weights=weight)))
    if classes is None:
        found = _regression(predictions.predicted, truth, weight)
    else:
        found = _classification(predictions, truth, weight, classes)
    if threshold is not None:  # the user has chosen how much of a class to miss
        found = found.model_copy(update={"threshold": threshold.probability, "warnings": []})
    error = _standard_error(found, predictions.predicted, truth, weight, clusters)
    found = found.model_copy(update={"standard_error": error})
    changes: dict[str, Any] = {}
    if failure := found.baseline_failure:
        changes["warnings"] = [failure, *found.warnings]
    if positive is not None and classes is not None:
        code = list(classes).index(positive)
        changes |= {"positive": positive} | _one_against_rest(truth == code, predictions.predicted == code, weight)
    return found.model_copy(update=changes)


def accuracy(truth: Indices, predicted: Indices, weight: Floats) -> float:
    return float(weight[truth == predicted].sum() / weight.sum())


def balanced_accuracy(truth: Indices, predicted: Indices, weight: Floats) -> float:
    total, right = np.bincount(truth, weight), np.bincount(truth, weight * (truth == predicted))
    return float(np.mean(right[total > 0] / total[total > 0]))


def r2(truth: Floats, predicted: Floats, weight: Floats) -> float:
    """As scikit-learn defines it: for a constant target, 1 if it is met exactly and otherwise 0."""
    error = _root_mean_square(truth - predicted, weight)
    spread = mean_and_deviation(truth, weight)[1]
    return float(error == 0) if spread == 0 else 1 - min(error / spread, 1e150) ** 2


def mean_and_deviation(values: Floats, weight: Floats) -> tuple[float, float]:
    # Measured from one of the values, so that a constant has exactly no deviation.
    mean = float(values[0] + (values - values[0]) @ (weight / weight.sum()))
    return mean, _root_mean_square(values - mean, weight)


def roc_auc(positive: NDArray[np.bool_], scores: Floats, weight: Floats) -> float | None:
    """The chance that a positive row outscores a negative one, ties counting half."""
    rank = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(rank, weight * positive), np.bincount(rank, weight * ~positive)
    if not (positives.any() and negatives.any()):
        return None
    return float(positives / positives.sum() @ (np.cumsum(negatives) - negatives / 2) / negatives.sum())


def _root_mean_square(values: Floats, weight: Floats) -> float:
    largest = float(np.abs(values).max())
    return largest and largest * math.sqrt(np.square(values / largest) @ weight / weight.sum())


def _regression(predicted: Floats, truth: Floats, weight: Floats) -> Metrics:
    residual = truth - predicted
    mean, deviation = mean_and_deviation(truth, weight)
    sample = np.linspace(0, len(truth) - 1, min(len(truth), _RESIDUAL_SAMPLE)).astype(np.intp)
    return Metrics(
        rows=len(truth),
        rmse=_root_mean_square(residual, weight),
        mae=float(np.abs(residual) @ (weight / weight.sum())),
        r2=r2(truth, predicted, weight),
        residual_sample=list(zip(predicted[sample].tolist(), residual[sample].tolist(), strict=True)),
        baseline=Baseline(rmse=deviation, mae=float(np.average(np.abs(truth - mean), weights=weight))),
    )


def _classification(predictions: Predictions, truth: Indices, weight: Floats, classes: Sequence[Label]) -> Metrics:
    """`classes` may go on past the machine's own, with labels that only the truth has."""
    k, predicted = len(classes), predictions.predicted
    total, said = np.bincount(truth, weight, k), np.bincount(predicted, weight, k)
    right = np.bincount(truth, weight * (truth == predicted), k)
    per_class = [
        ClassMetrics(
            label=label, rows=rows, precision=hits / calls if calls else None, recall=hits / rows if rows else None
        )
        for label, rows, calls, hits in zip(classes, total.tolist(), said.tolist(), right.tolist(), strict=True)
    ]
    confusion: Any = None
    if k <= _MAX_CONFUSION_CLASSES:
        confusion = np.bincount(truth * k + predicted, weight, k * k).reshape(k, k).tolist()
    plain, balanced = accuracy(truth, predicted, weight), balanced_accuracy(truth, predicted, weight)
    commonest, chance = float(total.max() / total.sum()), 1 / int(np.count_nonzero(total))
    warnings = []
    missed = [
        f'"{one.label}" (recall {one.recall:.0%})'
        for one in per_class
        if one.recall is not None and one.recall < 0.5 and one.rows < 2 / 3 * chance * total.sum()
    ]
    if missed:
        more = f" and {len(missed) - 5} more" if len(missed) > 5 else ""
        warnings.append(f'a rare class is mostly missed: {", ".join(missed[:5])}{more}; try class_weight="balanced"')
    return Metrics(
        rows=len(truth),
        accuracy=plain,
        balanced_accuracy=balanced,
        roc_auc=_area(predictions, truth, weight),
        log_loss=_log_loss(predictions.probabilities, truth, weight),
        per_class=per_class,
        confusion_matrix=confusion,
        baseline=Baseline(accuracy=commonest, balanced_accuracy=chance),
        warnings=warnings,
    )


def _standard_error(
    found: Metrics, predicted: NDArray[Any], truth: NDArray[Any], weight: Floats, clusters: Indices | None
) -> float | None:
    """Of accuracy or R2, from each cluster's influence on it."""
    if found.r2 is None:
        influence = (predicted == truth) - found.accuracy
    else:
        mean, deviation = mean_and_deviation(truth, weight)
        if not deviation or found.r2 < -1e100:
            return None
        influence = np.square((truth - predicted) / deviation) - (1 - found.r2) * np.square((truth - mean) / deviation)
    sums = influence * (weight / weight.sum())
    if clusters is not None:
        sums = np.bincount(np.unique(clusters, return_inverse=True)[1], sums)
    return math.sqrt(np.square(sums).sum() * len(sums) / (len(sums) - 1)) if len(sums) > 1 else None


def _one_against_rest(truth: NDArray[np.bool_], said: NDArray[np.bool_], weight: Floats) -> dict[str, float | None]:
    hits, rows, calls = (float(weight @ mask) for mask in (truth & said, truth, said))
    wholes = {"precision": calls, "recall": rows, "f1": (calls + rows) / 2}
    return {name: hits / whole if whole else None for name, whole in wholes.items()}


def _area(predictions: Predictions, truth: Indices, weight: Floats) -> float | None:
    """From the margin for two classes; for more, the mean of each class's probability against the rest."""
    if predictions.scores is not None:
        return roc_auc(truth == 1, predictions.scores, weight)
    if predictions.probabilities is None:
        return None
    areas = [roc_auc(truth == code, column, weight) for code, column in enumerate(predictions.probabilities.T)]
    known = [area for area in areas if area is not None]
    return sum(known) / len(known) if known else None


def _log_loss(probabilities: Floats | None, truth: Indices, weight: Floats) -> float | None:
    if probabilities is None or truth.max() >= probabilities.shape[1]:
        return None
    given = np.maximum(probabilities[np.arange(len(truth)), truth], np.finfo(np.float64).eps)
    return float(np.average(-np.log(given), weights=weight))
