"""The servers that svmserve is compared with, each as a process of its own."""

import json
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import httpx
import joblib
import numpy as np

from benchmarks.wrk import pinned
from tests.servers import eventually, free_port

ROOT = Path(__file__).resolve().parents[1]
MLSERVER_COMMAND = ROOT / ".venv-mlserver" / "bin" / "mlserver"

SKLEARN, INTELEX, ONNX, MLSERVER = "FastAPI + scikit-learn", "FastAPI + sklearnex", "FastAPI + ONNX Runtime", "MLServer"


@dataclass(frozen=True)
class Running:
    url: str
    process: subprocess.Popen[bytes]


def installed() -> list[str]:
    """MLServer has its own pins, so it runs from .venv-mlserver, with mlserver-sklearn and httptools."""
    present = {
        SKLEARN: True,
        INTELEX: find_spec("sklearnex"),
        ONNX: find_spec("skl2onnx"),
        MLSERVER: MLSERVER_COMMAND.exists(),
    }
    return [peer for peer, found in present.items() if found]


def save(folder: Path, peer: str, name: str, estimator: Any, X: Any, y: Any) -> None:
    """Store a fitted scikit-learn `estimator` as `peer` loads it. sklearnex fits its own, with the same parameters."""
    folder = folder / peer
    folder.mkdir(exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        if peer == ONNX:
            from skl2onnx import to_onnx

            graph = to_onnx(estimator, X[:1].astype(np.float32), options={"zipmap": False})
            (folder / f"{name}.onnx").write_bytes(graph.SerializeToString())
            return
        if peer == INTELEX:
            from sklearnex.svm import SVC

            estimator = SVC(C=estimator.C, gamma=estimator.gamma).fit(X, y)
    if peer == MLSERVER:
        folder = folder / name
        folder.mkdir()
        settings = {
            "name": name,
            "implementation": "mlserver_sklearn.SKLearnModel",
            "parameters": {"uri": f"{name}.joblib"},
        }
        (folder / "model-settings.json").write_text(json.dumps(settings))
    joblib.dump(estimator, folder / f"{name}.joblib")


@contextmanager
def running(folder: Path, peer: str, core: int | None) -> Iterator[Running]:
    """The peer, once it has loaded all that `save` stored for it."""
    folder, port = folder / peer, free_port()
    command, probes = [sys.executable, "-P", str(ROOT / "benchmarks" / "peer_app.py"), str(port)], ["/ready"]
    if peer == MLSERVER:
        ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
        # With no pool of workers it scores in its own process, which on one core is its fastest.
        settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports}
        (folder / "settings.json").write_text(json.dumps(settings))
        command = [str(MLSERVER_COMMAND), "start", "."]
        probes = [f"/v2/models/{path.parent.name}/ready" for path in folder.glob("*/model-settings.json")]
    url, log = f"http://127.0.0.1:{port}", folder / "log"
    with (
        httpx.Client(base_url=url, trust_env=False, verify=False) as http,
        log.open("wb") as output,
        subprocess.Popen(pinned(core) + command, cwd=folder, stdout=output, stderr=output) as process,
    ):

        def ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"{peer} ended:\n{log.read_text()}")
            with suppress(httpx.TransportError):
                return all(http.get(probe).status_code == 200 for probe in probes)
            return False

        try:
            eventually(ready, what=peer)
            yield Running(url, process)
        finally:
            process.kill()
