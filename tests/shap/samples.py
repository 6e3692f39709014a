"""Data for the SHAP tests, and their tolerance."""

import numpy as np
from numpy.testing import assert_allclose


def sample(n_rows, seed=0):
    """Five columns, of which the first has categories and the last is constant."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    X[:, 0], X[:, 4] = rng.integers(40, size=n_rows) * 3, 1
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) + 0.1 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < [0.05, 0.1, 0, 0.05, 0]] = np.nan
    return X, y


X, Y = sample(800)
NEW = sample(37, seed=1)[0]
NEW[:2, 0] = 1  # This category is unknown.
CLASSES = np.digitize(Y, [0, 1])
WEIGHTS = np.random.default_rng(2).integers(1, 9, len(X)).astype(float)


def assert_close(values, expected, device, cpu_tolerance=1e-12):
    """Compare, relative to the largest value. A GPU works in float32."""
    tolerance = cpu_tolerance if device == "cpu" else max(cpu_tolerance, 2e-6)
    assert values.shape == expected.shape
    assert_allclose(values, expected, 0, tolerance * np.abs(expected).max())
