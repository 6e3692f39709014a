"""Helpers that compare breakeven's searches with scikit-learn's, over the same estimators."""

from numpy.testing import assert_allclose
from sklearn import model_selection

import breakeven as be

TIGHT_TOL = 1e-5  # With this `tol`, warm starts do not visibly change an SVM's scores.
SVM_GRID = {"C": [3, 0.1], "gamma": ["scale", 0.5]}
SMALL_BOOSTER = {"max_iter": 3, "max_leaf_nodes": 4, "min_samples_leaf": 5, "random_state": 0}


def compare(model, grid, X, y, tolerance=1e-4, fit_params=None, name="GridSearchCV", **options):
    """Run both libraries' searches, assert that their results agree, and return breakeven's."""
    options = {"cv": 3, **options}
    ours, theirs = (
        getattr(module, name)(model, grid, **options).fit(X, y, **(fit_params or {}))
        for module in (be, model_selection)
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, expected in theirs.cv_results_.items():
        if key.startswith(("split", "mean_t")):
            assert_allclose(ours.cv_results_[key], expected, rtol=0, atol=tolerance, err_msg=key)
    assert getattr(ours, "best_params_", None) == getattr(theirs, "best_params_", None)
    assert {n for n in vars(theirs) if n.endswith("_")} <= set(vars(ours))
    assert (ours.cv_results_["mean_fit_time"] >= 0).all()
    return ours


def record_calls(monkeypatch, owner, name):
    """Return a list that receives the positional arguments of every call to `owner.name`."""
    calls, original = [], getattr(owner, name)

    def recorded(*arguments, **options):
        calls.append(arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, recorded)
    return calls
