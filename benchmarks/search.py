"""Whole grid searches: five folds, scoring and the refit.

The error is the largest difference from the reference's mean scores.
"""

from functools import cache, partial

import numpy as np
import sklearn.svm
from sklearn import model_selection

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import OURS, Case, SlowPeer, has_gpu
from benchmarks.svm import GAMMA, THUNDER, TOLERANCE, clusters

SVM_GRID = {"C": [1, 3, 10, 30, 100], "gamma": [f * GAMMA for f in (0.25, 0.5, 1, 2, 4)]}
BOOSTING_GRID = {
    "learning_rate": [0.05, 0.1, 0.2],
    "max_leaf_nodes": [15, 31, 63, 127],
    "l2_regularization": [0.0, 1.0],
}
LOOP = "our fits in a loop"

table = cache(workloads.table)


def cases():
    if has_gpu():
        model, data = be.SVC(device="cuda"), partial(clusters, 36_000)
        ours, loop = searches(model, SVM_GRID, data)
        yield Case(
            "GPU search, SVC, 25 settings, clusters(36_000)",
            {OURS: ours},
            partial(difference, loop),
            TOLERANCE,
            lambda _: 4,
            slow={LOOP: loop},
            recorded={THUNDER: 407},
        )
        model = be.HistGradientBoostingClassifier(
            early_stopping=False, random_state=0, device="cuda"
        )
        ours, loop = searches(model, BOOSTING_GRID, partial(table, 100_000, 28))
        yield Case(
            "GPU search, boosting, 24 settings, table(100_000, 28)",
            {OURS: ours},
            partial(difference, loop),
            0,
            lambda seconds: seconds[LOOP] / 3,
            slow={LOOP: loop},
        )
    data = partial(clusters, 4000)
    ours = searches(be.SVC(device="cpu"), SVM_GRID, data)[0]
    theirs = searches(sklearn.svm.SVC(), SVM_GRID, data, -1, "SVC grid, clusters(4_000)")[1]
    yield Case(
        "CPU search, SVC, 25 settings, clusters(4_000)",
        {OURS: ours},
        partial(difference, theirs),
        TOLERANCE,
        lambda seconds: seconds["scikit-learn"] / 8,
        slow={"scikit-learn": theirs},
    )


def searches(model, grid, data, n_jobs=None, label=None):
    """Our search over the model, and scikit-learn's, which runs once."""

    def search(kind):
        return kind(model, grid, cv=5, n_jobs=n_jobs).fit(*data())

    theirs = SlowPeer(label, partial(search, model_selection.GridSearchCV), mean_scores)
    return partial(search, be.GridSearchCV), theirs


def mean_scores(search):
    return search.cv_results_["mean_test_score"].tolist()


def difference(reference, search):
    return np.abs(np.subtract(mean_scores(search), reference.summary())).max()
