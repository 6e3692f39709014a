"""The table for the two notebook-style examples."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split


def load(source: str) -> list[pd.DataFrame]:
    """Split a Parquet file whose last column has two classes, or else that many made-up loans."""
    frame = pd.read_parquet(source) if Path(source).exists() else make_loans(int(source))
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1].astype("category").cat.codes
    return train_test_split(X, y, test_size=0.2, random_state=0)


def make_loans(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows, 20))
    risk = numbers[:, :8] @ np.linspace(0.1, 0.8, 8) + numbers[:, 0] * np.sin(2 * numbers[:, 8])
    frame = pd.DataFrame(numbers).add_prefix("x").mask(rng.random(numbers.shape) < 0.03)
    for name, n_levels in {"grade": 7, "purpose": 14, "state": 50, "branch": 200}.items():
        codes = rng.integers(n_levels, size=n_rows)
        risk += rng.normal(0, 0.4, n_levels)[codes]
        frame[name] = pd.Categorical.from_codes(codes, [f"{name} {i}" for i in range(n_levels)])
    return frame.assign(defaulted=risk + rng.logistic(size=n_rows) > 1.5)
