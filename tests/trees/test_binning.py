import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from breakeven.cuda.gpu import start_gpu
from breakeven.data.inputs import as_source
from breakeven.data.memory import GpuMemory, HostMemory
from breakeven.trees.bin_sample import BinSample
from breakeven.trees.binning import Bins, Encoder, empty_codes
from breakeven.trees.edges import round_down


def bins_of(X, most_bins):
    return Bins.find(
        as_source(X), HostMemory(), BinSample(np.arange(X.shape[0])), most_bins, {}, {}
    )


def sizes_of(column, most_bins):
    return np.bincount(np.searchsorted(bins_of(column[:, None], most_bins).edges[0], column))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("most_bins", [2, 255, 5000])
def test_a_code_is_the_number_of_edges_below(device, most_bins, dtype, monkeypatch):
    monkeypatch.setattr("breakeven.trees.binning._MOST_SHARE_CELLS", 20_000)
    X = np.random.default_rng(0).standard_cauchy((6000, 19))
    bins = bins_of(X, most_bins)
    X[:4] = [[np.nan], [np.inf], [-np.inf], [0]]
    X[4] = bins.edges[:, 0]
    X = X.astype(dtype)
    memory = HostMemory() if device == "cpu" else GpuMemory(start_gpu())
    codes = empty_codes(memory, len(X), 19, 16, bins.dtype)
    for first in (0, 3000):
        Encoder(bins, memory).encode(memory.send(X[first : first + 3000]), codes, first)
    expected = np.transpose(list(map(np.searchsorted, bins.edges, X.T)))
    expected[0] = 255 if most_bins < 256 else 65535
    assert_array_equal(np.hstack(memory.fetch(codes))[:, :19], expected)


def test_distinct_values_fill_the_bins_evenly():
    sizes = sizes_of(np.random.default_rng(0).lognormal(size=25_500), 255)
    assert sizes.tolist() == [100] * 255


def test_few_values_get_a_bin_each():
    assert sizes_of(np.repeat([-1.0, 0, 5], [1, 900, 2]), 3).tolist() == [1, 900, 2]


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
    *light, heavy = np.sort(sizes_of(column, 100))
    assert (heavy, len(light)) == (90_000, 99) and max(light) < 160


@pytest.mark.parametrize("most_bins", [5, 255])
def test_sparse_columns_of_any_variety_get_the_dense_edges(most_bins):
    random = np.random.default_rng(0)
    X = random.integers(np.arange(1, 100), size=(2000, 99)) - 20.0
    X[random.random(X.shape) < np.resize([0, 0.6], 99)] = 0
    X[:3, ::3] = [[np.nan], [np.inf], [-np.inf]]
    sparse, dense = bins_of(scipy.sparse.csr_array(X), most_bins), bins_of(X, most_bins)
    assert_array_equal(sparse.counts, dense.counts)
    assert_array_equal(sparse.edges, dense.edges[:, : sparse.edges.shape[1]])
    assert_array_equal(sparse.is_exact, dense.is_exact)
