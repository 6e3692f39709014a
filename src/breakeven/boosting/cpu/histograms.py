"""Summing the fresh nodes' rows into histograms, as a team."""

from breakeven.boosting.cpu.cells import Band, add_rows
from breakeven.boosting.cpu.scoring import count_of
from breakeven.boosting.cpu.sharing import Desk, Wave, part_of
from breakeven.boosting.layout import GROUP, GROUP_WORDS, Data, Room, Rules, State
from breakeven.cpu.jit import compiled_helper
from breakeven.cpu.team import Member, is_cancelled

NO_TASK = -1
_ROWS_BETWEEN_CHECKS = 1 << 20
# Clearing a histogram takes as long as adding so many rows, and reading a row as so many columns.
_CLEARING_ROWS, _READING_COLUMNS = 96, 4
# With fewer rows each, members divide the columns, and so have fewer partial sums to merge.
_LEAST_ROWS_FOR_WHOLE_STRIPES = 1 << 14


@compiled_helper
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
    task, packed = desk.partial_tasks[member.rank], desk.packed[member.rank]
    task[0] = NO_TASK

    n_bands = (rules.n_columns + width - 1) // width
    before, total = 0, line * (rules.n_columns + n_bands * _READING_COLUMNS)
    for column in range(0, rules.n_columns, width):
        stripe, place = divmod(column, room.stripe_width)
        n_columns = min(width, rules.n_columns - column)
        first_group, n_groups = column // GROUP, (n_columns + GROUP - 1) // GROUP
        cost = n_columns + _READING_COLUMNS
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
                band = Band(data.codes[stripe], place, n_columns, cells, packed, bits)
                rows = state.rows[tree, 0][node["start"] :][start : min(stop, n_rows)]
                for first in range(0, len(rows), _ROWS_BETWEEN_CHECKS):
                    if is_cancelled(member):
                        return
                    add_rows(band, rows[first : first + _ROWS_BETWEEN_CHECKS], derivatives, growth)
