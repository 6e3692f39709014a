"""Monotonic and interaction constraints, checked and as the arrays that kernels read."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from breakeven.utils.arrays import HostArray, ceil_div

UNLIMITED = 2**31 - 1


def monotonic_directions(requested: Any, n_columns: int, names: Sequence[str] | None) -> HostArray:
    """-1, 0 or 1 for each column."""
    if requested is None:
        return np.zeros(n_columns)
    if isinstance(requested, dict):
        if names is None:
            raise ValueError(
                "The model was not fitted on data with feature names. Pass monotonic_cst as an "
                "integer array instead."
            )
        if unexpected := sorted(set(requested) - set(names), key=str):
            raise ValueError(
                f"monotonic_cst contains {len(unexpected)} unexpected feature names: "
                f"{unexpected[:5] + ['...'] * (len(unexpected) > 5)}."
            )
        requested = [requested.get(name, 0) for name in names]
    directions = np.asarray(requested)
    if odd := [value for value in directions.ravel().tolist() if value not in (-1, 0, 1)]:
        raise ValueError(
            f"monotonic_cst must be an array-like of -1, 0 or 1. Observed values: {odd[:5]}."
        )
    if directions.shape != (n_columns,):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape} but the input data X has {n_columns} "
            "features."
        )
    return directions.astype(np.float64)


def interaction_groups(requested: Any, n_columns: int) -> tuple[int, HostArray]:
    """The most distinct columns on a path, and for each column a bit for each group that has it."""
    if requested is None or isinstance(requested, str):
        most = {"no_interactions": 1, "pairwise": 2, None: UNLIMITED}[requested]
        return most, np.zeros((n_columns, 0), np.int64)
    try:
        groups = [set(group) for group in requested]
    except TypeError:
        raise ValueError(
            f"Interaction constraints must be a sequence of tuples or lists, got: {requested!r}."
        ) from None
    for group in groups:
        if not all(
            isinstance(column, Integral) and 0 <= int(column) < n_columns for column in group
        ):
            raise ValueError(
                "Interaction constraints must consist of integer indices in [0, n_features - 1] = "
                f"[0, {n_columns - 1}], specifying the position of features, got invalid indices: "
                f"{group!r}"
            )
    groups.append(set(range(n_columns)).difference(*groups))
    bits = np.zeros((n_columns, ceil_div(len(groups), 64)), np.uint64)
    for number, group in enumerate(groups):
        bits[list(group), number // 64] |= np.uint64(1 << number % 64)
    return UNLIMITED, bits.view(np.int64)
