"""The struct that Python shares with `cuda/unpack.cu`."""

import numpy as np

from breakeven.cuda.structs import Record


class ColumnChunk(Record):
    """Where one chunk of an Arrow column is stored, and where it belongs in the matrix.

    On the host, `values` and `validity` are addresses. On the GPU they are offsets into a packet.
    """

    values: np.int64
    validity: np.int64  # The validity bitmap, or 0 if the chunk has no nulls.
    first_bit: np.int64  # The bit of the bitmap that describes the first value.
    length: np.int64
    first_row: np.int64
    column: np.int64
