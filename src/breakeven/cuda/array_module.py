"""CuPy's module, with kernels of our own for the operations that ordinary calls need.

CuPy compiles a kernel for each operation, type and layout when it first meets it, which takes from
a tenth of a second to several. Ours are in the wheel. So code that an ordinary call runs on a GPU
says `xp.subtract(a, b)` and `xp.copyto(out, a)`, and not `a - b` and `out[...] = a`. Views, matrix
products, and the sum, minimum or maximum of contiguous memory compile nothing.
"""

import struct
from collections.abc import Callable
from functools import cache, partialmethod
from typing import Any, Literal

import numpy as np

from breakeven.cuda.array_structs import ElementType, Operand, Operation
from breakeven.cuda.cupy_api import CudaDevice
from breakeven.cuda.program import Launch
from breakeven.cuda.structs import struct_argument
from breakeven.utils.arrays import FLOAT64, DType, GpuArray, HostArray, ceil_div, is_row_major

_THREADS, _WARP, _BLOCKS_PER_MULTIPROCESSOR = 256, 32, 16
_TYPES = {np.dtype(kind.name.lower()): int(kind) for kind in ElementType}
# `struct_argument` would take longer to pack an `ElementwiseCall` than the GPU takes to run it.
_pack_call = struct.Struct("4q" + 4 * "4qd").pack
_CALL_TYPE = np.dtype(f"V{8 * (4 + 4 * len(Operand._fields))}")


class ArrayModule:
    """These functions follow NumPy's, for arrays of one or two dimensions. The rest are CuPy's."""

    def __init__(self, cuda: CudaDevice, kernel: Callable[[str, str], Launch]) -> None:
        self._cuda, self._kernel, self.empty = cuda, kernel, cuda.xp.empty

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cuda.xp, name)

    def copyto(self, out: GpuArray, values: GpuArray | float) -> None:
        """Convert and broadcast the values. They must not overlap `out`."""
        if getattr(values, "dtype", out.dtype) in _TYPES and out.dtype in _TYPES and out.ndim <= 2:
            self._elementwise(
                Operation.POSITIVE, FLOAT64 if out.dtype == bool else out.dtype, out, values
            )
        else:
            out[...] = values

    def astype(self, values: GpuArray, dtype: Any, copy: bool = True) -> GpuArray:
        if values.dtype == dtype and not copy:
            return values
        self.copyto(out := self.empty(values.shape, dtype, order=_order_of(values)), values)
        return out

    def copy(self, values: GpuArray) -> GpuArray:
        return self.astype(values, values.dtype)

    def ascontiguousarray(self, values: GpuArray, dtype: Any = None) -> GpuArray:
        dtype = np.dtype(dtype or values.dtype)
        if values.flags.c_contiguous and values.dtype == dtype:
            return values
        self.copyto(out := self.empty(values.shape, dtype), values)
        return out

    def full(self, shape: Any, value: GpuArray | float, dtype: Any) -> GpuArray:
        self.copyto(out := self.empty(shape, dtype), value)
        return out

    def take(self, values: GpuArray, indices: GpuArray, axis: int = 0) -> GpuArray:
        """Select by a vector of indices, which must be in range and not negative."""
        if axis:
            return self.ascontiguousarray(self.take(values.T, indices).T)
        out = self.empty((len(indices), *values.shape[1:]), values.dtype)
        self._elementwise(Operation.POSITIVE, out.dtype, out, values, rows_of_first=indices)
        return out

    def _ufunc(self, operation: Operation, *inputs: Any, out: GpuArray | None = None) -> GpuArray:
        kinds: list[Any] = [getattr(item, "dtype", type(item)) for item in inputs]
        dtype, result = _loop_types(operation, *kinds)
        if out is None:
            arrays = [item for item in inputs if hasattr(item, "shape")]
            shape = arrays[0].shape
            if arrays[-1].shape != shape:
                shape = np.broadcast_shapes(shape, arrays[-1].shape)
            out = self.empty(shape, result, order=_order_of(arrays[0]))
        self._elementwise(operation, dtype, out, *inputs)
        return out

    add = partialmethod(_ufunc, Operation.ADD)
    subtract = partialmethod(_ufunc, Operation.SUBTRACT)
    multiply = partialmethod(_ufunc, Operation.MULTIPLY)
    divide = partialmethod(_ufunc, Operation.DIVIDE)
    greater = partialmethod(_ufunc, Operation.GREATER)
    equal = partialmethod(_ufunc, Operation.EQUAL)
    isinf = partialmethod(_ufunc, Operation.ISINF)
    isfinite = partialmethod(_ufunc, Operation.ISFINITE)
    exp = partialmethod(_ufunc, Operation.EXP)

    def any(self, flags: GpuArray) -> bool:
        return bool(flags.size and flags.ravel("A").view(np.uint8).max())

    def all(self, flags: GpuArray) -> bool:
        return bool(not flags.size or flags.ravel("A").view(np.uint8).min())

    def sum(self, matrix: GpuArray, axis: int) -> GpuArray:
        """Sum along a short axis, in the matrix's own type."""
        return self._reduce(matrix, axis, matrix.dtype, finds_argmax=False)

    def argmax(self, matrix: GpuArray, axis: int) -> GpuArray:
        """Find the largest values along a short axis."""
        return self._reduce(matrix, axis, np.dtype(np.int64), finds_argmax=True)

    def scatter_csr(
        self, data: GpuArray, indices: GpuArray, indptr: GpuArray, out: GpuArray
    ) -> None:
        """Write a CSR matrix's entries to a dense one. NumPy has no such function."""
        operands = _argument(out), _argument(data)
        self._launch("scatter_csr", len(out) * _WARP, len(out), *operands, indices, indptr)

    def _reduce(self, matrix: GpuArray, axis: int, dtype: DType, finds_argmax: bool) -> GpuArray:
        rows = matrix if axis else matrix.T
        out = self.empty(len(rows), dtype)
        arguments = int(finds_argmax), _TYPES[rows.dtype], *rows.shape
        self._launch("reduce_rows", len(out), *arguments, _argument(out), _argument(rows))
        return out

    def _elementwise(
        self,
        operation: Operation,
        dtype: DType,
        out: GpuArray,
        first: Any,
        second: Any = 0,
        rows_of_first: GpuArray | None = None,
    ) -> None:
        # Neighbouring threads should write neighbouring elements.
        ndim, flips = out.ndim, rows_of_first is None and _order_of(out) == "F"
        n_rows, n_columns = (*out.shape, 1, 1)[:2]
        call = _pack_call(
            *(operation, _TYPES[dtype], *((n_columns, n_rows) if flips else (n_rows, n_columns))),
            *_operand(out, ndim, flips),
            *_operand(first, ndim, flips),
            *_operand(second, ndim, flips),
            *_operand(rows_of_first, 1),
        )
        self._launch("elementwise", out.size, np.frombuffer(call, _CALL_TYPE))

    def _launch(self, name: str, n_threads: int, *arguments: Any) -> None:
        max_blocks = self._cuda.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        if n_blocks := min(ceil_div(n_threads, _THREADS), max_blocks):
            self._kernel("cuda/array_kernels.cu", name)((n_blocks,), (_THREADS,), arguments)


def _order_of(array: GpuArray) -> Literal["C", "F"]:
    return "F" if array.ndim == 2 and not is_row_major(array) else "C"


def _operand(values: Any, ndim: int, flips: bool = False) -> tuple[int, int, int, int, float]:
    """The fields of an `Operand`. An array is broadcast to `ndim` axes. A vector is a column."""
    if not hasattr(values, "device") or isinstance(values, np.generic):
        return 0, 0, 0, 0, float(values or 0)
    steps, shape, first = [0, 0], values.shape, ndim - values.ndim
    for axis, stride in enumerate(values.strides):
        steps[(first + axis) ^ flips] = stride * (shape[axis] > 1)
    return values.data.ptr, _TYPES[values.dtype], steps[0], steps[1], 0.0


def _argument(array: GpuArray) -> HostArray:
    return struct_argument(Operand(*_operand(array, array.ndim)))


@cache
def _loop_types(operation: Operation, *kinds: Any) -> tuple[DType, DType]:
    """The types in which NumPy would compute an operation, and return its result."""
    dtypes = getattr(np, operation.name.lower()).resolve_dtypes((*kinds, None))
    return dtypes[0], dtypes[-1]
