"""For sparse input, a column's few nonzero rows as a list. The node's other rows act as one."""

from typing import NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.cpu.team import Member, run_team, share, team_size
from breakeven.forest.layout import Data, Rules
from breakeven.trees.sparse import codes_of_zero
from breakeven.utils.arrays import HostArray

UNLISTED = -1
_MOST_LISTED_SHARE = 1 / 8
_LEAST_SHARE_CELLS = 1 << 20


class Lists(NamedTuple):
    zero_codes: HostArray  # by column, or UNLISTED; empty if no column is listed
    starts: HostArray
    rows: HostArray
    codes: HostArray


def list_columns(rules: Rules, data: Data, is_sparse: bool) -> Lists:
    n_columns = rules.n_columns * (is_sparse and rules.n_outputs == 1)
    zero_codes = codes_of_zero(data.edges[:n_columns])
    starts, size = np.zeros(n_columns + 1, np.int64), team_size(data.codes.size, _LEAST_SHARE_CELLS)
    lists = Lists(zero_codes, starts, np.empty(0, np.int32), np.empty(0, np.uint16))
    if not n_columns:
        return lists
    counts = np.zeros(n_columns, np.int64)
    run_team(size, _scan, data.codes, lists, counts)
    is_dense = (counts > _MOST_LISTED_SHARE * rules.n_rows) | data.is_categorical
    zero_codes[is_dense], counts[is_dense] = UNLISTED, 0
    starts[1:] = np.cumsum(counts)
    lists = lists._replace(rows=np.empty(starts[-1], np.int32), codes=np.empty(starts[-1], "u2"))
    run_team(size, _scan, data.codes, lists, starts[:-1].copy())
    return lists


@compiled
def _scan(member: Member, codes: HostArray, lists: Lists, ends: HostArray) -> None:
    """Advance `ends` past each column's nonzero rows, and list them if there is room."""
    n_stripes, n_rows, width = codes.shape
    start, stop = share(member, n_stripes, 1)
    for stripe in range(start, stop):
        zero_codes, own_ends = lists.zero_codes[stripe * width :][:width], ends[stripe * width :]
        for row in range(n_rows):
            for place in range(len(zero_codes)):
                code = codes[stripe, row, place]
                if code != zero_codes[place] and zero_codes[place] != UNLISTED:
                    if len(lists.rows):
                        lists.rows[own_ends[place]], lists.codes[own_ends[place]] = row, code
                    own_ends[place] += 1


@compiled_inline
def list_codes(
    lists: Lists,
    column: int,
    entries: HostArray,
    positions: HostArray,
    listed: HostArray,
    codes: HostArray,
) -> int:
    """The node's nonzero entries and their codes, with the code of zero last.

    `positions` says where each of its rows is among the entries, and anything for other rows.
    Returns the number of nonzero entries, or UNLISTED where a gather is no slower.
    """
    start, stop, count = lists.starts[column], lists.starts[column + 1], 0
    if lists.zero_codes[column] == UNLISTED or stop - start > 4 * len(entries):
        return UNLISTED
    for at in range(start, stop):
        position = positions[lists.rows[at]]
        if position < len(entries) and entries[position]["row"] == lists.rows[at]:
            listed[count], codes[count], count = position, lists.codes[at], count + 1
    codes[count] = lists.zero_codes[column]
    return count
