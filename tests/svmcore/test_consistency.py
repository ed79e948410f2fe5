"""Answers that must agree with each other, and weights that must mean repeated rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import svm
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from svmcore import SVC, SVR, InputError, NuSVC, NuSVR, OneClassSVM


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("names", [(0, 1, 2), (2, 1, 0), ("b", "c", "a"), ("c", "a", "b")])
def test_a_tied_vote_goes_to_the_top_score_whatever_the_names(names):
    model = SVC(kernel="linear", C=100).fit([[0, 0], [4, 0], [1, 3], [5, 4]], [names[i] for i in (0, 1, 2, 2)])
    scores = model.decision_function([[1.9, 1.3]])[0]
    assert np.round(scores).tolist() == [1, 1, 1]
    assert model.predict([[1.9, 1.3]])[0] == names[2] == model.classes_[scores.argmax()]


@pytest.mark.parametrize("classes", [2, 4])
def test_the_label_is_the_most_probable_class_and_the_score_stays_the_margin(classes):
    X, y = make_classification(400, 6, n_informative=4, n_classes=classes, flip_y=0.3, random_state=0)
    model = SVC(probability=True).fit(X, y)
    p = model.predict_proba(X)
    assert p.sum(axis=1) == pytest.approx(1)
    assert (model.predict(X) == p.argmax(axis=1)).all()
    assert np.array_equal(model.decision_function(X), SVC().fit(X, y).decision_function(X))
    assert model.predict_log_proba(X) == pytest.approx(np.log(p))


def test_class_weights_move_the_label_and_leave_probabilities_true(data):
    frame = pd.read_csv(data / "Telco-Customer-Churn.csv", na_values=" ").dropna().drop(columns="customerID")
    y, X = frame.pop("Churn").to_numpy() == "Yes", scale(pd.get_dummies(frame).to_numpy(float))
    model = SVC(probability=True, class_weight="balanced").fit(X[::2], y[::2])
    assert model.predict_proba(X[1::2])[:, 1].mean() == pytest.approx(0.27, abs=0.02)
    assert model.predict(X[1::2])[y[1::2]].mean() == pytest.approx(0.77, abs=0.05)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["digits", "binary", "five"])
def test_log_loss_is_within_two_per_cent_of_libsvm(name):
    classes = {"binary": 2, "five": 5}.get(name)
    X, y = load_digits(return_X_y=True)
    if classes:
        X, y = make_classification(2400, 10, n_informative=6, n_classes=classes, flip_y=0.05, random_state=1)
    ours, theirs = (
        log_loss(y[1::2], kind(probability=True, random_state=0).fit(X[::2], y[::2]).predict_proba(X[1::2]))
        for kind in (SVC, svm.SVC)
    )
    assert ours <= 1.02 * theirs


def test_two_rows_are_too_few_to_calibrate():
    with pytest.raises(InputError, match="too few rows to calibrate"):
        SVC(kernel="linear", probability=True).fit(column(1, 5), [0, 1])


@pytest.mark.parametrize("seed", range(20))
def test_probabilities_never_run_against_the_score(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(7, 1))
    model = SVC(kernel="linear", probability=True).fit(X, [0, 0, 0, 1, 1, 1, 1])
    order = model.decision_function(X).argsort()
    assert (np.diff(model.predict_proba(X)[order, 1]) >= -1e-12).all()


def test_few_distinct_rows_still_calibrate_to_their_frequencies():
    X, y, counts = column(0, 0, 1, 1), [0, 1, 0, 1], [90, 10, 30, 70]
    model = SVC(probability=True).fit(X, y, sample_weight=counts)
    assert model.predict_proba(column(0, 1))[:, 1] == pytest.approx([0.1, 0.7], abs=0.02)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_sign_does_not_depend_on_row_order(order):
    model = SVC(kernel="linear").fit(column(1, 5)[order], np.array(["no", "yes"])[order])
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((0.5, -1.5))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian"])
@pytest.mark.parametrize("width", [2, 60, 900])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_a_row_scores_the_same_alone_in_company_dense_and_sparse(kernel, width, form):
    random = np.random.default_rng(0)
    X = random.normal(size=(150, width)) * (random.random((150, width)) < max(0.03, 2 / width))
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(form(X), np.arange(150) % 3)
    row, far = X[:1] + 0.1 * (X[1:2] != 0), np.resize([900.0, -900.0], (1, width))
    alone = model.decision_function(row)[0]
    for batch in (np.vstack([row, row]), np.vstack([far, row]), np.vstack([X, far, row])):
        for rows in (batch, scipy.sparse.csr_matrix(batch)):
            assert model.decision_function(rows)[-1] == pytest.approx(alone, abs=1e-9)
            assert model.predict(rows)[-1] == model.predict(row)[0]


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_sparse_rows_score_right_where_the_training_columns_were_mostly_ones(kernel):
    X = (np.random.default_rng(0).random((400, 200)) > 0.03) * 1.0
    model = SVC(kernel=kernel).fit(X, X[:, :60].sum(axis=1) > 58)
    assert model.decision_function(scipy.sparse.csr_matrix(X)) == pytest.approx(model.decision_function(X), abs=1e-9)
    assert np.array_equal(model.predict(scipy.sparse.csr_matrix(X)), model.decision_function(X) > 0)


def test_a_class_of_zero_weight_is_no_class():
    for class_weight in (None, {"a": 2}):
        model = SVC(kernel="linear", class_weight=class_weight)
        model.fit(column(0, 1, 4, 5, 8, 9), list("aabbcc"), sample_weight=[0, 0, 1, 1, 1, 1])
        assert model.predict(column(4, 9)).tolist() == ["b", "c"]


@pytest.mark.parametrize("probability", [False, True])
def test_a_class_of_zero_class_weight_is_never_the_answer(probability):
    X = column(0, 1, 2, 4, 5, 6, 8, 9, 10)
    model = SVC(kernel="linear", class_weight={"a": 0}, probability=probability).fit(X, list("aaabbbccc"))
    assert model.predict(column(0, 4, 10)).tolist() == ["b", "b", "c"]


def test_support_numbers_the_users_rows_when_some_weigh_nothing():
    model = SVC(kernel="linear").fit(column(0, 1, 2, 6, 7), [0, 0, 0, 1, 1], sample_weight=[0, 1, 1, 1, 1])
    assert model.support_.tolist() == [2, 3]


def test_gamma_ignores_a_row_of_zero_weight():
    model = SVC().fit(column(0, 1, 3, 4, 500), [0, 0, 1, 1, 1], sample_weight=[1, 1, 1, 1, 0])
    assert model.kernel_.single.gamma == pytest.approx(0.4)


@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(class_weight="balanced", probability=True), NuSVC(), SVR(), NuSVR(), OneClassSVM()],
    ids=repr,
)
def test_a_weight_is_that_many_copies(model):
    random = np.random.default_rng(2)
    X, counts = random.normal(size=(80, 3)), random.integers(4, size=80)
    y = (X[:, 0] + random.normal(size=80) > 0) * 1
    answer = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))
    weighted = getattr(model.fit(X, y, sample_weight=counts), answer)(X)
    repeated = getattr(model.fit(X.repeat(counts, axis=0), y.repeat(counts)), answer)(X)
    assert weighted == pytest.approx(repeated, abs=3e-3)


def test_nu_svc_honours_class_weights():
    random = np.random.default_rng(3)
    X = random.normal(size=(200, 2))
    y = (X[:, 0] + random.normal(size=200) > 0) * 1
    by_class = NuSVC(gamma=0.5, class_weight={1: 2}).fit(X, y)
    by_row = NuSVC(gamma=0.5).fit(X, y, sample_weight=1 + y)
    assert by_class.decision_function(X) == pytest.approx(by_row.decision_function(X), abs=3e-3)
    assert by_class.predict(X).sum() > NuSVC(gamma=0.5).fit(X, y).predict(X).sum()


def test_a_weight_for_an_unknown_class_or_a_negative_one_is_an_error():
    X, y = column(0, 1, 3, 4), [0, 0, 1, 1]
    with pytest.raises(InputError, match="class_weight names 7"):
        SVC(class_weight={7: 2}).fit(X, y)
    with pytest.raises(InputError, match=r"class_weight\[1\]=-2"):
        SVC(class_weight={1: -2}).fit(X, y)
    with pytest.raises(InputError, match=r"row 2 has sample_weight -1\.0"):
        SVC().fit(X, y, sample_weight=[1, 1, -1, 1])
