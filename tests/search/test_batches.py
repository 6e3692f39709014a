"""Tests that batched fits share their work, and score as separate fits would."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import breakeven as be
from breakeven.data.memory import HostMemory
from breakeven.svm import batches
from breakeven.svm.kernel_cache import KernelCache
from breakeven.trees.binning import BinMapper
from tests.search.helpers import SMALL_BOOSTER, SVM_GRID, TIGHT_TOL, compare, record_calls
from tests.svm.samples import blobs, problem, wide_sparse


def test_svms_are_one_batch(device, monkeypatch):
    X, y = blobs(150)
    X[:50] *= 3  # Each fold has its own gamma="scale", and its own balanced weights.
    y[:30] = 0
    model = be.SVC(class_weight="balanced", tol=TIGHT_TOL, device=device)
    margin = make_scorer(mean_margin, response_method="decision_function")
    scoring = {"accuracy": "accuracy", "margin": margin}
    search = compare(
        model, SVM_GRID, X, y, cv=KFold(3), scoring=scoring, refit="margin", return_train_score=True
    )
    assert search.report_.device == device and "other fits" not in search.report_.phases
    assert_array_equal(search.predict(X), search.best_estimator_.predict(X))
    kernel_caches = record_calls(monkeypatch, KernelCache, "__init__")
    be.GridSearchCV(model.set_params(tol=1e-3), SVM_GRID, refit=False).fit(X, y)
    assert len(kernel_caches) == 1


def mean_margin(y, values):
    return values[np.arange(len(y)), y].mean()


def test_a_larger_c_warm_starts_from_a_smaller_one(device):
    X, y = blobs(150)
    search = be.GridSearchCV(
        be.SVC(gamma=2, device=device), {"C": [1000, 100]}, scoring=lambda m, X, y: m.n_iter_.sum()
    )
    large_c, small_c = search.fit(X, y).cv_results_["mean_test_score"]
    assert large_c == 0 and small_c > 100  # No coefficient reaches C=100, so that solution stands.


@pytest.mark.parametrize(
    ("cls", "grid"),
    [
        (be.SVR, {"C": [0.1, 2], "epsilon": [0.05, 0.3], "kernel": ["rbf", "poly"]}),
        (be.NuSVR, {"C": [0.1, 2], "nu": [0.2, 0.6]}),
        (be.NuSVC, {"nu": [0.3, 0.45], "class_weight": [None, {0: 1.5}]}),
        (be.SVC, {"C": [0.1, 1], "kernel": ["linear", "sigmoid"], "gamma": [0.01]}),
    ],
)
def test_svm_classes_with_weights_and_groups(device, cls, grid):
    X, y = problem(cls, 120)
    fit_params = {"sample_weight": np.resize([0, 1, 2.5, 1], 120), "groups": np.arange(120) % 7}
    compare(cls(tol=TIGHT_TOL, device=device), grid, X, y, fit_params=fit_params, cv=GroupKFold(3))


def test_without_a_target(device):
    model, grid = be.OneClassSVM(tol=TIGHT_TOL, device=device), {"nu": [0.1, 0.5]}
    compare(model, grid, blobs(120)[0], None, scoring=lambda m, X: m.score_samples(X).mean())


@pytest.mark.parametrize(
    "cv",
    [
        ShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=0),
        TimeSeriesSplit(2),
        [(np.random.default_rng(0).integers(60, size=80), list(range(-40, 0)))],
        [(np.arange(120) % 3 > 0, np.arange(120) % 3 == 0)],
    ],
)
def test_splitters(device, cv):
    compare(be.SVR(tol=TIGHT_TOL, device=device), SVM_GRID, *problem(be.SVR, 120), cv=cv)


def test_a_class_missing_from_a_fold(device):
    X, y = blobs(120)
    y[:6] = -1
    compare(be.SVC(tol=TIGHT_TOL, device=device), SVM_GRID, X, y.astype(str), cv=KFold(3))


@pytest.mark.parametrize("form", ["sparse", "precomputed", "frame", "table"])
def test_forms_of_input(device, form, as_parquet):
    X, y = wide_sparse(120) if form == "sparse" else blobs(120)
    makers = {"precomputed": rbf_kernel, "frame": pd.DataFrame, "table": as_parquet}
    model = be.SVR(kernel=form if form == "precomputed" else "rbf", tol=TIGHT_TOL, device=device)
    X = makers.get(form, lambda X: X)(X)
    compare(model, {"C": [0.3, 3]}, X, pd.Series(y, index=range(5, 125)))
    compare(model, {"C": [1]}, X, y, scoring=lambda m, X, y: m.score(X, y) + m.n_features_in_)


@pytest.mark.parametrize("cls", [be.SVC, be.HistGradientBoostingClassifier])
def test_gpu_input(card, cls):
    X, y = blobs(120)
    search = be.GridSearchCV(cls(), {"max_iter": [3]}, cv=2, device="cuda")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        expected = search.fit(X, y).best_score_
        assert search.fit(be.to_device(X), be.to_device(y)).best_score_ == expected
    assert search.report_.device == search.best_estimator_.report_.device == "cuda"


def test_probabilities(device):
    model = be.SVC(probability=True, random_state=0, tol=TIGHT_TOL, device=device)
    compare(model, {"C": [0.3, 3]}, *blobs(90), scoring="neg_log_loss", cv=2)


def test_a_batch_larger_than_memory_runs_in_parts(device, monkeypatch):
    X, y = problem(be.SVR, 500)
    model, options = be.SVR(tol=1e-4, device=device), {"cv": 2, "refit": False}
    expected = be.GridSearchCV(model, SVM_GRID, **options).fit(X, y).cv_results_["mean_test_score"]
    monkeypatch.setattr(HostMemory, "capacity", 1_200_000)
    solves = record_calls(monkeypatch, batches, "solve")
    with be.config(gpu_memory_limit=1_200_000):
        search = be.GridSearchCV(model, SVM_GRID, **options).fit(X, y)
    assert len(solves) > 1
    assert_allclose(search.cv_results_["mean_test_score"], expected, atol=1e-4)


def test_trees_score_exactly_and_are_binned_once_per_split(device, monkeypatch):
    X, y = blobs(300, n_classes=2)
    X[::7, 0] = np.nan
    model = be.HistGradientBoostingClassifier(early_stopping=True, device=device, **SMALL_BOOSTER)
    grid = {"learning_rate": [0.1, 0.5], "max_bins": [4, 255]}
    fit_params = {"sample_weight": np.resize([0, 1, 2.5], 300)}
    scoring = ["accuracy", "roc_auc", "neg_log_loss"]
    compare(model, grid, X, y, 0, fit_params, scoring=scoring, refit=False, return_train_score=True)
    binnings = record_calls(monkeypatch, BinMapper, "find")
    be.GridSearchCV(model.set_params(random_state=None), grid, cv=3, refit=False).fit(X, y)
    assert len(binnings) == 3 * 2


def test_trees_on_categories(device):
    X, y = problem(be.SVR)
    frame = pd.DataFrame({"size": X[:, 0], "group": pd.cut(X[:, 1], 5).astype(str)})
    model = be.HistGradientBoostingRegressor(device=device, **SMALL_BOOSTER)
    search = compare(model, {"learning_rate": [0.1, 0.5]}, frame, y, 0)
    assert search.feature_names_in_.tolist() == ["size", "group"]


def test_the_data_is_uploaded_once(card):
    X, y = blobs(400, 300, 2)
    grid = {"n_components": [1, 2, 3, 4]}
    search = be.GridSearchCV(be.PCA(device="cuda"), grid, scoring=first_variance, refit=False)
    assert X.nbytes < search.fit(X, y).report_.bytes_moved < 2 * X.nbytes


def first_variance(model, X, y):
    return model.explained_variance_[0]


def test_pca(device):
    compare(be.PCA(device=device), {"n_components": [1, 3]}, blobs()[0], None, 1e-9)


def test_splits_do_not_each_hold_a_copy_of_the_data():
    X, y = blobs(60, 4000)
    search = be.GridSearchCV(be.SVC(device="cpu"), {"C": [1]}, cv=15, return_train_score=True)
    search.fit(X, y)
    tracemalloc.start()
    search.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * X.nbytes
