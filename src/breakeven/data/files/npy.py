"""NumPy's .npy files, which are memory-mapped."""

from pathlib import Path

import numpy as np

from breakeven.data.files.fragment import translate_errors
from breakeven.data.matrix import MatrixSource

MAGIC = b"\x93NUMPY"


def open_npy(path: Path) -> MatrixSource:
    """Map the file. A 1-D array becomes a single column."""
    with translate_errors(path, "a NumPy array"):
        values = np.lib.format.open_memmap(path, mode="r")
    if values.ndim not in (1, 2) or values.dtype.kind not in "biuf":
        raise ValueError(
            f"{path} holds {values.dtype} of shape {values.shape}; "
            "a table needs real numbers in one or two dimensions."
        )
    matrix = np.asarray(values[:, None] if values.ndim == 1 else values)
    return MatrixSource(matrix, origin=str(path))
