"""Sending rows left or right by a column's list. Both ascend, so one cursor follows the rows."""

import numpy as np

from breakeven.boosting.cpu.lists import Lists
from breakeven.boosting.cpu.scoring import has_code
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.utils.arrays import HostArray


@compiled_helper
def sort_listed_part(rows: HostArray, lists: Lists, split: np.void, out: HostArray) -> int:
    """As `partition._sort_part`."""
    column, left_codes, front = split["column"], split["left_codes"], 0
    at = lists.column_starts[column]
    for done in range(len(rows)):
        at, code = _look_up(lists, column, rows[done], at)
        out[np.uint64(front)] = out[np.uint64(len(rows) - 1 - done + front)] = rows[done]
        front += has_code(left_codes, code)
    return front


@compiled_helper
def move_listed_rows(
    lists: Lists, finished: HostArray, rows: HostArray, raw: HostArray, cursors: HostArray
) -> None:
    for index in range(len(finished)):
        cursors[index] = lists.column_starts[finished[index]["column"]]
    for row in rows:
        index = 0
        while finished[index]["left"]:
            node = finished[index]
            cursors[index], code = _look_up(lists, node["column"], row, cursors[index])
            index = node["left"] + 1 - has_code(node["left_codes"], code)
        raw[row] += finished[index]["value"]


@compiled_inline
def _look_up(lists: Lists, column: int, row: int, at: int) -> tuple[int, Integer]:
    """The cursor once it has reached the row, and the row's code."""
    stop = lists.column_starts[np.uint64(column + 1)]
    while at < stop and lists.rows[np.uint64(at)] < row:
        at += 1
    if at < stop and lists.rows[np.uint64(at)] == row:
        return at + 1, np.int64(lists.codes[np.uint64(at)])
    return at, lists.zero_codes[np.uint64(column)]
