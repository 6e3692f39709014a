"""A real GPU beside other GPUs and other libraries."""

import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import breakeven as be
from breakeven.cuda import cupy_api


def test_a_gpu_that_is_not_current_is_used_without_giving_the_thread_a_context(
    real_card, monkeypatch
):
    """With one GPU, this can only pretend that another is current."""

    def context():
        real_card.driver.cuCtxGetCurrent(ctypes.byref(handle := ctypes.c_void_p()))
        return handle.value

    def fit():
        model = be.HistGradientBoostingRegressor(max_iter=3, random_state=0, device="cuda:0")
        model.fit(X, X[:, 0])
        return model, model.predict(X), context()

    X = np.random.default_rng(0).normal(size=(100_000, 4))
    monkeypatch.setattr(cupy_api, "current_index", lambda: 1)
    with ThreadPoolExecutor(1) as new_thread:
        model, predictions, left_behind = new_thread.submit(fit).result()
    assert left_behind is None
    assert np.array_equal(predictions, model.set_params(device="cpu").fit(X, X[:, 0]).predict(X))


RMM_SCRIPT = """
import cupy, numpy as np, rmm, rmm.allocators.cupy, breakeven as be
from breakeven.planner.machine import gpu_machine

size = int(0.9 * cupy.cuda.runtime.memGetInfo()[0]) // 1024 * 1024
pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), size)
rmm.mr.set_current_device_resource(rmm.mr.StatisticsResourceAdaptor(pool))
cupy.cuda.set_allocator(rmm.allocators.cupy.rmm_cupy_allocator)
held = cupy.empty(size // 2, np.uint8)
free = (gpu_machine(None).capacity - cupy.cuda.runtime.memGetInfo()[0]) / size
assert 0.48 < free <= 0.5, free
X = np.random.default_rng(0).normal(size=(10_000, 4))
assert be.RandomForestRegressor(5, device="cuda").fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99
assert pool.pool_size() == size
"""


def test_the_free_memory_in_an_rmm_pool_counts(real_card, worker_id):
    pytest.importorskip("rmm")
    if worker_id != "master":
        pytest.skip("It takes most of the GPU, so it cannot run beside other tests.")
    result = subprocess.run([sys.executable, "-c", RMM_SCRIPT], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
