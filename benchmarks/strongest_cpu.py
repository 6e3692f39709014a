"""CPU cases beside the strongest peers: oneDAL, and scikit-learn where it comes closest.

oneDAL's cases run only if scikit-learn-intelex is installed. A classifier's error is how far its
accuracy on new rows is below that of the peer. A PCA's is the largest relative error of a variance.
"""

import warnings
from functools import cache, partial

import numpy as np
import sklearn.decomposition
import sklearn.svm
from sklearn.feature_extraction.text import TfidfTransformer

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import OURS, Case, SlowPeer, is_installed, speedup
from breakeven.utils.config import n_threads

ONEDAL, SKLEARN = "oneDAL", "scikit-learn"
FOREST_TOLERANCE, SVM_TOLERANCE, VARIANCE_TOLERANCE = 0.01, 0.001, 1e-4


def cases():
    if is_installed("sklearnex"):
        yield from onedal_cases()
    yield many_classes_case()
    yield flat_spectrum_case()


def onedal_cases():
    from sklearnex import ensemble, svm

    for name, factor in ("RandomForestClassifier", 3), ("ExtraTreesClassifier", 2):
        yield from classifier_cases(
            f"{name}, table(200000, 28)",
            getattr(be, name)(random_state=0, device="cpu"),
            getattr(ensemble, name)(random_state=0, n_jobs=n_threads()),
            partial(workloads.table, n_cols=28),
            (200_000, 100_000),
            (factor, 2),
            FOREST_TOLERANCE,
        )
    for n_rows, n_classes in (36_000, 10), (50_000, 2):
        yield from classifier_cases(
            f"SVC, clusters({n_rows}), {n_classes} classes",
            be.SVC(C=10, gamma=1 / 156, device="cpu"),
            svm.SVC(C=10, gamma=1 / 156),
            partial(merged_clusters, n_classes),
            (n_rows, 5000),
            (2, 1.5),
            SVM_TOLERANCE,
        )


def merged_clusters(n_classes, n_rows, seed):
    X, y = workloads.clusters(n_rows, seed=seed)
    return X, y % n_classes


def classifier_cases(name, ours, theirs, make_data, sizes, factors, tolerance):
    """The fit and the prediction. `sizes` and `factors` have an item for each."""
    train, (X, y) = cache(partial(make_data, sizes[0], seed=5)), make_data(sizes[1], seed=1)
    peer = SlowPeer(None, lambda: theirs.fit(*train()), lambda model: model.score(X, y))
    yield Case(
        f"CPU fit, {name}",
        {OURS: lambda: ours.fit(*train())},
        lambda model: peer.summary() - model.score(X, y),
        tolerance,
        speedup(factors[0]),
        slow_peers={ONEDAL: peer},
    )
    yield Case(
        f"CPU predict, {name}, {sizes[1]:,} rows",
        {OURS: partial(ours.predict, X), ONEDAL: partial(theirs.predict, X)},
        lambda labels: peer.summary() - np.mean(labels == y),
        tolerance,
        speedup(factors[1]),
    )


def many_classes_case():
    random, y = np.random.default_rng(0), np.arange(3000) % 1000
    centres = random.normal(size=(1000, 20))
    X, new_rows = centres[y] + 0.3 * random.normal(size=(2, len(y), 20))

    def fit(model):
        with warnings.catch_warnings(action="ignore"):  # So many classes look like a regression.
            return model.fit(X, y)

    def accuracy(model):
        return model.score(new_rows[:100], y[:100])

    theirs = sklearn.svm.SVC()
    return Case(
        "CPU fit, SVC, 1,000 classes of 3 rows",
        {OURS: partial(fit, be.SVC(device="cpu")), SKLEARN: partial(fit, theirs)},
        lambda model: accuracy(theirs) - accuracy(model),
        SVM_TOLERANCE,
        speedup(1),
    )


def flat_spectrum_case():
    X = TfidfTransformer().fit_transform(workloads.documents(10_000, 20_000)[0])
    theirs = sklearn.decomposition.PCA(100, random_state=0)  # On sparse input, this is exact.
    return Case(
        "CPU fit, PCA, TF-IDF of documents(10000, 20000), 100 components",
        {OURS: partial(be.PCA(100, device="cpu").fit, X), SKLEARN: partial(theirs.fit, X)},
        lambda model: abs(model.explained_variance_ / theirs.explained_variance_ - 1).max(),
        VARIANCE_TOLERANCE,
        speedup(1),
    )
