"""CPU cases beside the strongest peers: oneDAL, and scikit-learn where it comes closest.

oneDAL runs if scikit-learn-intelex is installed. Without it, a machine with 16 threads compares
with its recorded times. A classifier's error is how far its accuracy on new rows is below that of
the peer. A PCA's is the largest relative error of a variance.
"""

import warnings
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import sklearn.decomposition
import sklearn.svm
from sklearn.feature_extraction.text import TfidfTransformer

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import OURS, Case, SlowPeer, is_installed, speedup
from breakeven.utils.config import n_threads

ONEDAL, RECORDED_ONEDAL, SKLEARN = "oneDAL", "oneDAL, recorded", "scikit-learn"
FOREST_TOLERANCE, SVM_TOLERANCE, VARIANCE_TOLERANCE = 0.01, 0.001, 1e-4
RECORDED_THREADS = 16


class Recorded(NamedTuple):
    """oneDAL 2026.2's accuracy, and its seconds on 16 Xeon cores where those were measured."""

    accuracy: float
    fit_seconds: float
    predict_seconds: float | None = None


def cases():
    for name, factor, recorded in (
        ("RandomForestClassifier", 3, Recorded(0.8208, 2.01, 0.065)),
        ("ExtraTreesClassifier", 2, Recorded(0.8039, 2.45)),
    ):
        yield from classifier_cases(
            f"{name}, table(200000, 28)",
            getattr(be, name)(random_state=0, n_jobs=n_threads(), device="cpu"),
            recorded,
            partial(workloads.table, n_cols=28),
            (200_000, 100_000),
            (factor, 2),
            FOREST_TOLERANCE,
        )
    for n_rows, n_classes, recorded in (
        (36_000, 10, Recorded(0.9146, 1.73)),
        (50_000, 2, Recorded(0.9468, 5.44, 0.038)),
    ):
        yield from classifier_cases(
            f"SVC, clusters({n_rows}), {n_classes} classes",
            be.SVC(C=10, gamma=1 / 156, device="cpu"),
            recorded,
            partial(merged_clusters, n_classes),
            (n_rows, 5000),
            (2, 1.5),
            SVM_TOLERANCE,
        )
    yield many_classes_case()
    yield flat_spectrum_case()


def merged_clusters(n_classes, n_rows, seed):
    X, y = workloads.clusters(n_rows, seed=seed)
    return X, y % n_classes


def onedal_equivalent(model):
    from sklearnex import ensemble, svm

    if isinstance(model, be.SVC):
        return svm.SVC(C=model.C, gamma=model.gamma)
    return getattr(ensemble, type(model).__name__)(random_state=0, n_jobs=model.n_jobs)


def classifier_cases(name, ours, recorded, make_data, sizes, factors, tolerance):
    """The fit and the prediction. `sizes` and `factors` have an item for each."""
    train, (X, y) = cache(partial(make_data, sizes[0], seed=5)), make_data(sizes[1], seed=1)
    fit = Case(
        f"CPU fit, {name}",
        {OURS: lambda: ours.fit(*train())},
        lambda model: recorded.accuracy - model.score(X, y),
        tolerance,
        speedup(factors[0]),
    )
    predict = Case(
        f"CPU predict, {name}, {sizes[1]:,} rows",
        {OURS: partial(ours.predict, X)},
        lambda labels: recorded.accuracy - np.mean(labels == y),
        tolerance,
        speedup(factors[1]),
    )
    if is_installed("sklearnex"):
        theirs = onedal_equivalent(ours)
        peer = SlowPeer(None, lambda: theirs.fit(*train()), lambda model: model.score(X, y))
        yield replace(fit, slow_peers={ONEDAL: peer})
        yield replace(predict, calls=predict.calls | {ONEDAL: partial(theirs.predict, X)})
    elif n_threads() == RECORDED_THREADS:
        yield replace(fit, recorded={RECORDED_ONEDAL: recorded.fit_seconds})
        if recorded.predict_seconds:
            yield replace(predict, recorded={RECORDED_ONEDAL: recorded.predict_seconds})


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
