"""K(rows, rows) @ weights for half the work: each K(i, j) also serves as K(j, i)."""

from collections.abc import Callable

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Indices, Reals
from svmcore.control import Control
from svmcore.kernels.jit import compiled, reordered
from svmcore.kernels.layout import PackedRows, Panel
from svmcore.kernels.matrices import LONGEST_TASK, Evaluator
from svmcore.kernels.simd import aligned
from svmcore.kernels.tiles import evaluate

_TILE_ROWS = 32  # whose values stay in cache until they are summed


def symmetric_times(
    evaluator: Evaluator,
    rows: PackedRows,
    index: Indices,
    panel_of: Callable[[Indices], Panel],
    weights: Floats,
    control: Control,
) -> Floats:
    """For `rows[index]`. Each band of columns meets its own rows and those below."""
    width = 128 if len(index) < 2048 else 256
    starts, step = range(0, len(index), width), max(width, int(LONGEST_TASK / (width * evaluator.cost)))
    # Bands add their shares in a fixed number of lines, each in order, so that the sum is the same on any threads.
    lines = np.zeros((min(32, len(starts)), len(index)))

    def work(line: int) -> None:
        for start in starts[line :: len(lines)]:
            end = min(start + width, len(index))
            panel = panel_of(index[start:end])
            for top in range(start, len(index), step):
                control.pulse()
                bottom = min(top + step, len(index))
                _add_band(evaluator.program, rows, index, panel, weights, (start, end), (top, bottom), lines[line])

    threads.run(work, len(lines), control.n_jobs)
    sums: Floats = lines.sum(axis=0)
    return sums


@compiled
def _add_band(
    program: Floats,
    rows: PackedRows,
    index: Indices,
    panel: Panel,
    weights: Floats,
    across: tuple[int, int],
    down: tuple[int, int],
    sums: Floats,
) -> None:
    (start, end), width = across, panel.norms.shape[1]
    tile = aligned(np.empty(_TILE_ROWS * width + 16, rows.dense.dtype)).reshape(_TILE_ROWS, width)
    slots, no_sums = np.arange(_TILE_ROWS), np.empty((0, 0))
    for top in range(down[0], down[1], _TILE_ROWS):
        part = index[top : min(top + _TILE_ROWS, down[1])]
        evaluate(program, rows, part, panel, tile, slots[:0], no_sums, tile, slots[: len(part)])
        for row in range(top, top + len(part)):
            mirrored = weights[row] if row >= end else 0.0  # the band's own rows get their sums directly
            own = _both_ways(tile[row - top], weights[start:end], mirrored, sums[start:end])
            sums[row] += own


@reordered
def _both_ways(values: Reals, weights: Floats, amount: float, sums: Floats) -> float:
    """Add `amount` times the values to `sums`, and give their dot product with `weights`."""
    total = 0.0
    for at in range(len(sums)):
        total += values[at] * weights[at]
        sums[at] += amount * values[at]
    return total
