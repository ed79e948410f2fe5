"""Prediction in process against scikit-learn, scikit-learn-intelex and ONNX Runtime: `python -m benchmarks.predict`.

Each library predicts with a model of its own, fitted on the same rows; ONNX Runtime gets scikit-learn's, in float32.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import skl2onnx
import sklearn.svm
import sklearnex.svm
from sklearn.preprocessing import scale

import svmcore
from benchmarks.cases import CASES, Case, head, libsvm, npz
from benchmarks.timing import geometric_mean, median_seconds, print_table

MODELS = {
    "svmguide1 (binary)": Case(lambda: (scale(libsvm("svmguide1")[0]), libsvm("svmguide1")[1]), {"C": 2, "gamma": 0.5}),
    "magic04 (binary)": Case(lambda: head(npz("magic04", scale), 10_000), {"C": 10, "gamma": 0.1}),
    "letter (26 classes)": CASES["letter"],
    "usps (10 classes)": Case(lambda: npz("usps"), {"C": 10, "gamma": 2**-7}),
    "cpusmall (regression)": CASES["cpusmall"],
    "news20 (sparse)": Case(lambda: head(shuffled(CASES["news20"].load()), 2500), CASES["news20"].options),
}
SIZES = (1, 100, 10_000)
HEADER: list[Any] = [
    "Predict: microseconds",
    "Support vectors",
    "Rows",
    "svmcore",
    "scikit-learn",
    "intelex",
    "ONNX Runtime",
    "vs best",
]


def shuffled(data: Any) -> Any:
    order = np.random.default_rng(0).permutation(len(data[1]))
    return data[0][order], data[1][order]


def seconds_a_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    if first > 1:
        return first
    calls = max(1, int(0.02 / median_seconds(call, budget=0.1)))
    return median_seconds(lambda: [call() for _ in range(calls)], repeats=7, budget=1) / calls


def onnx_session(model: Any, X: Any) -> Any:
    graph = skl2onnx.to_onnx(model, X[:1].astype(np.float32))
    return onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])


def rows(cases: dict[str, Case], ratios: list[float]) -> Iterator[list[object]]:
    for name, case in cases.items():
        X, y = case.load()
        y = y.astype(int) if case.estimator == "SVC" else y
        models = [getattr(m, case.estimator)(**case.options).fit(X, y) for m in (svmcore, sklearn.svm, sklearnex.svm)]
        session = onnx_session(models[1], X) if isinstance(X, np.ndarray) else None
        for size in SIZES:
            batch = X[np.random.default_rng(size).integers(X.shape[0], size=size)]
            calls = [partial(model.predict, batch) for model in models]
            if session is not None:
                calls.append(partial(session.run, [session.get_outputs()[0].name], {"X": batch.astype(np.float32)}))
            times = [1e6 * seconds_a_call(call) for call in calls]
            ratios.append(min(times[1:]) / times[0])
            yield [
                name,
                len(models[0].support_),
                f"{size:,}",
                *times,
                *[None] * (session is None),
                f"{ratios[-1]:.1f}x",
            ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found: list[float] = []
    chosen = {name: case for name, case in MODELS.items() if not sys.argv[1:] or name.split()[0] in sys.argv[1:]}
    print_table(HEADER, rows(chosen, found))
    print(f"Against the best peer: {geometric_mean(found):.1f}x geometric mean, {min(found):.1f}x at least")
