"""Which columns a node draws, and their codes in its rows."""

import numpy as np

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.forest import layout
from breakeven.forest.cpu.scratch import (
    Scratch,
    offset_of,
)
from breakeven.forest.cpu.sparse import UNLISTED, Lists, list_codes
from breakeven.forest.layout import FEW_ROWS, Data, Rules
from breakeven.trees.draws import mix, uniform
from breakeven.utils.arrays import HostArray

_ROWS_AT_ONCE = 64


@compiled_inline
def column_in(slot: int, key: int, n_columns: int) -> int:
    """A random permutation that needs no memory: shuffle the bits until they name a column."""
    n_bits = 1
    while 1 << n_bits <= n_columns:
        n_bits += 1
    while True:
        for turn in range(layout.N_SHUFFLES):
            bits = mix(key, layout.FIRST_SHUFFLE + turn)
            slot = (slot * (bits >> 32 | 1) + bits) & (1 << n_bits) - 1
            slot ^= slot >> (n_bits + 1 >> 1)
        if slot < n_columns:
            slot += int(uniform(key, layout.ROTATION) * n_columns)
            return slot - n_columns * (slot >= n_columns)


@compiled_inline
def prepare_for_lists(entries: HostArray, n_channels: int, scratch: Scratch) -> None:
    scratch.totals[:n_channels], scratch.totals[-1] = 0, 0
    for i in range(len(entries)):
        scratch.positions[entries[i]["row"]] = i
        scratch.totals[scratch.places[i]] += scratch.amounts[i]
        scratch.totals[-1] += scratch.weights[i]


@compiled_inline
def load_codes(
    rules: Rules, data: Data, lists: Lists, count: int, entries: HostArray, scratch: Scratch
) -> int:
    """Of the first `count` of `scratch.columns`. Returns what `list_codes` does."""
    if len(lists.zero_codes):
        column, codes = scratch.columns[0], scratch.codes[0]
        n_listed = list_codes(lists, column, entries, scratch.positions, scratch.listed, codes)
        if n_listed == 0 or (0 < n_listed < len(entries) and len(entries) > FEW_ROWS):
            return n_listed
    _gather(rules, data, count, entries, scratch)
    return UNLISTED


@compiled_helper
def _gather(rules: Rules, data: Data, count: int, entries: HostArray, scratch: Scratch) -> None:
    """A few rows at a time, so that each one's cache line is fetched once for all the columns."""
    bits, n_rows = rules.stripe_bits, len(entries)
    codes = pointer(data.codes.ctypes.data, data.codes[0, 0, 0])
    for start in range(0, n_rows, _ROWS_AT_ONCE):
        some = entries[start : start + _ROWS_AT_ONCE]
        for at in range(count):
            offset, out = offset_of(rules, scratch.columns[at]), scratch.codes[at, start:]
            for i in range(len(some)):
                out[i] = codes[offset + (np.int64(some[i]["row"]) << bits)]
