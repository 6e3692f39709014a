"""The trees match scikit-learn's, or LightGBM's for options that scikit-learn lacks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.metrics import log_loss

from breakeven.cpu.jit import compiled
from breakeven.trees import arithmetic
from tests.boosting.samples import (
    REGRESSION_LOSSES,
    Classifier,
    Regressor,
    classes_of,
    raw_predictions,
    regression_data,
    signal,
)

SKLEARN_CLASSES = {
    Classifier: ensemble.HistGradientBoostingClassifier,
    Regressor: ensemble.HistGradientBoostingRegressor,
}


def fit_both(cls, device, X, y, weights=None, **options):
    options = {"max_iter": 4, "max_leaf_nodes": 8, "learning_rate": 0.3} | options
    return cls(device=device, **options).fit(X, y, weights), SKLEARN_CLASSES[cls](**options).fit(
        X, y, weights
    )


def assert_as_scikit_learn(cls, device, X, y, weights=None, **options):
    ours, theirs = fit_both(cls, device, X, y, weights, **options)
    assert_allclose(raw_predictions(ours, X), raw_predictions(theirs, X), rtol=2e-6, atol=2e-6)
    return ours, theirs


def weights_for(y, is_weighted):
    return np.random.default_rng(1).uniform(0.2, 3, len(y)) if is_weighted else None


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_regression_losses(device, loss, is_weighted):
    X, y = regression_data()
    # Where gradients take only two values, gains often tie, so those losses get small trees.
    size = {"max_leaf_nodes": 3} if loss in ("absolute_error", "quantile") else {}
    weights = weights_for(y, is_weighted)
    assert_as_scikit_learn(
        Regressor, device, X, np.exp(y / 2), weights, loss=loss, quantile=0.7, **size
    )


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 1: 0.5}])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_classification(device, n_classes, class_weight):
    X, y = regression_data(1200)
    y = np.minimum(classes_of(y, n_classes + 1), n_classes - 1)
    weights = weights_for(y, True)
    ours, theirs = assert_as_scikit_learn(
        Classifier, device, X, y, weights, class_weight=class_weight, max_leaf_nodes=4
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert (ours.predict(X) == theirs.predict(X)).all()


@pytest.mark.parametrize(
    "options",
    [
        {"max_leaf_nodes": None, "max_depth": 3},
        {"max_leaf_nodes": 40, "min_samples_leaf": 7},
        {"l2_regularization": 30.0},
        {"monotonic_cst": [1, -1, 0, 0, 0]},
        {"interaction_cst": [{0, 1}, {1, 3}]},
        {"interaction_cst": "pairwise"},
        {"interaction_cst": "no_interactions"},
    ],
    ids=str,
)
def test_limits_and_constraints(device, options):
    assert_as_scikit_learn(Regressor, device, *regression_data(), **options)


def test_missing_values_learn_a_direction(device):
    X, y = regression_data()
    X[np.random.default_rng(1).random(X.shape) < [0.3, 0.1, 0, 0, 0]] = np.nan
    assert_as_scikit_learn(Regressor, device, X, y + 2 * np.isnan(X[:, 1]))


def test_a_value_first_missing_at_predict_goes_to_the_larger_side(device):
    X, y = regression_data()
    ours, theirs = fit_both(Regressor, device, X, y)
    X[:, 0] = np.nan
    X[::2, 1:] = np.nan
    assert_allclose(ours.predict(X[::2]), theirs.predict(X[::2]), atol=2e-6)


def test_categories(device):
    X, y = regression_data(1500)
    rng = np.random.default_rng(1)
    X[:, 4] = rng.zipf(1.5, len(X)) % 30
    y += rng.normal(size=30)[X[:, 4].astype(int)]
    X[::17, 4] = np.nan
    assert_as_scikit_learn(Regressor, device, X, y, categorical_features=[4])


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_absolute_error", None])
def test_early_stopping_on_given_rows(device, scoring):
    (X, y), (X_val, y_val) = regression_data(2000), regression_data(300, seed=1)
    options = {"early_stopping": True, "n_iter_no_change": 2, "tol": 0.02, "scoring": scoring}
    options |= {"learning_rate": 0.5, "max_leaf_nodes": 4}
    ours, theirs = (
        model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights_for(y_val, True))
        for model in (Regressor(device=device, **options), SKLEARN_CLASSES[Regressor](**options))
    )
    assert 3 < ours.n_iter_ == theirs.n_iter_ < 100
    assert_allclose(ours.train_score_, theirs.train_score_, atol=1e-6)
    assert_allclose(ours.validation_score_, theirs.validation_score_, atol=1e-6)
    assert ours.best_iteration_ == theirs.validation_score_.argmax()


@pytest.mark.parametrize("loss", [*REGRESSION_LOSSES, 2, 3])
def test_the_training_loss(device, loss):
    X, y = regression_data()
    options = {"early_stopping": True, "validation_fraction": None, "max_leaf_nodes": 2}
    if loss in REGRESSION_LOSSES:
        ours, theirs = fit_both(Regressor, device, X, np.exp(y), loss=loss, quantile=0.3, **options)
    else:
        ours, theirs = fit_both(Classifier, device, X, classes_of(y, loss), **options)
    assert_allclose(ours.train_score_, theirs.train_score_, atol=1e-6)
    assert ours.validation_score_.shape == (0,)


@pytest.mark.parametrize(
    ("ours", "theirs", "value"),
    [
        ("l1_regularization", "reg_alpha", 8.0),
        ("min_child_weight", "min_child_weight", 70.0),
        ("min_split_gain", "min_split_gain", 12.0),
    ],
)
def test_lightgbms_penalties(device, ours, theirs, value):
    lightgbm = pytest.importorskip("lightgbm")
    # Use one column, since LightGBM drops from a whole subtree any that gains little at its top.
    X, y = regression_data(n_columns=1)
    model = Regressor(max_iter=4, max_leaf_nodes=8, learning_rate=0.3, device=device)
    plain = model.fit(X, y).predict(X)
    peer = lightgbm.train(
        {"num_leaves": 8, "learning_rate": 0.3, "min_data_in_bin": 1, "verbose": -1, theirs: value},
        lightgbm.Dataset(X, y),
        4,
    )
    predicted = model.set_params(**{ours: value}).fit(X, y).predict(X)
    assert_allclose(predicted, peer.predict(X), atol=2e-6)
    assert np.abs(predicted - plain).max() > 0.01


def test_importances_are_lightgbms_fractions_of_gain(device):
    lightgbm = pytest.importorskip("lightgbm")
    X, y = regression_data()
    options = {"num_leaves": 8, "min_data_in_bin": 1, "verbose": -1}
    gains = lightgbm.train(options, lightgbm.Dataset(X, y), 4).feature_importance("gain")
    model = Regressor(max_iter=4, max_leaf_nodes=8, device=device).fit(X, y)
    assert_allclose(model.feature_importances_, gains / gains.sum(), atol=1e-5)


def continuous(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    return X, signal(X) + 0.3 * rng.normal(size=n_rows)


def test_one_huge_target_leaves_the_others_their_precision():
    X, y = continuous(30_000, 0)
    y[0] = 1e6
    ours, theirs = fit_both(
        Regressor, "cpu", X, y, max_iter=60, max_leaf_nodes=31, early_stopping=False
    )
    errors = [np.median(np.abs(model.predict(X) - y)) for model in (ours, theirs)]
    assert errors[0] < 1.1 * errors[1]


def test_one_positive_in_a_thousand():
    (X, y), (X_test, y_test) = continuous(100_000, 0), continuous(100_000, 1)
    cut = np.quantile(y, 0.999)
    options = {
        "max_iter": 50,
        "learning_rate": 0.1,
        "l2_regularization": 1,
        "early_stopping": False,
    }
    models = fit_both(Classifier, "cpu", X, y > cut, **options)
    ours, theirs = (log_loss(y_test > cut, model.predict_proba(X_test)) for model in models)
    assert ours < 1.03 * theirs


@pytest.mark.parametrize("factor", [2.0**-60, 2.0**60])
def test_the_unit_of_the_target_does_not_matter(device, factor):
    X, y = regression_data(3000)
    model = Regressor(max_iter=2, device=device)
    assert_allclose(
        model.fit(X, y * factor).predict(X) / factor, model.fit(X, y).predict(X), atol=1e-9
    )


def test_exp_and_log_are_within_rounding_error():
    @compiled
    def both(values):
        return [(arithmetic.exp(value), arithmetic.log(abs(value))) for value in values]

    values = np.random.default_rng(0).normal(size=5000) * np.geomspace(1e-6, 150, 5000)
    assert_allclose(both(values), np.c_[np.exp(values), np.log(abs(values))], rtol=1e-15)
