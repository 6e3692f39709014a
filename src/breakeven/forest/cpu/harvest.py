"""A grown tree as its stored arrays. The twin of cuda/harvest.cu."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.forest.cpu.scratch import (
    Scratch,
    Tree,
    amount_of,
    is_constant,
    scale_of,
    target_of,
    weigh_classes,
)
from breakeven.forest.layout import SET_WORDS, Data, Rules, TreeArrays
from breakeven.trees.arithmetic import log
from breakeven.trees.ensemble import LEAF, NUMERIC
from breakeven.utils.arrays import HostArray

_IMPURITY_UNITS = 2.0**56


@compiled_helper
def measure(rules: Rules, data: Data, tree: Tree, n_nodes: int, scratch: Scratch) -> None:
    """Count what each node's subtree holds."""
    for index in range(n_nodes - 1, -1, -1):
        node = tree.nodes[index]
        if node["column"] == LEAF:
            entries = tree.entries[node["start"] :][: node["n_rows"]]
            node["forks"] = node["sets"] = 0
            node["values"] = _count_values(rules, data, entries, scratch.by_class)
        else:
            left, right = tree.nodes[node["children"]], tree.nodes[node["children"] + 1]
            node["forks"] = left["forks"] + right["forks"] + 1
            node["values"] = left["values"] + right["values"]
            node["sets"] = left["sets"] + right["sets"] + data.is_categorical[node["column"]]


@compiled_inline
def _shares_its_value(rules: Rules, data: Data, entries: HostArray) -> bool:
    return rules.n_shared_values > 0 and is_constant(data, entries, 0)


@compiled_inline
def _count_values(rules: Rules, data: Data, entries: HostArray, by_class: HostArray) -> int:
    if not rules.n_classes:
        return rules.n_outputs
    count = 0
    for output in range(0 if _shares_its_value(rules, data, entries) else rules.n_outputs):
        start, stop = weigh_classes(data, entries, output, by_class)
        for channel in range(start, stop):
            count, by_class[channel] = count + (by_class[channel] > 0), 0
    return count


@compiled_helper
def write(
    rules: Rules, data: Data, spec: Any, tree: Tree, n_nodes: int, scratch: Scratch, out: TreeArrays
) -> None:
    """As if it were the only tree: its own values follow the shared ones, which `out` lacks."""
    root = tree.nodes[0]
    root["place"] = root["forks"] = root["values"] = root["sets"] = 0
    for index in range(n_nodes):
        node = tree.nodes[index]
        at, is_fork = node["place"], node["column"] != LEAF
        has_set = is_fork and data.is_categorical[node["column"]]
        out.columns[at], out.n_samples[at] = node["column"], node["n_rows"]
        entries = tree.entries[node["start"] :][: node["n_rows"]]
        weight = 0 if is_fork else _weigh(entries)
        out.thresholds[at] = node["threshold"] if is_fork else weight
        out.missing_left[at] = is_fork and node["missing_left"]
        out.gains[at] = node["gain"] * spec["gain_unit"] if is_fork and node["gain"] > 0 else 0
        out.set_starts[at] = SET_WORDS * node["sets"] if has_set else NUMERIC
        for word in range(SET_WORDS * has_set):
            out.set_words[out.set_starts[at] + word] = tree.sets[index].view(np.uint32)[word]
        if is_fork:
            out.links[at] = 2 * node["forks"] + 1
            _place_children(node, has_set, tree.nodes)
        elif _shares_its_value(rules, data, entries):
            out.links[at] = entries[0]["target"]
        else:
            out.links[at] = rules.n_shared_values + node["values"]
            first, by_class = node["values"], scratch.by_class
            out.gains[at] = _write_values(rules, data, entries, weight, by_class, first, out)


@compiled_inline
def _weigh(entries: HostArray) -> int:
    weight = 0
    for i in range(len(entries)):
        weight += entries[i]["weight"]
    return weight


@compiled_inline
def _place_children(node: Any, has_set: bool, nodes: HostArray) -> None:
    left, right = nodes[node["children"]], nodes[node["children"] + 1]
    forks, values, sets = node["forks"] + 1, node["values"], node["sets"] + has_set
    left["place"], right["place"] = 2 * forks - 1, 2 * forks
    right["forks"], left["forks"] = forks + left["forks"], forks
    right["values"], left["values"] = values + left["values"], values
    right["sets"], left["sets"] = sets + left["sets"], sets


@compiled_helper
def _write_values(
    rules: Rules,
    data: Data,
    entries: HostArray,
    weight: int,
    by_class: HostArray,
    first: int,
    out: TreeArrays,
) -> float:
    """Returns a regressor's impurity."""
    at, impurity = first, 0.0
    for output in range(rules.n_outputs):
        if not rules.n_classes:
            mean = target_of(data, entries[0], output)
            if not is_constant(data, entries, output):
                mean = _mean(rules, data, entries, output, weight)
                impurity += _impurity(rules, data, entries, output, weight, mean)
            at = _put(out, at, output, mean)
            continue
        start, stop = weigh_classes(data, entries, output, by_class)
        for channel in range(start, stop):
            if by_class[channel]:
                at, by_class[channel] = _put(out, at, channel, by_class[channel] / weight), 0
    out.is_last[at - 1] = True
    return impurity / rules.n_outputs


@compiled_inline
def _mean(rules: Rules, data: Data, entries: HostArray, output: int, weight: int) -> float:
    total, scale = 0, scale_of(rules, data, entries, output)
    for i in range(len(entries)):
        total += amount_of(data, entries[i], output, scale)
    return data.origins[output] + total / weight / scale


@compiled_inline
def _impurity(
    rules: Rules, data: Data, entries: HostArray, output: int, weight: int, mean: float
) -> float:
    """Summed as integers, in a unit that the farthest target sets."""
    reach, total = 0.0, 0
    for i in range(len(entries)):
        reach = max(reach, abs(target_of(data, entries[i], output) - mean))
    for i in range(len(entries)):
        target = target_of(data, entries[i], output)
        term = (target - mean) / reach
        if not rules.takes_logs:
            term *= term
        elif target > 0 and mean > 0:
            term = target / reach * log(target / mean) - term
        else:
            term = abs(term)
        total += int(np.rint(entries[i]["weight"] / weight * term * _IMPURITY_UNITS))
    return max(total, 0) / _IMPURITY_UNITS * reach * (1.0 if rules.takes_logs else reach)


@compiled_inline
def _put(out: TreeArrays, at: int, output: int, value: float) -> int:
    out.values[at], out.outputs[at], out.is_last[at] = value, output, False
    return at + 1
