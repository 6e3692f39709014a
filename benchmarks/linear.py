"""`LinearSVC` and `TruncatedSVD`, on dense rows and on TF-IDF.

An SVM's error is the excess of its objective over that of a fit with `tol=1e-7`, which the tests
compare with LIBLINEAR's. An SVD's is the largest relative difference from ARPACK's singular values.
"""

from functools import cache, partial

import numpy as np
import scipy.sparse.linalg
import sklearn.decomposition
import sklearn.svm
from sklearn.feature_extraction.text import TfidfTransformer

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import DEVICE_NAMES, OURS, Case, available_devices, has_gpu, speedup

TOLERANCE = 1e-4
PEER, CUML = "scikit-learn", "cuML, recorded"


def cases():
    if has_gpu():
        yield svm_case("clusters(1_000_000), binary", binary(1_000_000), 0.15, cuml=0.715)
        yield svm_case(
            "clusters(200_000), 10 classes", workloads.clusters(200_000), 0.06, cuml=0.157
        )
    yield svm_case("clusters(200_000), binary", binary(200_000), speedup(3))
    yield svm_case("clusters(50_000), 10 classes", workloads.clusters(50_000), speedup(3))
    for n_rows in (100_000, 30_000):
        yield svm_case(f"TF-IDF of {n_rows:,} x 50,000", tf_idf(n_rows), speedup(1.5))
    name = "TF-IDF of 100,000 x 50,000, hinge"
    yield svm_case(name, tf_idf(100_000), speedup(1), loss="hinge")
    yield svm_case("TF-IDF of 30,000 x 50,000, L1", tf_idf(30_000), speedup(1.5), penalty="l1")
    for device in available_devices():
        yield svd_case(device)


def binary(n_rows):
    X, y = workloads.clusters(n_rows)
    return X, y % 2


@cache
def tf_idf(n_rows):
    counts, y = workloads.documents(n_rows, 50_000)
    return TfidfTransformer().fit_transform(counts.astype(np.float64)), y


def svm_case(label, data, target, cuml=None, **parameters):
    """A case with cuML's recorded time is for the GPU."""
    device = "cuda" if cuml else "cpu"
    model = partial(be.LinearSVC, device=device, **parameters)
    calls = {OURS: lambda: model().fit(*data)}
    if not cuml:
        calls[PEER] = lambda: sklearn.svm.LinearSVC(**parameters).fit(*data)

    def error(fitted):
        return objective(fitted, *data) / objective(model(tol=1e-7).fit(*data), *data) - 1

    name, recorded = f"{DEVICE_NAMES[device]}, LinearSVC, {label}", {CUML: cuml} if cuml else {}
    return Case(name, calls, error, TOLERANCE, target, recorded=recorded)


def objective(model, X, y):
    scores = X @ model.coef_.T + model.intercept_
    is_positive = y[:, None] == model.classes_[-len(model.coef_) :]
    residuals = (1 - np.where(is_positive, scores, -scores)).clip(0)
    losses = residuals if model.loss == "hinge" else residuals**2
    weights = np.append(model.coef_, model.intercept_)
    penalty = abs(weights).sum() if model.penalty == "l1" else weights @ weights / 2
    return penalty + model.C * losses.sum()


def svd_case(device):
    X, _ = tf_idf(100_000)
    models = {
        OURS: be.TruncatedSVD(100, device=device),
        PEER: sklearn.decomposition.TruncatedSVD(100, random_state=0),
    }
    calls = {name: partial(model.fit_transform, X) for name, model in models.items()}
    name = f"{DEVICE_NAMES[device]}, TruncatedSVD(100), TF-IDF of 100,000 x 50,000"
    return Case(name, calls, svd_error, TOLERANCE, speedup(10 if device == "cuda" else 1))


def svd_error(scores):
    return abs(np.linalg.norm(scores, axis=0) / _singular_values() - 1).max()


@cache
def _singular_values():
    values = scipy.sparse.linalg.svds(tf_idf(100_000)[0], 100, return_singular_vectors=False)
    return np.sort(values)[::-1]
