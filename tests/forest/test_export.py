"""Forests and their trees, converted to scikit-learn's classes."""

import pickle

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier, plot_tree

import breakeven as be
from tests.forest.samples import FORESTS, Classifier, Regressor, make_data, predictions
from tests.frames import frame

IMPURITIES = {
    "gini": lambda y, w, mean: 1 - (mean**2).sum(),
    "entropy": lambda y, w, mean: -xlogy(mean, mean).sum() / np.log(2),
    "squared_error": lambda y, w, mean: np.average((y - mean) ** 2, 0, w).mean(),
    "poisson": lambda y, w, mean: np.average(xlogy(y, y / mean), 0, w).mean(),
}


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("criterion", IMPURITIES)
def test_each_node_has_the_statistics_of_its_rows(criterion, bootstrap, device):
    cls = Classifier if criterion in ("gini", "entropy") else Regressor
    X, y = make_data(cls, 400)
    X[X[:, 1] > 1, 0], y[X[:, 1] > 1] = 9, y.max()  # a large pure leaf
    y = y if cls is Classifier else np.c_[np.exp(y) * (y > -1), y.max() - y + 1]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"criterion": criterion, "bootstrap": bootstrap, "max_depth": 5, "max_features": None}
    model = cls(2, **options, random_state=0, device=device).fit(X, y, weights)
    table = y if cls is Regressor else y[:, None] == model.classes_
    for tree, drawn in zip(model.estimators_, model.estimators_samples_, strict=True):
        w = np.bincount(drawn, minlength=len(y)) if bootstrap else weights
        for node, in_node in enumerate(tree.decision_path(X).toarray().T * w > 0):
            mean = np.average(table[in_node], 0, w[in_node])
            impurity = IMPURITIES[criterion](table[in_node], w[in_node], mean + 1e-300)
            assert tree.tree_.n_node_samples[node] == in_node.sum()
            assert_allclose(tree.tree_.weighted_n_node_samples[node], w[in_node].sum(), 1e-8)
            assert_allclose(tree.tree_.value[node].ravel(), mean, 1e-6, 1e-7)
            assert_allclose(tree.tree_.impurity[node], impurity, 1e-6, 1e-7)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("cls", FORESTS)
def test_scikit_learn_gets_the_same_forest(cls, n_outputs):
    X, y = make_data(cls)
    X[::5, 0] = np.nan
    y = np.c_[y, y == y[0]] if n_outputs > 1 else y
    model = cls(5, min_samples_leaf=2, random_state=0).fit(X, y)
    theirs = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert type(theirs).__module__.startswith("sklearn.")
    assert (type(theirs).__name__, theirs.min_samples_leaf) == (cls.__name__, 2)
    assert_allclose(predictions(theirs, X), predictions(model, X), rtol=1e-13)
    assert_array_equal(theirs.apply(X), model.apply(X))
    assert_allclose(theirs.feature_importances_, model.feature_importances_, rtol=1e-9)
    assert [tree.get_depth() for tree in model[1:3]] == [tree.get_depth() for tree in theirs[1:3]]
    if is_classifier(model):
        assert_array_equal(theirs.predict(X), model.predict(X))
    assert theirs.fit(X, y).predict(X).shape == y.shape


def test_plot_tree_draws_a_tree():
    X, y = make_data(Classifier)
    model = Classifier(3, max_depth=2, bootstrap=False).fit(X, y)
    axes = FigureCanvasAgg(Figure()).figure.subplots()
    boxes = [box.get_text() for box in plot_tree(model.estimators_[-1], ax=axes)]
    assert "samples = 200" in boxes[0]
    assert f"value = {np.unique(y, return_counts=True)[1].tolist()}" in boxes[0].replace(".0", "")
    assert len(model) == len(list(model)) == 3


def test_a_new_fit_does_not_change_earlier_estimators():
    X, y = make_data(Regressor)
    model = Regressor(2, max_depth=1).fit(X, y)
    trees = model.estimators_
    model.set_params(max_depth=3).fit(X, y)
    assert (trees[0].get_depth(), model.estimators_[0].get_depth()) == (1, 3)
    assert not hasattr(Regressor(), "estimators_")


def test_splits_on_categories_are_refused():
    model = be.RandomForestRegressor(2).fit(*frame())
    for export in (model.to_sklearn, lambda: model.estimators_[0]):
        with pytest.raises(ValueError, match="categories of column"):
            export()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_decimal_on_a_threshold_keeps_its_side(dtype):
    X = (np.random.default_rng(0).integers(-900, 900, (900, 3)) / [10, 100, 1000]).astype(dtype)
    model = Regressor(5, random_state=0).fit(X[:300], np.sin(X[:300]).sum(axis=1))
    assert_array_equal(model.to_sklearn().apply(X), model.apply(X))


@pytest.mark.parametrize("cls", [be.RandomForestClassifier, be.ExtraTreesRegressor])
def test_a_tree_that_is_refitted_on_its_sample_stays_the_same(cls):
    X, y = make_classification(200, 8, n_informative=5, n_classes=3, random_state=0)
    model = cls(4, max_features=0.5, bootstrap=True, random_state=0).fit(X, y + 5)
    tree, rows = model.estimators_[3], model.estimators_samples_[3]
    again = clone(tree).fit(X[rows], y[rows] + 5)
    assert_array_equal(again.tree_.feature, tree.tree_.feature)
    assert_allclose(again.tree_.value, tree.tree_.value)
    assert_allclose(again.predict(X[rows]), y[rows] + 5)
    other = clone(tree).set_params(random_state=1).fit(X[rows], y[rows] + 5)
    assert other.tree_.feature.tolist() != tree.tree_.feature.tolist()


def test_pickled_and_exported_trees_have_the_classes_of_scikit_learn():
    X, y = make_classification(random_state=0)
    model = be.RandomForestClassifier(2).fit(X, y)
    stored = pickle.dumps(model.estimators_[1])
    assert b"breakeven" not in stored
    for tree in pickle.loads(stored), model.to_sklearn().estimators_[1]:
        assert type(tree) is DecisionTreeClassifier
        assert_array_equal(tree.predict(X), model.estimators_[1].predict(X))
