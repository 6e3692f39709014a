"""The data and the comparisons of models that the boosting tests share."""

import numpy as np

import breakeven as be

Classifier, Regressor = be.HistGradientBoostingClassifier, be.HistGradientBoostingRegressor
REGRESSION_LOSSES = ["squared_error", "absolute_error", "quantile", "poisson", "gamma"]


def signal(X):
    """A nonlinear function of the first three columns, with an interaction."""
    filled = np.nan_to_num(X[:, :3], nan=1.0)
    first, second, third = np.tile(filled, 3).T[:3]
    return np.sin(2 * first) + second * (third > 0)


def regression_data(n_rows=600, n_columns=5, seed=0):
    """Make X and y. With under 255 distinct values per column, all libraries find the same bins."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-64, 64, (n_rows, n_columns)) / 32
    return X, signal(X) + 0.3 * rng.normal(size=n_rows)


def classes_of(y, n_classes):
    """Cut y into classes of equal size."""
    return np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)


def raw_predictions(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


def assert_same_model(model, other):
    trees, other_trees = model._ensemble.state(), other._ensemble.state()
    np.testing.assert_equal(trees, other_trees)
    np.testing.assert_array_equal(model.train_score_, other.train_score_)
    np.testing.assert_array_equal(model.validation_score_, other.validation_score_)
