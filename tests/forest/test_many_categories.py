"""Columns with many categories, and with more than a kernel's bitset holds."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

import breakeven as be
from breakeven.execution.fold_cache import FoldCache
from breakeven.forest import ranks
from tests.boosting.samples import classes_of
from tests.forest.samples import (
    FORESTS,
    Classifier,
    Regressor,
    assert_same_model,
    predictions,
    sklearn_counterpart,
)

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


def make_data(cls, n_rows=3000, n_categories=600, seed=0):
    """An unused column, one of categories with some missing, and a number."""
    rng = np.random.default_rng(seed)
    codes, x = rng.integers(n_categories, size=n_rows), rng.normal(size=n_rows)
    y = np.random.default_rng(1).normal(size=n_categories)[codes] + x / 2
    y += rng.normal(size=n_rows) / 2
    X = np.c_[np.zeros(n_rows), np.where(rng.random(n_rows) < 0.02, np.nan, 3 * codes), x]
    return X, classes_of(y, 3) if is_classifier(cls()) else y


def forest(cls, n_trees=3, **parameters):
    defaults = {"categorical_features": [1], "random_state": 0, "device": "cpu"}
    return cls(n_trees, **defaults | parameters)


@pytest.mark.parametrize("cls", FORESTS)
def test_accuracy_matches_target_encoding_and_out_of_bag_scores_are_honest(cls):
    (X, y), test = make_data(cls), make_data(cls, seed=2)
    model = forest(cls, 40, bootstrap=True, oob_score=True).fit(X, y)
    encoder = make_column_transformer((TargetEncoder(), [1]), remainder="passthrough")
    oracle = make_pipeline(encoder, sklearn_counterpart(model).set_params(oob_score=False))
    np.random.seed(0)  # The encoder shuffles its folds with it.
    assert model.score(*test) > oracle.fit(X, y).score(*test) - 0.03
    assert abs(model.oob_score_ - model.score(*test)) < 0.04


def test_many_classes_keep_their_categories_even_with_few_ranks(monkeypatch):
    monkeypatch.setattr(ranks, "_MAX_TOTAL_RANKS", 256)
    rng = np.random.default_rng(0)
    X = np.c_[np.zeros(6000), rng.integers(500, size=6000)]
    y = rng.integers(8, size=500)[X[:, 1].astype(int)]
    assert forest(Classifier, 10).fit(X[:5000], y[:5000]).score(X[5000:], y[5000:]) > 0.97


@pytest.mark.parametrize("cls", FORESTS)
def test_a_column_of_noise_is_never_split(cls):
    X, y = make_data(cls)
    X[:, 1] = np.random.default_rng(0).zipf(1.2, len(X))
    assert forest(cls).fit(X, y).feature_importances_[1] == 0


def test_unknown_categories_get_the_mean_unless_missing_values_differ():
    X, y = make_data(Regressor)
    is_missing, new = np.isnan(X[:, 1]), [[0, 1, 0], [0, np.nan, 0]]
    model = forest(Regressor, 20, min_samples_leaf=20)
    assert_allclose(model.fit(X[~is_missing], y[~is_missing]).predict(new), y.mean(), atol=0.4)
    assert (model.fit(X, y + 10 * is_missing).predict(new) > 5).all()


@pytest.mark.parametrize("cls", [Classifier, be.ExtraTreesRegressor])
def test_devices_threads_and_inputs_agree(device, cls, as_parquet):
    X, y = make_data(cls, 900, 300)
    y, weights = np.c_[y, y > 0] if cls is not Classifier else y, np.arange(len(y)) % 4
    model = forest(cls, 2, max_depth=4, bootstrap=True, oob_score=True)
    expected = clone(model).set_params(n_jobs=1).fit(X, y, weights)
    assert expected.feature_importances_[1] > 0.1
    forms = [X, scipy.sparse.csr_array(X), as_parquet(X)]
    for form in forms + ([] if device == "cpu" else [be.to_device(X, device)]):
        with be.config(n_threads=3):
            model.set_params(device=device).fit(form, y, weights)
        assert_same_model(model, expected)
        assert model.oob_score_ == expected.oob_score_
    assert_array_equal(X, make_data(cls, 900, 300)[0])


def test_a_warm_start_keeps_its_trees_and_their_shared_sets():
    X, y = make_data(Regressor)
    model = forest(Regressor, 2, warm_start=True).fit(X, y)
    expected = forest(Regressor, 4, oob_score=True).fit(X, y)
    assert_array_equal(model.set_params(n_estimators=4).fit(X, y).apply(X), expected.apply(X))
    with pytest.warns(UserWarning, match="does not fit new trees"):
        model.set_params(oob_score=True).fit(X, y)
    assert_array_equal(model.oob_prediction_, expected.oob_prediction_)

    both = np.vstack([X, X + np.array([0, 1, 0])])
    model.set_params(n_estimators=5).fit(both, np.tile(y, 2))
    assert_array_equal(model.apply(both)[:, :4], expected.apply(both))
    set_starts = model._ensemble.select_trees(range(4)).set_starts
    assert len(np.unique(set_starts)) < np.count_nonzero(set_starts >= 0) / 2


def test_ranks_are_shared_only_between_fits_of_the_same_targets_and_weights():
    X, y = make_data(Regressor)
    cases = [(y, None), (-y, None), (y, 1 + np.arange(len(y)) % 2 / 2)]
    expected = [forest(Regressor).fit(X, *case) for case in cases]
    with FoldCache(X).activate():
        for case, model in zip(cases, expected, strict=True):
            assert_same_model(forest(Regressor).fit(X, *case), model)
    search = be.GridSearchCV(forest(Regressor), {"random_state": [0, 1]}, cv=KFold(2)).fit(X, y)
    scores = cross_val_score(forest(Regressor, random_state=1), X, y, cv=KFold(2))
    assert_allclose(search.cv_results_["mean_test_score"][1], scores.mean())


def test_text_is_saved_and_loaded(tmp_path):
    X, y = make_data(Classifier)
    frame = pd.DataFrame({"x": X[:, 2], "town": [f"town {code}" for code in X[:, 1]]})
    be.save(model := forest(Classifier).fit(frame, y), tmp_path / "model.be")
    assert model.feature_importances_[1] > 0.3
    assert_array_equal(
        predictions(be.load(tmp_path / "model.be"), frame), predictions(model, frame)
    )


def test_treelite_predicts_the_same():
    gtil = pytest.importorskip("treelite.gtil")
    model = forest(Regressor).fit(*make_data(Regressor))
    X, _ = make_data(Regressor, 500, 700, seed=2)
    assert_allclose(gtil.predict(model.to_treelite(), X).ravel(), model.predict(X), atol=1e-12)


@pytest.mark.parametrize("cls", [Classifier, Regressor])
@pytest.mark.parametrize("n_categories", [30, 255])
def test_a_noise_column_that_fits_a_bitset_costs_little(cls, n_categories):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=12_000), rng.integers(n_categories, size=12_000)]
    X = np.c_[X, rng.normal(size=(12_000, 6))]
    y = np.sin(2 * X[:, 2:]).sum(axis=1) + rng.normal(size=len(X)) / 2
    y = y > 0 if cls is Classifier else y

    def error(categorical):
        model = forest(cls, 30, categorical_features=categorical).fit(X[:4000], y[:4000])
        found = (
            model.predict_proba(X[4000:])[:, 1] if cls is Classifier else model.predict(X[4000:])
        )
        return np.mean((found - y[4000:]) ** 2)

    assert error([1]) < 1.02 * error(None)


@pytest.mark.parametrize("cls", [Classifier, Regressor])
def test_shrunk_gains_choose_alike_on_a_gpu_and_are_stored_whole(card, cls):
    X, y = make_data(cls, 1500, 255)
    X[:, 0] = np.arange(len(X)) % 20
    options = {"categorical_features": [0, 1], "bootstrap": False, "max_features": None}
    model = forest(cls, 1, **options).fit(X, y)
    assert_same_model(forest(cls, 1, **options, device="cuda").fit(X, y), model)
    # A full tree's gains add up to the impurity of its root, whichever splits it has.
    numeric = forest(cls, 1, **options | {"categorical_features": None}).fit(X, y)
    assert_allclose(model._ensemble.gains.sum(), numeric._ensemble.gains.sum(), rtol=1e-6)
