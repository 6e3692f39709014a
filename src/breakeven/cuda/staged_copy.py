"""The compiled loop of a staged copy, which moves bytes through a ring of pinned buffers.

A copy is cut into chunks of one buffer each, and a chunk into pieces. Threads claim pieces from an
atomic counter, so a slow thread holds nobody up. Rank 0 also talks to the driver. It opens a chunk
once the DMA engine is done with its buffer, and enqueues the buffer's next DMA transfer once all
the chunk's pieces are copied.
"""

from typing import NamedTuple

import numpy as np
from numba import carray

from breakeven.cpu.intrinsics import atomic_add, atomic_load, call_c, memcpy, pointer
from breakeven.cpu.jit import compiled, compiled_helper
from breakeven.cpu.simd import load, store_fence, store_nontemporal
from breakeven.cpu.team import spin_until
from breakeven.utils.arrays import HostArray

# These are the byte offsets of the shared counters. Each chunk has its own count of copied bytes.
_NEXT_PIECE, _N_OPEN, _COPIED = 0, 64, 128
_LINE_BYTES = 64


class Segments(NamedTuple):
    """A scatter-gather list: ranges of host memory, and their offsets in one range on the GPU."""

    addresses: HostArray
    sizes: HostArray
    offsets: HostArray

    @classmethod
    def packed(cls, addresses: HostArray, sizes: HostArray, alignment: int = 1) -> "Segments":
        padded = (sizes + alignment - 1) // alignment * alignment
        return cls(addresses, sizes, np.cumsum(padded) - padded)

    @classmethod
    def single(cls, address: int, n_bytes: int) -> "Segments":
        return cls(np.array([address]), np.array([n_bytes]), np.array([0]))

    @property
    def n_bytes(self) -> int:
        return int(self.offsets[-1] + self.sizes[-1])


class RingLayout(NamedTuple):
    """The ring's buffers, events and stream, and three driver functions, all by address."""

    buffers: int
    events: int
    n_buffers: int
    buffer_bytes: int
    chunks_ahead: int  # Rank 0 opens this many chunks beyond the one that it is copying.
    filler: int  # Reading this array flushes a core's private cache.
    filler_bytes: int
    stream: int
    copy: int  # cuMemcpyAsync
    record: int  # cuEventRecord
    wait: int  # cuEventSynchronize


class CopyJob(NamedTuple):
    """One copy. Its counters and the three arrays of its `Segments` are given by address."""

    is_upload: int
    is_nontemporal: int
    gpu_address: int
    n_bytes: int
    piece_bytes: int
    first_slot: int
    counters: int
    n_segments: int
    addresses: int
    sizes: int
    offsets: int


def new_counters(n_chunks: int) -> HostArray:
    return np.zeros(_COPIED // 8 + n_chunks, np.int64)


@compiled
def copy_chunks(rank: int, ring: RingLayout, job: CopyJob) -> int:
    """Do one thread's part of a copy. Rank 0 returns the driver's first error, or 0."""
    n_chunks = (job.n_bytes + ring.buffer_bytes - 1) // ring.buffer_bytes
    # A download enqueues each chunk a whole ring before the threads get to it.
    lead = 0 if job.is_upload else ring.n_buffers
    status, n_open, counters = 0, 0, job.counters
    if rank == 0:
        for chunk in range(min(lead, n_chunks)):
            status = status or _enqueue_dma(ring, job, chunk)

    start = atomic_add(counters + _NEXT_PIECE, job.piece_bytes)
    for chunk in range(n_chunks):
        while rank == 0 and n_open < min(chunk + ring.chunks_ahead + 1, n_chunks):
            status = status or call_c(ring.wait, (_event(ring, job, n_open),))
            n_open = atomic_add(counters + _N_OPEN, 1) + 1

        chunk_start, chunk_stop = _chunk_bounds(ring, job, chunk)
        buffer, copied = _buffer(ring, job, chunk), counters + _COPIED + 8 * chunk
        while start < chunk_stop:
            spin_until(counters + _N_OPEN, chunk + 1)
            stop = min(start + job.piece_bytes, chunk_stop)
            _copy_piece(job, start, stop, buffer + start - chunk_start)
            atomic_add(copied, stop - start)
            start = atomic_add(counters + _NEXT_PIECE, job.piece_bytes)

        if rank == 0 and chunk + lead < n_chunks:
            spin_until(copied, chunk_stop - chunk_start)
            status = status or _enqueue_dma(ring, job, chunk + lead)

    if job.is_upload and not job.is_nontemporal:
        _flush_private_cache(ring)
    return status


@compiled_helper
def _flush_private_cache(ring: RingLayout) -> None:
    """Evict this core's last writes from its private cache, which DMA reads slowly."""
    for offset in range(0, ring.filler_bytes, _LINE_BYTES):
        atomic_load(ring.filler + offset)  # A plain load would be compiled away.


@compiled_helper
def _slot(ring: RingLayout, job: CopyJob, chunk: int) -> int:
    return (job.first_slot + chunk) % ring.n_buffers


@compiled_helper
def _buffer(ring: RingLayout, job: CopyJob, chunk: int) -> int:
    return ring.buffers + _slot(ring, job, chunk) * ring.buffer_bytes


@compiled_helper
def _event(ring: RingLayout, job: CopyJob, chunk: int) -> int:
    return pointer(ring.events, 0)[_slot(ring, job, chunk)]


@compiled_helper
def _chunk_bounds(ring: RingLayout, job: CopyJob, chunk: int) -> tuple[int, int]:
    return chunk * ring.buffer_bytes, min((chunk + 1) * ring.buffer_bytes, job.n_bytes)


@compiled_helper
def _enqueue_dma(ring: RingLayout, job: CopyJob, chunk: int) -> int:
    """Enqueue a chunk's DMA transfer, and the event that says its buffer is ready again."""
    start, stop = _chunk_bounds(ring, job, chunk)
    pinned, on_gpu = _buffer(ring, job, chunk), job.gpu_address + start
    destination, source = (on_gpu, pinned) if job.is_upload else (pinned, on_gpu)
    status = call_c(ring.copy, (destination, source, stop - start, ring.stream))
    return status or call_c(ring.record, (_event(ring, job, chunk), ring.stream))


@compiled
def _copy_piece(job: CopyJob, start: int, stop: int, pinned: int) -> None:
    """Copy bytes `start` to `stop` of the packed layout, between the host and a buffer."""
    addresses, sizes = pointer(job.addresses, 0), pointer(job.sizes, 0)
    offsets = carray(pointer(job.offsets, 0), job.n_segments)
    for index in range(np.searchsorted(offsets, start, side="right") - 1, len(offsets)):
        if offsets[index] >= stop:
            break
        low, high = max(start, offsets[index]), min(stop, offsets[index] + sizes[index])
        if high > low:
            on_host, staged = addresses[index] + low - offsets[index], pinned + low - start
            if not job.is_upload:
                memcpy(on_host, staged, high - low)
            elif job.is_nontemporal:
                _copy_nontemporal(staged, on_host, high - low)
            else:
                memcpy(staged, on_host, high - low)
    store_fence()


@compiled
def _copy_nontemporal(destination: int, source: int, n_bytes: int) -> None:
    into = carray(pointer(destination, np.uint8(0)), n_bytes)
    out_of = carray(pointer(source, np.uint8(0)), n_bytes)
    first = min(-destination % _LINE_BYTES, n_bytes)
    last = n_bytes - (n_bytes - first) % _LINE_BYTES
    memcpy(destination, source, first)
    for start in range(first, last, _LINE_BYTES):
        store_nontemporal(into, start, load(out_of, start, _LINE_BYTES))
    memcpy(destination + last, source + last, n_bytes - last)
