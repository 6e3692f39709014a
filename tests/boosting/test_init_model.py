"""Going on from another model: ours, a forest, or one that was imported."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import breakeven as be
import breakeven.lightgbm as lgb
from tests.boosting.samples import Classifier, Regressor, classes_of, with_categories

X, Y = with_categories(12, 1000)
FRAME = (
    pd.DataFrame(X, columns=list("abcd"))
    .astype({"d": int})
    .astype({"d": str})
    .astype({"d": "category"})
)
CLASSES, FEW = classes_of(Y, 3), {"n_estimators": 3, "max_depth": 3}
OLD = X[:, 3] < 9  # The first model does not see the other categories.
STARTS = {
    "ours": lambda: Regressor(max_iter=3).fit(FRAME[OLD], Y[OLD]),
    "vector leaves": lambda: Classifier(max_iter=2, multi_strategy="multi_output_tree").fit(
        X, CLASSES
    ),
    "a forest": lambda: be.RandomForestRegressor(**FEW, random_state=0).fit(X, Y),
    "our LightGBM": lambda: lgb.LGBMRegressor(**FEW, verbose=-1).fit(X, Y),
    "labels": lambda: be.import_model(
        lightgbm.LGBMRegressor(**FEW, verbose=-1).fit(FRAME[OLD], Y[OLD])
    ),
    "codes": lambda: be.import_model(
        lightgbm.LGBMRegressor(**FEW, verbose=-1).fit(X[OLD], Y[OLD], categorical_feature=[3])
    ),
    "XGBoost": lambda: be.import_model(
        xgboost.XGBClassifier(**FEW, num_parallel_tree=2, subsample=0.7).fit(X, CLASSES)
    ),
}


@pytest.mark.parametrize("name", STARTS)
def test_it_equals_a_fit_with_that_models_predictions_as_offset(device, name, tmp_path):
    start = STARTS[name]()
    rows = FRAME if name in ("ours", "labels") else X
    cls, y, method = (
        (Classifier, CLASSES, "decision_function")
        if hasattr(start, "classes_")
        else (Regressor, Y, "predict")
    )
    model = cls(max_iter=2, max_leaf_nodes=6, device=device).fit(rows, y, init_model=start)
    raw, own = getattr(model, method)(rows), np.array(model._ensemble.baseline)

    # A model of zeros keeps the fit with the offset from finding a baseline of its own.
    categorical = model.is_categorical_ if rows is X else "from_dtype"
    zeros = cls(max_iter=1, learning_rate=1e-300, categorical_features=categorical)
    zeros.fit(rows, y, offset=(offset := getattr(start, method)(rows)))
    zeros._ensemble.baseline[:] = 0 * own
    expected = clone(model).fit(rows, y, offset=offset, init_model=zeros)
    assert_allclose(raw, getattr(expected, method)(rows, offset=offset), atol=1e-5)

    stages = list(getattr(model, f"staged_{method}")(rows))
    assert model.n_iter_ == len(stages) == 2
    assert_allclose(stages[-1], raw, atol=1e-12)
    exported = lightgbm.Booster(model_str=model.to_lightgbm())
    assert_allclose(exported.predict(rows, raw_score=True), raw, atol=1e-12)
    be.save(model, tmp_path / "model.be")
    assert_array_equal(getattr(be.load(tmp_path / "model.be"), method)(rows), raw)


def test_a_warm_start_goes_on_after_an_init_model():
    start, options = Regressor(max_iter=2).fit(X, Y), {"subsample": 0.7, "random_state": 0}
    model = Regressor(max_iter=2, warm_start=True, **options).fit(X, Y, init_model=start)
    expected = Regressor(max_iter=4, **options).fit(X, Y, init_model=start)
    assert_array_equal(model.set_params(max_iter=4).fit(X, Y).predict(X), expected.predict(X))
