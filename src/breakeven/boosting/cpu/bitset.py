"""Sets of bins, as the int64 words of `SplitInfo.left_bins`."""

import numpy as np

from breakeven.cpu.jit import compiled_inline
from breakeven.utils.arrays import HostArray


@compiled_inline
def in_bitset(words: HostArray, bin_: int) -> int:
    return words[np.uint64(bin_ >> 6)] >> (bin_ & 63) & 1


@compiled_inline
def add_to_bitset(words: HostArray, bin_: int, condition: int) -> None:
    """Add the bin if `condition` is 1, without a branch."""
    words[bin_ >> 6] |= condition << (bin_ & 63)
