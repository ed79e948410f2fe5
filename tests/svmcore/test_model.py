import json
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import metrics
from sklearn.metrics.pairwise import pairwise_kernels

from svmcore import InputError, train
from tests.svmcore.test_training import blobs


@pytest.fixture(scope="module")
def boxes():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"width": rng.uniform(1, 9, 90), "height": rng.uniform(10, 90, 90)})
    frame["wood"] = rng.choice(["oak", "ash"], 90)
    frame["shape"] = np.where(10 * frame.width > frame.height, "wide", "tall")
    return frame, train(frame, target="shape", probability=True)


def test_columns_are_matched_by_name(boxes, tmp_path):
    model = boxes[1]
    (path := tmp_path / "new.csv").write_text("height,extra,wood,width\n20,x,oak,8\n")
    expected = model.decision_function([[8, 20, "oak"]])
    assert model.predict([[8, 20, "oak"]]).tolist() == ["wide"]
    assert model.decision_function([{"height": 20, "wood": "oak", "width": 8}]) == expected
    assert model.decision_function(path) == expected
    with pytest.raises(InputError, match="width"):
        model.predict([{"height": 20, "wood": "oak", "widht": 8}])


def test_a_row_with_no_value_is_never_guessed(boxes):
    model = boxes[1]
    rows = [{"width": 8, "height": 20, "wood": "oak"}, {"width": None, "height": None, "wood": None}]
    assert model.score(rows).predictions() == ["wide", None]
    assert model.score(rows, "predict_proba").numbers()[1] is None
    with pytest.warns(UserWarning, match="row"):
        assert model.predict(rows).tolist() == ["wide", None]
    with pytest.warns(UserWarning, match="row"):
        assert np.isnan(model.decision_function(rows)).tolist() == [False, True]


def test_the_example_scores_and_is_no_training_row(boxes):
    frame, model = boxes
    assert model.score([model.example()]).warnings == ()
    assert model.example()["width"] not in frame.width.tolist()
    assert [column["name"] for column in json.loads(json.dumps(model.describe()))["schema"]] == list(frame)[:3]


def test_a_row_scores_the_same_alone_twice_beside_an_outlier_and_sparse():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    model, row = train(X, X[:, 0] * X[:, 1] > 0), [0.3, -0.2]
    alone = model.decision_function([row])[0]
    for batch in ([row, row], [row, [900, -900]], scipy.sparse.csr_matrix([row])):
        assert model.score(batch, "decision_function").values[0] == pytest.approx(alone, abs=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X: model.predict_proba(X), "probability"),
        (lambda model, X: model.decision_function(X, shape="ova"), "shape='ova'"),
        (lambda model, X: model.score(X, "proba"), "output='proba'"),
        (lambda model, X: model.support_vectors(-1), "offset=-1"),
    ],
)
def test_a_request_that_the_model_cannot_answer_is_refused(call, message):
    X, y = blobs(12)
    with pytest.raises(InputError, match=message):
        call(train(X, y), X)


def test_a_model_can_be_sent_to_another_process(boxes):
    frame, model = boxes
    assert (pickle.loads(pickle.dumps(model)).predict_proba(frame) == model.predict_proba(frame)).all()


def dense(rows, width):
    if rows and isinstance(rows[0], dict):
        return np.array([np.bincount(row["indices"], row["values"], width) for row in rows])
    return np.array(rows)


def encode(encoder, X):
    (feature,) = encoder["features"]
    if feature["kind"] == "sparse":
        X = X.copy()
        X[:, feature["scaled"]] /= feature["scale"]
        return X
    X = (X[:, feature["columns"]] - feature["center"]) / feature["scale"]
    for x, one in zip(X.T, encoder["geometry"] or (), strict=False):
        inside = x.clip(one["knots"][0], one["knots"][-1])
        x[:] = np.interp(inside, one["knots"], one["values"]) + one["slope"] * (x - inside)
    return X


@pytest.mark.parametrize(
    ("options", "k", "sparse"),
    [
        ({}, 2, False),
        ({"kernel": "poly", "coef0": 1}, 4, False),
        ({"kernel": "linear"}, 3, True),
        ({"type": "svr", "kernel": "laplacian"}, 5, False),
        ({"type": "one_class", "nu": 0.3}, 2, True),
    ],
)
def test_the_pages_of_support_vectors_rebuild_the_decision_function(options, k, sparse):
    X, y = blobs(80, k)
    X = scipy.sparse.csr_matrix(X * (np.arange(240).reshape(80, 3) % 4 == 0)) if sparse else X
    model = train(X, y, validation=False, **options)
    total = model.support_vectors(0, 0).total
    pages = [json.loads(model.support_vectors(start, 7).model_dump_json()) for start in range(0, total + 7, 7)]
    first = pages[0]
    vectors = dense([vector for page in pages for vector in page["vectors"]], 3)
    instances = dense([instance for page in pages for instance in page["instances"]], 3)
    coefficients = np.hstack([page["dual_coef"] for page in pages])
    raw = X.toarray() if sparse else X
    assert instances == pytest.approx(raw[[index for page in pages for index in page["indices"]]])

    kernel = dict(first["kernel"])
    K = pairwise_kernels(encode(first["encoder"], raw), vectors, kernel.pop("name"), **kernel)
    if len(first["intercept"]) == 1:
        rebuilt = K @ coefficients[0]
    else:
        own = np.repeat(np.arange(k), first["n_support"])
        pairs = combinations(range(k), 2)
        rebuilt = np.array([K @ (coefficients[j - 1] * (own == i) + coefficients[i] * (own == j)) for i, j in pairs]).T
    assert rebuilt + first["intercept"] == pytest.approx(model.decision_function(X, "ovo"), abs=1e-9)
    if first["coef"]:
        assert encode(first["encoder"], raw) @ dense(first["coef"], 3).T == pytest.approx(rebuilt, abs=1e-9)


def test_evaluate_reads_a_labelled_file_by_the_models_schema(boxes, tmp_path):
    frame, model = boxes
    new = frame.assign(shape=np.roll(frame["shape"], 1))[::-1][["shape", "wood", "height", "width"]]
    new.to_csv(tmp_path / "new.csv", index=False)
    found = model.evaluate(tmp_path / "new.csv")
    assert found.rows == 90
    assert found.accuracy == pytest.approx(metrics.accuracy_score(new["shape"], model.predict(new)))
    assert found.log_loss == pytest.approx(metrics.log_loss(new["shape"], model.predict_proba(new)))
    assert model.evaluate(new.drop(columns="shape"), new["shape"]).accuracy == found.accuracy


@pytest.mark.parametrize(("header", "target", "weight"), [("n,y,x\n", "y", "n"), ("", 1, 0), ("", -2, -3)])
def test_evaluate_finds_the_target_and_the_weights_where_training_did(header, target, weight, tmp_path):
    (tmp_path / "old.csv").write_text(header + "1,0,1.5\n2,1,5.5\n")
    (tmp_path / "new.csv").write_text(header + "3,0,1.5\n1,0,5.5\n")
    model = train(tmp_path / "old.csv", target=target, weight=weight, C=10)
    assert model.evaluate(tmp_path / "new.csv").accuracy == 0.75


def test_evaluate_counts_an_unknown_label_as_an_error(boxes):
    model = boxes[1]
    rows = [{"width": 8, "height": 20, "wood": "oak"}] * 4
    found = model.evaluate(rows, ["wide", "wide", "wide", "round"])
    assert found.accuracy == 0.75
    assert "round" in found.warnings[0]
    with pytest.raises(InputError, match="round"):
        model.evaluate(rows, ["round"] * 4)
