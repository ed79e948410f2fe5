import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

from svmcore import SVC, InputError
from svmcore.kernels import default_gamma, laplacian, linear, mercer_check, parse_kernel, poly, rbf, sigmoid
from svmcore.prediction import Machine
from tests.svmcore.oracle import kkt_gap

FORMULAS = {
    linear(): lambda A, B: A @ B.T,
    poly(0.3, 5, -1): lambda A, B: (0.3 * A @ B.T - 1) ** 5,
    poly(0.3, 0, 0): lambda A, B: np.ones((len(A), len(B))),
    rbf(0.4): lambda A, B: np.exp(-0.4 * cdist(A, B, "sqeuclidean")),
    rbf(300): lambda A, B: np.exp(-300 * cdist(A, B, "sqeuclidean")),
    laplacian(0.2): lambda A, B: np.exp(-0.2 * cdist(A, B, "cityblock")),
    sigmoid(9, 0.5): lambda A, B: np.tanh(9 * A @ B.T + 0.5),
    (rbf(0.4) + 2 * linear()) * laplacian(0.2): lambda A, B: (
        (np.exp(-0.4 * cdist(A, B, "sqeuclidean")) + 2 * A @ B.T) * np.exp(-0.2 * cdist(A, B, "cityblock"))
    ),
}


@pytest.mark.parametrize("kernel", FORMULAS, ids=str)
@pytest.mark.parametrize(("rows", "columns", "density"), [(1, 1, 1), (67, 5, 1), (700, 40, 0.2), (130, 2000, 0.004)])
def test_tiles_match_the_formula(kernel, rows, columns, density):
    random = np.random.default_rng(0)
    shares = density * random.choice([0.3, 1, 1, 30], columns, p=[0.5, 0.25, 0.24, 0.01])
    A, B = (random.normal(size=(n, columns)) * (random.random((n, columns)) < shares) for n in (23, rows))
    A[0] = B[0]
    expected = FORMULAS[kernel](A, B)
    for form in (np.asarray, scipy.sparse.csr_matrix):
        assert kernel(form(A), form(B)) == pytest.approx(expected, rel=1e-11, abs=1e-11)


def test_the_exponential_is_exact_to_rounding_over_its_range():
    x = np.sqrt(np.linspace(0, 30, 5000))[:, None]
    assert rbf(1)(x, [[0]]) == pytest.approx(np.exp(-(x**2)), rel=2e-14, abs=0)


def test_processors_with_narrow_vectors_get_the_same_answers(tmp_path):
    script = """
import numpy as np
from svmcore.kernels import rbf, simd
X = np.random.default_rng(0).normal(size=(50, 3))
print(simd.STRIP_BYTES, np.abs(rbf(1)(X) - np.exp(-((X[:, None] - X) ** 2).sum(axis=2))).max())
"""
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    size, error = subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings).split()
    assert int(size) == 64 and float(error) < 1e-14


def test_an_expression_is_the_same_kernel_as_the_operators():
    kernel = parse_kernel("0.5*rbf(gamma=2) + poly(degree=2)*linear()")
    assert kernel == 0.5 * rbf(gamma=2) + poly(degree=2) * linear()
    resolved = kernel.resolved(gamma=1e-7, coef0=-1)
    assert str(resolved) == "0.5*rbf(gamma=2.0) + poly(gamma=1e-07, degree=2, coef0=-1.0)*linear()"
    assert parse_kernel(str(resolved)) == resolved


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd()", "cannot be read"),
        ("rbf(gamma=2).terms", "cannot be read"),
        ("rbf - linear", "cannot be read"),
        ("rbf + 1", "cannot be read"),
        ("rbf(2)", "cannot be read"),
        ("rbf(gama=2)", "cannot be read"),
        ("rbf(gamma=1if 1else 2)", "cannot be read"),
        ("rbf(gamma=9**9**9)", "cannot be read"),
        ("", "cannot be read"),
        ("3", "cannot be read"),
        ("-" * 3000 + "1", "cannot be read"),
        ("rbf(degree=2)", "no such parameter"),
        ("rbf(gamma=1e999)", "gamma=inf"),
        ("-1*rbf", "positive, finite multiple"),
        ("(rbf+linear)*" * 20 + "rbf", "at most 32"),
        ("rbf+" * 2000 + "rbf", "too long"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_expression_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_kernel(text)


def test_a_composed_kernel_trains_optimally_and_is_saved():
    kernel, formula = list(FORMULAS.items())[-1]
    X = np.random.default_rng(0).normal(size=(1500, 3))
    y = X[:, 0] * X[:, 1] > 0
    model = SVC(kernel=kernel).fit(X, y)
    assert kkt_gap("SVC", {"kernel": formula}, model, X, y) <= 1e-3
    assert np.array_equal(Machine.from_parts(*model.machine_.to_parts()).decision(X), model.decision_function(X))


def test_the_mercer_check_reports_the_smallest_eigenvalue():
    X = np.random.default_rng(0).normal(size=(60, 3))
    assert mercer_check("rbf + linear", X).passed
    found = mercer_check(sigmoid(2, -1), X)
    assert not found.passed
    assert found.smallest_eigenvalue == pytest.approx(np.linalg.eigvalsh(np.tanh(2 * X @ X.T - 1))[0])
    assert mercer_check("precomputed", [[1, 2], [2, 1]]).smallest_eigenvalue == pytest.approx(-1)
    assert not mercer_check(lambda A, B: np.triu(A @ B.T), X).symmetric


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_the_default_gamma_is_scikit_learns(form):
    X = np.random.default_rng(0).integers(3, size=(50, 4)) * 1.5
    assert default_gamma(form(X)) == pytest.approx(1 / (4 * X.var()))
    assert default_gamma(form(np.full((7, 3), 0.1))) == 1
