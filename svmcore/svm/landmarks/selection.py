"""Which rows become landmarks.

Candidates are drawn from the rows that an exact fit on a sample, the pilot, needs most. Where there are more of them
than landmarks, each next landmark is the one that lowers the objective most once all coefficients are fitted again:
kernel matching pursuit with pre-fitting (Vincent and Bengio, Machine Learning 48, 2002). Near the pilot the objective
is a least-squares problem, so that is a Cholesky factorisation of its matrix with the gain as the pivot.
"""

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.params import Params
from svmcore.prediction import Machine
from svmcore.prediction.multiclass import pairs_by_class, pairs_of
from svmcore.prediction.own_pairs import own_pair_scores
from svmcore.svm.landmarks.batches import Batch
from svmcore.svm.landmarks.moments import LandmarkKernel
from svmcore.svm.landmarks.newton import JITTER
from svmcore.svm.unique import UniqueRows

_NEAR = 1.5  # a margin under the pilot, within which a row is taken to have slack under the landmarks


def draw_candidates(sample: Batch, pilot: Machine, count: int, seed: int) -> Batch:
    """Up to `count` different rows of the pilot's sample, sorted by class, with one at least from each class."""
    need = np.full(len(sample.rows), 1e-6)
    sizes = np.sqrt(np.abs(pilot.dual_coef).sum(axis=0))
    need[pilot.support] += sizes / (sizes.mean() if len(sizes) else 1)
    rows = UniqueRows.of(sample.X, sample.codes, max(1, pilot.n_classes), merge=True).first
    keys = np.random.default_rng(seed).spawn(2)[1].exponential(size=len(rows)) / need[rows]
    rows = rows[keys.argsort()]
    firsts = np.unique(sample.codes[rows], return_index=True)[1]
    chosen = np.concatenate([rows[firsts], np.delete(rows, firsts)])[:count]
    return sample.take(chosen[sample.codes[chosen].argsort(kind="stable")])


class _Pursuit:
    """One pair's objective, c'Gc / 2 - r'c over its candidates, with those chosen so far eliminated."""

    def __init__(self, members: Indices, G: Floats, r: Floats) -> None:
        self.members, self._G, self._r, self._diagonal = members, G, r, G.diagonal().copy()
        self._floor = 1e-12 * self._diagonal
        self._factor, self._rank = np.empty(G.shape), 0

    def gains(self) -> Floats:
        gains: Floats = np.where(self._diagonal > self._floor, self._r**2 / np.maximum(self._diagonal, self._floor), 0)
        return gains

    def choose(self, candidate: int) -> None:
        at, done = int(self.members.searchsorted(candidate)), self._factor[: self._rank]
        if self._diagonal[at] > self._floor[at]:
            root = np.sqrt(self._diagonal[at])
            column = (np.concatenate([self._G[at, :at], self._G[at:, at]]) - done[:, at] @ done) / root
            self._r -= column * (self._r[at] / root)
            self._diagonal -= column**2
            self._factor[self._rank], self._rank = column, self._rank + 1


def choose_greedily(
    candidates: Batch, sample: Batch, pilot: Machine, count: int, params: Params, control: Control
) -> Batch:
    """The `count` candidates that best fit the sample, whose weights stand for all the rows. Each class has one."""
    pursuits, k = _pursuits(candidates, sample, pilot, params, control), pilot.n_classes
    gains, chosen = np.zeros((max(1, k - 1), len(candidates.rows))), np.zeros(len(candidates.rows), np.bool_)
    pairs, own_pairs = pairs_of(k) or [(0, 0)], pairs_by_class(max(2, k))
    lines = [
        np.where(candidates.codes[p.members] == i, max(0, j - 1), i) for p, (i, j) in zip(pursuits, pairs, strict=True)
    ]
    changed = np.arange(len(pairs))
    lacking = set(candidates.codes.tolist())
    for left in range(count, 0, -1):
        control.pulse()
        for pair in changed:
            gains[lines[pair], pursuits[pair].members] = pursuits[pair].gains()
        eligible = ~chosen if left > len(lacking) else np.isin(candidates.codes, list(lacking))
        best = int(np.where(eligible, gains.sum(axis=0), -1).argmax())
        lacking.discard(candidates.codes[best])
        chosen[best], changed = True, own_pairs[candidates.codes[best]]
        for pair in changed:
            pursuits[pair].choose(best)
    return candidates.take(chosen.nonzero()[0])


def _pursuits(candidates: Batch, sample: Batch, pilot: Machine, params: Params, control: Control) -> list[_Pursuit]:
    assert params.kernel is not None
    kernel, pairs = LandmarkKernel(params.kernel, candidates.X, np.float64), pairs_of(pilot.n_classes) or [(0, 0)]
    rows = kernel.rows(sample.X)
    scores = own_pair_scores(pilot, sample.X, sample.codes) if pilot.n_classes else np.empty((0, 0))
    parallel = control.n_jobs if len(pairs) >= control.n_jobs else 1
    part, found = control.part(None, 0, 0, n_jobs=control.n_jobs // parallel), {}

    def prepare(pair: int) -> None:
        first, second = pairs[pair]
        members, own = (((b.codes == first) | (b.codes == second)).nonzero()[0] for b in (candidates, sample))
        targets = sample.targets[own]
        if pilot.n_classes:
            signs = np.where(sample.codes[own] == first, 1, -1)
            margins = signs * scores[own, np.where(signs > 0, second - 1, first)]
            own, targets = own[margins < _NEAR], (signs * np.maximum(1, margins))[margins < _NEAR]
        size, weight = len(members), 2 * params.C * sample.weight[own]
        sums = kernel.moments(rows, own, members, weight, part, targets=targets)
        # The intercept, whose line follows the candidates', is eliminated first.
        ones = sums[size, :size] / np.sqrt(1 + sums[size, size])
        G = kernel.among(members, part)
        G[np.diag_indices(size)] += JITTER * (G.diagonal().mean() if size else 0) + 1e-300
        G += sums[:size, :size] - np.outer(ones, ones)
        r = sums[-1, :size] - ones * sums[-1, size] / np.sqrt(1 + sums[size, size])
        found[pair] = _Pursuit(members, G, r)

    threads.run(prepare, len(pairs), parallel)
    return [found[pair] for pair in range(len(pairs))]
