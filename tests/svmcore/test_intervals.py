"""Prediction intervals cover their share of new rows, and are wide where the errors are."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from svmcore import InputError, Model, load, train
from svmcore.errors import ModelFileError
from svmcore.model import file as modelfile


def noisy(count, seed):
    """The noise grows along the second column, which says nothing of the mean."""
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (count, 3))
    return X, np.sin(X[:, 0]) + random.normal(size=count) * 0.3 * np.exp(X[:, 1] / 2)


def covered(model, X, y, level=0.9):
    low, high = model.predict_interval(X, level).T
    return (low <= y) & (y <= high)


NEW = noisy(10_000, 99)


@pytest.fixture(scope="module")
def model():
    return train(*noisy(1500, 0))


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_cover_their_level(model, level):
    assert covered(model, *NEW, level).mean() == pytest.approx(level, abs=3 * np.sqrt(level * (1 - level) / 1300))


def test_intervals_follow_the_noise_and_widen_far_from_the_data(model):
    X, y = NEW
    widths, inside = np.diff(model.predict_interval(X))[:, 0], covered(model, X, y)
    calm, wild = X[:, 1] < -1, X[:, 1] > 1
    assert widths[wild].mean() > 2.5 * widths[calm].mean()  # in truth 4.5 times
    assert min(inside[calm].mean(), inside[wild].mean()) > 0.84
    with pytest.warns(UserWarning, match="far outside"):
        assert np.diff(model.predict_interval([[500, 0, 0]])) > np.quantile(widths, 0.9)


def test_few_rows_still_cover_on_average():
    shares = [covered(train(*noisy(40, seed), kernel="rbf"), *NEW).mean() for seed in range(30)]
    assert 0.88 < np.mean(shares) < 0.94


def test_new_groups_are_covered_though_the_rows_of_one_err_together():
    def patients(count, visits, random):
        traits, bias = (random.normal(size=size).repeat(visits, axis=0) for size in ((count, 3), count))
        X = pd.DataFrame(traits, columns=list("abc")).assign(dose=random.normal(size=len(bias)))
        y = X["a"] + X["dose"] + bias + random.normal(0, 0.3, len(bias))
        return X.assign(patient=np.arange(count).repeat(visits)), y.to_numpy()

    new = patients(2000, 1, np.random.default_rng(99))
    models = (train(*patients(50, 12, np.random.default_rng(seed)), group="patient", kernel="rbf") for seed in range(8))
    assert 0.87 < np.mean([covered(model, *new).mean() for model in models]) < 0.95


def test_one_calm_period_does_not_narrow_the_intervals_of_data_in_time():
    X, _ = noisy(1000, 0)
    y = X[:, 0] + np.random.default_rng(1).normal(size=1000) * np.where(np.arange(1000) < 800, 1, 0.1)
    rows = pd.DataFrame(X, columns=list("abc")).assign(day=np.arange(1000))
    model = train(rows, y, time="day", ignore=["b", "c"], kernel="linear")
    assert np.diff(model.predict_interval(rows[-50:])).min() > 1.5  # the calm period alone asks for 0.33


def test_weights_count_as_copies():
    X, y = noisy(2000, 0)
    y[::2] += np.random.default_rng(1).normal(size=1000) * 5
    model = train(X, y, sample_weight=np.tile([0.001, 2], 1000), kernel="rbf")
    assert covered(model, *NEW).mean() == pytest.approx(0.9, abs=0.03)


def test_a_target_that_is_never_negative_has_no_interval_below_zero():
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 2))
    y = random.poisson(np.exp(1.5 * X[:, 0])).astype(float)
    model = train(X[:1000], y[:1000], type="svr")
    (low, high), predicted = model.predict_interval(X[1000:]).T, model.predict(X[1000:])
    assert low.min() == 0 and (low <= predicted).all() and (predicted <= high).all()
    assert covered(model, X[1000:], y[1000:]).mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("options", [{"kernel": "linear"}, {"type": "nu_svr"}, {"epsilon": 1e6, "kernel": "rbf"}])
def test_sparse_rows_and_other_machines_have_intervals(options):
    X = sparse.random(4000, 30, 0.1, "csr", random_state=np.random.default_rng(0))
    y = X @ np.linspace(-1, 1, 30) + np.random.default_rng(1).normal(size=4000) / 5
    assert covered(train(X[:800], y[:800], **options), X[800:], y[800:]).mean() == pytest.approx(0.9, abs=0.035)


@pytest.mark.parametrize("unit", [0, 1e-80, 1e80])
def test_intervals_scale_with_the_target(unit):
    X, y = noisy(100, 0)
    usual, scaled = (train(X, y * own, type="svr", kernel="rbf").predict_interval(X) for own in (1, unit))
    np.testing.assert_allclose(scaled, usual * unit, atol=0.02 * unit)


def test_a_row_has_the_same_interval_after_saving_and_in_any_batch(model):
    loaded = Model.from_bytes(model.to_bytes())
    np.testing.assert_array_equal(loaded.predict_interval(NEW[0][5000:5001])[0], model.predict_interval(NEW[0])[5000])
    with pytest.warns(UserWarning, match="no value at all"):
        assert np.isnan(loaded.predict_interval([[None] * 3])).all()


def test_damaged_intervals_are_refused_on_loading(model):
    document, arrays = modelfile.unpack(model.to_bytes())
    del document["format"], document["checksum"]
    for name in (name for name in arrays if name.startswith("spread.")):
        array = arrays[name]
        for wrong in (
            np.tile(array, 2),
            array.astype(np.float32),
            array * np.nan if array.dtype == float else array + 10**6,
        ):
            with pytest.raises(ModelFileError):
                Model.from_bytes(modelfile.pack(document, arrays | {name: wrong}))


def test_what_has_no_intervals_says_why():
    X, y = noisy(24, 0)
    few = train(X, y)
    few.predict_interval(X, 0.96)
    stored = load(Path(__file__).parent / "fixtures" / "format1-sparse.safetensors")
    cases = [
        (few, 0.97, "at most 0.96"),
        *((few, level, "above 0 and below 1") for level in (0, 1, 90, np.nan, "0.9")),
        (train(X, y > 0), 0.9, "for regressors"),
        (train(X, type="one_class"), 0.9, "for regressors"),
        (train(X, y, validation=False), 0.9, "was not validated"),
        (train(X[:15], y[:15]), 0.9, "more rows"),
        (stored, 0.9, "has no intervals"),
    ]
    for model, level, words in cases:
        with pytest.raises(InputError, match=words):
            model.predict_interval(X, level)
