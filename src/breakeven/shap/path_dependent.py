"""Path-dependent SHAP values, as integrals that Gauss-Legendre quadrature gives exactly.

For each column j on the path to a leaf, let z[j] be the share of the cover that follows the path at
its splits, and let o[j] be 1 if the row follows it, or else 0. A leaf of value v adds to column i

    v * integral over [0, 1] of  P(t) * r[i](t) dt,

where f[j](t) = o[j] t + z[j] (1 - t), P is the product of all f[j], and r[j] is
(o[j] - z[j]) / f[j].

It adds half the integral of P r[i] r[j] to the interaction of i and j. The integrands are
polynomials, so half as many points as the path has columns are enough.

Leaves share their paths' prefixes. So one pass down a tree finds P at each node, and one pass up
sums v P over each subtree. A split that repeats a column adds only the change in that column's r.
"""

from collections.abc import Iterable

import numpy as np

from breakeven.cpu.team import run_team_interruptibly, team_size
from breakeven.data.source import Block
from breakeven.shap.cpu.contributions import ShapTrees, add_contributions, describe_edges
from breakeven.trees.categories import as_numbers, has_catch_all
from breakeven.trees.ensemble import LEAF, Ensemble
from breakeven.utils.arrays import FLOAT64, HostArray

_MIN_VISITS_PER_THREAD = 1 << 18


def shap_values(
    trees: Ensemble,
    blocks: Iterable[Block],
    shape: tuple[int, int],
    by_count: bool,
    with_interactions: bool = False,
) -> HostArray:
    """Explain the rows of host blocks, which together have this `shape`.

    A leaf's cover is its count of rows with `by_count`, and otherwise the one that it stores.

    Returns
    -------
    ndarray of shape (n_rows, n_outputs, n_columns + 1)
        The last column is the expected value, so that each row adds up to its raw prediction. With
        interactions there is one more such axis, over which the values add up to those without.
    """
    prepared, expected = _prepare(trees, by_count)
    width, n_outputs = shape[1] + 1, len(trees.baseline)
    out = np.zeros((shape[0], n_outputs, width if with_interactions else 1, width))
    for block in blocks:
        values = _with_category_indices(trees, block.values)
        n_threads = team_size(len(values) * len(trees.columns), _MIN_VISITS_PER_THREAD)
        run_team_interruptibly(n_threads, add_contributions, prepared, values, out[block.rows])
    out[:, :, -1, -1] = expected
    return out if with_interactions else out[:, :, 0]


def _prepare(trees: Ensemble, by_count: bool) -> tuple[ShapTrees, HostArray]:
    """Return the trees as the kernel takes them, and each output's expected value."""
    is_leaf, n_nodes = trees.columns == LEAF, len(trees.columns)
    covers = np.where(is_leaf, trees.thresholds, 0)
    if by_count or not covers.any():
        covers = np.where(is_leaf, trees.n_samples, 0).astype(FLOAT64)
    if not covers.any():
        raise ValueError("SHAP values need the cover of each node, and this model has none stored.")
    parents, repeats, n_distinct = np.empty((3, n_nodes), np.int32)
    shares = np.empty(n_nodes)
    describe_edges(
        trees.roots, trees.columns, trees.links, covers, parents, repeats, n_distinct, shares
    )
    points, weights = np.polynomial.legendre.leggauss(max((int(n_distinct.max()) + 1) // 2, 1))

    leaves, expected = np.flatnonzero(is_leaf), trees.baseline.copy()
    totals = covers[trees.roots[trees.roots.searchsorted(leaves, "right") - 1]]
    chances, entries = covers[leaves] / totals, trees.links[leaves]
    while len(entries):
        np.add.at(expected, trees.outputs[entries], chances * trees.values[entries])
        has_more = ~trees.is_last[entries]
        chances, entries = chances[has_more], entries[has_more] + 1
    arrays = {name: getattr(trees, name) for name in ShapTrees._fields if hasattr(trees, name)}
    prepared = ShapTrees(
        **{name: np.require(array, requirements=["C", "W"]) for name, array in arrays.items()},
        parents=parents,
        repeats=repeats,
        shares=shares,
        points=(points + 1) / 2,
        weights=weights / 2,
    )
    return prepared, expected


def _with_category_indices(trees: Ensemble, values: HostArray) -> HostArray:
    """Copy rows as float64, with each category's index in its place, or NaN if it is unknown."""
    values = np.array(values, FLOAT64, order="C")
    for column, labels in trees.categories.items():
        known, given = as_numbers(labels), values[:, column]
        given, fallback = (
            (np.floor(given), len(known) - 1) if has_catch_all(labels) else (given, np.nan)
        )
        indices = np.where(np.isin(given, known), known.searchsorted(given), fallback)
        values[:, column] = np.where(np.isnan(given), np.nan, indices)
    return values
