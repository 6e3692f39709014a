"""SHAP values, beside XGBoost, LightGBM and the shap package on the same trees.

Our time includes making the explainer, except for one row. The error is the largest difference from
a peer's values on some rows, as a fraction of the largest value. The forest on the Adult data needs
the variable BENCHMARK_ADULT, with the path of a Parquet file whose last column is the target.
"""

import os
from functools import cache, partial

import lightgbm
import numpy as np
import pandas as pd
import xgboost

import breakeven as be
import breakeven.xgboost as xgb
from benchmarks import workloads
from benchmarks.boosting import has_xgboost_cuda
from benchmarks.harness import OURS, Case, SlowPeer, has_gpu, is_installed, speedup
from breakeven.boosting.export import lightgbm_text
from breakeven.utils.config import n_threads

SHAPE, CHECKED_ROWS, TOLERANCE = (1_000_000, 28), 20, 1e-5
SMALL, LARGE = (100, 6), (1000, 8)  # trees and depth


def cases():
    if has_gpu() and has_xgboost_cuda():
        yield gpu_case(SMALL, 1_000_000, 0.1)
        yield gpu_case(LARGE, 100_000, 0.4)
        yield gpu_case(LARGE, 10_000, 0.2, has_pairs=True)
        yield gpu_interventional_case()
        yield gpu_forest_case()
    if is_installed("shap"):
        yield cpu_case(SMALL, 10_000)
        yield cpu_case(LARGE, 300)
        yield cpu_case(SMALL, 500, has_pairs=True)
        yield cpu_interventional_case()
        yield one_row_case()
        if path := os.environ.get("BENCHMARK_ADULT"):
            yield adult_case(path)


@cache
def table():
    return workloads.table(*SHAPE, seed=5)


@cache
def rows(n_rows, device="cpu"):
    X = table()[0][:n_rows]
    return X if device == "cpu" else be.to_device(X)


@cache
def booster(size):
    """XGBoost's own `Booster`. We grow its trees, since that is quicker."""
    params = {"objective": "binary:logistic", "max_depth": size[1], "eta": 0.1}
    params["device"] = "cuda" if has_gpu() else "cpu"
    return xgboost.Booster(model_file=xgb.train(params, xgb.DMatrix(*table()), size[0]).save_raw())


@cache
def imported(size):
    return be.import_model(booster(size))


def as_lightgbm(size):
    """The same trees, with XGBoost's covers as whole numbers in place of the counts."""
    model = be.import_model(booster(size))
    trees = model._ensemble
    is_leaf = trees.columns < 0
    trees.n_samples[:] = np.where(is_leaf, np.ceil(100 * trees.thresholds), 0)
    for tree in range(trees.n_trees):
        root, stop = trees.roots[tree : tree + 2]
        for node in root + np.flatnonzero(~is_leaf[root:stop])[::-1]:
            trees.n_samples[node] = trees.n_samples[root + trees.links[node] :][:2].sum()
    return lightgbm.Booster(model_str=lightgbm_text(model, {}, 1))


def ours(model, X, device, has_pairs=False, data=None):
    explainer = be.TreeExplainer(model, data, device=device)
    return (explainer.shap_interaction_values if has_pairs else explainer.shap_values)(X)


def with_xgboost(model, X, has_pairs, device="cpu"):
    model.set_param({"device": device, "nthread": n_threads()})
    option = {"pred_interactions" if has_pairs else "pred_contribs": True}
    values = model.predict(xgboost.DMatrix(X), **option)
    return values[:, :-1, :-1] if has_pairs else values[:, :-1]


def difference(reference, found):
    expected = reference()
    return np.abs(be.to_host(found[: len(expected)]) - expected).max() / np.abs(expected).max()


def describe(device, size, n_rows, has_pairs):
    kind = "interactions" if has_pairs else "SHAP"
    return f"{device} {kind}, {size[0]:,} trees of depth {size[1]}, {n_rows:,} rows"


def gpu_case(size, n_rows, target, has_pairs=False):
    def peer(n):
        return with_xgboost(booster(size), rows(n, "cuda"), has_pairs, "cuda")

    name = f"{describe('GPU', size, n_rows, has_pairs)}, resident"
    reference = partial(with_xgboost, has_pairs=has_pairs)
    return Case(
        name,
        {OURS: lambda: ours(imported(size), rows(n_rows, "cuda"), "cuda", has_pairs)},
        partial(difference, lambda: reference(booster(size), rows(CHECKED_ROWS))),
        TOLERANCE,
        target,
        slow_peers={"XGBoost, GPU": SlowPeer(name, partial(peer, n_rows), len, partial(peer, 99))},
    )


def gpu_interventional_case():
    def explain(device, n_rows):
        return ours(imported(SMALL), rows(n_rows, device), device, data=table()[0][-1000:])

    name = f"{describe('GPU', SMALL, 100_000, False)}, resident, against 1,000"
    error = partial(difference, partial(explain, "cpu", CHECKED_ROWS))
    return Case(name, {OURS: partial(explain, "cuda", 100_000)}, error, TOLERANCE, 1)


def gpu_forest_case():
    model = cache(lambda: be.RandomForestClassifier(random_state=0, device="cuda").fit(*table()))
    name = f"GPU SHAP, RandomForestClassifier, table{SHAPE}, 1,000 rows"
    error = partial(difference, lambda: ours(model(), rows(CHECKED_ROWS), "cpu"))
    return Case(name, {OURS: lambda: ours(model(), rows(1000), "cuda")}, error, TOLERANCE, 2)


def cpu_case(size, n_rows, has_pairs=False):
    """shap takes a booster's values from its library, but has interactions of its own."""
    import shap

    def peer(call):
        return SlowPeer(None, lambda: call(rows(n_rows)), len, lambda: call(rows(2)))

    other = cache(partial(as_lightgbm, size))
    peers = {
        f"XGBoost {xgboost.__version__}": peer(lambda X: with_xgboost(booster(size), X, has_pairs))
    }
    if has_pairs:
        explainer = cache(lambda: shap.TreeExplainer(other()))
        peers["shap"] = peer(lambda X: explainer().shap_interaction_values(X))
    else:
        peers["LightGBM"] = peer(lambda X: other().predict(X, pred_contrib=True))
    return Case(
        describe("CPU", size, n_rows, has_pairs),
        {OURS: lambda: ours(imported(size), rows(n_rows), "cpu", has_pairs)},
        partial(difference, lambda: with_xgboost(booster(size), rows(CHECKED_ROWS), has_pairs)),
        TOLERANCE,
        speedup(5),
        slow_peers=peers,
    )


def cpu_interventional_case():
    import shap

    def theirs(n_rows):
        return shap.TreeExplainer(booster(SMALL), table()[0][-100:]).shap_values(rows(n_rows))

    return Case(
        f"{describe('CPU', SMALL, 2000, False)}, against 100",
        {OURS: lambda: ours(imported(SMALL), rows(2000), "cpu", data=table()[0][-100:])},
        partial(difference, partial(theirs, CHECKED_ROWS)),
        TOLERANCE,
        speedup(1),
        slow_peers={"shap": SlowPeer(None, partial(theirs, 2000), len, partial(theirs, 2))},
    )


def one_row_case():
    explainer = cache(lambda: be.TreeExplainer(imported(SMALL), device="cpu"))

    def theirs():
        return booster(SMALL).predict(xgboost.DMatrix(rows(1)), pred_contribs=True)[:, :-1]

    calls = {
        OURS: lambda: explainer().shap_values(rows(1)),
        f"XGBoost {xgboost.__version__}": theirs,
    }
    name = "CPU SHAP, 100 trees of depth 6, one row"
    return Case(name, calls, partial(difference, theirs), TOLERANCE, speedup(1))


def adult_case(path, n_rows=50):
    """shap has no categories, so they are given as their codes."""
    import shap

    @cache
    def fitted():
        frame = pd.read_parquet(path)
        X = frame.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
        X, y = X.iloc[:, :-1].to_numpy(np.float32), X.iloc[:, -1].to_numpy()
        model = be.RandomForestClassifier(random_state=0).fit(X[n_rows:], y[n_rows:])
        return model, model.to_sklearn(), X[:n_rows]

    def theirs(count):
        return shap.TreeExplainer(fitted()[1]).shap_values(fitted()[2][:count])

    return Case(
        f"CPU SHAP, RandomForestClassifier, Adult, {n_rows} rows",
        {OURS: lambda: ours(fitted()[0], fitted()[2], "cpu")},
        partial(difference, partial(theirs, 5)),
        TOLERANCE,
        speedup(10),
        slow_peers={"shap": SlowPeer(None, partial(theirs, n_rows), len, fitted)},
    )
