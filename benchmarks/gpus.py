"""Several GPUs in one process beside one, on the same calls. With a single GPU, two ranks share it.

Each case uses every rank, whatever the planner would choose. The error is the largest difference
from one GPU's output, relative to that output's largest value.
"""

from functools import cache, partial

import numpy as np
from sklearn.base import clone

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import NO_TARGET, OURS, Case, has_gpu, speedup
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
    search = be.GridSearchCV(be.SVC(), SVM_GRID)
    yield case("SVM grid, clusters(36_000)", search, *workloads.clusters(36_000), 1e-3, 1.2)
    booster = be.HistGradientBoostingClassifier(early_stopping=False)
    yield case("boosting, table(10000000, 100)", booster, *workloads.table(10**7, 100), 0, 1.4)


def case(label, model, X, y, tolerance, max_slowdown, min_speedup=None):
    """`max_slowdown` is the target on a shared GPU, and `min_speedup` that on several."""
    n_gpus = cupy_api.device_count()
    device, n_ranks = ("cuda:all", n_gpus) if n_gpus > 1 else ("cuda:0,0", 2)

    def fit(device, n_workers):
        with be.config(device=device, n_workers=n_workers):
            return clone(model).fit(X, y)

    def output(fitted):
        if hasattr(fitted, "cv_results_"):
            return fitted.cv_results_["mean_test_score"]
        return (fitted.transform if isinstance(fitted, be.PCA) else fitted.predict_proba)(X[:1000])

    calls = {OURS: partial(fit, device, n_ranks), ONE: partial(fit, "cuda", 1)}
    expected = cache(lambda: output(calls[ONE]()))

    def error(fitted):
        return np.abs(output(fitted) - expected()).max() / np.abs(expected()).max()

    factor = min_speedup if n_gpus > 1 else 1 / max_slowdown
    name = f"{n_ranks} ranks on {n_gpus} GPU{'s' * (n_gpus > 1)}, {label}"
    return Case(name, calls, error, tolerance, speedup(factor, ONE) if factor else NO_TARGET)
