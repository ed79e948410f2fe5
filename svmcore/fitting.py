"""From rows and parameters to a `Machine`: distinct rows, one problem for each pair of classes, and their assembly."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmcore import calibration, resources, threads
from svmcore.arrays import Floats, Indices, Matrix, canonical
from svmcore.assembly import Solved, assemble
from svmcore.control import Control
from svmcore.distinct import Distinct
from svmcore.errors import InputError
from svmcore.formulations import Fit
from svmcore.kernels import Kernel
from svmcore.machine import Machine
from svmcore.multiclass import pairs_of
from svmcore.pairs import calibrate, nu_limit, solve_pair
from svmcore.params import CLASSIFIERS, Params, check_weights
from svmcore.solver.cache import WORTH_CACHING, CachedGram
from svmcore.solver.gram import Gram, StoredGram, TiledGram
from svmcore.solver.linear import LinearGram

CACHE_SHARE = 0.25  # of the machine's or container's memory, unless `cache_size` is given


def fit(
    X: Matrix,
    y: Any,
    params: Params,
    weight: Floats | None = None,
    control: Control | None = None,
    labels: Sequence[Any] | None = None,
) -> Machine:
    """Fit once. `y` holds class codes from 0, regression targets, or is None; `labels` names the classes in messages."""
    return Fitter(X, y, labels, remember=False).fit(params, weight, control)


@dataclass
class _Pair:
    """The distinct rows of one problem, and what its last fit left for the next."""

    classes: tuple[int, int] | None
    rows: Indices
    targets: Floats
    start: Floats | None = None
    cache: CachedGram | None = None


class Fitter:
    """Fits the same rows again and again, as a search does. A fold is zero weight on the rows that it leaves out.

    Each fit starts from the solution before it, and reuses its kernel values while the kernel stays the same.
    """

    def __init__(self, X: Matrix, y: Any, labels: Sequence[Any] | None = None, remember: bool = True) -> None:
        self._X, self._y, self._labels, self._remember = (
            canonical(X),
            y if y is None else np.asarray(y),
            labels,
            remember,
        )
        self._gram: Gram | None = None
        self._key: tuple[Kernel | None, str, str] | None = None
        self._distinct: Distinct | None = None
        self._pairs: list[_Pair] = []

    def fit(self, params: Params, weight: Floats | None = None, control: Control | None = None) -> Machine:
        control = (control or Control()).part(None, 0, 1)
        weight = check_weights(weight, self._X.shape[0])
        gram, distinct = self._prepare(params)
        counts = weights = np.bincount(distinct.of_row, weight)
        codes = None
        if params.type in CLASSIFIERS:
            codes = self._y[distinct.first]
            if params.class_weight is not None:
                weights = counts * np.take(params.class_weight, codes)
            self._check_classes(params, codes, weight, weights)

        pairs, solved, finished = self._pairs, {}, itertools.count(1)
        side_by_side = len(pairs) >= 2 * control.n_jobs > 2
        budget = control.memory_share * (
            params.cache_size * 2**20 if params.cache_size else CACHE_SHARE * resources.memory_bytes()
        )
        budget /= len(pairs) if self._remember else control.n_jobs if side_by_side else 1

        def work(number: int) -> None:
            # Pairs that run side by side report only their ends, so that progress never steps back.
            span = (0.0, 0.0) if side_by_side else (number / len(pairs), (number + 1) / len(pairs))
            part = control.part(None, *span, n_jobs=1 if side_by_side else None)
            solved[number] = self._solve(pairs[number], params, gram, counts, weights, budget, part)
            control.report(next(finished) / len(pairs))

        threads.run(work, len(pairs), control.n_jobs if side_by_side else 1, control.abort)
        centre = gram.layout.centre if isinstance(gram, LinearGram) else None
        return assemble(params, self._X, weight, distinct, codes, [solved[n] for n in range(len(pairs))], centre)

    def _prepare(self, params: Params) -> tuple[Gram, Distinct]:
        X, y, kernel = self._X, self._y, params.kernel
        key = (kernel, params.type, params.device)
        if self._distinct is None:
            everyone = np.arange(X.shape[0])
            self._distinct = Distinct(everyone, everyone) if kernel is None else Distinct.of(X, y)
        first = self._distinct.first
        if self._gram is None or key != self._key:
            self._key, self._gram = key, _gram_of(X, params).subset(first)
            if params.type in CLASSIFIERS:
                codes = y[first]
                count = max(int(codes.max()) + 1, len(params.class_weight or ()), len(self._labels or ()))
                members = [(codes == code).nonzero()[0] for code in range(count)]
                self._pairs = []
                for classes in pairs_of(count):
                    rows = np.sort(np.concatenate([members[code] for code in classes]))
                    self._pairs.append(_Pair(classes, rows, np.where(codes[rows] == classes[0], 1.0, -1.0)))
            else:
                targets = np.zeros(len(first)) if y is None else y[first].astype(np.float64)
                self._pairs = [_Pair(None, np.arange(len(first)), targets)]
        return self._gram, self._distinct

    def _solve(
        self, pair: _Pair, params: Params, gram: Gram, counts: Floats, weights: Floats, budget: float, control: Control
    ) -> Solved:
        used = weights[pair.rows].nonzero()[0]
        rows, targets = pair.rows[used], pair.targets[used]
        if pair.classes is not None and abs(targets.sum()) == len(targets):
            return Solved.walkover(pair.classes, float(np.sign(targets.sum())))
        part = gram.subset(rows)
        if type(gram) is TiledGram and gram.cost >= WORTH_CACHING and len(rows) > gram.block_size:
            if self._remember and 2 * len(rows) > len(pair.rows):
                pair.cache = pair.cache or CachedGram(gram.subset(pair.rows), budget)
                part = pair.cache.subset(used)
            else:
                part = CachedGram(gram.subset(rows), budget)
        name = "" if pair.classes is None else f" between classes {self._names(pair.classes)}"
        guess = None if pair.start is None else pair.start[used]
        share = 0.4 if params.probability else 1.0
        fit: Fit = solve_pair(params, part, targets, weights[rows], guess, control.part(None, 0, share), name)
        if self._remember:
            pair.start = np.zeros(len(pair.rows))
            pair.start[used] = fit.start
        platt = None
        if params.probability:
            platt = calibrate(
                params, part, targets, counts[rows], weights[rows], fit, control.part(None, share, 1), name
            )
        return Solved.of(pair.classes, rows, fit, platt)

    def _check_classes(self, params: Params, codes: Indices, weight: Floats, weights: Floats) -> None:
        totals = np.bincount(codes, weights)
        present = totals.nonzero()[0].tolist()
        if len(present) < 2:
            only = f"1 class, {self._names(present)}" if present else "no class"
            raise InputError(f"the rows with a positive weight hold {only}: a classifier needs two classes or more")
        if params.probability:
            rows = np.bincount(self._y, np.maximum(weight, weight > 0))
            for code in present:
                if rows[code] < calibration.MIN_ROWS:
                    raise InputError(
                        f"probability=True: class {self._names([code])} has too few rows to calibrate ({rows[code]:g}): "
                        f"give each class at least {calibration.MIN_ROWS}, or leave probability off"
                    )
        if params.type == "nu_svc":
            order = sorted(present, key=lambda code: totals[code])
            worst = sorted([order[0], order[-1]])
            limit = nu_limit(np.array([1.0, -1.0]), totals[worst])
            if params.nu > limit * (1 + 1e-12):
                sizes = " and ".join(f"{totals[code]:g}" for code in worst)
                shown = np.format_float_positional(limit * (1 + 1e-12) // 1e-6 * 1e-6, 6, trim="-")
                raise InputError(
                    f"nu={params.nu} is infeasible for classes {self._names(worst)} ({sizes} rows): use nu <= {shown}"
                )

    def _names(self, codes: Sequence[int]) -> str:
        labels = [code if self._labels is None else self._labels[code] for code in codes]
        return " and ".join(f'"{label}"' if isinstance(label, str) else str(label) for label in labels)


def _gram_of(X: Matrix, params: Params) -> Gram:
    kernel = params.kernel
    if kernel is None:
        return StoredGram(X)
    # Moving the origin changes nothing but a linear model's intercept, except that one-class measures from the origin.
    if kernel.is_linear:
        return LinearGram(X, kernel, centred=params.type != "one_class")
    return TiledGram(X, kernel, centred=kernel.is_shift_invariant)
