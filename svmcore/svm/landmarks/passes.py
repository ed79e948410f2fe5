"""One pass over the rows gives every pair's loss and gradient. Each kernel value serves both, and is then dropped."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Indices, Reals, plain
from svmcore.control import Control
from svmcore.kernels.jit import compiled, inner, reordered
from svmcore.kernels.layout import parts_of, split
from svmcore.kernels.simd import aligned, lanes
from svmcore.kernels.tiles import evaluate
from svmcore.prediction.scoring import Packed
from svmcore.svm.landmarks.batches import Batch

LOSS, PULL, ACTIVE = range(3)
_TASK_ROWS = 1024  # fixed, so that sums are taken in one order on any number of threads


class Coefficients(NamedTuple):
    """A model of every pair: `table` is a `dual_coef` with a column for each lane of the landmarks' panel."""

    table: Floats
    intercept: Floats


@dataclass(frozen=True)
class Totals:
    """Sums over rows of weight v and residual r, which is how far a score must move to have no loss.

    `pull` is the sum of v r K(x, landmarks), laid out as the coefficients are. `sums` has a line for each pair, with
    the sums of v r^2 (`LOSS`), of v r (`PULL`), and of v where r is not zero (`ACTIVE`).
    """

    pull: Floats
    sums: Floats


def add_batch(
    packed: Packed, model: Coefficients, epsilon: float, batch: Batch, totals: Totals, control: Control
) -> Any:
    """Add the batch's rows to `totals`, and say which of them have a residual."""
    count = -(-len(batch.rows) // _TASK_ROWS)
    active = np.zeros(len(batch.rows), np.bool_)
    shares: dict[int, Totals] = {}

    def task(number: int) -> None:
        control.pulse()
        at = slice(number * _TASK_ROWS, (number + 1) * _TASK_ROWS)
        share = shares[number] = Totals(np.zeros(totals.pull.shape), np.zeros(totals.sums.shape))
        rows = (plain(batch.codes[at], np.intp), plain(batch.targets[at]), plain(batch.weight[at]))
        _add_rows(packed, model, epsilon, *parts_of(batch.X[at]), *rows, share.pull, share.sums, active[at])

    threads.run(task, count, control.n_jobs)
    for number in range(count):
        totals.pull[:] += shares[number].pull
        totals.sums[:] += shares[number].sums
    return active


@reordered
def _dot(values: Reals, coefficients: Floats) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at] * coefficients[at]
    return total


@reordered
def _add_multiple(sums: Floats, values: Reals, amount: float) -> None:
    for at in range(len(values)):
        sums[at] += amount * values[at]


@inner
def _add_row(
    values: Reals, ends: Indices, model: Coefficients, own: int, low: float, high: float, weight: float, out: Any
) -> bool:
    """`low` and `high` bound the scores that have no loss, in a pair where the row's class is the first."""
    pull, sums = out
    k, size, active = len(ends), lanes(values), False
    begin, end = ends[own - 1] * size if own else 0, ends[own] * size
    for line in range(len(model.table)):
        other = line + (line >= own)
        first, second = min(own, other), max(own, other)
        pair, facing = first * (2 * k - first - 1) // 2 + second - first - 1, own - (own > other)
        start, stop = (ends[other - 1] * size if other else 0, ends[other] * size) if k > 1 else (0, 0)
        score = model.intercept[pair] + _dot(values[begin:end], model.table[line, begin:end])
        score += _dot(values[start:stop], model.table[facing, start:stop])
        residual = (min(high, max(low, score)) if own == first else min(-low, max(-high, score))) - score
        if residual:
            _add_multiple(pull[line, begin:end], values[begin:end], weight * residual)
            _add_multiple(pull[facing, start:stop], values[start:stop], weight * residual)
            sums[pair, LOSS] += weight * residual**2
            sums[pair, PULL] += weight * residual
            sums[pair, ACTIVE] += weight
            active = True
    return active


@compiled
def _add_rows(
    packed: Packed,
    model: Coefficients,
    epsilon: float,
    data: Floats,
    starts: Indices,
    indices: Any,
    codes: Indices,
    targets: Floats,
    weights: Floats,
    pull: Floats,
    sums: Floats,
    active: Any,
) -> None:
    count, width, dtype = len(codes), packed.weights.shape[1], packed.weights.dtype
    rows = split(packed.layout, data, starts, indices, np.empty((count, packed.layout.n_dense), dtype))
    # Wide landmarks are dear to fetch, so more rows share each pass over them.
    step = 8 + packed.panel.strips.shape[1] // 32 * 4 if packed.panel.strips.shape[1] < 512 else 64
    matrix = aligned(np.empty(step * width + 16, dtype)).reshape(step, width)
    index, no_sums = np.arange(count), np.empty((0, 0))
    for start in range(0, count, step):
        part = index[start : start + step]
        evaluate(packed.program, rows, part, packed.panel, matrix, packed.ends, no_sums, matrix, index[: len(part)])
        for row in part:
            low, high = (1.0, np.inf) if len(packed.ends) > 1 else (targets[row] - epsilon, targets[row] + epsilon)
            values = matrix[row - start]
            active[row] = _add_row(values, packed.ends, model, codes[row], low, high, weights[row], (pull, sums))
