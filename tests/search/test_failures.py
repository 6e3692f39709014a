"""Tests of searches whose fits or scorers fail, or that are interrupted."""

import threading

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import breakeven as be
from breakeven.svm import batches
from tests.search.helpers import SMALL_BOOSTER, SVM_GRID, TIGHT_TOL, compare
from tests.svm.samples import blobs, problem


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("error_score", [np.nan, -1])
def test_failing_candidates_do_not_affect_the_others(device, error_score, monkeypatch):
    monkeypatch.setattr(batches, "MAX_STEPS", 10_000)
    X, y = blobs(60, 2, 2)
    grid = [
        {"kernel": ["linear"], "C": [1, -1]},
        {"kernel": ["poly"], "degree": [40], "gamma": [1e4]},
        {"class_weight": [{0: 0}]},
    ]
    model = be.SVC(tol=TIGHT_TOL, device=device)
    with pytest.warns(FitFailedWarning, match="9 fits failed out of a total of 12"):
        search = compare(model, grid, X, y, error_score=error_score)
    slow_search = be.GridSearchCV(model, {"kernel": ["linear"], "C": [1e10, 1]}, cv=3, refit=False)
    with pytest.warns(ConvergenceWarning):
        assert slow_search.fit(X, y).cv_results_["mean_test_score"][1] == search.best_score_
    with pytest.raises(ValueError, match="overflows"):
        be.GridSearchCV(model, grid[1], error_score="raise").fit(X, y)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_failing_trees_and_scorers(device):
    X, y = problem(be.SVR)
    model = be.HistGradientBoostingRegressor(device=device, **SMALL_BOOSTER)
    with pytest.warns(FitFailedWarning, match="3 fits failed"):
        compare(model, {"loss": ["poisson", "squared_error"]}, X, y, 0)
    with pytest.warns(UserWarning, match="Scoring failed"):
        compare(be.SVR(device=device), {"C": [1]}, X, y, scoring="accuracy", refit=False)
    with pytest.raises(ValueError, match="scoring must return a number"):
        be.GridSearchCV(be.SVR(device=device), {"C": [1]}, scoring=lambda *_: "high").fit(X, y)


def test_the_error_for_bad_data_names_the_row(device):
    X, y = blobs()
    X[3, 2] = np.nan
    with pytest.raises(ValueError, match=r"(?s)All the 20 fits failed.*NaN, first in row 3"):
        be.GridSearchCV(be.SVC(device=device), SVM_GRID).fit(X, y)


def test_ctrl_c_stops_concurrent_fits(device, ctrl_c):
    X, y = problem(be.SVR)
    model = be.HistGradientBoostingRegressor(device=device, **SMALL_BOOSTER)
    be.GridSearchCV(model, {"max_iter": [1]}).fit(X, y)
    with ctrl_c():
        be.GridSearchCV(model, {"max_iter": [10**7]}, cv=2).fit(X, y)
    assert not [thread for thread in threading.enumerate() if "breakeven-fit" in thread.name]


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_a_step_that_refuses_test_rows_is_a_scoring_error():
    X, y = blobs(90)
    X = (X > 0).astype(int)
    X[0, 0] = 7
    model = make_pipeline(OneHotEncoder(), be.SVC(tol=TIGHT_TOL))
    with pytest.warns(UserWarning, match="Scoring failed"):
        search = compare(model, {"svc__C": [1]}, X, y, return_train_score=True)
    assert np.isnan(search.cv_results_["split0_test_score"][0])


def test_weights_are_checked_before_any_fit():
    X, y = blobs(90)
    search = be.GridSearchCV(be.HistGradientBoostingClassifier(**SMALL_BOOSTER), {}, refit=False)
    with pytest.raises(ValueError, match="X has 90 rows, and sample_weight has 180"):
        search.fit(X, y, sample_weight=np.ones(180))


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_a_malformed_class_weight_fails_alone():
    grid = {"class_weight": [{0: [1, 2]}, None]}
    with pytest.warns(FitFailedWarning):
        compare(be.SVC(tol=TIGHT_TOL, max_iter=10**20), grid, *blobs(90))
