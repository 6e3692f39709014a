"""Each fresh node's best split in each column. Eight numeric columns are scanned as one vector.

Among equal scores the first wins: missing values to the right, then the lowest bin.
"""

import numpy as np

from breakeven.boosting.cpu.scoring import Terms, count_of, split_score, terms_of, unclipped_score
from breakeven.boosting.cpu.sharing import Desk
from breakeven.boosting.layout import (
    BIN_WORDS,
    GROUP,
    GROUP_WORDS,
    LARGER_SIDE,
    MISSING_BIN,
    N_BINS,
    Data,
    Room,
    Rules,
    State,
)
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.simd import any_lane, lane, load, repeat, unzip, where
from breakeven.cpu.team import Member, share
from breakeven.utils.arrays import HostArray

# As in scikit-learn: a category with less than this many rows' worth of hessian stays on the right,
# and the others are ranked as if each had this much more.
_CATEGORY_SUPPORT = 10.0


@compiled_helper
def find_splits(
    member: Member, rules: Rules, room: Room, data: Data, state: State, desk: Desk, n_trees: int
) -> None:
    """A task is one group of columns of two siblings: finish both histograms, and search them."""
    n_pairs = 0
    for growth in state.growth[:n_trees]:
        n_pairs += (growth["n_nodes"] - growth["first_fresh"] + 1) // 2
    start, stop = share(member, n_pairs * room.n_groups, 1)
    task = start - start % n_pairs
    for group in range(start // n_pairs, (stop + n_pairs - 1) // n_pairs):
        for tree in range(n_trees):
            growth = state.growth[tree]
            for first in range(growth["first_fresh"], growth["n_nodes"], 2):
                if start <= task < stop:
                    last = min(first + 2, growth["n_nodes"])
                    _complete(state, desk, tree, first, last, group)
                    for index in range(first, last):
                        if state.nodes[tree, index]["is_searched"]:
                            _search(member.rank, rules, data, state, desk, tree, index, group)
                task += 1


@compiled_inline
def _complete(state: State, desk: Desk, tree: int, first: int, last: int, group: int) -> None:
    nodes, slots = state.nodes[tree], state.histograms[tree]
    for rank, task in enumerate(desk.partial_tasks):
        if task[0] == tree and first <= task[1] < last and 0 <= group - task[2] < task[3]:
            cells = slots[nodes[task[1]]["slot"]][group * GROUP_WORDS :]
            partial = desk.partials[rank][(group - task[2]) * GROUP_WORDS :]
            for word in range(GROUP_WORDS):
                cells[word] += partial[word]
    for index in range(first, last):
        if nodes[index]["is_searched"] and not nodes[index]["is_built"]:
            cells = slots[nodes[index]["slot"]][group * GROUP_WORDS :]
            sibling = slots[nodes[first + last - 1 - index]["slot"]][group * GROUP_WORDS :]
            for word in range(GROUP_WORDS):
                cells[word] -= sibling[word]


@compiled_inline
def _search(
    rank: int, rules: Rules, data: Data, state: State, desk: Desk, tree: int, index: int, group: int
) -> None:
    growth, node = state.growth[tree], state.nodes[tree, index]
    cells = state.histograms[tree, node["slot"]][group * GROUP_WORDS :]
    gradient, mass = node["gradient"], node["mass"]
    if index == 0:
        gradient = mass = 0
        for code in range(N_BINS):
            gradient, mass = gradient + cells[code * BIN_WORDS], mass + cells[code * BIN_WORDS + 1]
        if group == 0:
            node["gradient"], node["mass"] = gradient, mass
    terms = terms_of(rules, growth, node, gradient, mass)
    fresh, first = index - growth["first_fresh"], group * GROUP
    candidates = state.candidates[tree, fresh][first : first + GROUP]
    n_bins = 0
    for column in range(first, first + len(candidates)):
        n_bins = max(n_bins, data.n_bins[column] * (not data.is_categorical[column]))
    _scan_numbers(terms, cells, n_bins, data.directions[first:], candidates)
    for place, candidate in enumerate(candidates):
        candidate["column"] = column = first + place
        if rules.limits_columns and not state.is_allowed[tree, fresh, column]:
            candidate["gain"] = -np.inf
        elif data.is_categorical[column]:
            _scan_categories(
                terms, cells[2 * place :], desk.floats[rank], desk.integers[rank], candidate
            )
        if candidate["gain"] > -np.inf and not count_of(
            cells[MISSING_BIN * BIN_WORDS + 2 * place + 1], rules.count_bits
        ):
            route_missing(candidate, terms, data.missing_bins[column])


@compiled_inline
def route_missing(candidate: np.void, terms: Terms, missing_bin: int) -> None:
    """Where no row of the node is missing, choose the side for one that is missing later."""
    n_left = count_of(candidate["mass"], terms.count_bits)
    is_larger = 2 * n_left > count_of(terms.mass, terms.count_bits)
    goes_left = is_larger if missing_bin == LARGER_SIDE else missing_bin <= candidate["bin"]
    candidate["left_codes"][3] |= goes_left << 63


@compiled_inline
def note_cut(
    candidate: np.void, score: float, gradient: int, mass: int, last_code: int, missing_left: int
) -> None:
    candidate["gain"], candidate["bin"] = score, last_code
    candidate["gradient"], candidate["mass"] = gradient, mass
    for word in range(4):
        n_bits = min(max(last_code + 1 - 64 * word, 0), 64)
        candidate["left_codes"][word] = -1 if n_bits == 64 else (1 << n_bits) - 1
    candidate["left_codes"][3] |= missing_left << 63


@compiled_helper
def _scan_numbers(
    terms: Terms, cells: HostArray, n_bins: int, directions: HostArray, candidates: HostArray
) -> None:
    """Clipping is slow, and rarely touches a winner. So a first pass goes without it."""
    direction, zero = load(directions, 0, GROUP), repeat(0, GROUP)
    missing_gradient, missing_mass = unzip(load(cells, MISSING_BIN * BIN_WORDS, BIN_WORDS))
    for is_exact in range(int(terms.is_monotonic != 0 or terms.bonus > 0), 2):
        best, best_gradient, best_mass, best_place = repeat(-np.inf, GROUP), zero, zero, zero
        gradient = mass = zero
        for missing_left in range(1 + any_lane(missing_mass > 0)):
            for code in range(n_bins):
                more_gradient, more_mass = unzip(load(cells, code * BIN_WORDS, BIN_WORDS))
                gradient, mass = gradient + more_gradient, mass + more_mass
                if is_exact:
                    score = split_score(terms, gradient, mass, direction)
                else:
                    score = unclipped_score(terms, gradient, mass)
                wins = score > best
                best = where(wins, score, best)
                best_place = where(wins, missing_left * N_BINS + code, best_place)
                best_gradient = where(wins, gradient, best_gradient)
                best_mass = where(wins, mass, best_mass)
            gradient, mass = missing_gradient, missing_mass
        exact = split_score(terms, best_gradient, best_mass, direction)
        if not any_lane((exact < best) | (exact > best)):
            break
    for place, candidate in enumerate(candidates):
        missing_left, last_code = divmod(lane(best_place, place), N_BINS)
        sums = lane(best_gradient, place), lane(best_mass, place)
        note_cut(candidate, lane(best, place), sums[0], sums[1], last_code, missing_left)


@compiled_helper
def _scan_categories(
    terms: Terms, cells: HostArray, ratios: HostArray, codes: HostArray, candidate: np.void
) -> None:
    """Rank the categories by their step, and try those from the bottom, then from the top."""
    n_rows, total = count_of(terms.mass, terms.count_bits), terms.mass >> terms.count_bits
    n_used = 0
    for code in range(N_BINS):
        hessian = np.float64(cells[code * BIN_WORDS + 1] >> terms.count_bits)
        if hessian > 0 and hessian * n_rows >= _CATEGORY_SUPPORT * total:
            ratio = cells[code * BIN_WORDS] / (hessian + _CATEGORY_SUPPORT * terms.hessian_scale)
            at, n_used = n_used, n_used + 1
            while at and ratios[at - 1] > ratio:
                ratios[at], codes[at] = ratios[at - 1], codes[at - 1]
                at -= 1
            ratios[at], codes[at] = ratio, code

    candidate["gain"], candidate["bin"] = -np.inf, 0
    best_start = best_stop = 0
    for from_top in range(2 * (n_used > 1)):
        gradient = mass = 0
        for taken in range((n_used + 1) // 2 - from_top):
            code = codes[n_used - 1 - taken if from_top else taken]
            gradient, mass = gradient + cells[code * BIN_WORDS], mass + cells[code * BIN_WORDS + 1]
            score = split_score(terms, gradient, mass, 0.0)
            if score > candidate["gain"]:
                candidate["gain"], candidate["gradient"], candidate["mass"] = score, gradient, mass
                best_start, best_stop = (n_used - 1 - taken, n_used) if from_top else (0, taken + 1)
    for word in range(4):
        candidate["left_codes"][word] = 0
    for code in codes[best_start:best_stop]:
        candidate["left_codes"][code >> 6] |= 1 << (code & 63)
