"""A table of orders, whose amount depends on a number, a date, a shop, and a pair of categories."""

import numpy as np
import pandas as pd

import breakeven as be


def make_orders(n_rows, seed=0):
    effects, rng = np.random.default_rng(99).normal(size=(13, 12)), np.random.default_rng(seed)
    size, (shop, item) = rng.normal(size=n_rows), rng.integers(12, size=(2, n_rows))
    day = rng.integers(700, size=n_rows)
    amount = size + day / 500 + effects[-1, shop] + 2 * effects[shop, item]
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.05, np.nan, size),
            "placed": np.datetime64("2023-01-01") + day.astype("m8[D]"),
            "shop": [f"shop {number}" for number in shop],
            "item": pd.Series([f"item {number}" for number in item]).mask(size > 2),
            "noise": rng.normal(size=n_rows),
        }
    )
    return X, 100 + amount + 0.3 * rng.normal(size=n_rows)


X, Y = make_orders(900)
NEW, NEW_Y = make_orders(200, seed=1)
NEW.loc[:2, "shop"] = "unseen"
TASKS = {
    "numbers": (be.AutoRegressor, Y),
    "two classes": (be.AutoClassifier, Y > 101),
    "three classes": (be.AutoClassifier, np.array(["a", "b", "c"])[np.digitize(Y, [99.5, 102])]),
}


def outputs(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)
