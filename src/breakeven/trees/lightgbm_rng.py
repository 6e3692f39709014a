"""LightGBM's random numbers, with which a seed gives each tree the columns that it gets there.

They come from a linear congruential generator of 32 bits, with the constants of Microsoft's `rand`.
"""

import math

from breakeven.cpu.jit import compiled
from breakeven.utils.arrays import HostArray

_MULTIPLIER, _INCREMENT, _MODULUS = 214013, 2531011, 1 << 32
_N_SHORTS = 1 << 15


def derive_column_seed(seed: int) -> int:
    """`seed` sets LightGBM's other seeds in turn, and `feature_fraction_seed` is the fourth."""
    return (_advance(seed, 4) >> 16) % _N_SHORTS % (_N_SHORTS - 1)


def draws_evenly(count: int, n_columns: int) -> bool:
    """For fewer columns LightGBM uses the generator's low bits, which favour some in every tree."""
    return count * math.log2(count) > n_columns


def fill_column_masks(count: int, seed: int, first_tree: int, out: HostArray) -> None:
    """Set `count` cells in each row of `out`. The rows are trees, numbered from `first_tree`."""
    # LightGBM draws one sample as it starts, which no tree gets.
    _select(count, _advance(seed, (first_tree + 1) * out.shape[1]), out)


def _advance(state: int, n_steps: int) -> int:
    """Jump ahead by the sum of a geometric series. The larger modulus keeps its division exact."""
    power = pow(_MULTIPLIER, n_steps, (_MULTIPLIER - 1) * _MODULUS)
    return (power * state + (power - 1) // (_MULTIPLIER - 1) * _INCREMENT) % _MODULUS


@compiled
def _select(count: int, state: int, out: HostArray) -> None:
    """This is selection sampling, with one number for each cell."""
    for row in range(len(out)):
        n_needed, width = count, out.shape[1]
        for column in range(width):
            state = (_MULTIPLIER * state + _INCREMENT) % _MODULUS
            out[row, column] = (state >> 16) % _N_SHORTS * (width - column) < n_needed * _N_SHORTS
            n_needed -= out[row, column]
