"""The planner's cost model of the work that tree models share: binning and prediction."""

import math
from typing import NamedTuple

from breakeven.planner import overheads
from breakeven.planner.job import START_UP
from breakeven.planner.machine import Machine
from breakeven.planner.work import Bound, DataSummary, Operation, Phases, Work
from breakeven.trees.bin_sample import SAMPLE_ROWS
from breakeven.trees.bin_thresholds import MIN_CELLS_PER_THREAD, suits_gpu

# The operations of binning. Each constant is named for its unit of work.
_BINNING = Operation("setting up the bins", serial=5.4e-4)
_GPU_BINNING = Operation("sending the bins", gpu=1.5e-3, bound=Bound.LATENCY)
_SAMPLED_CELL = Operation("sorting a sample of each column", parallel=1.2e-8, serial=1.7e-9)
_GPU_SAMPLED_CELL = Operation("sorting a sample on the GPU", gpu=1.5e-10, bound=Bound.MEMORY)
_SAMPLED_ROW = Operation("drawing the sample", serial=3.1e-8)
_GATHERED_CELL = Operation("transposing a sample from the GPU", serial=3.9e-11)
_THRESHOLD = Operation("placing bin edges", parallel=3.5e-9, serial=3.2e-9)
_ROUNDED_THRESHOLD = Operation("rounding bin edges", parallel=2.5e-9, serial=5.3e-9)
_BINNED_CELL = Operation("binning", 1.6e-8, 1.8e-10, 1.8e-11, Bound.MEMORY)
_RANKED_CELL = Operation("ranking", 3.2e-8, 5.4e-10, 8.7e-11, Bound.MEMORY)  # two-byte bin indices
_CHECKED_CELL = Operation("looking for infinity", serial=1.7e-9, gpu=3.6e-11, bound=Bound.MEMORY)
_TRANSPOSED_VALUE = Operation("listing sparse values by column", parallel=1.9e-8, serial=1.5e-9)
_ABSENT_CELL = Operation("binning absent cells", parallel=2e-9, serial=2e-10)
_CATEGORICAL_COLUMN = Operation("listing a column's categories", serial=3.5e-4)
_CATEGORY_CELL = Operation("encoding categories", parallel=2e-8, serial=5e-9)
_PREPARED_ROW = Operation("preparing the targets", serial=1.6e-9)

# The operations of prediction. A traversal takes one row down one tree, in steps of one node.
_PACKED_NODE = Operation("packing the trees", parallel=1.2e-8, serial=2.3e-9)
_SENT_MODEL = Operation("sending the trees", gpu=2.8e-3, bound=Bound.LATENCY)
_PREDICTION = Operation("starting a prediction", serial=1.3e-3, gpu=1.5e-3, bound=Bound.LATENCY)
_DIRECT_PREDICTION = Operation("starting on a few rows", serial=4.4e-5)
_READ_CELL = Operation("reading rows", 1.4e-9, 7.1e-10, 3.2e-12, Bound.MEMORY)
_RESULT = Operation("finishing predictions", serial=7.5e-9, gpu=4.4e-11, bound=Bound.MEMORY)
_SCANNED_NODE = Operation("testing rows at every node", parallel=4.7e-11, serial=1.1e-11)
_TRAVERSAL = Operation("adding leaves", 2.5e-10, 3.3e-11, 2.6e-12, Bound.ARITHMETIC)
_STEP = Operation("walking down trees", 3.7e-9, 2.8e-10, 7.9e-13, Bound.ARITHMETIC)
_UNCACHED_STEP = Operation("fetching nodes", 3.7e-8, 1.3e-10, 5.8e-12, Bound.MEMORY)
_SERIAL_STEP = Operation("walking each row through all trees", gpu=6.1e-8, bound=Bound.LATENCY)
_LEAF_VALUE = Operation("adding classes", 2.9e-9, 1.7e-10, 4.8e-11, Bound.MEMORY)

CACHED_TREE_NODES = 1 << 12  # A tree of up to this many nodes stays in the cache.
_MAX_SCANNED_TREE_NODES, _NODE_BYTES = 257, 16
_MIN_SCANS_PER_THREAD, _MIN_WALKS_PER_THREAD = 1 << 17, 1 << 14


def binning_phases(
    data: DataSummary, machine: Machine, max_bins: int, stays_sparse: bool = False
) -> Phases:
    """Return the work of binning. With `stays_sparse`, only stored values get bin indices."""
    n_sampled = min(data.n_rows, SAMPLE_ROWS)
    sample = data.with_rows(n_sampled)
    n_thresholds = min(data.n_columns * max_bins, sample.n_stored)
    exchanged_bytes = machine.fraction * sample.n_bytes + 2 * data.dtype.itemsize * n_thresholds
    is_on_gpu = suits_gpu(sample.n_cells, max_bins, machine.n_workers == 1 or machine.is_thread)
    is_on_gpu &= machine.is_gpu and (machine.n_workers > 1 or not data.is_sparse)
    n_sorted = sample.n_cells  # A GPU sorts all the workers' samples.
    data, sample = machine.local_part(data), machine.local_part(sample)
    if not is_on_gpu:
        n_sorted = sample.n_stored if machine.n_workers == 1 else sample.n_cells
    max_threads = min(n_sorted / MIN_CELLS_PER_THREAD, data.n_columns)
    finding = [
        _BINNING(1),
        _SAMPLED_ROW(n_sampled),
        _CATEGORICAL_COLUMN(data.values.n_categorical),
        _CATEGORY_CELL(data.values.n_categorical * data.n_rows, data.values.n_categorical),
        _GPU_SAMPLED_CELL(n_sorted) if is_on_gpu else _SAMPLED_CELL(n_sorted, max_threads),
        _TRANSPOSED_VALUE(sample.n_stored * data.is_sparse, max_threads),
        _THRESHOLD(n_thresholds * machine.fraction, max_threads),
        *overheads.allgather(3, 0 if is_on_gpu else exchanged_bytes, machine),
    ]
    if is_on_gpu:
        finding += overheads.upload(sample.n_bytes * (data.gpu_index is None))
    elif machine.is_gpu and data.gpu_index is not None:
        finding += [*overheads.download(sample.n_bytes), _GATHERED_CELL(sample.n_cells)]
    if data.is_file:
        finding += overheads.input_pass(data, machine)[:1]
    searched_cell = _BINNED_CELL if max_bins < 256 else _RANKED_CELL
    n_searched = data.n_cells if machine.is_gpu and not stays_sparse else data.n_stored
    mapping = [
        *overheads.input_pass(data, machine),
        _GPU_BINNING(1),
        _PREPARED_ROW(data.n_rows),
        _ROUNDED_THRESHOLD(n_thresholds, n_thresholds / MIN_CELLS_PER_THREAD),
        searched_cell(n_searched, n_searched / MIN_CELLS_PER_THREAD),
        _TRANSPOSED_VALUE(data.n_stored * stays_sparse, data.n_stored / MIN_CELLS_PER_THREAD),
        _ABSENT_CELL((data.n_cells - n_searched) * (not stays_sparse)),
    ]
    return {"find bins": finding, "load and bin": mapping}


def min_traversals_per_thread(n_nodes: float, n_trees: float) -> int:
    """Return how many traversals are worth a thread, which is about a millisecond of work."""
    is_scanned = n_nodes <= _MAX_SCANNED_TREE_NODES * n_trees
    return _MIN_SCANS_PER_THREAD if is_scanned else _MIN_WALKS_PER_THREAD


class EnsembleSize(NamedTuple):
    """What the cost of predicting depends on. Before a fit, the counts are estimates."""

    n_trees: float
    n_nodes: float
    n_values: float
    n_used_columns: int
    n_outputs: int
    checks_infinity: bool = False
    packed_on: tuple[bool, ...] = ()  # for each device with packed trees, whether it is a GPU

    def prediction_work(self, data: DataSummary, machine: Machine) -> Work:
        n_traversals, tree_nodes = data.n_rows * self.n_trees, self.n_nodes / max(self.n_trees, 1)
        depth = math.log2(1 + tree_nodes)
        uncached_depth = math.log2(1 + tree_nodes / CACHED_TREE_NODES)
        max_threads = n_traversals / min_traversals_per_thread(self.n_nodes, self.n_trees)
        is_scanned = tree_nodes <= _MAX_SCANNED_TREE_NODES and not machine.is_gpu
        step, steps_per_tree = (_SCANNED_NODE, tree_nodes) if is_scanned else (_STEP, depth)
        values_per_leaf = max(min(2 * self.n_values / (self.n_nodes + 1), self.n_outputs), 1)
        is_direct = max_threads < 1 and not machine.is_gpu and data.gpu_index is None
        amounts = [
            *overheads.input_pass(data, machine),
            _DIRECT_PREDICTION(1) if is_direct else _PREDICTION(1),
            _CHECKED_CELL(data.n_cells * self.checks_infinity),
            _READ_CELL(data.n_rows * self.n_used_columns, max_threads),
            step(n_traversals * steps_per_tree, max_threads),
            _UNCACHED_STEP(n_traversals * uncached_depth, max_threads),
            _SERIAL_STEP(self.n_trees * depth),
            _TRAVERSAL(n_traversals, max_threads),
            _LEAF_VALUE(n_traversals * values_per_leaf * (self.n_outputs > 1), max_threads),
            _RESULT(data.n_rows * self.n_outputs),
        ]
        phases, model_bytes = {"predict": amounts}, _NODE_BYTES * (self.n_nodes + self.n_values)
        if machine.is_gpu not in self.packed_on:
            packing = _PACKED_NODE(self.n_nodes, self.n_nodes / MIN_CELLS_PER_THREAD)
            upload = overheads.upload(model_bytes * machine.is_gpu)
            phases[START_UP] = [packing, _SENT_MODEL(1), *upload]
        streamed_bytes = overheads.copied_bytes(data, machine) + 16 * data.n_rows * self.n_outputs
        return Work(phases, model_bytes + overheads.block_bytes(streamed_bytes, machine))
