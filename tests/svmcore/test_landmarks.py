"""The fit over landmarks, against a general optimiser on the problem that the certificate names."""

from itertools import combinations

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from sklearn.datasets import make_blobs

import svmcore
from svmcore.control import Control
from svmcore.kernels import laplacian, rbf
from svmcore.params import Params
from svmcore.prediction import Machine
from svmcore.svm import fit
from svmcore.svm.landmarks import Batch, LandmarkFitter
from svmcore.svm.landmarks.batches import Reservoir
from svmcore.svm.strategy import auto_landmarks
from tests.svmcore.oracle import kernel_of
from tests.svmcore.test_bounds import noisy
from tests.svmcore.test_optimality import problem

SQUARED = {"loss": "squared_hinge"}


def objective(K, penalty, t, w, C, epsilon):
    """The primal and its gradient at x = (coefficients, intercept). Without `epsilon`, `t` holds signs."""
    penalty = penalty + 1e-6 * penalty.diagonal().mean() * np.eye(len(penalty))

    def at(x):
        c, b, f = x[:-1], x[-1] - np.average(t, weights=w), K @ x[:-1] + x[-1]
        r = t * np.maximum(0, 1 - t * f) if epsilon is None else np.sign(t - f) * np.maximum(0, abs(t - f) - epsilon)
        gradient = np.append(penalty @ c - 2 * C * K.T @ (w * r), b - 2 * C * w @ r)
        return (c @ penalty @ c + b * b) / 2 + C * w @ r**2, gradient

    return at


def pair_problems(model, options, X, y, w):
    """Each pair's objective, and the model's point in it."""
    coef = model.dual_coef_.toarray() if scipy.sparse.issparse(model.dual_coef_) else model.dual_coef_
    K = kernel_of(options)(X, X[model.support_])
    if not hasattr(model, "classes_"):
        yield objective(K, K[model.support_], y, w, options["C"], 0.1), np.append(coef[0], model.intercept_)
        return
    own = y[model.support_]
    for b, (i, j) in zip(model.intercept_, combinations(model.classes_, 2), strict=True):
        rows, used = np.isin(y, (i, j)), np.isin(own, (i, j))
        t = np.where(y[rows] == i, 1, -1) * (-1 if len(model.classes_) == 2 else 1)
        at = objective(K[rows][:, used], K[model.support_[used]][:, used], t, w[rows], options["C"], None)
        yield at, np.append(np.where(own == i, coef[j - 1], coef[i])[used], b)


@pytest.mark.parametrize("shape", [(5000, 6, 1), (900, 80, 0.1), (900, 1500, 0.01)], ids=str)
@pytest.mark.parametrize("kernel", ["laplacian", "poly"])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_the_certificate_brackets_the_optimum_of_the_landmark_problem(name, kernel, shape):
    X, y, weight, options = problem(name, kernel, shape, seed=0)
    model = getattr(svmcore, name)(**options, max_vectors=24).fit(X, y, weight)
    weight, certificate = np.ones(len(y)) if weight is None else weight, model.certificate_
    assert len(model.support_) == 24 and weight[model.support_].all() and not certificate.exact
    pairs = list(pair_problems(model, options, X, y, weight))
    assert certificate.primal == pytest.approx(sum(at(x)[0] for at, x in pairs), rel=1e-9)
    least = sum(scipy.optimize.minimize(at, x, jac=True, method="BFGS").fun for at, x in pairs)
    assert model.converged_ and (1 - 1e-3) * certificate.primal <= certificate.dual <= least * (1 + 1e-12)


def test_a_fit_that_is_cut_off_says_so_and_its_dual_is_still_a_bound():
    X, y = noisy(3000)
    options = {"C": 5, "gamma": 0.1, "max_vectors": 40}
    with pytest.warns(svmcore.FitWarning, match="budget of steps"):
        short = svmcore.SVC(**options, max_iter=1, tol=1e-9).fit(X, y)
    [(at, x)] = pair_problems(short, options, X, y, np.ones(len(y)))
    assert short.stop_reason_ == "max_iter" and short.certificate_.primal == pytest.approx(at(x)[0])
    assert short.certificate_.dual <= scipy.optimize.minimize(at, x, jac=True).fun < at(x)[0]


def test_with_no_time_at_all_it_still_gives_a_model_and_claims_nothing():
    X, y = make_blobs(6000, 4, centers=3, random_state=0)
    with pytest.warns(svmcore.FitWarning, match="not measured"):
        model = svmcore.SVC(max_vectors=60, max_time=1e-9).fit(X, y)
    assert model.stop_reason_ == "max_time" and model.duality_gap_ == np.inf and model.score(X, y) > 0.9
    assert Machine.from_parts(*model.machine_.to_parts()).certificate == model.certificate_


@pytest.mark.parametrize("classes", [2, 4])
def test_few_landmarks_predict_noisy_classes_as_well_as_the_exact_fit_with_true_probabilities(classes):
    X, y = noisy(7000, 4, classes)
    exact, small = (
        svmcore.SVC(**SQUARED, **options).fit(X[:3000], y[:3000])
        for options in ({}, {"max_vectors": 80, "probability": True})
    )
    assert small.score(X[3000:], y[3000:]) > exact.score(X[3000:], y[3000:]) - 0.01
    p = small.predict_proba(X[3000:])
    assert p.max(axis=1).mean() == pytest.approx((p.argmax(axis=1) == y[3000:]).mean(), abs=0.025)


def test_class_weights_are_row_weights_and_a_class_of_no_weight_never_wins():
    X, y = noisy(1500, 3, 3)
    params, factors = {"kernel": rbf(0.3), "max_vectors": 30, **SQUARED}, (3.0, 0.0, 1.0)
    by_class = fit(X, y, Params("svc", **params, class_weight=factors))
    by_row = fit(X, y, Params("svc", **params), np.take(factors, y))
    assert set(by_class.predict(X)) == {0, 2} and (by_class.predict(X) == by_row.predict(X)).mean() > 0.97
    assert (by_class.predict(X) == 0).mean() > 0.6


def test_the_exact_model_is_kept_where_it_is_small_enough():
    X, y = make_blobs(500, centers=2, cluster_std=0.5, random_state=0)
    exact, bounded = (svmcore.SVC(**SQUARED, max_vectors=count).fit(X, y) for count in (None, 200))
    assert bounded.certificate_.exact and bounded.support_.tolist() == exact.support_.tolist()
    assert bounded.decision_function(X) == pytest.approx(exact.decision_function(X))


def test_the_model_is_the_same_on_any_number_of_threads_and_reports_progress():
    X, y = noisy(5000, 4, 3)
    seen = []
    one = svmcore.SVC(max_vectors=400, n_jobs=1).fit(X, y, progress=lambda progress: seen.append(progress.fraction))
    assert np.array_equal(one.dual_coef_, svmcore.SVC(max_vectors=400, n_jobs=2).fit(X, y).dual_coef_)
    assert len(set(seen)) > 5 and seen == sorted(seen) and seen[-1] == pytest.approx(1)


def test_rows_may_come_from_a_source_that_holds_one_batch_at_a_time():
    def batches():
        for number in range(12):
            X = np.random.default_rng(number).uniform(-3, 3, (500, 1))
            yield Batch(X, np.zeros(500, np.intp), np.sin(X[:, 0]), np.ones(500), np.arange(500) + 500 * number)

    machine = LandmarkFitter(batches, 0, Params("svr", rbf(1.0), epsilon=0, **SQUARED)).fit(20, Control())
    everything = Batch.joined(list(batches()))
    assert np.array_equal(machine.vectors, everything.X[machine.support])
    assert machine.predict(everything.X) == pytest.approx(everything.targets, abs=0.05)


def test_a_reservoirs_weights_estimate_sums_over_all_the_rows():
    random, reservoir = np.random.default_rng(0), Reservoir(2000, np.array([1.0, 30.0]), seed=0)
    codes, weight = (random.random(50_000) < 0.02) * 1, random.lognormal(0, 2, 50_000)
    for rows in np.split(np.arange(50_000), 50):
        reservoir.add(Batch(np.zeros((1000, 1)), codes[rows], np.zeros(1000), weight[rows], rows))
    sample = reservoir.sample()
    assert len(sample.rows) == 2000
    assert np.bincount(sample.codes, sample.weight) == pytest.approx(np.bincount(codes, weight), rel=0.06)


@pytest.mark.parametrize(
    ("rows", "entries", "counts", "loss", "exact"),
    [
        (300_000, 10, [700, 2800], "squared_hinge", False),
        (15_000, 10, [700, 2800], "squared_hinge", True),  # quick enough
        (300_000, 10, [60, 130], "squared_hinge", True),  # clean classes
        (60_000, 700, [700, 2800], "squared_hinge", True),  # wide
        (300_000, 10, [700, 2800], "hinge", True),
    ],
)
def test_auto_takes_landmarks_only_where_the_exact_fit_is_slow_for_noise(rows, entries, counts, loss, exact):
    count = auto_landmarks(Params("svc", laplacian(1), loss=loss), rows, 2, entries, lambda sizes: counts)
    assert (count is None) == exact


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_vectors": 0}, "positive whole number"),
        ({"max_vectors": 2.5}, "positive whole number"),
        ({"max_vectors": 2}, "under one for each class"),
        ({"loss": "hinge"}, "needs loss=squared_hinge"),
        ({"C": np.inf}, "needs a finite C"),
        ({"device": "cuda"}, "cuda"),
        ({"kernel": lambda A, B: A @ B.T}, "precomputed or callable"),
        ({"kernel": "sigmoid", "gamma": 2, "coef0": -1}, "needs a Mercer kernel"),
    ],
)
def test_what_landmarks_cannot_do_is_refused(options, message):
    with pytest.raises(svmcore.InputError, match=message):
        svmcore.SVC(**{"max_vectors": 50} | options).fit(*noisy(200, 3, 3))


def test_train_takes_the_option_and_its_report_says_that_the_model_is_not_exact(tmp_path):
    X, y = noisy(600, 3)
    svmcore.train(X, y, max_vectors="25", validation=False).save(tmp_path / "small.safetensors")
    model = svmcore.load(tmp_path / "small.safetensors")
    assert model.report.support_vectors == 25 and model.report.converged and not model.report.certificate.exact
    assert svmcore.train(X, y, max_vectors="all", validation=False).report.certificate.exact
    with pytest.raises(svmcore.InputError, match="does not apply to type nu_svc"):
        svmcore.train(X, y, type="nu_svc", max_vectors=25)


def test_landmarks_go_where_the_function_needs_them():
    X = np.random.default_rng(0).uniform(-20, 20, (1500, 1))
    y = np.exp(-((X[:, 0] + 9) ** 2)) - np.exp(-((X[:, 0] - 4) ** 2))
    model = svmcore.SVR(gamma=1, C=100, epsilon=0, max_vectors=2).fit(X, y)
    assert np.sort(model.support_vectors_[:, 0]) == pytest.approx([-9, 4], abs=0.15) and model.score(X, y) > 0.97
