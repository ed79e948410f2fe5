"""Monitoring, the prediction log and feedback on a real server with two workers."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import svmcore
from svmserve import Client
from svmserve.cli import main
from tests.app.api.samples import metric, npy, refusal
from tests.servers import Server, eventually

X = np.random.default_rng(0).normal(size=(1500, 2))
LABELS = np.where(X[:, 0] > 0, "up", "down")
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(town=np.where(np.arange(1500) % 2, "Ely", "Rye"))
FORMAT_1 = Path(__file__).parents[2] / "svmcore" / "fixtures" / "format1-table.safetensors"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitored")
    server = Server(
        folder, workers=2, trainer=False, prediction_log="log", admin_key="admin", api_key="scoring"
    ).start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url, "admin") as client:
        yield client


def logged(server, model):
    return pq.read_table(server.folder / "log" / model).to_pylist()


def test_every_path_is_counted_and_logged_once_and_kept_through_a_restart(server):
    server.upload("paths", model := svmcore.train(X[:500], LABELS[:500], kernel="rbf", probability=True))
    rows, csv = (X[500:510] + np.array([0, 9])).tolist(), {"Content-Type": "text/csv"}
    text = "".join(f"{a},{b}\n" for a, b in rows).encode()
    tensor = {"name": "input-0", "shape": [10, 2], "datatype": "FP64", "data": rows}
    names = {"name": "ids", "shape": [10], "datatype": "INT64", "data": list(range(10))}
    requests = [
        ("/predict", {"json": {"instances": rows, "ids": list(range(10))}}),
        ("/predict", {"json": {"instances": rows}, "headers": {"Connection": "close"}}),
        ("/predict_proba", {"content": npy(rows), "headers": {"Content-Type": "application/x-npy"}}),
        ("/decision_function", {"content": text, "headers": csv}),
        ("/predict", {"content": text, "headers": csv | {"Accept": "text/csv"}}),
        ("/predict", {"content": gzip.compress(text), "headers": csv | {"Accept": "application/x-ndjson"}}),
        ("/v2/models/paths/infer", {"json": {"inputs": [tensor, names], "outputs": [{"name": "predict_proba"}]}}),
    ]
    for route, request in requests:
        with server.client("scoring") as http:  # a new connection may reach the other worker
            http.post(route, params=None if "v2" in route else {"model": "paths"}, **request).raise_for_status()
    refusal(server.http.post("/predict?model=paths", json={"instances": [*rows, [1, "x"]]}), 422)
    server.stop()
    server.start()

    report = server.http.get("/models/paths/monitor").json()
    assert report["rows"] == report["predictions"]["rows"] == sum(one["rows"] for one in report["timeline"]) == 70
    assert [(one["drifted"], one["out_of_range"]) for one in report["columns"]][1] == (True, 1)
    assert metric(server.http, "svmserve_monitor_column_drifted", model="paths", column="1") == 1
    assert metric(server.http, "svmserve_monitor_rows", model="paths") == 70
    log, answers = logged(server, "paths"), model.score(np.array(rows)).predictions()
    sent = sorted((list(map(float, json.loads(one["input"]))), one["prediction"]) for one in log)
    assert sent == sorted(zip(rows * 7, answers * 7, strict=True))
    assert sorted(one["id"] for one in log if one["id"]) == sorted(list(map(str, range(10))) * 2)
    assert [sum(one[name] is not None for one in log) for name in ("probabilities", "scores")] == [20, 10]


def test_workers_are_summed_within_ten_seconds_and_no_value_is_stored(server, client):
    server.upload("towns", svmcore.train(FRAME[:500], LABELS[:500], kernel="rbf"))
    for _ in range(30):
        with server.client("scoring") as http:
            row = {"a": 0.123456789, "b": None, "town": "Zanzibar"}
            http.post("/predict?model=towns", json={"instances": [row]}).raise_for_status()

    def stored():
        latest = {}
        for path in sorted(folder.glob("*.json"), key=lambda path: int(path.stem.rpartition("-")[2])):
            latest[path.stem.rpartition("-")[0]] = path.read_text()
        return sum(json.loads(text)["rows"] for text in latest.values()) == 30 and "".join(latest.values())

    folder = server.folder / "models" / "towns" / "monitor"
    text = eventually(stored, 10, "both workers' counts")
    assert "Zanzibar" not in text
    assert "." not in text
    report = client.monitor("towns", since="10m")
    assert (report.rows, report.columns[1].missing, report.columns[2].unseen) == (30, 1, 1)
    assert client.monitor("towns", since="2020-01-01", until="1h").rows == 0
    client.delete_model("towns")
    assert not list(folder.iterdir())
    assert not list((server.folder / "log" / "towns").glob("*.parquet"))


def test_feedback_judges_each_version_on_what_it_has_just_answered(server, client, tmp_path, capsys, monkeypatch):
    server.upload("judged", svmcore.train(FRAME[:500], LABELS[:500], kernel="rbf"))
    server.upload("judged", svmcore.train(FRAME[:500], np.where(X[:500, 0] > 1, "up", "down"), kernel="rbf"))
    first = client.predict("judged", FRAME[500:900], ids=range(500, 900))
    FRAME[800:].rename_axis("key").to_csv(tmp_path / "rows.csv")
    second = client.predict("judged", tmp_path / "rows.csv", version=2, ids="key")
    found = client.feedback("judged", [str(n) for n in range(490, 1500)], LABELS[490:])
    assert (found.labels, found.matched, found.unknown) == (1010, 1000, [str(n) for n in range(490, 500)])
    assert [(one.version, one.metrics.rows, one.metrics.accuracy) for one in found.results] == [
        (1, 400, pytest.approx((first == LABELS[500:900]).mean())),
        (2, 700, pytest.approx((second == LABELS[800:]).mean())),
    ]

    pd.DataFrame({"truth": LABELS}).rename_axis("key").to_csv(tmp_path / "labels.csv")
    monkeypatch.chdir(server.folder)
    monkeypatch.setenv("SVMSERVE_PREDICTION_LOG", "log")
    monkeypatch.setattr("svmserve.monitoring.prediction_log.WRITE_SECONDS", 0)
    with pytest.raises(SystemExit, match="0"):
        main(["feedback", str(tmp_path / "labels.csv"), "-m", "judged", "--ids", "key", "--target", "truth"])
    shown = capsys.readouterr().out
    assert "1,000 of 1,500 ids" in shown
    assert f"{found.results[1].metrics.accuracy:.2%}" in shown
    client.predict("judged", FRAME.assign(b=FRAME.b + 1))

    def checked():
        with pytest.raises(SystemExit) as ended:
            main(["monitor", "-m", "judged", "--check"])
        return ended.value.code == 3

    eventually(checked, 10, "the drift to be seen with no server")
    assert ["b", "yes"] in [line.split()[:2] for line in capsys.readouterr().out.splitlines()]


def test_a_format_1_model_says_that_it_has_no_profile(server, client):
    server.http.post("/models/old/versions", content=FORMAT_1.read_bytes()).raise_for_status()
    with server.client("admin") as http:
        http.post("/predict?model=old", json={"instances": [svmcore.load(FORMAT_1).example()]}).raise_for_status()
        report = http.get("/models/old/monitor").json()
    assert (report["profile"], report["rows"], report["columns"], report["drifted"]) == (False, 1, [], False)
    assert "no profile" in report["warnings"][0]


def test_refusals(server):
    server.upload("strict", svmcore.train(X[:50], LABELS[:50], kernel="linear", validation=False))
    with server.client("scoring") as http:
        refusal(http.get("/models/strict/monitor"), 403)
        refusal(http.post("/models/strict/feedback", json={"ids": [1], "targets": ["up"]}), 403)
        for ids, reason in (
            ([1, 2], "1 rows but 2 ids"),
            ([[1]], "id 0 is [1]"),
            ("a", "send a list"),
            ([1e17], "as text"),
        ):
            assert reason in refusal(http.post("/predict?model=strict", json={"instances": [[0, 0]], "ids": ids}), 422)
    assert "is no time" in refusal(server.http.get("/models/strict/monitor?since=yesterday"), 422)
    assert "is empty" in refusal(server.http.get("/models/strict/monitor?since=1h&until=2h"), 422)
    refusal(server.http.get("/models/strict/monitor?version=9"), 404)
    refusal(server.http.post("/models/absent/feedback", json={"ids": [1], "targets": ["up"]}), 404)
