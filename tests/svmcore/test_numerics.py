"""Inputs on which floating point, or plain SMO, goes wrong."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

from svmcore import SVC, SVR, FitWarning, InputError, NuSVC, NuSVR, OneClassSVM
from svmcore.prediction import Machine
from tests.svmcore.oracle import kkt_gap


def column(*values):
    return np.array(values, float)[:, None]


def test_a_valley_that_takes_plain_smo_76_million_steps():
    model = SVC(kernel="linear", C=10).fit(column(*range(0, 6000, 1000)), [0, 1, 0, 1, 0, 1])
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((0.0004, -1), rel=2e-3)
    assert model.converged_ and model.n_iter_[0] < 100_000


def test_a_fit_that_stops_short_gives_its_gap_and_a_hint():
    with pytest.warns(ConvergenceWarning, match=r"KKT gap \d.*scale the features"):
        model = SVC(kernel="linear", C=10, max_iter=5).fit(column(*range(0, 6000, 1000)), [0, 1, 0, 1, 0, 1])
    assert not model.converged_ and model.kkt_gap_ > 1e-3 and model.n_iter_[0] == 5


def test_huge_polynomial_values_keep_their_small_difference():
    X = [[3, 70000], [5, 70000]]
    model = SVC(kernel="poly", degree=2, gamma=1).fit(X, [0, 1])
    assert model.converged_ and model.decision_function(X) == pytest.approx([-1, 1], abs=1e-3)


def test_a_difference_lost_in_rounding_is_not_called_converged():
    with pytest.warns(ConvergenceWarning, match="rounding"):
        assert not SVC(kernel="poly", degree=2, gamma=1).fit([[3, 7e9], [5, 7e9]], [0, 1]).converged_


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_timestamps_as_features(form):
    X = form(1.7e9 + column(0, 1, 3, 4))
    model = SVC(gamma=0.5, C=10).fit(X, [0, 0, 1, 1])
    for machine in (
        model.machine_,
        pickle.loads(pickle.dumps(model)).machine_,
        Machine.from_parts(*model.machine_.to_parts()),
    ):
        assert machine.decision(X) == pytest.approx([-1, -1, 1, 1], abs=1e-3)
    line = SVC(kernel="linear", C=10).fit(X, [0, 0, 1, 1])
    assert line.decision_function(X) == pytest.approx([-2, -1, 1, 2], abs=1e-3)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_timestamps_in_a_mostly_empty_column_of_wide_data(form):
    random = np.random.default_rng(0)
    X = (random.random((400, 200)) < 0.02) * 1.0
    X[:40, 0] = 1.7e9 + random.uniform(0, 4, 40)
    y = random.integers(2, size=400)
    model = SVC(gamma=0.5).fit(form(X), y)
    model_on_dense = {"kernel": lambda A, B: np.exp(-0.5 * ((A[:, None] - B) ** 2).sum(axis=2))}
    assert kkt_gap("SVC", model_on_dense, model, X, y) <= 1e-3
    expected = model_on_dense["kernel"](X, X[model.support_]) @ model.machine_.dual_coef[0] + model.intercept_
    assert model.decision_function(form(X)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_timestamps_as_regression_targets(kind):
    X = np.linspace(0, 1, 600)[:, None]
    shifted, plain = (kind().fit(X, offset + np.sin(6 * X[:, 0])).predict(X) - offset for offset in (1.7e9, 0))
    assert shifted == pytest.approx(plain, abs=3e-3)


def test_an_overflowing_row_is_named():
    model = SVC(kernel="poly", degree=3, gamma=1).fit(column(1, 2, 4, 5), [0, 0, 1, 1])
    with pytest.raises(InputError, match="row 1: its score overflows"):
        model.predict(column(3, 1e200))
    with pytest.raises(InputError, match="overflow"):
        SVC(kernel="poly", gamma=1).fit(column(1, 2, 4, 1e200), [0, 0, 1, 1])


def test_one_class_with_a_tiny_nu_flags_no_training_row():
    X = np.linspace(0, 1, 50)[:, None]
    model = OneClassSVM(nu=1e-5).fit(X)
    assert (model.predict(X) == 1).all() and model.predict(column(3))[0] == -1


def test_one_class_on_copies_of_one_point():
    assert OneClassSVM().fit(np.full((10, 1), 7)).predict(column(7, 9)).tolist() == [1, -1]


def test_one_class_with_nu_one_is_a_density_estimate():
    X = np.linspace(0, 1, 50)[:, None]
    model = OneClassSVM(nu=1, gamma=2).fit(X)
    assert model.score_samples(X) == pytest.approx(np.exp(-2 * (X - X.T) ** 2).sum(axis=1))


def test_linear_one_class_around_the_origin_is_refused():
    with pytest.raises(InputError, match="surround the origin"):
        OneClassSVM(kernel="linear").fit(np.random.default_rng(0).normal(size=(200, 2)))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_epsilon_that_covers_every_target_gives_a_constant(kernel):
    with pytest.warns(FitWarning, match="epsilon covers every target"):
        model = SVR(kernel=kernel).fit(column(0, 1, 2, 3), [0.01, 0.02, 0.03, 0.08])
    assert model.converged_ and not len(model.support_)
    assert Machine.from_parts(*model.machine_.to_parts()).predict(column(0, 9)) == pytest.approx([0.045, 0.045])


def test_an_infeasible_nu_names_the_classes_and_the_limit():
    X, y = column(*range(10)), ["a"] * 9 + ["b"]
    with pytest.raises(
        InputError, match=r'nu=0.5 is infeasible for classes "a" and "b" \(9 and 1 rows\): use nu <= 0.2$'
    ):
        NuSVC().fit(X, y)
    assert NuSVC(nu=0.2).fit(X, y).converged_


@pytest.mark.parametrize("rows", [100, 3000])
def test_a_nu_below_the_overlap_says_to_raise_it(rows):
    random = np.random.default_rng(0)
    y = np.arange(rows) % 2
    with pytest.raises(InputError, match="raise nu"):
        NuSVC(kernel="linear", nu=0.1).fit(random.normal(size=(rows, 2)) + 0.5 * y[:, None], y)


def test_a_large_C_meets_its_tolerance_where_float32_alone_would_not(data):
    arrays = np.load(data / "magic04.npz")
    X, y = arrays["X"][::6].astype(float), arrays["y"][::6]
    X, options = (X - X.mean(axis=0)) / X.std(axis=0), {"C": 10_000, "gamma": 0.1}
    assert kkt_gap("SVC", options, SVC(**options).fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("kind", [SVC, SVR, NuSVR])
def test_an_indefinite_kernel_ends_at_a_stationary_point(kind):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1200, 4)), random.integers(2, size=1200)
    options = {"kernel": "sigmoid", "gamma": 2.0, "coef0": -1, "C": 10}
    model = kind(**options).fit(X, y)
    assert model.converged_ and model.kkt_gap_ <= 1e-3
    if kind is not NuSVR:
        assert kkt_gap(kind.__name__, options, model, X, y) <= 1e-3
