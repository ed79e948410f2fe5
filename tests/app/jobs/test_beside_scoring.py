"""What a server that scores needs from the queue, and suffers from it: nothing."""

import os
import shutil
from pathlib import Path

from tests.app.jobs.cluster import ENDLESS, descendant, noise_csv
from tests.servers import eventually, serve

REGISTRY = Path(__file__).parents[1] / "registry/format1"


def predict(server):
    return server.http.post("/predict?model=m", json={"instances": [[0.0]]}).json()["predictions"]


def test_a_copied_registry_serves_with_no_database_and_writes_only_the_monitors_counts(tmp_path):
    shutil.copytree(REGISTRY, tmp_path / "models")

    def snapshot():
        paths = [path for path in tmp_path.rglob("*") if path.suffix != ".log" and "monitor" not in path.parts]
        return {path: path.is_dir() or path.stat().st_ctime_ns for path in paths}

    before = snapshot()
    with serve(tmp_path, trainer=False) as server:
        assert predict(server) == [2]
        for path in ("/models", "/models/m", "/jobs", "/metrics", "/"):
            assert server.http.get(path).status_code == 200, path
    assert snapshot() == before


def test_predictions_are_answered_during_a_fit_whose_every_thread_gives_way(tmp_path):
    shutil.copytree(REGISTRY, tmp_path / "models")
    with serve(tmp_path, job_priority="idle") as server:
        job = server.http.post("/train?model=n", data=ENDLESS, files={"file": ("data.csv", noise_csv())}).json()["id"]
        eventually(lambda: "fit" in server.http.get(f"/jobs/{job}").json()["progress"]["stage"], 220)
        assert [predict(server) for _ in range(200)] == [[2]] * 200
        threads = descendant(server.process.pid, "svmserve.jobs.child").threads()
        assert {os.getpriority(os.PRIO_PROCESS, thread.id) for thread in threads} == {19}
        assert server.http.get(f"/jobs/{job}").json()["status"] == "running"
