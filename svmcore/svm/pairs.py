"""The problems of one fit: one for each pair of classes, or a single one for regression and one-class.

Rows are sorted by class, and class c has the rows `starts[c]:starts[c + 1]`. A solved pair leaves its coefficients in
a table with scikit-learn's layout, where a row has a line for each class but its own.
"""

import contextlib
import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore import threads
from svmcore.arrays import Floats, Indices
from svmcore.control import Control, OutOfTime
from svmcore.kernels.matrices import in_tasks
from svmcore.params import Params
from svmcore.prediction.multiclass import pair_number
from svmcore.solver.gram import Gram
from svmcore.solver.problem import MAX_TIME, OVERFLOW, UNFINISHED
from svmcore.solver.solve import ROUGH_GAP, solve
from svmcore.svm import strategy
from svmcore.svm.formulations import FIGURES, Formulation, formulate, interpret
from svmcore.svm.pair_grams import ONE_MATRIX, PairGrams
from svmcore.svm.small_pairs import pair_rows, solve_small, warm_start
from svmcore.svm.thinning import FEWEST_OF_A_CLASS, thin

_PILOT_TOL = 0.05


@dataclass(frozen=True)
class PairSolutions:
    """`table[0]` holds the coefficients, and `table[1]` the same as signed shares of their `scales`."""

    table: Floats
    figures: NDArray[Any]


class PairSolver:
    """Solves them, each from its last solution. With `keep`, kernel values are kept for the next time too.

    `last` is the table that the next solve starts from.
    """

    def __init__(self, gram: Gram, starts: Indices, targets: Floats) -> None:
        self.gram, self._starts, self._targets = gram, starts, targets
        groups = len(starts) - 1
        self.classes = np.column_stack(np.triu_indices(groups, 1)) if groups > 2 else np.array([(0, groups - 1)])
        self.last: Floats = np.zeros((2, max(1, groups - 1), len(targets)))
        self._grams, self._piloted = PairGrams(gram, starts), False

    def solve(self, params: Params, weights: Floats, keep: bool, control: Control) -> PairSolutions:
        """Even a start and an audit can outlast max_time. They are then broken off, for the model of a sample."""
        solved = PairSolutions(np.zeros(self.last.shape), np.zeros(len(self.classes), FIGURES))
        rows, fewest = int(np.count_nonzero(weights)), max(ONE_MATRIX, FEWEST_OF_A_CLASS * len(self._starts))
        if control.deadline == math.inf or rows <= fewest:
            self._solve_all(params, weights, solved, keep, control)
            return solved
        sample = None
        if rows > 4 * fewest and strategy.may_overrun(self.gram, rows, control):
            sample = self._solve_sample(params, weights, rows // 4, control.part(None, 0, 0, control.remaining() / 2))
        with contextlib.suppress(OutOfTime):
            self._solve_all(params, weights, solved, keep, control.strict())
        outcomes = solved.figures["outcome"]
        # With sums to meet, the solver has no sample of its own to go back to.
        rough = (outcomes == MAX_TIME) & (solved.figures["kkt_gap"] > ROUGH_GAP) & (params.type not in ("svc", "svr"))
        if (lacking := (outcomes == UNFINISHED) | rough).any():
            sample = sample or self._solve_sample(params, weights, ONE_MATRIX // 2, control.part(None, 0, 0))
            self._fall_back(solved, lacking, *sample)
        return solved

    def _solve_all(self, params: Params, weights: Floats, solved: PairSolutions, keep: bool, control: Control) -> None:
        if strategy.solves_small(params, self._mean_pair):
            self._solve_small(params, weights, solved, control)
        elif not self._piloted:
            share = functools.partial(self._support_share, params, weights, control.part(None, 0, 0))
            if strategy.stores_blocks(self.gram, np.diff(self._starts), weights, params, keep, share, control):
                self._grams.store_blocks(strategy.stored_type(params, weights))
            self._piloted = True
        self._solve_large(params, weights, solved, UNFINISHED, keep, control)
        self.last = solved.table
        # A pair that used up its share of the time gets what the others left over.
        for _ in range(3 if len(self.classes) > 1 else 0):
            if not control.expired():
                self._solve_large(params, weights, solved, MAX_TIME, keep, control)
        control.report(1.0)

    def _solve_sample(
        self, params: Params, weights: Floats, size: int, control: Control
    ) -> tuple[Indices, PairSolutions]:
        rows, shares = thin(self._starts, weights, size)
        solver = PairSolver(self.gram.subset(rows), rows.searchsorted(self._starts), self._targets[rows])
        return rows, solver.solve(params, shares * len(rows) / np.count_nonzero(weights), False, control)

    def _support_share(self, params: Params, weights: Floats, control: Control, size: int) -> float:
        """The share of a pair's rows that are its support vectors, on average, in a sample of this size."""
        table = self._solve_sample(replace(params, tol=max(params.tol, _PILOT_TOL)), weights, size, control)[1].table[0]
        return float(np.count_nonzero(table) / table.size)

    def _fall_back(self, solved: PairSolutions, pairs: NDArray[np.bool_], rows: Indices, sample: PairSolutions) -> None:
        """Give these pairs the sample's solutions, of which nothing has been measured on the other rows."""
        (first, second), counts = self.classes[pairs].T, np.diff(self._starts)
        places = np.zeros((solved.table.shape[1], len(counts)), np.bool_)
        places[np.maximum(0, second - 1), first] = places[first, second] = True
        places = places.repeat(counts, axis=1)
        np.copyto(solved.table, 0, where=places)
        solved.table[:, :, rows] += sample.table * places[:, rows]
        figures = sample.figures[pairs]
        figures["kkt_gap"], figures["primal"], figures["dual"] = math.inf, math.inf, -math.inf
        figures["outcome"] = np.where(figures["outcome"] == OVERFLOW, OVERFLOW, MAX_TIME)
        solved.figures[pairs] = figures

    @property
    def _mean_pair(self) -> float:
        return len(self._targets) * min(1, 2 / (len(self._starts) - 1))

    def _solve_small(self, params: Params, weights: Floats, solved: PairSolutions, control: Control) -> None:
        """From one float64 Gram matrix or, if that would be large, from one for each two bands of classes."""
        data = (self.gram.diagonal, self._starts, self._targets, weights, self.last, solved.table)
        formulation, tol, size = Formulation.of(params), float(params.tol), len(weights)
        if size <= ONE_MATRIX:
            everyone, whole, numbers = np.arange(size), self._grams.whole(control), np.arange(len(self.classes))

            def some(part: slice) -> None:
                solve_small(formulation, tol, whole, everyone, *data, self.classes, solved.figures, numbers[part])

            in_tasks(some, len(self.classes), 200 * self._mean_pair**2, control)
            return
        grams, k, alone = self._grams, len(self._starts) - 1, control.part(None, 0, 0, n_jobs=1)
        meetings = list(itertools.combinations_with_replacement(range(len(grams.bands)), 2))

        def meet(turn: int) -> None:
            control.pulse()
            chosen = sorted(set(meetings[turn]))
            i, j = grams.bands[chosen[0]][:, None], grams.bands[chosen[-1]]
            if len(pairs := pair_number(i, j, k)[i < j]):
                rows, places = np.concatenate([grams.band_rows[band] for band in chosen]), np.empty(size, np.intp)
                places[rows], matrix = np.arange(len(rows)), grams.of_bands(chosen, alone)
                solve_small(formulation, tol, matrix, places, *data, self.classes, solved.figures, pairs)

        threads.run(meet, len(meetings), control.n_jobs)

    def _solve_large(
        self, params: Params, weights: Floats, solved: PairSolutions, outcome: int, keep: bool, control: Control
    ) -> None:
        """Solve the pairs that stand at `outcome`."""
        left = (solved.figures["outcome"] == outcome).nonzero()[0].tolist()
        if not left:
            return
        memory = strategy.cache_bytes(params, control)
        parallel = strategy.parallel_pairs(self.gram, len(left), self._grams.room(params, memory, keep), control)
        budget = memory / len(self.classes) if keep else memory
        control = control.part(None, 0, 1)

        def work(turn: int) -> None:
            time = control.remaining() / math.ceil((len(left) - turn) / parallel)
            part = control.part(None, turn / len(left), (turn + 1) / len(left), time, control.n_jobs // parallel)
            self._solve_one(left[turn], params, weights, solved, budget, keep, part)
            part.report(1.0)

        threads.run(work, len(left), parallel, control.abort)

    def _solve_one(
        self,
        pair: int,
        params: Params,
        weights: Floats,
        solved: PairSolutions,
        budget: float,
        keep: bool,
        control: Control,
    ) -> None:
        formulation, figures, (first, second) = Formulation.of(params), solved.figures[pair], self.classes[pair]
        rows, lines, targets = pair_rows(self._starts, self._targets, weights, first, second, figures)
        if not len(rows):
            return
        problem = formulate(formulation, targets, weights[rows])
        gram = self._grams.of_pair(tuple(sorted({first, second})), rows, params, budget, keep, control)
        guess = warm_start(problem, self.last, rows, lines)
        chosen = strategy.choose_strategy(problem, gram, guess, params)
        solution = solve(problem, gram, chosen, float(params.tol), control, guess, int(params.max_iter))
        solved.table[:, lines, rows] = interpret(formulation, targets, problem, solution.a, solution.audit, figures)
        figures["steps"], figures["outcome"] = figures["steps"] + solution.steps, solution.outcome
