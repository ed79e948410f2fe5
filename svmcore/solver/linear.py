"""The linear kernel, where Ka is X w with w = X'a, and no kernel row is ever formed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.kernels.jit import compiled, inner, reordered
from svmcore.kernels.layout import PackedRows
from svmcore.kernels.matrices import in_tasks
from svmcore.solver.gram import TiledGram
from svmcore.solver.newton import proximal_newton
from svmcore.solver.problem import DualProblem

_START_GAP = 0.02
_START_PASSES = 200  # the most work that a start may take, in passes over every row


class LinearGram(TiledGram):
    """Gradients are exact whatever precision is asked for: they cost one pass over the rows either way."""

    def times(self, targets: Indices, sources: Indices, weights: Floats, dtype: Any, control: Control) -> Floats:
        return self.design(targets, control).times(self.design(sources, control).transposed_times(weights))

    @property
    def width(self) -> int:
        """The columns that some row fills."""
        return self.layout.n_dense + self.layout.n_common + self.layout.n_rare

    def design(self, rows: Indices, control: Control) -> "_Design":
        split = self.layout.n_dense + self.layout.n_common
        return _Design(self.rows(np.float64), split, self.width, self.index[rows], self.cost, control)


@dataclass(frozen=True)
class _Design:
    """The matrix X with a row for each variable. In w, the rare columns begin at `split`."""

    rows: PackedRows
    split: int
    width: int
    index: Indices
    cost: float
    control: Control

    def times(self, w: Floats) -> Floats:
        rows, split, index, result = self.rows, self.split, self.index, np.empty(len(self.index))
        in_tasks(lambda at: _project(rows, split, index[at], w, result[at]), len(index), 30 * self.cost, self.control)
        return result

    def transposed_times(self, weights: Floats) -> Floats:
        w = np.zeros(self.width)
        _combine(self.rows, self.split, self.index, np.ascontiguousarray(weights), w)
        return w

    def moments(self, variables: Indices, weights: Floats, groups: Any, n_groups: int) -> Floats:
        return _moments(self.rows, self.split, self.width, self.index[variables], weights, groups, n_groups)


def newton_start(problem: DualProblem, gram: LinearGram, a: Floats, tol: float, control: Control) -> None:
    order = gram.index[problem.rows].argsort()  # Newton's passes are several times faster in the order of memory
    part, moved = problem.take(order), a[order]
    proximal_newton(part, gram.design(part.rows, control), moved, control)
    a[order] = moved


def coordinate_start(problem: DualProblem, gram: LinearGram, a: Floats, tol: float, control: Control) -> None:
    """One variable at a time, each step costing one row: for data too wide for Newton's method.

    After Hsieh et al., "A dual coordinate descent method for large-scale linear SVM" (2008), with the fixed sums held
    by the method of multipliers.
    """
    X, diagonal = gram.design(problem.rows, control), gram.diagonal[problem.rows]
    count, w = len(a), X.transposed_times(a)
    # For each group: its multiplier, and by how much its sum is off.
    sums, stiffness = np.zeros((len(problem.sums), 2)), float(diagonal.mean()) / 10 or 1.0
    variables = (a, problem.p, problem.lo, problem.hi, problem.ridge, problem.groups, X.index, diagonal)
    random, active, slack, work = np.random.default_rng(0), np.arange(count), np.inf, 0
    # With a ridge, sweeps converge at a steady rate, and so are the quickest way to the very end.
    target = 0.1 * tol if problem.is_squared else _START_GAP
    while work < _START_PASSES * count and not control.expired():
        control.pulse()
        whole, work = len(active) == count, work + len(active) + 200
        seed = int(random.integers(1, 2**62))
        kept, gap = _sweep(X.rows, X.split, w, *variables, sums, stiffness, active, slack, seed)
        if gap <= target and whole:
            break
        active, slack = (np.arange(count), np.inf) if gap <= target else (active[:kept], gap)


@compiled
def _moments(
    rows: PackedRows, split: int, width: int, index: Indices, weights: Floats, groups: Any, n_groups: int
) -> Floats:
    """The upper half of the weighted sum of z z', where z is a row followed by a 1 in its group's place."""
    size = width + n_groups
    sums, z = np.zeros((size, size)), np.zeros(size)
    for at in range(len(index)):
        _add(rows, split, index[at], 1.0, z)
        z[width + groups[at]] = 1
        for i in range(size):
            if z[i]:
                line, rest, amount = sums[i, i // 8 * 8 :], z[i // 8 * 8 :], weights[at] * z[i]
                for j in range(len(rest)):
                    line[j] += amount * rest[j]
        z[:] = 0
    return sums


@reordered
def _dot(rows: PackedRows, split: int, row: int, w: Floats) -> float:
    total, dense = 0.0, rows.dense[row]
    for column in range(len(dense)):
        total += dense[column] * w[column]
    for kind in range(2 if len(rows.bounds) else 0):
        for at in range(np.uintp(rows.bounds[2 * row + kind]), np.uintp(rows.bounds[2 * row + kind + 1])):
            total += rows.values[at] * w[np.uintp(rows.columns[at] + kind * split)]
    return total


@inner
def _add(rows: PackedRows, split: int, row: int, amount: float, w: Floats) -> None:
    dense = rows.dense[row]
    for column in range(len(dense)):
        w[column] += amount * dense[column]
    for kind in range(2 if len(rows.bounds) else 0):
        for at in range(np.uintp(rows.bounds[2 * row + kind]), np.uintp(rows.bounds[2 * row + kind + 1])):
            w[np.uintp(rows.columns[at] + kind * split)] += amount * rows.values[at]


@compiled
def _project(rows: PackedRows, split: int, index: Indices, w: Floats, out: Floats) -> None:
    for at in range(len(index)):
        out[at] = _dot(rows, split, index[at], w)


@compiled
def _combine(rows: PackedRows, split: int, index: Indices, weights: Floats, w: Floats) -> None:
    for at in range(len(index)):
        if weights[at]:
            _add(rows, split, index[at], weights[at], w)


@compiled
def _sweep(
    rows: PackedRows,
    split: int,
    w: Floats,
    a: Floats,
    p: Floats,
    lo: Floats,
    hi: Floats,
    ridge: Floats,
    groups: Any,
    index: Indices,
    diagonal: Floats,
    sums: Floats,
    stiffness: float,
    active: Indices,
    slack: float,
    seed: int,
) -> tuple[int, float]:
    """One step for each active variable, in random order. Those over `slack` from wanting to move leave `active`."""
    state = np.uint64(seed)
    for at in range(len(active) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.intp((state >> np.uint64(32)) * np.uint64(at + 1) >> np.uint64(32))
        active[at], active[other] = active[other], active[at]
    kept, gap = 0, 0.0
    for v in active:
        group = groups[v]
        g = _dot(rows, split, index[v], w) + ridge[v] * a[v] - p[v] + sums[group, 0] + stiffness * sums[group, 1]
        if (g > slack and a[v] == lo[v]) or (g < -slack and a[v] == hi[v]):
            continue
        active[kept] = v
        kept += 1
        moved = min(hi[v], max(lo[v], a[v] - g / (diagonal[v] + ridge[v] + stiffness)))
        if moved != a[v]:
            _add(rows, split, index[v], moved - a[v], w)
            sums[group, 1] += moved - a[v]
            a[v], gap = moved, max(gap, abs(g))
    for group in range(len(sums)):
        sums[group, 0] += stiffness * sums[group, 1]
    return kept, gap
