"""The client against a real server. Expected answers come from the same model scored in this process."""

import subprocess
import sys
import threading
from decimal import Decimal
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import svmcore
from svmserve import Client, JobFailed, ServerError, Unreachable
from tests.servers import free_port, serve

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 4))
Y = np.array(["a", "b", "c", "d"])[(X[:, 0] > 0) + 2 * (X[:, 1] > 0)]
FRAME = pd.DataFrame({"size": X[:, 0].round(3), "shade": np.where(X[:, 1] > 0, "dark", "007"), "target": X[:, 2]})
QUICK = {"validation": False}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"admin_key": "admin", "api_key": "scoring", "refresh_seconds": 0.01, "max_outputs": 1000}
    with serve(tmp_path_factory.mktemp("client"), **settings) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url, "admin") as opened:
        yield opened


@pytest.fixture(scope="module")
def small_parts(server):
    with Client(server.url, "scoring", chunk_bytes=2000) as opened:
        yield opened


@pytest.fixture(scope="module")
def quadrants(client):
    model = svmcore.train(X, Y, probability=True, **QUICK)
    client.upload("quadrants", model)
    return model


@pytest.mark.parametrize(
    ("source", "y"),
    [
        (X, Y),
        (X, X[:, 0] > 0),
        (X.tolist(), [2**53 + int(x > 0) for x in X[:, 0]]),
        (X, np.where(X[:, 0] > 0, "007", "7")),
        (FRAME, pd.Series(Y)),
        (FRAME.assign(code=pd.Categorical(np.arange(400) % 7), zip=pd.Categorical(["10", "20"] * 200)), Y),
        (pl.from_pandas(FRAME), X[:, 3]),
        (FRAME.to_dict("records"), Y),
        (sparse.csr_matrix(np.c_[X * (abs(X) > 1), np.zeros(400)]), Y),
    ],
)
def test_training_over_the_wire_gives_the_model_that_training_here_does(client, source, y):
    trained = client.train("wire", source, y, promote=True, force=True, C=2, tol=1e-7, **QUICK)
    here = svmcore.train(source, y, C=2, tol=1e-7, **QUICK)
    assert trained.live
    assert list(map(repr, trained.report.classes or ())) == list(map(repr, here.classes or ()))
    predictions = client.predict("wire", source)
    assert predictions.dtype == here.predict(source).dtype
    assert predictions.tolist() == (
        here.predict(source).tolist() if here.classes else pytest.approx(here.predict(source), abs=1e-5)
    )
    np.testing.assert_allclose(client.decision_function("wire", source), here.decision_function(source), atol=1e-5)


def test_a_file_is_trained_on_with_progress_and_then_evaluated(client, tmp_path):
    FRAME.assign(kind=Y).to_csv(file := tmp_path / "shades.csv", index=False)
    seen = []
    trained = client.train("shades", file, target="kind", ignore=["target"], progress=seen.append)
    assert (trained.version, trained.live, seen[-1].fraction) == (1, True, 1)
    assert [step.fraction for step in seen] == sorted(step.fraction for step in seen)
    assert trained.report.validation.accuracy > 0.95
    assert client.version("shades").options["ignore"] == ["target"]
    right = np.mean(client.predict("shades", file) == Y)
    assert client.evaluate("shades", file)[1].accuracy == pytest.approx(right)
    assert client.evaluate("shades", FRAME, Y, versions=[1])[1].accuracy == pytest.approx(right)


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, np.ndarray.tolist, list, pd.DataFrame, sparse.csr_matrix]
)
def test_rows_sent_in_parts_come_back_whole_and_in_order(small_parts, quadrants, form):
    assert small_parts.predict("quadrants", form(X)).tolist() == quadrants.predict(X).tolist()
    scores = small_parts.decision_function("quadrants", form(X), shape="ovo")
    np.testing.assert_allclose(scores, quadrants.decision_function(X, "ovo"), atol=1e-9)


def test_one_row_scores_as_it_does_among_many(client, quadrants):
    alone = client.decision_function("quadrants", X[:1])
    np.testing.assert_allclose(alone, quadrants.decision_function(X)[:1], atol=1e-9)


def test_parts_shrink_to_what_the_server_allows(client, quadrants, tmp_path):
    np.save(file := tmp_path / "rows.npy", X)
    for rows in (X, file):  # 400 rows of 4 probabilities are over this server's 1,000 outputs
        np.testing.assert_allclose(client.predict_proba("quadrants", rows), quadrants.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    "style", [{}, {"sep": ";", "decimal": ","}, {"encoding": "utf-16", "sep": "\t"}, {"header": False}]
)
def test_a_file_scores_as_it_does_here(client, small_parts, tmp_path, style):
    model = svmcore.train(FRAME, Y, **QUICK)
    client.upload("parts", model, promote=True, force=True)
    FRAME.to_csv(file := tmp_path / "rows.csv", index=False, **style)
    np.testing.assert_allclose(small_parts.decision_function("parts", file), model.decision_function(FRAME), atol=1e-9)


def test_a_libsvm_file_keeps_the_models_index_base(client, small_parts, tmp_path):
    (train := tmp_path / "train").write_text("1 0:2 2:5\n-1 0:1 1:1\n")
    (test := tmp_path / "test").write_text("1 2:5\n-1 1:1\n1\n" * 200)
    client.upload("zero", model := svmcore.train(train, **QUICK))
    expected = model.decision_function([[0, 0, 5], [0, 1, 0], [0, 0, 0]] * 200)
    np.testing.assert_allclose(small_parts.decision_function("zero", test), expected, atol=1e-9)


def test_all_parts_come_from_one_version_even_across_a_promotion(client, small_parts):
    for shift in (0, 100):
        client.upload("swap", svmcore.train(X, X[:, 0] + shift, **QUICK))

    class Promoting(list):
        def __getitem__(self, part):
            if part.start:
                client.promote("swap", 2)
            return super().__getitem__(part)

    answers = small_parts.score("swap", Promoting(X.tolist()))
    assert client.model("swap").aliases == {"live": 2}
    assert answers.version == 1
    assert answers.predictions.max() < 50


def test_empty_rows_and_bad_cells_are_placed_in_the_callers_rows(small_parts, quadrants):
    rows = X.copy()
    rows[399] = np.nan
    with pytest.warns(UserWarning, match="in the part that starts at row .* no value at all"):
        predictions, scores = small_parts.predict("quadrants", rows), small_parts.predict_proba("quadrants", rows)
    assert predictions[399] is None
    assert np.isnan(scores).any(axis=1).nonzero()[0].tolist() == [399]
    rows[399] = np.inf
    with pytest.raises(ServerError, match=r"starts at row \d+: row \d+") as refusal:
        small_parts.predict("quadrants", rows)
    assert sum(int(word.strip(":,")) for word in str(refusal.value).split()[7:10:2]) == 399


def test_errors_carry_the_servers_message_and_status(client, small_parts, quadrants):
    with pytest.raises(ServerError, match='no model "absent"') as refusal:
        client.predict("absent", X[:1])
    assert refusal.value.status == 404
    with pytest.raises(ServerError, match="the API key opens only scoring"):
        small_parts.models()
    with pytest.raises(ServerError, match="infinite"):
        client.predict("quadrants", [[1, 2, 3, float("inf")]])
    with pytest.raises(JobFailed, match="infeasible") as failure:
        client.train("never", X, X[:, 0] > 2, type="nu_svc", nu=0.9)
    assert failure.value.job.status == "failed"
    with pytest.raises(svmcore.InputError, match='unknown option "gama"'):
        client.train("never", X, Y, gama=1)
    with pytest.raises(svmcore.InputError):
        client.train("never", X[:2], [1, "1"])


def test_a_wait_that_times_out_leaves_the_job_and_ctrl_c_cancels_it(client):
    noise = RANDOM.normal(size=(20_000, 20)), RANDOM.integers(2, size=20_000)
    job = client.submit("slow", *noise, tune=True, idempotency_key="once")
    assert client.submit("slow", *noise, tune=True, idempotency_key="once").id == job.id
    with pytest.raises(TimeoutError):
        client.wait(job.id, timeout=0.1)
    assert client.cancel(job.id).status == "cancelled"
    with pytest.raises(JobFailed, match="cancelled"):
        client.wait(job.id)

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.train("slow", *noise, tune=True, progress=interrupt)
    assert [job.status for job in client.jobs("slow")] == ["cancelled", "cancelled"]


def test_no_server_and_another_kind_of_server_are_told_apart():
    with Client(f"http://user:secret@127.0.0.1:{free_port()}") as client, pytest.raises(Unreachable) as failure:
        client.models()
    assert "secret" not in str(failure.value)

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(b"<html>")

    with HTTPServer(("127.0.0.1", 0), Page) as other, Client(f"http://127.0.0.1:{other.server_port}") as client:
        threading.Thread(target=other.handle_request).start()
        with pytest.raises(ServerError, match="not as svmserve does"):
            client.models()


def test_a_files_bytes_are_taken_as_the_file_is(client):
    content = FRAME.assign(kind=Y).to_csv(index=False).encode()
    client.train("content", content, target="kind", **QUICK)
    here = svmcore.train(content, target="kind", **QUICK)
    assert client.predict("content", content).tolist() == here.predict(content).tolist()
    assert client.evaluate("content", content)[1].accuracy == here.evaluate(content).accuracy


@pytest.mark.parametrize(("cell", "value"), [("1,250", 1.25), ("1.250", 1250)])
def test_the_model_settles_the_decimal_mark_of_a_file(client, small_parts, cell, value):
    content = b"a;b;y\n0,5;1;0,5\n1,5;2;1,5\n2.000,5;1;2.000,5\n"
    client.upload(
        "comma", model := svmcore.train(content, target="y", kernel="linear", **QUICK), promote=True, force=True
    )
    answers = small_parts.predict("comma", b"a;b\n" + f"{cell};1\n".encode() * 400)
    np.testing.assert_allclose(answers, model.predict([[value, 1]] * 400))


@pytest.mark.parametrize("place", [0, 50], ids=["in the first rows", "further down"])
@pytest.mark.parametrize(("trained", "shown", "value"), [("0.5", "2,5", 1100), ("0,5", "2.5", 1.1)])
def test_a_decimal_mark_shown_in_one_row_holds_for_all(client, small_parts, trained, shown, value, place):
    model = svmcore.train(f"a;b;y\n{trained};1;1\n9;2;9\n2000;1;2000\n".encode(), target="y", kernel="linear", **QUICK)
    client.upload("mark", model, promote=True, force=True)
    content = "a;b\n" + "7;1\n" * place + f"{shown};1\n" + "1.100;1\n" * 600
    expected = model.predict([[7, 1]] * place + [[2.5, 1]] + [[value, 1]] * 600)
    np.testing.assert_allclose(model.predict(content.encode()), expected)
    np.testing.assert_allclose(small_parts.predict("mark", content.encode()), expected)


@pytest.mark.parametrize("form", [np.asarray, lambda rows: pd.DataFrame(rows).astype({0: str})], ids=["array", "frame"])
def test_only_a_file_may_hold_the_target_among_the_rows_to_score(client, small_parts, tmp_path, form):
    labelled = np.c_[X, X[:, 0]]
    client.upload("wide", model := svmcore.train(labelled, target=4, **QUICK), promote=True, force=True)
    with pytest.raises(ServerError, match="the model takes 4"):
        client.predict("wide", form(labelled))
    np.testing.assert_allclose(client.predict("wide", form(X)), model.predict(X))
    np.save(tmp_path / "labelled.npy", labelled)
    np.testing.assert_allclose(small_parts.predict("wide", tmp_path / "labelled.npy"), model.predict(X))


@pytest.mark.parametrize(
    ("training", "options", "content"),
    [
        (b"a,red\nb,blue\n" * 9, {"target": 0, "header": False}, b"red\n" + b"blue\n" * 500),
        (b"2023,name,2024,y\n" + b"1,u,2,a\n3,v,5,b\n" * 9, {"target": "y"}, b"2024,name,2023\n" + b"2,u,1\n" * 500),
    ],
    ids=["a row that looks like a header", "a header that looks like a row"],
)
def test_the_model_settles_the_first_row_of_a_file(client, small_parts, training, options, content):
    client.upload("first", model := svmcore.train(training, **options, **QUICK), promote=True, force=True)
    np.testing.assert_allclose(small_parts.decision_function("first", content), model.decision_function(content))


def test_a_title_is_reported(client, small_parts):
    client.upload("title", model := svmcore.train(b"x,y\n1,0.5\n2,1.5\n", target="y", kernel="linear", **QUICK))
    with pytest.warns(UserWarning, match="title"):
        small_parts.predict("title", b"Report\n\nnote,x\n" + b"word,1\n" * 500)
    column = b"x\n" + b"1,5\n" * 600  # one column with a decimal comma, or a title over two columns
    np.testing.assert_allclose(small_parts.predict("title", column), model.predict([[1.5]] * 600))


@pytest.mark.filterwarnings("ignore:of the workbook's 2 sheets")
def test_a_sheets_name_is_not_taken_for_a_title(small_parts, quadrants, tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "titles"
    book.create_sheet("empty")
    for row in X[:50].tolist():
        book.active.append(row)
    book.save(tmp_path / "rows.xlsx")
    assert small_parts.predict("quadrants", tmp_path / "rows.xlsx").tolist() == quadrants.predict(X[:50]).tolist()


def test_decimal_cells_are_scored_as_amounts_and_as_codes(client):
    content = b"1,5;1.10;1,5\n2,5;1.1;9,5\n3,5;x;3,5\n" * 9
    client.upload("exact", model := svmcore.train(content, target=2, header=False, categorical=[1], **QUICK))
    frame = pd.DataFrame({0: [Decimal("1.500"), Decimal("2.500")], 1: [Decimal("1.10")] * 2})
    np.testing.assert_allclose(client.predict("exact", frame), model.predict([[1.5, "1.10"], [2.5, "1.10"]]))


def test_categorical_labels_keep_their_type(client):
    frame = FRAME.assign(grade=pd.Categorical((X[:, 0] > 0) + 1))
    assert client.train("grades", frame, target="grade", **QUICK).report.classes == [1, 2]
    assert client.evaluate("grades", frame)[1].accuracy > 0.9


def test_a_position_from_the_end_counts_in_the_callers_columns(client):
    source = np.c_[X, np.arange(400) % 3 + 1]
    client.train("ends", source, Y, weight=-1, ignore=[-2], tol=1e-7, **QUICK)
    here = svmcore.train(source, Y, weight=4, ignore=[3], tol=1e-7, **QUICK)
    np.testing.assert_allclose(client.decision_function("ends", X), here.decision_function(X), atol=1e-5)


def test_the_gaps_of_a_frames_records_are_empty_cells(client):
    frame = FRAME.assign(day=pd.to_datetime(["2024-01-01", None, "2024-03-05", "2024-05-06"] * 100))
    frame.loc[3, "size"] = np.nan
    rows = frame.to_dict("records")
    client.train("gaps", rows, Y, tol=1e-7, **QUICK)
    here = svmcore.train(rows, Y, tol=1e-7, **QUICK).score(rows, "decision_function")
    there = client.score("gaps", rows, output="decision_function")
    np.testing.assert_allclose(there.values, here.values, atol=1e-5)
    assert there.warnings[0] == here.warnings[0]


def test_one_version_to_evaluate_is_not_taken_letter_by_letter(client, quadrants):
    assert list(client.evaluate("quadrants", X, Y, versions="live")) == [1]


def test_a_sparse_matrix_that_is_too_narrow_is_refused_as_it_is_here(client):
    client.upload("narrow", model := svmcore.train(sparse.identity(9, format="csr"), [0, 1, 1] * 3, **QUICK))
    for predict in (model.predict, partial(client.predict, "narrow")):
        with pytest.raises((svmcore.InputError, ServerError), match="have 8 values, but the model takes 9"):
            predict(sparse.identity(8, format="csr"))


@pytest.mark.filterwarnings("ignore:.*no value at all")
@pytest.mark.parametrize(
    "options", [{"y": Y}, {"y": np.sign(X[:, 0]).astype(int)}, {"y": X[:, 0]}, {"type": "one_class"}]
)
def test_a_row_with_no_value_is_answered_as_it_is_here(client, options):
    client.upload("blank", model := svmcore.train(X, **options, **QUICK), promote=True, force=True)
    for rows in ([[None] * 4], [X[0].tolist(), [None] * 4]):
        there, here = client.predict("blank", rows), model.predict(rows)
        assert (there.dtype, repr(there[-1])) == (here.dtype, repr(here[-1]))


def test_importing_the_client_loads_neither_numba_nor_the_servers_libraries():
    heavy = {"dbos", "fastapi", "numba", "obstore", "pyarrow", "scipy", "sklearn", "starlette", "uvicorn"}
    script = f"import sys; from svmserve import Client; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
