"""A finished tree's leaves: their values, where a loss refits them, and the rows that they move."""

import numpy as np

from breakeven.boosting.cpu.gradients import rounded
from breakeven.boosting.cpu.growth import Tree, bound_siblings, is_fork
from breakeven.boosting.cpu.lists import Lists
from breakeven.boosting.cpu.partition import column_start
from breakeven.boosting.cpu.scoring import clamp, count_of, has_code
from breakeven.boosting.cpu.sharing import Desk
from breakeven.boosting.cpu.sparse_rows import move_listed_rows
from breakeven.boosting.layout import MISSING_BIN, NOT_IN_TREE, Data, Room, Rules, State
from breakeven.runtime.arrays import HostArray
from breakeven.runtime.jit import Integer, compiled_inline, compiled_part
from breakeven.runtime.simd import load, repeat, store, where
from breakeven.runtime.team import Member, share

_SIGN, _DIGITS = 1 << 31, 256
# Testing a tile at so many forks takes about as long as walking one row down a tree.
_TILE_ROWS, _FORKS_A_WALK = 64, 8
_MOST_SWEPT_FORKS = 127  # A node's number is then one byte.


@compiled_part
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


@compiled_part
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
    forks, starts, at = spare, spare[_MOST_SWEPT_FORKS:], spare[_DIGITS:].view(np.uint8)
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
    at, walking = spare[:_DIGITS], spare[_DIGITS:]
    for first in range(0, len(mine), _DIGITS):
        tile = mine[first : first + _DIGITS]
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


@compiled_part
def refit_leaves(
    member: Member,
    rules: Rules,
    data: Data,
    state: State,
    tree: Tree,
    finished: HostArray,
    tally: HostArray,
) -> None:
    """Give each leaf the quantile of its rows' residuals, taken as float32."""
    for index in range(member.rank, tree.growth[0]["n_nodes"], member.size):
        node = tree.nodes[index]
        if node["order"] == NOT_IN_TREE or is_fork(tree.nodes, index):
            continue
        n_rows = count_of(node["mass"], rules.count_bits)
        rows, keys = state.rows[0, 0][node["start"] :][:n_rows], state.rows[0, 1][node["start"] :]
        for place, row in enumerate(rows):
            residual = data.targets[row] - state.raw[0, row]
            keys[place] = _sortable(np.float32(residual).view(np.int32))
        total = node["mass"] >> rules.count_bits if rules.is_weighted else n_rows
        value = 0.0
        if total:
            rank, fraction = _quantile_rank(rules, total)
            value = _select(rules, state, rows, keys, rank, tally)
            if fraction:
                value += fraction * (_select(rules, state, rows, keys, rank + 1, tally) - value)
        finished[node["order"]]["value"] = value * rules.learning_rate


@compiled_inline
def _sortable(bits: Integer) -> Integer:
    """A float32's bits as a signed integer of the same order, and back."""
    return np.int32(bits ^ (bits >> 31 & (_SIGN - 1)))


@compiled_inline
def _quantile_rank(rules: Rules, total: int) -> tuple[int, float]:
    """As in scikit-learn: interpolated without weights, and the inverted distribution with them."""
    if rules.is_weighted:
        return min(max(int(np.ceil(rules.quantile * total)) - 1, 0), total - 1), 0.0
    position = rules.quantile * (total - 1)
    return int(position), position - np.floor(position)


@compiled_part
def _select(
    rules: Rules, state: State, rows: HostArray, keys: HostArray, rank: int, tally: HostArray
) -> float:
    """The first value, ascending, at which the weights add up to more than `rank`, byte by byte."""
    scales, prefix = (state.growth[0]["gradient_scale"], state.growth[0]["hessian_scale"]), 0
    for shift in range(24, -1, -8):
        tally[:_DIGITS] = 0
        for place in range(len(rows)):
            digits = (keys[place] + _SIGN) >> shift
            if digits >> 8 == prefix:
                weight = 1
                if rules.is_weighted:
                    _, weight = rounded(state.derivatives[0], rows[place], scales[0], scales[1])
                tally[digits & 255] += weight
        digit = 0
        while rank >= tally[digit]:
            rank, digit = rank - tally[digit], digit + 1
        prefix = prefix << 8 | digit
    return np.float64(np.int32(_sortable(prefix - _SIGN)).view(np.float32))


@compiled_part
def restore_monotony(
    directions: HostArray, finished: HostArray, bounds: HostArray, n_nodes: int
) -> None:
    """Refitted leaves may be out of order. Bound them as growth did. `bounds` is spare NODEs."""
    for index in range(n_nodes - 1, -1, -1):
        node, left = finished[index], finished[index]["left"]
        bounds[index]["value"] = node["value"]
        if left:
            left_sum = bounds[left]["value"] * finished[left]["n_rows"]
            right_sum = bounds[left + 1]["value"] * finished[left + 1]["n_rows"]
            bounds[index]["value"] = (left_sum + right_sum) / node["n_rows"]
    bounds[0]["lower"], bounds[0]["upper"] = -np.inf, np.inf
    for index in range(n_nodes):
        node, own, left = finished[index], bounds[index], finished[index]["left"]
        node["value"] = clamp(own["value"], own["lower"], own["upper"])
        if left:
            for child in bounds[left : left + 2]:
                child["lower"], child["upper"] = own["lower"], own["upper"]
                child["value"] = clamp(child["value"], own["lower"], own["upper"])
            bound_siblings(bounds[left], bounds[left + 1], directions[node["column"]])
