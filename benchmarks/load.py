"""The server as an operator sees it: start, first training, latency during a fit, and memory under long load.

python -m benchmarks.load [--requests N] [--swaps N] [start] [train] [fit] [memory]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks import peer_servers, wrk
from benchmarks.http import OURS, Case, dataset, our_model, request, their_model
from benchmarks.timing import DATA, median_seconds, print_table
from tests.servers import Server, eventually, serve

MODEL = "svmguide1"
REPEATS = 3
LATENCY_SECONDS = 5


def megabytes(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss / 1e6)


def one_row() -> wrk.Request:
    sent = request(Case("JSON", MODEL, 1), OURS)
    assert sent is not None
    return sent


@contextmanager
def serving(folder: Path) -> Iterator[Server]:
    """A server with the default settings and its training worker, once that has settled."""
    with serve(folder / OURS, job_priority="idle") as server:
        X, y = dataset(MODEL)
        server.train("tiny", instances=X[:100].tolist(), targets=y[:100].tolist())
        eventually(lambda: psutil.cpu_percent(0.5) < 25, what="the machine to be idle")
        yield server


def start(folder: Path) -> None:
    estimator = their_model(MODEL)

    def rows() -> Iterator[list[object]]:
        for name in (OURS, *peer_servers.installed()):
            if name != OURS:
                peer_servers.save(folder, name, MODEL, estimator, *dataset(MODEL))
            seconds, memory = [], 0.0
            for _ in range(REPEATS):
                began = time.perf_counter()
                starting = (
                    serve(folder / OURS, job_priority="idle")
                    if name == OURS
                    else peer_servers.running(folder, name, None)
                )
                with starting as server:
                    seconds.append(time.perf_counter() - began)
                    memory = megabytes(server.process.pid)
            yield [name, statistics.median(seconds), memory]

    print_table(["With one model", "start to ready, s", "idle API process, MB"], rows())


def train(folder: Path) -> None:
    X, y = dataset(MODEL)
    with serving(folder) as server:

        def until_it_serves() -> None:
            job = server.train("tiny", instances=X[:150].tolist(), targets=y[:150].tolist(), promote=True)
            answer = server.http.post("/predict?model=tiny", json={"instances": X[:1].tolist()})
            if answer.json()["version"] != job["version"]:
                raise RuntimeError("the new version does not serve")

        seconds = []
        for _ in range(REPEATS):
            eventually(lambda: psutil.cpu_percent(0.5) < 25, what="the machine to be idle")
            seconds.append(median_seconds(until_it_serves, 1))
        row = ["150 rows, with validation", statistics.median(seconds), megabytes(server.process.pid)]
    print_table(["/train", "until it serves, s", "API process afterwards, MB"], [row])


def fit(folder: Path) -> None:
    with np.load(DATA / "cod_rna_scaled.npz") as arrays:
        np.save(folder / "long.npy", np.column_stack([arrays["X"], arrays["y"]]))
    with serving(folder) as server, (folder / "long.npy").open("rb") as file:

        def measure(state: str) -> list[object]:
            psutil.cpu_percent()
            load = wrk.run(server.url, one_row(), LATENCY_SECONDS, 1)
            return [state, load.median_ms, load.p99_ms, f"{psutil.cpu_percent():.0f}%"]

        rows = [measure("idle")]
        options = {"target": "8", "C": "10000", "gamma": "2", "probability": "true"}
        job = server.http.post("/train?model=long", data=options, files={"file": file}).headers["location"]
        eventually(lambda: server.http.get(job).json()["progress"]["stage"] == "fit", what="the fit to start")
        rows.append(measure("a fit on every core"))
        if server.http.post(f"{job}/cancel").json()["status"] != "cancelled":
            raise RuntimeError("the fit ended before the measurement did")
    print_table(["One-row /predict", "median, ms", "p99, ms", "all cores busy"], rows)


def memory(folder: Path, requests: int, swaps: int) -> None:
    model = our_model(MODEL)
    with serve(folder / OURS, trainer=False) as server, ThreadPoolExecutor(1) as pool:
        swapped = []

        def swap() -> None:
            version = server.upload(MODEL, model, promote=True)
            server.http.delete(f"/models/{MODEL}/versions/{version - 1}").raise_for_status()
            swapped.append(version)

        def rows() -> Iterator[list[object]]:
            sent = 0
            for quarter in range(5):
                share = quarter / 4
                pending = [pool.submit(swap) for _ in range(max(1, round(share * swaps)) - len(swapped))]
                while sent <= share * requests or not all(future.done() for future in pending):
                    sent += wrk.run(server.url, one_row(), 1, 16).requests
                for future in pending:
                    future.result()
                yield [f"{sent:,}", len(swapped), megabytes(server.process.pid)]

        print_table(["Requests", "version swaps", "API process, MB"], rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["start", "train", "fit", "memory"])
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--swaps", type=int, default=200)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with serve(folder / OURS, trainer=False) as server:
            server.upload(MODEL, our_model(MODEL))
        for part in arguments.parts:
            if part == "memory":
                memory(folder, arguments.requests, arguments.swaps)
            else:
                {"start": start, "train": train, "fit": fit}[part](folder)


if __name__ == "__main__":
    main()
