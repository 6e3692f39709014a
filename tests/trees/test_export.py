"""Export to Treelite: the exported model must predict what ours does."""

import numpy as np
import pytest
import treelite
import xgboost
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import breakeven as be
from tests.frames import CITIES, frame, labels, matrix

X, Y = matrix()
NEW = matrix(300, seed=1)[0]
NEW[::7, 1] = 9  # a category that no fit has seen
BOOSTING, FOREST = (
    {name: 6, "categorical_features": [1, 3]} for name in ("max_iter", "n_estimators")
)


def assert_same_predictions(model, rows, encoded_rows):
    exported = treelite.Model.deserialize_bytes(model.to_treelite().serialize_bytes())
    theirs = treelite.gtil.predict(exported, encoded_rows)
    ours = model.predict_proba(rows) if is_classifier(model) else model.predict(rows)
    if not isinstance(ours, list):
        ours = (
            [ours] if is_classifier(model) else list(ours.reshape(len(ours), -1, 1).swapaxes(0, 1))
        )
    tolerance = (
        1e-7 if model._link.name == "softmax" else 1e-13
    )  # Treelite's softmax is in float32.
    for target, expected in enumerate(ours):
        width = min(expected.shape[1], theirs.shape[2])
        assert_allclose(theirs[:, target, :width], expected[:, -width:], rtol=0, atol=tolerance)
    return exported


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (be.HistGradientBoostingRegressor(**BOOSTING), Y),
        (be.HistGradientBoostingRegressor("poisson", **BOOSTING), np.exp(Y / 3)),
        (be.HistGradientBoostingClassifier(**BOOSTING), labels(Y, 2)),
        (be.HistGradientBoostingClassifier(**BOOSTING), labels(Y, 4)),
        (be.RandomForestRegressor(**FOREST), Y),
        (be.RandomForestClassifier(**FOREST, max_depth=4), labels(Y, 2)),
        (be.ExtraTreesRegressor(**FOREST), np.c_[Y, -Y]),
        (be.ExtraTreesClassifier(**FOREST), np.c_[labels(Y, 2), labels(Y, 3)]),
        (be.RandomForestClassifier(min_samples_split=1000), labels(Y, 3)),
    ],
)
def test_treelite_predicts_what_we_do(model, y):
    assert_same_predictions(model.set_params(random_state=0).fit(X, y), NEW, NEW)


def test_text_goes_to_treelite_as_codes_with_their_names():
    rows, y = frame()
    model = be.HistGradientBoostingRegressor(max_iter=6).fit(rows, y)
    codes = rows["city"].cat.reorder_categories(sorted(CITIES)).cat.codes.replace(-1, np.nan)
    exported = assert_same_predictions(model, rows, rows.assign(city=codes).to_numpy(float))
    assert exported.attributes["categories"] == {"1": sorted(CITIES)}


def test_a_forests_threshold_splits_on_categories_become_lists():
    rows = np.random.default_rng(0).choice(np.arange(0, 900, 3.0), (2000, 1))
    model = be.RandomForestRegressor(2, max_depth=4, categorical_features=[0])
    everything = np.r_[np.arange(900.0), np.nan][:, None]
    assert_same_predictions(model.fit(rows, np.sin(rows[:, 0] / 99)), everything, everything)


def test_an_imported_model_can_be_exported():
    options = {"feature_types": list("qcqcq"), "enable_categorical": True}
    source = xgboost.XGBRegressor(n_estimators=6, **options).fit(X, Y)
    assert_same_predictions(be.import_model(source), NEW, NEW)


@pytest.mark.parametrize("category", [-1, 0.5, 1e9])
def test_categories_that_are_not_valid_codes_are_refused(category):
    model = be.HistGradientBoostingRegressor(**BOOSTING).fit(np.where(X == 2, category, X), Y)
    for export in (model.to_treelite, model.to_lightgbm):
        with pytest.raises(ValueError, match=r"whole numbers.*column 1"):
            export()
