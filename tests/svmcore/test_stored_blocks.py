"""Wide data of which most rows are support vectors, where each kernel value is computed once and stored."""

import numpy as np
import pytest
import scipy.sparse

import svmcore
from svmcore.control import Control
from svmcore.kernels import rbf
from svmcore.kernels.products import products
from svmcore.solver import audit
from svmcore.solver.dense_blocks import BlockStore
from svmcore.solver.gram import TiledGram
from svmcore.solver.stored import ONE, ROUNDING_ERROR
from svmcore.svm import strategy
from tests.svmcore.oracle import kernel_of, kkt_gap


@pytest.fixture
def computed(monkeypatch):
    """The blocks that a fit computes: their stores' sizes and their groups."""
    calls, compute = [], BlockStore._compute

    def counting(store, first, second, *rest):
        calls.append((len(store.gram.index), first, second))
        return compute(store, first, second, *rest)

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


@pytest.mark.parametrize(("down", "across", "columns"), [(1, 1, 1), (7, 9, 255), (50, 33, 257), (200, 192, 1030)])
def test_products_are_those_of_the_chosen_rows(down, across, columns):
    random = np.random.default_rng(0)
    X, lines = random.normal(size=(300, columns)), random.permutation(300)
    expected = X[lines[:down]] @ X[lines[:across]].T
    for lower, part in ((False, np.asarray), (True, np.tril)):
        found = products(X, lines[:down], lines[:across], lower)[:down, :across]
        assert np.abs(part(found - expected)).max() < 1e-11


def test_a_rounded_value_is_within_its_bound():
    X, groups, control = wide(1003, 2)[0], [np.arange(0, 1003, 5), np.arange(1003)[np.arange(1003) % 5 > 0]], Control()
    store, rows = BlockStore(TiledGram(X, rbf(1.0), centred=True), groups, np.int32), np.concatenate(groups)
    expected = kernel_of({"kernel": "rbf", "gamma": 1})(X[rows], X[rows])
    for _ in ("computed", "put together from what was kept"):
        error = np.abs(store.matrix([0, 1], control, keep=True)[:, :1003] / ONE - expected).max()
        assert 0.9 * ROUNDING_ERROR < error < ROUNDING_ERROR


@pytest.mark.parametrize(("name", "classes"), [("SVC", 2), ("SVC", 3), ("SVR", 9)])
@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_rounded_values_stand_in_for_float64_only_where_their_bound_allows(monkeypatch, name, classes, tol):
    """At 1e-8 the rounding alone is far more than the tolerance."""
    (X, y), options, in_float64, times = wide(1100, classes), {"kernel": "rbf", "gamma": 1}, [], TiledGram.times

    def counting(gram, targets, sources, weights, dtype, control):
        in_float64.append(dtype is np.float64)
        return times(gram, targets, sources, weights, dtype, control)

    monkeypatch.setattr(strategy, "stored_type", lambda *_: np.int32)
    monkeypatch.setattr(audit, "_WORTH_SCREENING", 0)
    monkeypatch.setattr(TiledGram, "times", counting)
    model = getattr(svmcore, name)(**options, tol=tol).fit(X, y)
    assert any(in_float64) == (tol == 1e-8)
    assert kkt_gap(name, options, model, X, y) <= model.kkt_gap_ + 1e-12 <= tol


@pytest.mark.parametrize(("name", "rows", "classes"), [("SVC", 60, 2), ("SVC", 1100, 3), ("SVR", 600, 9)])
def test_a_max_iter_that_rules_out_the_route_for_small_pairs_still_fits(name, rows, classes):
    assert getattr(svmcore, name)(max_iter=30_000).fit(*wide(rows, classes)).converged_


@pytest.mark.parametrize(("cache_size", "stored"), [(3, False), (20, True)])
def test_threads_change_nothing_when_memory_is_short(computed, cache_size, stored):
    """There is room for part of one pair's rows, or for one pair's stored matrix but not for two."""
    X, y = wide(2000, 4)
    one, two = (svmcore.SVC(cache_size=cache_size, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert any(call[0] == 2000 for call in computed) == stored
    assert np.array_equal(one.dual_coef_, two.dual_coef_)
