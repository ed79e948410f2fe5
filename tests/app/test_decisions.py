"""Thresholds, explanations and intervals give the same answers through every interface."""

import io
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import svmcore
from svmserve import Client
from svmserve.cli import main
from svmserve.scoring import Effort, RowsRequest
from svmserve.scoring.parameters import Explain, Predict
from tests.app.api.samples import FLOWERS, iris_model, refusal, score
from tests.servers import serve

CHURN = Path(__file__).parents[2] / "examples" / "churn.csv"
ROWS = pd.read_csv(CHURN).drop(columns="churn").dropna()
FILE = ROWS.to_csv(index=False)
TEXTS = ["please refund this broken parcel now", "thanks for the lovely quick parcel", "secretword refund broken"] * 10
WIDE = sparse.random(40, 5000, 0.002, "csr", random_state=np.random.default_rng(0))


@cache
def models():
    return {
        "churn": svmcore.train(CHURN, target="churn", kernel="rbf", probability=True, threshold=0.15),
        "bill": svmcore.train(CHURN, target="bill", ignore="churn", kernel="rbf"),
        "flowers": iris_model(probability=True),
        "notes": svmcore.train([{"note": text} for text in TEXTS], [1, 0, 1] * 10, text="note", validation=False),
        "wide": svmcore.train(WIDE, np.arange(40) % 2, validation=False),
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"refresh_seconds": 0.01, "max_outputs": 2000, "admin_key": "admin", "api_key": "scoring"}
    with serve(tmp_path_factory.mktemp("decisions"), trainer=False, **settings) as running:
        for name, model in models().items():
            running.upload(name, model)
        yield running


@pytest.fixture
def client(server):
    with Client(server.url, "scoring") as opened:
        yield opened


@pytest.fixture(params=["offline", "url"])
def command(request, server, tmp_path, monkeypatch):
    monkeypatch.setenv("SVMSERVE_MODELS", str(server.folder / "models"))
    monkeypatch.setenv("SVMSERVE_ADMIN_KEY", "admin")

    def predict(content, *flags):
        (file := tmp_path / "rows").write_text(content)
        place = ["--url", server.url] * (request.param == "url")
        with pytest.raises(SystemExit, match="0"):
            main(["predict", str(file), "-o", str(tmp_path / "out.csv"), *flags, *place])
        return pd.read_csv(tmp_path / "out.csv")

    return predict


def test_every_route_labels_by_the_threshold(server, client):
    rows = ROWS.to_dict("records")
    answer = score(server.http, "/predict_proba", "churn", rows)
    chances = np.array(answer["probabilities"])[:, 1]
    expected = np.where(chances >= 0.15, "yes", "no").tolist()
    between = np.flatnonzero((chances > 0.15) & (chances < 0.5))
    assert answer["predictions"] == expected == client.predict("churn", FILE.encode()).tolist()
    for route in ("/predict", "/explain"):
        assert score(server.http, route, "churn", [rows[between[0]]])["predictions"] == ["yes"]
    types = {"plan": "BYTES", "months": "FP64", "bill": "FP64", "calls": "FP64"}
    inputs = [{"name": n, "datatype": t, "shape": [100], "data": ROWS[n][:100].tolist()} for n, t in types.items()]
    assert (
        server.http.post("/v2/models/churn/infer", json={"inputs": inputs}).json()["outputs"][0]["data"]
        == expected[:100]
    )


def test_the_client_explains_as_the_model_does_in_parts_and_from_files(client):
    # Each is more than one answer may hold.
    for name, rows in (
        ("churn", ROWS),
        ("churn", FILE.encode()),
        ("flowers", np.tile(FLOWERS, (3, 1))),
        ("wide", WIDE),
    ):
        found, expected = client.explain(name, rows), models()[name].explain(rows)
        assert (found.columns, found.compared, found.method) == (expected.columns, expected.compared, "exact")
        np.testing.assert_allclose(found.base, expected.base, atol=1e-12)
        assert abs(found.contributions - expected.contributions).max() < 1e-12


def test_an_explanation_adds_up_to_the_served_score_and_is_null_for_an_empty_row(server):
    rows = [*ROWS[:2].to_dict("records"), dict.fromkeys(ROWS)]
    answer = score(server.http, "/explain", "churn", rows, scores=True)
    assert answer["columns"] == list(ROWS) and answer["contributions"][2] is None
    assert [answer["base"] + sum(row) for row in answer["contributions"][:2]] == pytest.approx(answer["scores"][:2])
    answer = score(server.http, "/predict_proba", "flowers", [[None] * 4, FLOWERS[60].tolist()], explain=True)
    assert answer["compared"][1][0] == answer["predictions"][1] == "versicolor"
    assert answer["base"][0] is None and answer["compared"][0] is None


def test_the_scoring_key_sees_only_its_own_words(server):
    with server.client("scoring") as http:
        answer = score(http, "/explain", "notes", ["a refund, thanks"])
    words = answer["words"][0]["note"]
    assert words.keys() == {"refund", "thanks"} and words["refund"] > 0 > words["thanks"]
    assert not {"secretword", "broken", "parcel", "lovely"} & set(json.dumps(answer).split('"'))


def test_explanations_are_bounded_like_other_answers(server):
    assert "SVMSERVE_MAX_OUTPUTS" in refusal(
        server.http.post("/explain?model=churn", json=ROWS.to_dict("records")), 413
    )
    model = svmcore.train(FLOWERS, FLOWERS[:, 0] > 6, kernel="sigmoid", validation=False)
    explaining, predicting = (RowsRequest.of(kind(), b"application/json") for kind in (Explain, Predict))
    one, many = (json.dumps(FLOWERS[:1].tolist() * count).encode() for count in (1, 20_000))
    assert [predicting.effort(model, body) for body in (one, many)] == [Effort.QUICK, Effort.MODERATE]
    assert [explaining.effort(model, body) for body in (one, many)] == [Effort.MODERATE, Effort.HEAVY]


def test_intervals_are_served_and_refused_in_words(server, client):
    expected = models()["bill"].predict_interval(ROWS, 0.8)
    np.testing.assert_allclose(client.predict_interval("bill", ROWS, 0.8), expected)
    answer = score(server.http, "/predict", "bill", [ROWS.iloc[0].to_dict(), dict.fromkeys(ROWS)], interval=0.8)
    assert answer["intervals"] == [pytest.approx(expected[0]), None]
    for query, words in (
        ("bill&interval=90", "less than 1"),
        ("bill&interval=0.9999", "at most 0.997"),
        ("churn&interval=0.9", "for regressors"),
    ):
        assert words in refusal(server.http.post(f"/predict?model={query}", json=ROWS[:1].to_dict("records")), 422)


def test_the_command_writes_intervals_and_contributions(command):
    out = command(FILE, "-m", "bill", "--interval", "0.9", "--explain", "--scores")
    np.testing.assert_allclose(out[["low", "high"]], models()["bill"].predict_interval(ROWS))
    np.testing.assert_allclose(out["base"] + out.filter(like="contribution_").sum(axis=1), out["score"])
    assert set(out["method"]) == {"exact"}


def test_the_command_names_the_runner_up_the_words_and_a_sparse_rows_entries(command):
    out = command("6.9,3.1,5.4,2.1\n", "-m", "flowers", "--explain", "--probabilities")
    assert out.loc[0, ["prediction", "runner_up"]].tolist() == ["virginica", "versicolor"]
    assert command("note\nrefund it\n", "-m", "notes", "--explain")["words_note"][0].startswith("refund:+")
    row = json.dumps({"indices": WIDE[0].indices.tolist(), "values": WIDE[0].data.tolist()})
    out = command(row + "\n", "-m", "wide", "--explain", "--scores")
    entries = np.loadtxt(io.StringIO(out["contributions"][0].replace(" ", "\n")), delimiter=":")
    assert entries[:, 0].tolist() == WIDE[0].indices.tolist()
    assert out["base"][0] + entries[:, 1].sum() == pytest.approx(out["score"][0])
