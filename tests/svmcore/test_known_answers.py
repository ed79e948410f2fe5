"""Fits whose answers are known from the mathematics or from published runs."""

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file, load_svmlight_files
from sklearn.preprocessing import MinMaxScaler

from svmcore import SVC, InputError
from tests.svmcore.oracle import kkt_gap, objective

XOR = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]]), [0, 0, 1, 1]


def guide(data, name, scaled):
    X, y, Xt, yt = load_svmlight_files([data / name, data / f"{name}.t"])
    X, Xt = X.toarray(), Xt.toarray()
    if scaled:
        # svm-scale leaves a constant column out.
        scaler, varies = MinMaxScaler((-1, 1)).fit(X), np.ptp(X, axis=0) > 0
        X, Xt = scaler.transform(X) * varies, scaler.transform(Xt) * varies
    return X, y, Xt, yt


def test_the_hard_margin_of_three_points():
    X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert model.coef_[0] == pytest.approx([0.5, 0.5], abs=1e-3)
    assert model.intercept_ == pytest.approx([-2], abs=1e-3)
    assert sorted(model.support_) == [0, 2]
    assert np.abs(model.dual_coef_[0]) == pytest.approx([0.25, 0.25], abs=1e-3)
    assert model.margin_ == pytest.approx(np.sqrt(2), abs=1e-3)
    assert model.functional_margin(X, y) == pytest.approx([1, 1.5, 1], abs=1e-3)
    assert not model.at_bound_.any()
    assert (model.certificate_.primal, model.certificate_.dual) == pytest.approx((0.25, 0.25), abs=1e-3)


def test_a_quadratic_kernel_solves_xor():
    model = SVC(kernel="poly", degree=2, gamma=1, coef0=1, C=np.inf).fit(*XOR)
    assert np.abs(model.dual_coef_[0]) == pytest.approx([1 / 8] * 4, abs=1e-3)
    points = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    assert model.decision_function(points) == pytest.approx(-points.prod(axis=1), abs=2e-3)


def test_xor_has_no_linear_hard_margin():
    with pytest.raises(InputError, match="no hard margin found, use a finite C"):
        SVC(kernel="linear", C=np.inf).fit(*XOR)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_overlapping_classes_have_no_hard_margin(kernel):
    random = np.random.default_rng(0)
    with pytest.raises(InputError, match="no hard margin found"):
        SVC(kernel=kernel, C=np.inf).fit(random.normal(size=(1500, 2)), random.integers(2, size=1500))


@pytest.mark.parametrize(
    ("name", "scaled", "C", "gamma", "dual", "accuracy", "vectors"),
    [
        ("svmguide1", False, 1, 0.25, -1061.529, 66.925, None),
        ("svmguide1", True, 1, 0.25, -507.307, 96.15, 630),
        ("svmguide1", True, 2, 2, None, 96.875, None),
        ("svmguide3", False, 1, 1 / 22, -545.901, 2.439, None),
        ("svmguide3", True, 128, 0.125, None, 87.805, None),
    ],
)
def test_the_practical_guide(data, name, scaled, C, gamma, dual, accuracy, vectors):
    X, y, Xt, yt = guide(data, name, scaled)
    options = {"C": C, "gamma": gamma}
    model = SVC(**options).fit(X, y)
    assert 100 * model.score(Xt, yt) == pytest.approx(accuracy, abs=0.1)
    assert kkt_gap("SVC", options, model, X, y) <= 1e-3
    if dual:
        assert objective("SVC", options, model, X, y) == pytest.approx(dual, rel=1e-5)
        assert -model.certificate_.dual == pytest.approx(dual, rel=1e-5)
    if vectors:
        assert len(model.support_) == pytest.approx(vectors, rel=0.01)


def test_w8a_reaches_the_published_objective(data):
    X, y = load_svmlight_file(data / "w8a")
    options = {"C": 16, "gamma": 0.03125, "tol": 1e-5}
    model = SVC(**options).fit(X, y)
    rows = model.support_
    a = model.dual_coef_.toarray()[0]
    Ka = model.decision_function(X[rows]) - model.intercept_
    assert a @ Ka / 2 - np.abs(a).sum() == pytest.approx(-15885.85, rel=1e-5)
    assert -model.certificate_.dual == pytest.approx(-15885.85, rel=1e-5)
    assert model.kkt_gap_ <= 1e-5


def test_slack_adds_up_to_the_primal_objective():
    random = np.random.default_rng(1)
    X = random.normal(size=(300, 3))
    y = X[:, 0] + random.normal(size=300) > 0
    model = SVC(kernel="linear", C=2).fit(X, y)
    slack = model.slack(X, y)
    assert model.certificate_.primal == pytest.approx((model.coef_**2).sum() / 2 + 2 * slack.sum(), rel=1e-9)
    assert 0 <= model.duality_gap_ < 1e-4 * model.certificate_.primal
    assert model.margin_ == pytest.approx(1 / np.linalg.norm(model.coef_))
    assert set(np.flatnonzero(slack > 1e-3)) <= set(model.support_[model.at_bound_])
    assert model.functional_margin(X, y)[model.support_[~model.at_bound_]] == pytest.approx(1, abs=1e-3)
