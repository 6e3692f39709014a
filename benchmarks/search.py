"""Whole grid searches, with five folds, scoring and the refit.

The error is the largest difference from the mean scores of scikit-learn's search.
"""

from functools import cache, partial

import numpy as np
import sklearn.svm
from sklearn import model_selection

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import OURS, Case, SlowPeer, has_gpu, speedup
from benchmarks.svm import GAMMA, THUNDERSVM, TOLERANCE, clusters

SVM_GRID = {"C": [1, 3, 10, 30, 100], "gamma": [f * GAMMA for f in (0.25, 0.5, 1, 2, 4)]}
BOOSTING_GRID = {
    "learning_rate": [0.05, 0.1, 0.2],
    "max_leaf_nodes": [15, 31, 63, 127],
    "l2_regularization": [0.0, 1.0],
}
LOOP = "our fits in a loop"  # This is scikit-learn's search over our estimator.

table = cache(workloads.table)


def cases():
    if has_gpu():
        model = be.SVC(device="cuda")
        ours, loop = searches(model, SVM_GRID, partial(clusters, 36_000))
        name = "GPU search, SVC, 25 settings, clusters(36_000)"
        yield search_case(name, ours, LOOP, loop, TOLERANCE, 4, recorded={THUNDERSVM: 407})

        model = be.HistGradientBoostingClassifier(early_stopping=False, random_state=0)
        model.set_params(device="cuda")
        ours, loop = searches(model, BOOSTING_GRID, partial(table, 100_000, 28))
        name = "GPU search, boosting, 24 settings, table(100_000, 28)"
        yield search_case(name, ours, LOOP, loop, 0, speedup(3))

    get_data = partial(clusters, 4000)
    ours, _ = searches(be.SVC(device="cpu"), SVM_GRID, get_data)
    _, theirs = searches(sklearn.svm.SVC(), SVM_GRID, get_data, -1, "SVC grid, clusters(4_000)")
    name = "CPU search, SVC, 25 settings, clusters(4_000)"
    yield search_case(name, ours, "scikit-learn", theirs, TOLERANCE, speedup(8))


def search_case(name, ours, peer_name, peer, tolerance, target, **options):
    def error(search):
        return np.abs(np.subtract(mean_scores(search), peer.summary())).max()

    peers = {peer_name: peer}
    return Case(name, {OURS: ours}, error, tolerance, target, slow_peers=peers, **options)


def searches(model, grid, get_data, n_jobs=None, cache_key=None):
    """Make a call of our search over `model`, and a `SlowPeer` of scikit-learn's search."""

    def search(cls):
        return cls(model, grid, cv=5, n_jobs=n_jobs).fit(*get_data())

    theirs = SlowPeer(cache_key, partial(search, model_selection.GridSearchCV), mean_scores)
    return partial(search, be.GridSearchCV), theirs


def mean_scores(search):
    return search.cv_results_["mean_test_score"].tolist()
