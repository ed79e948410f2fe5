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
) -> None:
    """Each pair as one block of `whole`, where a row lies at its `places`. One that is slow to converge is left."""
    for pair in range(len(classes)):
        rows, lines, targets = pair_rows(
            starts, all_targets, weights, classes[pair, 0], classes[pair, 1], figures[pair]
        )
        if not 0 < len(rows) <= 2 * SMALL_PAIR:
            continue
        own_weights, own_diagonal = np.empty(len(rows)), np.empty(len(rows))
        for at in range(len(rows)):
            own_weights[at], own_diagonal[at] = weights[rows[at]], diagonal[rows[at]]
        problem = formulate(formulation, targets, own_weights)
        a = warm_start(problem, last, rows, lines)
        make_feasible(problem, a)
        count, size = len(a), lanes(whole)
        width = (count + size - 1) // size * size
        K, block = aligned(np.zeros(count * width + 16)).reshape(count, width), np.arange(count)
        spots = np.empty(count, np.uintp)
        for i in range(count):
            spots[i] = places[rows[problem.rows[i]]]
        for i in range(count):
            source = whole[spots[i]]
            for j in range(count):
                K[i, j] = source[spots[j]]
        steps = 0
        for _ in range(5):
            Ka = np.zeros(len(rows))
            for i in range(count):
                K[i, i] = whole[spots[i], spots[i]]
                for j in range(len(rows) if a[i] else 0):
                    Ka[j] += a[i] * K[i, j]
            audit = audit_point(problem, a, Ka, own_diagonal, tol)
            if audit.outcome != UNFINISHED:
                break
            for i in range(count):
                K[i, i] += problem.ridge[i]
            variables = (a, audit.g, problem.lo, problem.hi, problem.groups)
            ends = gradient_range(*variables, len(problem.sums))
            steps += solve_block(
                K, block, *variables, ends, 0.9 * tol * audit.unit, 1e-6, min(1000 + 50 * count, SMALL_STEPS // 5)
            )[2]
        if audit.outcome == CONVERGED:
            result = interpret(formulation, targets, problem, a, audit, figures[pair])
            for at in range(len(rows)):
                table[0, lines[at], rows[at]], table[1, lines[at], rows[at]] = result[0, at], result[1, at]
            figures[pair].steps, figures[pair].outcome = steps, CONVERGED
