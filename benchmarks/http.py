"""Requests a second on one core: svmserve with its default logs and metrics, against the peers' servers.

    python -m benchmarks.http [--rounds N] [WORD ...]

Words select the cases whose names hold one of them. One-row cases keep 16 connections busy. Larger ones send one
request at a time and report the median, since the slowest peer answers only a few in a run. The JSON cases
give the median of their rounds, and the other forms are measured once. Numbers are sent with up to six decimals.
"""

import argparse
import io
import json
import os
import statistics
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, minmax_scale
from sklearn.svm import SVC

import svmcore
from benchmarks import peer_servers, wrk
from benchmarks.peer_servers import MLSERVER, SKLEARN
from benchmarks.tables import HELD_OUT
from benchmarks.timing import DATA, geometric_mean, print_table
from tests.servers import Server

OURS = "svmserve"
OPTIONS: dict[str, dict[str, Any]] = {
    "svmguide1": {"C": 2, "gamma": 2},
    "letter": {"C": 16, "gamma": 4},
    "usps": {"C": 10, "gamma": 2**-7},
    "calibrated": {"C": 2, "gamma": 2, "probability": True},
    "churn": {"kernel": "rbf"},
}
# Tables on which nothing about serving was tuned.
UNTUNED = {name: HELD_OUT[name] for name in ("cells", "lending_club", "hpc_data")}
OPTIONS |= {name: {"kernel": "rbf"} for name in UNTUNED}


@dataclass(frozen=True)
class Case:
    form: str
    model: str
    rows: int

    def __str__(self) -> str:
        return f"{self.form}, {self.model}, {self.rows:,} row{'s' * (self.rows > 1)}"


MAIN = [Case("JSON", model, rows) for rows in (1, 1000) for model in ("svmguide1", "letter", "usps", *UNTUNED)]
OTHERS = [
    Case(form, model, rows)
    for form, model in {
        "named": "churn",
        "CSV": "svmguide1",
        "npy": "svmguide1",
        "v2": "svmguide1",
        "decision_function": "svmguide1",
        "predict_proba": "calibrated",
    }.items()
    for rows in ((1000,) if form in ("CSV", "npy", "decision_function") else (1, 1000))
]


@cache
def dataset(model: str) -> tuple[Any, Any]:
    """Shuffled rows and their labels."""
    if model == "churn":
        frame = pd.read_csv(DATA / "Telco-Customer-Churn.csv", na_values=" ").dropna().sample(frac=1, random_state=0)
        return frame.drop(columns=["customerID", "Churn"]), frame["Churn"].to_numpy()
    if model in UNTUNED:
        X, y = UNTUNED[model].standardised()
    elif model in ("letter", "usps"):
        with np.load(DATA / {"letter": "letter_libsvm.npz", "usps": "usps.npz"}[model]) as arrays:
            X, y = arrays["X"].astype(float), arrays["y"]
        X = X / 7.5 - 1 if model == "letter" else X
    else:
        X, y = load_svmlight_file(str(DATA / "svmguide1"))
        X = minmax_scale(X.toarray(), (-1, 1))
    order = np.random.default_rng(0).permutation(len(y))
    return X[order].round(6), np.unique(y, return_inverse=True)[1][order]


def our_model(model: str) -> Any:
    X, y = dataset(model)
    return svmcore.train(X, y, type="svc", scale=model == "churn", validation=False, **OPTIONS[model])


def their_model(model: str) -> Any:
    estimator = SVC(**OPTIONS[model])
    if model == "churn":
        numbers = StandardScaler(), make_column_selector(dtype_include="number")
        columns = make_column_transformer(numbers, remainder=OneHotEncoder(handle_unknown="ignore"), sparse_threshold=0)
        estimator = make_pipeline(columns, estimator)
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(*dataset(model))


def request(case: Case, server: str) -> wrk.Request | None:
    """The case as this server takes it; None if it has no usual way to."""
    X, query = dataset(case.model)[0][: case.rows], f"?model={case.model}"
    if server == MLSERVER or case.form == "v2":
        if case.form == "named":
            inputs = [_tensor(name, X[[name]].to_numpy()) for name in X]
            body: dict[str, Any] = {"inputs": inputs, "parameters": {"content_type": "pd"}}
        elif case.form in ("JSON", "v2", "predict_proba"):
            body = {"inputs": [_tensor("input-0", X)]}
            body |= {"outputs": [{"name": case.form}]} if case.form == "predict_proba" else {}
        else:
            return None
        return wrk.Request(f"/v2/models/{case.model}/infer", json.dumps(body).encode())
    path = "/predict" if server == OURS or case.form == "JSON" else f"/{case.form.lower()}"
    if case.form == "CSV":
        return wrk.Request(path + query, pd.DataFrame(X).to_csv(header=False, index=False).encode(), "text/csv")
    if case.form == "npy":
        np.save(file := io.BytesIO(), X)
        return wrk.Request(path + query, file.getvalue(), "application/x-npy")
    path = f"/{case.form}" if case.form in ("decision_function", "predict_proba") else path
    rows = X.to_dict("records") if case.form == "named" else X.tolist()
    return wrk.Request(path + query, json.dumps({"instances": rows}).encode())


def _tensor(name: str, values: Any) -> dict[str, Any]:
    text = {"datatype": "BYTES", "parameters": {"content_type": "str"}} if values.dtype == object else {}
    return {"name": name, "shape": values.shape, "datatype": "FP64", "data": values.ravel().tolist(), **text}


def labels(url: str, request: wrk.Request) -> Any:
    """The labels that an answer gives or implies, to check that all servers do the same job."""
    headers = {"Content-Type": request.media_type}
    response = httpx.post(url + request.path, content=request.body, headers=headers, timeout=60, trust_env=False)
    answer = response.raise_for_status().json()
    if "outputs" not in answer:
        return np.greater(answer["scores"], 0) if "scores" in answer else np.array(answer["predictions"])
    output = answer["outputs"][0]
    values = np.reshape(output["data"], output["shape"])
    return values.argmax(axis=1) if output["name"] == "predict_proba" else values.ravel()


def measure(case: Case, urls: dict[str, str], rounds: int, core: int) -> dict[str, float]:
    """The servers take turns of a second, so that a disturbance does not fall on one of them alone."""
    requests = {server: sent for server in urls if (sent := request(case, server))}
    found = {server: labels(urls[server], sent) for server, sent in requests.items()}  # also the warm-up
    for server in requests:
        if (agreement := np.mean(found[server] == found[OURS])) < 0.97:
            raise RuntimeError(f"{case}: {server} agrees with {OURS} on only {agreement:.0%} of the rows")
    rates: dict[str, list[float]] = {server: [] for server in requests}
    with httpx.Client(timeout=60, trust_env=False, verify=False) as http:
        for _ in range(rounds):
            for server, sent in requests.items():
                load = wrk.run(urls[server], sent, 1, 16 if case.rows == 1 else 1, core)
                rates[server].append(load.per_second if case.rows == 1 else 1000 / load.median_ms)
                http.get(urls[server] + "/health")  # any answer shows that the last request has left the core
    return {server: statistics.median(values) for server, values in rates.items()}


def report(title: str, cases: list[Case], urls: dict[str, str], rounds: int, core: int) -> None:
    ratios = []

    def rows() -> Iterator[list[object]]:
        for case in cases:
            rates = measure(case, urls, rounds, core)
            ratios.append(rates[OURS] / max(rate for server, rate in rates.items() if server != OURS))
            yield [case, *map(rates.get, urls), f"{ratios[-1]:.1f}x"]
        yield ["geometric mean", *[None] * len(urls), f"{geometric_mean(ratios):.1f}x"]

    if cases:
        print_table([title, *urls, "against the best peer"], rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each server in the JSON cases")
    arguments = parser.parse_args()
    main_cases, others = (
        [case for case in cases if any(word in str(case) for word in arguments.words or [""])]
        for cases in (MAIN, OTHERS)
    )
    *_, client_core, server_core = sorted(os.sched_getaffinity(0))
    usual = [peer for peer in peer_servers.installed() if peer in (SKLEARN, MLSERVER)]
    peers = peer_servers.installed() if main_cases else usual
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = Server(folder / OURS, trainer=False)
        server.command = wrk.pinned(server_core) + server.command
        stack.callback(server.start().stop)
        for name in dict.fromkeys(case.model for case in main_cases + others):
            server.upload(name, our_model(name))
            estimator = their_model(name)
            for peer in peers if any(case.model == name for case in main_cases) else usual:
                peer_servers.save(folder, peer, name, estimator, *dataset(name))
        urls = {OURS: server.url}
        urls |= {peer: stack.enter_context(peer_servers.running(folder, peer, server_core)).url for peer in peers}
        report("/predict, requests a second", main_cases, urls, arguments.rounds, client_core)
        urls = {name: urls[name] for name in (OURS, *usual)}
        report("Other forms, requests a second", others, urls, 1, client_core)


if __name__ == "__main__":
    main()
