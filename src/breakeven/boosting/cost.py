"""The cost model of boosting, from which the planner chooses a device."""

import math
from typing import NamedTuple

from breakeven.boosting.capacity import (
    GPU_HISTOGRAM_FACTOR,
    MAX_HISTOGRAM_BYTES,
    bytes_for_bins,
    state_bytes,
)
from breakeven.boosting.cpu.backend import (
    MIN_CELLS_PER_THREAD,
    MIN_THREADS_TO_SPECULATE,
    divides_trees,
)
from breakeven.boosting.cpu.sparse_index import MAX_DENSITY
from breakeven.boosting.objectives import REGRESSION_LOSSES, Objective
from breakeven.boosting.structs import GROUP_WIDTH, N_BINS
from breakeven.planner import overheads
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, Bound, DataSummary, Operation, Work
from breakeven.trees.cost import EnsembleSize, binning_phases
from breakeven.utils.arrays import ceil_div, round_up

_SETUP = Operation("setting up the booster", serial=3.2e-4, gpu=3.3e-3, bound=Bound.LATENCY)
_TRANSPOSED_CELL = Operation("copying the bin indices by column", parallel=7.7e-10, serial=1.5e-10)
_HISTOGRAM_BYTE = Operation("allocating histograms", parallel=5.6e-10, serial=9.6e-11)
_SUMMED_CELL = Operation("summing histograms", 1.8e-9, 2e-10, 9.6e-13, Bound.ARITHMETIC)
_SCORED_BIN = Operation("scoring splits", 1.4e-9, 2.2e-10, 3.1e-11, Bound.MIXED)
_SORTED_CATEGORY = Operation("sorting categories", 1.2e-8, 4e-10, 3e-10, Bound.MIXED)
_PARTITIONED_ROW = Operation("moving rows to their nodes", 1.2e-9, 2.6e-10, 2e-11, Bound.MEMORY)
_GRADIENT = Operation("computing gradients", 2.4e-9, 6.9e-10, 3e-11, Bound.MIXED)
_LOSS = Operation("measuring the loss", 3.1e-8, 1.6e-9, 3.6e-11, Bound.MIXED)
_HELD_OUT_ROW = Operation("holding rows out", serial=2.6e-8)
_NODE = Operation("collecting the trees", serial=1.2e-7)
_LEVEL = Operation("growing a level of the trees", serial=3.2e-7, gpu=4.4e-5, bound=Bound.LATENCY)
_MIXED_LEVEL = Operation("searching columns of any kind", gpu=1.2e-5, bound=Bound.LATENCY)
_REFIT = Operation("finding the leaves' quantiles", gpu=2.5e-4, bound=Bound.LATENCY)
_BARRIER = Operation("waiting for other threads", serial=1.1e-5)
_STOP_CHECK = Operation("deciding whether to stop", serial=2.1e-5, gpu=1e-5, bound=Bound.LATENCY)
_DISTRIBUTED_STEP = Operation("planning a step on each worker", serial=4e-4)
_REDUCED_WORD = Operation("adding the workers' histograms", serial=4e-9)
_PAGED_BYTE = Operation("reading bin indices from the host", gpu=5e-11, bound=Bound.BUS)

_STEPWISE_TREE = Operation("stepping between trees", serial=2e-4, gpu=3e-4, bound=Bound.LATENCY)
_GROUPED_COLUMN = Operation("grouping categories", serial=4e-4, gpu=5e-4, bound=Bound.LATENCY)
_RANKED_ROW = Operation("comparing the rows of queries", 7e-8, 2e-9, 1.1e-9, Bound.FLOAT64)
_CENSORED_ROW = Operation("evaluating censored times", 6e-8, 1e-9, 1e-10, Bound.FLOAT64)
_HOST_ROW = Operation("evaluating the loss on the host", serial=2e-8)
_CUSTOM_ROW = Operation("calling a custom loss", serial=2e-8, gpu=5e-10, bound=Bound.MEMORY)
_EXTERNAL_ROWS = {"cox": _HOST_ROW, "custom on the host": _HOST_ROW, "custom": _CUSTOM_ROW}
_EXTERNAL_ROWS |= {"aft": _CENSORED_ROW}
_EXTERNAL_ROWS |= dict.fromkeys(("ndcg", "map", "pairwise"), _RANKED_ROW)

_WIDE_CELL_COST = 2  # of a two-byte bin index, in time and in memory
_HISTOGRAMS_PER_LEAF = 1.2  # This includes speculative expansions that are dropped.
_N_PASSES = 8  # These find the quantiles of a tree's leaves.
_DEPTH_FACTOR = 1.1  # Trees are not quite balanced.
# Later trees fit noise, by lopsided splits, so those of a long fit are deeper.
_USUAL_ROUNDS, _MAX_LATENESS, _LATE_TREE_EXPONENT = 25, 8, 0.25
_DEEPEST_TREE_EXPONENT = 0.25  # Trees that grow together take the steps of the least balanced.
_SUMMED_FRACTION = 0.3  # of a level's rows: those in the smaller children
# The best round is about this times sqrt(rows per leaf) / learning_rate, on noisy and clean data.
_BEST_ROUND = 0.15, 0.7
_MIN_SCORED = 0.15  # A node's fixed costs are those of scoring this fraction of its bins.
_MIN_BINS = 4  # of a sparse column
_CELLS_PER_STORED_VALUE = 2  # One stored value takes as long to sum as this many dense cells.


class BoostingCostParams(NamedTuple):
    """The parameters that affect the cost of a fit."""

    max_rounds: int
    learning_rate: float
    patience: int
    n_outputs: int
    max_leaves: float
    max_depth: float
    min_leaf_rows: int
    row_fraction: float
    stops_early_from: float  # Early stopping is on with more rows than this.
    max_bins: float  # the columns' mean
    n_parallel: int
    has_vector_leaves: bool
    drop_rate: float  # the fraction of the earlier rounds that a round drops, on average
    is_stepwise: bool  # whether an option asks for that. Some losses do too.
    loss: str

    @property
    def trees_per_round(self) -> int:
        return self.n_parallel * (1 if self.has_vector_leaves else self.n_outputs)

    @property
    def refits_leaves(self) -> bool:
        return REGRESSION_LOSSES.get(self.loss, Objective).refits_leaves

    def n_rounds(self, n_rows: int) -> float:
        """The expected number of rounds. The noise is unknown, so this lies between its ends."""
        if n_rows <= self.stops_early_from:
            return self.max_rounds
        scale = math.sqrt(n_rows / self.n_leaves(n_rows)) / self.learning_rate
        few, many = (min(best * scale + self.patience, self.max_rounds) for best in _BEST_ROUND)
        return math.sqrt(few * many)

    def n_leaves(self, n_rows: float) -> float:
        """The expected number of leaves in a tree."""
        limit = min(self.max_leaves, 2 ** min(self.max_depth, 31))
        return max(min(limit, 0.75 * n_rows * self.row_fraction / self.min_leaf_rows), 1)

    def depth(self, n_rows: int) -> float:
        """The expected depth of a row's leaf."""
        lateness = min(self.n_rounds(n_rows) / _USUAL_ROUNDS, _MAX_LATENESS)
        depth = _DEPTH_FACTOR * math.log2(self.n_leaves(n_rows)) * lateness**_LATE_TREE_EXPONENT
        return min(depth, self.max_depth)

    def trees(self, data: DataSummary) -> EnsembleSize:
        """The expected size of the model, which sets the cost of predicting."""
        n_rounds, n_leaves = self.n_rounds(data.n_rows), self.n_leaves(data.n_rows)
        n_trees, n_values = (
            n_rounds * self.trees_per_round,
            n_rounds * self.n_parallel * self.n_outputs * n_leaves,
        )
        return EnsembleSize(
            n_trees, 2 * n_trees * n_leaves, n_values, data.n_columns, self.n_outputs
        )


def fit(params: BoostingCostParams, data: DataSummary, machine: Machine) -> Work:
    """Estimate the operations and the memory of a fit on one machine."""
    n_rows, n_rounds, n_outputs = data.n_rows, params.n_rounds(data.n_rows), params.n_outputs
    # A tree with vector leaves counts once for each output.
    n_trees, n_leaves = n_rounds * n_outputs * params.n_parallel, params.n_leaves(n_rows)
    depth, stops_early = params.depth(n_rows), n_rows > params.stops_early_from
    n_rows, is_distributed = machine.local_part(data).n_rows, machine.n_workers > 1
    n_sampled = n_trees * n_rows * params.row_fraction
    width: float = round_up(data.n_columns, 16 if machine.is_gpu else GROUP_WIDTH)
    n_bins: float = round_up(data.n_columns, GROUP_WIDTH) * max(
        min(params.max_bins + 1, n_rows), N_BINS
    )
    is_wide = params.max_bins >= N_BINS
    width *= _WIDE_CELL_COST if is_wide else 1
    is_sparse = data.is_sparse and data.n_stored <= MAX_DENSITY * data.n_cells
    if stays_sparse := is_sparse and not (machine.is_gpu or is_distributed):
        # Counts need a few bins per column, and real values up to one each. The summary does not
        # say which these are, so take the geometric mean.
        n_bins = math.sqrt(_MIN_BINS * data.n_columns * min(n_bins, data.n_stored + 1))
        width = _CELLS_PER_STORED_VALUE * data.n_stored / n_rows
    # With grouped categories, a round's trees grow one by one.
    values, n_together = data.values, 1 if data.values.n_wide else n_outputs
    cells_per_round = n_rows * min(data.n_columns, width) * n_together
    n_threads = machine.team_size(cells_per_round / MIN_CELLS_PER_THREAD)
    if machine.is_gpu or is_distributed:
        n_steps = n_rounds * n_outputs / n_together * (1 + depth + math.sqrt(n_leaves) / 2)
        n_steps *= n_together**_DEEPEST_TREE_EXPONENT
    elif not stays_sparse and divides_trees(n_together, n_rows * data.n_columns, n_threads):
        # Each thread grows whole trees, and waits for the others only once a round.
        n_steps, n_threads = n_rounds, n_together // ceil_div(n_together, n_threads)
    else:
        n_batches = n_rounds * max(n_outputs // min(n_threads, n_together), 1)
        n_steps = n_batches * (n_leaves if n_threads < MIN_THREADS_TO_SPECULATE else 2 * depth)
    max_bytes = MAX_HISTOGRAM_BYTES * (GPU_HISTOGRAM_FACTOR if machine.is_gpu else 1)
    n_steps *= params.n_parallel
    histogram_bytes = min(3 * 16 * n_bins * n_leaves * n_outputs, max_bytes)
    growth = [
        _SETUP(1),
        _SUMMED_CELL(n_sampled * width * (1 + _SUMMED_FRACTION * depth), n_threads),
        _SCORED_BIN(
            n_trees * 2 * n_leaves * n_bins * max(values.bin_fraction, _MIN_SCORED), n_threads
        ),
        _SORTED_CATEGORY(n_trees * 2 * n_leaves * values.n_categories, n_threads),
        _PARTITIONED_ROW(n_sampled * depth, n_threads),
        _GRADIENT(n_trees * n_rows, n_threads),
        _LOSS(n_rounds * n_rows * stops_early, n_threads),
        _STOP_CHECK(n_rounds * stops_early),
        _LEVEL(n_steps),
        _MIXED_LEVEL(n_steps * (values.n_categorical > 0)),
        _REFIT(n_trees * params.refits_leaves),
        _GROUPED_COLUMN(n_trees * values.n_wide),
        _NODE(n_trees * 2 * n_leaves),
        *_between_trees(params, n_rounds, n_rows, depth, n_threads),
    ]
    if not machine.is_gpu:
        growth += [
            _TRANSPOSED_CELL(n_rows * width, n_threads),
            _HISTOGRAM_BYTE(histogram_bytes * min(n_threads / n_outputs, 1), n_threads),
            _BARRIER(n_steps * (n_threads - 1)),
        ]
    bin_bytes, paged_bytes = n_rows * width, 0.0
    if machine.is_gpu:
        paged_bytes = max(bin_bytes - bytes_for_bins(n_rows, n_outputs, machine.capacity), 0)
        n_reads = n_trees * params.row_fraction * (1 + _SUMMED_FRACTION * depth)
        growth += [_PAGED_BYTE(n_reads * paged_bytes)] if paged_bytes else []
    if is_distributed:
        n_words = n_trees * _HISTOGRAMS_PER_LEAF * n_leaves * n_bins * 2
        n_sums = n_steps + n_rounds * (1 + stops_early) + n_trees * params.refits_leaves * _N_PASSES
        if machine.is_gpu:
            # If the host does not wait, each sum has room for a quarter of the leaves.
            padded_bytes = math.ceil(n_leaves / 4) * n_together * n_bins * 16
            waits = params.refits_leaves or padded_bytes > overheads.max_padded_bytes(machine)
            n_bytes = 8 * n_words if waits else n_sums * padded_bytes
            growth += overheads.gpu_allreduce(n_sums, n_bytes, machine)
        else:
            growth += [_DISTRIBUTED_STEP(n_steps), _REDUCED_WORD(n_words)]
            growth += overheads.allreduce(n_sums, 8 * n_words, machine)
    phases = {
        "plan": overheads.validation(data.n_rows),
        "divide rows": [_HELD_OUT_ROW(data.n_rows * stops_early)],
        **binning_phases(data, machine, int(params.max_bins), stays_sparse),
        "boost": growth,
    }
    kept_bytes = state_bytes(n_rows, n_outputs) + bin_bytes - paged_bytes
    copied_bytes = overheads.copied_bytes(machine.local_part(data), machine)
    block_bytes = overheads.block_bytes(copied_bytes, machine) / 2
    return Work(phases, kept_bytes + block_bytes, histogram_bytes + bin_bytes)


def _between_trees(
    params: BoostingCostParams,
    n_rounds: float,
    n_rows: int,
    depth: float,
    n_threads: int,
) -> list[Amount]:
    """The further work of a stepwise fit."""
    external = _EXTERNAL_ROWS.get(params.loss)
    if not (params.is_stepwise or params.has_vector_leaves or external):
        return []
    n_replayed = params.drop_rate * n_rounds**2 / 2 * params.trees_per_round
    amounts = [
        _STEPWISE_TREE(
            n_rounds * params.n_parallel * (1 + params.has_vector_leaves * params.n_outputs)
        ),
        _GRADIENT(n_rounds * params.n_outputs * n_rows, n_threads),
        _PARTITIONED_ROW(n_replayed * n_rows * depth, n_threads),
    ]
    return [*amounts, external(n_rounds * n_rows, n_threads)] if external else amounts
