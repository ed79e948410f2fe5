"""Steps for a problem so badly conditioned that SMO crawls, as with a huge C or a very small nu.

A step takes every free variable and the worst violators, and solves for them at once as if they had no bounds. Those
that cross a bound are then held there, and the rest are solved for again, from the same Cholesky factor. That is block
pivoting. It ends on a feasible point, which is kept only if it is better. A failure raises a
damping term, as in Levenberg and Marquardt's method, and hands the work back to SMO for a while.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Indices
from svmcore.control import Control

_MOST_FREE, _MOST_BOUNDED = 2500, 0.02  # variables, and bounded ones for each free one
_ENTERING, _FEWEST_ENTERING = 0.15, 64  # violators: for each free variable, and in all
_OPERATIONS_A_STEP = 3e4  # the cube of a block's size that a factorisation gets through in one step of SMO
_LEAST_DAMPING, _RAISE, _LOWER = 1e-13, 1000.0, 2.0  # the first is a share of the block's trace
_PATIENCE, _ROUNDS = 2.0, 30


def steps_worth(size: int) -> int:
    """The steps of SMO that take as long as one step on this many variables. It counts for as many."""
    return size + int(size**3 / _OPERATIONS_A_STEP)


class Pivoting:
    """Says when to pivot: once SMO has crawled for as long as a step would take, and twice that after each failure."""

    def __init__(self) -> None:
        self._crawled, self._patience, self._damping = 0, 1.0, _LEAST_DAMPING

    def note_crawling(self, steps: int) -> None:
        self._crawled += steps

    def is_due(self, free: int, support: Callable[[], int]) -> bool:
        """Where many coefficients stand at their outer bound, the unbounded solution is too far off to be a guide."""
        due = 0 < free <= _MOST_FREE and self._crawled > self._patience * steps_worth(free)
        return due and support() <= (1 + _MOST_BOUNDED) * free

    @staticmethod
    def choose(a: Floats, g: Floats, lo: Floats, hi: Floats) -> Indices:
        """The variables of a step. Here and below, `g` is measured from each group's level."""
        free = (lo < a) & (a < hi)
        violations = np.where(free, 0, np.where(a == lo, -g, g))
        worst = np.argsort(-violations)[: max(_FEWEST_ENTERING, int(_ENTERING * free.sum()))]
        return np.concatenate([free.nonzero()[0], worst[violations[worst] > 0]])

    def step(self, K: Floats, a: Floats, g: Floats, lo: Floats, hi: Floats, groups: Any, control: Control) -> Floats:
        """A better point with the same sum in each group, or else `a`. `K` may be padded."""
        K, members = K[:, : len(a)], np.equal.outer(np.unique(groups), groups) * 1.0
        with threads.single_threaded_blas(), np.errstate(all="ignore"):
            try:
                point = _pivot(K, self._damping * K.trace(), a, g, lo, hi, members, control)
            except np.linalg.LinAlgError:
                point = a
            move = point - a
            better = move @ (g + K @ move / 2) < 0 and np.abs(members @ move).max() <= 1e-14 * np.abs(a).sum()
        if better:
            self._damping = max(_LEAST_DAMPING, self._damping / _LOWER)
            return point
        self._crawled, self._patience, self._damping = 0, _PATIENCE * self._patience, _RAISE * self._damping
        return a


def _pivot(
    K: Floats, damping: float, a: Floats, g: Floats, lo: Floats, hi: Floats, members: Floats, control: Control
) -> Floats:
    """With K = L L', the move is L'^-1 (pull + normals m), where m meets each group's sum and each held bound."""
    from scipy.linalg import cho_factor, cho_solve, solve_triangular

    damped = K.copy()
    damped[np.diag_indices(len(a))] += damping
    root = cho_factor(damped.T, lower=True, overwrite_a=True, check_finite=False)[0]

    def divided(right: Floats, transposed: bool = False) -> Floats:
        solution: Floats = solve_triangular(root, right, int(transposed), lower=True, check_finite=False)
        return solution

    pull, normals, sides = divided(-g), divided(members.T), np.zeros(len(members))
    point, held, products = a, np.zeros(len(a), np.bool_), normals.T @ normals
    for _ in range(_ROUNDS):
        control.pulse()
        multipliers = cho_solve(cho_factor(products, check_finite=False), sides - pull @ normals, check_finite=False)
        point = np.where(held, point, a + divided(pull + normals @ multipliers, transposed=True))
        loose = members * ~held
        point -= (members @ (point - a) / np.maximum(1, loose.sum(axis=1))) @ loose  # what rounding did to the sums
        if not len(crossing := ((point < lo) | (point > hi)).nonzero()[0]):
            return point
        point, held[crossing] = point.clip(lo, hi), True
        if np.count_nonzero(point[held]) > _MOST_BOUNDED * len(a):
            break
        new = divided(np.equal.outer(crossing, np.arange(len(a))).T * 1.0)
        between = new.T @ normals
        products = np.block([[products, between.T], [between, new.T @ new]])
        normals, sides = np.hstack([normals, new]), np.concatenate([sides, (point - a)[crossing]])
    return a
