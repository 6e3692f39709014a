"""Data sets and model comparisons that the forest tests share."""

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier

import breakeven as be
from tests.boosting.samples import classes_of, regression_data

Classifier, Regressor = be.RandomForestClassifier, be.RandomForestRegressor
FORESTS = [Classifier, Regressor, be.ExtraTreesClassifier, be.ExtraTreesRegressor]


def make_data(cls, n_rows=200, n_columns=5, seed=0):
    """A regression problem, or one with three classes if `cls` is a classifier."""
    X, y = regression_data(n_rows, n_columns, seed)
    return X, classes_of(y, 3) if is_classifier(cls()) else y


def sklearn_counterpart(model):
    """An unfitted scikit-learn forest with the same parameters."""
    parameters = model.get_params()
    del parameters["device"], parameters["categorical_features"]
    return getattr(ensemble, type(model).__name__)(**parameters)


def predictions(model, X):
    """A regressor's predictions, or a classifier's probabilities for all outputs side by side."""
    if not is_classifier(model):
        return model.predict(X)
    return np.hstack(model.predict_proba(X)) if model.n_outputs_ > 1 else model.predict_proba(X)


def assert_same_model(model, other):
    trees, other_trees = model._ensemble.state(), other._ensemble.state()
    np.testing.assert_equal(trees.pop("categories"), other_trees.pop("categories"))
    for name, array in trees.items():
        np.testing.assert_array_equal(array, other_trees[name], name, strict=True)
        assert array.tobytes() == other_trees[name].tobytes(), name
