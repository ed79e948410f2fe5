"""A start for the linear kernel on narrow data, where the unknowns w and b are few however many the rows are.

It is the proximal point method on the dual in `problem.py`: each stage adds |a - a0|^2 / (2 s) to it, with a0 the
stage before. That problem is solved through its own dual, which is smooth in w and the levels:

    a(w, b) = clip(a0 + s (p - X w + b), lo, hi),    and at the solution  w = X'a  and  each group's sum is met.

Newton's method needs a few passes over the rows for it. As s grows, the stages converge faster than linearly.
The squared loss's ridge is such a term already, with a0 = 0, so it takes one stage.
"""

from typing import Any, Protocol

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.kernels.jit import compiled
from svmcore.solver.elimination import solve_definite
from svmcore.solver.problem import DualProblem, scales

_STAGES, _GROWTH, _STEPS = 11, 5.0, 30
_SAMPLE_A_COLUMN = 300
_DONE = 2e-4  # in scores


class Design(Protocol):
    """The matrix X, with a row for each variable."""

    def times(self, w: Floats) -> Floats: ...

    def transposed_times(self, weights: Floats) -> Floats: ...

    def moments(self, variables: Indices, weights: Floats, groups: Any, n_groups: int) -> Floats: ...


def proximal_newton(problem: DualProblem, X: Design, a: Floats, control: Control) -> None:
    """Move `a` close to the solution."""
    p, lo, hi, _, _, groups, sums, _ = problem
    combined = X.transposed_times(a)
    width = len(combined)
    w, pull, penalised = np.zeros(width), p.copy(), np.repeat([1.0, 0.0], [width, len(sums)])
    # At first a variable crosses its range as its score moves by the size of the targets.
    reach = float(np.abs(p).mean()) or 1.0
    s, last = (scales(problem), True) if problem.is_squared else (scales(problem) / reach, False)
    for stage in range(_STAGES):
        start, unclipped = a.copy(), s * pull + (0 if problem.is_squared else a)
        previous = np.inf
        for _ in range(_STEPS):
            control.pulse()
            moved = unclipped.clip(lo, hi)
            combined += X.transposed_times(moved - a)
            a[:] = moved
            if control.expired():
                return
            free = (moved == unclipped).nonzero()[0]
            # A sample of many free rows gives as good a direction, and the line search mends the rest.
            stride = 1 + len(free) // (_SAMPLE_A_COLUMN * (width + 20))
            free = free[::stride]
            gradient = np.concatenate([w - combined, sums - np.bincount(groups, a, len(sums))])
            hessian = X.moments(free, stride * s[free], groups[free], len(sums)) + np.diag(
                penalised + (1 - penalised) * 1e-3 * s.min()
            )
            if not np.isfinite(hessian).all():
                return
            step = solve_definite(hessian, -gradient)
            change = X.times(step[:width]) + step[width:][groups]
            size = float(np.abs(change).max())
            # The last stage is solved to rounding, since on unscaled data X'a magnifies what is left in a.
            if size < 0.05 * reach and not (last and 0 < size < previous / 2):
                break
            previous = size if size < 0.05 * reach else np.inf
            length = _line_search(
                unclipped,
                s * change,
                change,
                lo,
                hi,
                float(step[:width] @ w + step[width:] @ sums),
                float(step[:width] @ step[:width]),
            )
            w += length * step[:width]
            pull -= length * change
            unclipped -= length * s * change
        if last:
            return
        last = stage == _STAGES - 2 or (np.abs(a - start) / s).max() < _DONE
        if not last:
            s, reach = s * _GROWTH, reach / _GROWTH


@compiled
def _line_search(
    unclipped: Floats, rate: Floats, change: Floats, lo: Floats, hi: Floats, offset: float, square: float
) -> float:
    """Where the slope along a step, which rises in straight pieces, is near zero: Newton's method in a bracket."""
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(40):
        slope, curvature = offset + length * square, square
        for at in range(len(change)):
            value = unclipped[at] - length * rate[at]
            clipped = min(hi[at], max(lo[at], value))
            slope -= clipped * change[at]
            curvature += rate[at] * change[at] if clipped == value else 0.0
        if abs(slope) <= 0.05 * length * curvature:
            break
        low, high = (length, high) if slope < 0 else (low, length)
        length -= slope / curvature
        if not low < length < high:
            length = 4 * low if high == np.inf else high / 4 if low == 0 else (low + high) / 2
    return length
