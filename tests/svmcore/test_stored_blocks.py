"""Wide data of which most rows are support vectors, where each kernel value is computed once and stored."""

import numpy as np
import pytest
import scipy.sparse

import svmcore
from svmcore.solver.dense_blocks import BlockStore
from tests.svmcore.oracle import kkt_gap


@pytest.fixture
def computed(monkeypatch):
    """The blocks that a fit computes: their stores' sizes and their groups."""
    calls, compute = [], BlockStore._compute

    def counting(store, first, second, control):
        calls.append((len(store.gram.index), first, second))
        return compute(store, first, second, control)

    monkeypatch.setattr(BlockStore, "_compute", counting)
    return calls


def wide(rows, classes, density=1.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 160)) * (random.random((rows, 160)) < density) / np.sqrt(160 * density)
    return X if density == 1 else scipy.sparse.csr_matrix(X), random.integers(classes, size=rows)


@pytest.mark.parametrize(
    ("name", "kernel", "rows", "classes", "density"),
    [
        ("SVC", "rbf", 1100, 2, 1),
        ("SVC", "poly", 1100, 3, 1),
        ("SVC", "laplacian", 1100, 3, 1),
        ("SVC", "rbf", 1100, 3, 0.25),
        ("SVR", "rbf", 700, 9, 1),
        ("SVC", "rbf", 700, 9, 1),  # small pairs of one matrix
        ("SVC", "rbf", 2600, 13, 1),  # small pairs of bands
    ],
)
def test_the_fit_is_optimal_and_computes_no_block_twice(computed, name, kernel, rows, classes, density):
    X, y = wide(rows, classes, density)
    options, weight = {"kernel": kernel, "gamma": 0.1 if kernel == "laplacian" else 1}, (np.arange(rows) % 9 > 0) * 1.0
    model = getattr(svmcore, name)(**options).fit(X, y, weight)
    assert kkt_gap(name, options, model, X, y, weight) <= model.kkt_gap_ + 1e-9 <= 1e-3
    own = [call for call in computed if call[0] == rows]
    assert own and len(own) == len(set(own))


def test_calibration_reuses_the_blocks_and_threads_change_nothing(computed):
    X, y = wide(1100, 3)
    one = svmcore.SVC(probability=True, n_jobs=1).fit(X, y)
    assert sum(call[0] == 1100 for call in computed) == 6
    two = svmcore.SVC(probability=True, n_jobs=2).fit(X, y)
    assert np.array_equal(one.dual_coef_, two.dual_coef_) and np.array_equal(one.probA_, two.probA_)


@pytest.mark.parametrize(("apart", "options"), [(0, {"cache_size": 2}), (0.3, {})])
def test_nothing_is_stored_past_the_cache_size_or_for_few_support_vectors(computed, apart, options):
    X, y = wide(1100, 2)
    assert svmcore.SVC(**options).fit(X + apart * y[:, None], y).converged_
    assert not any(call[0] == 1100 for call in computed)
