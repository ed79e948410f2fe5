"""Monitoring: its false alarms and its power on real tables, and what it costs /predict.

    python -m benchmarks.monitoring alarms [TABLE ...]
    python -m benchmarks.monitoring speed

Each report is of rows that its model was not trained on. A false alarm is a report with any drift, in a column or in
the predictions. A shift adds half a training deviation to one numeric column, and is found if that column is named.
"""

import json
import os
import signal
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import svmcore
from benchmarks import wrk
from benchmarks.tables import HELD_OUT, MAIN, OTHER, Table
from benchmarks.timing import DATA, print_table
from svmserve.monitoring.drift import Comparer
from tests.servers import Server

TABLES = MAIN | HELD_OUT | {name: OTHER[name] for name in ("usps", "sms", "news20")}
TABLES["flights"] = Table(lambda: pd.read_parquet(DATA / "flights.parquet"), "late")
TRAINING_ROWS, TRAFFIC_ROWS = (60, 300, 1000, 5000), (10, 100, 1000, 1_000_000)
DRAWS, MOST_SHIFTS = 10, 10
SERVED = ("Telco", "auto"), ("concrete", "auto"), ("magic04", "linear")
ROUNDS, CONNECTIONS = 5, 16


def drifts(model: svmcore.Model, rows: Any) -> list[str]:
    assert model.profile is not None
    encoded, counts = model.encoder.encode(rows), model.profile.zeros()
    model.profile.count_inputs(encoded.X if encoded.unmapped is None else encoded.unmapped, encoded.flags, counts)
    model.profile.count_predictions(np.delete(model.score(encoded).predicted, encoded.empty), counts)
    comparer = Comparer(model, counts)
    return [one.name for one in (*comparer.columns(bins=False), comparer.predictions()) if one.drifted]


def tally(name: str, size: int, seed: int) -> Any:
    """How many of how many: false alarms at each of TRAFFIC_ROWS, then shifts found."""
    X, y, new, _ = TABLES[name].split(seed, size, TRAFFIC_ROWS[-1])
    random, found = np.random.default_rng(seed), np.zeros((len(TRAFFIC_ROWS) + 1, 2), int)
    if len(y) < size / 2:
        return found
    model, left = svmcore.train(X, y, type=TABLES[name].type), new.shape[0]
    for at, count in enumerate(TRAFFIC_ROWS):
        for _ in range(DRAWS if count < left else 1):
            rows = random.permutation(left)[:count]
            named = drifts(model, new.iloc[rows] if isinstance(new, pd.DataFrame) else new[rows])
            found[at] += bool(named), 1
            if named:
                print(f"false alarm: {name}, {len(y)} and {len(rows)} rows: {named[:5]}", file=sys.stderr)
    numbers = [one.name for one in model.encoder.columns if one.kind == "numeric"]
    if isinstance(new, pd.DataFrame) and left >= 1000:
        for column in random.permutation(X[numbers].select_dtypes("number").columns)[:MOST_SHIFTS]:
            traffic, shift = new[:1000], random.choice([-0.5, 0.5]) * X[column].std()
            named = drifts(model, traffic.assign(**{column: traffic[column] + shift}))
            found[-1] += column in named, 1
            if column not in named:
                print(f"missed: {name}, {len(y)} rows: {column}", file=sys.stderr)
    return found


def alarms(names: list[str]) -> None:
    def rows() -> Iterator[list[object]]:
        for seed, size in enumerate(TRAINING_ROWS, 10):
            total = np.sum([tally(name, size, seed) for name in names or TABLES], axis=0)
            yield [f"{size:,}", *(f"{some} of {of}" for some, of in total)]

    sizes = [f"False alarms, {count:,} rows" for count in TRAFFIC_ROWS[:-1]]
    print_table(["Training rows", *sizes, "False alarms, all the other rows", "Shifts found in 1,000 rows"], rows())


def speed() -> None:
    *_, client_core, server_core = sorted(os.sched_getaffinity(0))
    settings: list[dict[str, Any]] = [{"monitoring": "off"}, {}, {"prediction_log": "log"}]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = [Server(folder / str(n), trainer=False, **own) for n, own in enumerate(settings)]
        for server in servers:
            server.command = wrk.pinned(server_core) + server.command
            stack.callback(server.start().stop)
        cases = {}
        for name, kernel in SERVED:
            X, y, new, _ = MAIN[name].split(0)
            model = svmcore.train(X, y, type=MAIN[name].type, kernel=kernel, validation=False)
            for server in servers:
                server.upload(f"{name}-{kernel}", model)
            new = new.dropna().sample(1000, replace=True, random_state=0)
            cases[f"{name}-{kernel}"] = new.to_numpy().tolist() if model.encoder.numeric else new.to_dict("records")

        def turn(server: Server, request: wrk.Request, connections: int) -> float:
            """The others are suspended, so that what each leaves to its background threads is done in its own turn."""
            others = [one.process for one in servers if one is not server]
            with ExitStack() as resuming:
                for process in others:
                    process.send_signal(signal.SIGSTOP)
                    resuming.callback(process.send_signal, signal.SIGCONT)
                return wrk.run(server.url, request, 1, connections, client_core).per_second

        def rows() -> Iterator[list[object]]:
            for name, instances in cases.items():
                for count in (1, 1000):
                    body = json.dumps({"instances": instances[:count]}).encode()
                    request = wrk.Request(f"/predict?model={name}", body)
                    connections = CONNECTIONS if count == 1 else 2
                    rates = np.array([[turn(one, request, connections) for one in servers] for _ in range(ROUNDS)])
                    losses = (f"{1 - statistics.median(rates[:, j] / rates[:, 0]):.1%}" for j in (1, 2))
                    yield [name, count, statistics.median(rates[:, 0]), *losses]

        print_table(["Model", "Rows", "Requests a second, off", "Lost to monitoring", "With the log too"], rows())


if __name__ == "__main__":
    if sys.argv[1:2] != ["speed"]:
        alarms(sys.argv[2:])
    if sys.argv[1:2] != ["alarms"]:
        speed()
