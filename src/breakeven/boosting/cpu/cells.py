"""Adding rows to a histogram, directly or through a packed table of half the size.

A packed cell is one word: from the top, the count, the hessian, and the gradient with a bias that
keeps it positive. The 512th row sets the sign bit, before any field can overflow, and the cell then
moves to the histogram. So a row costs one add a column, in a table that suits the first cache.
"""

from typing import NamedTuple

import numpy as np

from breakeven.boosting.cpu.gradients import NARROW_BITS, rounded
from breakeven.boosting.layout import BIN_WORDS, GROUP, GROUP_WORDS, N_BINS
from breakeven.cpu.intrinsics import unlikely
from breakeven.cpu.jit import Integer, compiled_inline
from breakeven.cpu.simd import Lanes, load, pair, prefetch, store
from breakeven.utils.arrays import HostArray

# One cache line more, or the first bins of all columns would compete for the same few places.
PACKED_BINS = N_BINS + 8
_LEAST_ROWS_TO_PACK = 4096
_COUNT_BITS = 9
_FIELD_BITS = NARROW_BITS + 1 + _COUNT_BITS
_FIELD, _BIAS = (1 << _FIELD_BITS) - 1, 1 << NARROW_BITS
_ROWS_AHEAD = 48


class Band(NamedTuple):
    """Neighbouring columns in one stripe of codes, and where their sums go."""

    stripe: HostArray
    first_column: int
    n_columns: int
    histogram: HostArray
    packed: HostArray  # [group, column in the group, bin], all zero between calls
    count_bits: int


@compiled_inline
def add_rows(band: Band, rows: HostArray, derivatives: HostArray, growth: np.void) -> None:
    width, last = band.stripe.shape[1], len(rows) - 1
    gradient_scale, hessian_scale = growth["gradient_scale"], growth["hessian_scale"]
    packs = len(rows) >= _LEAST_ROWS_TO_PACK
    n_whole, n_rest = divmod(band.n_columns, GROUP)
    for position in range(len(rows)):
        ahead = rows[np.uint64(min(position + _ROWS_AHEAD, last))]
        prefetch(band.stripe, ahead * width + band.first_column)
        prefetch(derivatives, 2 * ahead)
        row = np.uint32(rows[position])
        gradient, hessian = rounded(derivatives, row, gradient_scale, hessian_scale)
        if packs and abs(gradient) | hessian < _BIAS:
            word = (1 << 2 * _FIELD_BITS) + (hessian << _FIELD_BITS) + gradient + _BIAS
            for group in range(n_whole):
                _add_packed(band, row, group, GROUP, word)
            _add_packed(band, row, n_whole, n_rest, word)
        else:
            amounts = pair(gradient, (hessian << band.count_bits) + 1)
            for group in range(n_whole):
                _add_directly(band, row, group, GROUP, amounts)
            _add_directly(band, row, n_whole, n_rest, amounts)
    for group in range(packs * (n_whole + (n_rest > 0))):
        for code in range(N_BINS):
            for place in range(GROUP):
                _unpack(band, group, place, code)


@compiled_inline
def _add_directly(band: Band, row: Integer, group: int, n_columns: int, amounts: Lanes) -> None:
    # A constant bound lets the loop unroll.
    for place in range(GROUP):
        if place == n_columns:
            break
        _add_to_cell(band, group, place, _code(band, row, group, place), amounts)


@compiled_inline
def _add_packed(band: Band, row: Integer, group: int, n_columns: int, word: int) -> None:
    words = band.packed[np.uint64(group)].flat
    for place in range(GROUP):
        if place == n_columns:
            break
        code = _code(band, row, group, place)
        words[place * PACKED_BINS + code] += word
        if unlikely(words[place * PACKED_BINS + code] < 0):
            _unpack(band, group, place, code)


@compiled_inline
def _unpack(band: Band, group: int, place: int, code: int) -> None:
    word, band.packed[group, place, code] = band.packed[group, place, code], 0
    count = word >> 2 * _FIELD_BITS & (2 << _COUNT_BITS) - 1
    gradient, hessian = (word & _FIELD) - count * _BIAS, word >> _FIELD_BITS & _FIELD
    _add_to_cell(band, group, place, code, pair(gradient, (hessian << band.count_bits) + count))


@compiled_inline
def _code(band: Band, row: Integer, group: int, place: int) -> int:
    return band.stripe[row, np.uint64(band.first_column + group * GROUP + place)]


@compiled_inline
def _add_to_cell(band: Band, group: int, place: int, code: int, amounts: Lanes) -> None:
    cell = group * GROUP_WORDS + 2 * place + code * BIN_WORDS
    store(band.histogram, cell, load(band.histogram, cell, 2) + amounts)
