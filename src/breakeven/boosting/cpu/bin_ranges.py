"""The parts of a group's histogram that its columns use.

Real columns often have few bins. The other bins of their pages may hold anything, since they are
not cleared and no result depends on them.
"""

from breakeven.boosting.structs import BIN_WORDS, MISSING_BIN, N_BINS
from breakeven.cpu.jit import compiled_inline
from breakeven.cpu.simd import load, repeat, store
from breakeven.utils.arrays import HostArray


@compiled_inline
def count_used(n_bins: int) -> int:
    """The number of bins in use, with the missing one. `used_bin` lists them."""
    return n_bins + (n_bins < N_BINS)


@compiled_inline
def used_bin(position: int, n_bins: int) -> int:
    return position if position < n_bins else MISSING_BIN


@compiled_inline
def clear_bins(histogram: HostArray, n_bins: int) -> None:
    for position in range(count_used(n_bins)):
        store(histogram, used_bin(position, n_bins) * BIN_WORDS, repeat(0, BIN_WORDS))


@compiled_inline
def add_bins(histogram: HostArray, other: HostArray, n_bins: int, subtracts: bool) -> None:
    for position in range(count_used(n_bins)):
        word = used_bin(position, n_bins) * BIN_WORDS
        own, others = load(histogram, word, BIN_WORDS), load(other, word, BIN_WORDS)
        store(histogram, word, own - others if subtracts else own + others)


@compiled_inline
def sum_first_column(histogram: HostArray, n_bins: int) -> tuple[int, int]:
    """A node's sums, which are those of any one column's bins."""
    gradient = hessian_count = 0
    for position in range(count_used(n_bins)):
        word = used_bin(position, n_bins) * BIN_WORDS
        gradient, hessian_count = gradient + histogram[word], hessian_count + histogram[word + 1]
    return gradient, hessian_count
