"""Pruning, monotonic constraints, absolute error and wide sparse input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

import breakeven as be
from breakeven.forest import ranks
from tests.boosting.samples import regression_data
from tests.forest.samples import FORESTS, Classifier, Regressor, assert_same_model, predictions
from tests.forest.test_accuracy import ONE_TREE, assert_same_tree, make_targets, uneven_weights

MEDIANS = {"criterion": "absolute_error"}
DIRECTIONS = [1, -1, 0, 1]


@pytest.mark.parametrize(
    ("criterion", "alpha"), [("gini", 0.004), ("entropy", 0.02), ("squared_error", 0.005)]
)
def test_pruning_gives_sklearns_tree(device, criterion, alpha):
    X, y = regression_data(500, 4)
    cls, y = Regressor if criterion == "squared_error" else Classifier, make_targets(criterion, y)
    model = cls(criterion=criterion, min_samples_split=15, device=device, **ONE_TREE)
    n_grown = len(model.fit(X, y, uneven_weights(500))._ensemble.columns)
    assert_same_tree(model.set_params(ccp_alpha=alpha), X, y, uneven_weights(500))
    assert 5 < len(model._ensemble.columns) < 0.8 * n_grown


@pytest.mark.parametrize("options", [{}, {"ccp_alpha": 0.01}, {"min_impurity_decrease": 0.01}])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_absolute_error_gives_sklearns_tree(device, n_outputs, options):
    X, y = regression_data(300, 4)
    model = Regressor(min_samples_split=30, device=device, **MEDIANS, **ONE_TREE, **options)
    expected = assert_same_tree(model, X, make_targets("", y, n_outputs), uneven_weights(300))
    assert_allclose(sorted(model[0].tree_.impurity), sorted(expected[0].tree_.impurity), atol=1e-7)


@pytest.mark.parametrize("y", [[3, 1, 2], [4, 1, 3, 2], [5, 5, 1, 9], [1e300, -1e300, 1e-300, 0]])
def test_a_leaf_has_numpys_median(device, y):
    model = Regressor(device=device, **MEDIANS, **ONE_TREE).fit(np.zeros((len(y), 1)), y)
    assert model.predict([[0]]) == np.median(y)


def test_absolute_error_ignores_wild_targets():
    X, y = regression_data(1000, 4)
    wild, errors = y + 1e3 * (np.arange(1000) % 30 == 0), []
    for options in (MEDIANS, {}):
        model = Regressor(10, min_samples_leaf=10, random_state=0, **options).fit(X, wild)
        errors.append(abs(model.predict(X) - y).mean())
    assert errors[0] < y.std() < errors[1] / 10


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_constraints_give_sklearns_tree(device, criterion):
    X, y = regression_data(500, 4)
    cls = Classifier if criterion in ("gini", "entropy") else Regressor
    y = y > np.median(y) if cls is Classifier else make_targets(criterion, y)
    options = {"criterion": criterion, "monotonic_cst": DIRECTIONS, "min_samples_split": 40}
    assert_same_tree(cls(device=device, **options, **ONE_TREE), X, y, uneven_weights(500))


@pytest.mark.parametrize("model", [*(cls() for cls in FORESTS), Regressor(**MEDIANS)], ids=repr)
def test_predictions_are_monotonic_beside_gaps_and_categories(model):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(800, 3)), rng.integers(5, size=800)]
    y = np.sin(3 * X[:, :3]).sum(axis=1) + X[:, 0] - X[:, 1] + X[:, 3] % 2
    X[rng.random(X.shape) < 0.05] = np.nan
    options = {"monotonic_cst": [1, -1, 0, 0], "categorical_features": [3], "random_state": 0}
    model.set_params(n_estimators=5, **options).fit(X, y > 0.5 if is_classifier(model) else y)
    for column, direction in enumerate([1, -1, 0]):
        rows = np.repeat(X[:50], 100, axis=0)
        rows[:, column] = np.tile(np.linspace(-3, 3, 100), 50)
        steps = np.diff(predictions(model, rows).reshape(50, 100, -1)[..., -1])
        assert [(steps > 0).any(), (steps < 0).any()] == [direction >= 0, direction <= 0]


def test_constraints_that_have_no_meaning_are_refused():
    X, y = regression_data(50, 4)
    with pytest.raises(ValueError, match="multiclass classification"):
        Classifier(monotonic_cst=DIRECTIONS).fit(X, np.arange(50) % 3)
    with pytest.raises(ValueError, match="multiple outputs"):
        Regressor(monotonic_cst=DIRECTIONS).fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="Categorical features cannot"):
        Regressor(monotonic_cst=[1]).fit(pd.DataFrame({"city": ["a", "b"] * 25}), y)


@pytest.mark.parametrize(
    "model",
    [
        Regressor(max_depth=3, monotonic_cst=DIRECTIONS, **MEDIANS),
        Regressor(max_samples=300, ccp_alpha=0.002, categorical_features=[2], **MEDIANS),
        be.ExtraTreesRegressor(max_leaf_nodes=12, monotonic_cst=DIRECTIONS, **MEDIANS),
        Classifier(ccp_alpha=0.001, max_leaf_nodes=30, monotonic_cst=DIRECTIONS),
        Classifier(ccp_alpha=1, monotonic_cst=DIRECTIONS),
    ],
    ids=repr,
)
def test_the_gpu_grows_the_cpus_trees(card, model):
    X, y = regression_data(3500, 4)
    X[:, 2], X[::9, 1] = X[:, 2].argsort().argsort() // 300, np.nan
    model.set_params(n_estimators=2, random_state=0)
    y = y > np.median(y) if is_classifier(model) else y.round(1)
    assert_same_model(*(clone(model).set_params(device=d).fit(X, y) for d in ("cpu", "cuda")))


def wide_sparse(n_rows, n_columns):
    """Rows of under ten cells, in which a few columns are common. Some cells are NaN or 0."""
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(n_rows, size=4 * n_rows), n_columns ** rng.random(4 * n_rows) - 1
    values = rng.choice([-2, -1, 0, 1, 2.5, np.nan], len(rows))
    X = scipy.sparse.csr_array((values, (rows, columns.astype(int))), (n_rows, n_columns))
    return X, np.nan_to_num(X[:, :5].toarray()).sum(axis=1) + rng.normal(size=n_rows)


@pytest.mark.parametrize(
    "model", [Classifier(), be.ExtraTreesRegressor(), Regressor(**MEDIANS)], ids=repr
)
def test_wide_sparse_input_gives_the_trees_of_its_dense_form(device, model):
    X, y = wide_sparse(200, 600)
    assert X.nnz < ranks.MAX_SPARSE_DENSITY * 200 * 600
    model.set_params(n_estimators=2, max_features=20, max_depth=8, random_state=0)
    y = y > 0 if is_classifier(model) else y
    dense = clone(model).set_params(device="cpu").fit(X.toarray(), y)
    assert_same_model(clone(model).set_params(device=device).fit(X, y), dense)


def test_wide_sparse_input_is_not_made_dense():
    X, y = wide_sparse(20_000, 20_000)
    model = Classifier(2, max_depth=6, device="cpu").fit(X[:99], y[:99] > 0)
    tracemalloc.start()
    model.fit(X, y > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 20_000**2


def test_wide_sparse_input_may_be_empty_but_not_infinite(device):
    X, y = wide_sparse(200, 600)
    model = Regressor(device=device, **ONE_TREE)
    assert_allclose(model.fit(scipy.sparse.csr_array(X.shape), y).predict(X), y.mean())
    X = X + scipy.sparse.csr_array(([np.inf], ([77], [599])), X.shape)
    with pytest.raises(ValueError, match="infinity, first in row 77 of column 599"):
        model.fit(X, y)
