"""The launcher of `unpack.cu`, which unpacks Arrow columns into a matrix on the GPU."""

import numpy as np

from breakeven.cuda.staged_copy import Segments
from breakeven.cuda.structs import matrix_argument
from breakeven.cuda.transfers import Transfers
from breakeven.data.dtypes import null_value
from breakeven.utils.arrays import DType, GpuArray, HostArray, address_of, ceil_div

_THREADS = 256
_ROWS_PER_BLOCK, _MAX_BLOCKS_PER_CHUNK = 16 * _THREADS, 4096


def unpack_chunks(transfers: Transfers, chunks: HostArray, dtype: DType, out: GpuArray) -> None:
    """Upload `ColumnChunk`s of one `dtype` in a single packet, and unpack them into `out`.

    The values cross the bus in their own type. The packet is laid out as

        descriptors | each chunk's values | the bitmap of each chunk that has nulls
    """
    has_nulls = chunks["validity"] != 0
    bitmap_bytes = (chunks["first_bit"] + chunks["length"] + 7) // 8
    descriptors = chunks.copy()
    addresses = [address_of(descriptors)], chunks["values"], chunks["validity"][has_nulls]
    sizes = [descriptors.nbytes], chunks["length"] * dtype.itemsize, bitmap_bytes[has_nulls]
    segments = Segments.packed(np.concatenate(addresses), np.concatenate(sizes), alignment=8)

    # Nothing has been copied yet, so the descriptors can still be pointed into the packet.
    offsets = np.split(segments.offsets[1:], [len(chunks)])
    descriptors["values"], descriptors["validity"][has_nulls] = offsets
    packet = transfers.receive(segments, transient=True)

    n_blocks = min(ceil_div(int(chunks["length"].max()), _ROWS_PER_BLOCK), _MAX_BLOCKS_PER_CHUNK)
    launch = transfers.gpu.kernel("data/cuda/unpack.cu", "unpack", VALUE=dtype, CELL=out.dtype)
    arguments = packet, matrix_argument(out), null_value(out.dtype)
    launch((len(chunks), n_blocks), (_THREADS,), arguments)
