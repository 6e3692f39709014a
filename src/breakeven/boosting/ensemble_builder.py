"""Converting finished trees, which split on bin indices, to an ensemble, which splits on values."""

import numpy as np

from breakeven.boosting.structs import MISSING_BIN, FinishedNode
from breakeven.trees.binning import BinMapper
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.utils.arrays import HostArray, ceil_div


class EnsembleBuilder:
    """Collects a fit's trees, and converts them only when the ensemble is asked for."""

    def __init__(self, bins: BinMapper, baseline: HostArray, init_model: Ensemble | None) -> None:
        self._bins, self._baseline, self._ensemble = bins, baseline, init_model
        self.n_rounds = init_model.n_trees // len(baseline) if init_model else 0
        # The nodes and tree sizes of each batch. An empty one stays, so there is always one.
        self._batches = [(np.empty(0, FinishedNode.dtype), np.empty(0, np.int64))]

    def add(self, trees: HostArray) -> None:
        """Take a batch of rounds, as [round, output, node], and drop its padding."""
        by_tree = trees.reshape(-1, trees.shape[-1])
        is_node = by_tree["n_rows"] > 0
        is_node[:, 0] = True  # A root exists even if no row was sampled.
        self._batches.append((by_tree[is_node], is_node.sum(axis=1)))
        self.n_rounds += len(trees)

    def build(self) -> Ensemble:
        """Return all trees so far."""
        nodes, sizes = map(np.concatenate, zip(*self._batches, strict=True))
        del self._batches[1:]
        new = _to_ensemble(nodes, sizes, self._bins, self._baseline)
        self._ensemble = self._ensemble.concatenate(new) if self._ensemble else new
        return self._ensemble


def _to_ensemble(
    nodes: HostArray, sizes: HostArray, bins: BinMapper, baseline: HostArray
) -> Ensemble:
    """Convert trees whose nodes lie end to end, and which have `sizes` nodes each."""
    is_leaf = nodes["left"] == 0
    left_bins = nodes["left_bins"].copy().view(np.uint8)
    thresholds = np.where(is_leaf, 0.0, bins.thresholds[nodes["column"], nodes["bin"]])
    set_starts, set_words = np.full(len(nodes), NUMERIC, np.int32), [np.empty(0, np.uint32)]
    # Rare categories share a bin, so a bitset of bins becomes a longer bitset of categories.
    for column, category_bins in sorted(bins.category_bins.items()):
        splits = np.flatnonzero(~is_leaf & (nodes["column"] == column))
        n_words = ceil_div(len(category_bins), 32)
        padded_bins = np.zeros(32 * n_words, np.intp)
        padded_bins[: len(category_bins)] = category_bins
        goes_left = np.unpackbits(left_bins[splits], axis=1, bitorder="little")[:, padded_bins]
        goes_left[:, len(category_bins) :] = 0
        set_starts[splits] = sum(map(len, set_words)) + n_words * np.arange(len(splits))
        set_words.append(np.packbits(goes_left.ravel(), bitorder="little").view(np.uint32))
        thresholds[splits] = 0.0
    return Ensemble(
        baseline=baseline,
        categories=bins.categories,
        roots=np.concatenate([[0], np.cumsum(sizes)]),
        columns=np.where(is_leaf, LEAF, nodes["column"]).astype(np.int32),
        links=np.where(is_leaf, np.cumsum(is_leaf) - 1, nodes["left"]).astype(np.int32),
        thresholds=thresholds,
        missing_left=left_bins[:, MISSING_BIN // 8] >> MISSING_BIN % 8 == 1,
        set_starts=set_starts,
        n_samples=nodes["n_rows"].copy(),
        gains=nodes["gain"].copy(),
        set_words=np.concatenate(set_words),
        values=nodes["value"][is_leaf],
        outputs=np.repeat(np.arange(len(sizes), dtype=np.int32) % len(baseline), sizes)[is_leaf],
        is_last=np.ones(np.count_nonzero(is_leaf), bool),
    )
