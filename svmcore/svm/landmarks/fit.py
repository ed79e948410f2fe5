"""From batches of rows to a `Machine` of landmarks: a sample, a pilot fit on it, the landmarks, and the solve."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, totals
from svmcore.control import Control, OutOfTime
from svmcore.errors import InputError
from svmcore.params import Params
from svmcore.prediction import Machine
from svmcore.prediction.multiclass import pairs_of
from svmcore.solver.problem import CONVERGED, MAX_TIME
from svmcore.svm import strategy
from svmcore.svm.assembly import certificate_of, warnings_of
from svmcore.svm.exact import ExactFitter
from svmcore.svm.formulations import FIGURES
from svmcore.svm.landmarks.batches import Batch, Batches, Reservoir
from svmcore.svm.landmarks.selection import choose_greedily, draw_candidates
from svmcore.svm.landmarks.solve import LandmarkSolver

_PILOT_TOL = 0.05


class LandmarkFitter:
    """Holds a bounded sample of the rows and nothing else that grows with them. `classes` is 0 for regression."""

    def __init__(self, batches: Batches, classes: int, params: Params) -> None:
        self._source, self._classes = batches, classes
        self._params = replace(params, probability=False, max_vectors=None)
        self._sign = -1.0 if classes == 2 else 1.0  # a lone pair's score favours its second class
        self.rows, self._totals, self._target_sum = 0, np.zeros(max(1, classes)), 0.0
        for batch in self._batches():
            self.rows += int(np.count_nonzero(batch.weight))
            self._totals += totals(batch.codes, batch.weight, len(self._totals))
            self._target_sum += float((batch.weight * batch.targets).sum())

    def support_counts(self, sizes: list[int], control: Control) -> list[int]:
        """How many support vectors the exact fit has on samples of these sizes."""
        reservoir = self._reservoir(max(sizes), control)
        return [len(self._pilot(reservoir.sample(size), control).support) for size in sizes]

    def fit(self, max_vectors: int, control: Control) -> Machine:
        if max_vectors < (present := int(np.count_nonzero(self._totals))):
            raise InputError(f"max_vectors={max_vectors} is under one for each class: use {present} or more")
        count = min(max_vectors, strategy.MAX_LANDMARKS)
        size, candidates = strategy.pilot_rows(count, present), strategy.candidates(self.rows, count, present)
        reservoir = self._reservoir(max(size, strategy.ROWS_A_CANDIDATE * candidates * (candidates > count)), control)
        sample = reservoir.sample(size)
        pilot = self._pilot(sample, control.part(None, 0, 0.1, 0.5 * control.remaining()))
        if self.rows <= size and len(pilot.support) <= max_vectors:
            return replace(pilot, support=sample.rows[pilot.support], class_weight=self._params.class_weight)
        with threads.single_threaded_blas():
            drawn = draw_candidates(sample, pilot, candidates, self._params.seed)
            landmarks = None
            if len(drawn.rows) > count:
                part = control.part(None, 0.1, 0.1, 0.3 * control.remaining()).strict()
                with contextlib.suppress(OutOfTime):
                    landmarks = choose_greedily(drawn, reservoir.sample(), pilot, count, self._params, part)
            landmarks = landmarks or draw_candidates(sample, pilot, count, self._params.seed)
            return self._solve(landmarks, pilot, control.part(None, 0.1, 1))

    def _batches(self) -> Iterator[Batch]:
        factors = self._params.class_weight
        for batch in self._source():
            yield batch if factors is None else batch._replace(weight=batch.weight * np.take(factors, batch.codes))

    def _reservoir(self, size: int, control: Control) -> Reservoir:
        """Every class gets an equal share of it, as far as it has the rows."""
        reservoir = Reservoir(size, 1 / np.where(self._totals > 0, self._totals, 1), self._params.seed)
        for batch in self._batches():
            control.pulse()
            reservoir.add(batch)
        return reservoir

    def _pilot(self, sample: Batch, control: Control) -> Machine:
        params, weight = replace(self._params, class_weight=None), sample.weight
        if len(weight) < self.rows:
            # With the weight of all the rows on so few, it would fit their noise.
            params = replace(params, tol=max(params.tol, _PILOT_TOL), max_iter=-1)
            weight = weight * len(weight) / self.rows
        y = sample.codes if self._classes else sample.targets
        return ExactFitter(sample.X, y, self._classes, params, None).fit(params, weight, False, control)

    def _solve(self, landmarks: Batch, pilot: Machine, control: Control) -> Machine:
        params, kernel = self._params, self._params.kernel
        assert kernel is not None
        count, sign = len(landmarks.rows), self._sign
        hessian_rows = strategy.hessian_rows(self.rows, count, self._classes, landmarks.X.size / count)
        solver = LandmarkSolver(landmarks, self._totals, params, kernel, hessian_rows)
        scores = sign * pilot.decision(landmarks.X, "ovo").reshape(count, -1)
        try:
            solver.start(self._mean_targets(), scores, sign * pilot.intercept, control)
        except np.linalg.LinAlgError:
            raise InputError(
                f"max_vectors needs a Mercer kernel, and {kernel} is none on these rows: use another kernel, or leave "
                "max_vectors out"
            ) from None
        dtype = np.float32 if kernel.is_shift_invariant else np.float64
        try:
            outcome = solver.solve(self._batches, dtype, control.strict())
        except OutOfTime:
            outcome = MAX_TIME
        control.report(1.0)
        return self._machine(landmarks, pilot, solver, outcome)

    def _machine(self, landmarks: Batch, pilot: Machine, solver: LandmarkSolver, outcome: int) -> Machine:
        params, count, sign = self._params, len(landmarks.rows), self._sign
        figures = np.zeros(len(pilot.intercept), FIGURES)
        # A class with no weight loses each of its pairs outright, as it does in the pilot.
        figures["intercept"], figures["margin"], figures["outcome"] = sign * pilot.intercept, math.inf, CONVERGED
        model = solver.coefficients(False, np.arange(count), count)
        for pair in solver.pairs:
            best, own = pair.newton.best, figures[pair.number]
            own["intercept"], own["steps"], own["outcome"] = model.intercept[pair.number], pair.steps, outcome
            own["kkt_gap"], own["primal"], own["dual"] = math.inf, math.inf, -math.inf
            if best is not None and solver.audited:
                own["kkt_gap"], own["primal"], own["dual"] = (
                    best.relative_gap,
                    best.primal,
                    best.primal - best.duality_gap,
                )
            if best is not None and best.square > 0:
                own["margin"] = best.square**-0.5
        certificate = replace(certificate_of(figures), exact=False)
        return Machine(
            type=params.type,
            kernel=params.kernel,
            vectors=landmarks.X,
            support=landmarks.rows,
            n_support=solver.counts,
            dual_coef=sign * model.table + 0.0,
            intercept=sign * figures["intercept"],
            at_bound=np.zeros(count, np.bool_),
            margin=figures["margin"].copy(),
            class_weight=params.class_weight,
            certificate=certificate,
            warnings=warnings_of(params, certificate, count),
            steps=tuple(figures["steps"].tolist()),
            tube=0.0 if self._classes else float(params.epsilon),
        )

    def _mean_targets(self) -> Floats:
        """For each pair, with +1 for its first class and -1 for its second; NaN if either has no weight."""
        if not self._classes:
            return self._target_sum / self._totals
        first, second = np.where(self._totals > 0, self._totals, np.nan)[np.array(pairs_of(self._classes)).T]
        means: Floats = (first - second) / (first + second)
        return means
