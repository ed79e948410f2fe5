"""Fit times against scikit-learn and scikit-learn-intelex: `python -m benchmarks.fit [CASE ...]`.

Every solver runs in a process of its own, after a warm-up fit. A peer is timed at the default `cache_size` and at
4,000 MB, and its better time counts. A run is stopped once it is slower than the best peer so far, and shown as `>`.
Each KKT gap is recomputed here in float64 from the model's public attributes.
"""

import math
import multiprocessing
import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.cases import CASES, Case, head
from benchmarks.timing import geometric_mean, print_table
from benchmarks.wide_cases import WIDE
from tests.svmcore.oracle import kkt_gap

REPEATS, REPEAT_SECONDS = 3, 6.0
_SHORTEST_LIMIT = 3.0


@dataclass(frozen=True)
class Timing:
    seconds: float
    model: Any = None  # None if it was stopped

    def __str__(self) -> str:
        return f"{'> ' if self.model is None else ''}{self.seconds:.3g}"


@dataclass(frozen=True)
class Fitted:
    """What the gap is computed from, so that the parent process need not import a peer."""

    support_: Any
    dual_coef_: Any
    n_support_: Any


def _child(pipe: Any, module: str, case: Case, data: Any, options: dict[str, Any]) -> None:
    warnings.simplefilter("ignore")
    estimator = getattr(import_module(module), case.estimator)
    estimator(**case.options, **options).fit(*head(data, 1700))
    times: list[float] = []
    pipe.send(None)
    while len(times) < REPEATS and sum(times) < REPEAT_SECONDS:
        start = time.perf_counter()
        model = estimator(**case.options, **options).fit(*data)
        times.append(time.perf_counter() - start)
        pipe.send(None)
    counts = np.bincount(np.unique(data[1], return_inverse=True)[1][model.support_])
    pipe.send(Timing(statistics.median(times), Fitted(np.array(model.support_), model.dual_coef_, counts)))


def timed(module: str, case: Case, data: Any, limit: float = math.inf, **options: Any) -> Timing:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_child, args=(theirs, module, case, data, options))
    process.start()
    theirs.close()
    try:
        ours.recv()
        if limit < math.inf and not ours.poll(limit):
            return Timing(limit)
        while (message := ours.recv()) is None:
            pass
        return message
    finally:
        process.kill()
        process.join()


def best(module: str, case: Case, data: Any, limit: float = math.inf) -> Timing:
    large = timed(module, case, data, limit, cache_size=4000)
    default = timed(module, case, data, min(limit, max(_SHORTEST_LIMIT, large.seconds)))
    return default if default.model is not None and default.seconds < large.seconds else large


def rows(cases: dict[str, Case], ratios: list[tuple[float, float]]) -> Iterator[list[object]]:
    for name, source in cases.items():
        X, y = source.load()
        case = Case(tuple, source.options, source.estimator)
        ours = timed("svmcore", case, (X, y))
        intelex = best("sklearnex.svm", case, (X, y)) if case.estimator != "OneClassSVM" else None
        stock = best("sklearn.svm", case, (X, y), max(_SHORTEST_LIMIT, intelex.seconds) if intelex else math.inf)
        single = intelex and best("sklearnex.svm", case, (X.astype(np.float32), y))
        peer = min(filter(None, (intelex, stock)), key=lambda timing: timing.seconds)
        ratios.append((peer.seconds / ours.seconds, (single or stock).seconds / ours.seconds))

        def cell(timing: Timing | None, X: Any = X, y: Any = y, case: Case = case) -> str:
            if timing is None or timing.model is None:
                return str(timing or "")
            return f"{timing} ({kkt_gap(case.estimator, case.options, timing.model, X, y):.1e})"

        shape = f"{X.shape[0]:,} x {X.shape[1]:,}"
        yield [name, shape, *map(cell, (ours, stock, intelex, single)), *(f"{ratio:.1f}x" for ratio in ratios[-1])]


def main() -> None:
    ratios: list[tuple[float, float]] = []
    solvers = ["svmcore", "scikit-learn", "intelex f64", "intelex f32"]
    header = ["Fit: seconds (KKT gap)", "Size", *solvers, "vs best f64", "vs f32"]
    print_table(header, rows({name: (CASES | WIDE)[name] for name in sys.argv[1:] or CASES}, ratios))
    for title, values in zip(("the best float64 peer", "intelex on float32"), zip(*ratios, strict=True), strict=True):
        print(f"Against {title}: {geometric_mean(values):.1f}x geometric mean, {min(values):.1f}x at least")


if __name__ == "__main__":
    main()
