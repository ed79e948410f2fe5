import json

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import load_svmlight_file

import svmcore
from svmcore.interchange import import_model
from tests.app.api.samples import FLOWERS, SPECIES, iris_model, npy, refusal, score

ROW = [5.1, 3.5, 1.4, 0.2]


def test_svmguide1_uploaded_as_it_is_scores_96_percent(server, data):
    job = server.train("guide", data / "svmguide1")
    X, y = load_svmlight_file(str(data / "svmguide1.t"))
    answer = score(server.http, "/predict", "guide", X.toarray())
    assert (answer["model"], answer["version"], job["live"]) == ("guide", 1, True)
    assert np.mean(np.array(answer["predictions"]) == y) >= 0.96


def test_an_imported_libsvm_model_answers_exactly_as_libsvm_did(server, data):
    server.upload("imported", import_model(data / "svmguide1.model"))
    X, _ = load_svmlight_file(str(data / "svmguide1.t"))
    expected = np.loadtxt(data / "svmguide1.predict").tolist()
    assert score(server.http, "/predict", "imported", X.toarray())["predictions"] == expected
    headers = {"Content-Type": "application/octet-stream"}
    as_file = server.http.post("/predict?model=imported", content=(data / "svmguide1.t").read_bytes(), headers=headers)
    assert as_file.json()["predictions"] == expected


@pytest.mark.parametrize(
    ("kind", "reference", "options"),
    [
        ("svc", svm.SVC, {"C": 2}),
        ("nu_svc", svm.NuSVC, {"nu": 0.3}),
        ("svr", svm.SVR, {"C": 2, "epsilon": 0.1}),
        ("nu_svr", svm.NuSVR, {"C": 2, "nu": 0.4}),
        ("one_class", svm.OneClassSVM, {"nu": 0.2}),
    ],
)
def test_every_type_trains_and_scores_as_scikit_learn_does(server, kind, reference, options):
    X, new = np.random.default_rng(0).normal(size=(2, 80, 3))
    y = None if kind == "one_class" else X[:, 0] - X[:, 1] ** 2 if "svr" in kind else (X[:, 0] > X[:, 1]).astype(int)
    options = options | {"gamma": 0.5, "tol": 1e-6}
    targets = None if y is None else y.tolist()
    server.train(kind, instances=X.tolist(), targets=targets, type=kind, scale=False, validation=False, **options)
    fitted = reference(**options).fit(X, y)
    scores = fitted.predict(new) if "svr" in kind else fitted.decision_function(new)
    assert score(server.http, "/decision_function", kind, new)["scores"] == pytest.approx(scores, abs=1e-3)
    assert score(server.http, "/predict", kind, new)["predictions"] == pytest.approx(fitted.predict(new), abs=1e-3)


@pytest.mark.parametrize("labels", [["007", "7"], [False, True], [2**53, 2**53 + 1], ["<b>x</b>", "=1+1"]], ids=str)
def test_labels_come_back_with_their_value_and_type(server, labels):
    rows = [[0], [0.5], [5], [5.5]]
    job = server.train("labels", instances=rows, targets=[labels[0]] * 2 + [labels[1]] * 2, promote=True, force=True)
    answer = score(server.http, "/predict", "labels", [[0], [5]])
    assert answer["version"] == job["version"]
    assert json.dumps(answer["predictions"]) == json.dumps(labels)


def test_the_label_is_the_most_probable_class_at_every_route(http):
    answer = score(http, "/predict_proba", "flowers", FLOWERS)
    probabilities = np.array(answer["probabilities"])
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert answer["predictions"] == [answer["classes"][best] for best in probabilities.argmax(axis=1)]
    assert answer["predictions"] == score(http, "/predict", "flowers", FLOWERS)["predictions"]
    assert np.mean(np.array(answer["predictions"]) == SPECIES) > 0.95


def test_a_model_without_probabilities_says_how_to_get_them(http):
    assert "probability=true" in refusal(http.post("/predict_proba?model=people", json=[[30, "cook"]]), 422)


def test_ovo_scores_name_their_pairs(http):
    answer = score(http, "/decision_function", "flowers", [ROW], shape="ovo")
    assert answer["pairs"] == [["setosa", "versicolor"], ["setosa", "virginica"], ["versicolor", "virginica"]]
    assert min(answer["scores"][0][:2]) > 0


def test_every_form_of_body_and_size_of_batch_gives_equal_scores(http):
    expected = iris_model(probability=True).decision_function(FLOWERS)
    text = json.dumps({"instances": FLOWERS.tolist()})
    csv = "".join(",".join(map(str, row)) + "\r\n" for row in FLOWERS.tolist())
    for media_type, body in [
        ("application/json", text.encode()),
        ("application/json", text.encode("utf-8-sig")),
        ("application/json", text.encode("utf-16")),
        ("application/x-www-form-urlencoded", text.encode()),
        ("application/json", json.dumps(FLOWERS.tolist()).encode()),
        ("application/json", json.dumps({"instances": FLOWERS.tolist() * 40}).encode()),
        ("text/csv; charset=utf-8", csv.encode()),
        ("application/x-npy", npy(FLOWERS)),
        ("application/x-npy", npy(np.asfortranarray(FLOWERS))),
    ]:
        response = http.post("/decision_function?model=flowers", content=body, headers={"Content-Type": media_type})
        np.testing.assert_allclose(response.json()["scores"][:150], expected, rtol=0, atol=1e-9, err_msg=media_type)
    assert score(http, "/decision_function", "flowers", FLOWERS[:1])["scores"][0] == pytest.approx(
        expected[0], abs=1e-9
    )


def test_columns_are_matched_by_name(http):
    expected = score(http, "/decision_function", "people", [[30, "cook"]])["scores"]
    assert score(http, "/decision_function", "people", [{"job": "cook", "x": 1, "age": 30}])["scores"] == expected
    csv = http.post(
        "/decision_function?model=people", content="job,age\ncook,30\n", headers={"Content-Type": "text/csv"}
    )
    assert csv.json()["scores"] == pytest.approx(expected, abs=1e-9)
    assert '"age"' in refusal(http.post("/predict?model=people", json=[{"agee": 30, "job": "cook"}]), 422)


def test_gaps_are_imputed_with_a_warning_and_an_empty_row_is_null(http):
    answer = score(http, "/predict", "people", [[None, "cook"], [30, "clown"], [None, None], [30, "pilot"]])
    assert [answer["predictions"][row] for row in (0, 2, 3)] == [True, None, False]
    assert all(word in " ".join(answer["warnings"]) for word in ("age", "job"))
    assert "warnings" not in score(http, "/predict", "people", [[30, "pilot"]])
    assert score(http, "/predict_proba", "flowers", [[None] * 4, ROW])["probabilities"][0] is None


def test_a_wide_sparse_model_serves_sparse_rows(server, data):
    X, y = load_svmlight_file(str(data / "news20_tfidf.libsvm.gz"))
    model = svmcore.train(X[::8], y[::8], type="svc", kernel="linear", validation=False)
    server.upload("news", model)
    rows = [{"indices": row.indices.tolist(), "values": row.data.tolist()} for row in X[1::40]]
    predictions = score(server.http, "/predict", "news", rows)["predictions"]
    assert predictions == model.predict(X[1::40]).tolist()
    assert np.mean(np.array(predictions) == y[1::40]) > 0.6
    assert X.shape[1] > 70_000


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"instances": [[1, 2, 3, 4], [1, NaN, 3, 4]]}', ["instances[1][1]", "NaN"]),
        ('{"instances": [[1, 2, 1e999, 4]]}', ["instances[0][2]", "too large"]),
        ('{"instances": [{"age": -Infinity}]}', ["instances[0].age", "infinite"]),
        ('{"instances": [[1, 2, 3, 4], [1, "abc", 3, 4]]}', ["row 1", "abc"]),
        ('{"instances": [[1, "1_0", 3, 4]]}', ["row 0", "1_0"]),
        ('{"instances": [[1, 2, 3, 4], [1, 2, 3]]}', ["row 1", "3"]),
        ('{"instances": [[1, 2, 3]]}', ["3", "4"]),
        ('{"instances": [[]]}', ["row 0", "4"]),
        ('{"instances": [[1, 2, 3, [4]]]}', ["row 0"]),
        ('{"instances": [[1, 2, 3, 1' + "0" * 400 + "]]}", []),
        ('{"instances": [1, 2, 3, 4]}', ["row 0"]),
        ('{"instances": []}', ["no rows"]),
        ('{"instances": null}', ["not a list"]),
        ('{"instances": [[1, 2, 3, 4]], "version": 2}', ['"version"', "query"]),
        ("{}", ["no instances"]),
        ('{"instances": [[1, 2', ["not valid JSON", "column 21"]),
        ('{"instances": [["\\ud800", 2, 3, 4]]}', ["not valid JSON"]),
        ("", ["empty"]),
        ("[" * 100_000, ["nested"]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_body_is_a_422_that_names_the_place(http, body, words):
    detail = refusal(http.post("/predict?model=flowers", content=body), 422)
    assert all(word in detail for word in words), detail


@pytest.mark.parametrize(
    ("target", "status", "words"),
    [
        ("/predict", 422, ["flowers", "people"]),
        ("/predict?model=nobody", 404, ["nobody"]),
        ("/predict?model=../x", 422, ["not a model name"]),
        ("/predict?model=flowers&version=7", 404, ["7", "latest"]),
        ("/predict?model=flowers&verison=1", 422, ["verison"]),
        ("/predict?model=flowers&model=people", 422, ["twice"]),
        ("/decision_function?model=flowers&shape=all", 422, ["shape", "ovr", "ovo"]),
        ("/predicts", 404, ["/docs"]),
    ],
)
def test_a_bad_address_is_refused_by_name(http, target, status, words):
    detail = refusal(http.post(target, json={"instances": [ROW]}), status)
    assert all(word in detail for word in words), detail


def test_the_wrong_method_or_wrapping_is_explained(http):
    assert http.get("/predict").headers["allow"] == "POST"
    assert "--data-binary" in refusal(http.post("/predict?model=flowers", files={"file": b"1,2,3,4"}), 415)
    assert "Content-Encoding" in refusal(http.post("/predict", content=b"x", headers={"Content-Encoding": "br"}), 415)


def test_an_npy_body_is_never_unpickled(http, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    body = npy(np.array([[Touch()] * 4]))
    refusal(http.post("/predict?model=flowers", content=body, headers={"Content-Type": "application/x-npy"}), 422)
    assert not (tmp_path / "unpickled").exists()


def test_kept_columns_and_scores_come_with_the_predictions(http):
    rows = [{"id": "007", "age": 30, "job": "cook"}, {"id": "=1", "age": 40, "job": "pilot"}]
    csv = {"content": "id;age;job\n007;30;cook\n=1;40;pilot\n", "headers": {"Content-Type": "text/csv"}}
    expected = score(http, "/decision_function", "people", rows) | {"predictions": [True, False]}
    for sent in ({"json": rows}, csv):
        answer = http.post("/predict?model=people&keep=id&keep=JOB&scores=true", **sent).json()
        assert answer == expected | {"kept": {"id": ["007", "=1"], "job": ["cook", "pilot"]}}
    assert '"nobody"' in refusal(http.post("/predict?model=people&keep=nobody", **csv), 422)


def test_reading_options_go_with_scoring_and_evaluation(http):
    expected = score(http, "/decision_function", "people", [[None, "cook"], [40.5, "pilot"]])["scores"]
    options = {"separator": "!", "decimal": ",", "encoding": "utf-16-le", "missing": ["-1", "-2"]}
    text = "age!job!buys\n-2!cook!true\n40,5!pilot!false\n".encode("utf-16-le")
    sent = {"params": {"model": "people", **options}, "content": text, "headers": {"Content-Type": "text/csv"}}
    assert http.post("/decision_function", **sent).json()["scores"] == pytest.approx(expected, abs=1e-9)
    evaluated = http.post("/evaluate?model=people", data=options, files={"file": text})
    assert evaluated.json()["results"][0]["metrics"]["accuracy"] == 1
    assert "encoding" in refusal(http.post("/predict?model=people&encoding=zlib", json=[[30, "cook"]]), 422)
