"""Seeded generators of the data on which tree models have gone wrong."""

import numpy as np


def rare_classes(seed, n_rows=3000):
    """Up to 24 overlapping classes, whose sizes fall to a row or two."""
    rng = np.random.default_rng(seed)
    n_classes = rng.integers(7, 25)
    frequencies = np.geomspace(1, 0.002, n_classes)
    y = rng.choice(n_classes, n_rows, p=frequencies / frequencies.sum())
    return rng.normal(size=(n_classes, 4))[y] + rng.normal(size=(n_rows, 4)), y


def awkward_target(seed, n_rows=1500):
    """A target that is never negative, and has many ties, many zeros or a heavy tail."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    level = np.exp(-1 + 2 * X[:, 0].clip(-2, 2))
    targets = (
        rng.poisson(level),
        level * rng.pareto(0.9, n_rows) * (rng.random(n_rows) < 0.3),
        np.exp(6 * X[:, 0] + 3 * rng.normal(size=n_rows)),
        np.where(X[:, 0] < -0.5, 0, np.round(level * 10)),
    )
    return X, targets[seed % len(targets)].astype(float)


def rare_values(n_rows, n_flags=20, seed=0):
    """Columns of 0 and 4, each with two rows of a value below, between or above those."""
    rng = np.random.default_rng(seed)
    X, y = np.zeros((n_rows, n_flags), np.float32), np.zeros(n_rows, int)
    X[:, ::2] = 4 * (rng.random((n_rows, 1)) < 0.05)
    for column, rows in enumerate(rng.choice(n_rows, (n_flags, 2), replace=False)):
        X[rows], y[rows] = 0, 1
        X[rows, column] = (-1, 1, 2, 9, 3)[column % 5]
    return X, y
