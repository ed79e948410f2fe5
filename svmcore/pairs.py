"""The problems of one fit: one for each pair of classes, or a single one for regression and one-class.

Rows are sorted by class, and class c has the rows `starts[c]:starts[c + 1]`. A solved pair leaves its coefficients in
a table with scikit-learn's layout, where a row has a line for each class but its own.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore import resources, threads
from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.formulations import FIGURES, Formulation, formulate, interpret
from svmcore.kernels.jit import compiled
from svmcore.kernels.matrices import in_tasks
from svmcore.kernels.simd import aligned, lanes
from svmcore.params import Params
from svmcore.solver.audit import solve
from svmcore.solver.cache import WORTH_CACHING, CachedGram
from svmcore.solver.gram import Gram, TiledGram
from svmcore.solver.problem import CONVERGED, MAX_TIME, UNFINISHED, examine, feasible
from svmcore.solver.selection import survey
from svmcore.solver.smo import solve_block

CACHE_SHARE = 0.25  # of the machine's or container's memory, unless `cache_size` is given
_SMALL_PAIR, _SMALL_FIT = 450, 5000  # rows
_SMALL_STEPS = 250_000


@dataclass(frozen=True)
class Solved:
    """`table[0]` holds the coefficients and `table[1]` the same as signed shares of their bounds."""

    table: Floats
    figures: NDArray[Any]


class Pairs:
    """Solves them, each from its last solution. With `keep`, kernel values are kept for the next time too."""

    def __init__(self, gram: Gram, starts: Indices, targets: Floats) -> None:
        self.gram, self._starts, self._targets = gram, starts, targets
        groups = len(starts) - 1
        self.classes = np.array(list(itertools.combinations(range(groups), 2)) or [(0, 0)])
        self._last = np.zeros((2, max(1, groups - 1), len(targets)))
        self._caches: dict[int, CachedGram] = {}
        self._whole: Floats | None = None

    def solve(self, params: Params, weights: Floats, keep: bool, control: Control) -> Solved:
        solved = Solved(np.zeros(self._last.shape), np.zeros(len(self.classes), FIGURES))
        if not 0 <= params.max_iter < _SMALL_STEPS and len(weights) <= _SMALL_FIT and self._mean_pair <= _SMALL_PAIR:
            self._solve_small(params, weights, solved, control)
        self._solve_large(params, weights, solved, UNFINISHED, keep, control)
        self._last = solved.table
        # A pair that used up its share of the time gets what the others left over.
        for _ in range(3 if len(self.classes) > 1 else 0):
            if not control.expired():
                self._solve_large(params, weights, solved, MAX_TIME, keep, control)
        control.report(1.0)
        return solved

    def start_from(self, solved: Solved) -> None:
        self._last = solved.table

    @property
    def _mean_pair(self) -> float:
        return len(self._targets) * min(1, 2 / (len(self._starts) - 1))

    def _solve_small(self, params: Params, weights: Floats, solved: Solved, control: Control) -> None:
        """Small problems take less time than the Python around them, so compiled code runs through them all."""
        if self._whole is None:
            self._whole = self.gram.block(np.arange(len(weights)), np.float64, control)
        data = (self._whole, self.gram.diagonal, self._starts, self._targets, weights, self._last, solved.table)
        formulation, tol = Formulation.of(params), float(params.tol)

        def work(part: slice) -> None:
            if not control.expired():
                _solve_small(formulation, tol, *data, self.classes[part], solved.figures[part])

        in_tasks(work, len(self.classes), 200 * self._mean_pair**2, control)

    def _solve_large(
        self, params: Params, weights: Floats, solved: Solved, outcome: int, keep: bool, control: Control
    ) -> None:
        """Solve the pairs that stand at `outcome`: side by side if there are enough, or else each on every thread."""
        left = (solved.figures["outcome"] == outcome).nonzero()[0].tolist()
        if not left:
            return
        abreast = min(control.n_jobs, self.gram.most_abreast, len(left)) if len(left) >= max(4, control.n_jobs) else 1
        budget = params.cache_size * 2**20 if params.cache_size else CACHE_SHARE * resources.memory_bytes()
        budget *= control.memory_share / (len(self.classes) if keep else abreast)
        control = control.part(None, 0, 1)

        def work(turn: int) -> None:
            time = control.remaining() / math.ceil((len(left) - turn) / abreast)
            part = control.part(None, turn / len(left), (turn + 1) / len(left), time, control.n_jobs // abreast)
            self._solve_one(left[turn], params, weights, solved, budget, keep, part)
            part.report(1.0)

        threads.run(work, len(left), abreast, control.abort)

    def _solve_one(
        self, pair: int, params: Params, weights: Floats, solved: Solved, budget: float, keep: bool, control: Control
    ) -> None:
        formulation, figures, (first, second) = Formulation.of(params), solved.figures[pair], self.classes[pair]
        rows, lines, targets = _members(self._starts, self._targets, weights, first, second, figures)
        if not len(rows):
            return
        problem = formulate(formulation, targets, weights[rows])
        gram = self._gram_of(pair, rows, budget, keep)
        guess = _guess(problem, self._last, rows, lines)
        solution = solve(problem, gram, float(params.tol), control, guess, int(params.max_iter), params.shrinking)
        solved.table[:, lines, rows] = interpret(formulation, targets, problem, solution.a, solution.audit, figures)
        figures["steps"], figures["outcome"] = figures["steps"] + solution.steps, solution.outcome

    def _gram_of(self, pair: int, rows: Indices, budget: float, keep: bool) -> Gram:
        gram, starts = self.gram, self._starts
        if type(gram) is not TiledGram or gram.cost < WORTH_CACHING or len(rows) <= gram.block_size:
            return gram.subset(rows)
        everyone = np.concatenate([np.arange(starts[c], starts[c + 1]) for c in np.unique(self.classes[pair])])
        if not keep or 2 * len(rows) < len(everyone):
            return CachedGram(gram.subset(rows), budget)
        if pair not in self._caches:
            self._caches[pair] = CachedGram(gram.subset(everyone), budget)
        return self._caches[pair].subset(np.searchsorted(everyone, rows))


@compiled
def _members(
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
def _guess(problem: Any, last: Floats, rows: Indices, lines: Indices) -> Floats:
    """The last solution, with each coefficient at the same share of its new bound."""
    a = np.empty(len(problem.rows))
    for at in range(len(a)):
        a[at] = last[1, lines[problem.rows[at]], rows[problem.rows[at]]] * (problem.hi[at] - problem.lo[at])
    return a


@compiled
def _solve_small(
    formulation: Formulation,
    tol: float,
    whole: Floats,
    diagonal: Floats,
    starts: Indices,
    all_targets: Floats,
    weights: Floats,
    last: Floats,
    table: Floats,
    classes: Indices,
    figures: Any,
) -> None:
    """Each pair as a single float64 block of the Gram matrix `whole`. One that does not converge soon is left as it was."""
    for pair in range(len(classes)):
        rows, lines, targets = _members(starts, all_targets, weights, classes[pair, 0], classes[pair, 1], figures[pair])
        if not 0 < len(rows) <= 2 * _SMALL_PAIR:
            continue
        own_weights, own_diagonal = np.empty(len(rows)), np.empty(len(rows))
        for at in range(len(rows)):
            own_weights[at], own_diagonal[at] = weights[rows[at]], diagonal[rows[at]]
        problem = formulate(formulation, targets, own_weights)
        a = _guess(problem, last, rows, lines)
        feasible(problem, a)
        count, size = len(a), lanes(whole)
        width = (count + size - 1) // size * size
        K, block = aligned(np.zeros(count * width + 16)).reshape(count, width), np.arange(count)
        for i in range(count):
            source = whole[rows[problem.rows[i]]]
            for j in range(count):
                K[i, j] = source[np.uintp(rows[np.uintp(problem.rows[j])])]
        steps = 0
        for _ in range(5):
            Ka = np.zeros(len(rows))
            for i in range(count):
                for j in range(len(rows) if a[i] else 0):
                    Ka[j] += a[i] * K[i, j]
            audit = examine(problem, a, Ka, own_diagonal, tol)
            if audit.outcome != UNFINISHED:
                break
            variables = (a, audit.g, problem.lo, problem.hi, problem.groups)
            ends = survey(*variables, len(problem.sums))
            steps += solve_block(
                K, block, *variables, ends, 0.9 * tol * audit.unit, 1e-6, min(1000 + 50 * count, _SMALL_STEPS // 5)
            )[2]
        if audit.outcome == CONVERGED:
            result = interpret(formulation, targets, problem, a, audit, figures[pair])
            for at in range(len(rows)):
                table[0, lines[at], rows[at]], table[1, lines[at], rows[at]] = result[0, at], result[1, at]
            figures[pair].steps, figures[pair].outcome = steps, CONVERGED
