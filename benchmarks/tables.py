"""The tables of the accuracy benchmark, as a user has them: named columns, text for categories, blanks left blank.

Those from R are in Debian's r-cran-mlbench, r-cran-modeldata, r-cran-kernlab, r-cran-ggplot2 and r-cran-aer.
"""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import scale

from benchmarks.cases import libsvm
from benchmarks.timing import DATA

CACHE = Path.home() / ".cache" / "svmserve-benchmarks"
MOST_TRAINING_ROWS, MOST_TEST_ROWS = 5000, 10_000


@dataclass(frozen=True)
class Table:
    """`read` gives a frame that holds the target, or a matrix and the target."""

    read: Callable[[], Any]
    target: str
    type: str = "svc"
    drop: tuple[str, ...] = ()

    def split(
        self, seed: int, rows: int = MOST_TRAINING_ROWS, test_rows: int = MOST_TEST_ROWS
    ) -> tuple[Any, Any, Any, Any]:
        """Training columns and target, then test columns and target: two thirds, up to `rows`, against the rest."""
        X, y = self._columns()
        order, size = np.random.default_rng(seed).permutation(len(y)), min(rows, 2 * len(y) // 3)
        X, y = X.iloc[order].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[order], y[order]
        test = slice(size, size + test_rows)
        return X[:size], y[:size], X[test], y[test]

    def standardised(self) -> tuple[Any, Any]:
        """Up to 8,000 rows as an estimator takes them: one-hot, filled in and standardised."""
        columns, y, _, _ = self.split(seed=0, rows=8000)
        X = pd.get_dummies(columns).astype(float)
        y = scale(y.astype(float)) if self.type == "svr" else np.unique(y, return_inverse=True)[1]
        return np.ascontiguousarray(scale(X.fillna(X.mean()))), y

    def _columns(self) -> tuple[Any, Any]:
        if isinstance(found := self.read(), tuple):
            return found
        frame = found.drop(columns=list(self.drop)).dropna(subset=self.target)
        return frame, frame.pop(self.target).to_numpy()


def csv(name: str, **options: Any) -> Callable[[], Any]:
    return lambda: pd.read_csv(DATA / name, **options)


def npz(name: str) -> Callable[[], Any]:
    def read() -> Any:
        arrays = np.load(DATA / f"{name}.npz")
        return pd.DataFrame(arrays["X"].astype(float)).add_prefix("x").assign(y=arrays["y"].astype(int))

    return read


def from_r(package: str, name: str) -> Callable[[], Any]:
    def read() -> Any:
        path = CACHE / f"{name}.csv"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            script = f'data({name}, package="{package}"); write.csv({name}, commandArgs(TRUE), row.names=FALSE)'
            subprocess.run(["Rscript", "-e", script, path], check=True)
        return pd.read_csv(path, keep_default_na=False, na_values=["NA"])

    return read


def messages() -> Any:
    return pd.read_csv(DATA / "sms.tsv", sep="\t", names=["y", "message"], quoting=3)


def embeddings() -> tuple[Any, Any]:
    """The messages under all-MiniLM-L6-v2 (Reimers and Gurevych), which the first run downloads."""
    frame, path = messages(), CACHE / "sms-embeddings.npy"
    if not path.exists():
        from huggingface_hub import hf_hub_download
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer

        words, model = (
            hf_hub_download("Xenova/all-MiniLM-L6-v2", one) for one in ("tokenizer.json", "onnx/model.onnx")
        )
        tokenizer, session, vectors = Tokenizer.from_file(words).compile(), InferenceSession(model), []
        for message in frame["message"]:
            ids = np.array([np.trim_zeros(tokenizer.encode(message).ids)[:48]])
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors.append(session.run(None, inputs)[0][0].mean(axis=0))
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return np.load(path), frame["y"].to_numpy()


MAIN = {
    "Telco": Table(csv("Telco-Customer-Churn.csv", na_values=[" "]), "Churn", drop=("customerID",)),
    "bank": Table(csv("bank-additional.csv", sep=";"), "y"),
    "adult": Table(csv("adult.data", names=[f"x{j}" for j in range(14)] + ["y"], skipinitialspace=True), "y"),
    "magic04": Table(npz("magic04"), "y"),
    "covtype": Table(npz("covtype_15k"), "y"),
    "mlc_churn": Table(csv("mlc_churn.csv"), "churn"),
    "credit_data": Table(csv("credit_data.csv"), "Status"),
    "housing": Table(csv("housing.csv"), "median_house_value", "svr"),
    "cpusmall": Table(npz("cpusmall"), "y", "svr"),
    "concrete": Table(csv("concrete.csv"), "compressive_strength", "svr"),
    "bikeshare": Table(csv("bikeshare.csv"), "bikers", "svr"),
    "wine": Table(csv("winequality-red.csv", sep=";"), "quality", "svr"),
}
# With MAIN, these are the tables on which the method's constants were chosen.
FURTHER = {
    "spam": Table(from_r("kernlab", "spam"), "type"),
    "attrition": Table(from_r("modeldata", "attrition"), "Attrition"),
    "Sonar": Table(from_r("mlbench", "Sonar"), "Class"),
    "titanic": Table(csv("titanic.csv"), "Survived", drop=("PassengerId", "Name", "Ticket", "Cabin")),
    "Vehicle": Table(from_r("mlbench", "Vehicle"), "Class"),
    "Satellite": Table(from_r("mlbench", "Satellite"), "classes"),
    "Boston": Table(from_r("mlbench", "BostonHousing"), "medv", "svr"),
    "ames": Table(from_r("modeldata", "ames"), "Sale_Price", "svr"),
    "car_prices": Table(from_r("modeldata", "car_prices"), "Price", "svr"),
    "CPS1988": Table(from_r("AER", "CPS1988"), "wage", "svr"),
}
# Set aside before any constant was chosen.
HELD_OUT = {
    "cells": Table(from_r("modeldata", "cells"), "class", drop=("case",)),
    "lending_club": Table(from_r("modeldata", "lending_club"), "Class"),
    "HealthInsurance": Table(from_r("AER", "HealthInsurance"), "insurance"),
    "Ionosphere": Table(from_r("mlbench", "Ionosphere"), "Class"),
    "hpc_data": Table(from_r("modeldata", "hpc_data"), "class"),
    "Glass": Table(from_r("mlbench", "Glass"), "Type"),
    "diamonds": Table(from_r("ggplot2", "diamonds"), "price", "svr"),
    "Sacramento": Table(from_r("modeldata", "Sacramento"), "price", "svr"),
    "biomass": Table(from_r("modeldata", "biomass"), "HHV", "svr", drop=("sample", "dataset")),
    "NMES1988": Table(from_r("AER", "NMES1988"), "visits", "svr"),
}
# Data that is no table of measurements, on which the default must not lose to the plain RBF kernel.
OTHER = {
    "usps": Table(npz("usps"), "y"),
    "letter": Table(npz("letter_libsvm"), "y"),
    "svmguide1": Table(lambda: libsvm("svmguide1"), "y"),
    "sms": Table(messages, "y"),
    "news20": Table(lambda: libsvm("news20_tfidf.libsvm.gz", dense=False), "y"),
}
if find_spec("tokenizers"):
    OTHER["embeddings"] = Table(embeddings, "y")
