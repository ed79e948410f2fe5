"""Every pair's landmark problem, solved in step, so that one pass over the rows serves them all.

As in the exact solver, the passes are in float32 until the gap looks met, and a pass in float64 has the last word.
"""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.kernels import Kernel
from svmcore.kernels.matrices import Evaluator, padded
from svmcore.params import Params
from svmcore.prediction.multiclass import pairs_of
from svmcore.prediction.scoring import Packed
from svmcore.solver.problem import CONVERGED, MAX_ITER, MAX_TIME, ROUNDING
from svmcore.svm.landmarks.batches import Batch, Batches, Reservoir
from svmcore.svm.landmarks.newton import QuasiNewton
from svmcore.svm.landmarks.passes import ACTIVE, LOSS, PULL, Coefficients, Totals, add_batch

_PASSES = 500  # unless `max_iter` is given
_STALLS = 6  # passes in a row that may show no gain
_AUDIT_COST = 3  # in float32 passes
_CHUNK, _BAND = 2048, 256  # rows and columns of one product
_HESSIAN_AGE, _HESSIAN_DRIFT = 12, 0.7  # steps, and the ratio of rows with slack, at which it is renewed


@dataclass(eq=False)
class Pair:
    """`members` are its landmarks, and `lines` say where their coefficients lie in a `dual_coef`."""

    number: int
    classes: tuple[int, int]
    members: Indices
    lines: Indices
    newton: QuasiNewton
    steps: int = 0
    stalls: int = 0
    hessian_age: int = 0
    hessian_active: float = math.nan

    @property
    def gap(self) -> float:
        return self.newton.best.relative_gap if self.newton.best else math.inf


class LandmarkSolver:
    """`landmarks` are sorted by class. `hessian_rows` is the size of the sample that steers the steps."""

    def __init__(
        self, landmarks: Batch, class_totals: Floats, params: Params, kernel: Kernel, hessian_rows: int
    ) -> None:
        self._landmarks, self._params, self._kernel, self._hessian_rows = landmarks, params, kernel, hessian_rows
        self.counts = np.bincount(landmarks.codes, minlength=len(class_totals))
        self._boost = np.maximum(1, self.counts) / np.where(class_totals > 0, class_totals, 1)
        self._packed: dict[Any, Packed] = {}
        self._n_pairs = max(1, math.comb(len(class_totals), 2))
        self.pairs: list[Pair] = []
        self._passes, self.audited = 0, False

    def start(self, means: Floats, scores: Floats, intercepts: Floats, control: Control) -> None:
        """From a model with these `scores` at the landmarks. A pair whose mean target is NaN has no rows to fit."""
        packed, codes = self._pack(np.float64), self._landmarks.codes
        rows, evaluator = packed.layout.rows(self._landmarks.X), Evaluator(packed.program, packed.layout)
        for number, (first, second) in enumerate(pairs_of(len(self.counts)) or [(0, 0)]):
            if not math.isnan(means[number]):
                control.pulse()
                members = ((codes == first) | (codes == second)).nonzero()[0]
                K = evaluator.matrix(rows, members, packed.layout.panel(rows, members), control)[:, : len(members)]
                newton = QuasiNewton(K, self._params.C, means[number], scores[members, number], intercepts[number])
                lines = np.where(codes[members] == first, max(0, second - 1), first)
                self.pairs.append(Pair(number, (first, second), members, lines, newton))

    def solve(self, batches: Batches, dtype: Any, control: Control) -> int:
        """Step until every pair's relative gap is within the tolerance, and say what ended it.

        If `control` raises `OutOfTime`, each pair is left with its best point, which no pass may have `audited`.
        """
        tol, budget = self._params.tol, _PASSES if self._params.max_iter < 0 else self._params.max_iter
        afresh, stop, first_gap = False, None, 0.0
        while True:
            began = time.monotonic()
            sample = self._pass(batches, dtype, afresh, control)
            self.audited, gap = dtype is np.float64, max(pair.gap for pair in self.pairs)
            first_gap = first_gap or max(2 * tol, gap)
            control.report(0.9 * math.log(first_gap / max(gap, tol)) / math.log(first_gap / tol))
            # A little under `tol`, so that float32's errors seldom cost another audit.
            unfinished = [pair for pair in self.pairs if not pair.gap <= tol * (1 if self.audited else 0.9)]
            moving = [pair for pair in unfinished if pair.stalls < _STALLS]
            if self._passes > budget:
                stop = stop or MAX_ITER
            elif control.remaining() < (1 if self.audited else 1 + _AUDIT_COST) * (time.monotonic() - began):
                stop = stop or MAX_TIME
            if self.audited and (stop or not moving):
                return (stop or ROUNDING) if unfinished else CONVERGED
            afresh = bool(stop or not moving)
            for pair in set(self.pairs).difference(() if afresh else moving):
                pair.newton.rest()
            if afresh:
                dtype = np.float64
            else:
                self._advance(moving, sample, dtype, control)

    def coefficients(self, trial: bool) -> Coefficients:
        """The trial or the best point of each pair, with a column for each landmark."""
        model = Coefficients(np.zeros((max(1, len(self.counts) - 1), self.counts.sum())), np.zeros(self._n_pairs))
        for pair in self.pairs:
            x = pair.newton.trial if trial or pair.newton.best is None else pair.newton.best.x
            model.table[pair.lines, pair.members], model.intercept[pair.number] = x[:-1], x[-1]
        return model

    def _pass(self, batches: Batches, dtype: Any, afresh: bool, control: Control) -> Reservoir:
        """Evaluate each pair's trial point, and sample the rows that have slack there."""
        packed, model = self._pack(dtype), self.coefficients(trial=True)
        starts = np.concatenate([[0], packed.ends[:-1]]) * padded(1, dtype)
        lanes = np.arange(self.counts.sum()) + np.repeat(starts - (self.counts.cumsum() - self.counts), self.counts)
        table = np.zeros((len(model.table), packed.weights.shape[1]))
        table[:, lanes] = model.table
        totals = Totals(np.zeros(table.shape), np.zeros((self._n_pairs, 3)))
        sample = Reservoir(self._hessian_rows, self._boost, self._params.seed)
        epsilon = float(self._params.epsilon)
        for batch in batches():
            sample.add(batch, add_batch(packed, model._replace(table=table), epsilon, batch, totals, control))
        for pair in self.pairs:
            sums, before = totals.sums[pair.number], pair.newton.best
            pull = np.append(totals.pull[pair.lines, lanes[pair.members]], sums[PULL])
            pair.newton.observe(pull, sums[LOSS], sums[ACTIVE], afresh)
            after = pair.newton.best
            gained = afresh or not before or not after or after.primal < before.primal * (1 - 1e-14)
            pair.stalls = 0 if gained else pair.stalls + 1
        self._passes += 1
        return sample

    def _advance(self, pairs: list[Pair], reservoir: Reservoir, dtype: Any, control: Control) -> None:
        stale = [pair for pair in pairs if self._is_stale(pair)]
        if stale:
            sample, layout = reservoir.sample(), self._pack(dtype).layout
            packed_rows = layout.rows(sample.X, dtype), layout.rows(self._landmarks.X, dtype)
            parallel = control.n_jobs if len(stale) >= control.n_jobs else 1
            part = control.part(None, 0, 0, n_jobs=control.n_jobs // parallel)

            def renew(at: int) -> None:
                pair = stale[at]
                assert pair.newton.best is not None
                pair.newton.precondition(self._moments(pair, sample, *packed_rows, part))
                pair.hessian_age, pair.hessian_active = 0, pair.newton.best.active

            threads.run(renew, len(stale), parallel)
        for pair in pairs:
            pair.newton.advance()
            pair.steps, pair.hessian_age = pair.steps + 1, pair.hessian_age + 1

    def _is_stale(self, pair: Pair) -> bool:
        best = pair.newton.best
        if best is None or pair.newton.trial is not best.x:  # the sample is of another point's rows
            return False
        return (
            not _HESSIAN_DRIFT * best.active <= pair.hessian_active <= best.active / _HESSIAN_DRIFT
            or pair.hessian_age >= _HESSIAN_AGE
        )

    def _moments(self, pair: Pair, sample: Batch, rows: Any, landmark_rows: Any, control: Control) -> Floats:
        """The lower half of the weighted sum of z z' over the sample's rows with slack, for z = (K(x, L), 1)."""
        packed, x, size = self._pack(rows.dense.dtype.type), pair.newton.trial, len(pair.members) + 1
        evaluator, panel = Evaluator(packed.program, packed.layout), packed.layout.panel(landmark_rows, pair.members)
        own = ((sample.codes == pair.classes[0]) | (sample.codes == pair.classes[1])).nonzero()[0]
        moments = np.zeros((size, size))
        for start in range(0, len(own), _CHUNK):
            at = own[start : start + _CHUNK]
            Z = np.ones((len(at), size))
            Z[:, :-1] = evaluator.matrix(rows, at, panel, control)[:, : size - 1]
            weight = sample.weight[at]
            if len(self.counts) > 2:  # the sample also has rows whose slack is in other pairs
                active = np.where(sample.codes[at] == pair.classes[0], 1, -1) * (Z @ x) < 1
                Z, weight = Z[active], weight[active]
            Z *= np.sqrt(weight)[:, None]

            def add_band(band: int, Z: Floats = Z) -> None:
                control.pulse()
                left, right = band * _BAND, (band + 1) * _BAND
                moments[left:, left:right] += Z[:, left:].T @ Z[:, left:right]

            threads.run(add_band, -(-size // _BAND), control.n_jobs)
        return moments

    def _pack(self, dtype: Any) -> Packed:
        if dtype not in self._packed:
            nothing = np.zeros((1, self.counts.sum()))
            self._packed[dtype] = Packed.of(self._kernel, self._landmarks.X, self.counts, nothing, np.zeros(0), dtype)
        return self._packed[dtype]
