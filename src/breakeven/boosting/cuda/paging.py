"""Bin indices that do not all fit on the GPU.

The first stripes stay there. The others are in pinned host memory, which kernels read over the bus.
So a step moves only the rows of the nodes that it sums, and needs no buffers or copies of its own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from breakeven.data.memory import GpuMemory
from breakeven.utils.arrays import DType, GpuArray, address_of


class PagedBins:
    """A binned matrix in two parts, each [stripe, row, column in the stripe]."""

    def __init__(
        self, memory: GpuMemory, shape: tuple[int, ...], dtype: DType, n_resident: int
    ) -> None:
        self._memory, self.shape, self.itemsize = memory, shape, dtype.itemsize
        self.resident = memory.xp.empty((n_resident, *shape[1:]), dtype)
        self.paged = memory.gpu.cuda.mapped_empty((shape[0] - n_resident, *shape[1:]), dtype)

    def __getitem__(self, stripe: int) -> GpuArray:
        n_resident = len(self.resident)
        return self.resident[stripe] if stripe < n_resident else self.paged[stripe - n_resident]

    def copy(self) -> Self:
        other = type(self)(self._memory, self.shape, self.paged.dtype, len(self.resident))
        other._write(slice(None), self)
        return other

    @contextmanager
    def buffer_for(self, rows: slice) -> Iterator[GpuArray]:
        """Yield a binned matrix on the GPU, whose contents end up in those rows."""
        n_stripes, _, width = self.shape
        buffer = self._memory.xp.empty((n_stripes, rows.stop - rows.start, width), self.paged.dtype)
        yield buffer
        self._write(rows, buffer)

    def _write(self, rows: slice, stripes: GpuArray) -> None:
        for stripe in range(self.shape[0]):
            source = stripes[stripe]
            self._memory.gpu.copy(address_of(source), address_of(self[stripe][rows]), source.nbytes)
