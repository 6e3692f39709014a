"""Sets of bins, as the int64 words of `SplitInfo.left_bins`."""

import numpy as np

from breakeven.boosting.structs import MISSING_BIN, N_BINS
from breakeven.cpu.jit import compiled_inline
from breakeven.cpu.simd import where
from breakeven.utils.arrays import HostArray


@compiled_inline
def in_bitset(words: HostArray, bin_: int) -> int:
    return words[np.uint64(bin_ >> 6)] >> (bin_ & 63) & 1


@compiled_inline
def add_to_bitset(words: HostArray, bin_: int, condition: int) -> None:
    """Add the bin if `condition` is 1, without a branch."""
    words[bin_ >> 6] |= condition << (bin_ & 63)


@compiled_inline
def is_wide(bins: HostArray) -> bool:
    """Whether bin indices take two bytes. This is known at compile time, and so costs nothing."""
    return np.iinfo(bins.dtype).max > MISSING_BIN


@compiled_inline
def goes_left(left_bins: HostArray, last_bin: int, bin_: int) -> int:
    """Past the bitset, a threshold decides. The compiler knows that a byte never gets there."""
    in_set = in_bitset(left_bins, bin_ & MISSING_BIN)
    return where(bin_ >= N_BINS, np.int64(bin_ <= last_bin), in_set)
