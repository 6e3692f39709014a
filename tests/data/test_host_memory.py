"""How much of the host's memory a call counts on."""

import platform

import numpy as np
import psutil
import pytest

import breakeven as be
from breakeven.data import memory
from breakeven.trees.binning import Binner
from breakeven.utils.config import override_settings


@pytest.mark.parametrize(
    "model",
    [be.HistGradientBoostingRegressor(max_iter=1), be.RandomForestRegressor(1, max_depth=2)],
    ids=["boosting", "forest"],
)
def test_a_files_blocks_leave_room_for_its_bins(model, as_parquet, monkeypatch):
    X = np.random.default_rng(0).integers(100, size=(20_000, 64)).astype(np.float32)
    available, sizes, bin_block = 3 * X.size, [], Binner.bin_block

    def record_sizes(self, values, binned, first_row):
        sizes.append((values.nbytes, binned.nbytes))
        bin_block(self, values, binned, first_row)

    monkeypatch.setattr(Binner, "bin_block", record_sizes)
    monkeypatch.setattr(memory, "_MIN_WORKING_BYTES", 1)
    monkeypatch.setattr(memory, "_available_host_bytes", lambda tenth_of_a_second: available)
    model.set_params(device="cpu").fit(as_parquet(X), X[:, 0])
    block_bytes, bin_bytes = max(sizes)
    assert 16 * block_bytes + bin_bytes <= available


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It tests glibc's heap.")
def test_freed_memory_does_not_count_against_a_workers_limit():
    arrays = [np.ones(1 << 16, np.uint8) for _ in range(4096)]
    freed = sum(array.nbytes for array in arrays)
    arrays = arrays[::64]  # These keep the heap from shrinking at its end.
    with override_settings(max_process_bytes=psutil.Process().memory_info().rss):
        assert memory.HostMemory().capacity > freed / 2
