"""The work that tree models share: binning, and taking rows down trees."""

import math
from typing import NamedTuple

from breakeven.planner import traffic
from breakeven.planner.job import START_UP
from breakeven.planner.machine import Machine
from breakeven.planner.work import DataProfile, Limit, Operation, Phases, Work
from breakeven.trees.bin_sample import SAMPLE_ROWS

_BINNING = Operation("setting up the bins", serial=5.4e-4)
_GPU_BINNING = Operation("sending the bins", gpu=1.5e-3, limit=Limit.LATENCY)
_SAMPLED_CELL = Operation("sorting a sample of each column", shared=1.2e-8, serial=1.7e-9)
_SAMPLED_ROW = Operation("drawing the sample", serial=3.1e-8)
_GATHERED_CELL = Operation("turning a sample from the GPU", serial=3.9e-11)
_EDGE = Operation("placing bin edges", shared=3.5e-9, serial=3.2e-9)
_ROUNDED_EDGE = Operation("rounding bin edges", shared=2.5e-9, serial=5.3e-9)
_BINNED_CELL = Operation("binning", 1.6e-8, 1.8e-10, 1.8e-11, Limit.MEMORY)
_RANKED_CELL = Operation("ranking", 3.2e-8, 5.4e-10, 8.7e-11, Limit.MEMORY)
_CHECKED_CELL = Operation("looking for infinity", serial=1.7e-9, gpu=3.6e-11, limit=Limit.MEMORY)
_TURNED_VALUE = Operation("listing sparse values by column", shared=1.9e-8, serial=1.5e-9)
_ABSENT_CELL = Operation("coding absent cells", shared=2e-9, serial=2e-10)
_PREPARED_ROW = Operation("preparing the targets", serial=1.6e-9)

_PACKED_NODE = Operation("packing the trees", shared=1.2e-8, serial=2.3e-9)
_SENT_MODEL = Operation("sending the trees", gpu=2.8e-3, limit=Limit.LATENCY)
_PREDICTION = Operation("starting a prediction", serial=1.3e-3, gpu=1.5e-3, limit=Limit.LATENCY)
_FEW_ROWS = Operation("starting on a few rows", serial=4.4e-5)
_READ_CELL = Operation("reading rows", 1.4e-9, 7.1e-10, 3.2e-12, Limit.MEMORY)
_RESULT = Operation("finishing predictions", serial=7.5e-9, gpu=4.4e-11, limit=Limit.MEMORY)
_SWEPT_FORK = Operation("testing rows at every fork", shared=4.7e-11, serial=1.1e-11)
_DESCENT = Operation("adding leaves", 2.5e-10, 3.3e-11, 2.6e-12, Limit.ARITHMETIC)
_STEP = Operation("walking down trees", 3.7e-9, 2.8e-10, 7.9e-13, Limit.ARITHMETIC)
_FAR_STEP = Operation("fetching nodes", 3.7e-8, 1.3e-10, 5.8e-12, Limit.MEMORY)
_LONE_STEP = Operation("walking each row through all trees", gpu=6.1e-8, limit=Limit.LATENCY)
_LEAF_VALUE = Operation("adding classes", 2.9e-9, 1.7e-10, 4.8e-11, Limit.MEMORY)

_LEAST_SHARE_CELLS = 1 << 16
_LEAST_SHARE_SWEEPS, _LEAST_SHARE_WALKS = 1 << 17, 1 << 14
_MOST_SWEPT_NODES, CACHED_TREE_NODES, _NODE_BYTES = 257, 1 << 12, 16


class Trees(NamedTuple):
    """An ensemble's size."""

    n_trees: float
    n_nodes: float
    n_values: float
    n_used_columns: int
    n_outputs: int
    checks_values: bool = False
    packed_on: tuple[bool, ...] = ()  # for each device that has it ready, whether that is a GPU


def binning(data: DataProfile, machine: Machine, most_bins: int, is_listed: bool = False) -> Phases:
    """If it `is_listed`, only the stored cells get codes."""
    n_sampled = min(data.n_rows, SAMPLE_ROWS)
    sample = data.with_rows(n_sampled)
    n_edges = min(data.n_columns * most_bins, sample.n_stored)
    border_bytes = 2 * data.dtype.itemsize * n_edges
    sharing = traffic.gathering(3, machine.share * sample.n_bytes + border_bytes, machine)
    data, sample = machine.own(data), machine.own(sample)
    n_sorted = sample.n_stored if machine.n_workers == 1 else sample.n_cells
    threads = min(n_sorted / _LEAST_SHARE_CELLS, data.n_columns)
    finding = [
        _BINNING(1),
        _SAMPLED_ROW(n_sampled),
        _SAMPLED_CELL(n_sorted, threads),
        _TURNED_VALUE(sample.n_stored * data.is_sparse, threads),
        _EDGE(n_edges * machine.share, threads),
        *sharing,
    ]
    if machine.is_gpu and data.gpu_index is not None:
        finding += [*traffic.download(sample.n_bytes), _GATHERED_CELL(sample.n_cells)]
    elif data.is_file:
        finding += traffic.reading(data, machine)[:1]
    cell = _BINNED_CELL if most_bins < 256 else _RANKED_CELL
    n_searched = data.n_cells if machine.is_gpu else data.n_stored
    encoding = [
        *traffic.reading(data, machine),
        _GPU_BINNING(1),
        _PREPARED_ROW(data.n_rows),
        _ROUNDED_EDGE(n_edges, n_edges / _LEAST_SHARE_CELLS),
        cell(n_searched, n_searched / _LEAST_SHARE_CELLS),
        _TURNED_VALUE(data.n_stored * is_listed, data.n_stored / _LEAST_SHARE_CELLS),
        _ABSENT_CELL((data.n_cells - n_searched) * (not is_listed)),
    ]
    return {"find bins": finding, "load and bin": encoding}


def least_share(n_nodes: float, n_trees: float) -> int:
    """The descents, of one row down one tree, that are worth a thread: about a millisecond."""
    return _LEAST_SHARE_SWEEPS if n_nodes <= _MOST_SWEPT_NODES * n_trees else _LEAST_SHARE_WALKS


def predict(trees: Trees, data: DataProfile, machine: Machine) -> Work:
    n_rows, tree_nodes = data.n_rows, trees.n_nodes / max(trees.n_trees, 1)
    n_descents, depth = n_rows * trees.n_trees, math.log2(tree_nodes + 1)
    threads = n_descents / least_share(trees.n_nodes, trees.n_trees)
    far_depth = math.log2(1 + tree_nodes / CACHED_TREE_NODES)
    is_swept = tree_nodes <= _MOST_SWEPT_NODES and not machine.is_gpu
    values_a_leaf = min(2 * trees.n_values / (trees.n_nodes + 1), trees.n_outputs)
    descending = (_SWEPT_FORK if is_swept else _STEP)(
        n_descents * (tree_nodes if is_swept else depth), threads
    )
    skips_checks = threads < 1 and not machine.is_gpu and data.gpu_index is None
    amounts = [
        *traffic.reading(data, machine),
        _FEW_ROWS(1) if skips_checks else _PREDICTION(1),
        _CHECKED_CELL(data.n_cells * trees.checks_values),
        _READ_CELL(n_rows * trees.n_used_columns, threads),
        descending,
        _FAR_STEP(n_descents * far_depth, threads),
        _LONE_STEP(trees.n_trees * depth),
        _DESCENT(n_descents, threads),
        _LEAF_VALUE(n_descents * max(values_a_leaf, 1) * (trees.n_outputs > 1), threads),
        _RESULT(n_rows * trees.n_outputs),
    ]
    phases, model_bytes = {"predict": amounts}, _NODE_BYTES * (trees.n_nodes + trees.n_values)
    if machine.is_gpu not in trees.packed_on:
        packing = [_PACKED_NODE(trees.n_nodes, trees.n_nodes / _LEAST_SHARE_CELLS)]
        phases[START_UP] = [*packing, _SENT_MODEL(1), *traffic.upload(model_bytes * machine.is_gpu)]
    streamed = traffic.copied_bytes(data, machine) + 16 * n_rows * trees.n_outputs
    return Work(phases, model_bytes + traffic.block_bytes(streamed, machine))
