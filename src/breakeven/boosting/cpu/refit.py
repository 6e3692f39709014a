"""Refitting each leaf to a weighted quantile of its residuals, by radix selection.

A row's key is its residual, as a float32 in sortable form, followed by its row number. A selection
finds the key at a given rank one byte at a time, from the top. Each pass adds up the rows' weights
by their next digit, and `choose_digit` keeps the digit in which the rank falls. A quantile takes
one selection, or two if it interpolates.

The passes share only integer counts. So a cluster runs this same code with an all-reduce before
each `choose_digit`, and finds the same value.
"""

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.cpu.gain import clamp
from breakeven.boosting.cpu.growth import bound_siblings, is_internal
from breakeven.boosting.cpu.quantization import count_of
from breakeven.boosting.cpu.structs import CpuFit, TreeBatch
from breakeven.boosting.structs import N_DIGITS, QuantileMethod, SelectionStage, TrainParams
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.team import Member
from breakeven.utils.arrays import HostArray

_SIGN = 1 << 31


@compiled_helper
def refit_leaves(member: Member, fit: CpuFit, batch: TreeBatch) -> None:
    """Refit the leaves of a batch's only tree. Each thread takes whole leaves."""
    params, _, data, state, workspace = fit
    nodes, selection = state.nodes[0], workspace.selections[member.rank]
    output, finished, counts = batch.first_output, batch.trees[0], selection["counts"]
    targets, raw = data.targets[min(output, params.n_targets - 1)], state.raw[output]
    selection["quantile"] = data.alphas[output]
    for index in range(member.rank, state.growth[0]["n_nodes"], member.size):
        node = nodes[index]
        if node["final_index"] == structs.NOT_IN_TREE or is_internal(nodes, index):
            continue
        n_rows = count_of(node["hessian_count"], params.count_bits)
        rows, keys = state.rows[0, 0][node["start"] :][:n_rows], state.rows[0, 1][node["start"] :]
        for position, row in enumerate(rows):
            keys[position] = residual_key(targets[row] - raw[row])
        selection["stage"] = SelectionStage.FIRST_RANK.value
        while selection["stage"] != SelectionStage.SELECTED:
            prefix, n_bits = selection["prefix"], selection["n_bits"]
            for position, row in enumerate(rows):
                digit = next_digit(keys[position], row, prefix, n_bits)
                if digit < np.uint64(N_DIGITS):
                    counts[digit] += integer_weight(params, data.weights, targets, row)
            choose_digit(params, selection)
        finished[node["final_index"]]["value"] = selection["value"] * batch.settings.learning_rate


@compiled_inline
def residual_key(residual: float) -> Integer:
    """An int32 that sorts as the residual does in float32."""
    return _flip_negative(np.float32(residual).view(np.int32))


@compiled_inline
def _flip_negative(bits: Integer) -> Integer:
    """Convert between a float32's bits and its sortable form, in either direction."""
    return np.int32(bits ^ (bits >> 31 & (_SIGN - 1)))


@compiled_inline
def integer_weight(params: TrainParams, weights: HostArray, y: HostArray, row: Integer) -> int:
    if params.quantile_method == QuantileMethod.LINEAR:
        return 1
    weight = weights[row] if params.is_weighted else 1.0
    if params.objective == structs.ObjectiveId.ABSOLUTE_PERCENTAGE_ERROR:
        weight /= abs(y[row])
    return int(weight * params.weight_scale)


@compiled_inline
def next_digit(key: Integer, row: Integer, prefix: Integer, n_bits: int) -> Integer:
    """The digit of a row's key that follows `prefix`. It is N_DIGITS or more if they differ."""
    digits = np.uint64((key + _SIGN) << structs.ROW_BITS | row) >> np.uint64(
        structs.FIRST_SHIFT - n_bits
    )
    return digits ^ prefix << np.uint64(structs.DIGIT_BITS)


@compiled_helper
def choose_digit(params: TrainParams, selection: np.void) -> None:
    """Extend a selection's prefix from its counts, and clear them for the next pass."""
    counts, is_first = selection["counts"], selection["stage"] == SelectionStage.FIRST_RANK
    quantile = selection["quantile"]
    if is_first and not selection["n_bits"]:
        total = 0
        for digit in range(N_DIGITS):
            total += counts[digit]
        if not total:
            selection["value"], selection["stage"] = 0.0, SelectionStage.SELECTED.value
            return
        selection["total"], selection["rank"] = total, _first_rank(params, quantile, total)
    digit, below = 0, selection["below"]
    while selection["rank"] >= below + counts[digit]:
        digit, below = digit + 1, below + counts[digit]
    weight = counts[digit]
    for other in range(N_DIGITS):
        counts[other] = 0
    prefix = selection["prefix"] << np.uint64(structs.DIGIT_BITS) | np.uint64(digit)
    shift = structs.FIRST_SHIFT - selection["n_bits"]
    if shift > (params.last_shift if is_first else structs.ROW_BITS):
        selection["prefix"], selection["below"] = prefix, below
        selection["n_bits"] += structs.DIGIT_BITS
        return

    selection["prefix"] = selection["below"] = selection["n_bits"] = 0
    key = np.int64(prefix >> np.uint64(structs.ROW_BITS - shift)) - _SIGN
    residual = np.float64(np.int32(_flip_negative(key)).view(np.float32))
    if is_first:
        rank, fraction = _second_rank(params, quantile, selection["total"], below, weight)
        selection["value"], selection["rank"], selection["fraction"] = residual, rank, fraction
    else:
        selection["value"] += selection["fraction"] * (residual - selection["value"])
    is_done = not (is_first and selection["fraction"])
    selection["stage"] = (SelectionStage.SELECTED if is_done else SelectionStage.SECOND_RANK).value


@compiled_inline
def _first_rank(params: TrainParams, quantile: float, total: int) -> int:
    """The position of the quantile within a leaf's `total` weight."""
    if params.quantile_method == QuantileMethod.LINEAR:
        return int(quantile * (total - 1))
    if params.quantile_method == QuantileMethod.INVERTED_CDF:
        return min(max(int(np.ceil(quantile * total)) - 1, 0), total - 1)
    return min(int(quantile * total), total - 1)


@compiled_inline
def _second_rank(
    params: TrainParams, quantile: float, total: int, below: int, weight: int
) -> tuple[int, float]:
    """The rank to interpolate towards, and how far. The first key has `weight`, after `below`."""
    if params.quantile_method == QuantileMethod.LINEAR:
        position = quantile * (total - 1)
        return min(int(position) + 1, total - 1), position - np.floor(position)
    if params.quantile_method == QuantileMethod.INVERTED_CDF or below in (0, total - weight):
        return 0, 0.0
    is_light = weight < params.weight_scale
    return below - 1, 1.0 if is_light else 1 - (quantile * total - below) / weight


@compiled_helper
def restore_monotonicity(fit: CpuFit, finished: HostArray) -> None:
    """Clamp refitted leaves, which may have left their order, to bounds like those of growth.

    Each internal node first takes the mean of its rows' leaves. The growing nodes serve as scratch.
    """
    bounds, n_nodes = fit.state.nodes[0], fit.state.growth[0]["n_final"]
    for index in range(n_nodes - 1, -1, -1):
        node, left = finished[index], finished[index]["left"]
        bounds[index]["value"] = node["value"]
        if left:
            left_sum = bounds[left]["value"] * finished[left]["n_rows"]
            right_sum = bounds[left + 1]["value"] * finished[left + 1]["n_rows"]
            bounds[index]["value"] = (left_sum + right_sum) / node["n_rows"]
    bounds[0]["lower"], bounds[0]["upper"] = -np.inf, np.inf
    for index in range(n_nodes):
        node, left = finished[index], finished[index]["left"]
        lower, upper = bounds[index]["lower"], bounds[index]["upper"]
        node["value"] = clamp(bounds[index]["value"], lower, upper)
        if left:
            for child in bounds[left : left + 2]:
                child["lower"], child["upper"] = lower, upper
                child["value"] = clamp(child["value"], lower, upper)
            bound_siblings(bounds[left], bounds[left + 1], fit.data.directions[node["column"]])
