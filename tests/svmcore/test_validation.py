import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from svmcore import InputError, Model, train
from svmcore.splitting import Splitter
from tests.svmcore.test_training import blobs


def test_the_encoder_and_the_machine_are_fitted_inside_each_fold():
    X, y = blobs(100)
    X[0] += [30, 0, 0]  # standardising with this row in view would change every other fold's scores
    folds = Splitter().folds(100, y, 0)
    scores = cross_val_predict(
        make_pipeline(StandardScaler(), SVC(tol=1e-6)), X, y, cv=folds, method="decision_function"
    )
    found = train(X, y, kernel="rbf", tol=1e-6).report.validation
    assert (found.method, found.rows) == ("5-fold cross-validation", 100)
    assert found.accuracy == pytest.approx(((scores > 0) == y).mean())
    assert found.roc_auc == pytest.approx((scores[y == 1][:, None] > scores[y == 0]).mean(), abs=1e-9)


def test_large_data_is_split_once_and_tiny_data_not_at_all():
    found = train(*blobs(5500)).report.validation
    assert (found.method, found.rows) == ("one split", 1100)
    report = train(*blobs(10)).report
    assert report.validation is None
    assert "validation was skipped" in report.warnings[-1]


def test_a_class_with_one_row_is_learnt_and_reported_as_unmeasured():
    X, y = blobs(60)
    y[0] = 7
    report = train(X, y).report
    assert (report.classes, report.validation.rows) == ([0, 1, 7], 59)
    assert any("does not cover the classes [7]" in text for text in report.warnings)


def test_a_fold_that_cannot_be_fitted_costs_the_validation_and_not_the_model():
    X, y = blobs(60)
    y[:3] = 7
    report = train(X, y, probability=True).report
    assert report.validation is None
    assert "too few rows to calibrate" in report.warnings[-1]


def test_a_model_that_memorises_noise_is_called_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10))
    text = " ".join(train(X, rng.random(200) < 0.2, gamma=50).report.warnings)
    assert all(part in text for part in ("support vectors", "no better than", "rare class is mostly missed"))
    report = train(X, rng.normal(size=200)).report
    assert "no better than always answering the mean" in report.baseline_failure
    assert report.baseline_failure in report.warnings
    report = train(*blobs()).report
    assert (report.warnings, report.baseline_failure) == ([], None)


def churn(labels=("churned", "stayed"), n=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, np.where(X[:, 0] + 0.7 * rng.normal(size=n) > 1.2, *labels)


@pytest.mark.parametrize("metric", ["recall", "average_precision"])
def test_two_class_metrics_follow_the_rarer_class_whatever_it_is_called(metric):
    first, second = (
        train(*churn(labels), tune=True, metric=metric, kernel="linear", validation=False).report
        for labels in (("churned", "stayed"), ("yes", "no"))
    )
    assert (first.positive, second.positive) == ("churned", "yes")
    scores = [max(one.score or 0 for one in report.tuning.grid if one.folds == 5) for report in (first, second)]
    assert scores[0] == pytest.approx(scores[1], abs=0.1)
    assert 0.2 < scores[0] < 0.85


@pytest.mark.parametrize(("labels", "given"), [(("a", "b"), "b"), ((1, 0), "0"), ((1, 0), 0), ((True, False), False)])
def test_positive_names_the_class_of_precision_recall_and_f1(labels, given):
    found = train(*churn(labels), positive=given).report.validation
    code = [one.label for one in found.per_class].index(labels[1])
    assert found.positive == labels[1]
    assert (found.precision, found.recall) == (found.per_class[code].precision, found.per_class[code].recall)
    counts = np.ravel(found.confusion_matrix)
    assert found.f1 == pytest.approx(f1_score([0, 0, 1, 1], [0, 1, 0, 1], pos_label=code, sample_weight=counts))


def test_a_positive_that_cannot_apply_is_refused():
    with pytest.raises(InputError, match=r"positive='left' is no class: use one of \['churned', 'stayed'\]"):
        train(*churn(), positive="left")
    with pytest.raises(InputError, match="positive is for two classes, and there are 3"):
        train(*blobs(k=3), positive=1)


def test_targets_that_were_never_negative_are_never_predicted_below_zero():
    X = np.linspace(-2, 2, 200)[:, None]
    y = np.maximum(0, 10 * X[:, 0])
    model = Model.from_bytes(train(X, y, kernel="linear", split="random").to_bytes())
    scores = model.decision_function(X)
    assert scores.min() < -1
    assert model.predict(X).tolist() == model.score(X.tolist()).predictions() == np.maximum(scores, 0).tolist()
    assert model.evaluate(X, y).mae == pytest.approx(np.abs(np.maximum(scores, 0) - y).mean())
    assert min(predicted for predicted, _ in model.report.validation.residual_sample) == 0
    assert train(X, y - 0.001, kernel="linear").predict(X).min() < -1
