"""`kernel="auto"`: what it learns, and what it must leave as it is."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from svmcore import InputError, Model, train
from svmcore.errors import ModelFileError
from svmcore.interchange import export_libsvm
from svmcore.preprocessing import Encoder
from svmcore.training.auto.local_fit import cross_validate
from svmcore.training.auto.sample import TEST, TRAIN
from tests.svmcore.test_training import Clock, blobs


def shop(n, seed=0):
    """The bill steps up at a narrow band of a skewed amount and for one plan. The other columns are noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 4)).round(3)).add_prefix("noise")
    frame["usage"], frame["plan"] = np.exp(2 * rng.normal(size=n)).round(4), rng.choice(list("abcd"), n)
    bill = 3 * frame["usage"].between(0.5, 1.5) + 2 * (frame["plan"] == "c") + 0.1 * rng.normal(size=n)
    return frame, bill.to_numpy()


@pytest.fixture(scope="module")
def model():
    return train(*shop(400))


def test_it_learns_steps_in_a_skewed_column_that_the_plain_kernel_misses(model):
    plain = train(*shop(400), kernel="rbf", validation=False)
    assert plain.evaluate(*shop(1000, 1)).r2 < 0.5 < 0.93 < model.evaluate(*shop(1000, 1)).r2
    assert (model.report.parameters.geometry, model.report.parameters.loss) == ("mapped", "squared_hinge")
    assert model.report.certificate.converged


@pytest.mark.parametrize("svm_type", ["svc", "svr"])
def test_a_trend_over_many_measurements_is_learnt_as_well_as_by_the_plain_model(svm_type):
    X = np.random.default_rng(0).normal(size=(2400, 40))
    trend = X[:, :-1].sum(axis=1) + X[:, -1] * 2
    X, y = X[:, :-1], trend if svm_type == "svr" else trend > 0
    ours, plain = (train(X[:400], y[:400], kernel=kernel, validation=False) for kernel in ("auto", "rbf"))
    score = "r2" if svm_type == "svr" else "accuracy"
    assert getattr(ours.evaluate(X[400:], y[400:]), score) >= getattr(plain.evaluate(X[400:], y[400:]), score)
    assert ours.report.parameters.geometry == "standard"


def test_a_step_in_one_of_many_measurements_keeps_the_maps():
    X = np.random.default_rng(0).normal(size=(400, 40))
    assert train(X, np.abs(X[:, 0]) > 0.7, validation=False).report.parameters.geometry == "mapped"


def test_importance_is_each_columns_share_of_the_variance_that_it_explains(model):
    importance, band = model.report.importance, 0.216  # the chance that usage is in its band
    usage, plan = 9 * band * (1 - band), 4 * 0.25 * 0.75
    assert list(importance)[:2] == ["usage", "plan"]
    assert importance["usage"] == pytest.approx(usage / (usage + plan), abs=0.08)
    assert sum(importance.values()) == pytest.approx(1)
    assert max(importance[f"noise{j}"] for j in range(4)) < 0.01


def test_the_geometry_is_learnt_inside_each_fold():
    X = np.random.default_rng(0).normal(size=(120, 150))
    assert train(X, np.arange(120) % 2, split="random").report.validation.roc_auc < 0.62


def test_every_path_and_the_file_give_the_same_scores_and_the_vectors_come_back_as_rows(model):
    frame = shop(400)[0]
    scores, rows = model.predict(frame), frame.to_dict("records")
    assert [model.predict([row])[0] for row in rows[:20]] == scores[:20].tolist()
    assert (Model.from_bytes(model.to_bytes()).predict(frame) == scores).all()
    page = model.support_vectors()
    assert page.instances == [rows[index] for index in page.indices]


def test_a_damaged_geometry_is_refused(model):
    meta, arrays = model.encoder.to_parts()
    damages = {
        "starts": lambda a: a + 1,
        "knots": np.flip,
        "values": lambda a: a[1:],
        "slopes": np.zeros_like,
    }
    for name, damage in damages.items():
        with pytest.raises(ModelFileError, match="geometry"):
            Encoder.from_parts(meta, arrays | {f"geometry.{name}": damage(arrays[f"geometry.{name}"])})


def test_libsvm_export_names_the_way_out(model, tmp_path):
    with pytest.raises(InputError, match="train it with kernel=rbf"):
        export_libsvm(model, tmp_path / "model")


@pytest.mark.parametrize("classes", [False, True])
def test_weights_are_copies_in_any_order_and_the_seed_counts(classes):
    frame, y = shop(300)
    y, rng = y > 1 if classes else y, np.random.default_rng(0)
    counts, options = rng.integers(1, 4, 300), {"validation": False, "tol": 1e-7}
    rows = rng.permutation(np.arange(300).repeat(counts))
    weighted = train(frame, y, sample_weight=counts, **options).decision_function(frame)
    assert train(frame.iloc[rows], y[rows], **options).decision_function(frame) == pytest.approx(weighted, abs=1e-4)
    other = train(frame, y, sample_weight=counts, seed=1, **options).decision_function(frame)
    assert other != pytest.approx(weighted, abs=1e-4)


def test_rows_that_are_equal_by_chance_are_all_evidence():
    """Parity has eight distinct rows, and none of them can be told from the other seven."""
    X = np.random.default_rng(0).integers(2, size=(400, 3))
    model = train(X, X.sum(axis=1) % 2, validation=False)
    assert model.report.parameters.geometry == "mapped"
    assert (model.predict(X) == X.sum(axis=1) % 2).all()


def test_the_model_does_not_depend_on_the_threads():
    assert len({train(*shop(600), n_jobs=jobs, validation=False).to_bytes() for jobs in (1, 2)}) == 1


def test_text_is_weighed_beside_the_other_columns():
    frame, y = shop(300)
    rng = np.random.default_rng(0)
    words, urgent = rng.choice([f"word{i}" for i in range(30)], (300, 5)), rng.random(300) < 0.5
    frame["note"] = [" ".join([*own, "urgent" if flag else "routine"]) for own, flag in zip(words, urgent, strict=True)]
    model = train(frame, y + 3 * urgent)
    assert set(list(model.report.importance)[:3]) == {"note", "usage", "plan"}
    assert model.report.validation.r2 > 0.8
    assert model.predict(frame[:1].to_dict("records")) == pytest.approx(model.predict(frame)[0])


@pytest.mark.parametrize("options", [{"gamma": "scale"}, {"scale": False}, {"type": "nu_svc"}, {"sparse": True}])
def test_these_keep_the_plain_model(options):
    (X, y), options = blobs(60), dict(options)
    X = scipy.sparse.csr_matrix(np.hstack([X, np.eye(60)])) if options.pop("sparse", False) else X
    auto, plain = (train(X, y, kernel=kernel, validation=False, **options) for kernel in ("auto", "rbf"))
    assert auto.report == plain.report
    assert (auto.decision_function(X) == plain.decision_function(X)).all()


def test_what_is_given_is_kept():
    found = train(*shop(60), C=3, epsilon=0.2, loss="hinge", validation=False).report.parameters
    assert (found.C, found.epsilon, found.loss, found.geometry) == (3, 0.2, "hinge", "mapped")
    with pytest.raises(InputError, match="loss=squared_hinge does not apply to type nu_svc"):
        train(*blobs(), type="nu_svc", loss="squared_hinge")


def test_max_time_ends_the_learning_and_leaves_time_for_the_fit(monkeypatch):
    report = train(*blobs(), max_time=100, validation=False, progress=Clock(monkeypatch, "fit", 5, 50)).report
    assert report.converged
    assert "ended the learning of the kernel early" in report.warnings[0]


@pytest.mark.parametrize("hinge", [False, True])
def test_the_local_loss_and_its_gradient_are_those_of_ridge_regression(hinge):
    rng = np.random.default_rng(0)
    x, weight, ridge = rng.normal(size=(70, 2)), rng.uniform(0.5, 2, 70), rng.uniform(0.1, 0.3, 70)
    y, gaps = np.sign(x[:, :1].T), np.abs(x[:, None] - x).transpose(2, 0, 1)
    roles = np.where(np.arange(70) % 3 == np.arange(3)[:, None], TEST, TRAIN).astype(np.int8)

    def loss(first=1.0, factor=1.0):
        K, total = np.exp(-first * gaps[0] - gaps[1]) + 1, 0
        for fitted in roles == TRAIN:
            a = np.linalg.solve((K + np.diag(factor * ridge))[fitted][:, fitted], y[0, fitted])
            shortfall = 1 - y[0, ~fitted] * (K[~fitted][:, fitted] @ a)
            total += weight[~fitted] @ (shortfall.clip(0) if hinge else shortfall) ** 2
        return total

    singles = (array.astype(np.float32, "C") for array in (np.exp(-gaps.sum(axis=0)) + 1, ridge, y))
    found, by_distance, by_ridge = cross_validate(*singles, weight, roles, hinge)
    assert found == pytest.approx(loss(), rel=1e-4)
    assert 2 * (by_distance * gaps[0]).sum() == pytest.approx((loss(1.001) - loss(0.999)) / 0.002, rel=1e-2)
    assert 2 * by_ridge == pytest.approx((loss(1, 1.001) - loss(1, 0.999)) / 0.002, rel=1e-2)
