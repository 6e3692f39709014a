"""A small table of loans, whose grade and price depend on a number, a category and a date."""

import numpy as np
import pandas as pd


def make_loans(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    amount, day = rng.normal(size=n_rows).round(3), rng.integers(700, size=n_rows)
    region = rng.integers(3, size=n_rows)
    risk = amount + 1.5 * (region == 1) + day / 250 + 0.2 * rng.normal(size=n_rows)
    return pd.DataFrame(
        {
            "id": [f"{number:05}" for number in range(n_rows)],
            "amount": np.where(rng.random(n_rows) < 0.05, np.nan, 1000 * amount + 0.5),
            "region": np.array(["east", "nörth", "west, far"], object)[region],
            "opened": np.datetime64("2023-01-01") + day.astype("m8[D]"),
            "noise": rng.choice(np.array(["p", "q", None]), n_rows),
            "insured": rng.random(n_rows) < 0.5,
            "grade": np.array(["low", "mid", "top"])[np.digitize(risk, [1.2, 2.6])],
            "price": (50_000 + 9000 * risk).round(2),
        }
    )


OLD, NEW = make_loans(), make_loans(200, seed=1)
NUMBERS = OLD[["amount", "insured", "price"]].fillna(0).astype(float)

# These options choose a classification task, a regression task, and quick models.
GRADES = "--target grade --drop id --drop price"
PRICES = "--target price --drop id --drop grade"
SMALL_MODELS = {"boosting": "--set max_iter=40", "forest": "--set n_estimators=20", "svm": ""}
