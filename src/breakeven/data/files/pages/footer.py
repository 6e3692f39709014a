"""The facts about each column chunk that a file's footer holds.

PyArrow has them too, but makes an object for each chunk, and ends the process if one is damaged.
"""

import os
from pathlib import Path

import numpy as np

from breakeven.data.files.pages.thrift import encode_path, read_fields
from breakeven.utils.arrays import HostArray

_CHUNK = 4, 1  # FileMetaData.row_groups, and RowGroup.columns
# These are paths within ColumnChunk.meta_data. A field that a file lacks is negative.
_FIELDS = {
    "physical_type": (1,),
    "codec": (4,),
    "n_values": (5,),
    "n_bytes": (7,),
    "data_start": (9,),
    "dictionary_start": (11,),
    "n_nulls": (12, 3),
}
_PATHS = np.array([encode_path(*_CHUNK, 3, *path) for path in _FIELDS.values()])
_DTYPE = np.dtype([(name, np.int64) for name in _FIELDS])
_TAIL_BYTES = 8  # The footer's length, and "PAR1".


def read_chunk_facts(path: Path, n_groups: int, n_leaves: int) -> HostArray | None:
    """Return `_FIELDS` as [row group, leaf]. PyArrow must have accepted the footer."""
    with path.open("rb") as file:
        file.seek(-_TAIL_BYTES, os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        file.seek(-_TAIL_BYTES - length, os.SEEK_END)
        footer = np.frombuffer(bytearray(file.read(length)), np.uint8)
    facts = np.empty((n_groups * n_leaves, len(_FIELDS)), np.int64)
    _, n_chunks = read_fields(footer, 0, encode_path(*_CHUNK), _PATHS, facts)
    return facts.view(_DTYPE).reshape(n_groups, n_leaves) if n_chunks == len(facts) else None
