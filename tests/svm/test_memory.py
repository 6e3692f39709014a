"""Fits that are short of memory or very large: submatrices, the ring cache, and working sets."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import breakeven as be
from breakeven.cuda.gpu import start_gpu
from breakeven.data.memory import HostMemory
from breakeven.svm.cpu import backend as cpu_backend
from breakeven.svm.kernel_cache import KernelCache
from breakeven.svm.points import DensePoints
from breakeven.svm.structs import EMPTY
from breakeven.svm.workspace import SvmWorkspace
from tests.svm.samples import (
    ESTIMATORS,
    assert_same_solution,
    blobs,
    problem,
    sklearn_counterpart,
    wide_sparse,
)


@pytest.fixture
def cache_shapes(monkeypatch):
    """Record the slots and the rows of each kernel cache that is made."""
    shapes, make = [], KernelCache.__init__

    def record(cache, points, n_slots, is_full, space=None):
        shapes.append((n_slots, len(points)))
        make(cache, points, n_slots, is_full, space)

    monkeypatch.setattr(KernelCache, "__init__", record)
    return shapes


def fit_within(n_bytes, model, X, y, monkeypatch):
    with monkeypatch.context() as patch, be.config(gpu_memory_limit=n_bytes):
        patch.setattr(HostMemory, "capacity", n_bytes)
        return model.fit(X, y)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_ring_cache_matches_libsvm(device, cls, cache_shapes, monkeypatch):
    X, y = problem(cls, 600, n_classes=2)
    model = fit_within(1_500_000, cls(tol=1e-5, device=device), X, y, monkeypatch)
    assert all(n_slots < 0.7 * n_rows for n_slots, n_rows in cache_shapes)
    assert_same_solution(model, sklearn_counterpart(model).fit(X, y), X, 1e-3)


@pytest.mark.parametrize("form", ["sparse", "precomputed"])
def test_a_ring_cache_of_sparse_or_precomputed_rows(device, form, cache_shapes, monkeypatch):
    X, y = wide_sparse(600, 2000)
    X, y = X if form == "sparse" else rbf_kernel(X, gamma=0.1), y % 2
    model = be.SVC(kernel="rbf" if form == "sparse" else form, tol=1e-5, device=device)
    fit_within(1_700_000, model, X, y, monkeypatch)
    assert all(n_slots < n_rows for n_slots, n_rows in cache_shapes)
    assert_same_solution(model, sklearn_counterpart(model).fit(X, y), X)


def test_classes_are_split_into_submatrices(device, cache_shapes, monkeypatch):
    X, y = blobs(800, n_classes=10)
    y[y >= 6] = 3  # One class is too large for any submatrix.
    model = be.SVC(tol=1e-5, probability=True, random_state=0, device=device)
    probabilities = model.fit(X, y).predict_proba(X)
    cache_shapes.clear()
    fit_within(1_300_000, model, X, y, monkeypatch)
    assert max(n_rows for _, n_rows in cache_shapes) < 800
    assert {n_slots == n_rows for n_slots, n_rows in cache_shapes} == {True, False}
    assert_same_solution(
        model, sklearn_counterpart(model.set_params(probability=False)).fit(X, y), X
    )
    assert_allclose(model.set_params(probability=True).predict_proba(X), probabilities, atol=1e-4)


def test_the_gpu_memory_limit_is_kept(emulated_card):
    X, y = blobs(1500, n_classes=2)
    with be.config(gpu_memory_limit="3MB"):
        be.SVC(device="cuda").fit(X, y).predict(X)
    assert emulated_card.heap.peak < 3e6


@pytest.mark.usefixtures("auto_picks_the_gpu")
@pytest.mark.parametrize(("limit", "cause"), [("20kB", "centred copy"), ("200kB", "for its cache")])
def test_too_little_memory(card, limit, cause):
    X, y = blobs(600, n_classes=2)
    with be.config(gpu_memory_limit=limit):
        with pytest.raises(MemoryError, match=cause):
            be.SVC(device="cuda").fit(X, y)
        model = be.SVC(tol=1e-5).fit(X, y)
    assert model.report_.device == "cpu" and cause in model.report_.reason
    assert_same_solution(model, sklearn_counterpart(model).fit(X, y), X)


def test_sparse_input_stays_sparse():
    X, y = wide_sparse(500)
    be.SVC(device="cpu").fit(X, y).predict(X)
    tracemalloc.start()
    try:
        be.SVC(device="cpu").fit(X, y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < 500 * 50_000 / 4
    finally:
        tracemalloc.stop()


def test_a_ring_cache_holds_the_requested_rows():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(40, 3))
    cache = KernelCache(DensePoints(HostMemory(), (matrix**2).sum(axis=1), matrix), 13, False)
    for _ in range(300):
        rows = rng.integers(EMPTY, rng.choice([15, 40]), (1, rng.integers(1, 14)))
        slots, is_asked = cache.load_rows(rows), rows != EMPTY
        assert (slots[~is_asked] == EMPTY).all()
        assert_allclose(
            cache.dot_products.values[slots[is_asked]], matrix[rows[is_asked]] @ matrix.T
        )


@pytest.mark.parametrize("cls", [be.SVC, be.NuSVR])
def test_threads_that_share_a_round(cls, monkeypatch):
    X, y = problem(cls, 500, n_classes=2)
    monkeypatch.setattr(cpu_backend, "MIN_INTRA_VARIABLES", 50)
    with be.config(n_threads=3):
        model = cls(tol=1e-5, device="cpu").fit(X, y)
    assert_same_solution(model, sklearn_counterpart(model).fit(X, y), X)


@pytest.mark.parametrize("set_size", [512, 1024])
def test_large_working_sets(device, set_size, monkeypatch):
    X, y = blobs(1200, n_classes=2)
    monkeypatch.setattr(SvmWorkspace, "_working_set_size", lambda *_: set_size)
    model = be.NuSVC(tol=1e-4, device=device).fit(X, y)
    assert_same_solution(model, sklearn_counterpart(model).fit(X, y), X, 1e-3)


@pytest.mark.large
def test_a_matrix_of_more_than_2_to_the_31_cells(real_card, cache_shapes):
    X, y = blobs(50_000, n_classes=20)
    if start_gpu().cuda.free_bytes() < 20e9:
        pytest.skip("needs 20 GB of free GPU memory")
    model = be.SVC(gamma=0.1, device="cuda").fit(X, y)
    expected = sklearn_counterpart(model).fit(X[y >= 18], y[y >= 18])
    assert cache_shapes == [(50_000, 50_000)]
    values = model.set_params(decision_function_shape="ovo").decision_function(X[:500])
    assert_allclose(-values[:, -1], expected.decision_function(X[:500]), atol=5e-3)
