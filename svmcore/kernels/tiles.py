"""K(rows, panel), a tile at a time: the one primitive under training, the audit and prediction.

A tile is four rows against a sweep of the panel's strips. It passes through three stages while it stays in cache:
measures (dot products or distances), the kernel function, and a store or a weighted sum. Each value comes from the
same operations in the same order wherever it lies, so no result depends on the batch or on the number of threads.
"""

import math
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices, Reals
from svmcore.kernels.jit import as_int, compiled, inner
from svmcore.kernels.layout import DENSE_SQUARES, DENSE_SUMS, PackedRows, Panel, square_and_sum
from svmcore.kernels.program import (
    ABSOLUTE,
    DEGREE,
    DOT,
    EXPONENTIAL,
    FUNCTION,
    MEASURE,
    SCALE,
    SHIFT,
    SQUARED,
    TANH,
    WEIGHT,
)
from svmcore.kernels.simd import (
    STRIP_BYTES,
    aligned,
    exp2,
    fma,
    lanes,
    larger,
    load,
    magnitude,
    smaller,
    splat,
    store,
)
from svmcore.kernels.vectors import dot_strips

DEPTH = 64  # columns summed apart from the rest, so that rounding grows far more slowly than their number
_SMALLER = 3  # sum min(x, z): what an expanded ABSOLUTE measures, as an expanded SQUARED measures DOT
_SWEEP_BYTES = 400_000  # of the panel: half of a typical L2 cache
_TILE_STRIPS = 4096 // STRIP_BYTES  # four such rows stay in L1


@inner
def _accumulate(measure: int, sums: Any, x: Any, z: Any) -> Any:
    if measure == DOT:
        return fma(z, x, sums)
    if measure == _SMALLER:
        return sums + smaller(z, x)
    difference = z - x
    return fma(difference, difference, sums) if measure == SQUARED else sums + magnitude(difference)


@inner
def _dense_measures(
    measure: int, dense: Reals, group: Indices, strips: Reals, first: int, last: int, tile: Reals
) -> None:
    size, width, stride, columns = lanes(tile), strips.shape[1], tile.shape[1], dense.shape[1]
    # Either way there are four sums under way at once, which keeps the multipliers busy.
    for strip in range(first, last if len(group) == 4 else first):
        source, target = strip * width * size, (strip - first) * size
        places = (target, target + stride, target + 2 * stride, target + 3 * stride)
        x0, x1, x2, x3 = dense[group[0]], dense[group[1]], dense[group[2]], dense[group[3]]
        for start in range(0, max(1, columns), DEPTH):
            a = b = c = d = splat(tile, 0)
            for column in range(start, min(start + DEPTH, columns)):
                z, at = load(strips, source + column * size), np.uintp(column)
                a, b = _accumulate(measure, a, x0[at], z), _accumulate(measure, b, x1[at], z)
                c, d = _accumulate(measure, c, x2[at], z), _accumulate(measure, d, x3[at], z)
            _put(tile, places, a, b, c, d, start > 0)
    for member in range(len(group) if len(group) < 4 else 0):
        x0, target = dense[group[member]], member * stride - first * size
        for strip in range(first, last, 4):
            s0, s1, s2, s3 = _four_strips(strip, last, size)
            for start in range(0, max(1, columns), DEPTH):
                a = b = c = d = splat(tile, 0)
                for column in range(start, min(start + DEPTH, columns)):
                    x, source = x0[np.uintp(column)], column * size
                    a = _accumulate(measure, a, x, load(strips, s0 * width + source))
                    b = _accumulate(measure, b, x, load(strips, s1 * width + source))
                    c = _accumulate(measure, c, x, load(strips, s2 * width + source))
                    d = _accumulate(measure, d, x, load(strips, s3 * width + source))
                _put(tile, (target + s0, target + s1, target + s2, target + s3), a, b, c, d, start > 0)


@inner
def _put(tile: Reals, places: tuple[int, int, int, int], a: Any, b: Any, c: Any, d: Any, adding: bool) -> None:
    """Store four strips, or add them to what is there. All loads come first, since a place may be named twice."""
    if adding:
        a, b = a + load(tile, places[0]), b + load(tile, places[1])
        c, d = c + load(tile, places[2]), d + load(tile, places[3])
    store(tile, places[0], a)
    store(tile, places[1], b)
    store(tile, places[2], c)
    store(tile, places[3], d)


@inner
def _four_strips(strip: int, last: int, size: int) -> tuple[int, int, int, int]:
    """The first lanes of four strips. Past the end, the last strip is done again."""
    end = (last - 1) * size
    return strip * size, min(end, (strip + 1) * size), min(end, (strip + 2) * size), min(end, (strip + 3) * size)


@inner
def _add_norms(kind: int, rows: PackedRows, group: Indices, panel: Panel, first: int, last: int, tile: Reals) -> None:
    """Turn an expanded measure into its distance."""
    size = lanes(tile)
    for member in range(len(group)):
        line, own = tile[member], rows.norms[group[member], kind]
        for at in range(0, (last - first) * size, size):
            store(line, at, fma(load(line, at), -2, load(panel.norms[kind], first * size + at) + own))


@inner
def _overlap(measure: int, sums: Any, x: Any, z: Any) -> Any:
    """Add x z or, for ABSOLUTE, the length that the two values have in common on their way from zero."""
    if measure == ABSOLUTE:
        return sums + magnitude(smaller(larger(z, min(x, np.float32(0))), max(x, np.float32(0))))
    return fma(z, x, sums)


@inner
def _add_sparse_measures(
    measure: int, rows: PackedRows, row: int, panel: Panel, first: int, last: int, line: Reals
) -> None:
    """A distance over sparse columns is the two rows' norms, less twice their overlap."""
    strips, size, width = panel.strips, lanes(line), panel.strips.shape[1]
    scale = line.dtype.type(1 if measure == DOT else -2)
    begin, middle, end = rows.bounds[2 * row], rows.bounds[2 * row + 1], rows.bounds[2 * row + 2]
    columns, values = rows.columns[begin:middle], rows.values[begin:middle]
    for strip in range(first, last, 4):
        s0, s1, s2, s3 = starts = _four_strips(strip, last, size)
        a = b = c = d = splat(line, 0)
        for at in range(len(columns)):
            x, source = values[at], columns[at] * size
            a = _overlap(measure, a, x, load(strips, s0 * width + source))
            b = _overlap(measure, b, x, load(strips, s1 * width + source))
            c = _overlap(measure, c, x, load(strips, s2 * width + source))
            d = _overlap(measure, d, x, load(strips, s3 * width + source))
        for turn in range(min(4, last - strip)):
            sums, at = a * scale, starts[turn] - first * size
            if measure != DOT:
                sums = sums + (load(panel.norms[measure - 1], starts[turn]) + rows.norms[row, measure - 1])
            store(line, at, load(line, at) + sums)
            a, b, c = b, c, d
    for at in range(middle, end):
        x, column = rows.values[at], np.uint32(rows.columns[at])
        for entry in range(np.uintp(panel.starts[column]), np.uintp(panel.starts[column + 1])):
            z = panel.entry_values[entry]
            shared = abs(z - x) - abs(z) - abs(x) if measure == ABSOLUTE else z * (scale * x)
            line[np.uint32(panel.entry_lanes[entry])] += shared


@inner
def _factor(program: Floats, line: int, measured: Any, like: Reals) -> Any:
    function, scale = program[line, FUNCTION], program[line, SCALE]
    if function == EXPONENTIAL:
        return exp2(measured * scale)
    base = fma(measured, scale, program[line, SHIFT])
    if function == TANH:
        return 2 / (exp2(larger(base, -40) * (-2 / math.log(2))) + 1) - 1
    power, degree = splat(like, 1), as_int(program[line, DEGREE])
    while degree:
        if degree & 1:
            power = power * base
        base, degree = base * base, degree >> 1
    return power


@inner
def apply_kernel(program: Floats, tiles: Reals, start: int, count: int, out: Reals) -> None:
    """Turn `count` items from `start` in the three measures' tiles into kernel values in `out`."""
    stride = tiles.shape[1] * tiles.shape[2]
    if len(program) == 1 and program[0, WEIGHT] == 1 and program[0, FUNCTION] == EXPONENTIAL:
        source, scale = as_int(program[0, MEASURE]) * stride + start, splat(out, program[0, SCALE])
        for at in range(0, count, lanes(out)):
            store(out, at, exp2(load(tiles, source + at) * scale))
        return
    for at in range(0, count, lanes(out)):
        value, product = splat(out, 0), splat(out, 1)
        for line in range(len(program)):
            measured = load(tiles, as_int(program[line, MEASURE]) * stride + start + at)
            product = product * _factor(program, line, measured, out)
            if program[line, WEIGHT]:
                value, product = fma(product, program[line, WEIGHT], value), splat(out, 1)
        store(out, at, value)


@inner
def _add_sums(values: Reals, weights: Reals, ends: Indices, first: int, last: int, out: Floats) -> None:
    size, begin = lanes(values), 0
    for segment in range(len(ends)):
        low, high = max(begin, first), min(ends[segment], last)
        for line in range(len(weights) if low < high else 0):
            for member in range(len(out)):  # innermost, so that the weights are fetched once for the tile's rows
                found = dot_strips(values[member], weights[line, first * size :], low - first, high - first)
                out[member, segment * len(weights) + line] += found
        begin = ends[segment]


@inner
def _sweep(
    program: Floats,
    rows: PackedRows,
    index: Indices,
    panel: Panel,
    first: int,
    last: int,
    tiles: Reals,
    weights: Reals,
    ends: Indices,
    sums: Floats,
    matrix: Reals,
    slots: Indices,
) -> None:
    size, needed = lanes(tiles), 0
    for line in range(len(program)):
        needed |= 1 << as_int(program[line, MEASURE])
    for start in range(0, len(index), 4):
        group = index[start : start + 4]
        # Each measure is named as a constant, so that its loop is compiled with no branch inside.
        if needed >> DOT & 1:
            _dense_measures(as_int(DOT), rows.dense, group, panel.strips, first, last, tiles[DOT])
        if panel.expanded >> SQUARED & 1:
            _dense_measures(as_int(DOT), rows.dense, group, panel.strips, first, last, tiles[SQUARED])
            _add_norms(as_int(DENSE_SQUARES), rows, group, panel, first, last, tiles[SQUARED])
        elif needed >> SQUARED & 1:
            _dense_measures(as_int(SQUARED), rows.dense, group, panel.strips, first, last, tiles[SQUARED])
        if panel.expanded >> ABSOLUTE & 1:
            _dense_measures(as_int(_SMALLER), rows.dense, group, panel.strips, first, last, tiles[ABSOLUTE])
            _add_norms(as_int(DENSE_SUMS), rows, group, panel, first, last, tiles[ABSOLUTE])
        elif needed >> ABSOLUTE & 1:
            _dense_measures(as_int(ABSOLUTE), rows.dense, group, panel.strips, first, last, tiles[ABSOLUTE])
        for member in range(len(group)):
            for measure in range(3 if len(rows.bounds) else 0):
                if needed >> measure & 1:
                    _add_sparse_measures(measure, rows, group[member], panel, first, last, tiles[measure, member])
            values = matrix[slots[start + member], first * size :] if len(slots) else tiles[3, member]
            apply_kernel(program, tiles, member * tiles.shape[2], (last - first) * size, values)
        if not len(slots):
            _add_sums(tiles[3], weights, ends, first, last, sums[start : start + len(group)])


@compiled
def evaluate(
    program: Floats,
    rows: PackedRows,
    index: Indices,
    panel: Panel,
    weights: Reals,
    ends: Indices,
    sums: Floats,
    matrix: Reals,
    slots: Indices,
) -> None:
    """With `slots`, write K(rows[index[r]], panel) to `matrix[slots[r]]`. Without, add weighted sums to `sums[r]`.

    The panel's strips form segments that end at `ends`, and there is a sum for each segment and line of `weights`.
    """
    count, width, size = panel.strips.shape
    step = min(_TILE_STRIPS, _SWEEP_BYTES // (STRIP_BYTES * max(1, width)))
    # A rare entry may fall in any lane, so a panel that has them is swept whole.
    step = max(1, count if len(panel.entry_lanes) else min(step, count))
    step -= step % 4 if 4 < step < count else 0
    tiles = aligned(np.empty(16 * step * size + 16, weights.dtype)).reshape(4, 4, step * size)
    for first in range(0, count, step):
        _sweep(program, rows, index, panel, first, min(count, first + step), tiles, weights, ends, sums, matrix, slots)


@compiled
def diagonal(program: Floats, rows: PackedRows) -> Floats:
    """K(x, x) for each row."""
    count, size = len(rows.dense), lanes(program)
    padded = (count + size - 1) // size * size
    tiles, out = np.zeros((3, 1, padded)), np.empty(padded)
    uses_dot = False
    for line in range(len(program)):
        uses_dot |= program[line, MEASURE] == DOT
    for row in range(count if uses_dot else 0):
        tiles[DOT, 0, row] = square_and_sum(rows.dense[row])[0] + (rows.norms[row, 0] if len(rows.bounds) else 0.0)
    apply_kernel(program, tiles, as_int(0), padded, out)
    return out[:count]
