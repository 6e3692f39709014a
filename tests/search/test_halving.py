"""The halving searches, against scikit-learn's around the same estimators."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakeven as be
from breakeven.compat import sklearn_search

X, Y = make_classification(360, 6, n_informative=4, random_state=0)
BOOSTER = be.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=3, random_state=0)
GRID = {"max_leaf_nodes": [2, 5], "learning_rate": [0.05, 0.3, 1]}
BY_ROUNDS = {"resource": "max_iter", "max_resources": 6, "factor": 2}
CASES = {
    "rows": ("Grid", BOOSTER, GRID, {}, {}),
    "rounds": ("Grid", BOOSTER, GRID, BY_ROUNDS, {"sample_weight": 1 + Y}),
    "groups": ("Grid", BOOSTER, GRID, {"cv": GroupKFold(2)}, {"groups": np.arange(360) // 9}),
    "a pipeline's SVM": (
        "Random",
        make_pipeline(StandardScaler(), be.SVC(tol=1e-6)),
        {"svc__C": scipy.stats.loguniform(0.1, 100)},
        {"min_resources": 40, "scoring": "roc_auc"},
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_results_equal_scikit_learns(case, device):
    kind, model, space, options, params = CASES[case]
    name, options = f"Halving{kind}SearchCV", {"cv": 2, "scoring": "neg_log_loss"} | options
    ours = getattr(be, name)(model, space, random_state=0, device=device, **options)
    theirs = getattr(sklearn_search, name)(model, space, random_state=0, **options)
    with be.config(device="cpu"):
        theirs.fit(X, Y, **params)
    ours.fit(X, Y, **params)
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for key in ("iter", "n_resources", "params"):
        assert_array_equal(ours.cv_results_[key], theirs.cv_results_[key])
    for key in ("mean_test_score", "mean_train_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], 1e-12)
    assert (ours.best_params_, ours.n_candidates_) == (theirs.best_params_, theirs.n_candidates_)
    assert len(ours.n_candidates_) > 1 and ours.best_score_ == pytest.approx(theirs.best_score_)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert "other fits" not in ours.report_.phases


def test_a_candidate_that_fails_is_dropped_with_one_warning():
    search = be.HalvingGridSearchCV(BOOSTER, {"max_leaf_nodes": [-1, 2, 5]}, cv=2)
    with pytest.warns(FitFailedWarning) as caught, pytest.warns(UserWarning, match="non-finite"):
        search.fit(X, Y)
    assert search.best_params_["max_leaf_nodes"] > 0
    assert sum(own.category is FitFailedWarning for own in caught) <= 1


def test_refusals():
    with pytest.raises(ValueError, match="consistent folds"):
        be.HalvingGridSearchCV(BOOSTER, GRID, cv=KFold(shuffle=True)).fit(X, Y)
    with pytest.raises(ValueError, match="plans each round"):
        be.explain(be.HalvingGridSearchCV(BOOSTER, GRID), X, Y)
