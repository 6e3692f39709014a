"""A model exported as LightGBM's text predicts the same in LightGBM."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import breakeven as be
from tests.boosting.samples import Classifier, Regressor
from tests.frames import around, frame, labels, matrix

X, Y = frame()
NEW = frame(300, seed=1)[0]
NEW["city"] = NEW["city"].cat.rename_categories({"Lima": "Quito"})
CASES = [
    (Regressor(), Y),
    (Regressor("gamma"), np.exp(Y / 3)),
    (Regressor(min_samples_leaf=1000), Y),
    (Classifier(), labels(Y, 2)),
    (Classifier(), labels(Y, 3)),
]


@pytest.mark.parametrize(("model", "y"), CASES)
def test_lightgbm_loads_the_text_and_predicts_alike(model, y, tmp_path):
    model.set_params(max_iter=8).fit(X, y).to_lightgbm(tmp_path / "model.txt")
    loaded = lightgbm.Booster(model_file=tmp_path / "model.txt")
    ours = model.predict_proba(NEW) if is_classifier(model) else model.predict(NEW)
    assert_allclose(loaded.predict(NEW), ours[:, 1] if ours.shape[1:] == (2,) else ours, 1e-12)
    gains = loaded.feature_importance("gain")
    assert_allclose(gains / (gains.sum() or 1), model.feature_importances_, rtol=1e-6)
    back = be.import_model(tmp_path / "model.txt")
    assert_allclose(getattr(back, "predict_proba", back.predict)(NEW), ours, 1e-12)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(("model", "y"), [CASES[0], CASES[3], CASES[4]])
def test_shap_explains_the_exported_model(model, y):
    import shap

    model.set_params(max_iter=8).fit(X, y)
    explainer = shap.TreeExplainer(lightgbm.Booster(model_str=model.to_lightgbm()))
    values, raw = explainer.shap_values(NEW), getattr(model, "decision_function", model.predict)
    assert_allclose(values.sum(axis=1) + explainer.expected_value, raw(NEW), atol=1e-12)
    assert_allclose(explainer.expected_value, raw(X).mean(axis=0), atol=1e-12)


def test_codes_thresholds_and_infinity_go_the_same_way():
    rows, y = matrix()
    rows[:, 3] *= 25
    model = Regressor(max_iter=8, categorical_features=[1, 3]).fit(rows, y)
    trees = model._ensemble
    is_numeric = np.isin(trees.columns, [0, 2, 4]) & (abs(trees.thresholds) > 1e-30)
    probes = around(rows, trees.columns[is_numeric], trees.thresholds[is_numeric])
    probes[::11, 4], probes[::13, 0], probes[::17, 3] = np.inf, -np.inf, 7
    loaded = lightgbm.Booster(model_str=model.to_lightgbm())
    assert_allclose(loaded.predict(probes), model.predict(probes), rtol=1e-12)


def test_special_characters_in_names_and_labels_survive():
    names = ["a\nTree=0", 'b "c", [d]', "größe=1"]
    texts = pd.Categorical(np.array(["x\ny", 'a "b"', "é]"])[labels(Y, 3)])
    rows = pd.DataFrame(dict(zip(names, [texts, pd.Categorical(Y > 3), X["steps"]], strict=True)))
    model = Regressor(max_iter=8).fit(rows, Y)
    loaded = lightgbm.Booster(model_str=model.to_lightgbm())
    assert loaded.dump_model()["feature_names"] == ["a_Tree=0", "b__c____d_", "größe=1"]
    assert_allclose(loaded.predict(rows), model.predict(rows), rtol=1e-12)


@pytest.mark.parametrize("values", [pd.to_datetime(labels(Y, 3), unit="D"), pd.cut(Y, 3)])
def test_times_and_intervals_as_categories_are_refused(values):
    with pytest.raises(ValueError, match="column 0"):
        Regressor(max_iter=2).fit(pd.DataFrame({"a": pd.Categorical(values)}), Y).to_lightgbm()


def test_lightgbm_refuses_a_categorical_column_that_was_fitted_as_numbers():
    model = Regressor(max_iter=2, categorical_features=None).fit(X[["grade"]], Y)
    with pytest.raises(ValueError, match="do not match"):
        lightgbm.Booster(model_str=model.to_lightgbm()).predict(X[["grade"]])
