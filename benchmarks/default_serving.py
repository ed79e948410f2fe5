"""One-row requests a second on one core: a default model, against FastAPI in front of LightGBM at its defaults.

    python -m benchmarks.default_serving

LightGBM is served at its fastest: the bare booster, on a row of numbers whose categories the caller has already coded.
svmserve gets the row as the user has it, by name, and keeps its default logs and metrics.
"""

import json
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import lightgbm
import pandas as pd

import svmcore
from benchmarks import peer_servers, wrk
from benchmarks.tables import MAIN
from benchmarks.timing import geometric_mean, print_table
from tests.servers import Server

TABLES = ("Telco", "adult", "magic04", "housing", "concrete")
ROUNDS, CONNECTIONS = 3, 16


def main() -> None:
    *_, client_core, server_core = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = Server(folder / "svmserve", trainer=False)
        server.command = wrk.pinned(server_core) + server.command
        stack.callback(server.start().stop)
        bodies, ratios = {}, []
        for name in TABLES:
            table = MAIN[name]
            X, y, *_ = table.split(0)
            server.upload(name, svmcore.train(X, y, type=table.type, validation=False))
            coded = X.apply(lambda one: one if pd.api.types.is_numeric_dtype(one) else one.astype("category").cat.codes)
            learner = lightgbm.LGBMRegressor if table.type == "svr" else lightgbm.LGBMClassifier
            booster = learner(verbose=-1).fit(coded.to_numpy(), y).booster_
            peer_servers.save(folder, peer_servers.SKLEARN, name, booster, X, y)
            bodies[name] = X.dropna()[:1].to_dict("records"), coded.dropna()[:1].to_numpy().tolist()
        urls = server.url, stack.enter_context(peer_servers.running(folder, peer_servers.SKLEARN, server_core)).url

        def rate(url: str, name: str, row: object) -> float:
            request = wrk.Request(f"/predict?model={name}", json.dumps({"instances": row}).encode())
            return wrk.run(url, request, 1, CONNECTIONS, client_core).per_second

        def rows() -> Iterator[list[object]]:
            for name in TABLES:
                turns = [
                    [rate(url, name, row) for url, row in zip(urls, bodies[name], strict=True)] for _ in range(ROUNDS)
                ]
                ours, theirs = map(statistics.median, zip(*turns, strict=True))
                ratios.append(ours / theirs)
                yield [name, ours, theirs, ratios[-1]]
            yield ["Geometric mean", None, None, geometric_mean(ratios)]

        print_table(["Requests a second", "svmserve", "FastAPI + LightGBM", "Times faster"], rows())


if __name__ == "__main__":
    main()
