"""The problems that the fit and prediction benchmarks run: public data, and seeded synthetic data."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file, make_classification
from sklearn.preprocessing import scale

from benchmarks.timing import DATA

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


@dataclass(frozen=True)
class Case:
    load: Callable[[], tuple[Any, Any]]
    options: dict[str, Any] = field(default_factory=dict)
    estimator: str = "SVC"


def npz(name: str, transform: Callable[[Any], Any] = np.asarray, target: Callable[[Any], Any] = np.asarray) -> Any:
    arrays = np.load(DATA / f"{name}.npz")
    order = np.random.default_rng(0).permutation(len(arrays["y"]))
    return np.ascontiguousarray(transform(arrays["X"].astype(float))[order]), target(arrays["y"].astype(float))[order]


def libsvm(name: str, dense: bool = True) -> Any:
    X, y = load_svmlight_file(DATA / name)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X.toarray() if dense else X, y


def fashion(rows: int) -> Any:
    images = np.frombuffer(gzip.decompress((FASHION / "train-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    labels = np.frombuffer(gzip.decompress((FASHION / "train-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    return images.reshape(-1, 784)[:rows] / 255, labels[:rows].astype(int)


def synthetic(rows: int, columns: int, classes: int = 2, **options: Any) -> Any:
    informative = max(4, columns // 2)
    X, y = make_classification(rows, columns, n_informative=informative, n_classes=classes, random_state=0, **options)
    return scale(X), y


def head(data: Any, rows: int) -> Any:
    return data[0][:rows], data[1][:rows]


CASES = {
    "skin": Case(lambda: npz("skin_scaled"), {"C": 8, "gamma": 4}),
    "cod-rna": Case(lambda: npz("cod_rna_scaled"), {"C": 8, "gamma": 0.5}),
    "magic04": Case(lambda: npz("magic04", scale), {"C": 100, "gamma": 0.1}),
    "letter": Case(lambda: npz("letter_libsvm", lambda X: X / 7.5 - 1), {"C": 16, "gamma": 4}),
    "covtype": Case(lambda: npz("covtype_15k", scale), {"C": 32, "gamma": 0.05}),
    "a9a": Case(lambda: libsvm("a9a"), {"C": 32, "gamma": 2**-7}),
    "w8a": Case(lambda: libsvm("w8a"), {"C": 8, "gamma": 0.05}),
    "fashion-20k": Case(lambda: fashion(20_000), {"C": 10, "gamma": 0.01}),
    "fashion-60k": Case(lambda: fashion(60_000), {"C": 10, "gamma": 0.01}),
    "news20": Case(lambda: libsvm("news20_tfidf.libsvm.gz", dense=False), {"C": 4, "gamma": 0.5}),
    "cadata": Case(lambda: npz("cadata", scale, scale), {"C": 4, "gamma": 0.25}, "SVR"),
    "cpusmall": Case(lambda: npz("cpusmall", scale, scale), {"C": 16, "gamma": 0.1, "epsilon": 0.05}, "SVR"),
    "nu-magic04": Case(lambda: npz("magic04", scale), {"nu": 0.35, "gamma": 0.1}, "NuSVC"),
    "one-class-cod-rna": Case(lambda: npz("cod_rna_scaled"), {"nu": 0.05, "gamma": 0.5}, "OneClassSVM"),
    "poly-usps": Case(lambda: npz("usps"), {"C": 10, "kernel": "poly", "coef0": 1, "gamma": 2**-7}),
    "wide-synthetic": Case(lambda: synthetic(15_000, 400), {"C": 10, "gamma": 1 / 400}),
}
