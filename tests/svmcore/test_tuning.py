import numpy as np
import pytest
from sklearn import svm
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler

from svmcore import InputError, TrainSpec, train
from svmcore.splitting import Splitter
from svmcore.training.trainer import Trainer
from svmcore.training.tuning.trials import Judge, Trial
from tests.svmcore.test_training import blobs


def waves(n=150):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n, 2))
    return X, 500 + 100 * np.sin(8 * X[:, 0]) * np.cos(3 * X[:, 1]) + rng.normal(size=n)


def test_svmguide1_reaches_the_practical_guides_result(data):
    model = train(data / "svmguide1", tune=True)
    assert model.evaluate(data / "svmguide1.t").accuracy >= 0.965
    validation = model.report.validation
    assert (validation.method, validation.rows + model.report.tuning.rows) == ("one split", 3089)


def test_svmguide2_reaches_82_percent_on_rows_that_the_search_never_saw(data):
    validation = train(data / "svmguide2", kernel="rbf", tune=True).report.validation
    assert (validation.method, validation.rows) == ("nested 5-fold cross-validation", 391)
    assert validation.accuracy >= 0.82


def test_on_noise_the_reported_score_is_not_the_searchs_maximum():
    reported, searched = [], []
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(60, 8))
        report = train(X, np.arange(60) % 2, kernel="rbf", tune=True).report
        reported.append(report.validation.accuracy)
        searched += [one.score for one in report.tuning.grid if one.parameters == report.tuning.best]
    assert np.mean(reported) == pytest.approx(0.5, abs=0.07)
    assert np.mean(searched) > np.mean(reported) + 0.04


@pytest.mark.parametrize(
    "metric", ["accuracy", "balanced_accuracy", "f1", "roc_auc", "precision_macro", "r2", "neg_mean_absolute_error"]
)
def test_the_winners_score_is_scikit_learns_cross_validation(metric):
    X, y = waves()
    regression = metric in ("r2", "neg_mean_absolute_error")
    y = y if regression else (y > 530).astype(int)
    tuning = train(X, y, kernel="rbf", tune=True, metric=metric, validation=False, tol=1e-5).report.tuning
    winner = next(one for one in tuning.grid if one.parameters == tuning.best)
    # In the target's own units, the cost of an error is C times the target's deviation.
    reference = svm.SVR(**tuning.best | {"C": tuning.best["C"] * y.std()}) if regression else svm.SVC(**tuning.best)
    folds = Splitter().folds(150, y, 0)
    expected = cross_val_score(
        reference.set_params(tol=1e-5), StandardScaler().fit_transform(X), y, cv=folds, scoring=metric
    )
    assert (tuning.metric, winner.folds) == (metric, 5)
    assert winner.score == pytest.approx(expected.mean(), rel=5e-3)
    best = max(one.score for one in tuning.grid if one.folds == 5)
    assert winner.score >= best - (np.sqrt(best * (1 - best) / 150) if "accuracy" in metric else 0)
    assert sum(one.folds for one in tuning.grid) < 0.6 * 5 * len(tuning.grid)


@pytest.mark.parametrize(
    ("options", "searched"),
    [
        ({"type": "svc", "C": 3}, {"gamma"}),
        ({"type": "svc", "gamma": "scale"}, {"C"}),
        ({"type": "svc", "kernel": "linear"}, {"C"}),
        ({"type": "svc", "kernel": "rbf(gamma=2) + linear()"}, {"C"}),
        ({"type": "svc", "kernel": "poly"}, {"C", "gamma"}),
        ({"type": "svc", "probability": True, "metric": "neg_log_loss"}, {"C", "gamma"}),
        ({"type": "nu_svc"}, {"nu", "gamma"}),
        ({"type": "svr", "C": 10, "gamma": 1}, {"epsilon"}),
        ({"type": "svr"}, {"C", "gamma"}),
        ({"type": "svr", "kernel": "rbf"}, {"C", "gamma", "epsilon"}),
        ({"type": "nu_svr"}, {"C", "gamma", "nu"}),
    ],
)
def test_what_was_given_stays_fixed_and_the_rest_is_searched(options, searched):
    X, y = waves(80)
    report = train(X, y > 530 if "svc" in options["type"] else y, tune=True, validation=False, **options).report
    assert set(report.tuning.best) == searched
    for name in searched:
        assert len({one.parameters[name] for one in report.tuning.grid if one.parameters and one.score is not None}) > 2
    given = {name: options[name] for name in ("C", "gamma") if isinstance(options.get(name), int)}
    assert report.parameters.model_dump().items() >= (report.tuning.best | given).items()


def test_tuning_finds_what_the_defaults_miss():
    plain, tuned = (train(*waves(), kernel="rbf", tune=tune).report.validation.r2 for tune in (False, True))
    assert plain < 0.5 < 0.9 < tuned


def test_tuning_takes_the_gaussian_kernel_for_a_smooth_target_and_the_laplacian_for_steps():
    X, y = waves(300)
    smooth = train(X[:150], y[:150], tune=True, validation=False)
    assert (smooth.report.tuning.kernel, smooth.report.parameters.geometry) == ("rbf", "weighted")
    assert smooth.evaluate(X[150:], y[150:]).r2 > 0.95
    steps = train(X, (X > 0.3).sum(axis=1) + y / 1e4, tune=True, validation=False).report
    assert (steps.tuning.kernel, steps.parameters.geometry) == ("laplacian", "mapped")
    assert {one.geometry for one in steps.tuning.grid} == {"mapped", "weighted", "standard"}


def test_accuracies_within_a_standard_error_are_ranked_by_their_smooth_loss():
    X, y = blobs(100)
    judge = Judge(Trainer(TrainSpec(), "svc", X, y, np.ones(100), [0, 1], Splitter(), ()))
    # On 100 rows the standard error of 0.9 is 0.03.
    lucky, sound, behind = (
        Trial({"C": 1}, scores={0: score}, losses={0: np.full(100, loss)})
        for score, loss in [(0.9, 0.4), (0.88, 0.3), (0.86, 0.2)]
    )
    assert judge.ranked([behind, lucky, sound], [0]) == [sound, lucky, behind]


def test_nu_is_searched_below_what_a_rare_class_allows():
    X, _ = blobs(300)
    report = train(X, X[:, 0] > 53, type="nu_svc", tune=True, validation=False).report
    assert report.tuning.best["nu"] <= 2 * (X[:, 0] > 53).mean()


def test_class_weights_make_the_metric_balanced():
    assert train(*blobs(40), tune=True, class_weight="balanced").report.tuning.metric == "balanced_accuracy"


def test_large_data_is_screened_on_a_subsample():
    X = np.random.default_rng(0).uniform(-1, 1, (8000, 2))
    model = train(X, np.sin(6 * X[:, 0]) > X[:, 1], kernel="rbf", tune=True)
    assert any(one.folds == 0 and one.score is not None for one in model.report.tuning.grid)
    assert model.report.validation.accuracy > 0.99


def test_a_search_that_cannot_run_says_so():
    assert "nothing to search" in train(*blobs(), tune=True, C=1, gamma=1).report.warnings[0]
    assert "tune was skipped" in train(*blobs(10), tune=True).report.warnings[0]
    assert "there are 2" in train(blobs(30)[0], [0, *range(29)], type="svc", tune=True).report.warnings[0]
    with pytest.raises(InputError, match="metric=f1 is for two classes"):
        train(*blobs(k=3), tune=True, metric="f1")
