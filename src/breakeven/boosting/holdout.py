"""The division of a fit's rows into those that train and those that only validate."""

import math
from functools import partial
from numbers import Integral

import numpy as np

from breakeven.boosting.params import BoostingProblem, LabeledData
from breakeven.boosting.rows import RowSplit
from breakeven.data.distributed_array import concatenate, flatnonzero, like_rows, scan_rows
from breakeven.data.remote import cut_like, keep_whole
from breakeven.data.targets import count_classes
from breakeven.trees.rng import Purpose, key_for, stratified_mask
from breakeven.utils.arrays import HostArray, ceil_div


def split_rows(problem: BoostingProblem) -> RowSplit:
    """Hold out the validation sets if there are any, or else `validation_fraction` of the rows."""
    split = _join(problem.datasets)
    if problem.validation or problem.hold_out is None:
        return split
    count = _held_out_count(problem.hold_out, len(split.y))
    split = split._replace(is_held_out=sample_rows(problem, split, count, Purpose.HOLD_OUT))
    if not all(split.total_weights):
        raise ValueError(
            f"validation_fraction={problem.hold_out} leaves no weight to train on, or none to "
            "validate on. Change it, pass X_val, or set early_stopping=False."
        )
    return split


def _join(datasets: list[LabeledData]) -> RowSplit:
    """Lay the sets' rows end to end, and hold out all but the first set's."""
    starts = np.cumsum([0, *(len(dataset.y) for dataset in datasets)]).tolist()
    _, _, y, weights, offset, queries = datasets[0]
    is_held_out = like_rows(np.zeros, y, bool)
    if len(datasets) > 1:
        is_held_out = concatenate(
            [is_held_out, *(like_rows(np.ones, d.y, bool) for d in datasets[1:])]
        )
        y = concatenate([dataset.y for dataset in datasets])
        if len(datasets) > 2 or any(dataset.weights is not None for dataset in datasets):
            parts = [
                like_rows(np.ones, d.y, float) if d.weights is None else d.weights
                for d in datasets[:2]
            ]
            weights = concatenate(
                [*parts, *(like_rows(np.zeros, d.y, float) for d in datasets[2:])]
            )
        if offset is not None:
            offset = concatenate([d.offset for d in datasets if d.offset is not None])
        if queries is not None:
            queries = keep_whole(_join_queries, *(d.query_starts for d in datasets))
    return RowSplit(y, weights, offset, is_held_out, starts, queries)


def _join_queries(*starts_by_set: HostArray) -> HostArray:
    return np.cumsum(np.concatenate([[0], *map(np.diff, starts_by_set)]))


def sample_rows(
    problem: BoostingProblem, split: RowSplit, count: int, purpose: Purpose
) -> HostArray:
    """Mark about `count` of the training rows: whole queries, or each class in proportion."""
    key, is_training = key_for(problem.seed, purpose), ~split.is_held_out
    if (starts := split.query_starts) is not None:
        return cut_like(keep_whole(_sample_queries, starts, is_training, count, key), is_training)
    y = split.select_training(split.y)
    has_classes = y.dtype == np.int32 and y.ndim == 1
    is_chosen = _stratified_sample(
        y if has_classes else like_rows(np.zeros, y, np.int32), count, key
    )
    if len(y) == len(is_training):
        return is_chosen
    rows = np.asarray(flatnonzero(is_training)[is_chosen])
    return scan_rows(partial(_mark, rows), 0, is_training)


def _sample_queries(starts: HostArray, is_training: HostArray, count: int, key: int) -> HostArray:
    is_chosen = is_training[starts[:-1]]
    n_queries = int(is_chosen.sum())
    n_wanted = ceil_div(count * n_queries, int(is_training.sum()))
    is_chosen[np.flatnonzero(is_chosen)] = _stratified_sample(
        np.zeros(n_queries, np.int32), n_wanted, key
    )
    return is_chosen.repeat(np.diff(starts))


def _mark(rows: HostArray, first_row: int, part: HostArray) -> tuple[int, HostArray]:
    """Mark those of the rows that lie in a part, for `scan_rows`."""
    mask, end = np.zeros(len(part), bool), first_row + len(part)
    mask[rows[(rows >= first_row) & (rows < end)] - first_row] = True
    return end, mask


def _stratified_sample(classes: HostArray, count: int, key: int) -> HostArray:
    """Mark about `count` items, from each class in proportion, but never all of a class."""
    sizes = count_classes(classes, int(classes.max()) + 1)
    wanted = np.diff(np.cumsum(sizes) * count // len(classes), prepend=0)
    wanted = np.minimum(wanted, np.maximum(sizes - 1, 0))
    return scan_rows(partial(stratified_mask, key), (0, sizes, wanted), classes)


def _held_out_count(hold_out: float, n_rows: int) -> int:
    count = int(hold_out) if isinstance(hold_out, Integral) else math.ceil(hold_out * n_rows)
    if count >= n_rows:
        raise ValueError(
            f"validation_fraction={hold_out} leaves nothing to train on: n_samples={n_rows}."
        )
    return count
