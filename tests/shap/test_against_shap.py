"""Other libraries' models, against the shap package: the same values, shapes and base values."""

import pickle
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from numpy.testing import assert_allclose
from sklearn import ensemble

import breakeven as be
import breakeven.lightgbm as lgb
import breakeven.xgboost as xgb
from tests.shap.samples import CLASSES, NEW, WEIGHTS, X, Y, assert_close

pytestmark = pytest.mark.filterwarnings("ignore:LightGBM binary classifier")
# shap compares in float32, and scikit-learn's classic booster takes no NaN.
ROWS, NEW_ROWS = (np.nan_to_num(rows).astype(np.float32) for rows in (X, NEW))
SMALL = {"n_estimators": 4, "random_state": 0}
MODELS = {
    "LightGBM": (lightgbm.LGBMRegressor(**SMALL, verbose=-1), Y),
    "LightGBM, two classes": (lightgbm.LGBMClassifier(**SMALL, verbose=-1), Y > 0),
    "LightGBM, three classes": (lightgbm.LGBMClassifier(**SMALL, verbose=-1), CLASSES),
    "XGBoost, two classes": (xgboost.XGBClassifier(**SMALL), Y > 0),
    "XGBoost, three classes": (xgboost.XGBClassifier(**SMALL), CLASSES),
    "forest": (ensemble.RandomForestRegressor(**SMALL), Y),
    "forest, two targets": (ensemble.ExtraTreesRegressor(**SMALL, max_depth=6), np.c_[Y, Y**2]),
    "forest, two classes": (ensemble.RandomForestClassifier(**SMALL), Y > 0),
    "forest, three classes": (ensemble.ExtraTreesClassifier(**SMALL, max_depth=7), CLASSES),
    "classic booster": (ensemble.GradientBoostingClassifier(**SMALL), Y > 0),
    "histogram booster": (ensemble.HistGradientBoostingClassifier(max_iter=4), Y > 0),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    model, y = MODELS[request.param]
    return model.fit(ROWS, y, sample_weight=WEIGHTS)


def test_path_dependent_values_and_interactions(model, device):
    ours, theirs = be.TreeExplainer(model, device=device), shap.TreeExplainer(model)
    for method in ("shap_values", "shap_interaction_values"):
        values, expected = (getattr(own, method)(NEW_ROWS) for own in (ours, theirs))
        assert_close(values, expected, device, 2e-6)
    assert_allclose(ours.expected_value, theirs.expected_value, 0, 1e-6)


def test_interventional_values(model, device):
    ours, theirs = (
        be.TreeExplainer(model, ROWS[:60], device=device),
        shap.TreeExplainer(model, ROWS[:60]),
    )
    assert_close(ours.shap_values(NEW_ROWS), theirs.shap_values(NEW_ROWS), device, 2e-6)
    # shap gives all of XGBoost's classes the base score of the first.
    assert_allclose(*(np.ravel(own.expected_value)[0] for own in (ours, theirs)), 0, 1e-6)


@pytest.mark.parametrize("name", ["LightGBM, two classes", "XGBoost, two classes"])
def test_probabilities(name, device):
    model = MODELS[name][0].fit(ROWS, Y > 0)
    arguments = model, ROWS[:9], "probability"
    ours, theirs = be.TreeExplainer(*arguments, device=device), shap.TreeExplainer(*arguments)
    values = ours.shap_values(rows := np.r_[NEW_ROWS, ROWS[:2]])
    assert_close(values, theirs.shap_values(rows), device, 5e-6)
    assert_allclose(
        values.sum(axis=1) + ours.expected_value, model.predict_proba(rows)[:, 1], 0, 1e-6
    )


@pytest.mark.parametrize("library", [lightgbm, lgb, xgboost, xgb], ids=lambda own: own.__name__)
def test_frames_with_categories_and_gaps(library, device, tmp_path):
    frame = pd.DataFrame(X, columns=["kind", "net size", "c", "d", "e"])
    frame["kind"] = pd.Categorical([f"k{value}" for value in X[:, 0]])
    if library in (lightgbm, lgb):
        model = library.LGBMRegressor(**SMALL, verbose=-1).fit(frame, Y)
        booster, rows = model.booster_, frame[:40]
        expected = lightgbm.Booster(model_str=booster.model_to_string()).predict(
            rows, pred_contrib=True
        )
    else:
        model = library.XGBRegressor(**SMALL, enable_categorical=True).fit(frame, Y)
        booster, rows = model.get_booster(), frame[:40]
        matrix = xgboost.DMatrix(rows, enable_categorical=True)
        expected = xgboost.Booster(model_file=booster.save_raw()).predict(
            matrix, pred_contribs=True
        )
    booster.save_model(path := tmp_path / "model.json")
    for form in (model, booster, path):
        explainer = pickle.loads(pickle.dumps(be.TreeExplainer(form, device=device)))
        assert_close(explainer.shap_values(rows), expected[:, :-1], device, 2e-6)
        assert explainer.expected_value == pytest.approx(expected[0, -1], abs=1e-6)


@pytest.mark.parametrize("library", [xgboost, xgb], ids=lambda own: own.__name__)
def test_a_dmatrix_is_explained(library):
    booster = library.train({}, library.DMatrix(X, Y, feature_names=list("abcde")), 3)
    matrix = library.DMatrix(NEW, feature_names=list("abcde"))
    explanation = be.TreeExplainer(booster)(matrix)
    assert_close(
        explanation.values, booster.predict(matrix, pred_contribs=True)[:, :-1], "cpu", 2e-6
    )
    assert_allclose(explanation.data, NEW, 1e-6)
    assert explanation.feature_names == list("abcde")


def test_our_booster_has_the_values_of_its_export(device):
    model = be.HistGradientBoostingClassifier(max_iter=5, max_leaf_nodes=90, min_samples_leaf=2)
    exported = lightgbm.Booster(model_str=model.fit(X, Y > 0).to_lightgbm())
    values = be.TreeExplainer(model, device=device).shap_values(NEW)
    assert_close(values, exported.predict(NEW, pred_contrib=True)[:, :-1], device)


@pytest.mark.parametrize("labels", [[5, 3, 1, 4], list("dbca")], ids=["numbers", "text"])
def test_a_dmatrixs_categories_are_matched_by_label(labels):
    codes = np.arange(len(X)) % 4
    frame = pd.DataFrame({"kind": pd.Categorical.from_codes(codes, labels), "x": X[:, 1]})
    matrices = [
        own.DMatrix(frame, codes % 3 + Y, enable_categorical=True) for own in (xgboost, xgb)
    ]
    theirs = xgboost.train({}, matrices[0], 3)
    expected = theirs.predict(matrices[0], pred_contribs=True)[:, :-1]
    for booster, matrix in product((theirs, xgb.Booster(model_file=theirs.save_raw())), matrices):
        explanation = be.TreeExplainer(booster)(matrix)
        assert_close(explanation.values, expected, "cpu", 2e-6)
        assert explanation.data[:4, 0].tolist() == labels
    only_codes = xgboost.DMatrix(
        np.c_[codes, Y], feature_names=["kind", "x"], feature_types=["c", "q"]
    )
    with pytest.raises(ValueError, match="only codes"):
        be.TreeExplainer(theirs).shap_values(only_codes)
