"""A ranker's queries: finding them from `groups`, and their gradients and metrics on a device."""

from functools import cached_property
from typing import Any

import numpy as np

from breakeven.boosting.cpu.ranking import compute_lambdas, compute_metric_terms, ideal_dcgs
from breakeven.boosting.row_kernels import run_over_rows
from breakeven.boosting.structs import MAX_QUERY_ROWS, QueryData, RankingMetric
from breakeven.data.memory import Memory
from breakeven.data.remote import apply_whole, keep_whole
from breakeven.data.targets import as_column, check_no_missing
from breakeven.trees.arithmetic import portable_exp, portable_log
from breakeven.utils.arrays import FLOAT32, Array, HostArray


def find_query_starts(groups: Any, name: str, n_rows: int, x_name: str) -> HostArray:
    """Return each query's first row, and then `n_rows`, from a query id for each row."""
    if groups is None:
        raise ValueError(f"A ranker needs {name}: the id of each row's query.")
    if np.ndim(groups) == 1 and len(groups) != n_rows:
        raise ValueError(
            f"{name} has {len(groups):,} ids, and {x_name} has {n_rows:,} rows. It takes one query "
            "id for each row. For the sizes of queries, pass np.repeat(range(len(sizes)), sizes)."
        )
    return keep_whole(_starts_of, as_column(groups, name, n_rows, x_name), name)


def _starts_of(ids: HostArray, name: str) -> HostArray:
    check_no_missing(ids, name)
    starts = np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1], [True]]))
    first_rows: dict[Any, int] = {}
    for query, row in zip(ids[starts[:-1]].tolist(), starts.tolist(), strict=False):
        if first_rows.setdefault(query, row) != row:
            raise ValueError(
                f"The rows of a query must be together, but in {name} the id {query!r} starts in "
                f"row {first_rows[query]:,} and again in row {row:,}. Sort the rows by {name}."
            )
    if (sizes := np.diff(starts)).max() > MAX_QUERY_ROWS:
        raise ValueError(
            f"The query {ids[starts[sizes.argmax()]]} in {name} has {sizes.max():,} rows, and a "
            f"query may have at most {MAX_QUERY_ROWS:,}."
        )
    return starts


def check_query_weights(weights: HostArray | None, starts: HostArray) -> HostArray | None:
    if weights is not None and (row := first_change_in_a_query(weights, starts)) is not None:
        raise ValueError(
            "A ranker weights whole queries, so sample_weight must be equal within each, but it "
            f"changes in row {row:,}."
        )
    return weights


def first_change_in_a_query(values: HostArray, starts: HostArray) -> int | None:
    """The first row whose value is not that of its query's first row, if there is one."""
    return apply_whole(_first_change, values, starts)


def _first_change(values: HostArray, starts: HostArray) -> int | None:
    differs = values != values[starts[:-1]].repeat(np.diff(starts))
    return int(differs.argmax()) if differs.any() else None


class Queries:
    """Queries with their grades, on one device."""

    def __init__(
        self,
        starts: HostArray,
        grades: HostArray,
        metric: RankingMetric,
        cutoff: int,
        memory: Memory,
    ) -> None:
        self._sizes, self._memory, self._n_rows = np.diff(starts), memory, len(grades)
        log_2 = portable_log(2.0)
        discounts = log_2 / portable_log(np.arange(self._sizes.max(initial=0)) + 2.0)
        cumulative = np.cumsum([0, *discounts * (np.arange(len(discounts)) < cutoff)])
        if metric == RankingMetric.NDCG:
            fractions, wholes = np.modf(grades)
            gains = np.ldexp(portable_exp(fractions * log_2), wholes.astype(np.int32)) - 1
            totals = ideal_dcgs(starts, gains, discounts[:cutoff])
        elif metric == RankingMetric.MAP:
            gains = (grades > 0).astype(np.float64)
            totals = np.diff(np.cumsum(np.append(0, gains))[starts])
        else:
            gains, totals = grades.astype(np.float64), np.ones(len(self._sizes))
        norms = (totals > 0) / np.where(totals > 0, totals, 1)
        arrays = map(memory.to_device, (starts, gains, norms, discounts, cumulative))
        self._data = QueryData(int(metric), min(cutoff, MAX_QUERY_ROWS), *arrays)

    @cached_property
    def row_fractions(self) -> Array:
        """For each row, 1 over the size of its query."""
        return self._memory.to_device((1 / self._sizes).repeat(self._sizes))

    def lambdas(self, scores: Array) -> Array:
        """Return the gradients as [row, gradient or hessian]. A later call overwrites them."""
        self._run(compute_lambdas, scores, *self._scratch)
        return self._scratch[-1]

    def metric_terms(self, scores: Array) -> Array:
        """Return a term for each row. A query's terms add up to its NDCG or average precision."""
        self._run(compute_metric_terms, scores, terms := self._memory.xp.empty(self._n_rows))
        return terms

    @cached_property
    def _scratch(self) -> tuple[Array, Array, Array]:
        xp, n_rows = self._memory.xp, self._n_rows
        n_values = n_rows if self._memory.gpu_index is not None else 0
        return xp.empty(n_rows, np.int32), xp.empty((7, n_values)), xp.empty((n_rows, 2), FLOAT32)

    def _run(self, kernel: Any, *arrays: Array) -> None:
        run_over_rows(self._memory, kernel, self._n_rows, self._data, len(self._sizes), *arrays)
