"""The kernels of path-dependent SHAP values. ../path_dependent.py defines their symbols."""

from typing import NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled, compiled_helper
from breakeven.cpu.team import Member, is_cancelled, static_range
from breakeven.trees.ensemble import LEAF, NUMERIC
from breakeven.utils.arrays import HostArray

_TILE_ROWS = 32  # The innermost loops run over this many rows, and so vectorise.
_NONE = -1
_MIN_COVER = 1e-12  # An empty node would make some f zero, and its r undefined.


class ShapTrees(NamedTuple):
    """An `Ensemble`'s arrays, and then a description of the edge that leads to each node."""

    roots: HostArray
    columns: HostArray
    links: HostArray
    thresholds: HostArray
    missing_left: HostArray
    set_starts: HostArray
    set_words: HostArray
    values: HostArray
    outputs: HostArray
    is_last: HostArray
    # These two count from the root.
    parents: HostArray
    repeats: HostArray  # the nearest earlier edge on the same column, or the root if there is none
    shares: HostArray  # z of the edge's column, on the path so far
    points: HostArray  # of the quadrature on [0, 1]
    weights: HostArray


@compiled
def describe_edges(
    roots: HostArray,
    columns: HostArray,
    links: HostArray,
    covers: HostArray,
    parents: HostArray,
    repeats: HostArray,
    n_distinct: HostArray,
    shares: HostArray,
) -> None:
    """Sum the leaves' `covers` up each tree, and fill the other arrays. `n_distinct` is by path."""
    for tree in range(len(roots) - 1):
        root = roots[tree]
        for node in range(roots[tree + 1] - 1, root - 1, -1):
            left = root + links[node]
            is_leaf = columns[node] == LEAF
            covers[node] = (
                max(covers[node], _MIN_COVER) if is_leaf else covers[left] + covers[left + 1]
            )
        parents[root], repeats[root], n_distinct[root], shares[root] = _NONE, 0, 0, 1.0
        for node in range(root, roots[tree + 1]):
            if columns[node] == LEAF:
                continue
            earlier = node - root
            while earlier and columns[root + parents[root + earlier]] != columns[node]:
                earlier = parents[root + earlier]
            for child in range(root + links[node], root + links[node] + 2):
                parents[child], repeats[child] = node - root, earlier
                n_distinct[child] = n_distinct[node] + (earlier == 0)
                shares[child] = shares[root + earlier] * covers[child] / covers[node]


@compiled
def add_contributions(member: Member, trees: ShapTrees, X: HostArray, out: HostArray) -> None:
    """Add to `out`, which is [row, output, 1 or the interacting column, column]."""
    max_nodes, n_points = np.diff(trees.roots).max(), len(trees.points)
    follows = np.zeros((max_nodes, _TILE_ROWS))  # o of each edge's column
    products, changes, sums = np.zeros((3, max_nodes, n_points, _TILE_ROWS))
    terms, has_output = np.empty(_TILE_ROWS), np.empty(out.shape[1], np.bool_)
    start, stop = static_range(member, len(X), _TILE_ROWS)
    for first in range(start, stop, _TILE_ROWS):
        rows = slice(first, min(first + _TILE_ROWS, stop))
        for tree in range(len(trees.roots) - 1):
            root, n_nodes = trees.roots[tree], trees.roots[tree + 1] - trees.roots[tree]
            _follow_splits(trees, root, n_nodes, X[rows], follows)
            _multiply_down(trees, root, n_nodes, follows, products, changes)
            _mark_outputs(trees, root, n_nodes, has_output)
            for output in range(len(has_output)):
                if has_output[output]:
                    _sum_up(trees, root, n_nodes, output, products, sums)
                    _add_edges(trees, root, n_nodes, sums, changes, terms, out[rows, output])
        if is_cancelled(member):
            return


@compiled_helper
def _follow_splits(
    trees: ShapTrees, root: int, n_nodes: int, X: HostArray, follows: HostArray
) -> None:
    follows[0, :] = 1.0
    for node in range(root, root + n_nodes):
        column = trees.columns[node]
        if column == LEAF:
            continue
        left, set_start = trees.links[node], trees.set_starts[node]
        before = follows[trees.repeats[root + left]]
        for row in range(len(X)):
            value = X[row, column]
            if np.isnan(value):
                goes_left = trees.missing_left[node] != 0
            elif set_start == NUMERIC:
                goes_left = value <= trees.thresholds[node]
            else:
                goes_left = (
                    trees.set_words[set_start + int(value) // 32] >> int(value) % 32 & 1 == 1
                )
            follows[left, row] = before[row] * goes_left
            follows[left + 1, row] = before[row] - follows[left, row]


@compiled_helper
def _multiply_down(
    trees: ShapTrees,
    root: int,
    n_nodes: int,
    follows: HostArray,
    products: HostArray,
    changes: HostArray,
) -> None:
    """Find P at each node, and the change in r along its edge."""
    products[0, :, :] = 1.0
    for node in range(1, n_nodes):
        parent, earlier = trees.parents[root + node], trees.repeats[root + node]
        z, old_z, now, before = (
            trees.shares[root + node],
            trees.shares[root + earlier],
            follows[node],
            follows[earlier],
        )
        for point, t in enumerate(trees.points):
            # A row follows this edge, or leaves the column's path here. If it left before, the
            # factor is z / old_z and r is -1 / (1 - t) on both edges.
            f_in, f_out, old_f = t + z * (1 - t), z * (1 - t), t + old_z * (1 - t)
            old_r, gone = (1 - old_z) / old_f, z / old_z
            stays, leaves, r_stays, r_leaves = (
                f_in / old_f,
                f_out / old_f,
                (1 - z) / f_in - old_r,
                -1 / (1 - t) - old_r,
            )
            above, product, change = (
                products[parent, point],
                products[node, point],
                changes[node, point],
            )
            for row in range(_TILE_ROWS):
                is_leaving = before[row] - now[row]
                product[row] = above[row] * (
                    now[row] * stays + is_leaving * leaves + (1 - before[row]) * gone
                )
                change[row] = now[row] * r_stays + is_leaving * r_leaves


@compiled_helper
def _mark_outputs(trees: ShapTrees, root: int, n_nodes: int, has_output: HostArray) -> None:
    has_output[:] = False
    for node in range(root, root + n_nodes):
        entry, has_more = trees.links[node], trees.columns[node] == LEAF
        while has_more:
            has_output[trees.outputs[entry]] = True
            entry, has_more = entry + 1, not trees.is_last[entry]


@compiled_helper
def _sum_up(
    trees: ShapTrees, root: int, n_nodes: int, output: int, products: HostArray, sums: HostArray
) -> None:
    """Sum v P, times the quadrature's weights, over the leaves below each node."""
    for node in range(n_nodes - 1, 0, -1):
        link, value = trees.links[root + node], 0.0
        entry, has_more = link, trees.columns[root + node] == LEAF
        is_leaf = has_more
        while has_more:
            value += trees.values[entry] * (trees.outputs[entry] == output)
            entry, has_more = entry + 1, not trees.is_last[entry]
        for point, weight in enumerate(trees.weights):
            own = sums[node, point]
            if is_leaf:
                for row in range(_TILE_ROWS):
                    own[row] = value * weight * products[node, point, row]
            else:
                for row in range(_TILE_ROWS):
                    own[row] = sums[link, point, row] + sums[link + 1, point, row]


@compiled_helper
def _add_edges(
    trees: ShapTrees,
    root: int,
    n_nodes: int,
    sums: HostArray,
    changes: HostArray,
    terms: HostArray,
    out: HostArray,
) -> None:
    """Add each edge's integral to its column. An interaction is taken off the diagonal."""
    has_interactions = out.shape[1] > 1
    for node in range(1, n_nodes):
        other = trees.parents[root + node]
        column = trees.columns[root + other]
        terms[:] = 0.0
        for point in range(len(trees.points)):
            for row in range(_TILE_ROWS):
                terms[row] += sums[node, point, row] * changes[node, point, row]
        for row in range(len(out)):
            out[row, column * has_interactions, column] += terms[row]
        while has_interactions and other:
            partner = trees.columns[root + trees.parents[root + other]]
            terms[:] = 0.0
            for point in range(len(trees.points) * (partner != column)):
                for row in range(_TILE_ROWS):
                    terms[row] += (
                        sums[node, point, row]
                        * changes[node, point, row]
                        * changes[other, point, row]
                        / 2
                    )
            for row in range(len(out)):
                out[row, column, partner] += terms[row]
                out[row, partner, column] += terms[row]
                out[row, column, column] -= terms[row]
                out[row, partner, partner] -= terms[row]
            other = trees.parents[root + other]
