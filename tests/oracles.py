"""Shared test helpers: data with a known spectrum, float64 reference results, and leak checks."""

import gc
import tracemalloc

import numpy as np
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from breakeven.cuda.gpu import start_gpu


def with_spectrum(n_rows, n_columns, deviations=None, dtype=np.float64, seed=0):
    """Make rows around a non-zero mean, whose principal axes have these standard deviations."""
    rng = np.random.default_rng(seed)
    rank = min(n_rows - 1, n_columns)
    deviations = np.geomspace(8, 0.5, rank) if deviations is None else np.asarray(deviations)
    noise = rng.normal(size=(n_rows, len(deviations)))
    left = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(n_rows - 1)
    right = np.linalg.qr(rng.normal(size=(n_columns, len(deviations))))[0]
    return (left * deviations @ right.T + rng.normal(size=n_columns)).astype(dtype)


def exact_pca(X, n_components=None, **parameters):
    return PCA(n_components, svd_solver="full", **parameters).fit(np.asarray(X, np.float64))


def assert_close(actual, expected, tolerance):
    """Allow an error of `tolerance` times the largest expected value. NaN never passes."""
    assert np.shape(actual) == np.shape(expected)
    scale = np.abs(expected).max(initial=0)
    assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False)


def assert_same_model(model, expected, tolerance=None):
    """Compare the fitted attributes of two PCA models."""
    if tolerance is None:
        tolerance = 1e-4 if model.components_.dtype == np.float32 else 1e-8
    assert (model.n_components_, model.n_samples_) == (expected.n_components_, expected.n_samples_)
    # With as many components as rows, the last has no variance, and any direction will do.
    defined = slice(model.n_samples_ - 1)
    for name in ("explained_variance_", "explained_variance_ratio_", "singular_values_"):
        assert_allclose(
            getattr(model, name)[defined], getattr(expected, name)[defined], rtol=tolerance
        )
    assert_close(model.components_[defined], expected.components_[defined], 20 * tolerance)
    assert_close(model.mean_, expected.mean_, tolerance / 100)
    floor = tolerance * 1e-2 * expected.explained_variance_[0]
    assert_allclose(model.noise_variance_, expected.noise_variance_, rtol=tolerance, atol=floor)


def gpu_bytes_in_use(device):
    if device == "cpu":
        return 0
    api = start_gpu().cuda
    heap = getattr(api, "heap", None)  # Only the emulator has one.
    return heap.used if heap else api.xp.get_default_memory_pool().used_bytes()


def assert_memory_is_flat(call, device, max_host_bytes):
    """Assert that fifty calls leak no memory, even with the cycle collector turned off."""

    def measure_after(count):
        for _ in range(count):
            call()
        # Python keeps up to megabytes of spare tuples. This frees them, and no cycle.
        gc.freeze()
        gc.collect()
        gc.unfreeze()
        return tracemalloc.get_traced_memory()[0], gpu_bytes_in_use(device)

    measure_after(1)
    gc.disable()
    tracemalloc.start()
    try:
        host_before, gpu_before = measure_after(1)
        host_after, gpu_after = measure_after(50)
    finally:
        tracemalloc.stop()
        gc.enable()
    assert gpu_after == gpu_before
    assert host_after - host_before < max_host_bytes
