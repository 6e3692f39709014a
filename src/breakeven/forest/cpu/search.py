"""A node's best split among the columns that it draws. The twin of cuda/search.cu."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, is_cancelled
from breakeven.forest import layout
from breakeven.forest.cpu.bins import (
    bin_by_range,
    bin_by_rank,
    bin_by_side,
    bin_missing,
    draw_threshold,
    extent_of,
    first_code,
    highest_in,
    prefetch_tops,
)
from breakeven.forest.cpu.categories import rank_categories, write_set
from breakeven.forest.cpu.columns import column_in, load_codes, prepare_for_lists
from breakeven.forest.cpu.scores import best_cut
from breakeven.forest.cpu.scratch import (
    GATHERED_COLUMNS,
    Scratch,
    load_output,
)
from breakeven.forest.cpu.sparse import UNLISTED, Lists
from breakeven.forest.layout import CODE_BITS, FEW_ROWS, MISSING, N_BINS, NO_SLOT, Data, Rules
from breakeven.trees.draws import mix, uniform
from breakeven.utils.arrays import HostArray


@compiled_helper
def search(
    member: Member,
    rules: Rules,
    data: Data,
    lists: Lists,
    spec: Any,
    key: int,
    entries: HostArray,
    scratch: Scratch,
) -> None:
    """Into `scratch.best`. Past `max_features`, columns are drawn only until one varies.

    The last turn of the loop looks closer at the best cut.
    """
    best = scratch.best[0]
    best["gain"], best["slot"] = -np.inf, NO_SLOT
    for i in range(len(entries)):
        scratch.weights[i] = entries[i]["weight"]
    n_channels = load_output(rules, data, entries, 0, scratch)
    if len(lists.zero_codes):
        prepare_for_lists(entries, n_channels, scratch)
    slot = n_gathered = at = 0
    window: tuple[Integer, Integer] = (np.int64(0), np.int64(MISSING))
    is_refining = False
    while not is_refining:
        stop = rules.max_features if slot < rules.max_features else rules.n_columns
        if slot == rules.n_columns or (slot >= rules.max_features and best["slot"] != NO_SLOT):
            window = np.int64(best["window"][0]), np.int64(best["window"][1])
            if best["gain"] == -np.inf or window[0] >= window[1]:
                return
            is_refining, n_gathered, at = True, 1, 0
            scratch.columns[0] = best["column"]
        elif at == n_gathered:
            n_gathered, at = 1 if len(lists.zero_codes) else min(stop - slot, GATHERED_COLUMNS), 0
            for i in range(n_gathered):
                scratch.columns[i] = column_in(slot + i, key, rules.n_columns)
        if is_cancelled(member):
            return
        n_listed = (
            load_codes(rules, data, lists, n_gathered, entries, scratch) if at == 0 else UNLISTED
        )
        if rules.is_random and at == 0 and n_listed == UNLISTED:
            for i in range(n_gathered):
                prefetch_tops(data.tops[scratch.columns[i]], scratch.codes[i, : len(entries)])
        if n_listed and _try_column(
            rules, data, spec, key, at, window, entries, n_channels, n_listed, scratch
        ):
            best["slot"] = min(best["slot"], slot)
        slot, at = slot + 1, at + 1


@compiled_inline
def _try_column(
    rules: Rules,
    data: Data,
    spec: Any,
    node_key: int,
    at: int,
    window: tuple[int, int],
    entries: HostArray,
    n_channels: int,
    n_listed: int,
    scratch: Scratch,
) -> bool:
    """Returns whether it varies. Codes outside the window count as its ends."""
    n_rows, column, best = len(entries), scratch.columns[at], scratch.best[0]
    codes = scratch.codes[at, : n_rows if n_listed == UNLISTED else n_listed + 1]
    lowest, highest, has_missing = extent_of(codes)
    if lowest == MISSING or (lowest == highest and not has_missing):
        return False
    lowest, highest = max(lowest, window[0]), min(highest, window[1])
    key = mix(node_key, layout.FIRST_COLUMN + column)
    is_categorical, threshold, cut = data.is_categorical[column], 0.0, highest
    if is_categorical:
        lowest, highest = 0, rank_categories(rules, data, key, entries, codes, highest, scratch) - 1
        cut = int(uniform(key, layout.THRESHOLD) * highest)
    elif rules.is_random and lowest < highest:
        threshold, cut = draw_threshold(data.tops[column], codes, lowest, highest, key)
    factor = min((N_BINS - 1 << CODE_BITS) // (highest - lowest + 1), 1 << CODE_BITS)
    is_ranked = n_rows <= FEW_ROWS and not rules.is_random
    n_value_bins = n_rows if is_ranked else ((highest - lowest) * factor >> CODE_BITS) + 1

    first_side, last_side = 0, int(has_missing and lowest < highest)
    if rules.is_random:
        first_side = last_side = last_side * (uniform(key, layout.MISSING_SIDE) < 0.5)
    for missing_left in range(first_side, last_side + 1):
        bins = scratch.bins[: len(codes)]
        first_bin, n_bins = missing_left, n_value_bins + 1
        if rules.is_random:
            first_bin, n_bins = 0, 2
            bin_by_side(codes, cut, missing_left, bins)
        elif is_ranked:
            bin_by_rank(scratch.codes[at], bins)
        else:
            bin_by_range(codes, lowest, highest, factor, bins)
        if has_missing and not rules.is_random:
            bin_missing(codes, missing_left, n_value_bins, bins)
        gain, last_bin, next_bin, n_left = best_cut(
            rules, data, spec, entries, n_channels, n_listed, first_bin, n_bins, scratch
        )
        if gain > best["gain"]:
            best["window"][0] = best["window"][1] = 0
            if is_ranked:
                cut = highest_in(codes, bins, last_bin)
            elif not rules.is_random:
                last_bin, next_bin = last_bin - missing_left, next_bin - missing_left
                cut = first_code(last_bin + 1, lowest, highest, factor) - 1
                if highest - lowest + 1 >= N_BINS:
                    best["window"][0] = first_code(last_bin, lowest, highest, factor)
                    best["window"][1] = first_code(next_bin + 1, lowest, highest, factor) - 1
            best["gain"], best["threshold"], best["cut"] = gain, threshold, cut
            best["column"] = column
            best["missing_left"] = missing_left if has_missing else 2 * n_left > n_rows
            if is_categorical:
                write_set(best, scratch.ranks)
    return True
