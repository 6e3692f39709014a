"""Summing the fresh nodes' rows into histograms: one vector add a cell."""

import numpy as np

from breakeven.boosting.cpu.gradients import rounded
from breakeven.boosting.cpu.scoring import count_of
from breakeven.boosting.cpu.sharing import Desk, part_of
from breakeven.boosting.layout import BIN_WORDS, GROUP, GROUP_WORDS, Data, Room, Rules, State
from breakeven.runtime.arrays import HostArray
from breakeven.runtime.jit import compiled_inline, compiled_part
from breakeven.runtime.simd import load, pair, prefetch, store
from breakeven.runtime.team import Member, is_disbanded

NO_TASK = -1
_ROWS_AHEAD = 24
_ROWS_BETWEEN_CHECKS = 1 << 20
# Clearing a histogram takes as long as adding this many rows.
_CLEARING_ROWS = 96
# With fewer rows each, members divide the columns, and so have fewer partial sums to merge.
_LEAST_ROWS_FOR_WHOLE_STRIPES = 1 << 14


@compiled_part
def build_histograms(
    member: Member,
    rules: Rules,
    room: Room,
    data: Data,
    state: State,
    desk: Desk,
    first_output: int,
    n_trees: int,
) -> None:
    """A task is one node's rows in one band of columns: a stripe, or a group."""
    line = 0
    for tree in range(n_trees):
        for node in state.nodes[tree][
            state.growth[tree]["first_fresh"] : state.growth[tree]["n_nodes"]
        ]:
            line += node["is_built"] * (count_of(node["mass"], rules.count_bits) + _CLEARING_ROWS)
    stripe_groups = room.stripe_width // GROUP
    is_long = member.size == 1 or line >= _LEAST_ROWS_FOR_WHOLE_STRIPES * member.size
    band_groups = stripe_groups if is_long else 1
    task = desk.partial_tasks[member.rank]
    task[0] = NO_TASK

    before, total = 0, line * room.n_groups
    for first_group in range(0, room.n_groups, band_groups):
        n_groups = min(band_groups, room.n_groups - first_group)
        stripe = data.codes[first_group // stripe_groups]
        first_column = first_group % stripe_groups * GROUP
        for tree in range(n_trees):
            growth = state.growth[tree]
            for index in range(growth["first_fresh"], growth["n_nodes"]):
                node = state.nodes[tree, index]
                if not node["is_built"]:
                    continue
                n_rows = count_of(node["mass"], rules.count_bits)
                start, stop = part_of(member, before, n_rows + _CLEARING_ROWS, total, n_groups)
                before += (n_rows + _CLEARING_ROWS) * n_groups
                if start == stop:
                    continue
                cells = state.histograms[tree, node["slot"]][first_group * GROUP_WORDS :]
                if start:
                    cells = desk.partials[member.rank]
                    task[0], task[1], task[2], task[3] = tree, index, first_group, n_groups
                for word in range(n_groups * GROUP_WORDS):
                    cells[word] = 0
                rows = state.rows[tree, 0][node["start"] :][start : min(stop, n_rows)]
                derivatives = state.derivatives[first_output + tree]
                for first in range(0, len(rows), _ROWS_BETWEEN_CHECKS):
                    if is_disbanded(member):
                        return
                    some = rows[first : first + _ROWS_BETWEEN_CHECKS]
                    _add_rows(
                        some,
                        stripe,
                        first_column,
                        n_groups,
                        derivatives,
                        growth,
                        rules.count_bits,
                        cells,
                    )


@compiled_inline
def _add_rows(
    rows: HostArray,
    stripe: HostArray,
    first_column: int,
    n_groups: int,
    derivatives: HostArray,
    growth: np.void,
    count_bits: int,
    cells: HostArray,
) -> None:
    width, last = stripe.shape[1], len(rows) - 1
    gradient_scale, hessian_scale = growth["gradient_scale"], growth["hessian_scale"]
    for position in range(len(rows)):
        ahead = rows[np.uint64(min(position + _ROWS_AHEAD, last))]
        prefetch(stripe, ahead * width + first_column)
        prefetch(derivatives, 2 * ahead)
        row = np.uint32(rows[position])
        gradient, hessian = rounded(derivatives, row, gradient_scale, hessian_scale)
        amounts, codes = pair(gradient, (hessian << count_bits) + 1), stripe[row]
        for group in range(n_groups):
            for place in range(GROUP):
                code = codes[np.uint64(first_column + group * GROUP + place)]
                cell = group * GROUP_WORDS + 2 * place + code * BIN_WORDS
                store(cells, cell, load(cells, cell, 2) + amounts)
