"""Building the pending nodes' histograms, with the work divided among threads."""

from breakeven.boosting.cpu.accumulation import ColumnBlock, add_rows
from breakeven.boosting.cpu.bin_ranges import clear_bins
from breakeven.boosting.cpu.load_balancing import task_range
from breakeven.boosting.cpu.quantization import count_of
from breakeven.boosting.cpu.structs import CpuFit, TreeBatch
from breakeven.boosting.structs import GROUP_WIDTH, PAGE_WORDS
from breakeven.cpu.jit import compiled_helper
from breakeven.cpu.team import Member, is_cancelled

NO_TASK = -1
_ROWS_BETWEEN_CHECKS = 1 << 20
# Clearing a histogram takes as long as adding this many rows, and fetching a row as long as adding
# this many columns.
_CLEARING_ROWS, _FETCHING_COLUMNS = 96, 4
# With fewer rows each, threads divide the columns, and so have fewer partial sums to merge.
_MIN_ROWS_FOR_WHOLE_STRIPES = 1 << 14


@compiled_helper
def build_histograms(member: Member, fit: CpuFit, batch: TreeBatch) -> None:
    """Sum the rows of each pending node whose histogram does not come from subtraction.

    A task is one node's rows in one block of columns, which is a stripe or a group, for one output.
    A thread that starts inside a task sums into `workspace.partials`, which the split search adds.
    """
    params, capacity, data, state, workspace = fit
    total_rows, bits = 0, params.count_bits
    for tree in range(batch.n_trees):
        growth = state.growth[tree]
        for node in state.nodes[tree][growth["first_pending"] : growth["n_nodes"]]:
            if node["is_built"]:
                total_rows += (
                    count_of(node["hessian_count"], bits) + _CLEARING_ROWS
                ) * params.leaf_size
    is_large = member.size == 1 or total_rows >= _MIN_ROWS_FOR_WHOLE_STRIPES * member.size
    width = capacity.stripe_width if is_large else GROUP_WIDTH
    task, packed = workspace.partial_tasks[member.rank], workspace.packed[member.rank]
    task[0] = NO_TASK

    n_blocks = (params.n_columns + width - 1) // width
    before, total = 0, total_rows * (params.n_columns + n_blocks * _FETCHING_COLUMNS)
    for column in range(0, params.n_columns, width):
        stripe, offset = divmod(column, capacity.stripe_width)
        n_columns = min(width, params.n_columns - column)
        pages = data.first_pages[column // GROUP_WIDTH :]
        n_groups = (n_columns + GROUP_WIDTH - 1) // GROUP_WIDTH
        n_pages = pages[n_groups] - pages[0]
        n_bins, cost = workspace.group_bins[column // GROUP_WIDTH :], n_columns + _FETCHING_COLUMNS
        for output in range(batch.n_trees * params.leaf_size):
            tree, in_leaf = divmod(output, params.leaf_size)
            growth, gradients = state.growth[tree], state.gradients[batch.first_output + output]
            first_page = in_leaf * data.first_pages[-1] + pages[0]
            for index in range(growth["first_pending"], growth["n_nodes"]):
                node = state.nodes[tree, index]
                if not node["is_built"]:
                    continue
                n_rows = count_of(node["hessian_count"], bits)
                start, stop = task_range(member, before, n_rows + _CLEARING_ROWS, total, cost)
                before += (n_rows + _CLEARING_ROWS) * cost
                if start == stop:
                    continue

                sums = state.histograms[tree, node["slot"]][first_page * PAGE_WORDS :]
                if start:
                    sums = workspace.partials[member.rank]
                    task[0], task[1], task[2], task[3] = tree, index, first_page, n_pages
                for group in range(n_groups):
                    clear_bins(sums[group * PAGE_WORDS :], n_bins[group])
                block = ColumnBlock(
                    data.binned[stripe], offset, n_columns, n_bins[:n_groups], sums, packed, bits
                )
                rows = state.rows[tree, 0][node["start"] :][start : min(stop, n_rows)]
                for first in range(0, len(rows), _ROWS_BETWEEN_CHECKS):
                    if is_cancelled(member):
                        return
                    add_rows(block, rows[first : first + _ROWS_BETWEEN_CHECKS], gradients, growth)
