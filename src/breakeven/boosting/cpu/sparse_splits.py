"""Building histograms and finding splits for sparse input. Each thread has its own columns."""

import numpy as np

from breakeven.boosting.cpu.candidates import (
    draw_threshold,
    route_missing,
    set_numeric_split,
    threshold_key,
)
from breakeven.boosting.cpu.gain import GainTerms, gain_terms, split_score
from breakeven.boosting.cpu.quantization import count_of, quantize
from breakeven.boosting.cpu.sparse_index import SparseIndex
from breakeven.boosting.cpu.structs import CpuFit, TreeBatch
from breakeven.boosting.structs import MISSING_BIN, BinnedData
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.simd import load, pair, prefetch, store
from breakeven.cpu.team import Member, is_cancelled
from breakeven.utils.arrays import HostArray

_PREFETCH_ROWS, _ROWS_BETWEEN_CHECKS = 12, 1 << 16


@compiled_helper
def find_sparse_splits(member: Member, fit: CpuFit, sparse: SparseIndex, batch: TreeBatch) -> None:
    """Give each pending node this thread's part of its histogram, and one candidate from it."""
    params, _, data, state, _ = fit
    thread, n_limited = member.rank, params.n_columns * params.limits_columns
    start = 2 * sparse.bin_offsets[sparse.thread_columns[thread]]
    stop = 2 * sparse.bin_offsets[sparse.thread_columns[thread + 1]]
    for tree in range(batch.n_trees):
        growth, nodes, slots = state.growth[tree], state.nodes[tree], state.histograms[tree]
        for first in range(growth["first_pending"], growth["n_nodes"], 2):
            end, sums = min(first + 2, growth["n_nodes"]), (0, 0)
            for node in nodes[first:end]:
                if node["is_built"]:
                    slots[node["slot"]][start:stop] = 0
                    sums = _add_rows(member, fit, sparse, batch.first_output + tree, tree, node)
            for index in range(first, end):
                node, pending = nodes[index], index - growth["first_pending"]
                if not node["is_splittable"]:
                    continue
                histogram = slots[node["slot"]]
                if not node["is_built"]:  # Histogram subtraction.
                    part = histogram[start:stop]
                    sibling = slots[nodes[first + end - 1 - index]["slot"]][start:]
                    for word in range(len(part)):
                        part[word] -= sibling[word]
                if index:
                    sums = node["gradient"], node["hessian_count"]
                elif thread == 0:
                    node["gradient"], node["hessian_count"] = sums
                terms = gain_terms(params, growth, node, sums, False)
                is_allowed = state.is_allowed[tree, pending][:n_limited]
                best = state.candidates[tree, pending, thread]
                key = threshold_key(params, node)
                _search_columns(terms, sparse, thread, histogram, is_allowed, data, key, best)


@compiled_helper
def _add_rows(
    member: Member, fit: CpuFit, sparse: SparseIndex, output: int, tree: int, node: np.void
) -> tuple[int, int]:
    """Add a node's stored values in this thread's columns, and return its rows' total sums."""
    count_bits, state = fit.params.count_bits, fit.state
    rows = state.rows[tree, 0][node["start"] :][: count_of(node["hessian_count"], count_bits)]
    growth, gradients = state.growth[tree], state.gradients[output]
    histogram = state.histograms[tree, node["slot"]]
    starts, stops = sparse.thread_starts[member.rank], sparse.thread_starts[member.rank + 1]
    gradient_scale, hessian_scale = growth["gradient_scale"], growth["hessian_scale"]
    totals = 0, 0
    for position in range(len(rows)):
        if position % _ROWS_BETWEEN_CHECKS == 0 and is_cancelled(member):
            break
        ahead = np.uint32(rows[np.uint64(min(position + _PREFETCH_ROWS, len(rows) - 1))])
        prefetch(sparse.entries, starts[ahead])
        prefetch(sparse.entries, stops[ahead] - 1)
        row = np.uint32(rows[position])
        gradient, hessian = quantize(gradients, row, gradient_scale, hessian_scale)
        hessian_count = (hessian << count_bits) + 1
        sums = pair(gradient, hessian_count)
        for i in range(starts[row], stops[row]):
            word = 2 * np.int64(sparse.entries[np.uint64(i)])
            store(histogram, word, load(histogram, word, 2) + sums)
        totals = totals[0] + gradient, totals[1] + hessian_count
    return totals


@compiled_helper
def _search_columns(
    terms: GainTerms,
    sparse: SparseIndex,
    thread: int,
    histogram: HostArray,
    is_allowed: HostArray,
    data: BinnedData,
    key: int,
    best: np.void,
) -> None:
    """Find the best split in a thread's columns. An empty `is_allowed` allows them all."""
    best["gain"] = -np.inf
    for column in range(sparse.thread_columns[thread], sparse.thread_columns[thread + 1]):
        first, zero_bin = sparse.bin_offsets[np.uint64(column)], sparse.zero_bins[np.uint64(column)]
        end = sparse.bin_offsets[np.uint64(column + 1)]
        if zero_bin == MISSING_BIN:  # Absent cells are missing, and those have the last entry.
            zero_bin = end - first - 1
        # Sum all entries but the bin of zero, which may hold some stored values.
        gradient, hessian_count = _sums_of(histogram, first + zero_bin)
        gradient, hessian_count = -gradient, -hessian_count
        for entry in range(first, end):
            in_bin = _sums_of(histogram, entry)
            gradient, hessian_count = gradient + in_bin[0], hessian_count + in_bin[1]
        # One side of any split has only rows outside that bin.
        has_rows = count_of(hessian_count, terms.count_bits) >= terms.min_leaf_rows
        if has_rows and (not len(is_allowed) or is_allowed[np.uint64(column)]):
            at_zero = terms.gradient - gradient, terms.hessian_count - hessian_count
            entries = histogram[2 * first : 2 * end]
            _scan_column(terms, entries, zero_bin, at_zero, column, data, key, best)


@compiled_inline
def _scan_column(
    terms: GainTerms,
    histogram: HostArray,
    zero_bin: int,
    at_zero: tuple[int, int],
    column: int,
    data: BinnedData,
    key: int,
    best: np.void,
) -> None:
    """Try every threshold, in the order of the dense scan so that ties end the same way."""
    n_bins = len(histogram) // 2 - 1
    missing = at_zero if zero_bin == n_bins else _sums_of(histogram, n_bins)
    drawn = draw_threshold(key, column, n_bins - 1)
    gradient = hessian_count = 0
    for missing_left in range(1 + (missing[1] > 0)):
        for bin_ in range(n_bins):
            in_bin = at_zero if bin_ == zero_bin else _sums_of(histogram, bin_)
            gradient, hessian_count = gradient + in_bin[0], hessian_count + in_bin[1]
            is_tried = bin_ == drawn if drawn >= 0 else not bin_ or in_bin[1] != 0
            if not is_tried or bin_ == MISSING_BIN:
                continue
            score = split_score(terms, gradient, hessian_count, data.directions[np.uint64(column)])
            if score > best["gain"]:
                best["column"] = column
                set_numeric_split(best, score, (gradient, hessian_count), bin_, missing_left)
                if not missing[1]:
                    route_missing(best, terms, data.missing_bins[np.uint64(column)])
        gradient, hessian_count = missing


@compiled_inline
def _sums_of(histogram: HostArray, entry: int) -> tuple[int, int]:
    return histogram[np.uint64(2 * entry)], histogram[np.uint64(2 * entry + 1)]
