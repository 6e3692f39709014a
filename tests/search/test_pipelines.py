"""Tests of searches over pipelines."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, TargetEncoder

import breakeven as be
from tests.search.helpers import SMALL_BOOSTER, TIGHT_TOL, compare, record_calls
from tests.svm.samples import blobs, problem


@pytest.mark.parametrize("scoring", ["r2", lambda model, X, y: model.score(X, y)])
def test_a_pipelines_earlier_steps_are_fitted_once_per_split(device, scoring, monkeypatch):
    X, y = problem(be.SVR, 120)
    X[:40, 0] += 20  # A scaler that saw the test rows would differ.
    model = make_pipeline(StandardScaler(), be.SVR(tol=TIGHT_TOL, device=device))
    grid = {"svr__C": [0.3, 3], "standardscaler__with_std": [True, False]}
    weights = np.linspace(1, 2, 120)
    fit_params = {"svr__sample_weight": weights, "standardscaler__sample_weight": weights}
    compare(model, grid, X, y, fit_params=fit_params, scoring=scoring, return_train_score=True)
    fits = record_calls(monkeypatch, StandardScaler, "fit")
    be.GridSearchCV(model, grid, cv=3, scoring=scoring, refit=False).fit(X, y)
    assert [len(call[1]) for call in fits] == [80] * 6


def test_steps_as_candidates(device):
    X, y = blobs(120, n_classes=2)
    model = Pipeline([("first", StandardScaler()), ("last", be.SVC(tol=TIGHT_TOL, device=device))])
    encoder = TargetEncoder(cv=KFold(3))  # Its fit_transform and its transform differ.
    grid = [
        {"first": [MinMaxScaler(), "passthrough", encoder], "last__C": [0.5, 2]},
        {"last": [LogisticRegression(), be.HistGradientBoostingClassifier(**SMALL_BOOSTER)]},
    ]
    compare(model, grid, X.round(), y, scoring="roc_auc", return_train_score=True, refit=False)


class Tanh(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.tanh(X)


def test_a_stateless_step_before_the_last():
    compare(make_pipeline(Tanh(), be.SVC(tol=TIGHT_TOL)), {"svc__C": [0.1, 10]}, *blobs(150))


@pytest.mark.parametrize(
    ("last", "grid"),
    [
        (be.SVC(tol=TIGHT_TOL), {"C": [0.1, 10]}),
        (be.HistGradientBoostingClassifier(**SMALL_BOOSTER), {"max_bins": [4, 255]}),
    ],
)
def test_scorers_and_steps_may_change_their_input(last, grid):
    def loss_from_shifting(model, X, y):
        before = model.score(X.copy(), y) + model.score(X, y)
        X -= 2
        return before - model.score(X, y)

    X, y = blobs(150)
    compare(last, grid, X, y, scoring=loss_from_shifting)
    model = Pipeline([("scale", StandardScaler(copy=False)), ("last", last)])
    grid = {f"last__{name}": values for name, values in grid.items()}
    compare(model, grid, 10 * X + 50, y, scoring=loss_from_shifting, refit=False)
