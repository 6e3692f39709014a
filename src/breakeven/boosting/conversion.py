"""Finished trees, which split on codes, as an ensemble, which splits on values."""

import numpy as np

from breakeven.boosting.layout import FINISHED, MISSING_BIN
from breakeven.trees.binning import Bins
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.utils.arrays import HostArray, ceil_div


class Harvest:
    """A fit's trees so far. They are converted only when asked for."""

    def __init__(self, bins: Bins, baseline: HostArray, past: Ensemble | None) -> None:
        self._bins, self._baseline = bins, baseline
        self._converted = past
        self._pending = [(np.empty(0, FINISHED), np.empty(0, np.int64))]

    def add(self, trees: HostArray) -> None:
        self._pending.append(_without_padding(trees))

    def ensemble(self) -> Ensemble:
        nodes, sizes = map(np.concatenate, zip(*self._pending, strict=True))
        del self._pending[1:]
        new = _as_ensemble(nodes, sizes, self._bins, self._baseline)
        self._converted = self._converted.followed_by(new) if self._converted else new
        return self._converted


def _without_padding(trees: HostArray) -> tuple[HostArray, HostArray]:
    """The nodes of a batch's trees end to end, and each tree's number of them."""
    by_tree = trees.reshape(-1, trees.shape[-1])
    is_node = by_tree["n_rows"] > 0
    is_node[:, 0] = True
    return by_tree[is_node], is_node.sum(axis=1)


def _as_ensemble(nodes: HostArray, sizes: HostArray, bins: Bins, baseline: HostArray) -> Ensemble:
    is_leaf = nodes["left"] == 0
    left_codes = nodes["left_codes"].copy().view(np.uint8)
    thresholds = np.where(is_leaf, 0.0, bins.edges[nodes["column"], nodes["bin"]])
    set_starts, set_words = np.full(len(nodes), NUMERIC, np.int32), [np.empty(0, np.uint32)]
    for column, category_bins in sorted(bins.category_bins.items()):
        forks = np.flatnonzero(~is_leaf & (nodes["column"] == column))
        n_words = ceil_div(len(category_bins), 32)
        padded_bins = np.zeros(32 * n_words, np.intp)
        padded_bins[: len(category_bins)] = category_bins
        goes_left = np.unpackbits(left_codes[forks], axis=1, bitorder="little")[:, padded_bins]
        goes_left[:, len(category_bins) :] = 0
        set_starts[forks] = sum(map(len, set_words)) + n_words * np.arange(len(forks))
        set_words.append(np.packbits(goes_left.ravel(), bitorder="little").view(np.uint32))
        thresholds[forks] = 0.0
    return Ensemble(
        baseline=baseline,
        categories=bins.categories,
        roots=np.concatenate([[0], np.cumsum(sizes)]),
        columns=np.where(is_leaf, LEAF, nodes["column"]).astype(np.int32),
        links=np.where(is_leaf, np.cumsum(is_leaf) - 1, nodes["left"]).astype(np.int32),
        thresholds=thresholds,
        missing_left=left_codes[:, MISSING_BIN // 8] >> MISSING_BIN % 8 == 1,
        set_starts=set_starts,
        n_samples=nodes["n_rows"].copy(),
        gains=nodes["gain"].copy(),
        set_words=np.concatenate(set_words),
        values=nodes["value"][is_leaf],
        outputs=np.repeat(np.arange(len(sizes), dtype=np.int32) % len(baseline), sizes)[is_leaf],
        is_last=np.ones(np.count_nonzero(is_leaf), bool),
    )
