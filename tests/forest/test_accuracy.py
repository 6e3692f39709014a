"""Forests compared with scikit-learn's, and with float64 NumPy.

If a column has fewer than 255 distinct values, every cut is tried. A tree that uses all rows and
columns must then equal scikit-learn's, unless two splits tie.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, mean_absolute_error, mean_squared_error, roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import compute_sample_weight

import breakeven as be
from breakeven.trees.ensemble import LEAF
from tests.boosting.samples import classes_of, regression_data, signal
from tests.forest.samples import (
    FORESTS,
    Classifier,
    Regressor,
    make_data,
    predictions,
    sklearn_counterpart,
)

ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None, "random_state": 0}


def assert_same_tree(model, X, y, weights=None):
    """Compare with scikit-learn on the training rows only, since splits that agree there tie."""
    expected = sklearn_counterpart(model).fit(X, y, weights)
    assert len(model.fit(X, y, weights)._ensemble.columns) == expected[0].tree_.node_count
    used = slice(None) if weights is None else weights > 0
    assert_allclose(predictions(model, X[used]), predictions(expected, X[used]), atol=1e-7)
    tree = expected[0].tree_
    weighted_impurities = (
        tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    )
    decrease = weighted_impurities[0] - weighted_impurities[tree.children_left < 0].sum()
    assert_allclose(model._ensemble.gains[model._ensemble.columns >= 0].sum(), decrease, rtol=1e-7)
    return expected


def uneven_weights(n_rows):
    """Integer weights that break ties. Rounding of floats makes scikit-learn split pure nodes."""
    return np.random.default_rng(0).integers(100, 1000, n_rows)


def make_targets(criterion, y, n_outputs=1):
    columns = np.column_stack([y, np.sin(3 * y), y**2][:n_outputs])
    if criterion in ("gini", "entropy"):
        columns = np.column_stack([classes_of(c, 3 + i) for i, c in enumerate(columns.T)])
    return (np.exp(columns / 4) if criterion == "poisson" else columns).squeeze()


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_each_criterion_gives_sklearns_tree(device, criterion, n_outputs):
    X, y = regression_data(500, 4)
    cls = Classifier if criterion in ("gini", "entropy") else Regressor
    model = cls(criterion=criterion, min_samples_split=25, device=device, **ONE_TREE)
    weights = uneven_weights(len(y))
    assert_same_tree(model, X, make_targets(criterion, y, n_outputs), weights)


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 7},
        {"min_samples_leaf": 0.03, "min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.004},
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": 17},
        {"max_leaf_nodes": 20, "max_depth": 5},
    ],
    ids=str,
)
@pytest.mark.parametrize("cls", [Classifier, Regressor])
def test_each_stopping_rule_gives_sklearns_tree(device, cls, limits):
    X, y = regression_data(400, 3)
    y = classes_of(y, 2) if cls is Classifier else y
    weights = uneven_weights(len(y)) * (np.arange(len(y)) % 9 > 0)
    model = cls(device=device, **ONE_TREE, **{"min_samples_split": 20} | limits)
    assert_same_tree(model, X, y, weights)


def test_thresholds_importances_and_missing_values(device):
    (X, y), (new, _) = regression_data(1500, 4), regression_data(600, 4, seed=1)
    X[np.random.default_rng(0).random(X.shape) < [0.2, 0.2, 0, 0]] = np.nan
    y += 2 * np.isnan(X[:, 0]) - np.isnan(X[:, 1])
    new += 0.01
    new[np.random.default_rng(1).random(new.shape) < 0.2] = np.nan
    model = Regressor(min_samples_leaf=40, device=device, **ONE_TREE)
    expected = assert_same_tree(model, X, y)
    assert_allclose(model.predict(new), expected.predict(new), atol=1e-9)
    assert_allclose(model.feature_importances_, expected.feature_importances_, atol=1e-9)
    paths, starts = model.decision_path(new)
    expected_paths, expected_starts = expected.decision_path(new)
    assert_array_equal((paths @ paths.T).toarray(), (expected_paths @ expected_paths.T).toarray())
    assert_array_equal(starts, expected_starts)


@pytest.mark.parametrize("class_weight", [{0: 5, 1: 0.5}, "balanced", "balanced_subsample"])
def test_class_weights_without_bootstrap(device, class_weight):
    X, y = regression_data(400, 3)
    model = Classifier(class_weight=class_weight, max_depth=3, device=device, **ONE_TREE)
    weights = uneven_weights(len(y))
    assert_same_tree(model, X, np.digitize(y, [-1, 1.5]), weights)


@pytest.mark.parametrize("class_weight", [None, "balanced_subsample"])
def test_a_tree_equals_one_fitted_on_its_bootstrap_sample(device, class_weight):
    X, y = regression_data(900, 3)
    y = np.digitize(y, [-1, 1.5])
    options = {"max_depth": 3, "max_features": None, "random_state": 0}
    model = Classifier(1, class_weight=class_weight, device=device, **options).fit(X, y)
    (rows,) = model.estimators_samples_
    weights = compute_sample_weight("balanced", y[rows]) if class_weight else None
    expected = DecisionTreeClassifier(**options).fit(X[rows], y[rows], weights)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-7)


def test_rows_are_drawn_by_weight():
    chances = np.array([0, 1, 2, 0, 5, 0.5, 0])
    model = Regressor(20, max_samples=500, random_state=0).fit(np.eye(7), range(7), chances)
    counts = np.bincount(np.concatenate(model.estimators_samples_), minlength=7)
    assert counts.sum() == 10_000 and not counts[chances == 0].any()
    assert chisquare(counts[chances > 0], chances[chances > 0] / 8.5 * 10_000).pvalue > 1e-3
    model.set_params(max_samples=3.0).fit(np.eye(7), range(7), chances)
    assert len(model.estimators_samples_[0]) == 25


@pytest.mark.parametrize("n_columns", [3, 7, 16, 28])
def test_every_pair_of_columns_is_equally_likely(n_columns):
    """Later columns predict better, so a stump splits on the later of the two that it draws."""
    y = np.arange(200) % 2
    X = np.tile(y[:, None], n_columns) ^ (np.arange(200)[:, None] < 2 * np.arange(n_columns)[::-1])
    options = {"max_features": 2, "max_depth": 1, "bootstrap": False, "random_state": 0}
    forest = Classifier(6000, device="cpu", **options).fit(X, y)._ensemble
    counts = np.bincount(forest.columns[forest.roots[:-1]], minlength=n_columns)
    fractions = np.arange(1, n_columns) / (n_columns * (n_columns - 1) / 2)
    assert counts[0] == 0 and chisquare(counts[1:], 6000 * fractions).pvalue > 1e-3


@pytest.mark.parametrize("cls", [Classifier, Regressor])
def test_out_of_bag(device, cls):
    X, y = make_data(cls, 100)
    model = cls(19, max_depth=3, oob_score=True, random_state=0, device=device).fit(X, y)
    forest, sums, counts = model._ensemble, np.zeros((len(y), len(model._ensemble.baseline))), 0
    links = forest.links[model.apply(X) + forest.roots[:-1]]
    for tree, rows in enumerate(model.estimators_samples_):
        is_out = ~np.isin(np.arange(len(y)), rows)
        for row in np.flatnonzero(is_out):
            leaf = np.arange(links[row, tree], len(forest.values))
            leaf = leaf[: forest.is_last[leaf].argmax() + 1]
            sums[row, forest.outputs[leaf]] += forest.values[leaf]
        counts += is_out[:, None]
    if cls is Classifier:
        assert_allclose(model.oob_decision_function_, sums / counts)
        assert model.oob_score_ == np.mean(sums.argmax(axis=1) == y)
    else:
        assert_allclose(model.oob_prediction_, (sums / counts)[:, 0])
        assert_allclose(model.oob_score_, 1 - np.mean((model.oob_prediction_ - y) ** 2) / y.var())
        error = model.set_params(oob_score=mean_absolute_error).fit(X, y).oob_score_
        assert_allclose(error, np.abs(model.oob_prediction_ - y).mean())


@pytest.mark.parametrize("cls", FORESTS)
def test_constant_columns_do_not_end_a_tree(device, cls):
    X, y = np.ones((80, 50)), np.arange(80) // 10 % 2
    X[:, 31] = np.arange(80)
    model = cls(2, max_features=1, bootstrap=False, device=device).fit(X, y)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("side", [1, -1])
def test_a_stump_cuts_off_a_thin_tail(device, side):
    X = np.random.default_rng(0).normal(size=(5000, 2))
    y = side * X[:, 1] > 3
    assert_array_equal(Classifier(max_depth=1, device=device, **ONE_TREE).fit(X, y).predict(X), y)


def test_the_second_level_finds_a_cut_inside_a_bin(device):
    """This is the worked example in cpu/splitter.py."""
    X = np.arange(16_320.0)[:, None]
    model = Classifier(max_depth=1, device=device, **ONE_TREE).fit(X, X[:, 0] >= 16_300)
    assert model._ensemble.thresholds[0] == 16_299.5


def test_depth_has_no_limit(device):
    n_rows = 3000 if device == "cpu" else 120
    X, y = np.arange(n_rows)[:, None] * np.ones(2), np.arange(n_rows) % 2
    model = Classifier(device=device, **ONE_TREE).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.decision_path(X)[0].sum(axis=1).max() > min(n_rows / 2, 200)


@pytest.mark.parametrize("cls", FORESTS)
def test_a_category_split_is_any_subset(device, cls):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(20, size=300), rng.integers(2, size=20)
    X = pd.DataFrame({"word": [f"w{code}" for code in codes]})
    depth = None if cls._random_splits else 1
    model = cls(max_depth=depth, device=device, **ONE_TREE).fit(X, effects[codes])
    assert_array_equal(model.predict(X), effects[codes])


def test_hundreds_of_classes_take_little_memory(device):
    n_rows = 6000 if device == "cpu" else 620
    X, y = regression_data(n_rows, 2)
    weights = uneven_weights(n_rows)
    model = Classifier(min_samples_leaf=10, device=device, **ONE_TREE)
    assert_same_tree(model, X, classes_of(y, 300), weights)
    assert len(model._ensemble.values) <= n_rows + 300


def test_leaves_keep_extreme_targets_exactly(device):
    X = np.arange(6.0)[:, None]
    for y in (1e9 + X[:, 0] / 7, 1e-200 * X[:, 0], [-1e150, 0.1, 0.2, 1e150, 3, 3]):
        assert_array_equal(Regressor(device=device, **ONE_TREE).fit(X, y).predict(X), y)


def test_rows_follow_their_training_paths_when_values_share_a_rank():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(250_000, 2)), rng.normal(size=250_000)
    for cls in (Regressor, be.ExtraTreesRegressor):
        model = cls(min_samples_leaf=3, device="cpu", **ONE_TREE).fit(X, y)
        forest = model._ensemble
        sizes = np.bincount(model.apply(X)[:, 0], minlength=len(forest.columns))
        assert_array_equal(sizes, forest.n_samples * (forest.columns == LEAF))


# The remaining tests compare held-out errors on the CPU. test_determinism.py shows that the GPU
# grows the same trees.


def held_out_errors(model, X, y, error):
    """Fit on the first half, and return our error and scikit-learn's on the second."""
    half = len(y) // 2
    return [
        error(y[half:], predictions(forest.fit(X[:half], y[:half]), X[half:]))
        for forest in (clone(model).set_params(device="cpu"), sklearn_counterpart(model))
    ]


@pytest.mark.parametrize("n_columns", [1, 2, 3])
@pytest.mark.parametrize("cls", [Regressor, be.ExtraTreesRegressor])
def test_binning_costs_nothing_on_a_smooth_target(cls, n_columns):
    X = np.random.default_rng(0).uniform(-2, 2, (100_000, n_columns)).astype(np.float32)
    y = np.sin(2 * X.astype(float)).sum(axis=1)
    ours, theirs = held_out_errors(cls(10, n_jobs=-1, random_state=0), X, y, mean_squared_error)
    assert ours < 1.1 * theirs


@pytest.mark.parametrize("cls", FORESTS)
def test_as_accurate_on_noisy_data_with_missing_values(cls):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 8))
    X[rng.random(X.shape) < 0.1] = np.nan
    y = signal(X) + 0.5 * rng.normal(size=len(X))
    model = cls(100, min_samples_leaf=3, n_jobs=-1, random_state=0)
    y, error = (classes_of(y, 4), log_loss) if is_classifier(model) else (y, mean_squared_error)
    ours, theirs = held_out_errors(model, X, y, error)
    assert ours < 1.02 * theirs


def test_as_accurate_on_digits():
    model = Classifier(300, random_state=0)
    ours, theirs = held_out_errors(model, *load_digits(return_X_y=True), log_loss)
    assert ours < 1.03 * theirs


def test_as_accurate_with_one_huge_target():
    X, y = regression_data(6000)
    y[0] *= 1e6
    model = Regressor(30, random_state=0)
    ours, theirs = held_out_errors(model, X, y, lambda y, pred: np.median(np.abs(y - pred)))
    assert ours < 1.05 * theirs


def test_as_accurate_with_one_positive_in_a_thousand():
    X, y = regression_data(60_000)
    model = Classifier(50, class_weight="balanced_subsample", n_jobs=-1, random_state=0)
    y = y > np.quantile(y, 0.999)
    ours, theirs = held_out_errors(model, X, y, lambda y, proba: roc_auc_score(y, proba[:, 1]))
    assert ours > theirs - 0.04
