"""Checking monotonic and interaction constraints, and converting them to arrays."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from breakeven.utils.arrays import HostArray, ceil_div

UNLIMITED = 2**31 - 1


def monotonic_directions(requested: Any, n_columns: int, names: Sequence[str] | None) -> HostArray:
    """Convert `monotonic_cst` to -1, 0 or 1 for each column."""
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
    if invalid := [value for value in directions.ravel().tolist() if value not in (-1, 0, 1)]:
        raise ValueError(
            f"monotonic_cst must be an array-like of -1, 0 or 1. Observed values: {invalid[:5]}."
        )
    if directions.shape != (n_columns,):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape} but the input data X has {n_columns} "
            "features."
        )
    return directions.astype(np.float64)


def interaction_bitsets(requested: Any, n_columns: int) -> tuple[int, HostArray]:
    """Convert `interaction_cst` to a limit on the distinct columns of a path, and to bitsets.

    Each column's bitset has a bit for each set that contains it. Unlisted columns form a last set.
    """
    if requested is None or isinstance(requested, str):
        max_columns = {"no_interactions": 1, "pairwise": 2, None: UNLIMITED}[requested]
        return max_columns, np.zeros((n_columns, 0), np.int64)
    try:
        sets = [set(columns) for columns in requested]
    except TypeError:
        raise ValueError(
            f"Interaction constraints must be a sequence of tuples or lists, got: {requested!r}."
        ) from None
    for columns in sets:
        if not all(isinstance(i, Integral) and 0 <= int(i) < n_columns for i in columns):
            raise ValueError(
                "Interaction constraints must consist of integer indices in [0, n_features - 1] = "
                f"[0, {n_columns - 1}], specifying the position of features, got invalid indices: "
                f"{columns!r}"
            )
    sets.append(set(range(n_columns)).difference(*sets))
    bits = np.zeros((n_columns, ceil_div(len(sets), 64)), np.uint64)
    for number, columns in enumerate(sets):
        bits[list(columns), number // 64] |= np.uint64(1 << number % 64)
    return UNLIMITED, bits.view(np.int64)
