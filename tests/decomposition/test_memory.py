"""Tests of how much memory PCA uses, and of streaming data that does not fit."""

import gc
import tracemalloc

import numpy as np
import psutil
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import breakeven as be
from tests.oracles import (
    assert_close,
    assert_same_model,
    exact_pca,
    gpu_bytes_in_use,
    with_spectrum,
)


def peak_bytes(call):
    call()  # The first call compiles kernels, which has its own peak.
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("options", [{}, {"scale": True, "missing": "mean"}])
def test_few_components_do_not_copy_the_data(options):
    X = with_spectrum(8000, 2000, [30, 20, 10], np.float32)
    X += np.random.default_rng(0).random(X.shape, np.float32)
    with be.config(n_threads=2):
        peak = peak_bytes(lambda: be.PCA(2, device="cpu", **options).fit_transform(X))
    assert peak < 0.1 * X.nbytes


def test_very_wide_data_needs_memory_proportional_to_its_size():
    X = with_spectrum(20, 200_000)
    model = be.PCA(5, device="cpu")
    assert peak_bytes(lambda: model.fit_transform(X)) < 3 * X.nbytes
    assert_same_model(model, exact_pca(X, 5))


@pytest.mark.large
def test_very_wide_data_on_a_gpu():
    X = with_spectrum(20, 200_000)
    assert_same_model(be.PCA(5, device="cuda").fit(X), exact_pca(X, 5))


def test_sparse_data_is_never_made_dense():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((20_000, 30_000), density=2e-4, random_state=rng, format="csr")
    X.data[X.indices < 3] *= 100
    model = be.PCA(2, device="cpu")
    assert peak_bytes(lambda: model.fit_transform(X)) < 50e6
    assert_allclose(model.transform(X).var(axis=0, ddof=1), model.explained_variance_)


@pytest.mark.parametrize("form", ["array", "sparse", "parquet"])
@pytest.mark.parametrize("shape", [(3000, 24), (40, 500)])
def test_data_larger_than_the_gpu_limit_streams(card, shape, form, as_parquet):
    X = with_spectrum(*shape)
    data = {"array": np.asarray, "sparse": scipy.sparse.csr_array, "parquet": as_parquet}[form](X)
    model, expected = be.PCA(2, device="cuda"), exact_pca(X, 2)
    with be.config(gpu_memory_limit=X.nbytes):
        scores = model.fit_transform(data)
    assert model.report_.bytes_moved > 2 * X.nbytes
    assert_same_model(model, expected)
    assert_close(scores, expected.transform(X), 1e-8)


def test_streaming_respects_the_gpu_limit(emulated_card):
    X = with_spectrum(6000, 24)
    with be.config(gpu_memory_limit=X.nbytes // 2):
        be.PCA(2, device="cuda").fit_transform(X)
    assert 0 < emulated_card.heap.peak < X.nbytes // 2


def test_a_file_larger_than_host_memory_streams(as_parquet, monkeypatch):
    X = with_spectrum(100_000, 12)
    table, model = as_parquet(X), be.PCA(2, device="cpu")
    monkeypatch.setattr("breakeven.data.memory.HostMemory.capacity", X.nbytes // 2)
    assert peak_bytes(lambda: model.fit(table)) < X.nbytes // 2
    assert_same_model(model, exact_pca(X, 2))


def test_repeated_fits_do_not_leak_memory(device):
    X = with_spectrum(1500, 12)

    def used_after(n_rounds):
        for _ in range(n_rounds):
            data = X.copy()
            be.PCA(2, device=device).fit(data).transform(data[:50])
        return psutil.Process().memory_info().rss, gpu_bytes_in_use(device)

    gc.disable()
    try:
        (host, on_gpu), (later_host, later_on_gpu) = used_after(3), used_after(200)
    finally:
        gc.enable()
    assert later_on_gpu == on_gpu
    assert later_host - host < 40 * X.nbytes
