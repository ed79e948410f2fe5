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
from svmcore.kernels.layout import PackedRows
from svmcore.kernels.matrices import padded
from svmcore.params import Params
from svmcore.prediction.multiclass import pairs_of
from svmcore.prediction.scoring import Packed
from svmcore.solver.problem import CONVERGED, MAX_ITER, MAX_TIME, ROUNDING
from svmcore.svm.landmarks.batches import Batch, Batches, Reservoir
from svmcore.svm.landmarks.moments import LandmarkKernel
from svmcore.svm.landmarks.newton import QuasiNewton
from svmcore.svm.landmarks.passes import ACTIVE, LENGTHS, LOSSES, PULL, Coefficients, Totals, add_batch

_USUAL_PASSES, _PASSES = 6, 500  # the second is the most, unless `max_iter` is given
_STALLS = 6  # passes in a row that may show no gain
_AUDIT_COST = 3  # in float32 passes
_HESSIAN_DRIFT = 0.7  # the ratio of the rows with slack, then and now, at which it is renewed
_SAMPLE_VALUES = 2**24  # the most that the Hessian's sample grows to
_SLOW = 0.5  # the ratio of one gap to the last
_OPERATIONS_A_VALUE = 60  # that BLAS does in the time of one kernel value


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
    slow_passes: int = 0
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
        self._most_rows = max(hessian_rows, _SAMPLE_VALUES // (16 + landmarks.X.size // len(landmarks.rows)))
        self.counts = np.bincount(landmarks.codes, minlength=len(class_totals))
        self._boost = np.maximum(1, self.counts) / np.where(class_totals > 0, class_totals, 1)
        self._packed: dict[Any, Packed] = {}
        self._n_pairs = max(1, math.comb(len(class_totals), 2))
        self.pairs: list[Pair] = []
        self._passes, self._rows, self.audited = 0, 0, False

    def start(self, means: Floats, scores: Floats, intercepts: Floats, control: Control) -> None:
        """From a model with these `scores` at the landmarks. A pair whose mean target is NaN has no rows to fit."""
        kernel, codes = LandmarkKernel(self._kernel, self._landmarks.X, np.float64), self._landmarks.codes
        for number, (first, second) in enumerate(pairs_of(len(self.counts)) or [(0, 0)]):
            if not math.isnan(means[number]):
                control.pulse()
                members = ((codes == first) | (codes == second)).nonzero()[0]
                K = kernel.among(members, control)
                newton = QuasiNewton(K, self._params.C, means[number], scores[members, number], intercepts[number])
                lines = np.where(codes[members] == first, max(0, second - 1), first)
                self.pairs.append(Pair(number, (first, second), members, lines, newton))

    def solve(self, batches: Batches, dtype: Any, control: Control) -> int:
        """Step until every pair's relative gap is within the tolerance, and say what ended it.

        If `control` raises `OutOfTime`, each pair is left with its best point, which no pass may have `audited`.
        """
        tol, budget = self._params.tol, _PASSES if self._params.max_iter < 0 else self._params.max_iter
        afresh, stop, first_gap, gap = False, None, 0.0, 0.0
        while True:
            began = time.monotonic()
            sample = self._pass(batches, dtype, afresh, control)
            self.audited, previous, gap = dtype is np.float64, gap, max(pair.gap for pair in self.pairs)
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
            if not afresh:
                self._advance(moving, sample, dtype, control)
                # If the gap falls as it last did, the next pass ends the solve, and may as well be the audit.
                afresh = not self.audited and gap * gap < previous * tol / 2 and gap < 30 * tol
            dtype = np.float64 if afresh else dtype

    def coefficients(self, trial: bool, columns: Indices, width: int) -> Coefficients:
        """The trial or the best point of each pair, with the landmarks at these `columns` of the table."""
        model = Coefficients(np.zeros((max(1, len(self.counts) - 1), width)), np.zeros(self._n_pairs))
        for pair in self.pairs:
            x = pair.newton.trial if trial or pair.newton.best is None else pair.newton.best.x
            model.table[pair.lines, columns[pair.members]], model.intercept[pair.number] = x[:-1], x[-1]
        return model

    def _pass(self, batches: Batches, dtype: Any, afresh: bool, control: Control) -> Reservoir:
        """Evaluate each pair's trial point, and sample the rows that have slack there."""
        packed = self._pack(dtype)
        starts = np.concatenate([[0], packed.ends[:-1]]) * padded(1, dtype)
        lanes = np.arange(self.counts.sum()) + np.repeat(starts - (self.counts.cumsum() - self.counts), self.counts)
        trial, best = (self.coefficients(trial, lanes, packed.weights.shape[1]) for trial in (True, False))
        totals = Totals(np.zeros(trial.table.shape), np.zeros((self._n_pairs, LOSSES + len(LENGTHS))))
        sample = Reservoir(self._hessian_rows, self._boost, self._params.seed)
        epsilon = float(self._params.epsilon)
        self._rows = 0
        for batch in batches():
            self._rows += len(batch.rows)
            sample.add(batch, add_batch(packed, trial, best, epsilon, batch, totals, control))
        for pair in self.pairs:
            sums, before = totals.sums[pair.number], pair.newton.best
            pull = np.append(totals.pull[pair.lines, lanes[pair.members]], sums[PULL])
            pair.newton.observe(pull, sums[LOSSES:], sums[ACTIVE], afresh)
            after = pair.newton.best
            gained = afresh or not before or not after or after.primal < before.primal * (1 - 1e-14)
            pair.slow_passes += before is not None and not pair.gap < _SLOW * before.relative_gap
            pair.stalls = 0 if gained else pair.stalls + 1
        self._passes += 1
        return sample

    def _advance(self, pairs: list[Pair], reservoir: Reservoir, dtype: Any, control: Control) -> None:
        sizes = np.array([len(pair.members) for pair in pairs])
        operations = (sizes**2 * (sizes / 2 + len(reservoir) * sizes / self.counts.sum())).sum()
        dearness = operations / (_OPERATIONS_A_VALUE * self._rows * self.counts.sum())
        stale = [pair for pair in pairs if self._is_stale(pair, dearness)]
        if stale:
            sample, kernel = reservoir.sample(), LandmarkKernel(self._kernel, self._landmarks.X, dtype)
            rows = kernel.rows(sample.X)
            parallel = control.n_jobs if len(stale) >= control.n_jobs else 1
            part = control.part(None, 0, 0, n_jobs=control.n_jobs // parallel)

            def renew(at: int) -> None:
                pair = stale[at]
                assert pair.newton.best is not None
                pair.newton.precondition(self._moments(pair, sample, kernel, rows, part))
                pair.slow_passes, pair.hessian_active = 0, pair.newton.best.active

            if self._passes > _USUAL_PASSES:  # the sample may be missing rows that alone hold some landmark back
                self._hessian_rows = min(2 * self._hessian_rows, self._most_rows)
            threads.run(renew, len(stale), parallel)
        for pair in pairs:
            pair.newton.advance()
            pair.steps += 1

    def _is_stale(self, pair: Pair, dearness: float) -> bool:
        """Whether the Hessian is to be renewed, which takes as long as `dearness` passes.

        Rows that gain or lose their slack change it, and where they are few, each changes it much. That shows as slow
        progress, which is borne until it has cost as much as a renewal.
        """
        best = pair.newton.best
        if best is None or pair.newton.trial is not best.x:  # the sample is of another point's rows
            return False
        drifted = not _HESSIAN_DRIFT * best.active <= pair.hessian_active <= best.active / _HESSIAN_DRIFT
        return drifted or pair.slow_passes >= max(1, dearness)

    def _moments(self, pair: Pair, sample: Batch, kernel: LandmarkKernel, rows: PackedRows, control: Control) -> Floats:
        own = ((sample.codes == pair.classes[0]) | (sample.codes == pair.classes[1])).nonzero()[0]
        signs = np.where(sample.codes[own] == pair.classes[0], 1, -1)

        def has_slack(Z: Floats, at: slice) -> Any:
            return signs[at] * (Z @ pair.newton.trial) < 1

        # With more than one pair, the sample also has rows whose slack is in another.
        keep = has_slack if self._n_pairs > 1 else None
        return kernel.moments(rows, own, pair.members, sample.weight[own], control, keep=keep)

    def _pack(self, dtype: Any) -> Packed:
        if dtype not in self._packed:
            nothing = np.zeros((1, self.counts.sum()))
            self._packed[dtype] = Packed.of(self._kernel, self._landmarks.X, self.counts, nothing, np.zeros(0), dtype)
        return self._packed[dtype]
