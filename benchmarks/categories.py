"""Boosting with one column of many categories, beside LightGBM, both at their defaults.

The error is the squared error on new rows, as a fraction above the lower of the two.
"""

from functools import partial

import lightgbm
from sklearn.metrics import mean_squared_error

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import DEVICE_NAMES, OURS, Case, Metric, available_devices, speedup
from breakeven.utils.config import n_threads

TEST_ROWS, CATEGORICAL, MAX_NOISE_COST = 100_000, [20], 0.01
SIZES = (30_000, 300), (30_000, 1_000), (100_000, 5_000), (300_000, 20_000)


def cases():
    for device in available_devices():
        for n_rows, n_categories in SIZES:
            for is_zipf in (False, True):
                yield case(device, n_rows, n_categories, is_zipf)


def case(device, n_rows, n_categories, is_zipf):
    make = partial(workloads.postcodes, n_categories=n_categories, is_zipf=is_zipf)
    (X, y), test = make(n_rows), make(TEST_ROWS, seed=1)
    booster = ours(device, CATEGORICAL)
    peer = lightgbm.LGBMRegressor(n_jobs=n_threads(), verbose=-1)
    calls = {
        OURS: partial(booster.fit, X, y),
        "LightGBM": partial(peer.fit, X, y, categorical_feature=CATEGORICAL),
    }
    return Case(
        f"{DEVICE_NAMES[device]} fit, postcodes({n_rows}, {n_categories}){', Zipf' * is_zipf}",
        calls,
        lambda model: loss(model, *test) / min(loss(m, *test) for m in (booster, peer)) - 1,
        tolerance=0,
        target=speedup(1),
        metrics={
            "cost of noise": Metric(partial(noise_cost, device, make, n_rows), MAX_NOISE_COST)
        },
    )


def ours(device, categorical):
    return be.HistGradientBoostingRegressor(
        categorical_features=categorical, early_stopping=False, random_state=0, device=device
    )


def loss(model, X, y):
    return mean_squared_error(y, model.predict(X))


def noise_cost(device, make, n_rows):
    """The fraction by which the column raises the loss if its categories have no effect."""
    (X, y), (X_test, y_test) = make(n_rows, effect=0), make(TEST_ROWS, effect=0, seed=1)
    without = loss(ours(device, None).fit(X[:, :-1], y), X_test[:, :-1], y_test)
    return loss(ours(device, CATEGORICAL).fit(X, y), X_test, y_test) / without - 1
