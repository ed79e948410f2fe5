import hashlib
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import svm
from sklearn.preprocessing import StandardScaler

import svmcore
from svmcore import FitWarning, InputError, Model, train
from svmcore.data import Limits
from svmcore.errors import LimitError


def column(*values):
    return np.array(values, float)[:, None]


def blobs(n=200, k=2, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % k
    return (rng.normal(size=(n, 3)) + 2 * np.eye(3)[y % 3]) * [1, 100, 0.01] + 50, y


@pytest.mark.parametrize(
    ("y", "chosen"),
    [
        (["a", "b"] * 60, "svc"),
        ([True, False] * 60, "svc"),
        (np.arange(120) % 10, "svc"),
        (np.arange(120.0) % 3, "svc"),
        (np.arange(120) % 101, "svr"),
        (np.arange(120) % 2 + 0.5, "svr"),
    ],
)
def test_the_target_chooses_the_type(y, chosen):
    report = train(blobs(120)[0], y, validation=False).report
    assert report.type == chosen
    assert "the target holds" in report.type_reason


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.arange(120) % 11, {}, "11 distinct whole numbers.*svc or svr"),
        (np.arange(120) % 100, {}, "100 distinct whole numbers"),
        (["a"] * 120, {}, "every row has the label 'a'"),
        ([1, "1"] * 60, {}, "1"),
        (None, {}, "target"),
        ([0.5] * 119 + [-1e308], {}, r"row 119: the target -1e\+308"),
        (["a", "b"] * 60, {"sample_weight": [1e308] * 120}, r"row 0: the weight 1e\+308"),
        (np.arange(120) + 0.5, {"type": "svc"}, "120 classes in 120 rows"),
        (["a", "b"] * 60, {"type": "svr"}, "a"),
        (["a", "b"] * 60, {"epsilon": 1}, "epsilon=1.0 does not apply to type svc"),
        (["a", "b"] * 60, {"class_weight": {"c": 2}}, "'c', which is no class"),
        (["a", "b"] * 60, {"sample_weight": [-1] + [1] * 119}, "-1"),
        (["a", "b"] * 60, {"sample_weight": [0] * 120}, "weight"),
    ],
)
def test_an_unusable_target_or_option_is_refused(y, options, message):
    with pytest.raises(InputError, match=message):
        train(blobs(120)[0], y, **options)


def test_more_classes_than_the_limit_are_refused():
    with pytest.raises(LimitError, match=r"4 classes.*limit is 3"):
        train(*blobs(k=4), limits=Limits(classes=3))


@pytest.mark.parametrize(
    ("svm_type", "reference"),
    [
        ("svc", svm.SVC(tol=1e-6)),
        ("nu_svc", svm.NuSVC(tol=1e-6)),
        ("svr", svm.SVR(tol=1e-6)),
        ("nu_svr", svm.NuSVR(tol=1e-6)),
        ("one_class", svm.OneClassSVM(nu=0.05, tol=1e-6)),
    ],
)
def test_each_type_is_scikit_learn_on_standardised_data(svm_type, reference):
    X, y = blobs(k=3)
    Z = StandardScaler().fit_transform(X)
    if svm_type.endswith("svr"):
        y = 1e5 + 1e4 * np.sin(Z[:, 0])
        expected = reference.fit(Z, (y - y.mean()) / y.std()).predict(Z) * y.std() + y.mean()
    else:
        expected = reference.fit(Z, y).decision_function(Z)
    model = train(X, None if svm_type == "one_class" else y, type=svm_type, kernel="rbf", tol=1e-6)
    assert model.decision_function(X) == pytest.approx(expected, abs=1e-4 * expected.std())
    assert model.report.certificate.converged


def test_epsilon_is_in_the_targets_own_units():
    X = np.linspace(0, 1, 50)[:, None] ** 2
    y = 1000 * X.ravel()
    model = train(X, y, type="svr", kernel="linear", epsilon=20, C=100, tol=1e-6)
    assert np.abs(model.predict(X) - y).max() == pytest.approx(20, abs=0.01)
    assert train(X, y, type="svr", kernel="rbf").report.parameters.epsilon == pytest.approx(0.1 * y.std())


def test_the_hard_margin_of_the_textbook():
    model = train([[3, 3], [4, 3], [1, 1]], [1, 1, -1], kernel="linear", C="inf", scale=False)
    page = model.support_vectors()
    assert page.coef[0] == pytest.approx([0.5, 0.5], abs=1e-3)
    assert sorted(page.indices) == [0, 2]
    assert model.report.margin == pytest.approx([2**0.5], abs=1e-3)
    assert model.report.parameters.C == "inf"


def test_tied_votes_go_to_the_top_score_whatever_the_classes_are_called():
    X = [[0, 0], [4, 0], [1, 3], [5, 4]]
    for labels in ([0, 1, 2, 2], ["z", "m", "a", "a"]):
        model = train(X, labels, kernel="linear", C=100, scale=False)
        assert model.predict([[1.9, 1.3]]).tolist() == [labels[2]]
        assert model.classes[model.decision_function([[1.9, 1.3]]).argmax()] == labels[2]


def test_the_label_is_the_most_probable_class_and_scores_stay_the_margin():
    X, y = blobs(k=3)
    model = train(X, y, probability=True)
    assert (model.predict(X) == model.predict_proba(X).argmax(axis=1)).all()
    assert model.decision_function(X) == pytest.approx(train(X, y).decision_function(X))


def test_balanced_weights_keep_probabilities_true_and_recall_high(data):
    path = data / "Telco-Customer-Churn.csv"
    model = train(path, target="Churn", probability=True, class_weight="balanced")
    assert model.score(path, "predict_proba").values[:, 1].mean() == pytest.approx(0.27, abs=0.02)
    assert model.report.validation.per_class[1].recall == pytest.approx(0.77, abs=0.06)


def test_too_few_rows_to_calibrate_are_refused():
    with pytest.raises(InputError, match="too few rows to calibrate"):
        train(column(1, 5), [0, 1], kernel="linear", probability=True)


@pytest.mark.parametrize("order", [1, -1])
def test_a_positive_score_means_the_second_class_in_either_row_order(order):
    model = train(column(1, 5)[::order], ["no", "yes"][::order], kernel="linear")
    assert model.classes == ["no", "yes"]
    assert model.decision_function(column(0, 1, 7)) == pytest.approx([-1.5, -1, 2], abs=1e-3)


def test_rows_of_weight_zero_are_as_good_as_absent():
    model = train(column(0, 1, 4, 5, 8, 9), list("aabbcc"), sample_weight=[0, 0, 1, 1, 1, 1], kernel="linear")
    assert model.predict(column(4, 9)).tolist() == ["b", "c"]
    model = train(column(0, 1, 2, 6, 7), [0, 0, 0, 1, 1], sample_weight=[0, 1, 1, 1, 1], kernel="linear", scale=False)
    assert model.support_vectors().indices == [2, 3]
    model = train(column(0, 1, 3, 4, 500), [0, 0, 1, 1, 1], sample_weight=[1, 1, 1, 1, 0], scale=False)
    assert model.report.parameters.gamma == pytest.approx(0.4)


@pytest.mark.parametrize("svm_type", ["svc", "svr"])
def test_a_weight_column_is_repeated_rows_in_the_scaler_too(svm_type):
    X, y = blobs(60)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, n=np.arange(60) % 3 + 1)
    weighted = train(frame, target="y", weight="n", type=svm_type, tol=1e-8)
    repeated = train(frame.loc[frame.index.repeat(frame.n)].drop(columns="n"), target="y", type=svm_type, tol=1e-8)
    assert weighted.decision_function(X) == pytest.approx(repeated.decision_function(X), abs=1e-6)


def test_weights_that_sum_to_one_are_warned_of():
    assert "weights are counts" in train(*blobs(), sample_weight=np.full(200, 1 / 200)).report.warnings[0]


@pytest.mark.parametrize(
    ("labels", "key"), [(("No", "Yes"), "Yes"), ((0, 1), "1"), ((0.0, 1.0), 1), ((0, 1), 1.0), ((False, True), "true")]
)
def test_a_class_weight_finds_its_label(labels, key):
    X, y = blobs()
    Z = StandardScaler().fit_transform(X)
    model = train(X, [labels[code] for code in y], kernel="rbf", class_weight={key: 3}, tol=1e-6, validation=False)
    expected = svm.SVC(class_weight={1: 3}, tol=1e-6).fit(Z, y).decision_function(Z)
    assert model.decision_function(X) == pytest.approx(expected, abs=1e-4)


def test_yes_and_no_in_a_csv_stay_text_and_take_their_weight(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,churn\n1,No\n1,No\n1,Yes\n5,No\n")
    assert train(path, target="churn").predict([{"x": 1}]).tolist() == ["No"]
    assert train(path, target="churn", class_weight={"Yes": 3}).predict([{"x": 1}]).tolist() == ["Yes"]


def test_huge_offsets_keep_their_scores_through_a_model_file():
    X = 1.7e9 + column(0, 1, 3, 4)
    model = Model.from_bytes(train(X, [0, 0, 1, 1], gamma=0.5, C=10, scale=False).to_bytes())
    assert model.decision_function(X) == pytest.approx([-1, -1, 1, 1], abs=2e-3)


def test_a_score_that_overflows_names_its_row():
    model = train(column(1, 2, 4, 5), [0, 0, 1, 1], kernel="poly", gamma=1)
    with pytest.raises(InputError, match="row 1"):
        model.predict(column(3, 1e200))


def test_an_epsilon_that_covers_every_target_gives_a_constant_that_saves_and_serves():
    model = Model.from_bytes(train(column(0, 1, 2, 3), [0.01, 0.02, 0.03, 0.08], epsilon=0.1).to_bytes())
    assert model.predict(column(-2, 5)) == pytest.approx([0.045, 0.045])
    assert any("epsilon" in text and "covers" in text for text in model.report.warnings)
    assert (model.support_vectors().total, model.support_vectors().vectors) == (0, [])


def test_an_infeasible_nu_names_the_classes_and_the_limit():
    with pytest.raises(InputError, match=r'"a" and "b".*nu <= 0\.2'):
        train(column(*range(10)) ** 2, ["a"] * 9 + ["b"], type="nu_svc")


def test_a_nu_that_leaves_no_margin_is_refused():
    X = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.raises(InputError, match="raise nu"):
        train(X, np.arange(200) % 2, type="nu_svc", kernel="linear", nu=0.1)


def test_one_class_keeps_its_own_rows_inside():
    X = np.linspace(0, 1, 50)[:, None]
    assert (train(X, type="one_class", nu=1e-5).predict(X) == 1).all()
    assert train(np.full((10, 1), 7.0), type="one_class").score(column(7, 70)).predictions() == [1, -1]


def test_svmguide1_as_it_is_scores_96_percent(data):
    assert train(data / "svmguide1").evaluate(data / "svmguide1.t").accuracy >= 0.96


def test_a_constant_column_changes_no_score():
    X = column(0, 1, 3, 4)
    wider = np.hstack([X, np.full((4, 1), 2024.0)])
    model = train(wider, [0, 0, 1, 1])
    assert model.decision_function(wider) == pytest.approx(train(X, [0, 0, 1, 1]).decision_function(X))
    assert len(model.report.left_out) == 1


def test_one_class_leaves_time_out_and_flags_about_nu_of_next_month():
    rng = np.random.default_rng(0)
    stamps = pd.date_range("2026-01-01", periods=2880, freq="30min").strftime("%Y-%m-%d %H:%M:%S")
    frame = pd.DataFrame({"time": stamps, "heat": rng.normal(60, 2, 2880), "hum": rng.normal(1, 0.1, 2880)})
    model = train(frame[:1440], type="one_class")
    assert "time" in model.report.left_out
    assert model.evaluate(frame[1440:]).flagged == pytest.approx(0.05, abs=0.025)
    assert model.report.validation.flagged == pytest.approx(0.05, abs=0.025)


def test_the_report_accounts_for_the_file(tmp_path):
    rng = np.random.default_rng(0)
    lines = [f"{row + 1},{rng.normal():.4f},{'' if row < 3 else 'ab'[row >= 100]}" for row in range(200)]
    (path := tmp_path / "sorted.csv").write_text("\n".join(["row,noise,label", *lines]))
    model = train(path, target="label")
    report = model.report
    assert (report.rows, report.rows_without_target, list(report.left_out)) == (197, 3, ["row"])
    assert report.data_hash == hashlib.sha256(path.read_bytes()).hexdigest()
    assert report.validation.accuracy < 0.65
    page = model.support_vectors()
    assert [row["noise"] for row in page.instances] == pytest.approx(
        [float(lines[i].split(",")[1]) for i in page.indices]
    )


def test_the_data_hash_follows_the_data_and_not_the_options():
    X, y = blobs(12)
    changed = X.copy()
    changed[3, 1] += 1e-9

    def digest(*args, **options):
        return train(*args, **options).report.data_hash

    for form in (np.asarray, np.ndarray.tolist, pd.DataFrame, scipy.sparse.csr_matrix):
        assert digest(form(X), y) == digest(form(X.copy()), y, scale=False, C=3)
        assert len({digest(form(X), y), digest(form(changed), y), digest(form(X), 1 - y)}) == 3


def test_a_fit_that_stops_short_says_so_and_still_scores():
    X, y = blobs()
    with pytest.warns(FitWarning, match="max_iter"):
        model = train(X, y, max_iter=30, validation=False)
    assert not model.report.converged
    assert (model.predict(X) == y).mean() > 0.6


def test_progress_goes_forward_through_the_stages():
    seen = []
    train(*blobs(100), tune=True, progress=seen.append)
    fractions = [state.fraction for state in seen]
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1]) == (0, 1)
    assert list(dict.fromkeys(state.stage for state in seen)) == ["read", "tune", "fit", "validate", "done"]


@pytest.mark.parametrize("stage", ["tune", "fit", "validate"])
def test_the_progress_callback_can_abort_any_stage(stage):
    class Stop(BaseException):
        pass

    def stop(state):
        if state.stage == stage:
            raise Stop

    with pytest.raises(Stop):
        train(*blobs(600), tune=stage == "tune", progress=stop)


class Clock:
    """Stands in for the time module, and jumps on when a stage has made some progress."""

    def __init__(self, monkeypatch, stage, calls, jump):
        self.now, self.stage, self.calls, self.jump = 0.0, stage, calls, jump
        monkeypatch.setattr(svmcore.control, "time", self)

    def monotonic(self):
        return self.now

    def __call__(self, state):
        self.calls -= state.stage == self.stage
        if self.calls == 0:
            self.now, self.calls = self.now + self.jump, -1


def test_max_time_drops_validation_first(monkeypatch):
    report = train(*blobs(), max_time=100, progress=Clock(monkeypatch, "validate", 1, 101)).report
    assert report.converged
    assert report.validation is None
    assert "validation was dropped" in report.warnings[-1]


def test_max_time_ends_the_search_with_its_best_so_far_and_time_for_the_fit(monkeypatch):
    report = train(*blobs(), kernel="rbf", tune=True, max_time=100, progress=Clock(monkeypatch, "tune", 20, 61)).report
    scored = [candidate for candidate in report.tuning.grid if candidate.score is not None]
    assert report.converged
    assert not report.tuning.complete
    assert 0 < len(scored) < 25
    assert report.tuning.best in [
        one.parameters for one in scored if one.score > max(one.score for one in scored) - 0.06
    ]
    assert report.tuning.best["C"] == report.parameters.C


def test_the_default_path_never_imports_scikit_learn():
    script = "import svmcore, sys, numpy; X = numpy.random.rand(40, 2)\n"
    script += "svmcore.train(X, X[:, 0] > 0.5, tune=True).predict(X); print('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_the_device_reaches_the_solver(monkeypatch):
    devices, real = [], svmcore.training.trainer.fit

    def on_cpu(X, y, params, *rest):
        devices.append(params.device)
        return real(X, y, replace(params, device="cpu"), *rest)

    monkeypatch.setattr(svmcore.training.trainer, "fit", on_cpu)
    model = Model.from_bytes(train(*blobs(), device="cuda").to_bytes())
    assert devices == ["cuda"] * 6
    assert model.predict(blobs()[0]).shape == (200,)
