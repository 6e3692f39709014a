"""Tests of the search classes as scikit-learn estimators."""

import doctest
import inspect
import pickle

import dask.array
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy.stats import loguniform
from sklearn import model_selection
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

import breakeven as be
from tests.search.helpers import SVM_GRID, TIGHT_TOL, compare
from tests.svm.samples import blobs, problem


def test_randomized_search(device):
    model, distributions = (
        be.SVR(tol=TIGHT_TOL, device=device),
        {"C": loguniform(0.1, 5), "gamma": [0.1, 1]},
    )
    options = {"name": "RandomizedSearchCV", "n_iter": 4, "random_state": 0}
    compare(model, distributions, *problem(be.SVR, 120), refit=lambda results: 2, **options)


def test_other_estimators_and_subclasses():
    class FirstRowsOnly(be.SVC):
        def fit(self, X, y):
            return super().fit(X[:30], y[:30])

    for model in (LogisticRegression(), FirstRowsOnly()):
        search = compare(model, {"C": [0.01, 1]}, *blobs(), 0)
        assert list(search.report_.phases) == ["other fits", "refit"]


def test_routed_weights(device):
    X, y = problem(be.SVR, 120)
    with sklearn.config_context(enable_metadata_routing=True):
        model = be.SVR(tol=TIGHT_TOL, device=device).set_fit_request(sample_weight="cost")
        model.set_score_request(sample_weight=False)
        compare(model, {"C": [0.1, 1]}, X, y, fit_params={"cost": np.resize([0.1, 5], 120)})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", [be.GridSearchCV, be.RandomizedSearchCV])
def test_is_a_scikit_learn_estimator(cls):
    theirs = getattr(model_selection, cls.__name__)
    options = {"cv": 2, "error_score": "raise"}

    def failures(search):
        results = check_estimator(search, on_skip=None, on_fail=None)
        return {result["check_name"] for result in results if result["status"] == "failed"}

    assert failures(cls(be.SVC(), {"C": [1, 2]}, **options)) <= failures(
        theirs(be.SVC(), {"C": [1, 2]}, **options)
    )
    assert theirs(None, {}).get_params().items() <= cls(None, {}).get_params().items()
    assert all(name in cls.__doc__ for name in inspect.signature(cls).parameters)
    assert not doctest.testmod(inspect.getmodule(cls)).failed


def test_verbose_output_has_the_training_scores_if_they_are_kept(capsys):
    search = be.GridSearchCV(be.SVC(), {"C": [1]}, cv=2, verbose=3, return_train_score=True)
    results = search.fit([[0], [1], [3], [2], [4], [5]], [0, 0, 0, 1, 1, 1]).cv_results_
    train, test = results["split1_train_score"][0], results["split1_test_score"][0]
    assert f"2/2] END C=1; score=(train={train}, test={test})" in capsys.readouterr().out


def test_verbose_output_and_pickling(capsys):
    X, y = blobs()
    search = be.GridSearchCV(be.SVC(), SVM_GRID, verbose=2).fit(X, y)
    assert capsys.readouterr().out.count("END C=") == 20
    restored = pickle.loads(pickle.dumps(search))
    assert restored.report_ == search.report_
    assert_array_equal(restored.predict(X), search.predict(X))


def test_the_report_counts_computing_a_dask_input():
    X, y = blobs(90)
    search = be.GridSearchCV(be.SVC(), {"C": [1]}, cv=2).fit(X, dask.array.from_array(y))
    assert next(iter(search.report_.phases)) == "compute the input"
    assert search.best_score_ == be.GridSearchCV(be.SVC(), {"C": [1]}, cv=2).fit(X, y).best_score_
