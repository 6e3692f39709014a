"""`LGBMClassifier` and `LGBMRegressor` against LightGBM's."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import breakeven as be
import breakeven.lightgbm as lgb
from tests.frames import frame
from tests.lightgbm import samples
from tests.lightgbm.samples import Y_VAL, Y

X, X_VAL = samples.X[:, :1], samples.X_VAL[:, :1]
SMALL = {"n_estimators": 4, "num_leaves": 6, "verbose": -1, "n_jobs": 1}


def text_labels(y, n_classes):
    return np.array(["low", "mid", "top"])[np.digitize(y, [-0.5, 0.7][: n_classes - 1])]


def test_parameters_and_defaults_match_lightgbm():
    assert (
        lgb.LGBMClassifier(max_bin=9).get_params()
        == lightgbm.LGBMClassifier(max_bin=9).get_params()
    )
    model = clone(lgb.LGBMRegressor(max_bin=9).set_params(num_leaves=3, min_data=5))
    assert (model.num_leaves, model.get_params()["min_data"]) == (3, 5)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.filterwarnings("ignore:.*eval_set")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_matches_lightgbm(n_classes):
    def squares(y, probabilities):
        return "squares", float((probabilities**2).sum() / len(y)), True

    y, options = text_labels(Y, n_classes), {"class_weight": {"low": 2}, "min_data_in_leaf": 2}
    evaluation = {
        "eval_set": [(X, y), (X_VAL, text_labels(Y_VAL, n_classes))],
        "eval_metric": ["error", squares],
    }
    ours, theirs = (
        library.LGBMClassifier(**SMALL, **options).fit(X, y, **evaluation)
        for library in (lgb, lightgbm)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for name in ("classes_", "n_classes_", "feature_importances_", "n_iter_", "objective_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert list(ours.evals_result_) == list(theirs.evals_result_)
    for dataset, metrics in theirs.evals_result_.items():
        assert list(ours.evals_result_[dataset]) == list(metrics)
        assert_allclose(list(ours.evals_result_[dataset].values()), list(metrics.values()), 5e-3)


def test_a_regressor_stops_early_on_a_frame():
    (rows, y), (new, new_y) = frame(), frame(200, seed=1)
    model = lgb.LGBMRegressor(n_estimators=500, learning_rate=0.5, objective="mae")
    model.fit(rows, y, eval_X=new, eval_y=new_y, callbacks=[lgb.early_stopping(5, verbose=False)])
    assert model.n_estimators_ == model.best_iteration_ < 490
    assert_allclose(model.best_score_["valid_0"]["l1"], abs(model.predict(new) - new_y).mean())
    assert list(model.feature_names_in_) == list(rows.columns)
    assert_array_equal(model.booster_.predict(new), model.predict(new))


def test_a_search_can_tune_a_keyword_parameter():
    search = be.GridSearchCV(lgb.LGBMRegressor(**SMALL), {"lambda_l2": [1e6, 0.5]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"lambda_l2": 0.5}
