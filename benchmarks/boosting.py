"""Boosting's `fit` and `predict_proba`: 100 rounds, 255 bins, no early stopping.

The error is the log loss on 100,000 new rows, as a fraction above LightGBM's.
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
    Metric,
    has_gpu,
    is_installed,
    peak_gpu_gigabytes,
    speedup,
)
from breakeven.utils.config import n_threads

TEST_ROWS, TOLERANCE, SMALL_DATA_TOLERANCE = 100_000, 0.005, 0.02
SMALL, MEDIUM, LARGE, HUGE = (10_000, 20, 3), (100_000, 28), (1_000_000, 28), (10_000_000, 100)
# LightGBM 4.7 takes minutes on HUGE, so its loss there is recorded.
LIGHTGBM_LOSS_ON_HUGE = 0.3600
# The first model of each library, shape and size is kept for the errors and the predictions.
_first_fits = {}

table = lru_cache(maxsize=1)(workloads.table)


def cases():
    if has_gpu():
        yield fit_case("cuda", SMALL, 31, 0.15)
        yield fit_case("cuda", LARGE, 31, 0.2, recorded=falcata(0.142, 0.21))
        yield fit_case("cuda", LARGE, 255, 0.6)
        memory = Metric(lambda: peak_gpu_gigabytes(partial(fit, ours_cuda, HUGE, 31)), 3.5)
        options = {"metrics": {"GPU memory, GB": memory}, "recorded": falcata(1.57, 1.36)}
        yield fit_case("cuda", HUGE, 31, 0.45, **options)
        yield resident_prediction_case()
    for shape in (SMALL, (10_000, 28), MEDIUM, LARGE):
        yield fit_case("cpu", shape, 31, speedup(1.5))
    yield prediction_case("1,000,000 rows", slice(None), speedup(1.5))
    yield prediction_case("one row", slice(1), 100e-6)


def falcata(training, dataset):
    """Falcata's recorded seconds. It builds a `Dataset` first, which further fits can share."""
    return {"Falcata, recorded": dataset + training, "its training alone": training}


def fit_case(device, shape, n_leaves, target, **options):
    libraries = factories(device, shape)
    calls = {name: partial(fit, make, shape, n_leaves) for name, make in libraries.items()}
    name = f"{DEVICE_NAMES[device]} fit, table{shape}, {n_leaves} leaves"
    tolerance = SMALL_DATA_TOLERANCE if shape[0] <= 10_000 else TOLERANCE
    return Case(name, calls, partial(excess_loss, shape, n_leaves), tolerance, target, **options)


def prediction_case(label, rows, target):
    def predict(make):
        return make, fitted(make, LARGE).predict_proba(table(*LARGE)[0][rows])

    calls = {name: partial(predict, make) for name, make in factories("cpu", LARGE).items()}
    error = partial(prediction_error, LARGE, rows)
    return Case(f"CPU predict, table{LARGE}, {label}", calls, error, TOLERANCE, target)


def resident_prediction_case():
    resident = cache(lambda: be.to_device(table(*HUGE)[0], "cuda"))

    def predict(make):
        model = fitted(make, HUGE)
        if make is xgboost_cuda:  # Its `predict_proba` would copy the result to the host.
            return make, model.get_booster().inplace_predict(resident())
        return make, model.predict_proba(resident() if make is ours_cuda else table(*HUGE)[0])

    calls = {name: partial(predict, make) for name, make in factories("cuda", HUGE).items()}
    error = partial(prediction_error, HUGE, slice(None))
    return Case(f"GPU predict, table{HUGE}, resident", calls, error, TOLERANCE, 0.015)


def prediction_error(shape, rows, result):
    """The model's excess loss, or infinity if LightGBM disagrees when it runs our own trees."""
    make, probabilities = result
    model = fitted(make, shape)
    if hasattr(model, "to_lightgbm"):
        step = max(len(probabilities) // TEST_ROWS, 1)
        exported = lightgbm.Booster(model_str=model.to_lightgbm())
        expected = exported.predict(table(*shape)[0][rows][::step])
        if not np.allclose(be.to_host(probabilities)[::step, 1], expected, rtol=0, atol=1e-9):
            return math.inf
    return excess_loss(shape, 31, model)


def factories(device, shape):
    """For each library to time, a function from the number of leaves to its estimator."""
    if device == "cpu":
        optional = {"XGBoost": xgboost_cpu} if is_installed("xgboost") else {}
        return {OURS: ours_cpu, "LightGBM": lightgbm_cpu, **optional, "scikit-learn": scikit_learn}
    peers = {"XGBoost, GPU": xgboost_cuda} if has_xgboost_cuda() else {}
    if shape != HUGE or not peers:
        peers["LightGBM, CPU"] = lightgbm_cpu
    return {OURS: ours_cuda, **peers}


def ours(device, n_leaves):
    return be.HistGradientBoostingClassifier(
        max_leaf_nodes=n_leaves, early_stopping=False, random_state=0, device=device
    )


def xgboost(device, n_leaves):
    """XGBoost is fastest depth-wise, where it needs one more level to match best-first growth."""
    from xgboost import XGBClassifier

    depth = n_leaves.bit_length() + 1
    return XGBClassifier(
        n_estimators=100, learning_rate=0.1, max_depth=depth, device=device, n_jobs=n_threads()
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


def fit_fastest(model, X, y):
    """Fit any model. XGBoost bins a host array on the CPU, so on a GPU it gets an uploaded one."""
    if hasattr(model, "get_booster") and model.device == "cuda" and isinstance(X, np.ndarray):
        import cupy

        X, y = cupy.asarray(X), cupy.asarray(y)
    return model.fit(X, y)


def fit(make, shape, n_leaves):
    model = fit_fastest(make(n_leaves), *table(*shape))
    _first_fits.setdefault((make, shape, n_leaves), model)
    return model


def fitted(make, shape, n_leaves=31):
    """Return the model that a fit case already made, or else fit it now."""
    key = make, shape, n_leaves
    return _first_fits[key] if key in _first_fits else fit(*key)


def excess_loss(shape, n_leaves, model):
    X, y = workloads.table(TEST_ROWS, *shape[1:], seed=1)
    reference = LIGHTGBM_LOSS_ON_HUGE
    if shape != HUGE:
        reference = log_loss(y, fitted(lightgbm_cpu, shape, n_leaves).predict_proba(X))
    return log_loss(y, model.predict_proba(X)) / reference - 1
