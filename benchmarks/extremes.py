"""The ends of the range: `python -m benchmarks.extremes [small] [linear] [awkward] [memory] [tiles] [compile]`."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.svm
from sklearn.datasets import make_blobs
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import svmcore
from benchmarks.cases import CASES, head, npz, synthetic
from benchmarks.timing import median_seconds, print_table
from svmcore.control import Control
from svmcore.kernels import rbf
from svmcore.solver.gram import TiledGram

Rows = Iterator[list[object]]


def small() -> Rows:
    import sklearnex.svm

    yield ["Small fits: milliseconds", "Rows", "svmcore", "scikit-learn", "intelex", "vs best"]
    sets = {
        "magic04 (binary)": ("SVC", npz("magic04", scale)),
        "usps (10 classes)": ("SVC", npz("usps")),
        "letter (26 classes)": ("SVC", CASES["letter"].load()),
        "cpusmall (regression)": ("SVR", CASES["cpusmall"].load()),
    }
    for name, (kind, (X, y)) in sets.items():
        for rows in (100, 500, 2000):
            data = head((X, y.astype(int) if kind == "SVC" else y), rows)
            fits = [partial(getattr(module, kind)().fit, *data) for module in (svmcore, sklearn.svm, sklearnex.svm)]
            times = [1e3 * median_seconds(fit, repeats=21, budget=1.0) for fit in fits if fit()]
            yield [name, rows, *times, f"{min(times[1:]) / times[0]:.1f}x"]


def _hinge_objective(model: Any, X: Any, positive: Any) -> float:
    w = model.coef_.toarray()[0] if hasattr(model.coef_, "toarray") else model.coef_[0]
    return float(w @ w / 2 + np.maximum(0, 1 - np.where(positive, 1, -1) * (X @ w + model.intercept_[0])).sum())


def linear() -> Rows:
    """LinearSVC solves one against the rest, so with 20 classes the two have no objective in common."""
    yield ["Linear fits: seconds", "svmcore", "LinearSVC", "Ratio", "Our objective", "LinearSVC's"]
    news, labels = CASES["news20"].load()
    for name, (X, y) in {
        "1,000,000 x 50": synthetic(1_000_000, 50),
        "news20, 20 classes": (news, labels),
        "news20, even against odd classes": (news, labels % 2),
    }.items():
        models = svmcore.SVC(kernel="linear", tol=1e-4), sklearn.svm.LinearSVC(loss="hinge", tol=1e-4)
        times = [median_seconds(partial(model.fit, X, y), budget=8) for model in models]
        objectives = [f"{_hinge_objective(model, X, y == 1):,.2f}" if len(set(y)) == 2 else "" for model in models]
        yield [name, *times, f"{times[1] / times[0]:.1f}x", *objectives]


def awkward() -> Rows:
    """With a very small nu, scikit-learn stops at a gap far wider than the margin, which its accuracy shows."""
    yield ["Awkward fits: seconds", "svmcore", "scikit-learn", "Ratio", "Our training accuracy", "Its accuracy"]
    magic, linear = head(npz("magic04", scale), 3000), {"kernel": "linear"}
    for name, kind, (X, y), options in (
        ("linear, 6,000 x 20, 300 classes", "SVC", make_blobs(6000, 20, centers=300, random_state=0), linear),
        ("linear, 3,000 x 4, 500 classes", "SVC", make_blobs(3000, 4, centers=500, random_state=0), linear),
        ("linear, 4,000 x 500, 400 classes", "SVC", make_blobs(4000, 500, centers=400, random_state=0), linear),
        ("magic04, 3,000 rows, nu=0.1", "NuSVC", magic, {"nu": 0.1}),
        ("magic04, 3,000 rows, nu=0.01", "NuSVC", magic, {"nu": 0.01}),
        ("3,000 x 10, a fifth noise, nu=0.01", "NuSVC", synthetic(3000, 10, flip_y=0.2), {"nu": 0.01}),
    ):
        models = [getattr(module, kind)(**options) for module in (svmcore, sklearn.svm)]
        times = [median_seconds(partial(model.fit, X, y), budget=2) for model in models]
        yield [name, *times, f"{times[1] / times[0]:.1f}x", *(f"{m.score(X[:500], y[:500]):.3f}" for m in models)]


_MEASURE_MEMORY = """
import sys, time, numpy, svmcore
status = lambda key: next(int(line.split()[1]) / 1024 for line in open("/proc/self/status") if line.startswith(key))
svmcore.warm_up(); svmcore.SVC
arrays = numpy.load(sys.argv[1]); X, y = arrays["X"], arrays["y"]
before, start = status("VmRSS"), time.perf_counter()
model = svmcore.SVC(C=float(sys.argv[2]), gamma=float(sys.argv[3]), cache_size=200).fit(X, y)
print(time.perf_counter() - start, len(model.support_), X.nbytes / 2**20, status("VmHWM") - before, status("VmHWM"))
"""


def memory() -> Rows:
    yield ["RBF fit with a 200 MB cache", "Seconds", "Support vectors", "Data, MB", "Added by the fit, MB", "Peak, MB"]
    for name, load, C, gamma in (
        ("1,000,000 x 10", lambda: synthetic(1_000_000, 10, class_sep=1.5), 1, 0.1),
        ("fashion-60k", CASES["fashion-60k"].load, 10, 0.01),
    ):
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file, **dict(zip("Xy", load(), strict=True)))
            file.flush()
            printed = subprocess.check_output([sys.executable, "-c", _MEASURE_MEMORY, file.name, str(C), str(gamma)])
        yield [name, *map(float, printed.split())]


def tiles() -> Rows:
    """A multiply-add for each column counts as two operations; the exponential and the weighted sum count as none."""
    yield ["RBF tiles, one core", "Precision", "ns a value", "GFLOP/s", "BLAS matrix product", "Share"]
    random, alone = np.random.default_rng(0), Control(n_jobs=1)
    for dtype in (np.float32, np.float64):
        square = random.normal(size=(2000, 2000)).astype(dtype)
        with threadpool_limits(1):
            peak = 2 * 2000**3 / median_seconds(partial(np.matmul, square, square), 5) / 1e9
        for width in (8, 54, 784):
            gram = TiledGram(random.normal(size=(8192, width)), rbf(1 / width), centred=True)
            product = partial(gram.times, gram.index, gram.index[:1024], np.ones(1024), dtype, alone)
            each = median_seconds(product, 7) * 1e9 / (8192 * 1024)
            yield [f"{width} columns", dtype.__name__, each, 2 * width / each, peak, f"{2 * width / each / peak:.0%}"]


def compile_() -> Rows:
    yield ["`svmcore.warm_up()` in a new process", "Seconds"]
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first time: compiles everything", "later: loads from the cache"):
            start = time.perf_counter()
            command = [sys.executable, "-c", "import svmcore; svmcore.warm_up()"]
            subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            yield [name, time.perf_counter() - start]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    svmcore.warm_up()
    tables = {
        "small": small,
        "linear": linear,
        "awkward": awkward,
        "memory": memory,
        "tiles": tiles,
        "compile": compile_,
    }
    for chosen in sys.argv[1:] or tables:
        table = tables[chosen]()
        print_table([str(title) for title in next(table)], table)
