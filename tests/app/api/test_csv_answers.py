"""`Accept: text/csv` on the scoring routes."""

import csv
import io
import json

import pytest

import svmcore
from svmserve.cli import main
from tests.app.api.samples import refusal

AS_CSV = {"Accept": "text/csv", "Content-Type": "text/csv"}


@pytest.fixture(scope="module", autouse=True)
def model(server):
    server.upload(
        "sheet", svmcore.train([{"size": n} for n in range(20)], ["=low"] * 10 + ["high"] * 10, probability=True)
    )


def test_the_answer_is_the_file_that_the_command_writes(server, http, tmp_path, monkeypatch):
    (tmp_path / "in.csv").write_text('id,size\n@a,1\n"b,c",18\n007,\n')
    query = {"model": "sheet", "keep": "id", "scores": True}
    answer = http.post("/predict_proba", params=query, content=(tmp_path / "in.csv").read_bytes(), headers=AS_CSV)
    rows = list(csv.reader(io.StringIO(answer.text)))
    assert [row[:2] for row in rows] == [["id", "prediction"], ["'@a", "'=low"], ["b,c", "high"], ["007", ""]]
    assert "line 4" in " ".join(json.loads(answer.headers["x-warnings"]))
    assert answer.headers["content-disposition"] == 'attachment; filename="sheet-1.csv"'
    assert answer.headers["x-model-version"] == "1"
    monkeypatch.setenv("SVMSERVE_MODELS", str(server.folder / "models"))
    flags = ["--model", "sheet", "--keep", "id", "--scores", "--probabilities", "--output", str(tmp_path / "out.csv")]
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(tmp_path / "in.csv"), *flags])
    assert answer.content == (tmp_path / "out.csv").read_bytes()


def test_a_file_of_several_batches_has_one_header_and_the_warnings_of_its_last_row(http):
    content = "note,size\n" + f"{'x' * 90},1\n" * 60_000 + "last,\n"
    answer = http.post("/predict?model=sheet", content=content, headers=AS_CSV)
    assert answer.text.split() == ["prediction", *["'=low"] * 60_000, '""']
    assert "line 60002" in answer.headers["x-warnings"]


def test_a_bad_row_is_refused_as_in_json(http):
    assert "line 3" in refusal(http.post("/predict?model=sheet", content="size\n1\nten\n", headers=AS_CSV), 422)
