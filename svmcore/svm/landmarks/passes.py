"""One pass over the rows gives every pair's loss and gradient. Each kernel value serves both, and is then dropped."""

from typing import Any, NamedTuple

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Indices, Reals, plain
from svmcore.control import Control
from svmcore.kernels.jit import compiled, inner, reordered
from svmcore.kernels.layout import parts_of, split
from svmcore.kernels.simd import aligned, lanes
from svmcore.kernels.tiles import evaluate
from svmcore.kernels.vectors import add_multiple
from svmcore.prediction.multiclass import pair_number
from svmcore.prediction.scoring import Packed
from svmcore.svm.landmarks.batches import Batch

PULL, ACTIVE, LOSSES = range(3)
LENGTHS = 2 ** (-np.arange(32) / 2)  # shares of a step at which the loss is also found, for the line search
_TASK_ROWS = 1024  # fixed, so that sums are taken in one order on any number of threads


class Coefficients(NamedTuple):
    """A model of every pair: `table` is a `dual_coef` with a column for each lane of the landmarks' panel."""

    table: Floats
    intercept: Floats


class Totals(NamedTuple):
    """Sums over rows of weight v and residual r, which is how far a score must move to have no loss.

    `pull` is the sum of v r K(x, landmarks), laid out as the coefficients are. `sums` has a line for each pair, with
    the sums of v r (`PULL`), of v where r is not zero (`ACTIVE`), and from `LOSSES` on, of v r^2 at each of `LENGTHS`.
    """

    pull: Floats
    sums: Floats


def add_batch(
    packed: Packed,
    trial: Coefficients,
    base: Coefficients,
    epsilon: float,
    batch: Batch,
    totals: Totals,
    control: Control,
) -> Any:
    """Add the batch to `totals` for the step from `base` to `trial`, and say which rows end with a residual."""
    count = -(-len(batch.rows) // _TASK_ROWS)
    active = np.zeros(len(batch.rows), np.bool_)
    shares: dict[int, Totals] = {}

    def task(number: int) -> None:
        control.pulse()
        at = slice(number * _TASK_ROWS, (number + 1) * _TASK_ROWS)
        share = shares[number] = Totals(np.zeros(totals.pull.shape), np.zeros(totals.sums.shape))
        rows = (plain(batch.codes[at], np.intp), plain(batch.targets[at]), plain(batch.weight[at]))
        _add_rows(packed, trial, base, epsilon, *parts_of(batch.X[at]), *rows, share, active[at])

    threads.run(task, count, control.n_jobs)
    for number in range(count):
        totals.pull[:] += shares[number].pull
        totals.sums[:] += shares[number].sums
    return active


@reordered
def _dots(values: Reals, first: Floats, second: Floats) -> tuple[float, float]:
    one = other = 0.0
    for at in range(len(values)):
        one, other = one + values[at] * first[at], other + values[at] * second[at]
    return one, other


@inner
def _add_row(
    values: Reals,
    ends: Indices,
    trial: Coefficients,
    base: Coefficients,
    own: int,
    lossless: tuple[float, float],
    weight: float,
    totals: Totals,
) -> bool:
    """`lossless` bounds the scores that have no loss, in a pair where the row's class is the first."""
    k, size, active = len(ends), lanes(values), False
    ours = slice(ends[own - 1] * size if own else 0, ends[own] * size)
    for line in range(len(trial.table)):
        other = line + (line >= own)
        first, second = min(own, other), max(own, other)
        pair, facing = pair_number(first, second, k), own - (own > other)
        theirs = slice(ends[other - 1] * size if other else 0, ends[other] * size) if k > 1 else slice(0, 0)
        near = _dots(values[ours], trial.table[line, ours], base.table[line, ours])
        far = _dots(values[theirs], trial.table[facing, theirs], base.table[facing, theirs])
        score, before = trial.intercept[pair] + near[0] + far[0], base.intercept[pair] + near[1] + far[1]
        low, high = lossless if own == first else (-lossless[1], -lossless[0])
        residual, sums = min(high, max(low, score)) - score, totals.sums[pair]
        if residual or not low <= before <= high:
            for at in range(len(LENGTHS)):
                between = score + (1 - LENGTHS[at]) * (before - score)
                sums[LOSSES + at] += weight * (min(high, max(low, between)) - between) ** 2
        if residual:
            add_multiple(totals.pull[line, ours], weight * residual, values[ours])
            add_multiple(totals.pull[facing, theirs], weight * residual, values[theirs])
            sums[PULL] += weight * residual
            sums[ACTIVE] += weight
            active = True
    return active


@compiled
def _add_rows(
    packed: Packed,
    trial: Coefficients,
    base: Coefficients,
    epsilon: float,
    data: Floats,
    starts: Indices,
    indices: Any,
    codes: Indices,
    targets: Floats,
    weights: Floats,
    totals: Totals,
    active: Any,
) -> None:
    count, width, dtype = len(codes), packed.weights.shape[1], packed.weights.dtype
    rows = split(packed.layout, data, starts, indices, np.empty((count, packed.layout.n_dense), dtype))
    # Wide landmarks are dear to fetch, so more rows share each pass over them.
    step = min(64, 8 + packed.panel.strips.shape[1] // 32 * 4)
    matrix = aligned(np.empty(step * width + 16, dtype)).reshape(step, width)
    index, no_sums = np.arange(count), np.empty((0, 0))
    for start in range(0, count, step):
        part = index[start : start + step]
        evaluate(packed.program, rows, part, packed.panel, matrix, packed.ends, no_sums, matrix, index[: len(part)])
        for row in part:
            low, high = (1.0, np.inf) if len(packed.ends) > 1 else (targets[row] - epsilon, targets[row] + epsilon)
            values = matrix[row - start]
            active[row] = _add_row(values, packed.ends, trial, base, codes[row], (low, high), weights[row], totals)
