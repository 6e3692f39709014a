"""Uploading and downloading arrays, by the fastest route for their size and layout."""

from dataclasses import dataclass

import numpy as np

from breakeven.cuda.cupy_api import MAX_DIRECT_BYTES
from breakeven.cuda.driver import Event
from breakeven.cuda.gpu import Gpu
from breakeven.cuda.staged_copy import Segments
from breakeven.utils.arrays import GpuArray, HostArray, address_of, is_row_major

# Below this size, a plain copy has less overhead than the ring.
MIN_STAGED_BYTES = 1 << 20
_MIN_ROW_BYTES = 256


@dataclass
class _TransientBuffer:
    """GPU memory for streamed blocks, and the event after which it may be overwritten."""

    space: GpuArray
    free: Event


class Transfers:
    """One call's copies to and from a GPU, with a count of their bytes."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.bytes_moved = 0
        self._xp = gpu.xp
        self._transient_buffers: list[_TransientBuffer] = []

    def upload(self, array: HostArray, transient: bool = False) -> GpuArray:
        """Copy an array to the GPU, in the same memory order. `receive` explains `transient`."""
        if array.nbytes < MIN_STAGED_BYTES:
            self.bytes_moved += array.nbytes
            return self.gpu.cuda.copy_in(array.copy(order="K"))
        if array.ndim == 2 and not array.flags.c_contiguous and not is_row_major(array):
            return self.upload(array.T, transient).T
        if not array.flags.c_contiguous and not _has_long_rows(array):
            array = np.ascontiguousarray(array)
        return self.receive(_segments(array), transient).view(array.dtype).reshape(array.shape)

    def write(self, array: HostArray, out: GpuArray) -> None:
        """Copy an array into one on the GPU, converting and broadcasting it if need be."""
        is_alike = (array.shape, array.dtype) == (out.shape, out.dtype) and out.flags.c_contiguous
        if is_alike and 0 < array.nbytes <= MAX_DIRECT_BYTES:
            self.bytes_moved += array.nbytes
            self.gpu.cuda.write(array.copy(), out)  # The driver would read pinned memory later.
        else:
            self._xp.copyto(out, self.upload(array, transient=True))

    def upload_rows(self, matrix: HostArray, rows: HostArray) -> GpuArray:
        """Copy some rows, each of which is contiguous, without first gathering them on the host."""
        received = self.receive(_row_segments(matrix, rows), transient=False)
        return received.view(matrix.dtype).reshape(len(rows), matrix.shape[1])

    def receive(self, segments: Segments, transient: bool) -> GpuArray:
        """Gather the segments into one array of bytes on the GPU.

        A transient result is valid until the next transient copy begins. Those are double-buffered,
        so that a copy overlaps the kernels that still read the one before.
        """
        n_bytes = segments.n_bytes
        self.bytes_moved += n_bytes
        space, free = (
            self._next_transient_buffer(n_bytes) if transient else (self._empty(n_bytes), None)
        )
        if self.gpu.is_shared:  # A copy that waited in the ring would hold up other threads'.
            (free.wait if free else self.gpu.cuda.synchronize)()
        self.gpu.ring.upload(segments, address_of(space), free)
        return space

    def download(self, array: GpuArray, out: HostArray | None = None) -> HostArray:
        """Copy an array to the host. If given, `out` must be C-contiguous and of the same type."""
        if out is None and array.flags.f_contiguous and not array.flags.c_contiguous:
            return self.download(array.T).T
        out = np.empty(array.shape, array.dtype) if out is None else out
        self.bytes_moved += array.nbytes
        array = self._xp.ascontiguousarray(array)
        self.gpu.cuda.synchronize()  # A copy that waited would hold up other threads' copies.
        if array.nbytes < MIN_STAGED_BYTES:
            out[...] = array.get()
        else:
            self.gpu.ring.download(address_of(array), address_of(out), array.nbytes)
        return out

    def _next_transient_buffer(self, n_bytes: int) -> tuple[GpuArray, Event]:
        stream = self.gpu.cuda.current_stream()
        if not self._transient_buffers:
            self._transient_buffers = [
                _TransientBuffer(self._empty(0), self.gpu.driver.new_event()) for _ in (0, 1)
            ]
        self._transient_buffers.reverse()
        buffer, last = self._transient_buffers
        last.free.record(stream)  # By now, every kernel that reads it has been launched.
        if buffer.space.size < n_bytes:
            buffer.space = None
            buffer.space = self._empty(n_bytes)
            buffer.free.record(stream)  # The pool may hand out memory that a kernel still uses.
        return buffer.space[:n_bytes], buffer.free

    def _empty(self, n_bytes: int) -> GpuArray:
        return self._xp.empty(n_bytes, np.uint8)


def _segments(array: HostArray) -> Segments:
    if array.flags.c_contiguous:
        return Segments.single(address_of(array), array.nbytes)
    return _row_segments(array, np.arange(len(array)))


def _row_segments(matrix: HostArray, rows: HostArray) -> Segments:
    addresses, n_bytes = (
        address_of(matrix) + matrix.strides[0] * rows.astype(np.int64),
        matrix[0].nbytes,
    )
    return Segments(addresses, np.full(len(rows), n_bytes), n_bytes * np.arange(len(rows)))


def _has_long_rows(array: HostArray) -> bool:
    return array.ndim == 2 and array[0].flags.c_contiguous and array[0].nbytes >= _MIN_ROW_BYTES
