"""The CPU kernel that takes rows down trees, one tile of rows at a time.

A tile goes down a tree in one of two ways. `_scan` tests all rows at every internal node with
vector instructions, which is fastest for small trees. `_walk` follows each row's own path.
"""

import numpy as np

from breakeven.cpu.intrinsics import unlikely
from breakeven.cpu.jit import Integer, compiled, compiled_inline
from breakeven.cpu.simd import load, repeat, store, where
from breakeven.cpu.team import Member, is_cancelled, static_range
from breakeven.trees import structs
from breakeven.trees.cpu.tiles import TILE_ROWS, StridedMatrix, category_index, load_column
from breakeven.trees.packing import SCANNED_NODES_PER_WALK
from breakeven.trees.structs import CategoryLookup, PackedTrees
from breakeven.utils.arrays import HostArray

_MAX_CACHED_NODES = 1 << 16
# The larger a tree, the more rows it takes to repay fetching it.
_MIN_BATCH_BYTES, _MAX_BATCH_BYTES, _BATCH_BYTES_PER_NODE = 1 << 20, 1 << 22, 128
_STEPS_PER_CHECK = 4  # Finding the rows that have reached a leaf costs as much as a step.
# The rows of the scratch array: each row's current node, and three lists of row numbers.
_CURRENT_NODES, _ACTIVE_ROWS, _ALL_ROWS, _INCLUDED_ROWS = range(4)


@compiled
def traverse_trees(
    member: Member,
    matrix: StridedMatrix,
    trees: PackedTrees,
    lookup: CategoryLookup,
    columns: HostArray,
    first_tree: int,
    stop_tree: int,
    skipped: HostArray,
    sums: HostArray,
    leaves: HostArray,
) -> None:
    """Take this thread's rows down the trees. The last six arguments are a `Traversal`."""
    start, stop = static_range(member, matrix.n_rows, TILE_ROWS)
    thresholds = trees.nodes["threshold"]
    # If the trees overflow the cache, each takes a batch of tiles, to be fetched less often.
    tile_bytes = TILE_ROWS * (len(columns) * thresholds.itemsize + 8 * sums.shape[1])
    batch_bytes = _BATCH_BYTES_PER_NODE * len(trees.nodes) // max(len(trees.roots), 1)
    batch_bytes = min(max(batch_bytes, _MIN_BATCH_BYTES), _MAX_BATCH_BYTES)
    n_tiles = batch_bytes // tile_bytes if len(trees.nodes) > _MAX_CACHED_NODES else 1
    n_tiles = max(min(n_tiles, (stop - start + TILE_ROWS - 1) // TILE_ROWS), 1)
    tiles = np.zeros((n_tiles, len(columns), TILE_ROWS), thresholds.dtype)
    totals = np.empty((n_tiles, sums.shape[1], TILE_ROWS))
    scratch, is_plain = np.empty((4, TILE_ROWS), np.uint32), np.empty(n_tiles, np.bool_)
    for row in range(TILE_ROWS):
        scratch[_ALL_ROWS, row] = row
    for batch_start in range(start, stop, n_tiles * TILE_ROWS):
        tile_starts = range(batch_start, min(batch_start + n_tiles * TILE_ROWS, stop), TILE_ROWS)
        for i, first in enumerate(tile_starts):
            _load_tile(matrix, first, min(TILE_ROWS, stop - first), columns, lookup, tiles[i])
            is_plain[i] = not (len(trees.set_starts) or _has_nan(tiles[i]))
            _copy_sums(sums[first:].T, totals[i], min(TILE_ROWS, stop - first))
        for tree in range(first_tree, stop_tree):
            if is_cancelled(member):
                return
            for i, first in enumerate(tile_starts):
                n_rows = min(TILE_ROWS, stop - first)
                rows = scratch[_ALL_ROWS, :n_rows]
                if len(skipped):
                    rows = scratch[_INCLUDED_ROWS]
                    rows = rows[: _list_included(tree, first, n_rows, skipped, rows)]
                _traverse_tile(trees, tree, tiles[i], is_plain[i], rows, scratch, totals[i])
                for row in range(n_rows if leaves.shape[1] else 0):
                    leaves[first + row, tree - first_tree] = scratch[_CURRENT_NODES, row]
        for i, first in enumerate(tile_starts):
            _copy_sums(totals[i], sums[first:].T, min(TILE_ROWS, stop - first))


@compiled_inline
def _load_tile(
    matrix: StridedMatrix,
    first_row: int,
    n_rows: int,
    columns: HostArray,
    lookup: CategoryLookup,
    tile: HostArray,
) -> None:
    """Copy the used columns into the tile. A category becomes its index, or NaN if unknown."""
    for i, column in enumerate(columns):
        values = tile[i]
        load_column(matrix, first_row, n_rows, column, values)
        if lookup.is_categorical[i]:
            for row in range(n_rows):
                index = category_index(lookup, i, values[row])
                values[row] = index if index >= 0 else np.nan


@compiled_inline
def _copy_sums(source: HostArray, destination: HostArray, n_rows: int) -> None:
    for output in range(len(source)):
        for row in range(n_rows):
            destination[output, row] = source[output, row]


@compiled_inline
def _has_nan(tile: HostArray) -> bool:
    has_nan = False
    for column in range(len(tile)):
        for row in range(TILE_ROWS):
            has_nan |= np.isnan(tile[column, row])
    return has_nan


@compiled_inline
def _list_included(
    tree: int, first_row: int, n_rows: int, skipped: HostArray, out: HostArray
) -> int:
    """List the rows of a tile that do not skip a tree, and return their number."""
    n_included = 0
    for row in range(n_rows):
        out[n_included] = row
        n_included += 1 - (skipped[tree >> 3, first_row + row] >> (tree & 7) & 1)
    return n_included


@compiled_inline
def _traverse_tile(
    trees: PackedTrees,
    tree: int,
    tile: HostArray,
    is_plain: bool,
    rows: HostArray,
    scratch: HostArray,
    totals: HostArray,
) -> None:
    """Take some rows of a tile down one tree, and add their leaves' values."""
    current, n_scanned = (
        scratch[_CURRENT_NODES],
        trees.scan_starts[tree + 1] - trees.scan_starts[tree],
    )
    if 0 < n_scanned <= SCANNED_NODES_PER_WALK * len(rows):
        _scan(trees, tree, tile, current)
    else:
        _walk(trees, tree, tile, is_plain, rows, current, scratch[_ACTIVE_ROWS])
    _add_leaf_values(trees, tree, current, rows, totals)


@compiled_inline
def _column_index(trees: PackedTrees, word: int) -> Integer:
    return np.uint64((word & (1 << trees.child_shift) - 1) >> structs.FLAG_BITS)


@compiled_inline
def _scan(trees: PackedTrees, tree: int, tile: HostArray, current: HostArray) -> None:
    """Test all rows at every internal node, and move the rows that are at that node.

    Children come after their parents, so one pass over the nodes takes every row to its leaf.
    """
    row_nodes = repeat(np.uint32(0), TILE_ROWS)
    for node in trees.scan_nodes[trees.scan_starts[tree] : trees.scan_starts[tree + 1]]:
        word, threshold = trees.nodes[np.uint64(node)]["word"], trees.nodes[node]["threshold"]
        values = load(tile, np.int64(_column_index(trees, word)) * TILE_ROWS, TILE_ROWS)
        here, left = row_nodes == node - trees.roots[tree], word >> trees.child_shift
        # NaN fails both comparisons, so it goes to the side that is not tested for.
        if word & structs.MISSING_LEFT:
            row_nodes = where(here & (values > threshold), left + 1, where(here, left, row_nodes))
        else:
            row_nodes = where(here & (values <= threshold), left, where(here, left + 1, row_nodes))
    store(current, 0, row_nodes)


@compiled_inline
def _walk(
    trees: PackedTrees,
    tree: int,
    tile: HostArray,
    is_plain: bool,
    rows: HostArray,
    current: HostArray,
    active: HostArray,
) -> None:
    """Follow each row's path. The rows take one step in turn, so that no load waits for another."""
    nodes, set_starts = trees.nodes[trees.roots[tree] :], trees.set_starts[trees.roots[tree] :]
    for i, row in enumerate(rows):
        current[row], active[i] = 0, row
    n_active = len(rows) if nodes[0]["word"] >= 0 else 0
    while n_active:
        if is_plain:
            for _ in range(_STEPS_PER_CHECK):
                _step_plainly(trees, nodes, tile, active[:n_active], current)
        else:
            _step(trees, nodes, set_starts, tile, active[:n_active], current)
        # The rows that have reached a leaf are dropped from the list, without a branch.
        n_kept = 0
        for row in active[:n_active]:
            active[np.uint64(n_kept)] = row
            n_kept += nodes[current[row]]["word"] >= 0
        n_active = n_kept


@compiled_inline
def _step_plainly(
    trees: PackedTrees, nodes: HostArray, tile: HostArray, rows: HostArray, current: HostArray
) -> None:
    """Take a step without missing values or categories. A row that is at a leaf stays there."""
    for row in rows:
        node = current[row]
        word, threshold = nodes[node]["word"], nodes[node]["threshold"]
        value = tile[_column_index(trees, max(word, 0)), row]
        child = np.uint32((word >> trees.child_shift) + 1 - (value <= threshold))
        current[row] = where(word < 0, node, child)


@compiled_inline
def _step(
    trees: PackedTrees,
    nodes: HostArray,
    set_starts: HostArray,
    tile: HostArray,
    rows: HostArray,
    current: HostArray,
) -> None:
    for row in rows:
        word, threshold = nodes[current[row]]["word"], nodes[current[row]]["threshold"]
        value = tile[_column_index(trees, word), row]
        goes_left = value <= threshold
        if unlikely(np.isnan(value)):
            goes_left = word & structs.MISSING_LEFT != 0
        elif unlikely(word & structs.CATEGORICAL != 0):
            bits = trees.set_words[np.uint64(set_starts[current[row]] + (int(value) >> 5))]
            goes_left = bits >> (int(value) & 31) & 1 != 0
        current[row] = (word >> trees.child_shift) + 1 - goes_left


@compiled_inline
def _add_leaf_values(
    trees: PackedTrees, tree: int, leaves: HostArray, rows: HostArray, totals: HostArray
) -> None:
    nodes = trees.nodes[trees.roots[tree] :]
    if len(totals) == 1:
        for row in rows:
            totals[0, row] += trees.entries[np.uint32(~nodes[leaves[row]]["word"])]["value"]
        return
    for row in rows if len(totals) else rows[:0]:
        index = np.uint32(~nodes[leaves[row]]["word"])
        while True:
            entry = trees.entries[index]
            totals[np.uint32(entry["output"]), row] += entry["value"]
            if not unlikely(not entry["is_last"]):
                break
            index = np.uint32(index + 1)
