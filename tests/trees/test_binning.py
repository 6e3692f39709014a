"""Bin thresholds, and the mapping of values to bin indices."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from breakeven.cuda.gpu import start_gpu
from breakeven.data.inputs import as_source
from breakeven.data.memory import GpuMemory, HostMemory
from breakeven.trees.bin_sample import BinSample
from breakeven.trees.bin_thresholds import round_down
from breakeven.trees.binning import BinMapper, Binner, empty_binned


def find_mapper(X, max_bins):
    return BinMapper.find(
        as_source(X), HostMemory(), BinSample(np.arange(X.shape[0])), max_bins, {}
    )


def rows_per_bin(column, max_bins):
    return np.bincount(
        np.searchsorted(find_mapper(column[:, None], max_bins).thresholds[0], column)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_bins", [2, 255, 5000])
def test_a_bin_index_is_the_number_of_thresholds_below_the_value(
    device, max_bins, dtype, monkeypatch
):
    monkeypatch.setattr("breakeven.trees.binning._MAX_CELLS_PER_THREAD", 20_000)
    X = np.random.default_rng(0).standard_cauchy((6000, 19))
    mapper = find_mapper(X, max_bins)
    X[:4] = [[np.nan], [np.inf], [-np.inf], [0]]
    X[4] = mapper.thresholds[:, 0]
    X = X.astype(dtype)
    memory = HostMemory() if device == "cpu" else GpuMemory(start_gpu())
    binned = empty_binned(memory, len(X), 19, 16, mapper.dtype)
    for first in (0, 3000):
        Binner(mapper, memory).bin_block(memory.to_device(X[first : first + 3000]), binned, first)
    expected = np.transpose(list(map(np.searchsorted, mapper.thresholds, X.T)))
    expected[0] = 255 if max_bins < 256 else 65535
    assert_array_equal(np.hstack(memory.to_host(binned))[:, :19], expected)


def test_distinct_values_fill_the_bins_evenly():
    sizes = rows_per_bin(np.random.default_rng(0).lognormal(size=25_500), 255)
    assert sizes.tolist() == [100] * 255


def test_few_values_get_a_bin_each():
    assert rows_per_bin(np.repeat([-1.0, 0, 5], [1, 900, 2]), 3).tolist() == [1, 900, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_down_gives_the_greatest_value_that_is_not_above(dtype):
    sizes = np.r_[0, 1, np.inf, 1e300, np.exp(np.random.default_rng(0).uniform(-120, 100, 5000))]
    thresholds, found = np.r_[sizes, -sizes], np.empty(2 * len(sizes), dtype)
    round_down(thresholds, found)
    assert (found <= thresholds).all()
    with np.errstate(over="ignore"):
        assert ((np.nextafter(found, np.inf) > thresholds) | (found == np.inf)).all()


def test_a_frequent_value_takes_one_bin_only():
    column = np.r_[np.zeros(90_000), np.random.default_rng(0).normal(size=9900)]
    *light, heavy = np.sort(rows_per_bin(column, 100))
    assert (heavy, len(light)) == (90_000, 99) and max(light) < 160


@pytest.mark.parametrize("max_bins", [5, 255])
def test_sparse_columns_get_the_thresholds_of_their_dense_form(max_bins):
    rng = np.random.default_rng(0)
    X = rng.integers(np.arange(1, 100), size=(2000, 99)) - 20.0
    X[rng.random(X.shape) < np.resize([0, 0.6], 99)] = 0
    X[:3, ::3] = [[np.nan], [np.inf], [-np.inf]]
    sparse, dense = find_mapper(scipy.sparse.csr_array(X), max_bins), find_mapper(X, max_bins)
    assert_array_equal(sparse.n_bins, dense.n_bins)
    assert_array_equal(sparse.thresholds, dense.thresholds[:, : sparse.thresholds.shape[1]])
    assert_array_equal(sparse.is_exact, dense.is_exact)
