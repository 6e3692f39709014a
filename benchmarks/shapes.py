"""Shapes and input types that no other suite covers. The target is to be no slower than any peer.

Boosting takes 25 rounds, a forest 16 trees, PCA 5 components and an SVM the first 5,000 rows. A
classifier's error is how far its accuracy on new rows falls short of the last peer's. PCA's is the
fraction by which the sum of its variances falls short.
"""

from functools import lru_cache, partial

import numpy as np
import pandas as pd
import sklearn.ensemble
import sklearn.svm
from sklearn.base import clone

import breakeven as be
from benchmarks import boosting, pca, workloads
from benchmarks.harness import (
    DEVICE_NAMES,
    OURS,
    Case,
    SlowPeer,
    available_devices,
    is_installed,
    speedup,
)

ROUNDS, TREES, COMPONENTS, SVM_ROWS, TEST_ROWS = 25, 16, 5, 5000, 20_000
TOLERANCE = 0.01
# Forests and SVMs on a GPU are compared with this, since no GPU peer has been measured for them.
OUR_CPU = "our CPU"


def in_float64(n_rows, seed=0):
    """Make float64 data whose values float32 cannot hold."""
    X, y = workloads.decaying(n_rows, 28, seed=seed)
    return X * np.random.default_rng(seed).uniform(1, 1 + 1e-6, X.shape), y


def as_frame(n_rows, seed=0):
    """Make a pandas frame of float64, float32 and integer columns."""
    X, y = workloads.decaying(n_rows, 28, seed=seed)
    dtypes = np.float64, np.float32, np.int64
    columns = {f"x{j}": (100 * column).astype(dtypes[j % 3]) for j, column in enumerate(X.T)}
    return pd.DataFrame(columns), y


# Each shape has a number of rows, and a function that makes any number of them.
SHAPES = {
    "100,000 x 2,000": (100_000, partial(workloads.decaying, n_cols=2000)),
    "5M x 8": (5_000_000, partial(workloads.decaying, n_cols=8)),
    "100,000 x 28, 100 classes": (100_000, partial(workloads.decaying, n_cols=28, n_classes=100)),
    "500,000 x 30, 24 categorical": (500_000, partial(workloads.categories, n_cols=30)),
    "1M x 28, float64": (1_000_000, in_float64),
    "100,000 x 10,000, sparse": (100_000, partial(workloads.documents, n_cols=10_000)),
    "1M x 28, pandas": (1_000_000, as_frame),
}


def cases():
    for shape in SHAPES:
        for device in available_devices():
            yield boosting_case(shape, device)
            yield forest_case(shape, device)
            if "categorical" not in shape:
                yield svm_case(shape, device)
            if "categorical" not in shape and "classes" not in shape:
                yield pca_case(shape, device)


def boosting_case(shape, device):
    ours = boosting.ours(device, 31)
    peers = {}
    if boosting.has_xgboost_cuda() if device == "cuda" else is_installed("xgboost"):
        peers["XGBoost"] = boosting.xgboost(device, 31).set_params(enable_categorical=True)
    if device == "cpu" and "sparse" not in shape:
        peers["scikit-learn"] = boosting.scikit_learn(31)
    if device == "cpu" or not peers:
        peers["LightGBM"] = boosting.lightgbm_cpu(31)
    for model in (ours, *peers.values()):  # Peers diverge on 100 classes without an L2 penalty.
        if hasattr(model, "max_iter"):
            model.set_params(max_iter=ROUNDS, l2_regularization=1)
        else:
            model.set_params(n_estimators=ROUNDS, reg_lambda=1)
    calls = {name: partial(fit, peer, shape) for name, peer in peers.items()}
    return shape_case("boosting", shape, device, partial(fit, ours, shape), calls, scorer(shape))


def forest_case(shape, device):
    def call(library, **options):
        model = library.RandomForestClassifier(TREES, random_state=0, n_jobs=-1, **options)
        return partial(fit, model, shape, prepare)

    prepare = as_codes if device == "cpu" else unchanged
    peers = {OUR_CPU: call(be, device="cpu")}
    if device == "cpu":
        peers = {"scikit-learn": call(sklearn.ensemble)}
    quality = scorer(shape, prepare)
    return shape_case("forest", shape, device, call(be, device=device), peers, quality)


def svm_case(shape, device):
    def call(model):
        return partial(fit, model, shape, partial(first_rows, SVM_ROWS))

    peers = {OUR_CPU: call(be.SVC(device="cpu"))}
    if device == "cpu":
        peers = {"scikit-learn": call(sklearn.svm.SVC())}
    quality = scorer(shape, partial(first_rows, 2000))
    return shape_case("SVC", shape, device, call(be.SVC(device=device)), peers, quality)


def pca_case(shape, device):
    def call(transform, **options):
        return lambda n_rows=None: transform(rows(shape, n_rows)[0], COMPONENTS, **options)

    def log_variance(result):
        return float(np.log(be.to_host(result[1]).sum(dtype=np.float64)))

    peers = {"scikit-learn": call(pca.scikit_learn)}
    if device == "cuda" and "sparse" not in shape:
        peers = {"CuPy": call(lambda X, count: pca.cupy_eigh(np.asarray(X), count))}
    return shape_case("PCA", shape, device, call(pca.ours, device=device), peers, log_variance)


def shape_case(family, shape, device, ours, peers, quality):
    """Make a case whose peers each run once. `quality` scores a result, and higher is better."""
    name = f"{DEVICE_NAMES[device]} {family}, {shape}"
    slow = {
        peer: SlowPeer(None if peer == OUR_CPU else f"{peer}: {name}", call, quality)
        for peer, call in peers.items()
    }
    for peer in slow.values() if device == "cuda" else ():
        peer.warm_up = partial(peer.call, n_rows=SVM_ROWS)
    *_, reference = slow.values()

    def shortfall(result):
        return reference.summary() - quality(result)

    tolerance = pca.TOLERANCE if family == "PCA" else TOLERANCE
    return Case(name, {OURS: ours}, shortfall, tolerance, speedup(1), slow_peers=slow)


@lru_cache(2)
def data(shape, seed=0):
    """Make the training rows, or with another seed, the test rows."""
    n_rows, make = SHAPES[shape]
    return make(TEST_ROWS if seed else n_rows, seed=seed)


def unchanged(X, y):
    return X, y


def as_codes(X, y):
    """Replace categories by their codes, since scikit-learn's forests take only numbers."""
    if isinstance(X, pd.DataFrame):
        X = X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})
    return X, y


def first_rows(count, X, y):
    return X[:count], y[:count]


def rows(shape, count):
    return first_rows(count, *data(shape)) if count else data(shape)


def fit(model, shape, prepare=unchanged, n_rows=None):
    return boosting.fit_fastest(clone(model), *prepare(*rows(shape, n_rows)))


def scorer(shape, prepare=unchanged):
    """Make a function that gives a model's accuracy on the test rows."""
    return lambda model: float(model.score(*prepare(*data(shape, seed=1))))
