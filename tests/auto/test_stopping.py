"""A time limit or Ctrl-C leaves the best model so far, and weak recipes end early."""

import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import breakeven as be
from breakeven.auto.automl import estimators, fitting, portfolio
from breakeven.utils import progress
from breakeven.utils.threads import raise_if_cancelled
from tests.auto.samples import NEW, NEW_Y, X, Y


def interrupt_after(n_fits, monkeypatch):
    store, stored = fitting.BatchFitter._store, []

    def store_or_interrupt(*arguments):
        if len(stored) == n_fits:
            raise KeyboardInterrupt
        stored.append(store(*arguments))

    monkeypatch.setattr(fitting.BatchFitter, "_store", store_or_interrupt)


def test_ctrl_c_in_the_portfolio_leaves_the_fast_model(few_rounds, monkeypatch):
    fast = be.AutoRegressor().fit(X, Y)
    interrupt_after(fast.cv * len(fast.leaderboard_) + 1, monkeypatch)
    assert_array_equal(be.AutoRegressor("best").fit(X, Y).predict(NEW), fast.predict(NEW))
    assert not [own for own in threading.enumerate() if own.name.startswith("breakeven-fit")]


@pytest.mark.parametrize("times", [None, "placed"])
def test_ctrl_c_after_one_fit_leaves_that_model(times, monkeypatch):
    interrupt_after(1, monkeypatch)
    with pytest.warns(UserWarning, match="search ended") as caught, be.config(n_threads=1):
        model = be.AutoRegressor().fit(X, Y, times=times)
    assert "after 1 of 5 folds" in str(caught[0].message)
    assert ("from the latest 15" in str(caught[-1].message)) == bool(times)
    assert [row["n_folds"] for row in model.leaderboard_] == [1]
    assert 100 < np.isfinite(model.oof_predictions_).sum() < 200
    assert model.score(NEW, NEW_Y) > 0


def test_ctrl_c_before_any_fit_is_passed_on(monkeypatch):
    interrupt_after(0, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        be.AutoRegressor().fit(X, Y)


@pytest.mark.parametrize("times", [None, "placed"])
def test_a_limit_that_has_passed_gives_one_round(times, tmp_path):
    with pytest.warns(UserWarning, match="search ended"):
        model = be.AutoRegressor("best", time_limit=1e-6).fit(X, Y, times=times)
    assert model.estimator_.n_iter_ == 1 and model.report_.device == "cpu"
    be.save(model, tmp_path / "model")
    assert be.load(tmp_path / "model").score(NEW, NEW_Y) > 0


def test_the_limit_cancels_fits_that_would_never_end(few_rounds, monkeypatch):
    def endless_fit(*arguments, **options):
        while True:
            raise_if_cancelled()
            time.sleep(0.01)

    be.AutoRegressor("best", cv=2, use_svms=False).fit(X, Y)  # This loads the kernels.
    monkeypatch.setattr(be.RandomForestRegressor, "fit", endless_fit)
    monkeypatch.setattr(estimators, "_RESERVED_SECONDS", 0)
    model = be.AutoRegressor("best", time_limit=2, cv=2, use_svms=False).fit(X, Y)
    assert {row["estimator"] for row in model.leaderboard_} == {"HistGradientBoostingRegressor"}


def test_weak_recipes_end_after_a_few_folds_and_the_bar_shows_the_best_score(monkeypatch):
    labels, bar = [], progress.progress
    monkeypatch.setattr(portfolio, "progress", lambda own, n: labels.append(own) or bar(own, n))
    rows = np.random.default_rng(0).normal(size=(300, 2))
    model = be.AutoRegressor("best").fit(rows, np.sign(rows[:, 0]))
    assert all(row["n_folds"] == 3 for row in model.leaderboard_ if row["estimator"] == "SVR")
    rmse = model.scores_["root mean squared error"]
    assert rmse <= model.leaderboard_[0]["score"]
    assert str(labels[0]).endswith(f"best root mean squared error {rmse:.5g}")
