"""Labels that come from float32 must be those of the float64 scores."""

import numpy as np
import pytest
import scipy.sparse

from svmcore import SVC, OneClassSVM
from svmcore.kernels import laplacian, rbf
from svmcore.kernels.layout import TileLayout
from svmcore.kernels.matrices import Evaluator
from svmcore.kernels.rounding import _SUMMING, float32_errors


def toward_the_boundary(label, X):
    """Points ever closer to the decision boundary, found by bisection between rows that `label` tells apart."""
    left, right = X, np.roll(X, 1, axis=0)
    differ = label(left) != label(right)
    left, right, points = left[differ][:60], right[differ][:60], []
    for _ in range(34):
        points.append((left + right) / 2)
        same = (label(points[-1]) == label(left))[:, None]
        left, right = np.where(same, points[-1], left), np.where(same, right, points[-1])
    return np.vstack(points)


@pytest.mark.parametrize(("width", "density"), [(3, 1), (80, 1), (700, 0.02)])
@pytest.mark.parametrize("classes", [1, 2, 5])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_labels_near_the_boundary_are_the_float64_ones(kernel, classes, width, density):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, width)) * (random.random((400, width)) < density) + 1000 * (density == 1)
    form = np.asarray if density == 1 else scipy.sparse.csr_matrix
    model = (SVC(C=3, kernel=kernel) if classes > 1 else OneClassSVM(kernel=kernel)).fit(
        form(X), np.arange(400) % classes
    )

    def label(rows):
        scores = model.decision_function(form(rows))
        return (
            scores.argmax(axis=1) if classes > 2 else (scores > 0) * 1 if classes == 2 else np.where(scores < 0, -1, 1)
        )

    points = np.vstack([X, toward_the_boundary(label, X), np.full((1, width), 1e200)])
    _, undecided = model.machine_._screen.codes(form(points))
    assert 0 < undecided < len(points), "both precisions are at work"
    assert np.array_equal(model.predict(form(points)), label(points))


@pytest.mark.parametrize(("width", "density"), [(3, 1), (20, 1), (80, 1), (80, 0.1), (700, 1), (900, 0.02)])
@pytest.mark.parametrize("kind", [rbf, laplacian])
def test_no_float32_kernel_value_is_further_off_than_its_bound(kind, width, density):
    random, power = np.random.default_rng(0), 2 if kind is rbf else 1
    Z = random.lognormal(0, 0.5, (64, width)) * random.choice([-1, 1], width) * (random.random((64, width)) < density)
    X = np.vstack([Z * (1 + noise * random.normal(size=Z.shape)) for noise in (1e-6, 0.01, 0.1, 1, 30)])
    distances = (np.abs(X[:, None] - Z) ** power).sum(axis=2)
    gamma = 8 / np.median(distances[:64])
    program = kind(gamma).program
    layout = TileLayout.of(Z, program, centred=True)
    panel = layout.panel(layout.rows(Z, np.float32), np.arange(64))
    found = Evaluator(program, layout).matrix(layout.rows(X, np.float32), np.arange(len(X)), panel)
    bound = float32_errors(program, Z, layout, layout.rows(Z, np.float32)) - _SUMMING * 2.0**-23 + 2.0**-22
    assert 0.005 < (np.abs(found - np.exp(-gamma * distances)) / bound).max() < 1
