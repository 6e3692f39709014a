"""Fits under a `gpu_memory_limit` of 2 GB, beside the same fits without one.

The error is the largest difference between their outputs, relative to the largest value. The peak
is what the driver reports, less what was in use before the call.
"""

from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial

import numpy as np
from sklearn.base import clone

import breakeven as be
from benchmarks import workloads
from benchmarks.gpus import output_of
from benchmarks.harness import NO_TARGET, OURS, Case, Metric, has_gpu, median_seconds
from breakeven.trees.tree import TreeView

LIMIT, UNLIMITED = 2 * 10**9, "no limit"


def cases():
    if not has_gpu():
        return
    X, y = workloads.table(10**7, 100)
    booster = be.HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    yield case("boosting, table(10000000, 100)", booster, X, y, 0, paged_target)
    yield case(
        "PCA, genotypes(200_000, 5_000)", be.PCA(2), *workloads.genotypes(200_000, 5000), 1e-4
    )
    yield case("LinearSVC, table(10000000, 100)", be.LinearSVC(), X, y, 1e-3)
    forest = be.RandomForestClassifier(random_state=0)
    yield case("forest, table(1000000, 28)", forest, *workloads.table(10**6, 28), 0)
    X, y = workloads.clusters(200_000)
    yield case("binary SVC, clusters(200000)", be.SVC(), X, y % 2, 2e-3)


def case(label, model, X, y, tolerance, make_target=None):
    def fit(limit):
        with be.config(device="cuda", gpu_memory_limit=limit):
            return clone(model).fit(X, y)

    def error(fitted):
        expected = output_of(unlimited(), X)
        return np.abs(output_of(fitted, X) - expected).max() / np.abs(expected).max()

    calls = {OURS: partial(fit, LIMIT), UNLIMITED: partial(fit, None)}
    unlimited = cache(calls[UNLIMITED])
    target = (lambda _: make_target(unlimited(), X)) if make_target else NO_TARGET
    peak = Metric(lambda: peak_bytes(calls[OURS]) / 1e9, 1.1 * LIMIT / 1e9)
    return Case(f"GPU, {label}", calls, error, tolerance, target, metrics={"peak, GB": peak})


def paged_target(model, X):
    """The limit has room for half of the bins. Allow 1.3 times sending the rest once a level.

    The deepest level has only leaves, and does not count.
    """
    trees, half = model._ensemble, be.pinned_empty(X.size // 2, np.uint8)
    n_levels = sum(len(TreeView(trees, index).levels) - 1 for index in range(trees.n_trees))
    return 1.3 * n_levels * median_seconds({"": partial(be.to_device, half)})[""]


def peak_bytes(call):
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    before = lowest = cupy.cuda.runtime.memGetInfo()[0]
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(call)
        while not wait([running], 0.001).done:
            lowest = min(lowest, cupy.cuda.runtime.memGetInfo()[0])
    running.result()
    return before - lowest
