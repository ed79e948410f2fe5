"""The audit leaves rows in float32 only where that cannot change what it reports."""

import numpy as np
import pytest
import scipy.sparse

import svmcore
from svmcore.control import Control
from svmcore.kernels import laplacian, rbf
from svmcore.solver import audit
from svmcore.solver.cache import CachedGram
from svmcore.solver.gram import TiledGram
from tests.svmcore.oracle import kernel_of, kkt_gap


@pytest.fixture
def audits(monkeypatch):
    """Each audit beside a wholly float64 one of the same point, and the share of rows that it left in float32."""
    found, screened = [], audit.Auditor.audit

    def both(auditor, a, tol, dtype):
        own = screened(auditor, a, tol, dtype)
        plain = screened(audit.Auditor(auditor._problem, auditor._gram, Control()), a, tol, np.float64)
        found.append((own, plain, auditor._screened.mean()))
        return own

    monkeypatch.setattr(audit, "_WORTH_SCREENING", 0)
    monkeypatch.setattr(audit.Auditor, "audit", both)
    return found


@pytest.mark.parametrize("hostile", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SVC", {"C": 3}),
        ("SVC", {"max_iter": 400, "shrinking": False}),
        ("SVC", {"kernel": "laplacian"}),
        ("NuSVC", {"nu": 0.3}),
        ("SVR", {"epsilon": 0.3}),
        ("NuSVR", {"nu": 0.2, "shrinking": False}),
        ("OneClassSVM", {"nu": 0.1}),
    ],
)
def test_a_screened_audit_reports_what_float64_does(audits, monkeypatch, name, options, hostile):
    """A hostile float32 is off by nearly all of a wide bound, up on some rows and down on others."""
    random = np.random.default_rng(0)
    X = random.normal(size=(1200, 10))
    y = X[:, 0] + np.sin(X[:, 1]) + 0.2 * random.normal(size=1200)
    y, options = np.sign(y) if name.endswith("SVC") else y, options | {"gamma": 0.05}
    if hostile:
        times = audit.Auditor._times

        def off(auditor, rows, weights, dtype):
            spoilt = dtype is np.float32 and len(rows) < len(y)
            return times(auditor, rows, weights, dtype) + (0.049 * (-1) ** rows if spoilt else 0)

        monkeypatch.setattr(TiledGram, "rounding", lambda *_: 0.05)
        monkeypatch.setattr(audit.Auditor, "_times", off)
    with pytest.warns() if "max_iter" in options else np.errstate():
        model = getattr(svmcore, name)(**options).fit(X, y)
    assert max(share for *_, share in audits) > 0.2
    for own, plain, _ in audits:
        assert own[1:] == pytest.approx(plain[1:], rel=1e-11, abs=1e-11)
    assert model.converged_ == (kkt_gap(name, options, model, X, y) <= 1e-3) == ("max_iter" not in options)


@pytest.mark.parametrize(("width", "density"), [(3, 1), (30, 1), (300, 1), (900, 0.02)])
@pytest.mark.parametrize("kind", [rbf, laplacian])
def test_a_product_is_within_its_bound_in_float32_and_exact_in_float64(kind, width, density):
    """The sources are enough to be taken by halves, and some repeat, as a regression's do."""
    random = np.random.default_rng(0)
    X = random.lognormal(0, 0.5, (1300, width)) * (random.random((1300, width)) < density)
    gamma, targets, sources = 1 / (width * density), random.permutation(1300)[:1250], random.integers(1300, size=1000)
    weights = random.lognormal(size=1000)
    expected = kernel_of({"kernel": kind.__name__, "gamma": gamma})(X[targets], X[sources]) @ weights
    tiled = TiledGram(X if density == 1 else scipy.sparse.csr_matrix(X), kind(gamma), centred=True)
    for gram in (tiled, CachedGram(tiled, 2**21)):
        single, double = (gram.times(targets, sources, weights, dtype, Control()) for dtype in (np.float32, np.float64))
        assert 0 < np.abs(single - expected).max() < gram.rounding(sources, weights) < 1e-4 * weights.sum()
        assert double == pytest.approx(expected, rel=1e-12)
