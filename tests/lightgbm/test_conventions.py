"""LightGBM's finer conventions: aliases, rounding, weights, missing values and categories."""

from pathlib import Path

import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import pytest
from lightgbm.basic import _ConfigAliases
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
import breakeven.lightgbm as lgb
from breakeven.lightgbm import aliases, parameters
from tests.lightgbm.samples import X_VAL, Y_VAL, X, Y

SMALL = {"n_estimators": 4, "num_leaves": 6, "verbose": -1, "n_jobs": 1}
QUIET = {"num_leaves": 6, "verbose": -1, "n_jobs": 1}
ACCEPTED = [*parameters.HONOURED, *parameters.WITHOUT_EFFECT, *parameters.ONLY_AT_DEFAULT]


def train_both(params, rows=X, y=Y, n_rounds=4, device="cpu", **options):
    """Train breakeven's booster and LightGBM's, and return them in that order."""
    ours = lgb.train(QUIET | params | {"device": device}, lgb.Dataset(rows, y, **options), n_rounds)
    return ours, lightgbm.train(QUIET | params, lightgbm.Dataset(rows, y, **options), n_rounds)


def test_every_parameter_of_lightgbm_is_known_by_all_its_aliases():
    assert _ConfigAliases.get("seed") and set(ACCEPTED) == set(_ConfigAliases.aliases)
    for name in ACCEPTED:
        assert {aliases.main_name(alias) for alias in _ConfigAliases.get(name)} == {name}


def test_the_manual_lists_every_accepted_parameter():
    page = (Path(__file__).parents[2] / "docs/lightgbm.md").read_text()
    assert not [name for name in ACCEPTED if f"`{name}`" not in page]


@pytest.mark.parametrize(
    ("extra", "is_ignored"),
    [
        ({"eta": 0.5}, True),
        ({"l2_regularization": 300}, True),
        ({"max_leaf": 3}, True),
        ({"lambda_l2": 300}, False),
        ({"min_data": 400}, False),
        ({"num_iteration": 2}, False),
        ({"boosting": "gbrt", "extra_tree": False, "task_type": "train"}, False),
    ],
)
def test_an_estimator_resolves_competing_aliases_as_lightgbm_does(extra, is_ignored, recwarn):
    ours = lgb.LGBMClassifier(**SMALL, **extra).fit(X, Y > 0)
    assert any("is ignored" in str(warning.message) for warning in recwarn) == is_ignored
    theirs = lightgbm.LGBMClassifier(**SMALL, **extra).fit(X, Y > 0)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_allclose(ours.predict_proba(X, False, 1, 1), theirs.predict_proba(X, False, 1, 1), 1e-6)
    assert ours.predict(X, False, 0, 2, True).shape == theirs.predict(X, False, 0, 2, True).shape


@pytest.mark.parametrize(
    ("name", "fraction", "count"), [("", 0.5, 3), ("", 0.45, 2), ("_bynode", 0.25, 1)]
)
def test_a_fraction_of_the_columns_is_rounded_to_the_nearest(name, fraction, count):
    y = X.sum(axis=1)
    for booster in train_both(
        {f"feature_fraction{name}": fraction, "num_leaves": 31}, y=y, n_rounds=1
    ):
        assert name or np.count_nonzero(booster.feature_importance()) == count
    # A stump that may choose among more columns takes the one good column more often.
    stumps = {f"feature_fraction{name}": fraction, "num_leaves": 2, "learning_rate": 1e-6}
    splits = train_both(stumps, y=X[:, 0], n_rounds=600)[0].feature_importance()
    assert splits[0] / 600 == pytest.approx(count / 5, abs=0.06)


@pytest.mark.parametrize("fraction", [0.4, 0.9])
@pytest.mark.parametrize(
    "seeds", [{}, {"seed": 0}, {"random_state": -7}, {"seed": 1, "feature_fraction_seed": 99}]
)
def test_a_seed_gives_each_tree_the_columns_that_lightgbm_gives_it(seeds, fraction):
    rows = np.random.default_rng(0).integers(6, size=(1000, 24)).astype(float)
    y = rows @ np.linspace(1, 2, 24)
    ours, theirs = train_both(seeds | {"feature_fraction": fraction}, rows, y, n_rounds=12)
    assert_allclose(ours.predict(rows), theirs.predict(rows), rtol=1e-5)


@pytest.mark.parametrize("weighting", ["continuous", "whole", "light", "ones"])
@pytest.mark.parametrize("objective", ["regression_l1", "quantile"])
def test_weighted_quantiles_match_lightgbm(objective, weighting, device):
    rng = np.random.default_rng(1)
    weights = {
        "continuous": rng.uniform(0.5, 3, len(Y)),
        "whole": rng.integers(1, 5, len(Y)),
        "light": rng.uniform(0.1, 0.9, len(Y)),
        "ones": np.ones(len(Y)),
    }[weighting]
    # With few values in one column, no two splits gain the same.
    rows, params = X[:, :1].round(), {"objective": objective, "alpha": 0.7}
    ours, theirs = train_both(params, rows, Y.astype(np.float32), device=device, weight=weights)
    assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-6)


@pytest.mark.parametrize("objective", ["regression", "binary", "poisson"])
def test_max_delta_step_matches_lightgbm(objective):
    y = {"regression": Y, "binary": Y > 0, "poisson": np.exp(Y)}[objective]
    ours, theirs = train_both({"objective": objective, "max_delta_step": 0.9}, X[:, :1], y)
    assert_allclose(ours.predict(X[:, :1]), theirs.predict(X[:, :1]), atol=1e-5)


@pytest.mark.parametrize("shift", [0, 5, -5])
def test_nan_in_a_column_that_had_none_counts_as_zero(shift, device):
    ours, theirs = train_both({}, X + shift, device=device)
    new = np.where(np.random.default_rng(0).random(X_VAL.shape) < 0.3, np.nan, X_VAL + shift)
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-6)
    scored = lgb.train(QUIET, lgb.Dataset(X + shift, Y), 4, [lgb.Dataset(new, Y_VAL)])
    assert_allclose(scored.best_score["valid_0"]["l2"], ((ours.predict(new) - Y_VAL) ** 2).mean())


ORDERS = {
    "falling": list(range(60, 0, -1)),
    "floats": list(np.sin(np.arange(60))),
    "intervals": list(pd.interval_range(0, 60)),
    "days": list(pd.date_range("2024-01-01", periods=60)[::-1]),
}


@pytest.mark.parametrize("name", ORDERS)
def test_an_ordered_category_is_split_in_its_declared_order(name):
    codes = np.arange(300) % 60
    rows = pd.DataFrame({"level": pd.Categorical.from_codes(codes, ORDERS[name], ordered=True)})
    ours = lgb.train(QUIET, lgb.Dataset(rows, codes**1.5), 10)
    # LightGBM splits the codes, but cannot store intervals or days as their names.
    theirs = lightgbm.train(QUIET, lightgbm.Dataset(codes[:, None], codes**1.5), 10)
    assert_allclose(ours.predict(rows), theirs.predict(codes[:, None]), rtol=1e-5)
    if name in ("falling", "floats"):
        loaded = lightgbm.Booster(model_str=ours.model_to_string())
        assert_allclose(loaded.predict(rows), ours.predict(rows))


def test_dask_frames_are_accepted():
    frame = pd.DataFrame(X, columns=list("abcde")).assign(y=Y)
    lazy = dd.from_pandas(frame, 3)
    models = [
        lgb.LGBMRegressor(**SMALL).fit(df[["a", "b"]], df.y, eval_set=[(df[["a", "b"]], df.y)])
        for df in (frame, lazy)
    ]
    assert_array_equal(models[0].predict(frame[["a", "b"]]), models[1].predict(lazy[["a", "b"]]))
    assert lgb.train(QUIET, lgb.Dataset(lazy[["a"]], lazy.y), 2).num_trees() == 2


@pytest.mark.parametrize(
    ("loss", "objective"),
    [("gamma", "gamma"), ("quantile", "quantile"), ("absolute_error", "regression_l1")],
)
def test_an_exported_model_names_its_objective(loss, objective):
    native = be.HistGradientBoostingRegressor(loss, quantile=0.3, max_iter=2).fit(X, np.exp(Y))
    trained, theirs = train_both({"objective": objective, "alpha": 0.3}, y=np.exp(Y))
    reloaded = lgb.Booster(model_str=theirs.model_to_string())
    texts = native.to_lightgbm(), trained.model_to_string(), reloaded.model_to_string()
    for model, text in zip((native, trained, theirs), texts, strict=True):
        loaded = lightgbm.Booster(model_str=text)
        assert loaded.dump_model()["objective"] == loaded.params["objective"] == objective
        assert loss != "quantile" or loaded.params["alpha"] == 0.3
        assert_allclose(loaded.predict(X), model.predict(X))
