"""The public functions that copy whole arrays to and from a GPU."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
from numpy.typing import DTypeLike

from breakeven.cuda.gpu import as_gpu_array, is_gpu_array, start_gpu, start_named_gpu
from breakeven.cuda.transfers import Transfers
from breakeven.data.frames import frame_source
from breakeven.data.memory import GpuMemory
from breakeven.data.prepared import to_dense
from breakeven.data.table import Table
from breakeven.utils.arrays import GpuArray, HostArray
from breakeven.utils.config import gpu_index


def to_device(array: Any, device: str = "cuda") -> GpuArray:
    """Copy an array, list, column, data frame or Table to a GPU, as a CuPy array.

    The dtype is kept. An array of any library that is already on the GPU is viewed, not copied.
    """
    if isinstance(array, Table):
        return array.to_device(device)
    gpu = start_named_gpu(device)
    with gpu.cuda.activate():
        if not isinstance(array, np.ndarray | list):
            if source := frame_source(array):
                if source.matrix is None or source.is_sparse:
                    return to_dense(source, GpuMemory(gpu))
                array = source.matrix
            if is_gpu_array(array):
                array = as_gpu_array(array)
                if gpu_index(device) in (None, array.device.id):
                    return array
                array = to_host(array)
            elif column := _column_source(array):
                return to_dense(column, GpuMemory(gpu))[:, 0]
        return Transfers(gpu).upload(_as_numeric_array(array))


def to_host(array: Any) -> HostArray:
    """Copy a GPU array of any library into a NumPy array. Host data is passed through."""
    if not is_gpu_array(array):
        return np.asarray(array)
    array = as_gpu_array(array)
    gpu = start_gpu(array.device.id)
    with gpu.cuda.activate():
        return Transfers(gpu).download(array)


def pinned_empty(shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> HostArray:
    """An uninitialised NumPy array in pinned memory, which a GPU reads without any host copy.

    Pinning costs more than one copy, so it pays only for a buffer that is filled many times.
    """
    shape, dtype = np.broadcast_shapes(shape), np.dtype(dtype)
    device = start_gpu().cuda
    with device.activate():
        return device.pinned_bytes(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)


def _column_source(column: Any) -> Any:
    """An Arrow, pandas or Polars column as a one-column frame, which handles chunks and nulls."""
    if hasattr(column, "to_frame"):
        return frame_source(column.to_frame())
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return frame_source(pa.table({"values": column}))
    return None


def _as_numeric_array(values: Any) -> HostArray:
    if scipy.sparse.issparse(values) or np.ma.is_masked(values):
        raise TypeError("to_device makes plain dense arrays. Call .toarray() or .filled() first.")
    array = np.asarray(values)
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise TypeError(f"A GPU array cannot hold {array.dtype}.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
