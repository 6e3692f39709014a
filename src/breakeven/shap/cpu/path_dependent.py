"""The kernel of path-dependent SHAP values. ../tree_shap.py defines its terms."""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu import simd
from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.cpu.team import Member, is_cancelled
from breakeven.shap.cpu.tiles import add, cell_index, get, goes_left, my_part, put
from breakeven.shap.structs import (
    BOTH_ARE_LEAVES,
    EARLIER_SHARE,
    IS_LAST_CHILD,
    IS_RIGHT_CHILD,
    IS_RIGHT_OF_EARLIER,
    LANES,
    LEAF_VALUE,
    LEFT,
    LEFT_IS_LEAF,
    RIGHT,
    RIGHT_IS_LEAF,
    SHARE,
    SplitTable,
)
from breakeven.utils.arrays import HostArray


class _Path(NamedTuple):
    """The state of each split from the root to the current one. The first axis is the depth."""

    n_points: int
    columns: HostArray
    known: HostArray  # [depth, point]
    slopes: HostArray  # [depth, point]: the derivative of `known`
    deviations: HostArray  # [depth, row]
    reach: HostArray  # [depth, point, row], times the point's weight
    values: HostArray  # [depth, side, point, row]: those of the children that are not leaves
    log_slopes: HostArray  # [depth, point, row]: the derivative of the log of the edge to here
    terms: HostArray  # [point, row]
    scratch: HostArray


@compiled
def add_path_dependent(
    member: Member,
    table: SplitTable,
    starts: HostArray,
    n_levels: int,
    quadrature: HostArray,
    has_pairs: bool,
    tiles: HostArray,
    sums: HostArray,
) -> None:
    """Add the values of the trees that begin at `starts`. `quadrature` is points and weights."""
    n_points = quadrature.shape[1]
    path = _Path(
        n_points,
        np.empty(n_levels, np.int64),
        np.empty((n_levels, n_points)),
        np.empty((n_levels, n_points)),
        np.empty((n_levels, LANES)),
        np.empty((n_levels, n_points, LANES)),
        np.empty((n_levels, 2, n_points, LANES)),
        np.empty((n_levels, n_points, LANES)),
        np.empty((n_points, LANES)),
        np.empty(LANES),
    )
    for point in range(n_points):
        path.reach[0, point] = quadrature[1, point]
    copy, first_tile, stop_tile, first, stop = my_part(member, sums, len(starts) - 1)
    for tile in range(first_tile, stop_tile):
        for tree in range(first, stop):
            span = starts[tree], starts[tree + 1]
            _explain_tree(
                table, span, quadrature[0], has_pairs, tiles[tile], path, sums[copy, tile]
            )
            if is_cancelled(member):
                return


@compiled_inline
def _explain_tree(
    table: SplitTable,
    span: tuple[int, int],
    points: HostArray,
    has_pairs: bool,
    tile: HostArray,
    path: _Path,
    sums: HostArray,
) -> None:
    """Enter the splits in preorder, and leave each as soon as its subtree has ended."""
    for index in range(span[0], span[1]):
        _enter(table, index, points, has_pairs, tile, path)
        has_ended = table.splits[index].flags & BOTH_ARE_LEAVES == BOTH_ARE_LEAVES
        while has_ended:
            split = table.splits[index]
            _leave(table, index, has_pairs, len(tile), path, sums)
            index, has_ended = split.parent, split.flags & IS_LAST_CHILD != 0


@compiled_inline
def _enter(
    table: SplitTable, index: int, points: HostArray, has_pairs: bool, tile: HostArray, path: _Path
) -> None:
    split, numbers, n_points = table.splits[index], table.numbers[index], path.n_points
    depth, is_left = split.depth, goes_left(table, index, tile, path.scratch)
    deviation = simd.where(is_left, numbers[SHARE + RIGHT], -numbers[SHARE + LEFT])
    if split.earlier >= 0:
        sign = -1.0 if split.flags & IS_RIGHT_OF_EARLIER else 1.0
        deviation = simd.where(get(path.deviations, split.earlier) * sign > 0, deviation, 0.0)
    put(path.deviations, depth, deviation)
    path.columns[depth], share = split.column, numbers[EARLIER_SHARE]
    for point in range(n_points):
        t = points[point]
        inverse = 1 / (t + share * (1 - t))
        path.known[depth, point], path.slopes[depth, point] = t * inverse, share * inverse * inverse
    if not depth:
        return

    side = RIGHT if split.flags & IS_RIGHT_CHILD else LEFT
    share, shift = table.numbers[split.parent, SHARE + side], get(path.deviations, depth - 1)
    shift = shift * (1.0 - 2 * side)
    for point in range(n_points):
        at, edge = depth * n_points + point, shift * path.known[depth - 1, point] + share
        put(path.reach, at, get(path.reach, at - n_points) * edge)
        if has_pairs:
            slope = shift * path.slopes[depth - 1, point]
            put(path.log_slopes, at, simd.where(edge > 0, slope / edge, 0.0))


@compiled_inline
def _leave(
    table: SplitTable, index: int, has_pairs: bool, n_used: int, path: _Path, sums: HostArray
) -> None:
    """Pass a split's value up to its parent, and add its integral to its column."""
    split, numbers, n_points = table.splits[index], table.numbers[index], path.n_points
    depth, side = split.depth, RIGHT if split.flags & IS_RIGHT_CHILD else LEFT
    deviation, total = get(path.deviations, depth), simd.repeat(0.0, LANES)
    left, right = (
        simd.repeat(numbers[LEAF_VALUE], LANES),
        simd.repeat(numbers[LEAF_VALUE + RIGHT], LANES),
    )
    for point in range(n_points):
        if not split.flags & LEFT_IS_LEAF:
            left = get(path.values, 2 * depth * n_points + point)
        if not split.flags & RIGHT_IS_LEAF:
            right = get(path.values, (2 * depth + RIGHT) * n_points + point)
        change = (left - right) * deviation
        term = get(path.reach, depth * n_points + point) * change * path.slopes[depth, point]
        put(path.terms, point, term)
        total = total + term
        if depth:
            mean = left * numbers[SHARE + LEFT] + right * numbers[SHARE + RIGHT]
            at = (2 * (depth - 1) + side) * n_points + point
            put(path.values, at, mean + change * path.known[depth, point])
    add(sums, cell_index(n_used, has_pairs, split.output, split.column, split.column), total)
    if has_pairs:
        _add_pairs(split, n_used, path, sums)


@compiled_inline
def _add_pairs(split: Any, n_used: int, path: _Path, sums: HostArray) -> None:
    """Add the integral of the second derivative in a split's column and each ancestor's."""
    for depth in range(split.depth):
        partner = path.columns[depth]
        if partner == split.column:
            continue
        total, first = simd.repeat(0.0, LANES), (depth + 1) * path.n_points
        for point in range(path.n_points):
            total = total + get(path.terms, point) * get(path.log_slopes, first + point)
        add(sums, cell_index(n_used, True, split.output, split.column, partner), total)
