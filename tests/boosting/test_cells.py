import numba
import numpy as np
import pytest

from breakeven.boosting.cpu.cells import PACKED_BINS, Band, add_rows
from breakeven.boosting.cpu.gradients import NARROW_BITS
from breakeven.boosting.layout import GROUP, GROWTH, N_BINS

COUNT_BITS, LIMIT = 15, 1 << NARROW_BITS


@numba.njit
def add(band, rows, derivatives, growth):
    add_rows(band, rows, derivatives, growth[0])


@pytest.mark.parametrize("n_rows", [100, 20_000])
@pytest.mark.parametrize(
    "gradients, hessians",
    [
        ([LIMIT - 1], [LIMIT - 1]),
        ([1 - LIMIT], [0]),
        ([-LIMIT, LIMIT, -3, 5, 1 << 30], [0, 1, LIMIT, 1 << 30]),
    ],
)
def test_sums_are_exact_at_the_limits_of_a_packed_cell(n_rows, gradients, hessians):
    rng = np.random.default_rng(0)
    codes = rng.integers([1, 2, 3, N_BINS] * 6, size=(n_rows, 24)).astype(np.uint8)
    derivatives = np.stack([rng.choice(gradients, n_rows), rng.choice(hessians, n_rows)], axis=1)
    growth = np.zeros(1, GROWTH)
    growth["gradient_scale"] = growth["hessian_scale"] = 1
    cells = np.zeros((2, N_BINS, GROUP, 2), np.int64)
    packed = np.zeros((2, GROUP, PACKED_BINS), np.int64)

    band = Band(codes, GROUP, 13, cells.reshape(-1), packed, COUNT_BITS)
    add(band, np.arange(n_rows, dtype=np.int32), derivatives.astype(np.float32), growth)

    expected, amounts = np.zeros_like(cells), (derivatives << [0, COUNT_BITS]) + np.array([0, 1])
    for column in range(13):
        np.add.at(expected[column // GROUP, :, column % GROUP], codes[:, GROUP + column], amounts)
    np.testing.assert_array_equal(cells, expected)
    assert not packed.any()
