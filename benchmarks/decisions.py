"""Explanations against shap.KernelExplainer; the coverage of intervals; and whether thresholds hold on new rows.

python -m benchmarks.decisions [explanations] [intervals] [thresholds] [dependent]
"""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_iris

import svmcore
from benchmarks.honesty import SETS
from benchmarks.tables import FURTHER, HELD_OUT, MAIN, Table, from_r
from benchmarks.timing import median_seconds, print_table
from svmcore.arrays import as_dense

# The intervals' constants were set before they were run on these.
UNSEEN = {
    "Boston": FURTHER["Boston"],
    "car_prices": FURTHER["car_prices"],
    "HousePrices": Table(from_r("AER", "HousePrices"), "price", "svr"),
    "CollegeDistance": Table(from_r("AER", "CollegeDistance"), "score", "svr"),
}
TABLES = MAIN | FURTHER | HELD_OUT | UNSEEN | {"iris": Table(partial(load_iris, return_X_y=True), "y")}
EXPLAINED = [
    ("iris", {}),
    ("concrete", {}),
    ("magic04", {}),
    ("housing", {}),
    ("Telco", {}),
    ("Telco", {"kernel": "rbf"}),
    ("spam", {}),
    ("magic04", {"kernel": "poly"}),
    ("magic04", {"kernel": "sigmoid"}),
]
REGRESSIONS = ["housing", "cpusmall", "concrete", "bikeshare", "wine", "ames", "CPS1988", *list(HELD_OUT)[-4:]]
REGRESSIONS += UNSEEN
# Each with a precision that its model can reach.
PRECISIONS = {"magic04": 0.9, "adult": 0.8, "Telco": 0.65, "mlc_churn": 0.9, "bank": 0.5, "spam": 0.95, "cells": 0.75}
# Those of the benchmark of honest scores, whose new rows are of other groups or later days.
DEPENDENT = SETS["grouped"] | SETS["in time"]
DEPENDENT_REGRESSIONS = ["machines", "households", "bikeshare", "air", "demand"]
DEPENDENT_CLASSES = ["patient_id", "ratings", "fraud"]
BATCH, SPLITS, FEWEST_SPLITS, THRESHOLD_ROWS = 200, 10, 5, 1500


def trained(name: str, X: Any, y: Any, **options: Any) -> svmcore.Model:
    """The new rows are drawn at random, so the held-out ones must be too."""
    return svmcore.train(X, y, type=TABLES[name].type, split="random", **options)


def shap_seconds(model: svmcore.Model, X: Any, new: Any, background: int) -> float:
    """For one row, at shap's default number of samples. It calls our own compiled scoring, on rows encoded already.

    Its cells are row numbers, so that a column of several outputs is one player, as it is for us.
    """
    import shap

    encoded = np.vstack([as_dense(model.encoder.encode(part).X) for part in (X[:background], new[:1])])
    owners = np.unique(model.encoder.owners, return_inverse=True)[1]

    def score(cells: Any) -> Any:
        scores = model.machine.decision(encoded[cells.astype(int)[:, owners], np.arange(len(owners))], "ovo")
        return scores.reshape(len(cells), -1)[:, 0]

    cells = np.arange(len(encoded), dtype=float)[:, None].repeat(owners.max() + 1, axis=1)
    explainer = shap.KernelExplainer(score, cells[:-1])
    return median_seconds(partial(explainer.shap_values, cells[-1:], silent=True, l1_reg=False), 5, 0.5)


def explanations() -> None:
    def measure(name: str, options: dict[str, Any]) -> list[object]:
        X, y, new, _ = TABLES[name].split(0)
        model = trained(name, X, y, validation=False, **options)
        rows = new[:BATCH].to_dict("records") if hasattr(new, "columns") else new[:BATCH].tolist()
        first = median_seconds(partial(svmcore.Model.from_bytes(model.to_bytes()).explain, rows[:1]), 1)
        method = model.explain(rows).method
        one = median_seconds(partial(model.explain, rows[:1]), 21)
        each = median_seconds(partial(model.explain, rows), 3, 0.5) / len(rows)
        few, many = (shap_seconds(model, X, new, background) for background in (10, 100))
        shape = [model.machine.kernel.factors[0].name, method, len(model.encoder.used), model.report.support_vectors]
        return [name, *shape, 1e3 * first, 1e3 * one, 1e3 * each, 1e3 * many, many / one, many / each, few / each]

    svmcore.warm_up()
    header = ["Table", "kernel", "method", "columns", "vectors", "first call, ms", "one row, ms", "in a batch, ms"]
    header += ["shap, ms", "ratio, one row", "ratio, batch", "batch, against 10 background rows"]
    print_table(header, (measure(*case) for case in EXPLAINED))


def interval_runs(name: str) -> Iterator[list[float]]:
    """Small tables have few new rows, so they are split more often."""
    seen = 0
    for seed in range(SPLITS):
        X, y, new, truth = TABLES[name].split(seed)
        model = trained(name, X, y)
        predicted, (low, high) = model.predict(new), model.predict_interval(new, 0.9).T
        covered = (low <= truth) & (truth <= high)
        fifths = [covered[rows].mean() for rows in np.array_split(np.argsort(predicted), 5)]
        yield [len(y), covered.mean(), np.divide(*np.quantile(high - low, [0.9, 0.1])), *fifths]
        if (seen := seen + len(truth)) >= 5000 and seed + 1 >= FEWEST_SPLITS:
            return


def intervals() -> None:
    def measure(name: str) -> list[object]:
        runs = np.array(list(interval_runs(name)))
        rows, covered, widths, *fifths = runs.mean(axis=0).tolist()
        ends = f"{runs[:, 1].min():.1%} to {runs[:, 1].max():.1%}"
        worst = f"{min(fifths):.1%} ({runs[:, 3:].min():.1%})"
        return [name, f"{rows:,.0f}", len(runs), f"{covered:.1%}", ends, worst, widths]

    header = ["Table", "rows", "splits", "covered", "over the splits", "worst fifth (in any split)", "wide over narrow"]
    print_table(header, map(measure, REGRESSIONS))


def thresholds() -> None:
    def measure(name: str) -> list[object]:
        cells: list[object] = [name]
        for aim, target in (("recall", 0.8), ("precision", PRECISIONS[name])):
            found = []
            for seed in range(SPLITS // 2):
                X, y, new, truth = TABLES[name].split(seed, THRESHOLD_ROWS)
                try:
                    found.append(getattr(trained(name, X, y, threshold=f"{aim}>={target}").evaluate(new, truth), aim))
                except svmcore.InputError as error:
                    assert "cannot be promised" in str(error), error
            reached = f"{np.mean(found):.3f} ({min(found):.3f})" if found else "refused"
            cells += [target, reached, f"{sum(value >= target for value in found)} of {len(found)}"]
        return cells

    columns = [f"{aim}{part}" for aim in ("recall", "precision") for part in (" asked", ", mean (least)", " met")]
    print_table(["Table", *columns], map(measure, PRECISIONS))


def dependent() -> None:
    def reached(name: str, seed: int) -> float:
        old, new = DEPENDENT[name](np.random.default_rng(seed))
        if name in DEPENDENT_CLASSES:
            return svmcore.train(old, target="y", threshold="recall>=0.8").evaluate(new).recall
        low, high = svmcore.train(old, target="y", type="svr").predict_interval(new.drop(columns="y"), 0.9).T
        return new["y"].between(low, high).mean()

    def measure(name: str) -> list[object]:
        found = [reached(name, 100 + seed) for seed in range(SPLITS)]
        asked = "recall of 80%" if name in DEPENDENT_CLASSES else "coverage of 90%"
        return [name, asked, f"{np.mean(found):.1%}", f"{min(found):.1%} to {max(found):.1%}"]

    print_table(["Data", "asked", "mean", "over the draws"], map(measure, DEPENDENT_REGRESSIONS + DEPENDENT_CLASSES))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in (explanations, intervals, thresholds, dependent):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
