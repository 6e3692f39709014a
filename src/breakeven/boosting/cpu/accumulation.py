"""The innermost loop: adding rows to a histogram, directly or through a packed table.

A packed entry is one word. From the top it holds the count, the hessian, and the gradient with a
bias that keeps it positive. The 512th row sets the sign bit, before any field can overflow, and the
entry is then flushed to the histogram. So a row costs one addition per column, in a table of half
the size, which suits the L1 cache.
"""

from typing import NamedTuple

import numpy as np

from breakeven.boosting.cpu.bin_ranges import count_used, used_bin
from breakeven.boosting.cpu.bitset import is_wide
from breakeven.boosting.cpu.quantization import quantize
from breakeven.boosting.structs import BIN_WORDS, GROUP_WIDTH, N_BINS, PAGE_WORDS, QUANTIZED_BITS
from breakeven.cpu.intrinsics import unlikely
from breakeven.cpu.jit import Integer, compiled_inline
from breakeven.cpu.simd import Lanes, load, pair, prefetch, store
from breakeven.utils.arrays import HostArray

# Without the extra cache line, the first bins of all columns would fall in the same cache sets.
PACKED_BINS = N_BINS + 8
# Two-byte bin indices use a larger table. A group with yet more bins is not packed.
_MAX_PACKED_BINS = 4 * N_BINS
WIDE_PACKED_BINS = _MAX_PACKED_BINS + 8
_MIN_ROWS_PER_PACKED_BIN = 16
_COUNT_BITS = 9
_FIELD_BITS = QUANTIZED_BITS + 1 + _COUNT_BITS
_FIELD_MASK, _BIAS = (1 << _FIELD_BITS) - 1, 1 << QUANTIZED_BITS
_PREFETCH_ROWS = 48


class ColumnBlock(NamedTuple):
    """Neighbouring columns of one stripe, and the histogram that receives their sums.

    With two-byte bin indices, a block is one group.
    """

    stripe: HostArray  # [row, column]: bin indices
    first_column: int
    n_columns: int
    n_bins: HostArray  # [group]: as in `CpuWorkspace.group_bins`
    histogram: HostArray
    packed: HostArray  # [group, column in the group, bin], all zero between calls
    count_bits: int


@compiled_inline
def add_rows(block: ColumnBlock, rows: HostArray, gradients: HostArray, growth: np.void) -> None:
    """Quantize the rows' gradients, and add them to the block's histogram."""
    width, last = block.stripe.shape[1], len(rows) - 1
    gradient_scale, hessian_scale = growth["gradient_scale"], growth["hessian_scale"]
    max_bins = all_bins = 0
    for n_bins in block.n_bins:
        max_bins, all_bins = max(max_bins, n_bins), all_bins + n_bins + 1
    has_many_rows = len(rows) * len(block.n_bins) >= _MIN_ROWS_PER_PACKED_BIN * all_bins
    packs = has_many_rows and max_bins <= _MAX_PACKED_BINS
    n_whole, n_rest = divmod(block.n_columns, GROUP_WIDTH)
    for position in range(len(rows)):
        ahead = rows[np.uint64(min(position + _PREFETCH_ROWS, last))]
        prefetch(block.stripe, ahead * width + block.first_column)
        prefetch(gradients, 2 * ahead)
        row = np.uint32(rows[position])
        gradient, hessian = quantize(gradients, row, gradient_scale, hessian_scale)
        if packs and abs(gradient) | hessian < _BIAS:
            word = (1 << 2 * _FIELD_BITS) + (hessian << _FIELD_BITS) + gradient + _BIAS
            for group in range(n_whole):
                _add_packed(block, row, group, GROUP_WIDTH, word)
            _add_packed(block, row, n_whole, n_rest, word)
        else:
            sums = pair(gradient, (hessian << block.count_bits) + 1)
            for group in range(n_whole):
                _add_directly(block, row, group, GROUP_WIDTH, sums)
            _add_directly(block, row, n_whole, n_rest, sums)
    for group in range(packs * len(block.n_bins)):
        for position in range(count_used(block.n_bins[group])):
            for column in range(GROUP_WIDTH):
                _flush(block, group, column, used_bin(position, block.n_bins[group]))


@compiled_inline
def _add_directly(block: ColumnBlock, row: Integer, group: int, width: int, sums: Lanes) -> None:
    for column in range(GROUP_WIDTH):  # A constant bound lets the loop unroll.
        if column == width:
            break
        _add_to_bin(block, group, column, _bin_of(block, row, group, column), sums)


@compiled_inline
def _add_packed(block: ColumnBlock, row: Integer, group: int, width: int, word: int) -> None:
    words = block.packed[np.uint64(group)].flat
    height = WIDE_PACKED_BINS if is_wide(block.stripe) else PACKED_BINS
    for column in range(GROUP_WIDTH):
        if column == width:
            break
        bin_ = _bin_of(block, row, group, column)
        words[column * height + bin_] += word
        if unlikely(words[column * height + bin_] < 0):
            _flush(block, group, column, bin_)


@compiled_inline
def _flush(block: ColumnBlock, group: int, column: int, bin_: int) -> None:
    """Move a packed entry to the histogram."""
    word, block.packed[group, column, bin_] = block.packed[group, column, bin_], 0
    count = word >> 2 * _FIELD_BITS & (2 << _COUNT_BITS) - 1
    gradient, hessian = (word & _FIELD_MASK) - count * _BIAS, word >> _FIELD_BITS & _FIELD_MASK
    _add_to_bin(block, group, column, bin_, pair(gradient, (hessian << block.count_bits) + count))


@compiled_inline
def _bin_of(block: ColumnBlock, row: Integer, group: int, column: int) -> int:
    return block.stripe[row, np.uint64(block.first_column + group * GROUP_WIDTH + column)]


@compiled_inline
def _add_to_bin(block: ColumnBlock, group: int, column: int, bin_: int, sums: Lanes) -> None:
    word = group * PAGE_WORDS + 2 * column + bin_ * BIN_WORDS
    store(block.histogram, word, load(block.histogram, word, 2) + sums)
