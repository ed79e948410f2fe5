"""Choose when to answer the positive class, from held-out scores; and tabulate what each choice would give.

The threshold that just meets a target on the held-out rows misses it on new rows half the time, and more often if it
is the luckiest of many. So a target must be met by the lower end of Wilson's (1927) interval.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices
from svmcore.errors import InputError
from svmcore.prediction import Machine, calibration
from svmcore.report import Threshold, ThresholdMetrics
from svmcore.thresholds import Rule
from svmcore.training.dataset import Dataset
from svmcore.training.held_out import HeldOut, design_effect

_SURE = 1.2816  # standard errors, which hold nine times in ten
_RECALLS = np.array([*np.arange(1, 20) / 20, 0.98, 0.99])
_ROUND_THRESHOLDS = np.arange(1, 10) / 10


@dataclass(frozen=True)
class Odds:
    """The positive class has the probability 1 / (1 + exp(-(slope * sign * score + offset)))."""

    sign: float
    slope: float
    offset: float

    @classmethod
    def of(cls, dataset: Dataset, machine: Machine, held_out: HeldOut | None) -> "Odds":
        """By the machine's own sigmoid if it has one, so as to agree with `predict_proba`."""
        platt = machine.platt
        if platt is None:
            assert held_out is not None and held_out.predictions.scores is not None
            first = -held_out.predictions.scores[:, None]
            platt = calibration.fit_sigmoids(first, held_out.truth.astype(np.intp), held_out.weight, np.array([[0, 1]]))
        sign, (A, B) = 1.0 if _positive_code(dataset) else -1.0, platt[0].tolist()
        return cls(sign, -A, sign * B)

    def probabilities(self, scores: Floats) -> Floats:
        found: Floats = np.exp(-np.logaddexp(0, -(self.slope * self.sign * scores + self.offset)))
        return found

    def score(self, probability: float) -> float:
        return self.sign * (math.log(probability / (1 - probability)) - self.offset) / self.slope


def check_threshold(dataset: Dataset, validated: bool) -> None:
    """Refuse a threshold that no fit could give."""
    spec, classes = dataset.spec, len(dataset.classes or ())
    if spec.threshold is None:
        return
    if classes != 2:
        raise InputError(f"threshold is for two classes, and there are {classes}: leave it out, or use class_weight")
    searched = Rule.parse(spec.threshold).probability is None
    if not validated and (searched or not spec.probability):
        cause = "which these rows or max_time did not allow" if spec.validation else "so leave validation on"
        cause += "" if searched else "; with probability=true it needs none"
        raise InputError(f"threshold={spec.threshold} is chosen on the held-out rows of validation, {cause}")


def choose_threshold(dataset: Dataset, machine: Machine, held_out: HeldOut | None) -> Threshold | None:
    if dataset.spec.threshold is None:
        return None
    check_threshold(dataset, held_out is not None)
    rule, odds = Rule.parse(dataset.spec.threshold), Odds.of(dataset, machine, held_out)
    if (probability := rule.probability) is None:
        assert held_out is not None
        score = odds.sign * _search(rule, held_out, odds.sign)
        return Threshold(rule=str(rule), probability=float(odds.probabilities(np.array(score))), score=score)
    if not odds.slope > 0:
        raise InputError(
            f"threshold={rule} cannot be set, since the held-out scores say nothing of the class: "
            "train without it, and read the report"
        )
    return Threshold(rule=str(rule), probability=probability, score=odds.score(probability))


def decided(held_out: HeldOut, threshold: Threshold | None) -> HeldOut:
    """With the labels that the threshold gives."""
    if threshold is None or (scores := held_out.predictions.scores) is None:
        return held_out
    return replace(held_out, predictions=replace(held_out.predictions, predicted=(scores > threshold.score) * 1))


def threshold_table(held_out: HeldOut, machine: Machine) -> list[ThresholdMetrics] | None:
    """At round probabilities, and at those where recall takes each step, since a rare class has only small ones."""
    scores, weight = held_out.predictions.scores, held_out.weight
    if scores is None or not (positive := held_out.truth == _positive_code(held_out.dataset)).any():
        return None
    p = Odds.of(held_out.dataset, machine, held_out).probabilities(scores)
    steps = np.quantile(p[positive], 1 - _RECALLS, weights=weight[positive], method="inverted_cdf")
    thresholds = np.unique([*_ROUND_THRESHOLDS, *map(_rounded, steps.clip(1e-9, 1 - 1e-9).tolist())])
    cleared = thresholds.searchsorted(p, side="right")
    calls, hits = (
        np.bincount(cleared, own, len(thresholds) + 1)[::-1].cumsum()[::-1] for own in (weight, weight * positive)
    )
    return [
        ThresholdMetrics(
            threshold=at, precision=hit / call if call else None, recall=hit / hits[0], flagged=call / calls[0]
        )
        for at, call, hit in zip(thresholds.tolist(), calls[1:].tolist(), hits[1:].tolist(), strict=True)
    ]


def _rounded(probability: float) -> float:
    """To two digits of its distance from 0, or from 1 where it is very near that."""
    if probability > 0.99:
        return round(1 - float(f"{1 - probability:.1g}"), 10)
    return float(f"{probability:.2g}")


def _positive_code(dataset: Dataset) -> int:
    assert dataset.classes is not None
    return dataset.classes.index(dataset.positive)  # type: ignore[arg-type]


def _search(rule: Rule, held_out: HeldOut, sign: float) -> float:
    """The strictest cut that is sure of the recall, or the loosest that is sure of the precision. Scores are signed."""
    assert held_out.predictions.scores is not None
    scores = sign * held_out.predictions.scores
    order = np.argsort(-scores, kind="stable")
    scores, weight = scores[order], held_out.weight[order] / held_out.weight.max()
    positive, clusters = (held_out.truth == (sign > 0))[order], held_out.clusters
    if not positive.any():
        raise InputError(
            f"threshold={rule} cannot be chosen: no held-out row is of class {held_out.dataset.positive!r}"
        )
    # Cut i flags the rows up to ends[i]. One just under a negative row is never the best of its neighbours.
    ends = np.flatnonzero(np.append(scores[1:] < scores[:-1], True))
    hits = (weight * positive).cumsum()[ends]
    ends, hits = (own[np.diff(hits, prepend=0) > 0] for own in (ends, hits))
    recall = rule.aim == "recall"
    counted = weight * positive if recall else weight
    wholes, squares = (own.cumsum()[-1 if recall else ends] for own in (counted, np.square(counted)))
    shares, rows = hits / wholes, np.square(wholes) / squares

    if clusters is not None:
        rows = rows / _design_effect(positive, weight, clusters[order], recall)
    bounds = _lower_bounds(shares, rows)
    met = np.flatnonzero(bounds >= rule.value)
    at = int(met[0 if recall else -1] if len(met) else bounds.argmax())
    if not len(met):
        reachable = Rule(rule.aim, math.floor(1000 * bounds[at]) / 1000)
        raise InputError(
            f"threshold={rule} cannot be promised for new rows: the best that the held-out rows support is "
            f"{reachable}, where recall is {hits[at] / hits[-1]:.0%} and precision "
            f"{hits[at] / weight[: ends[at] + 1].sum():.0%}; ask for that or less, or train on more or better data"
        )
    below = scores[ends[at] + 1] if ends[at] + 1 < len(scores) else scores[-1] - 1e-9 * (1 + abs(scores[-1]))
    return float(scores[ends[at]] / 2 + below / 2)


def _lower_bounds(shares: Floats, rows: Floats) -> Floats:
    pull = _SURE**2 / rows
    margin = np.sqrt(pull * (shares * (1 - shares)).clip(0) + pull**2 / 4)
    bounds: Floats = (shares + pull / 2 - margin) / (1 + pull)
    return bounds


def _design_effect(positive: NDArray[np.bool_], weight: Floats, clusters: Indices, recall: bool) -> float:
    """At cuts with many rows on each side, since near a high target too few are wrong to show it. Scores fall."""

    def among(rows: NDArray[np.bool_], right: NDArray[np.bool_]) -> float:
        return design_effect(right[rows], weight[rows], clusters[rows])

    found_before = (positive.cumsum() - positive) / positive.sum()
    return max(among(positive, found_before < 0.5), 1.0 if recall else among(found_before < 0.9, positive))
