"""Data with few distinct values, on which XGBoost and breakeven grow the same trees."""

import numpy as np
import xgboost

import breakeven.xgboost as xgb


def _draw(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-4, 5, (n_rows, 5)).astype(np.float32)
    y = np.sin(X[:, 0]) + X[:, 1] / 4 + (X[:, 2] > 0) * X[:, 3] / 5 + 0.3 * rng.normal(size=n_rows)
    X[rng.random(n_rows) < 0.15, 1] = np.nan
    return X, y.astype(np.float32)


(X, Y), (X_VAL, Y_VAL) = _draw(2000, 0), _draw(500, 1)
WEIGHTS = np.random.default_rng(2).uniform(0.5, 2, len(Y))
BINARY, CLASSES, POSITIVE = 1.0 * (Y > 0.5), np.digitize(Y, [-0.5, 0.7]), np.exp(Y)
SMALL = {"max_depth": 3, "nthread": 1}


def train_both(params, y=Y, rows=X, n_rounds=4, device="cpu", **fields):
    """Train breakeven's booster and XGBoost's, and return them in that order."""
    ours = xgb.train(SMALL | params | {"device": device}, xgb.DMatrix(rows, y, **fields), n_rounds)
    return ours, xgboost.train(SMALL | params, xgboost.DMatrix(rows, y, **fields), n_rounds)


def predict(booster, rows=X, **options):
    """Predict with either library's booster."""
    library = xgb if isinstance(booster, xgb.Booster) else xgboost
    fields = {"base_margin": options.pop("base_margin", None), "enable_categorical": True}
    return booster.predict(library.DMatrix(rows, **fields), **options)
