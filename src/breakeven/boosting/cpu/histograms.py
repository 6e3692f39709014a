"""Summing the fresh nodes' rows into histograms: one vector add a cell."""

from typing import NamedTuple

import numpy as np

from breakeven.boosting.cpu.gradients import rounded
from breakeven.boosting.cpu.scoring import count_of
from breakeven.boosting.cpu.sharing import Desk, Wave, part_of
from breakeven.boosting.layout import BIN_WORDS, GROUP, GROUP_WORDS, Data, Room, Rules, State
from breakeven.runtime.arrays import HostArray
from breakeven.runtime.jit import Integer, compiled_inline, compiled_part
from breakeven.runtime.simd import Lanes, load, pair, prefetch, store
from breakeven.runtime.team import Member, is_disbanded

NO_TASK = -1
_ROWS_AHEAD = 24
_ROWS_BETWEEN_CHECKS = 1 << 20
# Clearing a histogram takes as long as adding so many rows, and reading a row as so many columns.
_CLEARING_ROWS, _READING_COLUMNS = 96, 4
# With fewer rows each, members divide the columns, and so have fewer partial sums to merge.
_LEAST_ROWS_FOR_WHOLE_STRIPES = 1 << 14


class _Band(NamedTuple):
    """Neighbouring columns in one stripe of codes."""

    stripe: HostArray
    first_column: int
    n_columns: int


@compiled_part
def build_histograms(
    member: Member, rules: Rules, room: Room, data: Data, state: State, desk: Desk, wave: Wave
) -> None:
    """A task is one node's rows in one band of columns: a stripe, or a group."""
    line, bits = 0, rules.count_bits
    for tree in range(wave.n_trees):
        growth = state.growth[tree]
        for node in state.nodes[tree][growth["first_fresh"] : growth["n_nodes"]]:
            line += node["is_built"] * (count_of(node["mass"], bits) + _CLEARING_ROWS)
    is_long = member.size == 1 or line >= _LEAST_ROWS_FOR_WHOLE_STRIPES * member.size
    width = room.stripe_width if is_long else GROUP
    task = desk.partial_tasks[member.rank]
    task[0] = NO_TASK

    n_bands = (rules.n_columns + width - 1) // width
    before, total = 0, line * (rules.n_columns + n_bands * _READING_COLUMNS)
    for column in range(0, rules.n_columns, width):
        stripe, place = divmod(column, room.stripe_width)
        band = _Band(data.codes[stripe], place, min(width, rules.n_columns - column))
        first_group, n_groups = column // GROUP, (band.n_columns + GROUP - 1) // GROUP
        cost = band.n_columns + _READING_COLUMNS
        for tree in range(wave.n_trees):
            growth, derivatives = state.growth[tree], state.derivatives[wave.first_output + tree]
            for index in range(growth["first_fresh"], growth["n_nodes"]):
                node = state.nodes[tree, index]
                if not node["is_built"]:
                    continue
                n_rows = count_of(node["mass"], bits)
                start, stop = part_of(member, before, n_rows + _CLEARING_ROWS, total, cost)
                before += (n_rows + _CLEARING_ROWS) * cost
                if start == stop:
                    continue
                cells = state.histograms[tree, node["slot"]][first_group * GROUP_WORDS :]
                if start:
                    cells = desk.partials[member.rank]
                    task[0], task[1], task[2], task[3] = tree, index, first_group, n_groups
                for word in range(n_groups * GROUP_WORDS):
                    cells[word] = 0
                rows = state.rows[tree, 0][node["start"] :][start : min(stop, n_rows)]
                for first in range(0, len(rows), _ROWS_BETWEEN_CHECKS):
                    if is_disbanded(member):
                        return
                    some = rows[first : first + _ROWS_BETWEEN_CHECKS]
                    _add_rows(some, band, derivatives, growth, bits, cells)


@compiled_inline
def _add_rows(
    rows: HostArray,
    band: _Band,
    derivatives: HostArray,
    growth: np.void,
    count_bits: int,
    cells: HostArray,
) -> None:
    width, last = band.stripe.shape[1], len(rows) - 1
    gradient_scale, hessian_scale = growth["gradient_scale"], growth["hessian_scale"]
    n_whole, n_rest = divmod(band.n_columns, GROUP)
    for position in range(len(rows)):
        ahead = rows[np.uint64(min(position + _ROWS_AHEAD, last))]
        prefetch(band.stripe, ahead * width + band.first_column)
        prefetch(derivatives, 2 * ahead)
        row = np.uint32(rows[position])
        gradient, hessian = rounded(derivatives, row, gradient_scale, hessian_scale)
        amounts = pair(gradient, (hessian << count_bits) + 1)
        for group in range(n_whole):
            _add_to_group(band, row, group, GROUP, amounts, cells)
        _add_to_group(band, row, n_whole, n_rest, amounts, cells)


@compiled_inline
def _add_to_group(
    band: _Band, row: Integer, group: int, n_columns: int, amounts: Lanes, cells: HostArray
) -> None:
    # A constant bound lets the loop unroll.
    for place in range(GROUP):
        if place == n_columns:
            break
        code = band.stripe[row, np.uint64(band.first_column + group * GROUP + place)]
        cell = group * GROUP_WORDS + 2 * place + code * BIN_WORDS
        store(cells, cell, load(cells, cell, 2) + amounts)
