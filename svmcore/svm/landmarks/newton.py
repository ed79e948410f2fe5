"""The landmark problem of one pair of classes, or of a regression, and the steps that solve it.

With landmarks L, the model is f(x) = K(x, L) c + b. For rows of weight v whose slack is s, it minimises

    c'(K(L, L) + d I)c / 2 + (b - b0)^2 / 2 + C sum v s^2

The small d keeps c bounded where landmarks nearly repeat each other, and b0 is the mean target. The first two terms are
(x - x0)'R(x - x0) / 2 for x = (c, b), so no model is better than x by more than g'R^-1 g / 2, with g the gradient at x.
That is the duality gap.

The steps are limited-memory BFGS (Liu and Nocedal 1989), on top of the Hessian of a sample of the rows. Each costs one
pass over the rows. The nearest kin is Falkon: Meanti et al., "Kernel methods through the roof", NeurIPS 2020.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from svmcore.arrays import Floats
from svmcore.svm.landmarks.passes import LENGTHS

JITTER = 1e-6  # d, as a share of the mean of K(x, x)
_MEMORY = 30  # steps


@dataclass(frozen=True)
class Point:
    """`square` is |w|^2, and `active` is the weight of the rows that have slack."""

    x: Floats
    gradient: Floats
    primal: float
    duality_gap: float
    square: float
    active: float

    @property
    def relative_gap(self) -> float:
        return self.duality_gap / self.primal if self.primal else 0.0


class QuasiNewton:
    """`trial` is the point that the next pass is to evaluate, and `best` is the best evaluated so far."""

    def __init__(self, K: Floats, C: float, mean: float, scores: Floats, intercept: float) -> None:
        """Starts from a model with this intercept and these scores at the landmarks. `K` is overwritten."""
        self._jitter = JITTER * (float(K.diagonal().mean()) or 1.0) if len(K) else 0.0
        K[np.diag_indices(len(K))] += self._jitter
        self._penalty, self._root, self._C, self._mean = K, _cholesky(K), C, mean
        self.trial = np.append(_solve(self._root, scores - intercept), intercept)
        self.best: Point | None = None
        self._hessian_root: Floats = np.empty((0, 0))
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
        self._shortened = False

    def observe(self, pull: Floats, losses: Floats, active: float, afresh: bool = False) -> None:
        """Take in a pass at `trial`, with the losses at each of `LENGTHS` on the way there from `best`.

        With `afresh`, earlier passes were in another precision and do not compare.
        """
        c, b = self.trial[:-1], self.trial[-1] - self._mean
        penalised = np.append(self._penalty @ c, b)
        square = float(c @ penalised[:-1])
        primal, last = (square + b * b) / 2 + self._C * losses[0], None if afresh else self.best
        self._shortened = last is not None and not primal <= last.primal
        if last is not None and self._shortened:
            step, rest = self.trial - last.x, 1 - LENGTHS
            curvature = step[:-1] @ (self._penalty @ step[:-1]) + step[-1] ** 2
            along = primal + self._C * (losses - losses[0]) - rest * (penalised @ step) + rest**2 * curvature / 2
            # Rather too long than too short: the next Hessian must see the rows that stood in this step's way.
            gains = last.primal - along
            good = (gains > 0) & (gains >= 0.7 * gains.max())
            self.trial = last.x + LENGTHS[good.argmax() if good.any() else -1] * step
            return
        gradient = penalised - 2 * self._C * pull
        gap = float(np.sum(_forward(self._root, gradient[:-1]) ** 2) + gradient[-1] ** 2) / 2
        if last is not None and (step := self.trial - last.x) @ (change := gradient - last.gradient) > 0:
            self._history.append((step, change))
        self.best = Point(self.trial, gradient, primal, gap, square - self._jitter * float(c @ c), active)

    def precondition(self, moments: Floats) -> None:
        """`moments` estimates the lower half of the sum of v z z' over the rows with slack, for z = (K(x, L), 1)."""
        moments *= 2 * self._C
        moments[:-1, :-1] += self._penalty
        moments[-1, -1] += 1
        # Where C times the rows is huge, rounding in the sum outweighs the jitter.
        moments[np.diag_indices(len(moments))] += 1e-14 * moments.trace()
        self._hessian_root, self._shortened = _cholesky(moments), False
        self._history.clear()

    def rest(self) -> None:
        """Let the next pass evaluate the best point again."""
        self.trial = self.trial if self.best is None else self.best.x

    def advance(self) -> None:
        """Choose the next `trial`."""
        if self._shortened or self.best is None:
            return
        direction, shares = -self.best.gradient, []
        for step, change in reversed(self._history):
            shares.append(step @ direction / (step @ change))
            direction = direction - shares[-1] * change
        direction = _solve(self._hessian_root, direction)
        if self._history:
            step, change = self._history[-1]
            direction *= step @ change / np.sum(_forward(self._hessian_root, change) ** 2)
        for (step, change), share in zip(self._history, reversed(shares), strict=True):
            direction += (share - change @ direction / (step @ change)) * step
        self.trial = self.best.x + direction


def _cholesky(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.cholesky(matrix), np.float64)


def _forward(root: Floats, right: Floats, trans: int = 0) -> Floats:
    from scipy.linalg import solve_triangular

    solution: Floats = solve_triangular(root, right, trans, lower=True, check_finite=False)
    return solution


def _solve(root: Floats, right: Floats) -> Floats:
    """(root root')^-1 right"""
    return _forward(root, _forward(root, right), 1)
