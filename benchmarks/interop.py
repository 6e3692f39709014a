"""A LightGBM script on our booster, and imported models beside their own libraries.

The script's error is its best loss, as a fraction above LightGBM's. An imported model's error is
its largest difference from the library's own probabilities.
"""

from functools import cache, partial

import lightgbm
import numpy as np
import sklearn.ensemble

import breakeven as be
import breakeven.lightgbm
from benchmarks import workloads
from benchmarks.boosting import has_xgboost_cuda
from benchmarks.harness import OURS, Case, Metric, has_gpu, is_installed, speedup
from breakeven.utils.config import n_threads

SCRIPT_SHAPE = 10_000, 20, 3
TRAINING_ROWS, PREDICTED_ROWS, N_COLUMNS = 100_000, 1_000_000, 28
TARGET = speedup(1.5)

table = cache(workloads.table)


def cases():
    yield script_case()
    for library in LIBRARIES:
        if library != "XGBoost" or is_installed("xgboost"):
            yield import_case(library)
    if has_gpu() and has_xgboost_cuda():
        yield gpu_import_case(is_resident=True)
        yield gpu_import_case(is_resident=False)


def run_script(lgb, device="cpu"):
    """Train with early stopping through LightGBM's API, and return the best round and its loss."""
    training = lgb.Dataset(*table(*SCRIPT_SHAPE))
    validation = lgb.Dataset(*table(*SCRIPT_SHAPE, seed=1), reference=training)
    params = {"objective": "multiclass", "num_class": 3, "metric": "multi_logloss"}
    params |= {"device": device, "num_threads": n_threads(), "verbose": -1}
    stopping = lgb.early_stopping(100, verbose=False)
    booster = lgb.train(params, training, 3000, [validation], callbacks=[stopping])
    return booster.best_iteration, booster.best_score["valid_0"]["multi_logloss"]


def script_case():
    theirs, ours = (partial(run_script, library) for library in (lightgbm, breakeven.lightgbm))
    reference = cache(theirs)

    def count_outcomes():
        outcomes = {device: ours(device) for device in ("cpu", "gpu", "cuda")}
        print(f"\nBest round and loss: {outcomes}; LightGBM's {reference()}")
        return len(set(outcomes.values()))

    return Case(
        f"CPU LightGBM script, table{SCRIPT_SHAPE}",
        {OURS: ours, "LightGBM": theirs},
        error=lambda outcome: outcome[1] / reference()[1] - 1,
        tolerance=0.02,
        target=TARGET,
        metrics={"outcomes on 3 devices": Metric(count_outcomes, 1)} if has_gpu() else {},
    )


def xgboost():
    from xgboost import XGBClassifier

    return XGBClassifier(n_jobs=n_threads())


# Each function makes a classifier at its library's defaults.
LIBRARIES = {
    "LightGBM": lambda: lightgbm.LGBMClassifier(n_jobs=n_threads(), verbose=-1),
    "XGBoost": xgboost,
    "scikit-learn's histograms": partial(
        sklearn.ensemble.HistGradientBoostingClassifier, early_stopping=False
    ),
    "scikit-learn's forest": lambda: sklearn.ensemble.RandomForestClassifier(n_jobs=n_threads()),
}


@cache
def fitted(library):
    return LIBRARIES[library]().fit(*table(TRAINING_ROWS, N_COLUMNS))


def new_rows():
    return table(PREDICTED_ROWS, N_COLUMNS, seed=1)[0]


def import_case(library):
    imported = cache(lambda: be.import_model(fitted(library), device="cpu"))
    calls = {
        OURS: lambda: imported().predict_proba(new_rows()),
        library: lambda: fitted(library).predict_proba(new_rows()),
    }
    error = partial(largest_difference, cache(calls[library]))
    tolerance = 1e-6 if library == "XGBoost" else 1e-12
    return Case(f"CPU predict, imported from {library}", calls, error, tolerance, TARGET)


def gpu_import_case(is_resident):
    imported = cache(lambda: be.import_model(fitted("XGBoost"), device="cuda"))
    rows = cache(lambda: be.to_device(new_rows(), "cuda") if is_resident else new_rows())

    @cache
    def booster():
        copy = fitted("XGBoost").get_booster().copy()
        copy.set_param({"device": "cuda"})
        return copy

    def theirs():
        """Predict with XGBoost, whose fastest route from the host is through CuPy."""
        import cupy

        probabilities = booster().inplace_predict(cupy.asarray(rows()))
        return probabilities if is_resident else probabilities.get()

    calls = {OURS: lambda: imported().predict_proba(rows())[:, 1], "XGBoost, GPU": theirs}
    name = f"GPU predict, imported from XGBoost, {'resident' if is_resident else 'from host'}"
    return Case(name, calls, partial(largest_difference, cache(theirs)), 1e-6, TARGET)


def largest_difference(get_reference, probabilities):
    return np.abs(be.to_host(probabilities) - be.to_host(get_reference())).max()
