"""The squared loss, against LIBSVM's hard margin on K + I / (2 C), which is the same problem."""

import numpy as np
import pytest
from sklearn import svm
from sklearn.metrics import roc_auc_score

import svmcore
from svmcore.kernels import laplacian
from svmcore.params import Params
from svmcore.svm import Fitter
from tests.svmcore.oracle import kernel_of, problems
from tests.svmcore.test_optimality import SHAPES, problem

SQUARED = {"loss": "squared_hinge"}


def objectives(name, options, model, X, y, weight):
    """The primal and the dual from their definitions, summed over pairs."""
    primal = dual = 0.0
    epsilon = options.get("epsilon", 0.1)
    for b, (t, w, a, Ka) in zip(model.intercept_, problems(name, options, model, X, y, weight), strict=True):
        assert abs(a.sum()) < 1e-9 * np.abs(a).sum() and (name == "SVR" or (a * t >= 0).all())
        slack = np.maximum(0, 1 - t * (Ka + b) if name == "SVC" else np.abs(t - Ka - b) - epsilon)
        primal += a @ Ka / 2 + options["C"] * w @ slack**2
        dual += t @ a - a @ Ka / 2 - (a**2 / w).sum() / (4 * options["C"]) - (name == "SVR") * epsilon * np.abs(a).sum()
    return primal, dual


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("kernel", ["linear", "laplacian"])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_the_certificate_is_true_and_tight(name, kernel, shape):
    X, y, weight, options = problem(name, kernel, shape, seed=0)
    model = getattr(svmcore, name)(**options, **SQUARED).fit(X, y, weight)
    primal, dual = objectives(name, options, model, X, y, weight)
    assert (model.certificate_.primal, model.certificate_.dual) == pytest.approx((primal, dual), rel=1e-9)
    assert model.converged_ and primal - dual < 1e-4 * primal and not model.at_bound_.any()


@pytest.mark.parametrize("rows", [80, 700])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_coefficients_match_libsvm_with_weights_and_copies(name, rows):
    X, y, _, options = problem(name, "rbf", (rows, 4, 1), seed=1)
    y, weight = (y > 0) * 1 if name == "SVC" else y, np.random.default_rng(0).uniform(0.5, 3, rows)
    extra = {"class_weight": {1: 2.5}} if name == "SVC" else {}
    ours = getattr(svmcore, name)(**options, **extra, **SQUARED, tol=1e-8).fit(X, y, weight)
    cost = options["C"] * weight * np.where((y == 1) & (name == "SVC"), 2.5, 1)
    K = kernel_of(options)(X, X) + np.diag(1 / (2 * cost))
    theirs = getattr(svm, name)(kernel="precomputed", C=1e9, tol=1e-8).fit(K, y)
    assert ours.support_.tolist() == theirs.support_.tolist()
    assert ours.dual_coef_ == pytest.approx(theirs.dual_coef_, abs=1e-4 * np.abs(theirs.dual_coef_).max())
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-4)


def test_warm_starts_across_folds_costs_and_losses_stay_optimal():
    X, y, _, _ = problem("SVC", "laplacian", (1500, 6, 1), seed=3)
    fitter = Fitter(X, y)
    fitter.fit(Params("svc", laplacian(0.5)))
    for fold, C in enumerate([0.5, 8, 1]):
        weight, options = (np.arange(len(y)) % 3 != fold) * 1.0, {"C": C, "gamma": 0.5, "kernel": "laplacian"}
        m = fitter.fit(Params("svc", laplacian(0.5), C=C, **SQUARED), weight)
        view = type("Fitted", (), {"support_": m.support, "dual_coef_": m.dual_coef, "intercept_": m.intercept})
        primal, dual = objectives("SVC", options, view, X, y, weight)
        assert primal - dual < 1e-4 * primal


def test_a_fit_that_is_cut_off_has_the_best_intercept_and_a_true_certificate():
    X, y, _, options = problem("SVR", "rbf", SHAPES[1], seed=0)
    with pytest.warns(svmcore.FitWarning):
        model = svmcore.SVR(**options, **SQUARED, max_iter=100).fit(X, y)
    errors = y - model.predict(X)
    assert (np.sign(errors) * np.maximum(0, np.abs(errors) - 0.1)).mean() == pytest.approx(0, abs=1e-9)
    found = objectives("SVR", options, model, X, y, None)
    assert (model.certificate_.primal, model.certificate_.dual) == pytest.approx(found, rel=1e-9)


def test_scores_rank_a_rare_noisy_class_and_probabilities_are_true():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 3))
    odds = 1 / (1 + np.exp(2.5 - X[:, 0]))
    y = random.random(4000) < odds
    model = svmcore.SVC(gamma=0.05, probability=True, **SQUARED).fit(X[:2000], y[:2000])
    assert roc_auc_score(y[2000:], model.decision_function(X[2000:])) > roc_auc_score(y[2000:], odds[2000:]) - 0.02
    assert np.abs(model.predict_proba(X)[:, 1] - odds).mean() < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"type": "nu_svc", **SQUARED}, "is for svc and svr"),
        ({"type": "svc", "loss": "huber"}, "use hinge or squared_hinge"),
        ({"type": "svc", "device": "cuda", **SQUARED}, "cannot run loss"),
    ],
)
def test_a_loss_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(svmcore.InputError, match=message):
        Params(kernel=laplacian(1), **options)


def test_a_problem_with_no_minimum_is_refused():
    X = np.random.default_rng(0).normal(size=(640, 3)) * [30, 30, 1]
    model = svmcore.SVC(kernel="sigmoid", gamma=10, coef0=1, C=1e8, loss="squared_hinge", max_iter=260_000)
    with pytest.raises(svmcore.InputError, match="overflows float64"):
        model.fit(X, np.arange(640) % 7)
