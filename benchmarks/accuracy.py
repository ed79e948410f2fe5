"""Test error and time of `train()` at its defaults and with `tune`, beside CatBoost and LightGBM at theirs.

    python -m benchmarks.accuracy [--splits N] [--only TABLE,...] [PART ...]

The parts are main, further and held-out (the errors on those tables), time, noise, small and other. tables.py
says where the tables come from. The first run spends about ten minutes on CatBoost, whose errors are then kept.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

import numpy as np

import svmcore
from benchmarks.boosting import Result, boosted, remembered
from benchmarks.tables import FURTHER, HELD_OUT, MAIN, OTHER, Table
from benchmarks.timing import geometric_mean, print_table

Tables = dict[str, Table]
OURS: dict[str, dict[str, Any]] = {"kernel=rbf": {"kernel": "rbf"}, "default": {}, "tune": {"tune": True}}
NOISE_COLUMNS, SMALL_ROWS = 20, 100


def ours(svm_type: str, split: tuple[Any, ...], **options: Any) -> Result:
    X, y, X_test, y_test = split
    started = time.perf_counter()
    model = svmcore.train(X, y, type=svm_type, validation=False, **options)
    seconds = time.perf_counter() - started
    with warnings.catch_warnings(action="ignore"):  # of test rows with new levels
        if model.classes is None or len(model.classes) > 2:
            return Result.of(svm_type, y_test, model.predict(X_test), None, seconds)
        scores = model.decision_function(X_test)
    return Result.of(svm_type, y_test, np.take(model.classes, scores > 0), scores, seconds)


def errors(tables: Tables, splits: int) -> None:
    ratios: dict[str, list[float]] = {name: [] for name in ("LightGBM", *OURS)}
    behind: dict[str, list[float]] = {name: [] for name in ratios}

    def rows() -> Iterator[list[object]]:
        for name, table in tables.items():
            found: dict[str, list[Result]] = {who: [] for who in ("CatBoost", *ratios)}
            for seed in range(splits):
                split = table.split(seed)
                for peer in ("CatBoost", "LightGBM"):
                    found[peer].append(remembered(peer.lower(), f"{name}-{seed}", table.type, split))
                for who, options in OURS.items():
                    found[who].append(ours(table.type, split, **options))
            error = {who: fmean(one.error for one in own) for who, own in found.items()}
            auc = {who: fmean(one.auc or 0 for one in own) for who, own in found.items()}
            for who in ratios:
                ratios[who].append(error[who] / error["CatBoost"])
                behind[who] += [auc["CatBoost"] - auc[who]] if auc[who] else []
            yield [name, error["CatBoost"], *(f"{own[-1]:.3f}" for own in ratios.values())]
        yield ["Geometric mean", None, *(f"{geometric_mean(own):.3f}" for own in ratios.values())]
        yield ["Worst table", None, *(f"{max(own):.3f}" for own in ratios.values())]
        yield ["Mean AUC behind", None, *(f"{fmean(own):.4f}" if own else None for own in behind.values())]

    print_table(["Error over CatBoost's", "CatBoost's error", *ratios], rows())


def times(tables: Tables, _: int) -> None:
    def measure(table: Table) -> list[float]:
        split = table.split(0)
        theirs = [boosted(peer, table.type, split).seconds for peer in ("catboost", "lightgbm")]
        default, tuned = (ours(table.type, split, tune=tune).seconds for tune in (False, True))
        return [*theirs, default, tuned, theirs[0] / default, theirs[0] / tuned]

    _report(["Seconds", "CatBoost", "LightGBM", "default", "tune", "default, times faster", "tune"], tables, measure)


def noise(tables: Tables, splits: int) -> None:
    def measure(table: Table) -> list[float]:
        found = np.zeros((2, 2))
        for seed in range(splits):
            (X, y, X_test, y_test), random = table.split(seed), np.random.default_rng(seed)
            for row, count in enumerate((0, NOISE_COLUMNS)):
                train, test = (
                    rows.assign(**{f"noise{j}": random.normal(size=len(rows)) for j in range(count)})
                    for rows in (X, X_test)
                )
                split = train, y, test, y_test
                found[row] += boosted("lightgbm", table.type, split).error, ours(table.type, split).error
        return list(found[1] / found[0])

    _report([f"Error with {NOISE_COLUMNS} columns of noise, over that without", "LightGBM", "default"], tables, measure)


def small(tables: Tables, splits: int) -> None:
    title = f"Error from {SMALL_ROWS} rows"
    _against_rbf(title, tables, lambda table: [table.split(seed, SMALL_ROWS) for seed in range(splits)])


def other(tables: Tables, splits: int) -> None:
    _against_rbf("Error on other kinds of data", tables, lambda table: [table.split(seed) for seed in range(splits)])


def _against_rbf(title: str, tables: Tables, splits_of: Callable[[Table], list[Any]]) -> None:
    def measure(table: Table) -> list[float]:
        splits = splits_of(table)
        plain, auto = (fmean(ours(table.type, one, kernel=name).error for one in splits) for name in ("rbf", "auto"))
        return [plain, auto, auto / plain]

    _report([title, "kernel=rbf", "default", "ratio"], tables, measure)


def _report(header: list[str], tables: Tables, measure: Callable[[Table], list[float]]) -> None:
    def rows() -> Iterator[list[object]]:
        found = []
        for name, table in tables.items():
            found.append(measure(table))
            yield [name, *found[-1]]
        yield ["Geometric mean", *map(geometric_mean, zip(*found, strict=True))]

    print_table(header, rows())


PARTS = {
    "main": (errors, MAIN),
    "further": (errors, FURTHER),
    "held-out": (errors, HELD_OUT),
    "time": (times, MAIN | HELD_OUT),
    "noise": (noise, MAIN | HELD_OUT),
    "small": (small, MAIN | HELD_OUT),
    "other": (other, OTHER),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--splits", type=int, default=2)
    parser.add_argument("--only", type=lambda names: names.split(","), help="the tables to run")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"{', '.join(unknown)} is no part: use {', '.join(PARTS)}")
    svmcore.warm_up()
    for part in arguments.parts or PARTS:
        run, tables = PARTS[part]
        if chosen := {name: table for name, table in tables.items() if name in (arguments.only or tables)}:
            run(chosen, arguments.splits)


if __name__ == "__main__":
    main()
