"""Each lane of a vector gets NumPy's scalar result."""

import platform

import numba
import numpy as np
import pytest

from breakeven.cpu import simd
from breakeven.cpu.simd import any_lane, as_float, lane, load, pair, repeat, store, unzip, where


@numba.njit(error_model="numpy")
def mix_floats(first, second, out):
    a, b = load(first, 0, 8), load(second, 1, 8)
    store(out, 0, where((a < b) | (a >= 1.0), a * b + a / b, 2.0 - a))


@numba.njit
def mix_integers(words, out):
    even, odd = unzip(load(words, 0, 16))
    store(out, 0, as_float((even >> 3 ^ odd) & repeat(-2, 8)))
    return any_lane(even == odd), lane(odd, 5), lane(pair(words[0], words[1]), 1)


@pytest.mark.parametrize("seed", range(5))
def test_floats(seed):
    a, shifted = np.random.default_rng(seed).normal(size=(2, 9))
    a[seed] = np.nan
    out = np.full(9, 7.0)
    mix_floats(a, shifted, out)
    a, b = a[:8], shifted[1:]
    expected = np.where((a < b) | (a >= 1), a * b + a / b, 2 - a)
    np.testing.assert_array_equal(out, [*expected, 7])


@pytest.mark.parametrize("has_twins", [False, True])
def test_integers(has_twins):
    words, out = np.random.default_rng(0).integers(-(2**62), 2**62, 16), np.empty(8)
    if has_twins:
        words[14] = words[15]
    assert mix_integers(words, out) == (has_twins, words[11], words[1])
    np.testing.assert_array_equal(out, ((words[::2] >> 3 ^ words[1::2]) & -2).astype(float))


@pytest.mark.parametrize("put", [store, simd.store_nontemporal])
def test_a_store_refuses_lanes_of_another_type(put):
    with pytest.raises(numba.TypingError):
        numba.njit(lambda out, source: put(out, 0, load(source, 0, 8)))(np.ones(8), np.arange(8))


def test_stores_past_the_cache():
    @numba.njit
    def copy_line(source, out, start):
        simd.store_nontemporal(out, start, load(source, 1, 64))
        simd.store_fence()

    source, out = np.arange(100, dtype=np.uint8), np.zeros(128, np.uint8)
    start = -out.ctypes.data % 64
    copy_line(source, out, start)
    np.testing.assert_array_equal(out, np.pad(source[1:65], (start, 64 - start)))
    if platform.machine() == "x86_64":
        [code] = copy_line.inspect_asm().values()
        assert "movnt" in code and "sfence" in code
