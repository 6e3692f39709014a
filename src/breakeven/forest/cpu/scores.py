"""The best cut between the bins of one column. The twin of cuda/scores.cuh."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled_inline
from breakeven.cpu.simd import where
from breakeven.forest.cpu.scratch import COUNT, WEIGHT, Scratch, load_output
from breakeven.forest.cpu.sparse import UNLISTED
from breakeven.forest.layout import Data, Rules
from breakeven.trees.arithmetic import log
from breakeven.utils.arrays import HostArray

_MOST_SCANNED_CHANNELS = 3


@compiled_inline
def best_cut(
    rules: Rules,
    data: Data,
    spec: Any,
    entries: HostArray,
    n_channels: int,
    n_listed: int,
    first_bin: int,
    n_bins: int,
    scratch: Scratch,
) -> tuple[float, int, int, int]:
    """For `scratch.bins`: the gain, the occupied bins on either side, and the rows on the left.

    With one output, it must be loaded already, and `n_channels` is what that returned.
    """
    n_occupied = 0
    for output in range(rules.n_outputs):
        if rules.n_outputs > 1:
            n_channels = load_output(rules, data, entries, output, scratch)
        if output:
            _add_sums(len(entries), scratch)
        elif n_listed != UNLISTED:
            _add_listed(len(entries), n_listed, n_channels, scratch)
        elif rules.is_random:
            _add_to_two_bins(len(entries), rules.first_channel, n_channels, scratch)
        else:
            _add_all(len(entries), scratch)
        if not output:
            n_occupied = _cumulate_cells(n_bins, scratch)
        for place in range(n_channels):
            _cumulate_sums(scratch.sums[place], n_occupied, scratch)
            if rules.takes_logs:
                _add_logs(n_occupied - 1, not rules.n_classes, scratch)
            elif place >= rules.first_channel:
                _add_squares(n_occupied - 1, scratch)
    return _choose(rules, spec, n_occupied - 1, first_bin, scratch)


@compiled_inline
def _add_all(n_rows: int, scratch: Scratch) -> None:
    cells, sums = scratch.cells, scratch.sums
    for i in range(n_rows):
        own = scratch.bins[i]
        cells[own, COUNT] += 1
        cells[own, WEIGHT] += scratch.weights[i]
        sums[scratch.places[i], own] += scratch.amounts[i]


@compiled_inline
def _add_to_two_bins(n_rows: int, first_channel: int, n_channels: int, scratch: Scratch) -> None:
    """In registers: in memory, nearly every add would wait for the last."""
    bins, n_right, weight, right_weight = scratch.bins, 0, 0, 0
    for i in range(n_rows):
        n_right, weight = n_right + bins[i], weight + scratch.weights[i]
        right_weight += scratch.weights[i] & -np.int64(bins[i])
    scratch.cells[0, COUNT], scratch.cells[1, COUNT] = n_rows - n_right, n_right
    scratch.cells[0, WEIGHT], scratch.cells[1, WEIGHT] = weight - right_weight, right_weight
    if n_channels > _MOST_SCANNED_CHANNELS:
        _add_sums(n_rows, scratch)
        return
    for place in range(first_channel, n_channels):
        total = right = 0
        for i in range(n_rows):
            amount = scratch.amounts[i] & -np.int64(scratch.places[i] == place)
            total, right = total + amount, right + (amount & -np.int64(bins[i]))
        scratch.sums[place, 0], scratch.sums[place, 1] = total - right, right


@compiled_inline
def _add_listed(n_rows: int, n_listed: int, n_channels: int, scratch: Scratch) -> None:
    """All rows go to the bin of zero, which comes last, and the listed ones then move out."""
    cells, sums, zero = scratch.cells, scratch.sums, scratch.bins[n_listed]
    cells[zero, COUNT], cells[zero, WEIGHT] = n_rows, scratch.totals[-1]
    for place in range(n_channels):
        sums[place, zero] = scratch.totals[place]
    for i in range(n_listed):
        entry = scratch.listed[i]
        for own, sign in ((zero, -1), (scratch.bins[i], 1)):
            cells[own, COUNT] += sign
            cells[own, WEIGHT] += sign * scratch.weights[entry]
            sums[scratch.places[entry], own] += sign * scratch.amounts[entry]


@compiled_inline
def _add_sums(n_rows: int, scratch: Scratch) -> None:
    for i in range(n_rows):
        scratch.sums[scratch.places[i], scratch.bins[i]] += scratch.amounts[i]


@compiled_inline
def _cumulate_cells(n_bins: int, scratch: Scratch) -> int:
    cells, n_occupied, count, weight = scratch.cells, 0, 0, 0
    for own in range(n_bins):
        scratch.occupied[np.uint64(n_occupied)] = own
        n_occupied += cells[own, COUNT] > 0
    for i in range(n_occupied):
        cell = scratch.occupied[i]
        count, weight = count + cells[cell, COUNT], weight + cells[cell, WEIGHT]
        scratch.left_cells[COUNT, i], scratch.left_cells[WEIGHT, i], scratch.scores[i] = (
            count,
            weight,
            0,
        )
        cells[cell, COUNT] = cells[cell, WEIGHT] = 0
    return n_occupied


@compiled_inline
def _cumulate_sums(sums: HostArray, n_occupied: int, scratch: Scratch) -> None:
    total = 0
    for i in range(n_occupied):
        total += sums[scratch.occupied[i]]
        scratch.left_sums[i], sums[scratch.occupied[i]] = total, 0


@compiled_inline
def _add_squares(n_cuts: int, scratch: Scratch) -> None:
    sums, weights = scratch.left_sums, scratch.left_cells[WEIGHT]
    mean = sums[n_cuts] / weights[n_cuts]
    for i in range(n_cuts):
        excess = sums[i] - mean * weights[i]
        scratch.scores[i] += excess * excess


@compiled_inline
def _weighted_log(total: float, weight: float) -> float:
    return total * log(max(total, 1.0) / weight)


@compiled_inline
def _add_logs(n_cuts: int, needs_both_sides: bool, scratch: Scratch) -> None:
    sums, weights = scratch.left_sums, scratch.left_cells[WEIGHT]
    total, weight = sums[n_cuts], weights[n_cuts]
    whole = _weighted_log(total, weight)
    for i in range(n_cuts if total else 0):
        left, right = sums[i], total - sums[i]
        term = _weighted_log(left, weights[i]) + _weighted_log(right, weight - weights[i]) - whole
        is_barred = needs_both_sides & ((left == 0) | (right == 0))
        scratch.scores[i] += -np.inf if is_barred else term


@compiled_inline
def _choose(
    rules: Rules, spec: Any, n_cuts: int, first_bin: int, scratch: Scratch
) -> tuple[float, int, int, int]:
    counts, weights, scores = scratch.left_cells[COUNT], scratch.left_cells[WEIGHT], scratch.scores
    n_rows, weight = counts[n_cuts], weights[n_cuts]
    least_rows, least_weight = float(rules.least_leaf_rows), float(spec["least_weight"])
    for i in range(n_cuts):
        left, right = weights[i], weight - weights[i]
        gain = scores[i] if rules.takes_logs else scores[i] * weight / (left * right)
        has_rows = (counts[i] >= least_rows) & (n_rows - counts[i] >= least_rows)
        scores[i] = gain if has_rows & (left >= least_weight) & (right >= least_weight) else -np.inf
    best, at = -np.inf, 0
    for i in range(int(scratch.occupied[0] < first_bin), n_cuts):
        best, at = where(scores[i] > best, scores[i], best), where(scores[i] > best, i, at)
    return best, int(scratch.occupied[at]), int(scratch.occupied[at + 1]), int(counts[at])
