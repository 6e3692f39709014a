"""Data with numeric and categorical columns, for tests that move models between libraries."""

import numpy as np
import pandas as pd

CITIES = ["Rome", "Oslo", "Lima", "Kyiv", "Bern", "Accra"]  # These are deliberately not sorted.


def frame(n_rows=600, seed=0):
    """Return a data frame with missing values, and a target that depends on every column."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "net size": rng.normal(size=n_rows),
            "city": pd.Categorical(rng.choice(CITIES, n_rows), CITIES),
            "steps": rng.integers(-3, 4, n_rows) / 10,
            "grade": pd.Categorical(rng.choice([30, 10, 20, 40], n_rows), [30, 10, 20, 40]),
            "age": rng.normal(size=n_rows),
        }
    )
    for name in ("city", "grade", "age"):
        X.loc[rng.random(n_rows) < 0.15, name] = np.nan
    y = X["net size"] + 5 * X["steps"] + X["age"].fillna(2)
    y += 2 * X["city"].isin(["Oslo", "Bern"]) - 2 * X["city"].isna() + 2 * (X["grade"] == 20)
    return X, (y + 2 * X["grade"].isna()).to_numpy()


def matrix(n_rows=600, seed=0):
    """Return `frame`'s data as an array, with category codes in columns 1 and 3."""
    X, y = frame(n_rows, seed)
    for name in ("city", "grade"):
        X[name] = X[name].cat.codes.replace(-1, np.nan)
    return X.to_numpy(float, copy=True), y


def labels(y, n_classes):
    """Cut a numeric target into classes of equal size."""
    return np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)


def around(X, columns, thresholds):
    """Return rows that lie on each threshold, and just beside it in float32 and in float64."""
    parts = []
    for column, threshold in zip(columns, thresholds, strict=True):
        if abs(threshold) < 1e30:
            double, single = np.float64(threshold), np.float32(threshold)
            near = [np.nextafter(x, end) for x in (double, single) for end in (-np.inf, np.inf)]
            # Midway between two float32 values, a cast to float32 has to break a tie.
            ties = [(float(single) + float(other)) / 2 for other in near[2:]]
            values = [double, single, *near, *ties, *np.nextafter(ties, 0), *np.nextafter(ties, 9)]
            rows = X[np.arange(len(parts), len(parts) + 3 * len(values)) % len(X)]
            rows[:, column] = np.tile(values, 3)
            parts.append(rows)
    return np.vstack(parts)
