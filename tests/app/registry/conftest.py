from functools import cache

import numpy as np
import pytest

import svmcore
from svmserve.registry import Registry
from svmserve.settings import Settings


@pytest.fixture(scope="session")
def model():
    """model(n) answers n for the row [0.0], so an answer shows which model gave it."""

    @cache
    def make(label, **options):
        X = np.array([[0.0], [1.1], [2.3], [5.2], [6.4], [7.5]])
        return svmcore.train(X, [label] * 3 + [-1] * 3, **{"type": "svc", "validation": False, **options})

    return make


@pytest.fixture
def settings(tmp_path):
    return Settings(models=str(tmp_path / "models"), refresh_seconds=0.005)


@pytest.fixture
def registry(settings):
    return Registry(settings)
