import shutil
import subprocess

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from svmcore import InputError, train
from svmcore.errors import ModelFileError
from svmcore.interchange import export_libsvm, import_model


@pytest.fixture
def run(tmp_path):
    """Runs one of LIBSVM's tools in tmp_path."""
    if not all(map(shutil.which, ("svm-train", "svm-scale", "svm-predict"))):
        pytest.skip("LIBSVM's tools are not installed (Debian: libsvm-tools)")
    return lambda command: subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)


def write(path, labels, seed, width=5, filled=1.0, offset=0):
    """Noisy classes, or a regression target where `labels` is None."""
    rng = np.random.default_rng(seed)
    codes = np.arange(150) % len(labels or [0])
    X = (rng.normal(size=(150, width)) + np.eye(width)[codes] + offset) * (rng.random((150, width)) < filled)
    y = 50 + 10 * X[:, 0] + X[:, 1] if labels is None else np.array(labels)[codes]
    dump_svmlight_file(scipy.sparse.csr_matrix(X), y, str(path), zero_based=False)
    return path


def test_a_model_written_by_libsvm_answers_exactly_as_it_did(data):
    model = import_model(data / "svmguide1.model")
    assert model.score(data / "svmguide1.t").predictions() == np.loadtxt(data / "svmguide1.predict").tolist()
    assert model.evaluate(data / "svmguide1.t").accuracy == pytest.approx(0.66925)


@pytest.mark.parametrize(
    ("flags", "labels"),
    [
        ("-s 0 -t 2 -b 1", [1, -1]),
        ("-s 0 -t 0 -b 1", [3, 7]),
        ("-s 0 -t 1 -r 1 -d 2 -b 1", [4, 2, 9, 1]),
        ("-s 1 -t 3 -g 0.05", [2, 1, 3]),
        ("-s 2 -t 2", [1]),
        ("-s 3 -t 2 -c 10 -b 1", None),
        ("-s 4 -t 0", None),
    ],
)
@pytest.mark.parametrize("filled", [1.0, 0.5])
def test_an_imported_model_scores_as_svm_predict(flags, labels, filled, run, tmp_path):
    write(tmp_path / "train", labels, 0, filled=filled)
    test = write(tmp_path / "test", labels, 1, width=5 if filled == 1 else 7, filled=filled)
    run(f"svm-train {flags} train model && svm-predict test model answers")
    model = import_model(tmp_path / "model")
    assert model.score(test).predictions() == pytest.approx(np.loadtxt(tmp_path / "answers"), rel=1e-5)
    assert model.score([model.example()]).warnings == ()
    if labels and "-b 1" in flags:
        run("svm-predict -b 1 test model answers")
        order = list(map(int, (tmp_path / "answers").read_text().splitlines()[0].split()[1:]))
        expected = np.loadtxt(tmp_path / "answers", skiprows=1)[:, [1 + order.index(label) for label in model.classes]]
        # LIBSVM stops coupling the pairs at a tolerance of 0.005 / classes.
        assert model.predict_proba(test) == pytest.approx(expected, abs=1e-5 if len(labels) == 2 else 3e-3)


@pytest.mark.parametrize("lines", ["0 1:1\n7 1:5\n", "7 1:5\n0 1:1\n"])
def test_the_sign_of_an_imported_score_does_not_depend_on_row_order(lines, run, tmp_path):
    (tmp_path / "train").write_text(lines)
    run("svm-train -t 0 train model")
    model = import_model(tmp_path / "model")
    assert model.decision_function([[0], [1], [7]]) == pytest.approx([-1.5, -1, 2])
    assert model.report.margin == pytest.approx([2])
    assert model.predict([[3]]).tolist() == [int(lines.split()[2])]  # a tie goes to LIBSVM's second label


@pytest.mark.parametrize(("scaling", "filled"), [("", 1.0), ("-l -3 -u 2", 0.6), ("-l 0", 0.3)])
def test_a_range_file_lets_the_import_score_raw_rows(scaling, filled, run, tmp_path):
    write(tmp_path / "train", [1, 2, 3], 0, filled=filled, offset=10)
    test = write(tmp_path / "test", [1, 2, 3], 1, filled=filled, offset=10)
    run(f"svm-scale {scaling} -s range train > a && svm-scale -r range test > b")
    run("svm-train -c 10 -g 2 a model && svm-predict b model answers")
    model = import_model(tmp_path / "model", tmp_path / "range")
    assert model.predict(test).tolist() == np.loadtxt(tmp_path / "answers").tolist()


def test_a_target_scaled_by_the_range_file_is_answered_in_its_own_units(run, tmp_path):
    path = write(tmp_path / "train", None, 0)
    run("svm-scale -y -1 1 -s range train > a && svm-train -s 3 -t 0 -p 0.001 -c 100 a model")
    assert import_model(tmp_path / "model", tmp_path / "range").evaluate(path).rmse < 0.05


@pytest.mark.parametrize(
    ("options", "labels", "filled"),
    [
        ({"kernel": "rbf"}, [-1, 1], 1.0),
        ({"kernel": "poly", "coef0": 1, "scale": False}, [5, 3], 1.0),
        ({"kernel": "linear", "probability": True}, [1, 2, 3], 1.0),
        ({"type": "nu_svc", "probability": True}, [0, 1], 0.8),
        ({"kernel": "sigmoid", "gamma": 0.02}, [0, 1], 1.0),
        ({"type": "svr", "kernel": "rbf", "loss": "squared_hinge"}, None, 1.0),
        ({"type": "nu_svr"}, None, 0.25),
        ({"type": "one_class", "nu": 0.3, "ignore": [1]}, [1], 1.0),
    ],
)
def test_svm_predict_scores_an_export_the_same(options, labels, filled, run, tmp_path):
    model = train(write(tmp_path / "train", labels, 0, filled=filled, offset=3), validation=False, **options)
    test = write(tmp_path / "test", labels, 1, filled=filled, offset=3)
    exported = export_libsvm(model, tmp_path / "model")
    assert (exported.range_file is None) == ("scale" in options)
    run("cp test scaled" if exported.range_file is None else "svm-scale -r model.range test > scaled")
    run(f"svm-predict -b {int(model.has_probabilities)} scaled model answers")
    answers = np.loadtxt(tmp_path / "answers", skiprows=int(model.has_probabilities), ndmin=2)
    assert answers[:, 0] == pytest.approx(model.predict(test), rel=1e-5)
    if model.has_probabilities:
        assert answers[:, 1:] == pytest.approx(model.predict_proba(test), abs=3e-3)
    again = import_model(exported.model_file, exported.range_file)
    assert again.decision_function(test) == pytest.approx(model.decision_function(test), abs=1e-9)


def test_text_labels_are_exported_as_numbers_with_their_key(run, tmp_path):
    exported = export_libsvm(train([[1], [5]], ["yes", "no"], scale=False), tmp_path / "model")
    run("printf '0 1:1\\n0 1:5\\n' > test && svm-predict test model answers")
    assert (tmp_path / "answers").read_text().split() == ["1", "0"]
    assert exported.notes == ["LIBSVM's labels are integers: 0 is 'no', 1 is 'yes'"]


@pytest.mark.parametrize(
    ("rows", "kernel", "message"),
    [
        ([[1], [5]] * 5, "laplacian", "kernel is laplacian"),
        ([[1], [5]] * 5, "rbf() + linear()", r"kernel is rbf.*\+"),
        ([{"job": "cook"}, {"job": "vet"}] * 5, "rbf", 'column "job"'),
    ],
)
def test_a_model_with_no_libsvm_form_says_why(rows, kernel, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export_libsvm(train(rows, [0, 1] * 5, kernel=kernel), tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


MODEL = (
    "svm_type c_svc\nkernel_type rbf\ngamma 1\nnr_class 2\ntotal_sv 2\nrho 0\nlabel 0 1\nnr_sv 1 1\n"
    "SV\n1 1:1 \n-1 1:5.25 \n"
)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rbf", "precomputed", "kernel is precomputed"),
        ("c_svc", "svdd", "svm_type svdd"),
        ("gamma 1\n", "", "no 'gamma' line"),
        ("-1 1:5.25 \n", "", "promises 2 support vectors"),
        ("25 \n", "2", "promises 2 support vectors"),
        ("1:5.25", "1:x", "line 11"),
        ("rho 0", "rho nan", "intercept"),
        ("nr_sv 1 1", "nr_sv 1 9", "n_support"),
        ("label 0 1", "label 0 1 2", "classes"),
        ("svm_type", "solver_type", "LIBLINEAR"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_by_name(old, new, message, tmp_path):
    (path := tmp_path / "model").write_text(MODEL.replace(old, new))
    with pytest.raises(ModelFileError, match=message):
        import_model(path)


def test_a_model_saved_on_windows_and_a_wrong_range_file(tmp_path):
    (path := tmp_path / "model").write_text(MODEL, "utf-8-sig", newline="\r\n")
    assert import_model(path).predict([[1], [5]]).tolist() == [0, 1]
    for text, message in [("x\n-1 1\n2 0 9\n", "range file lacks"), ("1 1:3\n", "not a whole range file")]:
        (tmp_path / "range").write_text(text)
        with pytest.raises(ModelFileError, match=message):
            import_model(path, tmp_path / "range")
