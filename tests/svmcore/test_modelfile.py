import copy
import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse

from svmcore import Model, load, train
from svmcore.errors import ModelFileError
from svmcore.model import file as modelfile
from tests.svmcore.test_training import blobs, column

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def content():
    X, y = blobs(30, 3)
    rows = [{"a": a, "b": b, "c": "xy"[int(c > 50)]} for a, b, c in X.tolist()]
    return train(rows, y, probability=True, validation=False).to_bytes()


@pytest.mark.parametrize("svm_type", ["svc", "nu_svc", "svr", "nu_svr", "one_class"])
@pytest.mark.parametrize("form", [np.asfortranarray, scipy.sparse.csr_matrix])
def test_a_saved_model_gives_identical_scores(svm_type, form, tmp_path):
    X, y = blobs(60, 3)
    X = form((X - 50) * [1, 0.01, 100] * (np.arange(180).reshape(60, 3) % 4 == 0))
    model = train(X, y, type=svm_type, kernel="0.5*rbf(gamma=2) + poly(degree=2)*linear()")
    model.save(tmp_path / "m.safetensors")
    again = load(tmp_path / "m.safetensors")
    assert (again.decision_function(X) == model.decision_function(X)).all()
    assert (again.spec, again.report) == (model.spec, model.report)
    assert again.to_bytes() == model.to_bytes()
    assert "machine.dual_coef" in safetensors.numpy.load_file(tmp_path / "m.safetensors")


def test_the_same_data_options_and_seed_give_the_same_bytes():
    X, y = blobs(2100)
    first, second, other = (train(X, y, tune=True, probability=True, seed=seed) for seed in (1, 1, 2))
    assert first.to_bytes() == second.to_bytes()
    assert first.report.tuning.grid != other.report.tuning.grid


@pytest.mark.parametrize("labels", [["007", "7"], [False, True], [2**53, 2**53 + 1], ["EU", "NA"], [0.0, 1.0]])
def test_labels_come_back_in_their_own_value_and_type(labels):
    model = Model.from_bytes(train(column(1, 5), labels).to_bytes())
    for found in (model.score(column(1, 5)).predictions(), model.predict(column(1, 5)).tolist()):
        assert [(type(label), label) for label in found] == [(type(label), label) for label in labels]


def test_any_changed_byte_and_any_cut_is_refused(content):
    for at in [*range(120), *range(120, len(content), 23)]:
        with pytest.raises(ModelFileError):
            Model.from_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        with pytest.raises(ModelFileError, match="cut short"):
            Model.from_bytes(content[:at])


def test_a_future_format_is_refused_by_name(content, tmp_path, monkeypatch):
    model = Model.from_bytes(content)
    with monkeypatch.context() as future:
        future.setattr(modelfile, "FORMAT", 3)
        model.save(tmp_path / "new.safetensors")
    with pytest.raises(ModelFileError, match=r"new\.safetensors.*format 3.*upgrade"):
        load(tmp_path / "new.safetensors")


def test_another_programs_safetensors_file_is_refused():
    with pytest.raises(ModelFileError, match="not an svmserve model"):
        Model.from_bytes(safetensors.numpy.save({"weight": np.ones(3)}))


def repacked(document, arrays):
    return modelfile.pack({key: value for key, value in document.items() if key != "checksum"}, arrays)


def test_a_true_checksum_over_inconsistent_arrays_is_refused(content):
    document, arrays = modelfile.unpack(content)
    assert repacked(document, arrays) == content
    for name, array in arrays.items():
        wrong = [np.concatenate([array, array]), array.clip(-1e4, 1e4).astype(np.float16)]
        if array.dtype == np.float64 and name != "machine.margin":
            wrong.append(np.full_like(array, np.nan))
        for other in [{key: arrays[key] for key in arrays if key != name}, *(arrays | {name: one} for one in wrong)]:
            with pytest.raises(ModelFileError):
                Model.from_bytes(repacked(document, other))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("classes", [0, 1]),
        ("classes", [0, 1, 1]),
        ("classes", [0, 1, "2"]),
        ("classes", None),
        ("type", "svr"),
        ("n_features", 1),
        ("support_vectors", 10**6),
        ("parameters", None),
        ("min_prediction", 0.0),
    ],
)
def test_a_true_checksum_over_an_inconsistent_report_is_refused(content, field, value):
    document, arrays = copy.deepcopy(modelfile.unpack(content))
    document["report"][field] = value
    with pytest.raises(ModelFileError):
        Model.from_bytes(repacked(document, arrays))


def test_a_failed_save_leaves_the_old_file(content, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "m.safetensors").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*m\.safetensors'"):
        Model.from_bytes(content).save(path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("m.safetensors", b"old")]


@pytest.mark.parametrize(
    ("number", "name"),
    [
        (1, "table"),
        (1, "sparse"),
        *((2, name) for name in ("table", "landmarks", "anomalies", "threshold", "intervals")),
    ],
)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_file_of_each_format_gives_the_answers_that_it_gave_when_it_was_written(number, name, saved_again):
    model = load(FIXTURES / f"format{number}-{name}.safetensors")
    model = Model.from_bytes(model.to_bytes()) if saved_again else model
    answers = json.loads((FIXTURES / f"format{number}-answers.json").read_text("utf-8"))[name]
    rows = answers.pop("rows")
    assert model.score(rows).predictions() == pytest.approx(answers.pop("predict"), abs=1e-6)
    for output, expected in answers.items():
        if output == "explain":
            found = model.explain(rows).contributions
        else:
            found = model.predict_interval(rows, 0.8) if output == "intervals" else model.score(rows, output).values
        assert found == pytest.approx(np.array(expected), abs=1e-9)


def test_an_option_that_this_release_does_not_know_is_kept_as_a_record(content):
    document, arrays = modelfile.unpack(content)
    document["options"] |= {"colour": "blue", "kernel": "a kernel of next year"}
    model, rows = Model.from_bytes(repacked(document, arrays)), [Model.from_bytes(content).example()]
    assert (model.decision_function(rows) == Model.from_bytes(content).decision_function(rows)).all()
    assert Model.from_bytes(model.to_bytes()).describe()["options"] == document["options"]
