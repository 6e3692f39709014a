"""Leaves that take a quantile of their residuals. Its twin is in cuda/leaves.cu."""

import numpy as np

from breakeven.boosting.cpu.growth import Tree, bound_siblings, is_fork
from breakeven.boosting.cpu.scoring import clamp, count_of
from breakeven.boosting.layout import FIRST_SHIFT, NOT_IN_TREE, ROW_BITS, Data, Rules, State
from breakeven.boosting.losses import QuantileMethod
from breakeven.cpu.jit import Integer, compiled, compiled_helper, compiled_inline
from breakeven.cpu.team import Member
from breakeven.utils.arrays import HostArray

_SIGN, _DIGITS = 1 << 31, 256


@compiled_helper
def refit_leaves(
    member: Member,
    rules: Rules,
    data: Data,
    state: State,
    tree: Tree,
    finished: HostArray,
    tally: HostArray,
) -> None:
    """Give each leaf the quantile of its rows' residuals, taken as float32."""
    for index in range(member.rank, tree.growth[0]["n_nodes"], member.size):
        node = tree.nodes[index]
        if node["order"] == NOT_IN_TREE or is_fork(tree.nodes, index):
            continue
        n_rows, total = count_of(node["mass"], rules.count_bits), 0
        rows, keys = state.rows[0, 0][node["start"] :][:n_rows], state.rows[0, 1][node["start"] :]
        for place, row in enumerate(rows):
            residual = data.targets[row] - state.raw[0, row]
            keys[place] = _sortable(np.float32(residual).view(np.int32))
            total += _weight_of(rules, data, row)
        value = 0.0
        if total:
            rank = first_rank(rules, total)
            value, excess, weight = _select(rules, data, rows, keys, rank, rules.last_shift, tally)
            other_rank, fraction = second_rank(rules, total, rank - excess, weight)
            if fraction:
                other, _, _ = _select(rules, data, rows, keys, other_rank, ROW_BITS, tally)
                value += fraction * (other - value)
        finished[node["order"]]["value"] = value * rules.learning_rate


@compiled
def first_rank(rules: Rules, total: int) -> int:
    """Where the quantile lies within the leaf's `total` weight."""
    if rules.quantile_method == QuantileMethod.LINEAR:
        return int(rules.quantile * (total - 1))
    if rules.quantile_method == QuantileMethod.INVERTED_CDF:
        return min(max(int(np.ceil(rules.quantile * total)) - 1, 0), total - 1)
    return min(int(rules.quantile * total), total - 1)


@compiled
def second_rank(rules: Rules, total: int, below: int, weight: int) -> tuple[int, float]:
    """The rank to interpolate towards, and how far. The first has `weight`, after `below`."""
    if rules.quantile_method == QuantileMethod.LINEAR:
        position = rules.quantile * (total - 1)
        return min(int(position) + 1, total - 1), position - np.floor(position)
    if rules.quantile_method == QuantileMethod.INVERTED_CDF or below in (0, total - weight):
        return 0, 0.0
    is_light = weight < rules.weight_scale
    return below - 1, 1.0 if is_light else 1 - (rules.quantile * total - below) / weight


@compiled_inline
def _weight_of(rules: Rules, data: Data, row: Integer) -> int:
    is_counted = rules.quantile_method == QuantileMethod.LINEAR
    return 1 if is_counted else int(data.weights[row] * rules.weight_scale)


@compiled_inline
def _sortable(bits: Integer) -> Integer:
    """A float32's bits as a signed integer of the same order, and back."""
    return np.int32(bits ^ (bits >> 31 & (_SIGN - 1)))


@compiled_helper
def _select(
    rules: Rules,
    data: Data,
    rows: HostArray,
    keys: HostArray,
    rank: int,
    last_shift: int,
    tally: HostArray,
) -> tuple[float, int, int]:
    """Radix selection of the first key at which the weights add up to more than `rank`.

    A key is a residual, and then its row's number. Returns the residual, how far into the key's
    weight the rank lies, and that weight.
    """
    prefix, digit = np.uint64(0), 0
    for shift in range(FIRST_SHIFT, last_shift - 1, -8):
        tally[:_DIGITS] = 0
        for place, row in enumerate(rows):
            digits = np.uint64((keys[place] + _SIGN) << ROW_BITS | row) >> np.uint64(shift)
            if digits >> np.uint64(8) == prefix:
                tally[digits & np.uint64(255)] += _weight_of(rules, data, row)
        digit = 0
        while rank >= tally[digit]:
            rank, digit = rank - tally[digit], digit + 1
        prefix = prefix << np.uint64(8) | np.uint64(digit)
    bits = np.int64(prefix >> np.uint64(ROW_BITS - last_shift)) - _SIGN
    return np.float64(np.int32(_sortable(bits)).view(np.float32)), rank, tally[digit]


@compiled_helper
def restore_monotony(
    directions: HostArray, finished: HostArray, bounds: HostArray, n_nodes: int
) -> None:
    """Refitted leaves may be out of order. Bound them as growth did. `bounds` is spare NODEs."""
    for index in range(n_nodes - 1, -1, -1):
        node, left = finished[index], finished[index]["left"]
        bounds[index]["value"] = node["value"]
        if left:
            left_sum = bounds[left]["value"] * finished[left]["n_rows"]
            right_sum = bounds[left + 1]["value"] * finished[left + 1]["n_rows"]
            bounds[index]["value"] = (left_sum + right_sum) / node["n_rows"]
    bounds[0]["lower"], bounds[0]["upper"] = -np.inf, np.inf
    for index in range(n_nodes):
        node, own, left = finished[index], bounds[index], finished[index]["left"]
        node["value"] = clamp(own["value"], own["lower"], own["upper"])
        if left:
            for child in bounds[left : left + 2]:
                child["lower"], child["upper"] = own["lower"], own["upper"]
                child["value"] = clamp(child["value"], own["lower"], own["upper"])
            bound_siblings(bounds[left], bounds[left + 1], directions[node["column"]])
