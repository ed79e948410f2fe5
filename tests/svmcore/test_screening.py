"""Labels that come from float32 must be those of the float64 scores."""

import numpy as np
import pytest
import scipy.sparse

from svmcore import SVC, OneClassSVM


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
    _, undecided = model.machine_._screen(form(points))
    assert 0 < undecided < len(points), "both precisions are at work"
    assert np.array_equal(model.predict(form(points)), label(points))
