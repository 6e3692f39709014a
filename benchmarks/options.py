"""Boosting's other losses and options: 100 rounds of 31 leaves, at the same settings as each peer.

The error is the loss on new rows, as a fraction above the better peer's.
"""

from functools import cache, partial

import lightgbm
import numpy as np
import xgboost
from scipy.special import expit

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import OURS, Case, has_gpu, speedup
from benchmarks.tasks import TASKS, cross_entropy, logistic_objective, mean_ndcg
from breakeven.utils.config import n_threads

N_ROWS, TEST_ROWS, LARGE, N_ROUNDS, TOLERANCE = 200_000, 100_000, 1_000_000, 100, 0.01
SHARED = {"max_iter": N_ROUNDS, "early_stopping": False, "random_state": 0}
DEPTH_6 = SHARED | {"max_depth": 6, "max_leaf_nodes": None}


def cases():
    if has_gpu():
        yield from (ranking_case(), cupy_case(), bins_case(), auc_case())
    for task in TASKS:
        yield cpu_case(task)


def cpu_case(task):
    training, test = (
        cache(partial(task.make_data, N_ROWS, 0)),
        partial(task.make_data, TEST_ROWS, 1),
    )
    libraries = {
        OURS: (fit_ours, task.ours),
        "LightGBM": (fit_lightgbm, task.lightgbm),
        "XGBoost": (fit_xgboost, task.xgboost),
    }
    fits = {
        name: lambda fit=fit, parameters=parameters: fit(task, parameters, *training())
        for name, (fit, parameters) in libraries.items()
        if parameters is not None
    }

    def loss(predict):
        X, y, extras = test()
        groups = [extras["groups"]] if "groups" in extras else []
        return task.loss(y, predict(X, extras.get("offset")), *groups)

    return compared(f"CPU fit, {task.name}", fits, loss, speedup(1.5))


def compared(name, fits, loss, target, **options):
    """Make a case whose error is measured from the lowest loss of the other calls' models."""
    models = {}

    def call(library):
        models[library] = fits[library]()
        return models[library]

    lowest = cache(lambda: min(loss(models[library]) for library in fits if library != OURS))
    calls = {library: partial(call, library) for library in fits}
    return Case(name, calls, lambda model: loss(model) / lowest() - 1, TOLERANCE, target, **options)


# Each of these three returns a function that takes X and an offset, and predicts.


def fit_ours(task, parameters, X, y, extras):
    model = task.estimator(**SHARED, **parameters, device="cpu").fit(X, y, **extras)
    if not hasattr(model, "predict_proba"):
        return lambda X, offset: model.predict(X, offset=offset)
    columns = 1 if y.ndim == 1 and y.max() == 1 else slice(None)
    return lambda X, offset: model.predict_proba(X)[:, columns]


def fit_lightgbm(task, parameters, X, y, extras):
    parameters = {"num_threads": n_threads(), "force_row_wise": True, "verbose": -1} | parameters
    rates = parameters.pop("learning_rate", None)
    callbacks = [lightgbm.reset_parameter(learning_rate=rates)] if rates else []
    sizes = np.bincount(extras["groups"]) if "groups" in extras else None
    rows = lightgbm.Dataset(X, y, group=sizes, init_score=extras.get("offset"))
    link = expit if callable(parameters.get("objective")) else np.asarray
    model = lightgbm.train(parameters, rows, N_ROUNDS, callbacks=callbacks)
    return lambda X, offset: link(model.predict(X)) * (1 if offset is None else np.exp(offset))


def fit_xgboost(task, parameters, X, y, extras):
    growth = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 31, "eta": 0.1}
    parameters = {"nthread": n_threads(), **growth} | parameters
    rates, custom = parameters.pop("learning_rate", None), parameters.pop("obj", None)
    callbacks = [xgboost.callback.LearningRateScheduler(rates)] if rates else []
    columns = {"label": y, "qid": extras.get("groups"), "base_margin": extras.get("offset")}
    if parameters.get("objective") == "survival:aft":
        columns = {"label_lower_bound": abs(y), "label_upper_bound": np.where(y > 0, y, np.inf)}
    rows = xgboost.QuantileDMatrix(X, max_bin=parameters.get("max_bin"), **columns)
    model = xgboost.train(parameters, rows, N_ROUNDS, obj=custom, callbacks=callbacks)
    return lambda X, offset: model.inplace_predict(X, base_margin=offset).astype(float)


# On a GPU, the reference for the error is another of our own fits.


def ranking_case():
    data = cache(partial(workloads.queries, LARGE))

    def fit(device):
        X, grades, groups = data()
        return be.HistGradientBoostingRanker(**DEPTH_6, device=device).fit(X, grades, groups=groups)

    def loss(model):
        X, grades, groups = workloads.queries(TEST_ROWS, seed=1)
        return 1 / mean_ndcg(grades, model.predict(X), groups)

    fits = {OURS: partial(fit, "cuda"), "our CPU fit": partial(fit, "cpu")}
    name, recorded = f"GPU fit, queries({LARGE}), depth 6", {"XGBoost, resident, recorded": 0.76}
    return compared(name, fits, loss, 0.35, recorded=recorded)


@cache
def large_table(is_resident=False):
    X, y = workloads.table(LARGE, 28)
    return (be.to_device(X, "cuda"), be.to_device(y, "cuda")) if is_resident else (X, y)


def fit_large(is_resident=False, **parameters):
    model = be.HistGradientBoostingClassifier(**SHARED | parameters, device="cuda")
    return model.fit(*large_table(is_resident))


def log_loss(model):
    X, y = workloads.table(TEST_ROWS, 28, seed=1)
    return cross_entropy(y, model.predict_proba(X)[:, 1])


def cupy_case():
    fit = partial(fit_large, is_resident=True, **DEPTH_6)
    fits = {OURS: partial(fit, loss=logistic_objective), "our log loss": fit}
    name = f"GPU fit, a loss in CuPy, table({LARGE}, 28), resident, depth 6"
    return compared(name, fits, log_loss, 0.15, recorded={"XGBoost, GPU, recorded": 0.39})


def bins_case():
    fits = {OURS: partial(fit_large, max_bins=1023), "our 255 bins": fit_large}
    return compared(f"GPU fit, 1,023 bins, table({LARGE}, 28)", fits, log_loss, speedup(1 / 2))


def auc_case():
    fit = partial(fit_large, early_stopping=True, validation_fraction=0.2)
    fits = {OURS: partial(fit, scoring="roc_auc"), "our stopping on the loss": fit}
    name = f"GPU fit, stopping on AUC, table({LARGE}, 28)"
    return compared(name, fits, log_loss, speedup(1 / 1.5))
