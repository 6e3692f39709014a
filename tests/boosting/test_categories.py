"""Columns with more categories than bins keep their signal, and their noise costs nothing."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

import breakeven as be
from tests.boosting.samples import Classifier, Regressor, classes_of, with_categories

N_TRAINING = 20_000
FIXED = {"early_stopping": False, "random_state": 0, "device": "cpu"}


def held_out_loss(model, X, y, **options):
    scorer = get_scorer("neg_log_loss" if y.dtype.kind == "i" else "neg_mean_squared_error")
    model.fit(X[:N_TRAINING], y[:N_TRAINING], **options)
    return -scorer(model, X[N_TRAINING:], y[N_TRAINING:])


def lightgbm_loss(X, y):
    cls = lightgbm.LGBMClassifier if y.dtype.kind == "i" else lightgbm.LGBMRegressor
    return held_out_loss(cls(verbose=-1, n_jobs=1), X, y, categorical_feature=[3])


@pytest.mark.parametrize(
    ("n_categories", "is_zipf", "n_classes"), [(256, False, 0), (1000, False, 3), (5000, True, 0)]
)
def test_no_worse_than_lightgbm(n_categories, is_zipf, n_classes):
    X, y = with_categories(n_categories, 2 * N_TRAINING, is_zipf=is_zipf)
    cls, y = (Classifier, classes_of(y, n_classes)) if n_classes else (Regressor, y)
    assert held_out_loss(cls(categorical_features=[3], **FIXED), X, y) < lightgbm_loss(X, y)


# With some hundreds of categories LightGBM sees them all in each tree, and is about level.
@pytest.mark.parametrize(("n_categories", "max_ratio"), [(600, 1.1), (2000, 0.8)])
def test_categories_that_matter_only_in_an_interaction(n_categories, max_ratio):
    X, y = with_categories(n_categories, 2 * N_TRAINING, effect=0)
    y += np.random.default_rng(1).normal(size=n_categories)[X[:, 3].astype(int)] * X[:, 1]
    loss = held_out_loss(Regressor(categorical_features=[3], **FIXED), X, y)
    assert loss < max_ratio * lightgbm_loss(X, y)


@pytest.mark.parametrize("is_zipf", [False, True])
@pytest.mark.parametrize("cls", [Regressor, Classifier])
def test_a_noise_column_costs_under_one_percent(cls, is_zipf):
    X, y = with_categories(3000, 3 * N_TRAINING, effect=0, is_zipf=is_zipf)
    y = classes_of(y, 2) if cls is Classifier else y
    with_noise = held_out_loss(cls(categorical_features=[3], **FIXED), X, y)
    assert with_noise < 1.01 * held_out_loss(cls(**FIXED), X[:, :3], y)


def test_100_000_categories_are_learnt():
    codes = np.arange(300_000) % 100_000
    y = np.random.default_rng(0).normal(size=100_000)[codes]
    model = Regressor(max_iter=3, learning_rate=1, categorical_features=[0], **FIXED)
    assert model.fit(codes[:, None], y).score(codes[:, None], y) > 0.99


@pytest.mark.parametrize("model", [Regressor(), be.RandomForestRegressor()], ids=type)
@pytest.mark.parametrize("dtype", [str, "category"])
def test_more_are_refused_by_name(model, dtype):
    frame = pd.DataFrame({"size": 1.0, "order": np.arange(100_001)}).astype({"order": dtype})
    with pytest.raises(ValueError, match=r"100,001 categories in column 'order'.*limit is 100,000"):
        model.fit(frame, frame["size"])


def test_text_with_unseen_and_rare_categories(device):
    X, y = with_categories(900, 3000, is_zipf=True)
    frame = pd.DataFrame({"x": X[:, 0], "code": X[:, 3].astype(int).astype(str)})
    model = Regressor(max_iter=3, random_state=0, device=device).fit(frame, y)
    single = frame["code"].drop_duplicates(keep=False).iloc[0]
    predicted = model.predict(pd.DataFrame({"x": 0.0, "code": [None, "unseen", single, "0"]}))
    assert predicted[0] == predicted[1] == predicted[2] != predicted[3]


def test_fits_that_share_their_bins_do_not_share_their_groups():
    X, y = with_categories(400, 3000)
    model = Regressor(max_iter=5, categorical_features=[3], **FIXED)
    searches = (
        cls(model, {"learning_rate": [0.2, 0.5, 1]}, cv=2)
        for cls in (be.GridSearchCV, GridSearchCV)
    )
    assert_array_equal(*(search.fit(X, y).cv_results_["mean_test_score"] for search in searches))
