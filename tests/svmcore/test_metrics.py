import numpy as np
import pytest
from sklearn import metrics as reference

from svmcore.model.metrics import Predictions, measure


@pytest.mark.parametrize("k", [2, 4])
def test_weighted_class_metrics_match_scikit_learn(k):
    rng = np.random.default_rng(k)
    truth, weight = rng.integers(k, size=300), rng.uniform(0.1, 3, 300)
    p = rng.dirichlet(np.ones(k), 300) + 0.3 * np.eye(k)[truth]
    p /= p.sum(axis=1, keepdims=True)
    predicted, scores = p.argmax(axis=1), p[:, 1].round(1) if k == 2 else None
    found = measure(Predictions(predicted, scores, p), truth, weight, list("abcd")[:k])

    def expected(function, answer=predicted, **options):
        return pytest.approx(function(truth, answer, sample_weight=weight, **options))

    assert found.accuracy == expected(reference.accuracy_score)
    assert found.balanced_accuracy == expected(reference.balanced_accuracy_score)
    assert [one.precision for one in found.per_class] == expected(reference.precision_score, average=None)
    assert [one.recall for one in found.per_class] == expected(reference.recall_score, average=None)
    assert np.array(found.confusion_matrix) == expected(reference.confusion_matrix)
    assert found.roc_auc == expected(reference.roc_auc_score, scores if k == 2 else p, multi_class="ovr")
    assert found.log_loss == expected(reference.log_loss, p)
    commonest = np.full(300, np.bincount(truth, weight).argmax())
    assert found.baseline.accuracy == expected(reference.accuracy_score, commonest)


def test_weighted_regression_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    truth, weight = rng.normal(5, 2, 300), rng.uniform(0.1, 3, 300)
    predicted = truth + rng.normal(size=300)
    found = measure(Predictions(predicted), truth, weight, None)
    assert found.rmse == pytest.approx(reference.root_mean_squared_error(truth, predicted, sample_weight=weight))
    assert found.mae == pytest.approx(reference.mean_absolute_error(truth, predicted, sample_weight=weight))
    assert found.r2 == pytest.approx(reference.r2_score(truth, predicted, sample_weight=weight))
    assert found.r2 == pytest.approx(1 - (found.rmse / found.baseline.rmse) ** 2)


def test_always_answering_the_commonest_label_is_called_out():
    truth = np.array([0] * 95 + [1] * 5)
    found = measure(Predictions(np.zeros(100, int)), truth, np.ones(100), ["ok", "fraud"])
    assert (found.accuracy, found.per_class[1].precision) == (0.95, None)
    assert "no better than" in found.warnings[0]
    assert '"fraud" (recall 0%)' in found.warnings[1]


def test_giving_up_accuracy_to_find_a_rare_class_is_not_called_useless():
    truth = np.array([0] * 95 + [1] * 5)
    assert measure(Predictions(np.array([0] * 85 + [1] * 15)), truth, np.ones(100), ["ok", "fraud"]).warnings == []


def test_the_standard_error_is_the_binomials_and_counts_a_cluster_once():
    truth, predicted = np.arange(100) % 2, np.r_[np.arange(58) % 2, 1 - np.arange(42) % 2]
    found = measure(Predictions(predicted), truth, np.ones(100), ["a", "b"])
    assert found.standard_error == pytest.approx((0.58 * 0.42 / 99) ** 0.5)
    assert "but for chance" in found.baseline_failure
    many = Predictions(predicted.repeat(9)), truth.repeat(9), np.ones(900), ["a", "b"]
    assert measure(*many).baseline_failure is None
    assert measure(*many, clusters=np.arange(900) // 9).standard_error == pytest.approx(found.standard_error)


def test_the_standard_error_of_r2_is_its_spread_over_samples():
    predicted, noise = np.random.default_rng(0).normal(size=(2, 300, 400))
    found = [measure(Predictions(p), p + e, np.ones(400), None) for p, e in zip(predicted, noise, strict=True)]
    assert np.mean([one.standard_error for one in found]) == pytest.approx(np.std([one.r2 for one in found]), rel=0.1)
