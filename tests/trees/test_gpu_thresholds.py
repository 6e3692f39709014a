"""A GPU finds the same bins as the host, bit for bit."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from breakeven.comm.communicator import SINGLE_PROCESS
from breakeven.cuda.gpu import start_gpu
from breakeven.data.inputs import as_source
from breakeven.data.memory import GpuMemory, HostMemory
from breakeven.trees import bin_thresholds


def hard_columns(n_rows, dtype):
    rng, info = np.random.default_rng(n_rows), np.finfo(dtype)
    normal, chance = rng.normal(size=n_rows), rng.random(n_rows)
    extremes = [-np.inf, info.min, -info.smallest_subnormal, -0.0, 0, info.tiny, info.max, np.inf]
    columns = [
        normal,
        np.where(chance < 0.6, 0, normal),
        np.where(chance < 0.3, np.nan, normal.round(1)),
        np.where(chance < 0.5, normal.round(), normal),
        rng.zipf(1.2, n_rows),
        rng.choice([*extremes, 1, 1 + info.eps, -np.nan], n_rows),
        np.full(n_rows, np.nan),
    ]
    return np.column_stack(columns).astype(dtype)


def assert_same_bins(X, given, rows, max_bins, monkeypatch):
    max_bins = np.full(X.shape[1], max_bins)
    arguments = rows, max_bins, SINGLE_PROCESS
    expected = bin_thresholds.find_bin_table(as_source(X), HostMemory(), *arguments)
    monkeypatch.setattr(bin_thresholds, "MIN_GPU_CELLS", 0)
    monkeypatch.delattr(bin_thresholds, "_sort_and_bin")
    found = bin_thresholds.find_bin_table(as_source(given), GpuMemory(start_gpu()), *arguments)
    for ours, hosts in zip(found, expected, strict=True):
        assert_array_equal(ours.view(np.uint8), hosts.view(np.uint8))


@pytest.mark.parametrize(
    ("n_rows", "dtype", "max_bins"),
    [(1, "f4", 255), (1300, "f8", 3), (2500, "f4", [255, 40, 9, 17, 64, 2, 5]), (5000, "f4", 4)],
)
def test_hard_columns(card, n_rows, dtype, max_bins, monkeypatch):
    X = hard_columns(n_rows, dtype)
    assert_same_bins(X, X, np.arange(n_rows), max_bins, monkeypatch)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("max_bins", [2, 255, 4096])
def test_a_full_sample(real_card, dtype, max_bins, monkeypatch):
    X = hard_columns(300_001, dtype)
    assert_same_bins(X, X, np.arange(len(X)), max_bins, monkeypatch)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("form", ["rows", "columns", "table", "resident"])
def test_each_form_of_input(card, form, dtype, monkeypatch):
    X = np.random.default_rng(0).normal(0, 50, (400, 2)).astype(dtype)
    forms = {
        "rows": np.hstack([X, X])[:, :2],
        "columns": np.asfortranarray(X),
        "table": pa.table(dict(zip("ab", X.T, strict=True))),
        "resident": card.xp.asarray(X),
    }
    assert_same_bins(X, forms[form], np.arange(0, 400, 3).repeat(2), 8, monkeypatch)
