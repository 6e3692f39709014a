"""Copies to and from the GPU, and the pinned buffers and threads that stage them."""

import ctypes
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numba
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import breakeven as be
from breakeven.cuda import copy_threads, gpu, staged_copy, staging
from breakeven.cuda.errors import CudaError


def assert_round_trip(data, expected):
    on_gpu = be.to_device(data)
    assert_array_equal(on_gpu.get(), expected, strict=True)
    assert_array_equal(be.to_host(on_gpu), expected, strict=True)


def random_bytes(count, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count), np.uint8)


def address_of_function(function):
    return ctypes.cast(function, ctypes.c_void_p).value


@pytest.mark.parametrize("n_threads", [1, 3, 20])
@pytest.mark.parametrize(
    ("n_buffers", "extra"), [(0, 0), (0, 5), (1, 0), (1, 1), (3, -1), (13, 77), (27, 0)]
)
def test_sizes_near_multiples_of_a_staging_buffer(card, n_buffers, extra, n_threads):
    data = random_bytes(n_buffers * staging.BUFFER_BYTES + extra)
    with be.config(n_threads=n_threads):
        assert_round_trip(data, data)


def test_consecutive_and_concurrent_copies_do_not_overwrite_each_other(card):
    arrays = [random_bytes(staging.BUFFER_BYTES * (1 + seed % 4) - 9, seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        copies = [*map(be.to_device, arrays), *pool.map(be.to_device, arrays)]
    for copy, array in zip(copies, arrays * 2, strict=True):
        assert_array_equal(copy.get(), array)


@pytest.mark.parametrize("n_bytes", [257, 319, 320, 1001])
def test_rows_that_start_anywhere_in_a_cache_line(card, n_bytes):
    rows = random_bytes(5000 * 1100).reshape(5000, 1100)[:, 3 : 3 + n_bytes]
    subset = rows[: staging.MAX_NONTEMPORAL_BYTES // n_bytes]
    assert_round_trip(subset, subset)


@pytest.mark.parametrize(
    ("extra", "n_threads", "is_nontemporal"), [(0, 3, True), (1, 3, False), (1, 2, True)]
)
def test_which_uploads_bypass_the_cache(card, monkeypatch, extra, n_threads, is_nontemporal):
    data = random_bytes(staging.MAX_NONTEMPORAL_BYTES + extra)
    monkeypatch.setattr(staging, "run_copy", spy := Mock(wraps=copy_threads.run_copy))
    with be.config(n_threads=n_threads):
        assert_round_trip(data, data)
    size, _, upload = spy.call_args_list[0].args
    assert (size, upload.is_nontemporal) == (n_threads, is_nontemporal)


def test_cache_eviction_is_not_optimised_away():
    flush_private_cache = numba.njit(lambda channel: staged_copy._flush_private_cache(channel))
    flush_private_cache(copy_threads._BLANK.ring)
    [code] = flush_private_cache.inspect_llvm().values()
    assert "load atomic" in code


def test_copy_works_after_a_thread_failed_to_start(emulated_card, monkeypatch):
    monkeypatch.setattr(copy_threads, "_idle_pools", [])
    data = random_bytes(27 * staging.BUFFER_BYTES)
    with be.config(n_threads=4):
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError("no thread")))
            with pytest.raises(RuntimeError, match="no thread"):
                be.to_device(data)
        assert_round_trip(data, data)


def test_copies_reuse_their_threads(card, monkeypatch):
    monkeypatch.setattr(copy_threads, "_idle_pools", [])
    data, before = random_bytes(27 * staging.BUFFER_BYTES), set(threading.enumerate())
    for n_threads in (3, 5, 2, 5):
        with be.config(n_threads=n_threads):
            assert_round_trip(data, data)
    assert sum("copy" in thread.name for thread in set(threading.enumerate()) - before) == 4


def test_copy_threads_fill_buffers_while_the_caller_is_in_the_driver(emulated_card, monkeypatch):
    ring, filled = gpu.start_gpu().ring, []
    ring._buffers[:] = 0

    @ctypes.CFUNCTYPE(ctypes.c_int)
    def stall():
        deadline = time.monotonic() + 20
        while not filled and time.monotonic() < deadline:
            if ring._buffers.sum() > 2 * staging.BUFFER_BYTES:
                filled.append(True)
        return 700

    monkeypatch.setattr(ring, "_layout", ring._layout._replace(copy=address_of_function(stall)))
    with be.config(n_threads=2), pytest.raises(CudaError):
        be.to_device(np.ones(9 * staging.BUFFER_BYTES, np.uint8))
    assert filled


@pytest.mark.parametrize("call", ["copy", "wait"])
def test_driver_error_is_raised_and_the_next_copy_works(emulated_card, monkeypatch, call):
    """The "record" call is not tested: it fails only with a lost context, which ends all copies."""
    data, ring = random_bytes(27 * staging.BUFFER_BYTES), gpu.start_gpu().ring
    on_gpu, failing = be.to_device(data), ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 700)
    broken = ring._layout._replace(**{call: address_of_function(failing)})
    with be.config(n_threads=4):
        with monkeypatch.context() as patch:
            patch.setattr(ring, "_layout", broken)
            with pytest.raises(CudaError, match="error 700 in a copy to the GPU"):
                be.to_device(data)
            with pytest.raises(CudaError, match="error 700 in a copy from the GPU"):
                be.to_host(on_gpu)
        assert_round_trip(data, data)


@pytest.mark.parametrize("is_copying", [False, True])
def test_process_can_exit_with_live_copy_threads(pytestconfig, is_copying):
    script = f"""
import threading, time, numpy, pytest, breakeven as be, tests.emulator
tests.emulator.install(pytest.MonkeyPatch())
def upload(n_times, data=numpy.ones(2_000_000)):
    with be.config(n_threads=4):
        for _ in range(n_times):
            be.to_device(data)
upload(1)
threading.Thread(target=upload, args=[{10**6 * is_copying}], daemon=True).start()
time.sleep(0.1)
print(sum("copy" in thread.name for thread in threading.enumerate()))
"""
    command = sys.executable, "-c", script
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, timeout=120) == b"3\n"


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "i4", "u8", "c8"])
def test_types_and_layouts(card, dtype):
    data = np.random.default_rng(0).integers(3, size=(1500, 800)).astype(dtype)
    for view in (data, data.T, data[::2], data[::-1, 5:], data.T[3:], data[:, 7], data[4, 4]):
        assert_round_trip(view, view)
    assert_round_trip(
        data.reshape(30, 50, 800).swapaxes(0, 2), data.reshape(30, 50, 800).swapaxes(0, 2)
    )
    assert_array_equal(be.to_host(be.to_device(data)[::2, ::-3]), data[::2, ::-3])


def test_pinned_memory(card):
    buffer = be.pinned_empty((1000, 400), np.int32)
    buffer[:] = expected = np.arange(400_000, dtype=np.int32).reshape(1000, 400)
    assert card.is_pinned(buffer.ctypes.data)
    on_gpu = be.to_device(buffer)
    buffer[:] = 0
    assert_array_equal(on_gpu.get(), expected, strict=True)
    assert be.pinned_empty(0).shape == (0,)


@pytest.mark.parametrize("last", [-1, 2**63 - 1, 0.5, True, 2**63])
def test_list_values_are_never_truncated(card, last):
    values = [*range(10), last]
    assert_round_trip(values, np.array(values))


def test_frames_and_columns(card):
    big = [2**62 + 1, -3, 7]
    exact = np.column_stack([big, [1, 2, 3]])
    for frame in (pa.table, pd.DataFrame, pl.DataFrame):
        assert_round_trip(frame({"a": big, "b": [1, 2, 3]}), exact)
    for column in (pa.array, pd.Series, pl.Series):
        assert_round_trip(column(big), exact[:, 0])
    assert_round_trip(pa.chunked_array([[1], [None, 3]], pa.int8()), np.array([1, np.nan, 3]))


def test_arrow_columns_longer_than_a_block(card):
    values = np.random.default_rng(0).integers(100, size=(20_011, 2), dtype=np.int32)
    table = pa.table({"a": values[:, 0], "b": pa.array(values[:, 1], mask=values[:, 1] == 9)})
    expected = values.astype(float)
    expected[values[:, 1] == 9, 1] = np.nan
    with be.config(gpu_memory_limit="1MB"):
        assert_round_trip(table[3:], expected[3:])


def test_host_data_passes_through_to_host():
    data = np.arange(3)
    assert be.to_host(data) is data


@pytest.mark.parametrize("data", [["a"], [1, None], np.ma.masked_equal([1, 2], 2)])
def test_unsupported_types_raise(card, data):
    with pytest.raises(TypeError, match=r"cannot hold|filled"):
        be.to_device(data)


def test_without_a_gpu(no_gpu):
    for call in (be.to_device, be.pinned_empty):
        with pytest.raises(RuntimeError, match="device='cuda' is not usable: no NVIDIA driver"):
            call([3])
