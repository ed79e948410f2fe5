"""A threshold is chosen on held-out rows, holds on new ones, and is honoured wherever a label is given."""

import re

import numpy as np
import pytest
from scipy.stats import norm

from svmcore import InputError, Model, TrainSpec, train
from svmcore.interchange import export_libsvm, import_model
from svmcore.training import streaming


def two_normals(count, seed=0, share=0.2, gap=1.5):
    """The rare class, "a", lies `gap` further along the first column, so its true odds are known."""
    random = np.random.default_rng(seed)
    rare = random.random(count) < share
    X = random.normal(size=(count, 2))
    X[:, 0] += gap * rare
    return X, np.where(rare, "a", "b")


def true_probability(X, share=0.2, gap=1.5):
    return 1 / (1 + (1 - share) / share * np.exp(gap**2 / 2 - gap * X[:, 0]))


NEW = two_normals(20_000, 99)


@pytest.mark.parametrize(
    ("aim", "target", "options"),
    [
        ("recall", 0.8, {"kernel": "rbf"}),
        ("precision", 0.7, {"kernel": "linear", "class_weight": "balanced"}),
        ("recall", 0.9, {"kernel": "linear", "positive": "b"}),
    ],
)
def test_a_target_is_met_on_new_rows_most_of_the_time_and_not_by_too_much(aim, target, options):
    models = [train(*two_normals(800, seed), threshold=f"{aim}>={target}", **options) for seed in range(8)]
    found = np.array([getattr(model.evaluate(*NEW), aim) for model in models])
    assert (found >= target).sum() >= 6 and found.mean() < target + 0.1
    assert all(getattr(model.report.validation, aim) >= target for model in models)


def test_held_out_scores_are_put_on_the_final_models_scale():
    # So small a C makes the scores grow with the rows: the final model's are a quarter larger than the folds'.
    options = {"kernel": "linear", "C": 1e-5, "loss": "squared_hinge", "threshold": "recall>=0.2"}
    model = train(*two_normals(4000, share=0.5), **options)
    assert model.evaluate(*two_normals(20_000, 99, 0.5)).recall == pytest.approx(0.21, abs=0.025)


@pytest.mark.parametrize(("threshold", "probability"), [(0.3, 0.3), ("cost=4", 0.2), ("0.6", 0.6)])
def test_a_probability_or_a_cost_cuts_where_the_true_odds_say(threshold, probability):
    model = train(*two_normals(4000), kernel="linear", class_weight="balanced", threshold=threshold)
    assert model.report.threshold.probability == probability == model.report.validation.threshold
    assert np.mean((model.predict(NEW[0]) == "a") == (true_probability(NEW[0]) >= probability)) > 0.97


@pytest.mark.parametrize("positive", "ab")
@pytest.mark.parametrize("options", [{"threshold": 0.3, "validation": False}, {"threshold": "recall>=0.9"}])
def test_labels_agree_with_the_probabilities_and_the_scores_after_saving(positive, options):
    trained = train(*two_normals(400), kernel="rbf", probability=True, positive=positive, **options)
    model, X = Model.from_bytes(trained.to_bytes()), NEW[0][:2000]
    labels, threshold = model.predict(X), model.report.threshold
    np.testing.assert_array_equal(
        labels == positive, model.predict_proba(X)[:, "ab".index(positive)] >= threshold.probability
    )
    np.testing.assert_array_equal(labels == "b", model.decision_function(X) > threshold.score)
    assert model.score(X, "predict_proba").predictions() == labels.tolist()
    assert [model.predict([row])[0] for row in X[:50].tolist()] == labels[:50].tolist()
    assert model.evaluate(X, labels).accuracy == 1


def test_every_model_of_two_classes_has_the_table_and_its_rows_can_be_asked_for():
    X, y = two_normals(4000)
    table = train(X, y, kernel="linear").report.validation.thresholds
    assert [row.threshold for row in table] == sorted({row.threshold for row in table}) and len(table) <= 30
    for row in table:
        cut = (np.log(4 * row.threshold / (1 - row.threshold)) + 1.5**2 / 2) / 1.5
        hits, false_alarms = 0.2 * norm.sf(cut - 1.5), 0.8 * norm.sf(cut)
        assert (row.recall, row.flagged) == pytest.approx((hits / 0.2, hits + false_alarms), abs=0.04)
    row = table[len(table) // 2]
    asked = train(X, y, kernel="linear", threshold=row.threshold).report.validation
    assert (asked.precision, asked.recall) == pytest.approx((row.precision, row.recall), abs=0.01)
    assert train(X[:90], np.arange(90) % 3, kernel="linear").report.validation.thresholds is None


@pytest.mark.parametrize("target", ["precision>=0.999", "recall>=0.999"])
def test_an_unreachable_target_is_refused_with_the_best_that_can_be_asked_for(target):
    with pytest.raises(InputError, match="cannot be promised") as refused:
        train(*two_normals(400), kernel="rbf", threshold=target)
    aim, best = re.search(r"support is (\w+)>=([\d.]+)", str(refused.value)).groups()
    train(*two_normals(400), kernel="rbf", threshold=f"{aim}>={best}")
    with pytest.raises(InputError, match="cannot be promised"):
        train(*two_normals(400), kernel="rbf", threshold=f"{aim}>={float(best) + 0.001}")


def test_weights_count_in_the_target():
    def weighted(X, y):
        return [
            {"x": x, "w": 1 + 9 * (x < 1), "y": label} for x, label in zip(X[:, 0].tolist(), y.tolist(), strict=True)
        ]

    model = train(weighted(*two_normals(3000)), target="y", weight="w", kernel="linear", threshold="recall>=0.7")
    assert 0.69 < model.evaluate(weighted(*NEW)).recall < 0.8


@pytest.mark.parametrize("aim", [{"threshold": "recall>=0.8"}, {"tune": True, "metric": "recall"}], ids=str)
def test_weights_that_favour_the_rare_class_do_not_turn_the_aim_to_the_other(aim):
    X, y = two_normals(100)
    options = {"sample_weight": np.where(y == "a", 10, 1), "kernel": "linear", "C": 1, **aim}
    with pytest.raises(InputError, match="'a' by rows but 'b' by weight: set positive"):
        train(X, y, **options)
    assert train(X, y, positive="a", **options).report.positive == "a"


def test_rows_of_one_group_are_no_more_evidence_than_one():
    X, y = two_normals(150)
    rows = [{"x": X[i, 0] + copy / 1e4, "who": f"g{i}", "y": y[i]} for i in range(150) for copy in range(8)]
    options = {"target": "y", "kernel": "linear", "threshold": "recall>=0.8"}
    grouped = train(rows, group="who", **options).report.validation.recall
    assert grouped > 0.87 > train(rows, split="random", ignore="who", **options).report.validation.recall


def test_a_split_in_time_chooses_on_the_latest_rows():
    X, y = two_normals(4000, gap=3)
    X[2800:, 0] -= 1.5 * (y[2800:] == "a")  # the classes have since drawn closer
    rows = [{"day": day, "x": X[day, 0], "y": y[day]} for day in range(4000)]
    model = train(rows, target="y", time="day", ignore="day", kernel="linear", threshold="recall>=0.8")
    assert 0.78 < model.evaluate([{"x": x} for x in NEW[0][:, 0].tolist()], NEW[1]).recall < 0.92


def test_a_streamed_file_gets_its_threshold_from_the_sample(tmp_path, monkeypatch):
    for name, value in {"WHOLE_BYTES": 1000, "SAMPLE_ROWS": (1500, 1500)}.items():
        monkeypatch.setattr(streaming, name, value)
    X, y = two_normals(12_000)
    (file := tmp_path / "rows.csv").write_text(
        "u,v,y\n" + "".join(f"{u},{v},{c}\n" for (u, v), c in zip(X, y, strict=True))
    )
    model = train(file, target="y", kernel="rbf", C=0.002, max_vectors=30, threshold="recall>=0.8")
    assert "sample" in model.report.validation.method and 0.78 < model.evaluate(*NEW).recall < 0.88


def test_a_loose_threshold_is_no_failure_unless_the_ranking_is_one():
    X, y = two_normals(1500)
    report = train(X, y, kernel="linear", threshold=0.005).report
    assert report.validation.balanced_accuracy < 0.6 and report.baseline_failure is None
    assert train(X[:, 1:], y, kernel="linear", threshold="recall>=0.9").report.baseline_failure


@pytest.mark.parametrize(("threshold", "missed"), [(0.9999, "a"), (1e-6, "b")])
def test_a_threshold_that_gives_every_row_one_answer_is_a_failure(threshold, missed):
    report = train(*two_normals(400), kernel="linear", threshold=threshold).report
    assert f'no row of "{missed}" is found' in report.baseline_failure and report.baseline_failure in report.warnings


def test_an_export_keeps_the_labels(tmp_path):
    model = train(*two_normals(300), kernel="rbf", scale=False, probability=True, threshold=0.1)
    exported = export_libsvm(model, tmp_path / "model")
    assert any("threshold=0.1" in note for note in exported.notes)
    np.testing.assert_array_equal(import_model(exported.model_file).predict(NEW[0]) == 1, model.predict(NEW[0]) == "b")


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        (np.arange(60) % 3, {}, "for two classes, and there are 3"),
        (np.arange(60) / 7, {}, "does not apply to type svr"),
        (np.arange(60) % 2, {"validation": False}, "leave validation on"),
        (np.arange(10) % 2, {}, "these rows or max_time did not allow"),
    ],
)
def test_a_threshold_that_cannot_be_chosen_is_refused(y, options, words):
    with pytest.raises(InputError, match=words):
        train(two_normals(len(y))[0], y, threshold=0.3, **options)


@pytest.mark.parametrize("given", [0, 1, 80, True, "nan", "recall>=80", "recall<0.8", "f1>=0.5", "cost=0", "1e", [0.3]])
def test_a_malformed_threshold_is_refused(given):
    with pytest.raises(InputError, match="threshold"):
        TrainSpec.parse({"threshold": given})


def test_what_a_shell_leaves_of_an_unquoted_target_is_explained():
    with pytest.raises(InputError, match="in a shell quote it"):
        TrainSpec.parse({"threshold": "recall"})
