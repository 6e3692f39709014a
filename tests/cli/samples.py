"""A small table with every kind of column, in which each kind bears on the targets."""

import numpy as np
import pandas as pd


def loans(n_rows=400, seed=0):
    random = np.random.default_rng(seed)
    amount, day = random.normal(size=n_rows).round(3), random.integers(700, size=n_rows)
    region = random.integers(3, size=n_rows)
    risk = amount + 1.5 * (region == 1) + day / 250 + 0.2 * random.normal(size=n_rows)
    return pd.DataFrame(
        {
            "id": [f"{number:05}" for number in range(n_rows)],
            "amount": np.where(random.random(n_rows) < 0.05, np.nan, 1000 * amount + 0.5),
            "region": np.array(["east", "nörth", "west, far"], object)[region],
            "opened": np.datetime64("2023-01-01") + day.astype("m8[D]"),
            "noise": random.choice(np.array(["p", "q", None]), n_rows),
            "insured": random.random(n_rows) < 0.5,
            "grade": np.array(["low", "mid", "top"])[np.digitize(risk, [1.2, 2.6])],
            "price": (50_000 + 9000 * risk).round(2),
        }
    )
