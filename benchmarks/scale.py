"""Many rows and many columns: `python -m benchmarks.scale [PART ...]`.

The parts are flights, noisy, nystroem, tenth, wide, tables, unseen and predictions.
Each time is of one run after a warm-up, except those of predictions and of the exact fits, which are medians.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import sklearn.svm
import sklearnex.svm
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import svmcore
from benchmarks import predict
from benchmarks.cases import CASES, Case, head
from benchmarks.tables import FURTHER, HELD_OUT, MAIN
from benchmarks.timing import DATA, geometric_mean, median_seconds, print_table
from benchmarks.wide_cases import WIDE
from svmcore.readers import read_table

Rows = Iterator[list[object]]
COLUMNS, GAMMA = 20, 0.02


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def noisy_rows(rows: int, seed: int = 0) -> Any:
    """Labels drawn from odds that are a sum of waves, each along a mixture of three columns."""
    shape, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    waves = np.stack([shape.permutation(np.r_[shape.normal(size=3), np.zeros(COLUMNS - 3)]) for _ in range(8)], 1)
    X = random.normal(size=(rows, COLUMNS))
    odds = np.sin(0.6 * np.einsum("ij,jk->ik", X, waves) + shape.uniform(0, 6, 8)).sum(axis=1)
    return X, (odds - np.median(odds) + random.logistic(size=rows) > 0) * 1


def _beside_lightgbm(X: Any, y: Any, held: int) -> Rows:
    import lightgbm

    train, test = slice(-held), slice(-held, None)
    svmcore.train(X[:3000], y[:3000], validation=False)
    ours, seconds = timed(lambda: svmcore.train(X[train], y[train], validation=False))
    theirs, peer_seconds = timed(lambda: lightgbm.LGBMClassifier(verbose=-1).fit(X[train], y[train]))
    vectors = f"svmcore, {ours.report.support_vectors:,} vectors"
    yield [vectors, seconds, f"{roc_auc_score(y[test], ours.decision_function(X[test])):.4f}", seconds / peer_seconds]
    yield ["LightGBM", peer_seconds, f"{roc_auc_score(y[test], theirs.predict_proba(X[test])[:, 1]):.4f}", 1]


def _flights() -> Any:
    table = pq.read_table(DATA / "flights.parquet").to_pandas().astype({"carrier": "category", "origin": "category"})
    return table, (table.pop("late") == "yes").to_numpy() * 1


def flights() -> Rows:
    yield ["flights.parquet, defaults, no validation", "Seconds", "AUC on the last 30,000", "Time over LightGBM's"]
    yield from _beside_lightgbm(*_flights(), 30_000)


def noisy() -> Rows:
    yield ["2,000,000 noisy rows, defaults, no validation", "Seconds", "AUC", "Time over LightGBM's"]
    yield from _beside_lightgbm(*noisy_rows(2_100_000), 100_000)


def _beside_nystroem(X: Any, y: Any, held: int, kernel: str, gamma: float, C: float) -> list[object]:
    ours = svmcore.SVC(kernel=kernel, gamma=gamma, C=C, max_vectors=1000)
    peer = make_pipeline(Nystroem(kernel, gamma=gamma, n_components=1000, random_state=0), LinearSVC(C=C))
    models, seconds = zip(*(timed(partial(model.fit, X[:-held], y[:-held])) for model in (ours, peer)), strict=True)
    scores = [f"{roc_auc_score(y[-held:], model.decision_function(X[-held:])):.4f}" for model in models]
    return [*seconds, f"{seconds[1] / seconds[0]:.1f}x", *scores]


def nystroem() -> Rows:
    """On flights, both get the features, kernel and C that the defaults learn. The peer needs 8 GB for them."""
    yield ["1,000 landmarks", "svmcore, s", "Nystroem + LinearSVC, s", "Ratio", "Our AUC", "Theirs"]
    yield ["50,000 noisy rows", *_beside_nystroem(*noisy_rows(80_000), 30_000, "rbf", GAMMA, 1)]
    table, late = _flights()
    model = svmcore.train(table[:-30_000], late[:-30_000], validation=False, max_vectors=100)
    X, learnt = model.encoder.encode(read_table(table)).X, model.report.parameters
    yield ["flights.parquet", *_beside_nystroem(X, late, 30_000, learnt.kernel.split("(")[0], learnt.gamma, learnt.C)]


def tenth() -> Rows:
    yield ["A tenth of the vectors", "Exact vectors", "Exact score", "Score", "Predicts faster"]
    for name in ("cod-rna", "magic04", "a9a", "cadata", "covtype"):
        case = CASES[name]
        X, y = head(case.load(), 25_000)
        kind, cut = getattr(svmcore, case.estimator), len(y) * 4 // 5
        exact = kind(**case.options).fit(X[:cut], y[:cut])
        small = kind(**case.options, max_vectors=len(exact.support_) // 10).fit(X[:cut], y[:cut])
        scores = [f"{model.score(X[cut:], y[cut:]):.4f}" for model in (exact, small)]
        seconds = [median_seconds(partial(model.predict, X[cut:]), 5) for model in (exact, small)]
        yield [name, len(exact.support_), *scores, f"{seconds[0] / seconds[1]:.1f}x"]


def _exact_fits(title: str, cases: dict[str, Case], peers: dict[str, Any]) -> Rows:
    """The first of the three fits is given apart, since it pays most for fresh memory."""
    yield [title, "Size", "svmcore, s", *(f"{name}, s" for name in peers), "vs best", "First fits"]
    ratios = []
    for name, case in cases.items():
        X, y = case.load()
        runs = []
        for module, options in ((svmcore, {}), *((peer, {"cache_size": 4000}) for peer in peers.values())):
            model = getattr(module, case.estimator)(**case.options, **options)
            model.fit(X[:300], y[:300])
            runs.append([timed(partial(model.fit, X, y))[1] for _ in range(3)])
        seconds, first = np.median(runs, axis=1).tolist(), [run[0] for run in runs]
        ratios.append([min(times[1:]) / times[0] for times in (seconds, first)])
        yield [name, f"{X.shape[0]:,} x {X.shape[1]:,}", *seconds, *(f"{ratio:.1f}x" for ratio in ratios[-1])]
    means = (f"{geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True))
    yield ["geometric mean", *[None] * (2 + len(peers)), *means]


def wide() -> Rows:
    """scikit-learn takes minutes on these. `python -m benchmarks.fit unit-512` and so on time it too."""
    return _exact_fits("Exact fits on wide data", WIDE, {"intelex": sklearnex.svm})


def _untuned(names: str) -> dict[str, Case]:
    """Tables, one-hot and standardised, at the default options."""
    tables = {name: (MAIN | FURTHER | HELD_OUT)[name] for name in names.split()}
    return {name: Case(table.standardised, {}, table.type.upper()) for name, table in tables.items()}


def tables() -> Rows:
    cases = _untuned("Telco bank spam Satellite ames CPS1988 cells lending_club hpc_data diamonds")
    return _exact_fits("Exact fits on ten more tables", cases, {"scikit-learn": sklearn.svm, "intelex": sklearnex.svm})


def unseen() -> Rows:
    """None of the solver's constants was chosen on these."""
    cases = _untuned("adult mlc_churn credit_data housing bikeshare wine attrition Vehicle HealthInsurance NMES1988")
    return _exact_fits("Exact fits on unseen tables", cases, {"scikit-learn": sklearn.svm, "intelex": sklearnex.svm})


def predictions() -> Rows:
    yield predict.HEADER
    ratios: list[float] = []
    yield from predict.rows(_untuned("Telco cells lending_club hpc_data diamonds"), ratios)
    yield ["geometric mean", *[None] * 6, f"{geometric_mean(ratios):.1f}x"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    svmcore.warm_up()
    parts = {part.__name__: part for part in (flights, noisy, nystroem, tenth, wide, tables, unseen, predictions)}
    for chosen in sys.argv[1:] or parts:
        rows = parts[chosen]()
        print_table([str(title) for title in next(rows)], rows)
