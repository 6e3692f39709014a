"""Boosting's `fit` and `predict_proba`: 100 rounds, 255 bins, best-first, no early stopping.

The error is the log loss on 100,000 new rows, as a share above LightGBM's.
"""

import math
from functools import cache, lru_cache, partial

import lightgbm
import numpy as np
import sklearn.ensemble
from sklearn.metrics import log_loss

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import (
    DEVICE_NAMES,
    OURS,
    Case,
    fastest_peer,
    gpu_gigabytes,
    has_gpu,
    is_installed,
)
from breakeven.utils.config import n_threads

TEST_ROWS = 100_000
SMALL, MEDIUM, LARGE, HUGE = (10_000, 20, 3), (100_000, 28), (1_000_000, 28), (10_000_000, 100)
# LightGBM 4.7's loss on HUGE, where it takes minutes and so runs only if XGBoost has no GPU build.
LIGHTGBM_ON_HUGE = 0.3600
CPU_LEAD = 1.5
_FIRST_FITS = {}


def cases():
    if has_gpu():
        yield fit_case("cuda", SMALL, 31, lambda _: 0.15)
        yield fit_case("cuda", LARGE, 31, lambda _: 0.2)
        yield fit_case("cuda", LARGE, 255, lambda _: 0.6)
        memory = partial(gpu_gigabytes, partial(fit, ours_cuda, HUGE, 31))
        yield fit_case("cuda", HUGE, 31, lambda _: 1.4, **{"GPU memory, GB": (memory, 2.5)})
        yield resident_prediction_case()
    for shape in (SMALL, (10_000, 28), MEDIUM, LARGE):
        yield fit_case("cpu", shape, 31, lead_over_peers)
    yield prediction_case("1,000,000 rows", slice(None), lead_over_peers)
    yield prediction_case("one row", slice(1), lambda _: 100e-6)


def lead_over_peers(seconds):
    return fastest_peer(seconds) / CPU_LEAD


def fit_case(device, shape, n_leaves, target, **bounds):
    calls = {
        name: partial(fit, make, shape, n_leaves) for name, make in makers(device, shape).items()
    }
    name = f"{DEVICE_NAMES[device]} fit, table{shape}, {n_leaves} leaves"
    tolerance = 0.02 if shape[0] <= 10_000 else 0.005
    return Case(name, calls, partial(excess_loss, shape, n_leaves), tolerance, target, None, bounds)


def prediction_case(name, rows, target):
    def predict(make):
        return make, fitted(make, LARGE).predict_proba(table(LARGE)[0][rows])

    calls = {name: partial(predict, make) for name, make in makers("cpu", LARGE).items()}
    error = partial(prediction_error, LARGE, rows)
    return Case(f"CPU predict, table{LARGE}, {name}", calls, error, 0.005, target)


def resident_prediction_case():
    resident = cache(lambda: be.to_device(table(HUGE)[0], "cuda"))

    def predict(make):
        model = fitted(make, HUGE)
        if make is xgboost_cuda:  # Its `predict_proba` would copy the result to the host.
            return make, model.get_booster().inplace_predict(resident())
        return make, model.predict_proba(resident() if make is ours_cuda else table(HUGE)[0])

    calls = {name: partial(predict, make) for name, make in makers("cuda", HUGE).items()}
    error = partial(prediction_error, HUGE, slice(None))
    return Case(f"GPU predict, table{HUGE}, resident", calls, error, 0.005, lambda _: 0.015)


def prediction_error(shape, rows, result):
    """The model's excess loss, or infinity if LightGBM predicts otherwise from our own trees."""
    make, chances = result
    model = fitted(make, shape)
    if hasattr(model, "to_lightgbm"):
        step = max(len(chances) // TEST_ROWS, 1)
        expected = lightgbm.Booster(model_str=model.to_lightgbm()).predict(
            table(shape)[0][rows][::step]
        )
        if not np.allclose(be.to_host(chances)[::step, 1], expected, rtol=0, atol=1e-9):
            return math.inf
    return excess_loss(shape, 31, model)


def makers(device, shape):
    """By name, a function from the number of leaves to an estimator."""
    if device == "cpu":
        comm = {"XGBoost": xgboost_cpu} if is_installed("xgboost") else {}
        return {OURS: ours_cpu, "LightGBM": lightgbm_cpu, **comm, "scikit-learn": scikit_learn}
    comm = {"XGBoost, GPU": xgboost_cuda} if has_xgboost_cuda() else {}
    if shape != HUGE or not comm:
        comm["LightGBM, CPU"] = lightgbm_cpu
    return {OURS: ours_cuda, **comm}


def ours(device, n_leaves):
    return be.HistGradientBoostingClassifier(
        max_leaf_nodes=n_leaves, early_stopping=False, random_state=0, device=device
    )


def xgboost(device, n_leaves):
    from xgboost import XGBClassifier

    growth = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": n_leaves}
    return XGBClassifier(
        n_estimators=100, learning_rate=0.1, device=device, n_jobs=n_threads(), **growth
    )


def lightgbm_cpu(n_leaves):
    return lightgbm.LGBMClassifier(num_leaves=n_leaves, n_jobs=n_threads(), verbose=-1)


def scikit_learn(n_leaves):
    return sklearn.ensemble.HistGradientBoostingClassifier(
        max_leaf_nodes=n_leaves, early_stopping=False, random_state=0
    )


ours_cpu, ours_cuda = partial(ours, "cpu"), partial(ours, "cuda")
xgboost_cpu, xgboost_cuda = partial(xgboost, "cpu"), partial(xgboost, "cuda")


def has_xgboost_cuda():
    return is_installed("xgboost") and __import__("xgboost").build_info()["USE_CUDA"]


@lru_cache(maxsize=1)
def table(shape):
    return workloads.table(*shape)


def fit(make, shape, n_leaves):
    model = make(n_leaves).fit(*table(shape))
    _FIRST_FITS.setdefault((make, shape, n_leaves), model)
    return model


def fitted(make, shape, n_leaves=31):
    key = make, shape, n_leaves
    return _FIRST_FITS[key] if key in _FIRST_FITS else fit(*key)


def excess_loss(shape, n_leaves, model):
    X, y = workloads.table(TEST_ROWS, *shape[1:], seed=1)
    reference = LIGHTGBM_ON_HUGE
    if shape != HUGE:
        reference = log_loss(y, fitted(lightgbm_cpu, shape, n_leaves).predict_proba(X))
    return log_loss(y, model.predict_proba(X)) / reference - 1
