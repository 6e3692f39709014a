"""Censored times: reading them from y, and Harrell's concordance index."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.data.distributed_array import map_rows, stack_columns
from breakeven.data.targets import as_column, as_columns, as_numbers
from breakeven.utils.arrays import FLOAT64, HostArray


def as_time_bounds(y: Any, name: str, n_rows: int, x_name: str, takes_bounds: bool) -> HostArray:
    """Convert y to [row, lower or upper bound].

    y may be one column of times, which are negative where censored, as in XGBoost, or a structured
    array of events and times, as in scikit-survival. Two columns are (time, event), or with
    `takes_bounds` they are the bounds themselves.
    """
    if fields := getattr(getattr(y, "dtype", None), "names", None):
        columns = [as_column(y[field], name, n_rows, x_name) for field in fields[::-1]]
        takes_bounds = False
    else:
        columns = as_columns(y, name, n_rows, x_name)
    if len(columns) > 2:
        raise ValueError(f"Censored times take one or two columns, and {name} has {len(columns)}.")
    times = as_numbers(columns[0], name)
    if len(columns) == 1:
        times, upper = abs(times), map_rows(np.where, times < 0, np.inf, times)
    elif takes_bounds:
        if not (is_ordered := times <= (upper := columns[1].astype(FLOAT64))).all():
            row = is_ordered.argmin()
            raise ValueError(
                f"For loss='aft', the columns of {name} are each time's lower and upper bound, but "
                f"row {row} has {times[row]} and {upper[row]}. For times and events, pass "
                "np.where(event, time, -time)."
            )
    else:
        events = as_numbers(columns[1], name)
        if not (is_flag := (events == 0) | (events == 1)).all():
            raise ValueError(
                f"The columns of {name} must be the time, and then 1 for an event or 0 for "
                f"censoring, but row {is_flag.argmin()} has {events[is_flag.argmin()]} there."
            )
        upper = map_rows(np.where, events, times, np.inf)
    return stack_columns([times, upper])


def from_time_bounds(bounds: HostArray) -> HostArray:
    """Convert bounds to (time, event)."""
    return np.stack([bounds[:, 0], bounds[:, 0] == bounds[:, 1]], axis=1)


def concordance_index(bounds: HostArray, risks: HostArray, weights: HostArray | None) -> float:
    """Among the pairs whose order in time is known, the fraction in which the first has more risk.

    Tied risks count as half. A row that is censored at the time of an event counts as later.
    """
    weights = np.ones(len(risks)) if weights is None else weights
    # Doubling the ranks leaves a place for "just after this time".
    times = 2 * np.unique(bounds, return_inverse=True)[1].reshape(bounds.shape)
    starts, ends = times[:, 0] + (bounds[:, 0] < bounds[:, 1]), times[:, 1].copy()
    ranks = np.unique(risks, return_inverse=True)[1]
    orders = np.argsort(-starts), np.argsort(-ends)
    concordant, total = _count_pairs(starts, ends, *orders, ranks, weights)
    if not total:
        raise ValueError("The concordance index needs an event that precedes another row's time.")
    return concordant / total


@compiled
def _count_pairs(
    starts: HostArray,
    ends: HostArray,
    by_start: HostArray,
    by_end: HostArray,
    ranks: HostArray,
    weights: HostArray,
) -> tuple[float, float]:
    """Sweep back in time, and keep the later rows' weights by risk in a Fenwick tree."""
    tree, n_added = np.zeros(len(ranks) + 1), 0
    later = concordant = total = 0.0
    for row in by_end:
        while n_added < len(starts) and starts[by_start[n_added]] > ends[row]:
            node, weight = ranks[by_start[n_added]] + 1, weights[by_start[n_added]]
            while node < len(tree):
                tree[node] += weight
                node += node & -node
            n_added, later = n_added + 1, later + weight
        total += weights[row] * later
        for node in range(ranks[row], ranks[row] + 2):  # the lower risks, without and with ties
            while node:
                concordant += weights[row] * tree[node] / 2
                node -= node & -node
    return concordant, total
