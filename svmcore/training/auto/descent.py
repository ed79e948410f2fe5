"""Fit each part's weight, their common scale and the ridge, by gradient descent on a cross-validated loss.

Each step takes the rows nearest to one row. They are as dense as the whole sample, so what suits them suits a fit on
all the rows, at a cost that does not grow with those. The steps are Adam's (Kingma and Ba 2015), on logarithms.
"""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, plain, totals
from svmcore.control import Control
from svmcore.training.auto.local_fit import Singles, cross_validate
from svmcore.training.auto.sample import TEST, Sample
from svmcore.training.auto.space import Space

_NEIGHBOURS = 256
# Neighbourhoods of a small sample overlap, so their gradients agree and fewer, longer steps will do.
_FEWEST_STEPS, _MOST_STEPS, _ROWS_A_STEP = 25, 60, 60
_REACH = 1.3  # the step size, times the root of the number of steps
_AVERAGED = 0.4  # the share of the steps, at the end, whose mean is the result
_FIRST_RIDGE, _LEAST_RIDGE, _MOST_RIDGE = 0.2, 1e-3, 100.0
# The precisions of normal priors on the logarithms. They keep a small table near where the pilot put it.
_PART_PRIOR, _COMMON_PRIOR = 6.0, 0.3
_SCALES = (1, 5, 25, 125)
_MOST_CLASSES = 6  # that one step fits


@dataclass(frozen=True)
class Descended:
    """The kernel is exp(-weights @ the parts' distances). `residual` is the held-out rows' root mean square."""

    weights: Floats
    ridge: float
    residual: float


@dataclass(frozen=True)
class _Labelled:
    """Some of a sample's rows, as `cross_validate` takes them."""

    targets: Singles
    weight: Floats
    roles: NDArray[np.int8]
    hinge: bool

    @classmethod
    def of(cls, sample: Sample, rows: Indices, turn: int) -> "_Labelled":
        roles = sample.roles[turn % len(sample.roles)].take(rows, axis=1)
        return cls(_targets(sample, rows), sample.weight[rows], roles, sample.has_classes)

    def loss(self, kernel: Singles, ridge: float) -> tuple[float, Singles, float]:
        """The held-out rows' mean loss, and the derivatives of `cross_validate`."""
        ridges = plain((ridge / self.weight).clip(_LEAST_RIDGE, 1e9), np.float32)
        loss, by_distance, by_ridge = cross_validate(
            kernel + 1, ridges, self.targets, self.weight, self.roles, self.hinge
        )
        return loss / max(1e-9, ((self.roles == TEST) * self.weight).sum()), by_distance, by_ridge


@dataclass(frozen=True)
class _Neighbourhood:
    space: Space
    rows: _Labelled

    def loss(self, weights: Floats, ridge: float) -> tuple[float, Singles, float]:
        return self.rows.loss(np.exp(-self.space.distances(weights)), ridge)


def held_out_loss(sample: Sample, rows: Indices, kernel: Floats, ridge: float) -> float:
    """The loss that `descend` lowers, given the kernel's values among `rows`."""
    return _Labelled.of(sample, rows, 0).loss(plain(kernel, np.float32), ridge)[0]


def descend(
    sample: Sample, space: Space, start: Floats, doubt: Floats, ridge: float | None, control: Control
) -> Descended:
    """From the weights `start`, with steps centred on rows in proportion to their `doubt`. A given ridge is kept."""
    random, rows = np.random.default_rng(sample.seed), len(sample.y)
    chances = np.cumsum(doubt * sample.weight)

    def draw(weights: Floats, turn: int) -> _Neighbourhood:
        near = np.arange(rows)
        if rows > _NEIGHBOURS:
            near = _nearest(space.distances_from(int(chances.searchsorted(random.random() * chances[-1])), weights))
        return _Neighbourhood(space.take(near) if rows > _NEIGHBOURS else space, _Labelled.of(sample, near, turn))

    def values(logs: Floats) -> tuple[Floats, float]:
        learnt = _FIRST_RIDGE * np.exp(logs[-1]) + _LEAST_RIDGE if ridge is None else ridge
        return start * np.exp(logs[:-2] + logs[-2]), float(np.clip(learnt, _LEAST_RIDGE, _MOST_RIDGE))

    prior = np.append(np.full(len(start), _PART_PRIOR), [_COMMON_PRIOR] * 2) * min(1, _NEIGHBOURS / rows)
    logs, velocity, energy = np.zeros((3, len(prior)))
    if space.squared:
        # A Gaussian much wider than the target's features sees only noise, and no slope leads on from there.
        some = [draw(start, turn) for turn in range(3)]
        start = start * min(_SCALES, key=lambda scale: sum(one.loss(start * scale, _FIRST_RIDGE)[0] for one in some))
    path, losses, usual = [logs], [], 0.0
    steps = min(_MOST_STEPS, _FEWEST_STEPS + rows // _ROWS_A_STEP)
    for step in range(steps):
        control.report(step / steps)
        if control.expired():
            break
        weights, now = values(logs)
        near = draw(weights, step)
        loss, by_distance, by_ridge = near.loss(weights, now)
        losses.append(loss)
        # Dividing by the usual loss makes the gradient that of a log-likelihood, which the priors can be set against.
        usual = 0.85 * usual + 0.15 * loss if step else loss
        by_weight = weights * near.space.gradients(by_distance)
        gradient = np.append(by_weight, [by_weight.sum(), by_ridge]) / (usual + 1e-4) + prior * logs
        velocity, energy = 0.7 * velocity + 0.3 * gradient, 0.95 * energy + 0.05 * gradient**2
        logs = logs - _REACH / steps**0.5 * velocity / (np.sqrt(energy / (1 - 0.95 ** (step + 1))) + 0.05)
        path.append(logs)
    last = 1 + int(_AVERAGED * len(losses))
    return Descended(*values(np.mean(path[-last:], axis=0)), fmean(losses[-last:] or [1.0]) ** 0.5)


def _nearest(distances: Singles) -> Indices:
    """Of rows equally far the first are taken, since a partition's own choice depends on the processor."""
    reach = np.partition(distances, _NEIGHBOURS - 1)[_NEIGHBOURS - 1]
    return np.append(np.flatnonzero(distances < reach), np.flatnonzero(distances == reach))[:_NEIGHBOURS]


def _targets(sample: Sample, rows: Indices) -> Singles:
    """A line for each thing to predict: the amount, or each of the commonest classes here against the rest."""
    y = sample.y[rows]
    if not sample.has_classes:
        return plain(y[None], np.float32)
    shares = totals(sample.y, sample.weight) / len(sample.y)
    if len(shares) == 2:
        codes = np.array([1])
    else:
        counts = np.bincount(y)
        codes = np.argsort(-counts, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(counts))]
    deviation = np.sqrt(np.mean(shares * (1 - shares))) + 1e-9
    return plain(((y == codes[:, None]) - shares[codes, None]) / deviation, np.float32)
