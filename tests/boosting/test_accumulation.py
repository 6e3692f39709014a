"""The innermost loop of histogram building gives exact sums."""

import numba
import numpy as np
import pytest

from breakeven.boosting.cpu.accumulation import PACKED_BINS, ColumnBlock, add_rows
from breakeven.boosting.structs import GROUP_WIDTH, N_BINS, QUANTIZED_BITS, GrowthState

COUNT_BITS, LIMIT = 15, 1 << QUANTIZED_BITS


@numba.njit
def add(block, rows, pairs, growth):
    add_rows(block, rows, pairs, growth[0])


@pytest.mark.parametrize("n_rows", [100, 20_000])
@pytest.mark.parametrize(
    "gradients, hessians",
    [
        ([LIMIT - 1], [LIMIT - 1]),
        ([1 - LIMIT], [0]),
        ([-LIMIT, LIMIT, -3, 5, 1 << 30], [0, 1, LIMIT, 1 << 30]),
    ],
)
def test_sums_are_exact_at_the_limits_of_a_packed_entry(n_rows, gradients, hessians):
    rng = np.random.default_rng(0)
    binned = rng.integers([1, 2, 3, N_BINS] * 6, size=(n_rows, 24)).astype(np.uint8)
    pairs = np.stack([rng.choice(gradients, n_rows), rng.choice(hessians, n_rows)], axis=1)
    growth = np.zeros(1, GrowthState.dtype)
    growth["gradient_scale"] = growth["hessian_scale"] = 1
    histogram = np.zeros((2, N_BINS, GROUP_WIDTH, 2), np.int64)
    packed = np.zeros((2, GROUP_WIDTH, PACKED_BINS), np.int64)

    block = ColumnBlock(
        binned, GROUP_WIDTH, 13, np.full(2, N_BINS - 1), histogram.reshape(-1), packed, COUNT_BITS
    )
    add(block, np.arange(n_rows, dtype=np.int32), pairs.astype(np.float32), growth)

    expected, amounts = np.zeros_like(histogram), (pairs << [0, COUNT_BITS]) + np.array([0, 1])
    for column in range(13):
        np.add.at(
            expected[column // GROUP_WIDTH, :, column % GROUP_WIDTH],
            binned[:, GROUP_WIDTH + column],
            amounts,
        )
    np.testing.assert_array_equal(histogram, expected)
    assert not packed.any()
