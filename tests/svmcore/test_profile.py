"""The profile in a model's file."""

from pathlib import Path

import numpy as np
import pytest

import svmcore
from svmcore.errors import ModelFileError
from svmcore.model import file as modelfile

FIXTURES = Path(__file__).parent / "fixtures"
X = np.random.default_rng(0).normal(size=(200, 3))


@pytest.fixture(scope="module")
def model():
    return svmcore.train(X, X[:, 0] > 0, kernel="linear")


def test_a_profile_counts_the_rows_above_each_cut_and_survives_the_file(model):
    profile, scaled = svmcore.Model.from_bytes(model.to_bytes()).profile, (X - X.mean(0)) / X.std(0)
    assert profile.counts[0] == len(X)
    for column in range(3):
        start, end = profile.offsets[column : column + 2]
        above = (scaled[:, [column]] > profile.cuts[start:end]).sum(axis=0).tolist()
        assert profile.counts[1 + start : 1 + end].tolist() == above == [200, 200, *range(200, -1, -20), 0, 0]


def test_predictions_are_those_held_out_and_none_without_validation():
    noise = np.random.default_rng(1).random(len(X)) < 0.3
    options = {"kernel": "rbf", "gamma": 300, "C": 100}
    memorising = svmcore.train(X, noise, **options)
    said_true = np.array(memorising.report.validation.confusion_matrix)[:, 1].sum()
    assert memorising.profile.counts[-3:].tolist() == [200, said_true, 0]
    assert said_true < memorising.predict(X).sum() / 2
    assert not svmcore.train(X, noise, validation=False, **options).profile.counts[-3:].any()


def test_a_row_counts_by_its_weight_and_copies_add_no_evidence():
    rows, weight = [{"kind": kind, "x": i} for i, kind in enumerate("ab" * 100)], np.tile([3000, 1000], 100)
    profile = svmcore.train(rows, np.arange(200) < 90, sample_weight=weight, kernel="rbf", validation=False).profile
    (kind,) = (one for one in profile.marginals.columns if one.first == 0)
    assert profile.counts[0] == (400**2) / (100 * 9 + 100)
    assert profile.counts[2 + profile.offsets[kind.marginals.start]] / profile.counts[0] == pytest.approx(
        0.25, abs=0.05
    )


@pytest.mark.parametrize("name", ["format1-table", "format1-sparse"])
def test_an_earlier_file_has_no_profile(name):
    assert svmcore.load(FIXTURES / f"{name}.safetensors").profile is None


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("ends", lambda ends: ends + 1),
        ("starts", lambda starts: starts - 1),
        ("starts", lambda starts: starts[::-1]),
        ("offsets", lambda offsets: offsets + 1),
        ("offsets", lambda offsets: offsets[1:]),
        ("cuts", lambda cuts: cuts[:-1]),
        ("cuts", lambda cuts: np.where(np.abs(cuts) < 9, np.nan, cuts)),
        ("counts", lambda counts: counts[::-1]),
        ("counts", lambda counts: counts.astype(float)),
        ("design_effects", lambda effects: effects - 1),
        ("design_effects", lambda effects: effects[1:]),
    ],
)
def test_a_damaged_profile_is_refused_before_compiled_code_sees_it(model, name, spoil):
    document, arrays = modelfile.unpack(model.to_bytes())
    arrays[f"profile.{name}"] = spoil(arrays[f"profile.{name}"])
    del document["checksum"]
    with pytest.raises(ModelFileError, match="profile is damaged"):
        svmcore.Model.from_bytes(modelfile.pack(document, arrays))
