"""The values of our own models on every back end, against their definition."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
from breakeven.shap import background
from breakeven.shap.cpu import backend
from breakeven.shap.quadrature import gauss_legendre, n_points_for
from tests.shap.brute_force import (
    interaction_values,
    interventional_game,
    path_dependent_game,
    shapley_values,
)
from tests.shap.samples import CLASSES, NEW, WEIGHTS, X, Y, assert_close

Regressor, Classifier = be.HistGradientBoostingRegressor, be.HistGradientBoostingClassifier
BOOSTER = {"max_iter": 3, "min_samples_leaf": 4, "categorical_features": [0]}
FOREST = {"n_estimators": 2, "max_leaf_nodes": 60, "categorical_features": [0], "random_state": 0}
MODELS = {
    "regressor": (Regressor(**BOOSTER), Y),
    "stumps": (Regressor(**BOOSTER, max_depth=1), Y),
    "two classes": (Classifier(**BOOSTER, max_depth=5), Y > 0),
    "three classes": (Classifier(**BOOSTER, max_leaf_nodes=9), CLASSES),
    "vector leaves": (Regressor(**BOOSTER, multi_strategy="multi_output_tree"), np.c_[Y, Y**2]),
    "dart": (Regressor(**BOOSTER, boosting_type="dart", drop_rate=0.5, random_state=0), Y),
    "ranker": (be.HistGradientBoostingRanker(**BOOSTER), CLASSES),
    "forest": (be.RandomForestRegressor(**FOREST), 1e6 + Y),
    "forest of two classes": (be.RandomForestClassifier(**FOREST), Y > 0),
    "forest of three classes": (be.ExtraTreesClassifier(**FOREST), CLASSES),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    model, y = MODELS[request.param]
    groups = {"groups": np.arange(len(X)) // 20} if request.param == "ranker" else {}
    return model.set_params(device="cpu").fit(X, y, **groups)


def raw_predictor(model):
    names = "decision_function", "predict_proba", "predict"
    return next(getattr(model, name) for name in names if hasattr(model, name))


def squeeze(values):
    return values if values.shape[-1] > 1 else values[..., 0]


def test_path_dependent_values_and_interactions(model, device):
    trees, is_forest = model._ensemble, hasattr(model, "n_estimators")
    game = path_dependent_game(model, NEW, trees.thresholds if is_forest else trees.n_samples)
    game = {known: worth / trees.n_trees**is_forest for known, worth in game.items()}
    explainer = be.TreeExplainer(model, device=device)
    values = explainer.shap_values(NEW)
    assert_close(values, squeeze(shapley_values(game)), device, 1e-9)
    assert_close(
        explainer.shap_interaction_values(NEW), squeeze(interaction_values(game)), device, 1e-9
    )
    assert_allclose(
        values.sum(axis=1) + explainer.expected_value, raw_predictor(model)(NEW), 0, 2e-6
    )
    assert not values[:, 4].any()


def test_interventional_values(model, device):
    game = interventional_game(raw_predictor(model), NEW, X[:50])
    explainer = be.TreeExplainer(model, X[:50], device=device)
    assert_close(explainer.shap_values(NEW), squeeze(shapley_values(game)), device, 1e-9)
    assert_allclose(explainer.expected_value, raw_predictor(model)(X[:50]).mean(axis=0))


@pytest.mark.parametrize(
    "model", [Regressor(max_iter=3), be.RandomForestRegressor(3, bootstrap=False, max_depth=5)]
)
def test_weights_are_the_cover(model):
    explainer = be.TreeExplainer(model.fit(X, Y, sample_weight=WEIGHTS))
    repeated = X.repeat(WEIGHTS.astype(int), axis=0)
    counted = be.TreeExplainer(model, repeated, feature_perturbation="tree_path_dependent")
    assert_close(explainer.shap_values(NEW), counted.shap_values(NEW), "cpu", 1e-6)
    assert explainer.expected_value == pytest.approx(model.predict(repeated).mean())


@pytest.mark.parametrize("n_columns", [33, 150])
def test_a_path_may_have_any_number_of_columns(n_columns, device):
    """Each column marks one row, so the tree is a chain. A row's leaf is its first column of 1."""
    rows, y = np.eye(n_columns + 1, n_columns), 1.2 ** np.arange(n_columns + 1.0)[::-1]
    model = be.RandomForestRegressor(1, bootstrap=False, device="cpu").fit(rows, y)
    new = np.random.default_rng(0).random((5, n_columns)) < [[0], [0.02], [0.2], [0.7], [1]]
    for data in (None, rows[-4:]):
        explainer = be.TreeExplainer(model, data, device=device)
        values = explainer.shap_values(new)
        assert_close(values, be.TreeExplainer(model, data, device="cpu").shap_values(new), device)
        assert_close(
            values.sum(axis=1), model.predict(new) - explainer.expected_value, device, 1e-7
        )
    assert explainer._shap._trees.max_slots > min(n_columns - 1, 64)


@pytest.mark.parametrize("n_slots", [1, 2, 7, 36, 37, 100, 1000])
def test_the_quadrature_integrates_every_polynomial_that_a_path_can_give(n_slots):
    points, weights = gauss_legendre(n_points_for(n_slots))
    bernstein = scipy.stats.binom.pmf(np.arange(n_slots)[:, None], n_slots - 1, points)
    assert np.abs(bernstein @ weights - 1 / n_slots).sum() < (1e-7 if n_slots > 36 else 1e-13)


def test_a_rare_leaf_of_a_huge_value_does_not_blur_other_rows(device):
    y = np.where(X[:, 2] == X[:, 2].max(), 1e9, Y)
    model = be.RandomForestRegressor(2, max_depth=7, bootstrap=False).fit(
        X, y, np.where(y == 1e9, 1e-9, 1)
    )
    expected = be.TreeExplainer(model, device="cpu").shap_values(NEW)
    assert_close(be.TreeExplainer(model, device=device).shap_values(NEW), expected, device)


@pytest.mark.parametrize("data", [None, X[:300]], ids=["path-dependent", "interventional"])
def test_batches_parts_and_threads_change_nothing(data, device, monkeypatch):
    model, rows = Regressor(max_iter=12, categorical_features=[0]).fit(X, Y), X[:150].astype("f4")
    expected = be.TreeExplainer(model, data, device=device).shap_values(rows)
    monkeypatch.setattr(background, "MAX_PART_PATTERNS", 500)
    monkeypatch.setattr(backend, "MIN_WORK_PER_THREAD", 1)
    explainer = be.TreeExplainer(model, data, device=device)
    for n_threads in (2, 5):  # Two threads divide these rows, and five divide the trees.
        with be.config(n_threads=n_threads):
            assert_close(explainer.shap_values(rows), expected, "cpu")
    monkeypatch.setattr("breakeven.data.memory.BLOCK_BYTES", 4000)
    assert_close(explainer.shap_values(np.asfortranarray(rows)), expected, "cpu")


def test_a_gpu_without_room_in_shared_memory_gives_the_same_bits(card, monkeypatch):
    model = Regressor(max_iter=20, device="cpu").fit(X, Y)
    explainers = [be.TreeExplainer(model, data, device="cuda") for data in (None, X[:20])]
    calls = [explainers[0].shap_interaction_values, *(own.shap_values for own in explainers)]
    expected = [call(X[:130]) for call in calls]
    monkeypatch.setattr("breakeven.shap.cuda.backend._MIN_BLOCKS", 10**6)
    for call, values in zip(calls, expected, strict=True):
        assert_array_equal(call(X[:130]), values)


def test_trees_without_splits_explain_nothing(device):
    model = Regressor(max_iter=2).fit(X, np.full(len(X), 3.0))
    for data in (None, X[:5]):
        explainer = be.TreeExplainer(model, data, device=device)
        assert explainer.expected_value == 3
        assert_array_equal(explainer.shap_values(NEW), np.zeros_like(NEW))


def test_a_model_is_explained_from_whichever_cover_it_has():
    model = Regressor(max_iter=3).fit(X, Y)
    trees, expected = model._ensemble, be.TreeExplainer(model).shap_values(NEW)
    no_hessians = {"thresholds": trees.thresholds * (trees.columns >= 0)}
    no_counts = {"n_samples": 0 * trees.n_samples}
    for lacking in (no_hessians, no_counts):
        model._ensemble = replace(trees, **lacking)
        assert_close(be.TreeExplainer(model).shap_values(NEW), expected, "cpu")

    model._ensemble = replace(trees, **no_hessians, **no_counts)
    with pytest.raises(ValueError, match=r"without the cover.*`data`"):
        be.TreeExplainer(model)
    recounted = be.TreeExplainer(model, X, feature_perturbation="tree_path_dependent")
    assert_close(recounted.shap_values(NEW), expected, "cpu")
