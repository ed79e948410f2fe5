"""The estimators as scikit-learn and its users expect them."""

import inspect
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from svmcore import SVC, SVR, InputError, NuSVC, NuSVR, OneClassSVM

ALL = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
X, y = load_iris(return_X_y=True)
# These weigh the classes so unevenly that the default nu=0.5 has no solution. sklearn.svm.NuSVC fails them too.
INFEASIBLE_NU = {
    "check_class_weight_classifiers",
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
}


def failed_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    return {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ALL)
def test_check_estimator(kind):
    failed = failed_checks(kind())
    assert set(failed) == (INFEASIBLE_NU if kind is NuSVC else set())
    if failed:
        assert all("is infeasible" in str(error) for error in failed.values())
        assert set(failed) <= set(failed_checks(svm.NuSVC()))


@pytest.mark.parametrize("kind", ALL)
def test_parameters_and_defaults_are_scikit_learns(kind):
    ours, theirs = (inspect.signature(cls).parameters for cls in (kind, getattr(svm, kind.__name__)))
    added = {"max_time", "n_jobs", "device"} | ({"loss", "max_vectors"} if kind in (SVC, SVR) else set())
    assert set(ours) - set(theirs) == added and set(theirs) <= set(ours)
    assert {name for name in theirs if ours[name].default != theirs[name].default} <= {"cache_size", "probability"}
    assert not hasattr(kind(**getattr(svm, kind.__name__)().get_params()).fit(X, y), "predict_proba")


def test_pipeline_grid_search_and_calibration():
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.001, 10]}, n_jobs=1).fit(X, y)
    reference = GridSearchCV(make_pipeline(StandardScaler(), svm.SVC()), {"svc__C": [0.001, 10]}).fit(X, y)
    assert search.best_params_ == {"svc__C": 10} and search.best_score_ == pytest.approx(reference.best_score_)
    ours, theirs = (CalibratedClassifierCV(kind()).fit(X, y).predict_proba(X) for kind in (SVC, svm.SVC))
    assert ours == pytest.approx(theirs, abs=0.02)


def test_frames_are_matched_by_column_name():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = SVC().fit(frame, pd.Series(np.array(["x", "y", "z"])[y]))
    assert model.feature_names_in_.tolist() == list("abcd") and model.predict(frame[:1])[0] == "x"
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("dcba")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("kind", ALL)
def test_clone_pickle_and_joblib(kind, tmp_path):
    model = kind(kernel="0.5*rbf + laplacian(gamma=1)").fit(X, y)
    expected = model.predict(X)
    joblib.dump(model, tmp_path / "model")
    copies = [clone(model).fit(X, y), pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")]
    assert all(np.array_equal(copy.predict(X), expected) for copy in copies)


@pytest.mark.parametrize("kind", ALL)
def test_precomputed_and_callable_kernels_give_the_same_model(kind):
    answer = "predict" if kind in (SVR, NuSVR) else "decision_function"
    train, test = X[::2], X[1::2]
    expected = getattr(kind(gamma=0.3, tol=1e-7).fit(train, y[::2]), answer)(test)
    stored = kind(kernel="precomputed", tol=1e-7).fit(rbf_kernel(train, gamma=0.3), y[::2])
    called = kind(kernel=lambda A, B: rbf_kernel(A, B, gamma=0.3), tol=1e-7).fit(train, y[::2])
    assert getattr(stored, answer)(rbf_kernel(test, train, gamma=0.3)) == pytest.approx(expected, abs=1e-5)
    assert getattr(called, answer)(test) == pytest.approx(expected, abs=1e-5)


def test_a_callable_kernel_may_compare_strings():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    model = SVC(kernel=shared_letters).fit(["aab", "abc", "xyz", "xxy"], [0, 0, 1, 1])
    assert model.predict(["cab", "zy"]).tolist() == [0, 1]


def test_a_large_precomputed_kernel_with_probabilities_and_cross_validation():
    rows = np.random.default_rng(0).normal(size=(1500, 3))
    labels, gram = rows[:, 0] * rows[:, 1] > 0, rbf_kernel(rows, gamma=1)
    ours = SVC(kernel="precomputed", probability=True).fit(gram, labels).predict_proba(gram)
    assert np.abs(ours - SVC(gamma=1, probability=True).fit(rows, labels).predict_proba(rows)).mean() < 0.01
    scores = [cross_val_score(kind(kernel="precomputed"), gram, labels, cv=2) for kind in (SVC, svm.SVC)]
    assert scores[0] == pytest.approx(scores[1], abs=0.005)


def test_linear_coefficients_have_scikit_learns_layout():
    for rows in (X, scipy.sparse.csr_matrix(X)):
        ours, theirs = (kind(kernel="linear", tol=1e-8).fit(rows, y) for kind in (SVC, svm.SVC))
        assert scipy.sparse.issparse(ours.coef_) == scipy.sparse.issparse(theirs.coef_)
        assert abs(ours.coef_ - theirs.coef_).max() < 1e-3
    assert not hasattr(SVC().fit(X, y), "coef_")


def test_the_callers_arrays_are_left_alone():
    repeated = scipy.sparse.csr_matrix(([1.0, 2, 1, 5], [1, 1, 0, 0], [0, 3, 4]), (2, 2))
    model = SVC(kernel="linear", C=100).fit(repeated, [0, 1])
    assert repeated.indices.tolist() == [1, 1, 0, 0]
    assert model.decision_function([[1, 3], [5, 0]]) == pytest.approx([-1, 1], abs=1e-3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(C=0), "C=0: use a positive number"),
        (SVC(C=np.nan), "C=nan: use"),
        (SVC(C="1"), "C='1': use"),
        (SVR(C=np.inf), "C=inf: use a positive, finite number"),
        (NuSVC(nu=1.5), "nu=1.5: use a number above 0 and at most 1"),
        (SVR(epsilon=-1), "epsilon=-1: use"),
        (SVC(gamma=-1), "gamma=-1: use"),
        (SVC(gamma="big"), "gamma='big': use"),
        (SVC(degree=2.5), "degree=2.5: use a whole number"),
        (SVC(coef0=np.inf), "coef0=inf: use"),
        (SVC(tol=0), "tol=0: use"),
        (SVC(kernel="rfb"), "kernel 'rfb' is unknown: use one of"),
        (SVC(kernel=3), "kernel=3: use"),
        (SVC(kernel="precomputed"), "must be a square matrix"),
        (SVC(max_iter=-2), "max_iter=-2: use"),
        (SVC(max_time=-1), "max_time=-1: use"),
        (SVC(n_jobs=0), "n_jobs=0: use"),
        (SVC(cache_size=0), "cache_size=0: use"),
        (SVC(probability="yes"), "probability='yes': use"),
        (SVC(decision_function_shape="all"), "decision_function_shape='all': use"),
        (SVC(class_weight="even"), "class_weight='even': use"),
        (SVC(device="tpu"), "device='tpu': use"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_parameter_is_named_with_its_value_and_remedy(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located(form, value, word):
    bad = X.copy()
    bad[7, 2] = value
    for call in (lambda: SVC().fit(form(bad), y), lambda: SVC().fit(form(X), y).predict(form(bad))):
        with pytest.raises(InputError, match=f"X contains {word} at row 7, column 2: impute it or drop the row"):
            call()
    with pytest.raises(InputError, match=f"y contains {word} at row 7"):
        SVR().fit(X, bad[:, 2])


def test_class_weight_may_name_a_class_that_a_fold_lacks_as_in_scikit_learn():
    X, y = np.arange(8.0)[:, None], np.repeat(["a", "b"], 4)
    assert SVC(class_weight={"a": 1, "b": 2, "c": 3}).fit(X, y).class_weight_.tolist() == [1, 2]
    with pytest.raises(ValueError, match="'B', which is no class"):
        SVC(class_weight={"a": 1, "B": 2}).fit(X, y)
