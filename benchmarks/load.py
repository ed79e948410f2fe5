"""The server as an operator sees it: start, first training, latency during a fit, and memory under long load.

python -m benchmarks.load [--requests N] [--swaps N] [start] [train] [fit] [crowd] [memory]
"""

import argparse
import json
import resource
import selectors
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks import peer_servers, wrk
from benchmarks.http import OURS, Case, dataset, our_model, request, their_model
from benchmarks.timing import DATA, median_seconds, print_table
from tests.servers import Server, eventually, serve

MODEL = "svmguide1"
REPEATS = 3
LATENCY_SECONDS = 5
POLLS, STALLS, CROWD_SECONDS = 1000, 20, 15


def megabytes(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss / 1e6)


def one_row() -> wrk.Request:
    sent = request(Case("JSON", MODEL, 1), OURS)
    assert sent is not None
    return sent


@contextmanager
def serving(folder: Path) -> Iterator[Server]:
    """A server with the default settings and its training worker, once that has settled."""
    with serve(folder / OURS) as server:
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
                starting = serve(folder / OURS) if name == OURS else peer_servers.running(folder, name, None)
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


@contextmanager
def long_fit(server: Server, folder: Path) -> Iterator[str]:
    """The address of a job that is fitting on every core for the length of the block."""
    with np.load(DATA / "cod_rna_scaled.npz") as arrays:
        np.save(folder / "long.npy", np.column_stack([arrays["X"], arrays["y"]]))
    options = {"target": "8", "C": "10000", "gamma": "2", "probability": "true"}
    with (folder / "long.npy").open("rb") as file:
        job = server.http.post("/train?model=long", data=options, files={"file": file}).headers["location"]
    eventually(lambda: server.http.get(job).json()["progress"]["stage"] == "fit", what="the fit to start")
    yield job
    if server.http.post(f"{job}/cancel").json()["status"] != "cancelled":
        raise RuntimeError("the fit ended before the measurement did")


def fit(folder: Path) -> None:
    with serving(folder) as server:

        def measure(state: str) -> list[object]:
            psutil.cpu_percent()
            load = wrk.run(server.url, one_row(), LATENCY_SECONDS, 1)
            return [state, load.median_ms, load.p99_ms, f"{psutil.cpu_percent():.0f}%"]

        rows = [measure("idle")]
        with long_fit(server, folder):
            rows.append(measure("a fit on every core"))
    print_table(["One-row /predict", "median, ms", "p99, ms", "all cores busy"], rows)


def crowd(folder: Path) -> None:
    """One caller's latency amid long polls, stalled callers, a fit, and three callers who send large bodies."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    X, _ = dataset(MODEL)
    rows = json.dumps([*X[:1000].tolist() * 650, [None, 0, 0, 0]]).encode()
    csv = "".join(",".join(map(str, row)) + "\n" for row in X).encode()
    (folder / "large.csv").write_bytes(csv * (100_000_000 // len(csv)))
    done, peak = threading.Event(), 0.0

    def send(kind: str) -> int:
        count = 0
        with server.client() as http:
            while not done.is_set():
                with (folder / "large.csv").open("rb") as file:
                    if kind == "train":
                        queued = http.post("/train?model=large", data={"type": "one_class"}, files={"file": file})
                        http.post(f"{queued.raise_for_status().headers['location']}/cancel").raise_for_status()
                    else:
                        lines = {"Content-Type": "text/csv", "Accept": "application/x-ndjson"}
                        body: Any = {"content": rows} if kind == "JSON" else {"content": file, "headers": lines}
                        http.post(f"/predict?model={MODEL}", **body).raise_for_status()
                count += 1
        return count

    with serving(folder) as server, long_fit(server, folder) as job, ExitStack() as stack:
        poll = f"GET {job}?wait=600 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        stall = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 30000000\r\n\r\n" + b" " * 29_000_000
        held = [
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))) for _ in range(POLLS + STALLS)
        ]
        for connection, text in zip(held, [poll] * POLLS + [stall] * STALLS, strict=True):
            connection.sendall(text)
        pool = stack.enter_context(ThreadPoolExecutor(4))
        stack.callback(done.set)
        senders = [pool.submit(send, kind) for kind in ("JSON", "CSV", "train")]
        psutil.cpu_times_percent()
        measuring = pool.submit(wrk.run, server.url, one_row(), CROWD_SECONDS, 1)
        while not measuring.done():
            peak = max(peak, megabytes(server.process.pid))
            time.sleep(0.05)
        # A virtual machine's host may pause it for tens of milliseconds, which no server can make up for.
        stolen = f"{psutil.cpu_times_percent().steal:.1f}%"
        with selectors.DefaultSelector() as waiting:
            for connection in held:
                waiting.register(connection, selectors.EVENT_READ)
            if waiting.select(0):
                raise RuntimeError("a long poll or a stalled caller was answered before the measurement ended")
        done.set()
        load, large = measuring.result(), sum(sender.result() for sender in senders)
    titles = ["One-row /predict", "answered", "median, ms", "p99, ms", "large requests", "API process at most, MB"]
    state = f"{POLLS:,} long polls, {STALLS} stalled callers, large bodies and a fit"
    row = [state, f"{load.requests:,}", load.median_ms, load.p99_ms, large, peak, stolen]
    print_table([*titles, "CPU time taken by the host"], [row])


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
    parser.add_argument("parts", nargs="*", default=["start", "train", "fit", "crowd", "memory"])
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
                {"start": start, "train": train, "fit": fit, "crowd": crowd}[part](folder)


if __name__ == "__main__":
    main()
