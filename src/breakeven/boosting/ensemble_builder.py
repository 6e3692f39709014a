"""Converting finished trees, which split on bin indices, to an ensemble, which splits on values."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from breakeven.boosting.request import BoostResult
from breakeven.boosting.structs import MISSING_BIN, N_BINS, FinishedNode
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, static_range, team_size
from breakeven.trees.binning import BinMapper
from breakeven.trees.ensemble import LEAF, NODE_DTYPES, NUMERIC, Ensemble
from breakeven.utils.arrays import HostArray, ceil_div

_MIN_BITS_PER_THREAD = 1 << 20
_NODE_BYTES = np.dtype(
    (np.void, FinishedNode.dtype.itemsize)
)  # NumPy copies records field by field.


class _Batch(NamedTuple):
    """Some rounds' trees, whose nodes lie end to end."""

    nodes: HostArray  # as `_NODE_BYTES`
    sizes: HostArray  # [round, tree]
    values: HostArray  # [leaf, output of the leaf]
    category_bins: dict[int, HostArray]  # as in `BoostResult`

    @classmethod
    def join(cls, batches: list[Self]) -> Self:
        nodes, sizes, values, tables = zip(*batches, strict=True)
        joined = {column: np.concatenate([part[column] for part in tables]) for column in tables[0]}
        return cls(np.concatenate(nodes), np.concatenate(sizes), np.concatenate(values), joined)


class EnsembleBuilder:
    """Collects a fit's trees, and converts them only when the ensemble is asked for."""

    def __init__(
        self, bins: BinMapper, baseline: HostArray, init_model: Ensemble | None, first_round: int
    ) -> None:
        self._bins, self._baseline, self._init_model = bins, baseline, init_model
        self.n_rounds = first_round
        self._waiting: list[_Batch] = []
        self._converted: Ensemble | None = None
        self._values_per_round: list[int] = []
        self._round_weights: HostArray | None = None

    def add(self, result: BoostResult) -> None:
        """Take a batch of rounds, and drop its padding."""
        if not len(trees := result.trees):
            return
        is_node = trees["n_rows"] > 0
        is_node[..., 0] = True  # A root exists even if no row was sampled.
        is_leaf, vectors = is_node & (trees["left"] == 0), result.leaf_vectors
        values = trees["value"][is_leaf, None] if vectors is None else vectors[is_leaf]
        nodes, sizes = trees.view(_NODE_BYTES).compress(is_node.ravel()), is_node.sum(axis=2)
        self._waiting.append(_Batch(nodes, sizes, values, result.category_bins or {}))
        self._values_per_round += (is_leaf.sum(axis=(1, 2)) * values.shape[1]).tolist()
        self._round_weights, self.n_rounds = result.round_weights, self.n_rounds + len(trees)

    def build(self) -> Ensemble:
        """Return all trees so far."""
        if self._waiting:
            new = _to_ensemble(_Batch.join(self._waiting), self._bins, self._baseline)
            self._converted = self._converted.concatenate(new) if self._converted else new
            self._waiting = []
        if (own := self._converted) is None:
            return self._init_model or _no_trees(self._bins, self._baseline)
        if self._round_weights is not None:
            own = replace(
                own, values=own.values * self._round_weights.repeat(self._values_per_round)
            )
        return self._init_model.concatenate(own) if self._init_model else own


def _no_trees(bins: BinMapper, baseline: HostArray) -> Ensemble:
    nodes, sizes = np.empty(0, FinishedNode.dtype), np.empty((0, len(baseline)), np.int64)
    return _to_ensemble(_Batch(nodes, sizes, np.empty((0, 1)), {}), bins, baseline)


def _to_ensemble(batch: _Batch, bins: BinMapper, baseline: HostArray) -> Ensemble:
    nodes, sizes = batch.nodes.view(FinishedNode.dtype), batch.sizes.ravel()
    fields: dict[str, HostArray] = {
        name: np.empty(len(nodes), dtype) for name, dtype in NODE_DTYPES.items()
    }
    is_numeric, (n_leaves, leaf_size) = np.ones(len(bins.thresholds), bool), batch.values.shape
    is_numeric[list(bins.categories)] = False
    _convert_nodes(nodes, bins.thresholds, is_numeric, leaf_size, tuple(fields.values()))
    tree_of_node = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)

    set_starts, set_words = fields["set_starts"], [np.empty(0, np.uint32)]
    for column, fixed in sorted(bins.category_bins.items()):
        splits = np.flatnonzero(fields["columns"] == column)
        left_bins = nodes["left_bins"][splits].view(np.uint8)
        tables = batch.category_bins.get(column, fixed.astype(np.uint8)[None, None])
        rounds, in_round = np.divmod(tree_of_node[splits], batch.sizes.shape[1])
        table_numbers = rounds % len(tables), in_round % tables.shape[1]
        words = np.empty((len(splits), ceil_div(len(fixed), 32)), np.uint32)
        n_threads = team_size(32 * words.size, _MIN_BITS_PER_THREAD)
        run_team(n_threads, _expand_sets, left_bins, tables, *table_numbers, words)
        set_starts[splits] = sum(map(len, set_words)) + words.shape[1] * np.arange(len(splits))
        set_words.append(words.ravel())

    if leaf_size == 1:
        outputs = np.repeat(np.arange(len(sizes), dtype=np.int32) % len(baseline), (sizes + 1) // 2)
    else:
        outputs = np.tile(np.arange(leaf_size, dtype=np.int32), n_leaves)
    return Ensemble(
        baseline=baseline,
        categories=bins.categories,
        roots=np.concatenate([[0], np.cumsum(sizes)]),
        **fields,
        set_words=np.concatenate(set_words),
        values=batch.values.ravel(),
        outputs=outputs,
        is_last=np.tile(np.arange(leaf_size) == leaf_size - 1, n_leaves),
    )


@compiled
def _convert_nodes(
    nodes: HostArray, by_bin: HostArray, is_numeric: HostArray, leaf_size: int, out: Any
) -> None:
    """Fill the arrays of `NODE_DTYPES`, all but the categorical nodes' `set_starts`."""
    columns, links, thresholds, missing_left, set_starts, n_samples, gains = out
    n_values = 0
    for i, node in enumerate(nodes):
        column, bin_, is_leaf = node["column"], node["bin"], node["left"] == 0
        columns[i], links[i] = (
            (LEAF, n_values) if is_leaf else (np.int64(column), np.int64(node["left"]))
        )
        has_threshold = not is_leaf and is_numeric[column]
        cover, gain = (node["gain"], 0.0) if is_leaf else (0.0, node["gain"])
        thresholds[i] = by_bin[column, bin_ - (bin_ > MISSING_BIN)] if has_threshold else cover
        missing_left[i] = node["left_bins"][MISSING_BIN // 64] >> MISSING_BIN % 64 & 1
        set_starts[i], n_samples[i], gains[i] = NUMERIC, node["n_rows"], gain
        n_values += leaf_size * is_leaf


@compiled
def _expand_sets(
    member: Member,
    left_bins: HostArray,
    tables: HostArray,
    rounds: HostArray,
    outputs: HostArray,
    out: HostArray,
) -> None:
    """Turn bitsets of bins into bitsets of categories, by the tables that gave those their bins."""
    goes_left = np.empty(N_BINS, np.uint32)
    start, stop = static_range(member, len(out), 1)
    for split in range(start, stop):
        for bin_ in range(N_BINS):
            goes_left[bin_] = left_bins[split, bin_ >> 3] >> (bin_ & 7) & 1
        table = tables[rounds[split], outputs[split]]
        for word in range(out.shape[1]):
            bits = 0
            for bit, bin_ in enumerate(table[32 * word : 32 * word + 32]):
                bits |= goes_left[bin_] << bit
            out[split, word] = bits
