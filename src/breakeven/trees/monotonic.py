"""Checking `monotonic_cst`, and converting it to an array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from breakeven.utils.arrays import HostArray


def monotonic_directions(
    requested: Any, n_columns: int, names: Sequence[str] | None, model: str
) -> HostArray:
    """Convert `monotonic_cst` to -1, 0 or 1 for each column."""
    if requested is None:
        return np.zeros(n_columns)
    if isinstance(requested, dict):
        if names is None:
            raise ValueError(
                f"{model} was not fitted on data with feature names. Pass monotonic_cst as an "
                "integer array instead."
            )
        if unexpected := sorted(set(requested) - set(names), key=str):
            raise ValueError(
                f"monotonic_cst contains {len(unexpected)} unexpected feature names: "
                f"{unexpected[:5] + ['...'] * (len(unexpected) > 5)}."
            )
        for name in sorted(requested):
            if (value := requested[name]) not in (-1, 0, 1):
                raise ValueError(
                    f"monotonic_cst[{name!r}] must be either -1, 0 or 1. Got {value!r}."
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
