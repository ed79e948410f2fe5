"""Problems on which SMO crawls, and the steps that solve a whole block at once."""

import numpy as np
import pytest

import svmcore
from svmcore.control import Control
from svmcore.solver.pivoting import Pivoting
from tests.svmcore.oracle import kkt_gap


@pytest.mark.parametrize(
    ("name", "options"), [("NuSVC", {"nu": 0.01}), ("SVC", {"C": 1e8}), ("SVC", {"C": 1e7, "loss": "squared_hinge"})]
)
def test_overlapping_classes_are_separated_in_few_steps(monkeypatch, name, options):
    random = np.random.default_rng(0)
    X, options = random.normal(size=(1000, 5)), options | {"gamma": 0.2}
    y = X[:, 0] + random.normal(size=1000) > 0
    model = getattr(svmcore, name)(**options, max_iter=200_000).fit(X, y)
    assert model.converged_ and model.score(X, y) == 1
    if "loss" not in options:
        assert kkt_gap(name, options, model, X, y) <= 1e-3
    monkeypatch.setattr(Pivoting, "is_due", lambda *_: False)
    with pytest.warns(match="did not converge"):
        getattr(svmcore, name)(**options, max_iter=200_000).fit(X, y)


@pytest.mark.parametrize("rank", [3, 60, -1])
def test_a_step_stays_feasible_and_never_climbs(rank):
    """The matrix is singular, definite, or no kernel's at all."""
    random, moves = np.random.default_rng(0), 0
    for _ in range(30):
        root, groups = random.normal(size=(40, 40 if rank < 0 else rank)), random.integers(2, size=40)
        K, g = root + root.T if rank < 0 else root @ root.T, random.normal(size=40)
        lo, hi = -100.0 * groups, 100.0 * (1 - groups)
        a, pivoting = (lo + hi) * random.random(40) / 300, Pivoting()
        for _ in range(6):
            point = pivoting.step(K, a, g, lo, hi, groups, Control())
            move = point - a
            assert (lo <= point).all() and (point <= hi).all() and np.abs(np.bincount(groups, move)).max() < 1e-12
            assert g @ move + move @ K @ move / 2 <= 0
            moves += move.any()
    assert moves > 10


@pytest.mark.parametrize("max_iter", [30, 100])
def test_a_failed_step_counts_towards_max_iter(monkeypatch, max_iter):
    monkeypatch.setattr(Pivoting, "is_due", lambda *_: True)
    monkeypatch.setattr(Pivoting, "step", lambda _, K, a, *rest: a)
    X = np.random.default_rng(0).normal(size=(600, 5))
    with pytest.warns(match="did not converge"):
        assert svmcore.SVC(max_iter=max_iter).fit(X, np.arange(600) % 2).n_iter_ == max_iter
