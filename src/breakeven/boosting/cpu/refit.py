"""Leaves that take a quantile of their residuals. Its twin is in kernels/leaves.cu."""

import numpy as np

from breakeven.boosting.cpu.gradients import rounded
from breakeven.boosting.cpu.growth import Tree, bound_siblings, is_fork
from breakeven.boosting.cpu.scoring import clamp, count_of
from breakeven.boosting.layout import NOT_IN_TREE, Data, Rules, State
from breakeven.runtime.arrays import HostArray
from breakeven.runtime.jit import Integer, compiled_inline, compiled_part
from breakeven.runtime.team import Member

_SIGN, _DIGITS = 1 << 31, 256


@compiled_part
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
        n_rows = count_of(node["mass"], rules.count_bits)
        rows, keys = state.rows[0, 0][node["start"] :][:n_rows], state.rows[0, 1][node["start"] :]
        for place, row in enumerate(rows):
            residual = data.targets[row] - state.raw[0, row]
            keys[place] = _sortable(np.float32(residual).view(np.int32))
        total = node["mass"] >> rules.count_bits if rules.is_weighted else n_rows
        value = 0.0
        if total:
            rank, fraction = _quantile_rank(rules, total)
            value = _select(rules, state, rows, keys, rank, tally)
            if fraction:
                value += fraction * (_select(rules, state, rows, keys, rank + 1, tally) - value)
        finished[node["order"]]["value"] = value * rules.learning_rate


@compiled_inline
def _sortable(bits: Integer) -> Integer:
    """A float32's bits as a signed integer of the same order, and back."""
    return np.int32(bits ^ (bits >> 31 & (_SIGN - 1)))


@compiled_inline
def _quantile_rank(rules: Rules, total: int) -> tuple[int, float]:
    """As in scikit-learn: interpolated without weights, and the inverted distribution with them."""
    if rules.is_weighted:
        return min(max(int(np.ceil(rules.quantile * total)) - 1, 0), total - 1), 0.0
    position = rules.quantile * (total - 1)
    return int(position), position - np.floor(position)


@compiled_part
def _select(
    rules: Rules, state: State, rows: HostArray, keys: HostArray, rank: int, tally: HostArray
) -> float:
    """The first value, ascending, at which the weights add up to more than `rank`, byte by byte."""
    scales, prefix = (state.growth[0]["gradient_scale"], state.growth[0]["hessian_scale"]), 0
    for shift in range(24, -1, -8):
        tally[:_DIGITS] = 0
        for place in range(len(rows)):
            digits = (keys[place] + _SIGN) >> shift
            if digits >> 8 == prefix:
                weight = 1
                if rules.is_weighted:
                    _, weight = rounded(state.derivatives[0], rows[place], scales[0], scales[1])
                tally[digits & 255] += weight
        digit = 0
        while rank >= tally[digit]:
            rank, digit = rank - tally[digit], digit + 1
        prefix = prefix << 8 | digit
    return np.float64(np.int32(_sortable(prefix - _SIGN)).view(np.float32))


@compiled_part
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
