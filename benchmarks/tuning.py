"""`tune` against GridSearchCV on the same grid, and `probability=True` against `svm-train -b 1`.

    python -m benchmarks.tuning [tune] [probability] [DATA SET ...]

Every contender gets the same standardised rows and all cores, and ends with a model fitted on all training rows.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import svmcore
from benchmarks.timing import DATA, geometric_mean, median_seconds, print_table
from svmcore.splitting import Splitter

# Training rows, few enough for the peers to finish in seconds. Other sets run only when they are named.
TUNED = {"svmguide1": 3089, "cod_rna_scaled": 2500, "letter_libsvm": 1200}
CALIBRATED = {"svmguide1": 3089, "magic04": 8000, "letter_libsvm": 5000}
OTHER_ROWS = 3000
TEST_ROWS = 10_000


def split(name: str, rows: int) -> tuple[Any, Any, Any, Any]:
    if name == "svmguide1":
        (X, y), (Xt, yt) = (load_svmlight_file(DATA / file) for file in (name, name + ".t"))
        X, Xt = X.toarray(), Xt.toarray()
    else:
        stored = np.load(DATA / f"{name}.npz")
        order = np.random.default_rng(0).permutation(len(stored["y"]))[: rows + TEST_ROWS]
        (X, Xt), (y, yt) = (np.split(stored[part][order].astype(float), [rows]) for part in "Xy")
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), y.astype(int), scaler.transform(Xt), yt.astype(int)


def tuning_row(name: str, rows: int) -> list[Any]:
    X, y, Xt, yt = split(name, rows)
    ours = partial(svmcore.train, X, y, type="svc", scale=False, tune=True, validation=False)
    model = ours()
    seconds = median_seconds(ours)
    assert model.report.tuning is not None
    grid = [{option: [value] for option, value in one.parameters.items()} for one in model.report.tuning.grid]
    folds = Splitter().folds(len(y), np.unique(y, return_inverse=True)[1], 0)
    search = GridSearchCV(SVC(), grid, cv=folds, n_jobs=-1)
    theirs = median_seconds(partial(search.fit, X, y), repeats=1)
    scores = 100 * model.evaluate(Xt, yt).accuracy, 100 * search.score(Xt, yt)
    return [name, f"{len(y):,}", len(grid), seconds, theirs, theirs / seconds, *(f"{score:.2f}" for score in scores)]


def probability_row(name: str, rows: int) -> list[Any]:
    """Both read the same LIBSVM file and write a model file."""
    X, y, Xt, yt = split(name, rows)
    C, gamma = 8, 2 / X.shape[1]
    with tempfile.TemporaryDirectory() as folder:
        train, test, saved, answers = (str(Path(folder, file)) for file in ("train", "test", "model", "answers"))
        dump_svmlight_file(X, y, train, zero_based=False)
        dump_svmlight_file(Xt, yt, test, zero_based=False)

        def ours() -> None:
            options = {"C": C, "gamma": gamma, "scale": False, "validation": False}
            svmcore.train(train, type="svc", probability=True, **options).save(saved)

        ours()
        seconds, our_loss = median_seconds(ours), svmcore.load(saved).evaluate(test).log_loss
        command = ["svm-train", "-q", "-b", "1", "-m", "2000", "-c", str(C), "-g", str(gamma), train, saved]
        theirs = median_seconds(partial(subprocess.run, command, check=True), budget=3)
        subprocess.run(["svm-predict", "-q", "-b", "1", test, saved, answers], check=True)
        labels = np.array(Path(answers).read_text().partition("\n")[0].split()[1:], int)
        p = np.loadtxt(answers, skiprows=1)[:, 1:][:, labels.argsort()]
    their_loss = log_loss(yt, p / p.sum(axis=1, keepdims=True))
    return [name, f"{len(y):,}", seconds, theirs, theirs / seconds, f"{our_loss:.4f}", f"{their_loss:.4f}"]


def table(header: list[str], row: Callable[[str, int], list[Any]], sets: dict[str, int], names: list[str]) -> None:
    def rows() -> Iterator[list[Any]]:
        ratios, at = [], header.index("Ratio")
        for name in names or sets:
            yield (cells := row(name, sets.get(name, OTHER_ROWS)))
            ratios.append(cells[at])
        yield ["geometric mean", *[None] * (at - 1), geometric_mean(ratios), *[None] * (len(header) - at - 1)]

    print_table(header, rows())


def main(arguments: list[str]) -> None:
    kinds = [kind for kind in ("tune", "probability") if kind in arguments] or ["tune", "probability"]
    names = [name for name in arguments if name not in kinds]
    if "tune" in kinds:
        # GridSearchCV's processes start, and import scikit-learn, before its clock does.
        GridSearchCV(SVC(), {"C": list(range(1, 40))}, cv=2, n_jobs=-1).fit(np.eye(4), [0, 1, 0, 1])
        header = ["Data", "Rows", "Candidates", "tune, s", "GridSearchCV, s", "Ratio", "Test %, ours", "Test %, theirs"]
        table(header, tuning_row, TUNED, names)
    if "probability" in kinds and shutil.which("svm-train") is None:
        print("probability=True was not timed: svm-train is not installed (Debian: libsvm-tools)")
    elif "probability" in kinds:
        header = ["Data", "Rows", "probability=True, s", "svm-train -b 1, s", "Ratio", "Log-loss, ours", "theirs"]
        table(header, probability_row, CALIBRATED, names)


if __name__ == "__main__":
    main(sys.argv[1:])
