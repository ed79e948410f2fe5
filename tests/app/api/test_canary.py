"""A canary on a real server, and the comparisons that it feeds."""

import asyncio
import json
from functools import cache

import numpy as np
import pytest

import svmcore
from svmserve import Client, ServerError
from svmserve.api import comparisons
from svmserve.errors import Invalid
from svmserve.records import Comparison, routing_key_bytes
from svmserve.registry import Registry, routed
from svmserve.scoring import InferRequest, RowsRequest, ScoringLimits
from svmserve.scoring.comparison import compare
from svmserve.scoring.parameters import DecisionFunction, Predict
from svmserve.settings import Settings

X = np.arange(0.25, 10, 0.5)[:, None]
ROW = {"instances": [[4.5]]}
TENSOR = {"inputs": [{"name": "x", "shape": [1, 1], "datatype": "FP64", "data": [4.5]}]}
LIMITS = ScoringLimits(Settings().limits(), Settings().limits(), 10**6)
JSON = RowsRequest.of(Predict(), b"application/json")


@cache
def split_at(boundary):
    """It answers high above the boundary."""
    labels = np.where(X[:, 0] > boundary, "high", "low")
    return svmcore.train(X, labels, kernel="linear", C=1000, validation=False)


def body(*values):
    return json.dumps({"instances": [[value] for value in values]}).encode()


@pytest.fixture
def client(server):
    """For 4.5, version 1 of the model `trial` says low and version 2 says high."""
    with Client(server.url) as client:
        if "trial" not in [info.name for info in client.models()]:
            client.upload("trial", split_at(6))
            client.upload("trial", split_at(3))
        yield client


def test_a_key_stays_on_its_side_on_every_route_and_path_and_each_answer_names_its_version(server, client):
    info = client.canary("trial", 2, 0.5)
    assert (info.canary.version, info.canary.share, info.history[-1].action) == (2, 0.5, "canary")
    assert [listed.canary for listed in client.models() if listed.name == "trial"] == [info.canary]
    state, seen = Registry(Settings(models=str(server.folder / "models"))).state("trial"), set()
    for key in "abcdefghé":
        version, label = (1, "low") if routed(state, key.encode()) == "live" else (2, "high")
        seen.add(version)

        def post(path, key=key, headers=None, **sent):
            return server.http.post(path, headers={b"X-Routing-Key": key.encode(), **(headers or {})}, **sent).json()

        answers = [
            post("/predict?model=trial", json=ROW),
            post("/predict?model=trial&version=live", content=iter([body(4.5)])),  # chunked, so through ASGI
            post(
                "/predict?model=trial",
                headers={"Content-Type": "text/csv", "Accept": "application/x-ndjson"},
                content=b"4.5\n",
            ),
        ]
        assert [(answer["version"], answer["predictions"]) for answer in answers] == [(version, [label])] * 3
        assert post("/decision_function?model=trial", json=ROW)["version"] == version
        inferred = post("/v2/models/trial/infer", json=TENSOR)
        assert (inferred["model_version"], inferred["outputs"][0]["data"]) == (str(version), [label])
        assert client.score("trial", [[4.5]], routing_key=key).version == version
        assert client.predict("trial", [[4.5]], routing_key=key).tolist() == [label]
        assert post("/predict?model=trial&version=1", json=ROW)["version"] == 1
    assert seen == {1, 2}


def test_requests_with_no_key_are_shared_out(server, client):
    client.canary("trial", 2, 0.25)
    versions = [server.http.post("/predict?model=trial", json=ROW).json()["version"] for _ in range(400)]
    assert 55 < versions.count(2) < 145  # five standard deviations
    client.canary("trial", 2, 0)
    assert {server.http.post("/predict?model=trial", json=ROW).json()["version"] for _ in range(50)} == {1}
    assert client.end_canary("trial").canary is None


def test_only_scoring_is_routed(client):
    client.canary("trial", 2, 1)
    assert client.version("trial").version == 1
    assert list(client.evaluate("trial", [[1], [9]], ["low", "high"])) == [1]
    assert client.rollback("trial").aliases == {"live": 1}
    assert client.score("trial", [[4.5]]).version == 1


def test_bad_requests_say_what_to_send(server, client):
    for sent in (
        {"version": 2},
        {"version": 2, "share": "0.1"},
        {"version": 2, "share": True},
        {"version": 2, "share": 10},
    ):
        response = server.http.put("/models/trial/canary", json=sent)
        assert (response.status_code, "from 0" in response.text) == (422, True)
    with pytest.raises(ServerError, match="live already"):
        client.canary("trial", 1, 0.1)
    with pytest.raises(Invalid, match="routing key"):
        client.predict("trial", [[1]], routing_key="a\r\nb")


def test_labels_are_compared_whatever_was_asked_for():
    requests = [
        (JSON, body(1, 4, 5, 9)),
        (RowsRequest.of(DecisionFunction(), b"text/csv"), b"4.5\n8\n"),
        (InferRequest("trial", "live"), json.dumps(TENSOR).encode()),
        (JSON, body(None, 1)),
        (JSON, body("ten")),
    ]
    assert compare(split_at(6), split_at(3), requests, LIMITS) == Comparison(rows=8, disagreeing=4, failed=1)


def test_a_row_that_only_one_version_sets_aside_counts_as_refused():
    rows = [{"a": n, "b": n % 3} for n in range(10)]
    options = {"kernel": "linear", "validation": False}
    live, shadow = (svmcore.train(rows, list("xxxxxyyyyy"), ignore=left, **options) for left in (["b"], []))
    sent = json.dumps({"instances": [{"a": 0, "b": "ten"}, {"a": 0, "b": 0}]}).encode()
    request = RowsRequest.of(Predict(rejects=True), b"application/json")
    assert compare(live, shadow, [(request, sent)], LIMITS) == Comparison(rows=1, failed=1)


def test_a_routing_key_is_the_same_as_a_number_and_as_text():
    assert {routing_key_bytes(key) for key in (7, 7.0, np.float64(7), np.int64(7), " 7")} == {b"7"}


def test_regressors_are_compared_by_their_difference():
    options = {"type": "svr", "kernel": "linear", "C": 1000, "epsilon": 0, "validation": False}
    once, twice = (svmcore.train(X, factor * (X[:, 0] - 3), **options) for factor in (1, 2))
    found = compare(once, twice, [(JSON, body(4, 8, 1))], LIMITS)
    assert (found.rows, found.difference, found.absolute_difference) == pytest.approx((3, 4, 8), abs=0.05)


def test_a_shadow_is_compared_later_and_what_has_no_room_or_cannot_load_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(comparisons, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(comparisons, "MOST_REQUESTS", 3)
    settings = Settings(models=str(tmp_path), refresh_seconds=0.005)
    registry = Registry(settings)
    for boundary in (6, 3, 2):
        registry.publish("m", split_at(boundary))
    good, broken = registry.set_canary("m", 2, 0), registry.set_canary("m", 3, 0)
    (tmp_path / "m/files" / broken.versions[3].file).unlink()

    async def run():
        recorded = asyncio.Queue()
        queue = comparisons.Comparisons(settings, LIMITS, lambda *found: recorded.put_nowait(found))
        try:
            queue.offer(broken, JSON, body(1))
            for sent in (tmp_path / "large", *[body(1, 4.5)] * 4):
                queue.offer(good, JSON, sent)
            return [await recorded.get(), await recorded.get()]
        finally:
            queue.close()

    assert asyncio.run(run()) == [
        ("m", 1, 3, Comparison(dropped=1)),
        ("m", 1, 2, Comparison(rows=4, disagreeing=2, dropped=3)),
    ]
