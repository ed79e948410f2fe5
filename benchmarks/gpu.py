"""The GPU engine against the CPU path on every core of the same machine: `python -m benchmarks.gpu [CASE ...]`."""

import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.cases import CASES, Case, head, synthetic
from benchmarks.timing import median_seconds, print_table
from svmcore import SVC, resources

GPU_CASES = {
    "fashion-60k": CASES["fashion-60k"],
    "synthetic-1m": Case(lambda: synthetic(1_000_000, 50), {"C": 1, "gamma": 0.02}),
}


def rows(names: list[str]) -> Iterator[list[object]]:
    for name in names:
        case = GPU_CASES[name]
        X, y = case.load()
        fits, predictions, gaps = [], [], []
        for device in ("cpu", "cuda"):
            model = SVC(**case.options, device=device).fit(*head((X, y), 10_000))
            model.predict(X[:10_000])
            fits.append(median_seconds(partial(model.fit, X, y), budget=15))
            predictions.append(median_seconds(partial(model.predict, X), budget=15))
            gaps.append(f"{model.kkt_gap_:.1e}")
        size = f"{len(X):,} x {X.shape[1]}, {len(model.support_):,} support vectors"
        yield [f"{name}, fit", size, *fits, f"{fits[0] / fits[1]:.1f}x", ", ".join(gaps)]
        yield [f"{name}, predict all rows", "", *predictions, f"{predictions[0] / predictions[1]:.1f}x", ""]


if __name__ == "__main__":
    header = ["Seconds", "Size", f"CPU, {resources.cores()} cores", "GPU", "Ratio", "KKT gaps"]
    print_table(header, rows(sys.argv[1:] or list(GPU_CASES)))
