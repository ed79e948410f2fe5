"""Pairs of classes so small that the Python around a solve would take longer than the solve: all in compiled code.

It uses the same formulation, block SMO, audit and interpretation as the general route.
"""

from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.kernels.jit import compiled
from svmcore.kernels.simd import aligned, lanes
from svmcore.solver.problem import CONVERGED, UNFINISHED, DualProblem, audit_point, make_feasible, scales
from svmcore.solver.selection import gradient_range
from svmcore.solver.smo import solve_block
from svmcore.svm.formulations import Formulation, formulate, interpret

SMALL_PAIR = 450  # rows, on average; a pair of over twice this is left for the general route
SMALL_STEPS = 250_000  # the most that a pair takes here


@compiled
def pair_rows(
    starts: Indices, targets: Floats, weights: Floats, first: int, second: int, figures: Any
) -> tuple[Indices, Indices, Floats]:
    """A pair's rows of positive weight, their lines and their targets. If a class has none, the other wins outright."""
    room = starts[first + 1] - starts[first] + starts[second + 1] - starts[second]
    rows, lines, own = np.empty(room, np.intp), np.empty(room, np.intp), np.empty(room)
    count = balance = 0
    for side in range(1 + (first != second)):
        code = second if side else first
        for row in range(starts[code], starts[code + 1]):
            if weights[row] > 0:
                rows[count], lines[count] = row, first if side else max(0, second - 1)
                own[count] = targets[row] if first == second else 1 - 2 * side
                count, balance = count + 1, balance + 1 - 2 * side
    if first != second and abs(balance) == count:
        figures.intercept, figures.margin, figures.outcome, count = np.sign(balance), np.inf, CONVERGED, 0
    return rows[:count], lines[:count], own[:count]


@compiled
def warm_start(problem: DualProblem, last: Floats, rows: Indices, lines: Indices) -> Floats:
    """The last solution, with each coefficient at the same share of its new scale."""
    a = scales(problem)
    for at in range(len(a)):
        a[at] *= last[1, lines[problem.rows[at]], rows[problem.rows[at]]]
    return a


@compiled
def solve_small(
    formulation: Formulation,
    tol: float,
    whole: Floats,
    places: Indices,
    diagonal: Floats,
    starts: Indices,
    all_targets: Floats,
    weights: Floats,
    last: Floats,
    table: Floats,
    classes: Indices,
    figures: Any,
    pairs: Indices,
) -> None:
    """Each of `pairs` as one block of `whole`, where a row lies at its `places`. One that converges slowly is left."""
    # With hundreds of classes, allocating and calling cost more than solving, so a pair does little of either.
    size, room, largest = lanes(whole), np.empty(0), 4 * SMALL_PAIR
    own, spots, everyone = np.empty((4, largest)), np.empty(largest, np.uintp), np.arange(largest)
    own_weights, own_diagonal, Ka, g = own[0], own[1], own[2], own[3]
    for pair in pairs:
        record = figures[pair]
        rows, lines, targets = pair_rows(starts, all_targets, weights, classes[pair, 0], classes[pair, 1], record)
        if not 0 < len(rows) <= 2 * SMALL_PAIR:
            continue
        warm = False
        for at in range(len(rows)):
            own_weights[at], own_diagonal[at] = weights[rows[at]], diagonal[rows[at]]
            warm |= last[1, lines[at], rows[at]] != 0
        problem = formulate(formulation, targets, own_weights[: len(rows)])
        a = warm_start(problem, last, rows, lines) if warm else np.zeros(len(problem.p))
        make_feasible(problem, a)
        count, steps = len(a), 0
        width = (count + size - 1) // size * size
        if len(room) < count * width:
            room = aligned(np.empty(count * width + 16))
        K = room[: count * width].reshape(count, width)
        for i in range(count):
            spots[i] = places[rows[problem.rows[i]]]
        for i in range(count):
            source = whole[spots[i]]
            for j in range(count):
                K[i, j] = source[spots[j]]
            for j in range(count, width):
                K[i, j] = 0
        for turn in range(5):
            for i in range(count):
                K[i, i], Ka[i] = whole[spots[i], spots[i]], 0
            for i in range(count):
                for j in range(len(rows) if a[i] else 0):
                    Ka[j] += a[i] * K[i, j]
            for i in range(count):
                g[i] = Ka[problem.rows[i]] + problem.ridge[i] * a[i] - problem.p[i]
                K[i, i] += problem.ridge[i]
            unit = 1.0
            if turn or warm or problem.relative:
                audit = audit_point(problem, a, Ka, own_diagonal, tol)
                if audit.outcome == CONVERGED:
                    result = interpret(formulation, targets, problem, a, audit, record)
                    for at in range(len(rows)):
                        table[0, lines[at], rows[at]], table[1, lines[at], rows[at]] = result[0, at], result[1, at]
                    record.steps, record.outcome = steps, CONVERGED
                if audit.outcome != UNFINISHED:
                    break
                unit = audit.unit
            variables = (a, g, problem.lo, problem.hi, problem.groups)
            ends, limit = gradient_range(*variables, len(problem.sums)), min(1000 + 50 * count, SMALL_STEPS // 5)
            steps += solve_block(K, everyone[:count], *variables, ends, 0.9 * tol * unit, 1e-6, limit)[2]
