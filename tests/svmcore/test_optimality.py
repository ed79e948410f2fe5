"""Seeded properties over types, kernels, weights, repeated rows and sparsity, judged by an independent check."""

import numpy as np
import pytest
import scipy.sparse
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import scale

import svmcore
from svmcore.kernels import rbf
from svmcore.params import Params
from svmcore.svm import Fitter
from tests.svmcore.oracle import kernel_of, kkt_gap, objective

TYPES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
# Small enough for one block; narrow; wide enough for the row cache; with common sparse columns; with rare ones.
SHAPES = [(60, 3, 1), (1700, 6, 1), (1000, 110, 1), (1000, 80, 0.1), (1000, 1500, 0.01)]


def problem(name, kernel, shape, seed):
    random = np.random.default_rng([seed, TYPES.index(name), len(kernel), *shape[:2]])
    rows, columns, density = shape
    X = (random.normal(size=(rows, columns)) + 1) * (random.random((rows, columns)) < density)
    X /= np.sqrt(columns * density)
    X[random.integers(rows, size=rows // 10)] = X[: rows // 10]
    signal = scale(X @ random.normal(size=columns)) + 0.4 * random.normal(size=rows)
    y = np.digitize(signal, [[0], [-0.4, 0.4]][random.integers(2)]) if name.endswith("SVC") else signal
    options = {"kernel": kernel, "gamma": 10 ** random.uniform(-0.7, 0), "coef0": 0.5, "degree": 2}
    if name in ("SVC", "SVR", "NuSVR"):
        options["C"] = 10 ** random.uniform(-1, 1)
    if name not in ("SVC", "SVR"):
        options["nu"] = random.uniform(0.55, 0.7) if name == "NuSVC" else random.uniform(0.1, 0.6)
    weight = random.choice([0, 0.5, 1, 1, 3], rows) if random.random() < 0.5 else None
    if name == "NuSVC":
        sizes = np.bincount(y, weight)
        options["nu"] = min(options["nu"], 1.9 * sizes.min() / (sizes.min() + sizes.max()))
    return scipy.sparse.csr_matrix(X) if density < 1 and random.random() < 0.7 else X, y, weight, options


def libsvm_objective(name, options, X, y, weight):
    # scikit-learn misnumbers support vectors after a zero weight, so those rows are left out for it.
    rows = np.arange(len(y)) if weight is None else np.flatnonzero(weight)
    X, y, weight = X[rows], y[rows], None if weight is None else weight[rows]
    model = getattr(svm, name)(**options | {"kernel": "precomputed"}).fit(kernel_of(options)(X, X), y, weight)
    return objective(name, options, model, X, y, weight)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian"])
@pytest.mark.parametrize("name", TYPES)
def test_every_fit_is_optimal_whatever_the_row_order_and_class_names(name, kernel, shape):
    X, y, weight, options = problem(name, kernel, shape, seed=0)
    if name == "OneClassSVM" and kernel == "linear":
        X = (
            abs(X) + 0.01
            if shape[2] == 1
            else scipy.sparse.hstack([scipy.sparse.csr_matrix(X), np.ones((len(y), 1))], "csr")
        )
    model = getattr(svmcore, name)(**options).fit(X, y, weight)
    gap = kkt_gap(name, options, model, X, y, weight)
    assert model.converged_ and gap <= model.kkt_gap_ + 1e-8 <= 1e-3 + 1e-8
    reached = objective(name, options, model, X, y, weight)
    assert reached <= libsvm_objective(name, options, X, y, weight) + 1e-5 * abs(reached)
    if name not in ("NuSVC", "NuSVR"):
        assert -model.certificate_.dual == pytest.approx(reached, rel=1e-9)

    order = np.random.default_rng(0).permutation(len(y))
    X, y, weight = X[order], (-y if name.endswith("SVC") else y)[order], None if weight is None else weight[order]
    again = getattr(svmcore, name)(**options).fit(X, y, weight)
    assert objective(name, options, again, X, y, weight) == pytest.approx(reached, rel=1e-5)


@pytest.mark.parametrize("name", TYPES)
def test_scores_and_attributes_match_scikit_learn_at_a_tight_tolerance(name):
    X, y, _, options = problem(name, "rbf", (300, 4, 1), seed=1)
    X, rows = np.unique(X, axis=0, return_index=True)
    ours, theirs = (getattr(module, name)(**options, tol=1e-8).fit(X, y[rows]) for module in (svmcore, svm))
    answer = "predict" if name.endswith("SVR") else "decision_function"
    assert getattr(ours, answer)(X) == pytest.approx(getattr(theirs, answer)(X), abs=1e-4)
    assert ours.support_.tolist() == theirs.support_.tolist()
    assert ours.n_support_.tolist() == theirs.n_support_.tolist()
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-4)
    assert ours.dual_coef_ == pytest.approx(theirs.dual_coef_, abs=0.02 * np.abs(theirs.dual_coef_).max())


@pytest.mark.parametrize(
    ("name", "options"), [("a9a", {"C": 32, "gamma": 2**-7}), ("svmguide2", {"C": 8, "gamma": 20})]
)
def test_real_data_reaches_libsvms_objective(data, name, options):
    X, y = load_svmlight_file(data / name)
    X, y = X[:4000].toarray(), y[:4000]
    ours, theirs = (kind(**options).fit(X, y) for kind in (svmcore.SVC, svm.SVC))
    assert objective("SVC", options, ours, X, y) == pytest.approx(objective("SVC", options, theirs, X, y), rel=1e-5)
    assert kkt_gap("SVC", options, ours, X, y) <= 1e-3


@pytest.mark.parametrize(("name", "rows"), [("SVC", 36_000), ("SVR", 18_000), ("OneClassSVM", 36_000)])
def test_fits_large_enough_to_start_from_a_sample_and_work_in_parts(name, rows):
    X, y, _, options = problem(name, "rbf", (rows + 4000, 3, 1), seed=5)
    y = (X[:, 0] + 0.1 * y > 0.6) * 1 if name == "SVC" else y
    options |= {"SVC": {}, "SVR": {"epsilon": 0.6}, "OneClassSVM": {"nu": 0.05}}[name]
    assert kkt_gap(name, options, getattr(svmcore, name)(**options).fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("shape", [(4000, 8, 1), (3000, 80, 0.1), (3000, 1500, 0.01)], ids=str)
@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR"])
def test_linear_fits_large_enough_to_start_from_w(name, shape):
    X, y, weight, options = problem(name, "linear", shape, seed=6)
    X = X * 10.0 ** np.arange(-3, 5) if shape[2] == 1 else X  # unscaled columns
    model = getattr(svmcore, name)(**options).fit(X, y, weight)
    assert kkt_gap(name, options, model, X, y, weight) <= 1e-3


def test_many_small_classes_beside_a_large_one():
    random = np.random.default_rng(0)
    y = np.concatenate([random.integers(30, size=2000), np.full(1000, 12)])
    X, options = random.normal(size=(3000, 3)) + random.normal(size=(30, 3))[y], {"gamma": 0.5}
    assert kkt_gap("SVC", options, svmcore.SVC(**options).fit(X, y), X, y) <= 1e-3


def test_the_check_itself_notices_a_fit_that_stopped_short():
    X, y, _, options = problem("SVC", "rbf", SHAPES[1], seed=0)
    with pytest.warns(svmcore.FitWarning):
        model = svmcore.SVC(**options, max_iter=50).fit(X, y)
    assert kkt_gap("SVC", options, model, X, y) == pytest.approx(model.kkt_gap_) and model.kkt_gap_ > 0.1


@pytest.mark.parametrize("extra", [{"cache_size": 0.3}, {"cache_size": 0.001}, {"shrinking": False}], ids=str)
def test_a_small_cache_or_no_shrinking_changes_only_the_time(extra):
    X, y, _, options = problem("SVR", "rbf", SHAPES[2], seed=2)
    assert kkt_gap("SVR", options, svmcore.SVR(**options, **extra).fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("shape", SHAPES[:3], ids=str)
@pytest.mark.parametrize("kind", ["svc", "nu_svc", "svr", "nu_svr"])
def test_warm_starts_across_folds_and_C_stay_optimal(kind, shape):
    name = {"svc": "SVC", "nu_svc": "NuSVC", "svr": "SVR", "nu_svr": "NuSVR"}[kind]
    X, y, _, _ = problem(name, "rbf", shape, seed=3)
    fitter = Fitter(X, y)
    for fold, C in enumerate([0.5, 4, 1]):
        weight, options = (np.arange(len(y)) % 3 != fold) * 1.0, {"C": C, "gamma": 0.5}
        machine = fitter.fit(Params(kind, rbf(0.5), C=C), weight)
        view = type("Fitted", (), {"support_": machine.support, "dual_coef_": machine.dual_coef})
        assert kkt_gap(name, options, view, X, y, weight) <= 1e-3
        cold = getattr(svmcore, name)(**{"gamma": 0.5} if kind == "nu_svc" else options).fit(X, y, weight)
        expected = objective(name, options, cold, X, y, weight)
        assert objective(name, options, view, X, y, weight) == pytest.approx(expected, rel=1e-5)
