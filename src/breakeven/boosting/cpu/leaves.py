"""Adding a finished tree's leaves to the rows' raw predictions."""

import numpy as np

from breakeven.boosting.cpu.growth import Tree
from breakeven.boosting.cpu.lists import Lists
from breakeven.boosting.cpu.partition import column_start
from breakeven.boosting.cpu.scoring import count_of, has_code
from breakeven.boosting.cpu.sharing import Desk
from breakeven.boosting.cpu.sparse_rows import move_listed_rows
from breakeven.boosting.layout import MISSING_BIN, NOT_IN_TREE, Data, Room, Rules
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.simd import load, repeat, store, where
from breakeven.cpu.team import Member, share
from breakeven.utils.arrays import HostArray

_WALKED_ROWS = 256
# Testing a tile at so many forks takes about as long as walking one row down a tree.
_TILE_ROWS, _FORKS_A_WALK = 64, 8
_MOST_SWEPT_FORKS = 127  # A node's number is then one byte.


@compiled_helper
def move_rows(
    rules: Rules,
    tree: Tree,
    finished: HostArray,
    rows: HostArray,
    raw: HostArray,
    start: int,
    stop: int,
) -> None:
    """Add the leaves' values for the drawn rows from `start` to `stop`."""
    for index in range(tree.growth[0]["n_nodes"]):
        node = leaf = tree.nodes[index]
        if node["left"]:
            continue
        while leaf["order"] == NOT_IN_TREE:
            leaf = tree.nodes[leaf["parent"]]
        value = finished[leaf["order"]]["value"]
        own = rows[node["start"] :][: count_of(node["mass"], rules.count_bits)]
        for row in own[_first_from(own, start) : _first_from(own, stop)]:
            raw[np.uint32(row)] += value


@compiled_inline
def _first_from(rows: HostArray, least: int) -> int:
    low, high = 0, len(rows)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows[middle] < least else (low, middle)
    return low


@compiled_helper
def move_other_rows(
    member: Member,
    room: Room,
    data: Data,
    desk: Desk,
    lists: Lists | None,
    finished: HostArray,
    rows: HostArray,
    raw: HostArray,
) -> None:
    """The same for rows that the tree has not seen."""
    start, stop = share(member, len(raw), 1)
    mine, spare = (
        rows[_first_from(rows, start) : _first_from(rows, stop)],
        desk.integers[member.rank],
    )
    if not len(mine):
        return
    if lists is None:
        n_swept = _sweep(room, desk, data.is_categorical, finished, mine, raw, spare)
        _walk(room, desk, finished, mine[n_swept:], raw, spare)
    else:
        move_listed_rows(lists, finished, mine, raw, lists.cursors[member.rank])


@compiled_inline
def _sweep(
    room: Room,
    desk: Desk,
    is_categorical: HostArray,
    finished: HostArray,
    mine: HostArray,
    raw: HostArray,
    spare: HostArray,
) -> int:
    """Test a tile of neighbouring rows at every fork, in vectors. Returns the rows it moved."""
    forks, starts, at = spare, spare[_MOST_SWEPT_FORKS:], spare[_WALKED_ROWS:].view(np.uint8)
    n_forks = 0
    for index in range(len(finished)):
        node = finished[index]
        if index > 2 * n_forks:
            break
        if node["left"]:
            if is_categorical[node["column"]] or n_forks == _MOST_SWEPT_FORKS:
                return 0
            forks[n_forks], starts[n_forks] = index, column_start(room, desk, node["column"])
            n_forks += 1
    n_tiles = (mine[-1] - mine[0]) // _TILE_ROWS + 1
    if desk.row_step != 1 or n_tiles * n_forks > _FORKS_A_WALK * len(mine):
        return 0
    n_moved = 0
    while n_moved < len(mine) and mine[n_moved] + _TILE_ROWS <= len(raw):
        first = mine[n_moved]
        places = repeat(np.uint8(0), _TILE_ROWS)
        for i in range(n_forks):
            node = finished[np.uint64(forks[i])]
            # Where missing values go left, their code wraps round to be the lowest.
            turn = has_code(node["left_codes"], MISSING_BIN)
            codes = load(desk.by_column, starts[i] + first, _TILE_ROWS) + turn
            here, left = places == forks[i], node["left"]
            places = where(
                here & (codes <= node["bin"] + turn), left, where(here, left + 1, places)
            )
        store(at, 0, places)
        for row in mine[n_moved:]:
            if row >= first + _TILE_ROWS:
                break
            raw[np.uint32(row)] += finished[at[np.uint32(row - first)]]["value"]
            n_moved += 1
    return n_moved


@compiled_inline
def _walk(
    room: Room, desk: Desk, finished: HostArray, mine: HostArray, raw: HostArray, spare: HostArray
) -> None:
    """Rows take one step each in turn, so that loads overlap."""
    at, walking = spare[:_WALKED_ROWS], spare[_WALKED_ROWS:]
    for first in range(0, len(mine), _WALKED_ROWS):
        tile = mine[first : first + _WALKED_ROWS]
        for place in range(len(tile)):
            at[place], walking[place] = 0, place
        n_walking = len(tile) if finished[0]["left"] else 0
        while n_walking:
            n_kept = 0
            for place in walking[:n_walking]:
                node = finished[at[place]]
                code = desk.by_column[
                    column_start(room, desk, node["column"]) + tile[place] * desk.row_step
                ]
                at[place] = node["left"] + 1 - has_code(node["left_codes"], code)
                walking[n_kept] = place
                n_kept += finished[at[place]]["left"] != 0
            n_walking = n_kept
        for place, row in enumerate(tile):
            raw[row] += finished[at[place]]["value"]
