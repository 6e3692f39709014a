"""Checking interaction constraints, and converting them to arrays."""

from numbers import Integral
from typing import Any

import numpy as np

from breakeven.utils.arrays import HostArray, ceil_div

UNLIMITED = 2**31 - 1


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
