"""The launcher of `unpack.cu`, which unpacks Arrow columns into a matrix on the GPU."""

import numpy as np

from breakeven.cuda.gpu import Gpu
from breakeven.cuda.staged_copy import Segments
from breakeven.cuda.structs import matrix_argument
from breakeven.cuda.transfers import Transfers
from breakeven.data.dtypes import null_value
from breakeven.data.structs import ColumnChunk
from breakeven.utils.arrays import DType, GpuArray, HostArray, address_of, ceil_div

_THREADS = 256
_ROWS_PER_BLOCK, _MAX_BLOCKS_PER_CHUNK = 16 * _THREADS, 4096


def unpack_chunks(transfers: Transfers, chunks: HostArray, dtype: DType, out: GpuArray) -> None:
    """Upload `ColumnChunk`s of one `dtype` in a single packet, and unpack them into `out`.

    The values cross the bus in their own type. The packet is laid out as

        descriptors | each chunk's values | the dictionaries | the bitmaps of the chunks with nulls
    """
    lengths, descriptors = chunks["length"], chunks.copy()
    bytes_by_field = {
        "values": lengths * np.where(chunks["dictionary"], 1, dtype.itemsize),
        "dictionary": chunks["n_entries"] * dtype.itemsize,
        "validity": (chunks["first_bit"] + lengths + 7) // 8,
    }
    addresses = np.concatenate([[address_of(descriptors)], *(chunks[f] for f in bytes_by_field)])
    sizes, is_used = (
        np.concatenate([[descriptors.nbytes], *bytes_by_field.values()]),
        addresses != 0,
    )
    segments = Segments.packed(addresses[is_used], sizes[is_used], alignment=8)

    # Nothing has been copied yet, so the descriptors can still be pointed into the packet.
    addresses[is_used] = segments.offsets
    for field, offsets in zip(bytes_by_field, addresses[1:].reshape(-1, len(chunks)), strict=True):
        descriptors[field] = offsets
    packet = transfers.receive(segments, transient=True)
    _launch(transfers.gpu, chunks, packet, address_of(packet), dtype, out)


def stack_columns(gpu: Gpu, addresses: dict[int, int], dtype: DType, out: GpuArray) -> None:
    """Copy contiguous vectors of one `dtype` on the GPU into the columns that are their keys."""
    chunks = np.zeros(len(addresses), ColumnChunk.dtype)
    chunks["column"], chunks["values"] = list(addresses), list(addresses.values())
    chunks["length"] = len(out)
    _launch(gpu, chunks, gpu.cuda.copy_in(chunks.view(np.uint8)), 0, dtype, out)


def _launch(
    gpu: Gpu, chunks: HostArray, uploaded: GpuArray, base: int, dtype: DType, out: GpuArray
) -> None:
    n_blocks = min(ceil_div(int(chunks["length"].max()), _ROWS_PER_BLOCK), _MAX_BLOCKS_PER_CHUNK)
    launch = gpu.kernel("data/cuda/unpack.cu", "unpack", VALUE=dtype, CELL=out.dtype)
    arguments = uploaded, base, matrix_argument(out), null_value(out.dtype)
    launch((len(chunks), n_blocks), (_THREADS,), arguments)
