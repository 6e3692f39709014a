"""Adding a finished tree's leaf values to the raw predictions."""

import numpy as np

from breakeven.boosting.cpu.bitset import goes_left, in_bitset, is_wide
from breakeven.boosting.cpu.partition import column_start
from breakeven.boosting.cpu.quantization import count_of
from breakeven.boosting.cpu.sparse_index import SparseIndex, update_sparse_rows
from breakeven.boosting.cpu.structs import CpuFit, TreeBatch
from breakeven.boosting.structs import MISSING_BIN, NOT_IN_TREE
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.simd import load, repeat, store, where
from breakeven.cpu.team import Member, static_range
from breakeven.utils.arrays import HostArray

_WALKED_ROWS = 256
# Testing a tile at this many splits takes about as long as walking one row down a tree.
_TILE_ROWS, _SPLITS_PER_WALK = 64, 8
_MAX_TILED_SPLITS = 127  # A node's index then fits in a byte.


@compiled_helper
def update_predictions(
    member: Member, fit: CpuFit, sparse: SparseIndex | None, batch: TreeBatch, tree: int
) -> None:
    """Add one tree of the batch to the predictions of this thread's rows.

    Sampled rows are already listed by leaf. The others must find their way down the tree.
    """
    params, _, _, state, workspace = fit
    start, stop = static_range(member, params.n_rows, 1)
    raw, finished = state.raw[batch.first_output + tree], batch.trees[tree]
    for node in state.nodes[tree][: state.growth[tree]["n_nodes"]]:
        if node["left"]:
            continue
        leaf = node
        while leaf["final_index"] == NOT_IN_TREE:  # A dropped expansion has divided the leaf.
            leaf = state.nodes[tree, leaf["parent"]]
        value = finished[leaf["final_index"]]["value"]
        n_rows = count_of(node["hessian_count"], params.count_bits)
        rows = state.rows[tree, 0][node["start"] :][:n_rows]
        for row in rows[_lower_bound(rows, start) : _lower_bound(rows, stop)]:
            raw[np.uint32(row)] += value

    add_tree(member, fit, sparse, finished, workspace.sampled[0][batch.n_sampled :], raw)


@compiled_helper
def add_tree(
    member: Member,
    fit: CpuFit,
    sparse: SparseIndex | None,
    finished: HostArray,
    rows: HostArray,
    raw: HostArray,
) -> None:
    """Take this thread's part of some ascending rows down a tree, and add their leaves to `raw`."""
    start, stop = static_range(member, fit.params.n_rows, 1)
    rows = rows[_lower_bound(rows, start) : _lower_bound(rows, stop)]
    if not len(rows):
        return
    if sparse is None:
        scratch = fit.workspace.integers[member.rank]
        n_done = _test_tiles(fit, finished, rows, raw, scratch)
        _walk_rows(fit, finished, rows[n_done:], raw, scratch)
    else:
        update_sparse_rows(sparse, finished, rows, raw, sparse.cursors[member.rank])


@compiled_inline
def _lower_bound(rows: HostArray, row: int) -> int:
    low, high = 0, len(rows)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low


@compiled_inline
def _test_tiles(
    fit: CpuFit, finished: HostArray, rows: HostArray, raw: HostArray, scratch: HostArray
) -> int:
    """Update rows by testing a tile of neighbours at every split, in vectors and without branches.

    This pays only for small numeric trees and closely spaced rows. Returns how many it updated.
    """
    _, capacity, _, _, workspace = fit
    if is_wide(workspace.by_column):
        return 0
    splits, starts = scratch, scratch[_MAX_TILED_SPLITS:]
    leaves, n_splits = scratch[2 * (_MAX_TILED_SPLITS + 1) :].view(np.uint8), 0
    for index in range(len(finished)):
        node = finished[index]
        if index > 2 * n_splits:  # The rest is padding.
            break
        if node["left"]:
            if node["bin"] < 0 or n_splits == _MAX_TILED_SPLITS:
                return 0
            splits[n_splits] = index
            starts[n_splits] = column_start(capacity, workspace, node["column"])
            n_splits += 1
    n_tiles = (rows[-1] - rows[0]) // _TILE_ROWS + 1
    if workspace.row_step != 1 or n_tiles * n_splits > _SPLITS_PER_WALK * len(rows):
        return 0
    n_done, by_column = 0, workspace.by_column.view(np.uint8)
    while n_done < len(rows) and rows[n_done] + _TILE_ROWS <= len(raw):
        first = rows[n_done]
        reached = repeat(np.uint8(0), _TILE_ROWS)
        for i in range(n_splits):
            node = finished[np.uint64(splits[i])]
            # If missing values go left, adding 1 wraps their bin round to be the lowest.
            shift = in_bitset(node["left_bins"], MISSING_BIN)
            bins = load(by_column, starts[i] + first, _TILE_ROWS) + shift
            is_here, left = reached == splits[i], node["left"]
            is_left = is_here & (bins <= node["bin"] + shift)
            reached = where(is_left, left, where(is_here, left + 1, reached))
        store(leaves, 0, reached)
        for row in rows[n_done:]:
            if row >= first + _TILE_ROWS:
                break
            raw[np.uint32(row)] += finished[leaves[np.uint32(row - first)]]["value"]
            n_done += 1
    return n_done


@compiled_inline
def _walk_rows(
    fit: CpuFit, finished: HostArray, rows: HostArray, raw: HostArray, scratch: HostArray
) -> None:
    """Update rows by walking them down the tree. They take turns, so that their loads overlap."""
    _, capacity, _, _, workspace = fit
    reached, active = scratch[:_WALKED_ROWS], scratch[_WALKED_ROWS:]
    for first in range(0, len(rows), _WALKED_ROWS):
        tile = rows[first : first + _WALKED_ROWS]
        for i in range(len(tile)):
            reached[i], active[i] = 0, i
        n_active = len(tile) if finished[0]["left"] else 0
        while n_active:
            n_kept = 0
            for i in active[:n_active]:
                node = finished[reached[i]]
                start = column_start(capacity, workspace, node["column"])
                bin_ = workspace.by_column[start + tile[i] * workspace.row_step]
                reached[i] = node["left"] + 1 - goes_left(node["left_bins"], node["bin"], bin_)
                active[n_kept] = i
                n_kept += finished[reached[i]]["left"] != 0
            n_active = n_kept
        for i, row in enumerate(tile):
            raw[row] += finished[reached[i]]["value"]
