"""Several GPUs in one process beside one, on the same calls. With a single GPU, two ranks share it.

Each case uses every rank, whatever the planner would choose. The error is the largest difference
from one GPU's output, relative to that output's largest value.
"""

from functools import cache, partial
from unittest import mock

import numpy as np
from sklearn.base import clone

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import NO_TARGET, OURS, Case, Metric, has_gpu, speedup
from breakeven.comm.peer_copies import PeerCopyReducer
from breakeven.cuda import cupy_api

ONE = "one GPU"
SVM_GRID = {"C": [1, 3, 10, 30, 100], "gamma": [2.0**power / 156 for power in range(-2, 3)]}


def cases():
    if not has_gpu():
        return
    X, y = workloads.genotypes(80_000, 5_000)
    yield case("PCA, genotypes(80_000, 5_000)", be.PCA(2), X, y, 1e-4, 1.2, min_speedup=1.5)
    forest = be.RandomForestClassifier(random_state=0)
    yield case("forest, table(1000000, 28)", forest, *workloads.table(1_000_000, 28), 0, 1.2)
    svm = be.SVC(decision_function_shape="ovo")
    yield case("SVC, clusters(200_000)", svm, *workloads.clusters(200_000), 2e-3)
    search = be.GridSearchCV(be.SVC(), SVM_GRID)
    yield case("SVM grid, clusters(36_000)", search, *workloads.clusters(36_000), 1e-3, 1.2)
    booster = be.HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    yield case("boosting, table(10000000, 100)", booster, *workloads.table(10**7, 100), 0, 1.4)


def case(label, model, X, y, tolerance, max_slowdown=None, min_speedup=None):
    """`max_slowdown` is the target on a shared GPU, and `min_speedup` that on several."""
    n_gpus = cupy_api.device_count()
    device, n_ranks = ("cuda:all", n_gpus) if n_gpus > 1 else ("cuda:0,0", 2)

    def fit(device, n_workers):
        with be.config(device=device, n_workers=n_workers):
            return clone(model).fit(X, y)

    calls = {OURS: partial(fit, device, n_ranks), ONE: partial(fit, "cuda", 1)}
    expected = cache(lambda: output_of(calls[ONE](), X))

    def error(fitted):
        return np.abs(output_of(fitted, X) - expected()).max() / np.abs(expected()).max()

    factor = min_speedup if n_gpus > 1 else max_slowdown and 1 / max_slowdown
    name = f"{n_ranks} ranks on {n_gpus} GPU{'s' * (n_gpus > 1)}, {label}"
    target, metrics = speedup(factor, ONE) if factor else NO_TARGET, {}
    if isinstance(model, be.HistGradientBoostingClassifier):
        metrics["sums a tree"] = Metric(
            lambda: len(record_sums(calls[OURS])[1]) / n_ranks / model.max_iter, 8
        )
    return Case(name, calls, error, tolerance, target, metrics=metrics)


def output_of(fitted, X):
    if hasattr(fitted, "cv_results_"):
        return fitted.cv_results_["mean_test_score"]
    names = (n for n in ("transform", "predict_proba", "decision_function") if hasattr(fitted, n))
    return getattr(fitted, next(names))(X[:1000])


def record_sums(call):
    """Return a call's result, and the bytes of each sum on each rank."""
    sizes, real = [], PeerCopyReducer._sum

    def recorded(reducer, arrays, *arguments, **options):
        sizes.extend(array.nbytes for array in arrays)
        real(reducer, arrays, *arguments, **options)

    with mock.patch.object(PeerCopyReducer, "_sum", recorded):
        return call(), sizes
