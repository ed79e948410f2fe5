"""The command line and the client against the same jobs done with pandas, scikit-learn, FastAPI and httpx.

python -m benchmarks.interfaces [predict] [client] [train]

Commands are timed as whole processes, imports included. Every tool may use every core.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import pandas as pd
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

import svmcore
from benchmarks import peer_servers
from benchmarks.cases import libsvm
from benchmarks.timing import DATA, median_seconds, print_table
from svmserve.client import Client
from tests.servers import environment, serve

SCRIPT = Path(__file__).with_name("peer_script.py")
LIBRARIES = ["scikit-learn"] + ["sklearnex"] * bool(find_spec("sklearnex"))
SECONDS_A_CELL = 3

Row = list[object]


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    return median_seconds(work, repeats, SECONDS_A_CELL)


def row(job: str, ours: float, peers: dict[str, float], agreement: float | None = None) -> Row:
    usual, best = next(iter(peers.values())), min(peers, key=peers.__getitem__)
    agree = None if agreement is None else f"{agreement:.2%}"
    return [job, ours, usual, f"{usual / ours:.1f}x", best, peers[best], f"{peers[best] / ours:.1f}x", agree]


def run(folder: Path, *command: object) -> None:
    arguments = [sys.executable, "-P", *map(str, command)]
    env = environment() | {"PYTHONDONTWRITEBYTECODE": ""}  # installed packages all have their bytecode
    done = subprocess.run(arguments, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


def resampled(X: Any, count: int) -> Any:
    """New rows like those of X, none of them repeated."""
    random = np.random.default_rng(0)
    return X[random.integers(len(X), size=count)] + random.normal(0, 0.05, (count, X.shape[1])) * X.std(axis=0)


def predict(folder: Path) -> Iterator[Row]:
    X, y = libsvm("svmguide1")
    pd.DataFrame(X, columns=list("abcd")).assign(y=np.where(y > 0, "yes", "no")).to_csv(folder / "fit.csv", index=False)
    rows = pd.DataFrame(resampled(X, 1_000_000).round(5), columns=list("abcd"))
    rows.to_csv(folder / "rows.csv", index_label="id")
    for kernel in ("rbf", "linear"):
        run(folder, "-m", "svmserve", "train", "fit.csv", "-m", kernel, "--target", "y", "--kernel", kernel)
    for kernel, scores, suffix in (
        ("rbf", [], "csv"),
        ("linear", ["scores"], "csv"),
        ("linear", ["scores"], "parquet"),
    ):
        flags = ["-m", kernel, "--keep", "id", "-o", f"ours.{suffix}", *(f"--{flag}" for flag in scores)]
        ours, peers = seconds(partial(run, folder, "-m", "svmserve", "predict", "rows.csv", *flags)), {}
        for library in LIBRARIES[: 1 if kernel == "linear" else None]:
            run(folder, SCRIPT, library, "train", "fit.csv", "peer.joblib", "y", kernel, 0)
            command = [SCRIPT, library, "predict", "rows.csv", "peer.joblib", f"peer.{suffix}", *scores]
            peers[library] = seconds(partial(run, folder, *command))
        read = getattr(pd, f"read_{suffix}")
        own, theirs = (read(folder / f"{name}.{suffix}", engine="pyarrow")["prediction"] for name in ("ours", "peer"))
        job = f"`svmserve predict{' --scores' * len(scores)}`, 1,000,000 x 4 CSV, {kernel}"
        job += ", to Parquet" * (suffix == "parquet")
        yield row(job, ours, peers, (own == theirs).mean())


def client(folder: Path) -> Iterator[Row]:
    X, y = libsvm("svmguide1")
    X, y = minmax_scale(X, (-1, 1)), y.astype(int)
    batches = {count: resampled(X, count) for count in (1, 1000, 100_000)}
    peers: dict[int, dict[str, float]] = {count: {} for count in batches}
    reference = SVC(C=2, gamma=2).fit(X, y)

    def post(http: httpx.Client, rows: Any) -> Any:
        answer = http.post("/predict", params={"model": "guide"}, json={"instances": rows.tolist()})
        return np.array(answer.raise_for_status().json()["predictions"])

    for peer in [peer for peer in peer_servers.installed() if peer != peer_servers.MLSERVER]:
        peer_servers.save(folder, peer, "guide", reference, X, y)
        with (
            peer_servers.running(folder, peer, None) as running,
            httpx.Client(base_url=running.url, trust_env=False, timeout=60) as http,
        ):
            for count, rows in batches.items():
                peers[count][peer] = seconds(partial(post, http, rows), 3 + 200 // count + 20_000 // (count + 1000))
    with serve(folder / "ours", trainer=False) as server, Client(server.url) as ours:
        ours.upload("guide", svmcore.train(X, y, C=2, gamma=2, scale=False, validation=False))
        for count, rows in batches.items():
            agreement = np.mean(ours.predict("guide", rows) == reference.predict(rows))
            own = seconds(partial(ours.predict, "guide", rows), 3 + 200 // count + 20_000 // (count + 1000))
            yield row(f"`Client.predict`, {count:,} x 4 array", own, peers[count], agreement)


def train(folder: Path) -> Iterator[Row]:
    adult = pd.read_csv(DATA / "adult.data", header=None, skipinitialspace=True, nrows=20_000).add_prefix("c")
    adult.to_csv(folder / "adult.csv", index=False)
    jobs = {
        "penguins, 344 rows, with 5-fold validation": (DATA / "penguins.csv", "species", 5),
        "adult, 20,000 rows, no validation": ("adult.csv", "c14", 0),
    }
    for job, (file, target, folds) in jobs.items():
        flags = ["-m", "model", "--target", target, "--kernel", "rbf", "--validation" if folds else "--no-validation"]
        ours = seconds(partial(run, folder, "-m", "svmserve", "train", file, *flags))
        peers = {
            library: seconds(partial(run, folder, SCRIPT, library, "train", file, "peer.joblib", target, "rbf", folds))
            for library in LIBRARIES
        }
        yield row(f"`svmserve train`, {job}", ours, peers)


def main() -> None:
    parts = {"predict": predict, "client": client, "train": train}
    svmcore.warm_up()
    header = ["Job", "svmserve, s", "scikit-learn, s", "Ratio", "Best peer", "Its time, s", "Ratio", "Same labels"]
    with TemporaryDirectory() as folder:
        print_table(header, (found for name in sys.argv[1:] or parts for found in parts[name](Path(folder))))


if __name__ == "__main__":
    main()
