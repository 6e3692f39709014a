"""Target statistics against the true effects of categories, and sets renumbered for new ones."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
from breakeven.trees.predictor import predict_directly
from breakeven.trees.target_statistics import Targets, covariate_bins, fit_statistics

N_ROWS, N_CATEGORIES = 10_000, 2000


def draw(exponent=0, seed=0):
    """A generator, and each row's category from a Zipf law."""
    rng, chances = np.random.default_rng(seed), np.arange(1.0, N_CATEGORIES + 1) ** -exponent
    return rng, rng.choice(N_CATEGORIES, N_ROWS, p=chances / chances.sum())


def fit(indices, y, *arguments, n_classes=0):
    return fit_statistics(indices, N_CATEGORIES, Targets.of(y[None], n_classes, *arguments))


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


@pytest.mark.parametrize("exponent", [0, 1])
def test_shrinkage_gives_the_posterior_means(exponent):
    rng, indices = draw(exponent)
    y = rng.normal(size=N_CATEGORIES)[indices] + 2 * rng.normal(size=N_ROWS)
    counts = np.bincount(indices, minlength=N_CATEGORIES)
    posterior = np.bincount(indices, y - y.mean(), N_CATEGORIES) / (counts + 2**2)
    assert correlation(fit(indices, y).by_category[:-1, 0], posterior) > 0.995


def test_a_rows_statistic_does_not_hold_its_own_noise():
    rng, indices = draw()
    effects, noise = rng.normal(size=N_CATEGORIES)[indices], rng.normal(size=N_ROWS)
    by_category, by_row = fit(indices, effects + noise)
    assert correlation(by_category[indices, 0], noise) > 0.15
    assert abs(correlation(by_row[:, 0], noise)) < 0.04
    assert correlation(by_row[:, 0], effects) > 0.8


@pytest.mark.parametrize("exponent", [0, 1, 1.5])
def test_noise_has_no_statistics(exponent):
    rng, indices = draw(exponent)
    normal = rng.normal(size=N_ROWS)
    for y in normal, np.exp(3 * normal), np.zeros(N_ROWS):
        assert not fit(indices, y).by_row.size
    assert not fit(indices, normal, rng.exponential(size=N_ROWS) ** 2).by_row.size
    assert not fit(indices, 1 * (normal > 2.5), n_classes=2).by_row.size
    for n_classes in 3, 200:
        assert not fit(
            indices, rng.integers(n_classes, size=N_ROWS), n_classes=n_classes
        ).by_row.size


def test_classes_give_as_many_components_as_they_need():
    rng, indices = draw()
    groups = rng.integers(3, size=N_CATEGORIES)[indices]
    y = 2 * groups + rng.integers(2, size=N_ROWS)
    assert fit(indices, y, n_classes=6).by_row.shape == (N_ROWS, 2)


def test_scales_outliers_and_rows_without_weight_change_little():
    rng, indices = draw()
    y = rng.normal(size=N_CATEGORIES)[indices] + rng.normal(size=N_ROWS)
    weights = rng.integers(3, size=N_ROWS).astype(float)
    expected = fit(indices, y, weights).by_row
    changed = np.where(weights, 1e200 * y, -1e300)
    assert_allclose(fit(indices, changed, 1e-100 * weights).by_row, expected, atol=1e-12)
    y[weights.argmax()] = 1e12
    assert correlation(fit(indices, y, weights).by_row[:, 0], expected[:, 0]) > 0.99


def test_a_strong_covariate_does_not_hide_the_categories():
    rng, indices = draw()
    effects, other = rng.normal(size=N_CATEGORIES)[indices], rng.integers(1000, size=N_ROWS)
    y = effects + other / 50
    assert correlation(fit(indices, y, None, [covariate_bins(other)]).by_row[:, 0], effects) > 0.95


@pytest.mark.parametrize("new", [[0, 1, 2, 2.5, 4, 5, 6, 7, np.nan], [0, 2, 4, 5, 6]])
def test_new_categories_go_the_way_of_a_catch_all(new):
    X = np.tile([0.0, 2, 4, 6, 8, np.nan], 10)[:, None]
    model = be.ExtraTreesRegressor(8, categorical_features=[0], random_state=0, device="cpu")
    trees = model.fit(X, np.arange(60) % 6)._ensemble
    trees = replace(trees, categories={0: np.array([0, 2, 4, 6, np.nan])})
    values = np.append(new, np.nan)[:, None]
    renumbered = trees.with_categories({0: np.array(new, float)})
    assert_array_equal(predict_directly(renumbered, values), predict_directly(trees, values))


@pytest.mark.parametrize("shape", [lambda x: x, lambda x: abs(x) - 0.8], ids=["slope", "curve"])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_column_that_matters_only_in_an_interaction_has_statistics(shape, n_classes):
    rng, indices = draw()
    indices %= 300
    X, slopes = rng.normal(size=(5, N_ROWS)), rng.normal(size=300)
    y = slopes[indices] * shape(X[3]) + X[0] / 2 + rng.normal(size=N_ROWS) / 4
    y = np.digitize(y, [-0.4, 0.4]) if n_classes else y
    covariates = [covariate_bins(x.argsort().argsort()) for x in X]
    by_category = fit(indices, y, None, covariates, n_classes=n_classes).by_category[:300]
    assert max(abs(correlation(component, slopes)) for component in by_category.T) > 0.85


@pytest.mark.parametrize("exponent", [0, 1.5])
def test_noise_has_no_interactions_and_a_plain_effect_next_to_none(exponent):
    rng, indices = draw(exponent)
    X, effects = rng.normal(size=(60, N_ROWS)), rng.normal(size=N_CATEGORIES)[indices]
    X[0] += effects  # A covariate that differs by category is the hard case.
    covariates, noise = [covariate_bins(x.argsort().argsort()) for x in X], rng.normal(size=N_ROWS)
    assert not fit(indices, X[1] + noise, None, covariates).by_row.size
    main, *others = fit(indices, 2 * effects + noise, None, covariates).by_row.var(axis=0)
    assert sum(others) < 0.05 * main


def test_a_forest_learns_a_slope_for_each_of_1000_categories():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(40_000, 3)), rng.integers(1000, size=40_000)]
    y = rng.normal(size=1000)[X[:, 3].astype(int)] * X[:, 0]
    forest = be.RandomForestRegressor(5, categorical_features=[3], random_state=0)
    assert forest.fit(X[:30_000], y[:30_000]).score(X[30_000:], y[30_000:]) > 0.85
