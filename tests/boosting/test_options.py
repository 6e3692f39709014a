"""The options that draw at random, and so have no peer to follow draw by draw."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import breakeven as be
from breakeven.trees.tree import TreeView
from tests.boosting.samples import Classifier, Regressor, classes_of, regression_data

X, Y = regression_data(2000, 8)
SMALL = {"max_leaf_nodes": 8, "random_state": 0}


def trees_of(model):
    return [TreeView(model._ensemble, number) for number in range(model._ensemble.n_trees)]


def root_sizes(model):
    return model._ensemble.n_samples[model._ensemble.roots[:-1]]


def test_each_level_has_its_own_columns(device):
    model = Regressor(max_iter=4, max_depth=3, colsample_bylevel=0.25, **SMALL, device=device)
    trees = trees_of(model.fit(X, X.sum(axis=1)))
    by_level = [[set(tree.nodes.columns[level]) for level in tree.levels] for tree in trees]
    assert max(len(columns) for levels in by_level for columns in levels) == 2
    assert max(len(set.union(*levels)) for levels in by_level) > 2


def test_random_thresholds_are_even_over_the_bins():
    x = np.arange(2000)[:, None] % 10
    options = {"max_iter": 900, "max_depth": 1, "learning_rate": 1e-6, "random_state": 0}
    trees = Regressor(extra_trees=True, **options).fit(x, x[:, 0])._ensemble
    thresholds, counts = np.unique(trees.thresholds[trees.roots[:-1]], return_counts=True)
    assert_array_equal(thresholds, np.arange(9) + 0.5)
    assert counts.min() > 65


def test_each_class_is_sampled_at_its_own_rate(device):
    labels, y = np.array(["common", "rare"]), (Y > 1.5).astype(int)
    model = Classifier(max_iter=2, class_subsample={"common": 0.1}, **SMALL, device=device)
    assert_allclose(root_sizes(model.fit(X, labels[y])), y.sum() + 0.1 * (1 - y).sum(), rtol=0.1)


def test_goss_keeps_its_share_of_the_rows_and_unbiased_sums():
    X, y = regression_data(40_000)
    options = {"max_iter": 2, "max_depth": 1, "learning_rate": 0.9, "early_stopping": False}
    full = Regressor(**options).fit(X, y)
    model = clone(full).set_params(data_sample_strategy="goss", random_state=0).fit(X, y)
    assert_allclose(root_sizes(model), [40_000, 12_000], rtol=0.02)
    assert_allclose(model._ensemble.values, full._ensemble.values, atol=0.03)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_forest_mode_and_parallel_trees_are_the_same_average(device, loss):
    options = {"subsample": 0.6, "learning_rate": 1, "device": device, **SMALL}
    forest = Regressor(loss, boosting_type="rf", max_iter=3, **options).fit(X, Y)
    parallel = Regressor(loss, num_parallel_tree=3, max_iter=1, **options).fit(X, Y)
    assert_allclose(forest.predict(X), parallel.predict(X), atol=1e-12)
    first = Regressor(loss, max_iter=1, **options).fit(X, Y)
    assert_allclose(next(forest.staged_predict(X)), first.predict(X), atol=1e-12)


def test_each_column_has_its_own_number_of_bins():
    X = np.random.default_rng(0).random((3000, 3))
    model = Regressor(max_bins=[2, 5, 1000], max_leaf_nodes=200, min_samples_leaf=1, max_iter=30)
    trees = model.fit(X, np.sin(500 * X).sum(axis=1))._ensemble
    counts = [len(set(trees.thresholds[trees.columns == column])) for column in range(3)]
    assert counts[:2] == [1, 4] and 255 < counts[2] < 1000


def test_vector_leaves_keep_a_small_target_precise(device):
    model = Regressor(max_iter=2, multi_strategy="multi_output_tree", **SMALL, device=device)
    predicted = model.fit(X, np.c_[1e6 * Y, 1e-6 * Y]).predict(X)
    assert model._ensemble.n_trees == 2
    assert_allclose(predicted[:, 1], 1e-12 * predicted[:, 0], atol=1e-12)


def test_vector_leaves_learn_many_classes_from_categories():
    y = classes_of(Y, 12)
    X = np.c_[np.random.default_rng(0).permutation(24)[2 * y + np.arange(len(y)) % 2], Y * 0]
    model = Classifier(max_iter=20, multi_strategy="multi_output_tree", categorical_features=[0])
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "options", [{"boosting_type": "dart"}, {"num_parallel_tree": 9}, {"max_bins": 4000}], ids=str
)
def test_the_planner_prices_more_work_higher(options):
    plans = (
        be.explain(Regressor(**extra, early_stopping=False), (10**6, 28)) for extra in ({}, options)
    )
    plain, more = (plan.seconds["cpu"] for plan in plans)
    assert more > 1.1 * plain
