"""Forests on targets and columns of extreme magnitude."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

import breakeven as be


@pytest.mark.parametrize("outlier", [1e20, -1e20, 1e150])
@pytest.mark.parametrize("cls", [be.RandomForestRegressor, be.ExtraTreesRegressor])
def test_one_huge_target_costs_the_others_no_precision(cls, outlier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 2))
    y = np.sin(X[:, 0]) + X[:, 1]
    with_outlier, weights = np.append(outlier, y[1:]), rng.uniform(1, 2, len(y))
    for target in (with_outlier, np.c_[y, with_outlier]):
        model = cls(5, min_samples_leaf=2, random_state=0).fit(X, target, weights)
        assert np.median(abs(model.predict(X).T - y)) < 0.02


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_targets_of_every_size_give_one_forest_on_every_device(card, criterion):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=2500), rng.integers(9, size=2500)]
    y = np.exp(20 * X[:, 0]) * (1 if criterion == "poisson" else np.cos(X[:, 1]))
    for target, settings in ((y, {"max_depth": 7}), (np.c_[y, y**0], {"max_leaf_nodes": 9})):
        settings |= {"criterion": criterion, "categorical_features": [1], "random_state": 0}
        forests = (be.RandomForestRegressor(1, device=name, **settings) for name in ("cpu", "cuda"))
        assert_equal(*(forest.fit(X, target)._ensemble.state() for forest in forests))


@pytest.mark.parametrize("n_days", [2, 28])
def test_values_that_float32_merges_are_not_exported(n_days):
    days = np.arange(560) % n_days
    X = pd.DataFrame({"day": 20240103 + days, "noise": np.random.default_rng(0).random(560)})
    model = be.RandomForestClassifier(3, random_state=0).fit(X, days % 2)
    with pytest.raises(ValueError, match="float32, which merges values of column 'day'"):
        model.to_sklearn()
    with pytest.warns(UserWarning, match="column 'day'"):
        model.estimators_[0]
    model.fit(far_apart := X.assign(day=20240103 + 1000 * days), days % 2)
    assert_array_equal(model.to_sklearn().predict(far_apart), model.predict(far_apart))
