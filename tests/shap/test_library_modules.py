"""`pred_contrib` and its kin in our modules, against LightGBM and XGBoost on the same trees."""

import lightgbm
import numpy as np
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose

import breakeven.lightgbm as lgb
import breakeven.xgboost as xgb
from tests.xgboost.samples import BINARY, CLASSES, X_VAL, X, Y, predict


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(
    ("params", "y"),
    [
        ({"num_leaves": 200, "min_data": 2}, Y),
        ({"objective": "multiclass", "num_class": 3}, CLASSES),
        ({"objective": "binary", "boosting": "dart"}, BINARY),
        ({"boosting": "rf", "bagging": 0.5, "bagging_freq": 1}, Y),
        ({"min_data": 5000}, Y),
    ],
)
def test_values_equal_lightgbms(params, y, form):
    ours = lgb.train(params, lgb.Dataset(X + 4, y, categorical_feature=[0, 1]), 6)
    theirs, rows = lightgbm.Booster(model_str=ours.model_to_string()), X_VAL.astype(float) + 4
    rows[:20, 0] = 30  # This category is unknown.
    values, expected = (b.predict(form(rows), pred_contrib=True) for b in (ours, theirs))
    assert type(values) is type(expected)
    if form is not np.asarray:
        values, expected = (
            np.hstack([part.toarray() for part in (own if isinstance(own, list) else [own])])
            for own in (values, expected)
        )
    assert_allclose(values, expected, 0, 1e-12)


@pytest.mark.parametrize("option", ["pred_contribs", "pred_interactions"])
@pytest.mark.parametrize(
    ("params", "y"),
    [
        ({"max_depth": 9}, Y),
        ({"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}, CLASSES),
        ({"objective": "binary:logistic", "booster": "dart", "rate_drop": 0.5}, BINARY),
    ],
)
def test_values_and_interactions_equal_xgboosts(params, y, option):
    ours = xgb.train(params, xgb.DMatrix(X, y), 4)
    theirs = xgboost.Booster(model_file=ours.save_raw())
    margin = np.ones((len(X_VAL), params.get("num_class", 1)))
    for more in ({}, {"base_margin": margin}, {"iteration_range": (0, 2)}):
        values, expected = (predict(b, X_VAL, **more, **{option: True}) for b in (ours, theirs))
        assert_allclose(values, expected, 0, 3e-6)


def test_values_of_vector_leaves_add_up_to_the_predictions():
    model = xgb.XGBRegressor(n_estimators=3, multi_strategy="multi_output_tree")
    values, bias = xgb.interpret.shap_values(model.fit(X, np.c_[Y, BINARY]), X_VAL)
    assert_allclose(values.sum(axis=2) + bias, model.predict(X_VAL), 0, 1e-6)
