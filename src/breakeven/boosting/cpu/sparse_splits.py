"""For sparse input, each fresh node's histogram and best split in a member's band of columns."""

import numpy as np

from breakeven.boosting.cpu.gradients import rounded
from breakeven.boosting.cpu.lists import Lists
from breakeven.boosting.cpu.scoring import Terms, count_of, split_score, terms_of
from breakeven.boosting.cpu.sharing import Wave
from breakeven.boosting.cpu.splits import note_cut, route_missing
from breakeven.boosting.layout import Data, Rules, State
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.simd import load, pair, prefetch, store
from breakeven.cpu.team import Member, is_cancelled
from breakeven.utils.arrays import HostArray

_ROWS_AHEAD, _ROWS_BETWEEN_CHECKS = 12, 1 << 16


@compiled_helper
def find_listed_splits(
    member: Member, rules: Rules, data: Data, state: State, lists: Lists, wave: Wave
) -> None:
    band = member.rank
    start = 2 * lists.first_cells[lists.band_columns[band]]
    stop = 2 * lists.first_cells[lists.band_columns[band + 1]]
    for tree in range(wave.n_trees):
        growth, nodes, slots = state.growth[tree], state.nodes[tree], state.histograms[tree]
        derivatives = state.derivatives[wave.first_output + tree]
        for first in range(growth["first_fresh"], growth["n_nodes"], 2):
            last, sums = min(first + 2, growth["n_nodes"]), (0, 0)
            for node in nodes[first:last]:
                if node["is_built"]:
                    rows = state.rows[tree, 0][node["start"] :]
                    rows, cells = (
                        rows[: count_of(node["mass"], rules.count_bits)],
                        slots[node["slot"]],
                    )
                    cells[start:stop] = 0
                    sums = _add_rows(member, rules, lists, rows, derivatives, growth, cells)
            for index in range(first, last):
                node = nodes[index]
                if not node["is_searched"]:
                    continue
                cells = slots[node["slot"]]
                if not node["is_built"]:
                    own = cells[start:stop]
                    sibling = slots[nodes[first + last - 1 - index]["slot"]][start:]
                    for word in range(len(own)):
                        own[word] -= sibling[word]
                gradient, mass = (node["gradient"], node["mass"]) if index else sums
                if index == 0 and band == 0:
                    node["gradient"], node["mass"] = sums
                terms, fresh = (
                    terms_of(rules, growth, node, gradient, mass),
                    index - growth["first_fresh"],
                )
                is_allowed = state.is_allowed[tree, fresh][: rules.n_columns * rules.limits_columns]
                best = state.candidates[tree, fresh, band]
                _search(terms, lists, band, cells, is_allowed, data, best)


@compiled_helper
def _add_rows(
    member: Member,
    rules: Rules,
    lists: Lists,
    rows: HostArray,
    derivatives: HostArray,
    growth: np.void,
    cells: HostArray,
) -> tuple[int, int]:
    """Returns their whole gradient and mass."""
    starts, stops = lists.band_starts[member.rank], lists.band_starts[member.rank + 1]
    gradient_scale, hessian_scale = growth["gradient_scale"], growth["hessian_scale"]
    total_gradient = total_mass = 0
    for position in range(len(rows)):
        if position % _ROWS_BETWEEN_CHECKS == 0 and is_cancelled(member):
            break
        ahead = np.uint32(rows[np.uint64(min(position + _ROWS_AHEAD, len(rows) - 1))])
        prefetch(lists.cells, starts[ahead])
        prefetch(lists.cells, stops[ahead] - 1)
        row = np.uint32(rows[position])
        gradient, hessian = rounded(derivatives, row, gradient_scale, hessian_scale)
        mass = (hessian << rules.count_bits) + 1
        amounts = pair(gradient, mass)
        for at in range(starts[row], stops[row]):
            word = 2 * np.int64(lists.cells[np.uint64(at)])
            store(cells, word, load(cells, word, 2) + amounts)
        total_gradient, total_mass = total_gradient + gradient, total_mass + mass
    return total_gradient, total_mass


@compiled_helper
def _search(
    terms: Terms,
    lists: Lists,
    band: int,
    cells: HostArray,
    is_allowed: HostArray,
    data: Data,
    best: np.void,
) -> None:
    """`is_allowed` is empty if every column is."""
    best["gain"] = -np.inf
    for column in range(lists.band_columns[band], lists.band_columns[band + 1]):
        place = np.uint64(column)
        first, zero = lists.first_cells[place], lists.zero_codes[place]
        beyond = lists.first_cells[np.uint64(column + 1)]
        gradient, mass = _sums_of(cells, first + zero)
        gradient, mass = -gradient, -mass
        for cell in range(first, beyond):
            more_gradient, more_mass = _sums_of(cells, cell)
            gradient, mass = gradient + more_gradient, mass + more_mass
        # One side of any split has only rows that are not zero.
        has_rows = count_of(mass, terms.count_bits) >= terms.least_leaf_rows
        if has_rows and (not len(is_allowed) or is_allowed[place]):
            at_zero = terms.gradient - gradient, terms.mass - mass
            _scan(terms, cells[2 * first : 2 * beyond], zero, at_zero, column, data, best)


@compiled_inline
def _scan(
    terms: Terms,
    cells: HostArray,
    zero: int,
    at_zero: tuple[int, int],
    column: int,
    data: Data,
    best: np.void,
) -> None:
    """In the order of `splits._scan_numbers`, so that the same one of equal scores wins."""
    n_bins = len(cells) // 2 - 1
    missing = _sums_of(cells, n_bins)
    gradient = mass = 0
    for missing_left in range(1 + (missing[1] > 0)):
        for code in range(n_bins):
            more_gradient, more_mass = at_zero if code == zero else _sums_of(cells, code)
            if code and not more_mass:
                continue
            gradient, mass = gradient + more_gradient, mass + more_mass
            score = split_score(terms, gradient, mass, data.directions[np.uint64(column)])
            if score > best["gain"]:
                best["column"] = column
                note_cut(best, score, gradient, mass, code, missing_left)
                if not missing[1]:
                    route_missing(best, terms, data.missing_bins[np.uint64(column)])
        gradient, mass = missing


@compiled_inline
def _sums_of(cells: HostArray, cell: int) -> tuple[int, int]:
    return cells[np.uint64(2 * cell)], cells[np.uint64(2 * cell + 1)]
