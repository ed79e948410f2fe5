"""The GPU engine, held to the same independent check as the CPU."""

import pickle
import sys

import numpy as np
import pytest
import scipy.sparse

import svmcore
from svmcore import SVC, InputError, cuda
from svmcore.errors import LimitError
from svmcore.kernels import laplacian, linear, rbf, sigmoid
from tests.svmcore.oracle import kkt_gap, objective
from tests.svmcore.test_optimality import TYPES, problem


@pytest.fixture
def gpu():
    try:
        cuda.require()
    except InputError as error:
        pytest.skip(str(error))


def test_without_cupy_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match=r"needs CuPy: install svmserve with its gpu extra"):
        SVC(device="cuda").fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("shape", [(60, 3, 1), (3000, 20, 1), (2000, 1500, 0.01)], ids=str)
@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
@pytest.mark.parametrize("name", TYPES)
def test_every_type_earns_the_same_certificate(gpu, name, kernel, shape):
    X, y, weight, options = problem(name, kernel, shape, seed=4)
    model, reference = (
        getattr(svmcore, name)(**options, device=device).fit(X, y, weight) for device in ("cuda", "cpu")
    )
    assert model.converged_ and kkt_gap(name, options, model, X, y, weight) <= model.kkt_gap_ + 1e-8 <= 1e-3 + 1e-8
    expected = objective(name, options, reference, X, y, weight)
    assert objective(name, options, model, X, y, weight) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", [rbf(), sigmoid(0.01), 0.5 * rbf() * linear() + laplacian()], ids=str)
def test_what_trains_on_a_gpu_scores_the_same_on_a_cpu(gpu, kernel, classes, form):
    random = np.random.default_rng(0)
    X = form(random.normal(size=(40_000, 12)))
    model = SVC(kernel=kernel, device="cuda", decision_function_shape="ovo").fit(X[:9000], np.arange(9000) % classes)
    scores = model.decision_function(X)
    assert "_cuda_sums" in vars(model.machine_)
    assert scores == pytest.approx(pickle.loads(pickle.dumps(model)).decision_function(X), abs=1e-9)


def test_far_apart_clusters_keep_their_digits(gpu):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 2)) + 1.7e9 * random.integers(2, size=(3000, 1))
    y = random.integers(2, size=3000)
    exact = {"kernel": lambda A, B: np.exp(-((A[:, None] - B) ** 2).sum(axis=2))}
    assert kkt_gap("SVC", exact, SVC(gamma=1, device="cuda").fit(X, y), X, y) <= 1e-3


def test_a_model_file_from_a_gpu_loads_and_scores_without_one(gpu, tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(8000, 5))
    model = svmcore.train(X, (X[:, 0] * X[:, 1] > 0) * 1, device="cuda", probability=True)
    model.save(tmp_path / "model.safetensors")
    expected = model.decision_function(X)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert svmcore.load(tmp_path / "model.safetensors").decision_function(X) == pytest.approx(expected, abs=1e-9)


def test_data_beyond_the_cards_memory_is_refused(gpu):
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + 2**20)
    try:
        with pytest.raises(LimitError, match="does not fit in the memory of the GPU"):
            SVC(device="cuda").fit(np.random.default_rng(0).normal(size=(400_000, 50)), np.arange(400_000) % 2)
    finally:
        pool.set_limit(size=0)
