"""Every fit ends, can be stopped, can be repeated, and stays within its memory."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from svmcore import SVC, FitWarning, NuSVC, OneClassSVM, warm_up
from svmcore.prediction.multiclass import pairs_by_class
from svmcore.prediction.own_pairs import own_pair_scores


def noisy(rows, columns=8, classes=2):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    return X, np.digitize(X[:, 0] + random.normal(size=rows), np.linspace(-1, 1, classes + 1)[1:-1])


@pytest.mark.parametrize("classes", [2, 5])
def test_max_time_gives_a_model_that_says_so(classes):
    warm_up()
    with pytest.warns(FitWarning, match="max_time ran out"):
        model = SVC(C=1e5, max_time=1.5).fit(*noisy(20_000, classes=classes))
    assert not model.converged_ and model.kkt_gap_ > 1e-3 and model.stop_reason_ == "max_time"
    assert (model.n_iter_ > 0).all(), "every pair of classes has a share of the time"


@pytest.mark.parametrize("probability", [False, True])
def test_with_no_time_at_all_every_pair_still_gets_a_model(probability):
    X, y = make_blobs(9000, 6, centers=6, random_state=0)
    with pytest.warns(FitWarning, match="max_time ran out"):
        model = SVC(max_time=1e-9, probability=probability).fit(X, y)
    assert model.score(X, y) > 0.95


def test_a_large_fit_that_is_cut_off_still_predicts_well():
    """Midway, the support vectors are the worst outliers, which alone would score worse than chance."""
    X, y = noisy(60_000)
    with pytest.warns(FitWarning, match="budget of steps ran out"):
        model = SVC(max_iter=12_000).fit(X, y)
    assert model.score(X[:5000], y[:5000]) > 0.72  # the best possible is 0.75
    assert model.stop_reason_ == "max_iter"


@pytest.mark.parametrize("classes", [2, 5])
def test_progress_rises_to_one(classes):
    seen = []
    SVC().fit(*noisy(4000, classes=classes), progress=lambda progress: seen.append(progress.fraction))
    assert len(set(seen)) > 3 and seen == sorted(seen) and seen[-1] == pytest.approx(1)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_callback_can_abandon_the_fit(classes):
    def stop(progress):
        raise LookupError

    model = SVC(C=1e5)
    with pytest.raises(LookupError):
        model.fit(*noisy(20_000, classes=classes), progress=stop)
    assert not hasattr(model, "support_")


@pytest.mark.parametrize("classes", [2, 5])
def test_ctrl_c_ends_a_fit_that_would_run_for_minutes(classes):
    script = f"""
import signal, svmcore
from tests.svmcore.test_bounds import noisy
signal.signal(signal.SIGINT, signal.default_int_handler)
X, y, said = *noisy(200_000, classes={classes}), []
try:
    svmcore.SVC(C=1e5).fit(X, y, progress=lambda _: said or said.append(print(flush=True)))
except KeyboardInterrupt:
    print("interrupted")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0].strip() == "interrupted"
        finally:
            process.kill()


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"probability": True}], ids=str)
@pytest.mark.parametrize(("columns", "classes"), [(8, 2), (8, 4), (120, 2)])
def test_the_same_input_gives_the_identical_model_on_any_number_of_threads(options, columns, classes):
    X, y = noisy(2500, columns, classes)
    first, *others = (SVC(**options, n_jobs=n_jobs).fit(X, y) for n_jobs in (2, 2, 1))
    for other in others:
        assert np.array_equal(first.dual_coef_, other.dual_coef_) and np.array_equal(first.probA_, other.probA_)
        assert np.array_equal(first.intercept_, other.intercept_)


def test_news20_trains_in_under_two_gigabytes(data):
    script = f"""
import svmcore
from sklearn.datasets import load_svmlight_file
X, y = load_svmlight_file({str(data / "news20_tfidf.libsvm.gz")!r})
model = svmcore.SVC(C=4).fit(X, y)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(model.converged_, model.score(X[::20], y[::20]), peak.split()[1])
"""
    if sys.platform != "linux":
        pytest.skip("peak memory is read from /proc")
    converged, accuracy, kilobytes = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert converged == "True" and float(accuracy) > 0.9 and int(kilobytes) < 2 * 2**20


@pytest.mark.parametrize("model", [NuSVC(nu=0.7, max_time=0.3), OneClassSVM(nu=0.2, max_time=0.3)], ids=type)
def test_a_start_that_would_outlast_max_time_gives_way_to_a_samples_model(model):
    X, y = noisy(200_000)
    with pytest.warns(FitWarning, match="not measured on every row"):
        model.fit(X, y)
    assert model.stop_reason_ == "max_time" and model.duality_gap_ == np.inf
    assert len(model.support_) < 0.05 * len(y), "nu of all the rows were never taken up"
    found = model.predict(X[:3000])
    assert (found == y[:3000]).mean() > 0.7 if isinstance(model, NuSVC) else 0.15 < (found < 0).mean() < 0.25


def test_hundreds_of_classes_with_no_time_all_get_a_model_and_probabilities():
    X, y = make_blobs(6000, 6, centers=150, random_state=0)
    with pytest.warns(FitWarning, match="max_time ran out"):
        model = SVC(max_time=1e-9, gamma=0.05, probability=True).fit(X, y)
    assert len(model.support_) < 1500 and (model.decision_function(X[:300]).argmax(axis=1) == y[:300]).mean() > 0.9
    assert model.predict_proba(X[:20]).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_calibration_of_many_classes_reads_the_models_own_scores(kernel):
    X, y = make_blobs(240, 3, centers=30, random_state=0)
    X = X @ X.T if kernel == "precomputed" else X
    machine = SVC(kernel=kernel).fit(X, y).machine_
    expected = np.take_along_axis(machine.decision(X, "ovo"), pairs_by_class(30)[y], axis=1)
    assert own_pair_scores(machine, X, y) == pytest.approx(expected, abs=1e-9)


def test_a_limit_that_is_not_reached_changes_nothing():
    X, y = noisy(3000, classes=3)
    assert np.array_equal(SVC(max_time=600).fit(X, y).dual_coef_, SVC().fit(X, y).dual_coef_)
