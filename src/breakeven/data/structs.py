"""The struct that Python shares with `cuda/unpack.cu`."""

import numpy as np

from breakeven.cuda.structs import Record


class ColumnChunk(Record):
    """Where one chunk of a column is stored, and where it belongs in the matrix.

    The first three fields are addresses, or in an uploaded packet, offsets into it.
    """

    values: np.int64  # With a dictionary, these are indices into it, of one byte each.
    dictionary: np.int64  # It is 0 if there is none.
    validity: np.int64  # The validity bitmap, or 0 if the chunk has no nulls.
    first_bit: np.int64  # The bit of the bitmap that describes the first value.
    n_entries: np.int64  # The length of the dictionary.
    length: np.int64
    first_row: np.int64
    column: np.int64
