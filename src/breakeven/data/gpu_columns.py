"""Stacking a GPU frame's columns, which any library describes by the CUDA array interface."""

from collections import defaultdict
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np

from breakeven.cuda.gpu import as_gpu_array, start_gpu
from breakeven.data.cuda.unpack import stack_columns
from breakeven.data.dtypes import kernel_dtype
from breakeven.utils.arrays import FLOAT64, DType, GpuArray, ceil_div


class NotNumericError(ValueError):
    """A column of a GPU frame is not an array of real numbers."""


class GpuColumn(NamedTuple):
    """A column, and its interface."""

    owner: Any
    interface: dict[str, Any]
    dtype: DType  # once its nulls are NaN

    @classmethod
    def of(cls, name: object, column: Any) -> Self:
        try:
            interface = dict(column.__cuda_array_interface__)
        except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
            raise NotNumericError(f"Column {name!r} of X is not a GPU array: {error}") from error
        if (dtype := np.dtype(interface["typestr"])).kind not in "biuf":
            raise NotNumericError(f"Column {name!r} of X holds {dtype}, not real numbers.")
        is_widened = interface.get("mask") is not None and dtype.kind != "f"
        return cls(column, interface, FLOAT64 if is_widened else dtype)

    def is_plain(self, n_rows: int) -> bool:
        """Whether a kernel can read so many values from its address."""
        interface = self.interface
        return (
            interface.get("mask") is None
            and tuple(interface["shape"]) == (n_rows,)
            and tuple(interface.get("strides") or ()) in ((), (self.dtype.itemsize,))
            and self.dtype == kernel_dtype(self.dtype)
        )

    def to_array(self) -> GpuArray:
        """A CuPy view, or a copy with NaN for the nulls. This waits for the column's stream."""
        interface = self.interface.copy()
        mask = interface.pop("mask", None)
        values = _view_interface(interface, self.owner)
        if mask is None:
            return values
        device = start_gpu(values.device.id).cuda
        with device.activate():
            filled = values.astype(self.dtype)
            filled[_is_null(self.owner, mask, len(values), device.xp)] = np.nan
        return filled


def stack(columns: list[GpuColumn]) -> GpuArray:
    """Copy the columns into a matrix. For thousands, a view and a launch each would be slow."""
    first = columns[0].to_array()
    gpu, dtype = start_gpu(first.device.id), np.result_type(*{column.dtype for column in columns})
    groups = defaultdict[tuple[DType, int | None], dict[int, int]](dict)
    with gpu.cuda.activate():
        matrix = gpu.xp.empty((len(first), len(columns)), dtype, order="F")
        has_kernel = len(first) and dtype == kernel_dtype(dtype)
        for index, column in enumerate(columns):
            if has_kernel and column.is_plain(len(first)):
                key = column.dtype, column.interface.get("stream")
                groups[key][index] = column.interface["data"][0]
            else:
                matrix[:, index] = column.to_array()
        for (column_dtype, _), addresses in groups.items():
            columns[min(addresses)].to_array()  # This waits for the stream of the whole group.
            stack_columns(gpu, addresses, column_dtype, matrix)
        gpu.cuda.synchronize()  # The frame may have made the columns only for this call.
    return matrix


def _is_null(column: Any, mask: Any, length: int, xp: Any) -> GpuArray:
    """A boolean GPU array that marks a column's nulls, given its validity `mask`."""
    if hasattr(column, "isna"):  # A cuDF slice exposes its parent's mask, but not its own offset.
        return _view_interface(dict((nulls := column.isna()).__cuda_array_interface__), nulls)
    interface = dict(mask.__cuda_array_interface__)
    if interface["typestr"][1:] not in ("t1", "u1"):
        return _view_interface(interface, mask) == 0
    # The mask is a bitmap, as in Arrow.
    interface.update(typestr="|u1", shape=(ceil_div(length, 8),), strides=None)
    rows = xp.arange(length)
    return _view_interface(interface, mask)[rows >> 3] >> (rows & 7) & 1 == 0


def _view_interface(interface: dict[str, Any], owner: object) -> GpuArray:
    """The CuPy array that a CUDA array interface describes. It keeps `owner` alive."""
    return as_gpu_array(SimpleNamespace(__cuda_array_interface__=interface, owner=owner))
