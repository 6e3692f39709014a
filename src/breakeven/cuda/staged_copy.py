"""The compiled loop in which a crew moves bytes through a ring of pinned buffers.

A copy is cut into laps, one buffer each, and a lap into pieces. Threads draw pieces by ticket, so
the others take over the share of one that is late or slow. Rank 0 also drives the bus: it opens
each lap once the bus is done with its buffer, and hands the buffer back once the lap's pieces are
all copied.
"""

from typing import NamedTuple

import numpy as np
from numba import carray

from breakeven.cpu.intrinsics import atomic_add, atomic_load, call_c, copy_bytes, pointer
from breakeven.cpu.jit import compiled, compiled_helper
from breakeven.cpu.simd import load, store_fence, store_nontemporal
from breakeven.cpu.team import wait_until
from breakeven.utils.arrays import HostArray

# Byte offsets of the shared counters, a cache line apart. Copied bytes are counted by lap.
_TICKETS, _OPEN_LAPS, _COPIED = 0, 64, 128
_LINE_BYTES = 64


class Segments(NamedTuple):
    """Scattered stretches of host memory, and where each lies in one stretch on the GPU."""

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


class Channel(NamedTuple):
    """The ring, the filler and the driver's functions. Arrays and functions go by address."""

    buffers: int
    events: int
    n_buffers: int
    buffer_bytes: int
    laps_ahead: int
    filler: int
    filler_bytes: int
    stream: int
    copy: int
    record: int
    wait: int


class Transfer(NamedTuple):
    """One copy. `counters` and the three columns of its `Segments` are given by address."""

    is_upload: int
    skips_cache: int
    gpu_address: int
    n_bytes: int
    piece_bytes: int
    first_slot: int
    counters: int
    n_segments: int
    addresses: int
    sizes: int
    offsets: int


def new_counters(n_laps: int) -> HostArray:
    return np.zeros(_COPIED // 8 + n_laps, np.int64)


@compiled
def relay(rank: int, channel: Channel, transfer: Transfer) -> int:
    """Rank 0 returns the driver's first error, or 0."""
    n_laps = (transfer.n_bytes + channel.buffer_bytes - 1) // channel.buffer_bytes
    # A download asks for each lap a whole ring before the crew gets to it.
    lead = 0 if transfer.is_upload else channel.n_buffers
    status, open_laps, counters = 0, 0, transfer.counters
    if rank == 0:
        for lap in range(min(lead, n_laps)):
            status = status or _send(channel, transfer, lap)

    start = atomic_add(counters + _TICKETS, transfer.piece_bytes)
    for lap in range(n_laps):
        while rank == 0 and open_laps < min(lap + channel.laps_ahead + 1, n_laps):
            status = status or call_c(channel.wait, (_event(channel, transfer, open_laps),))
            open_laps = atomic_add(counters + _OPEN_LAPS, 1) + 1

        lap_start, lap_stop = _lap_bounds(channel, transfer, lap)
        buffer, copied = _buffer(channel, transfer, lap), counters + _COPIED + 8 * lap
        while start < lap_stop:
            wait_until(counters + _OPEN_LAPS, lap + 1)
            stop = min(start + transfer.piece_bytes, lap_stop)
            _copy_piece(transfer, start, stop, buffer + start - lap_start)
            atomic_add(copied, stop - start)
            start = atomic_add(counters + _TICKETS, transfer.piece_bytes)

        if rank == 0 and lap + lead < n_laps:
            wait_until(copied, lap_stop - lap_start)
            status = status or _send(channel, transfer, lap + lead)

    if transfer.is_upload and not transfer.skips_cache:
        _empty_own_cache(channel)
    return status


@compiled_helper
def _empty_own_cache(channel: Channel) -> None:
    """Push this core's last pieces out to the shared cache, as later pieces did to the others."""
    for offset in range(0, channel.filler_bytes, _LINE_BYTES):
        atomic_load(channel.filler + offset)  # A plain load would be compiled away.


@compiled_helper
def _slot(channel: Channel, transfer: Transfer, lap: int) -> int:
    return (transfer.first_slot + lap) % channel.n_buffers


@compiled_helper
def _buffer(channel: Channel, transfer: Transfer, lap: int) -> int:
    return channel.buffers + _slot(channel, transfer, lap) * channel.buffer_bytes


@compiled_helper
def _event(channel: Channel, transfer: Transfer, lap: int) -> int:
    return pointer(channel.events, 0)[_slot(channel, transfer, lap)]


@compiled_helper
def _lap_bounds(channel: Channel, transfer: Transfer, lap: int) -> tuple[int, int]:
    return lap * channel.buffer_bytes, min((lap + 1) * channel.buffer_bytes, transfer.n_bytes)


@compiled_helper
def _send(channel: Channel, transfer: Transfer, lap: int) -> int:
    """Queue a lap's trip over the bus, and the event that says its buffer is ready again."""
    start, stop = _lap_bounds(channel, transfer, lap)
    pinned, on_gpu = _buffer(channel, transfer, lap), transfer.gpu_address + start
    destination, source = (on_gpu, pinned) if transfer.is_upload else (pinned, on_gpu)
    status = call_c(channel.copy, (destination, source, stop - start, channel.stream))
    return status or call_c(channel.record, (_event(channel, transfer, lap), channel.stream))


@compiled
def _copy_piece(transfer: Transfer, start: int, stop: int, pinned: int) -> None:
    """Copy bytes `start` to `stop` of the packed layout, between the host and a buffer."""
    addresses, sizes = pointer(transfer.addresses, 0), pointer(transfer.sizes, 0)
    offsets = carray(pointer(transfer.offsets, 0), transfer.n_segments)
    for index in range(np.searchsorted(offsets, start, side="right") - 1, len(offsets)):
        if offsets[index] >= stop:
            break
        low, high = max(start, offsets[index]), min(stop, offsets[index] + sizes[index])
        if high > low:
            on_host, staged = addresses[index] + low - offsets[index], pinned + low - start
            if not transfer.is_upload:
                copy_bytes(on_host, staged, high - low)
            elif transfer.skips_cache:
                _copy_past_cache(staged, on_host, high - low)
            else:
                copy_bytes(staged, on_host, high - low)
    store_fence()


@compiled
def _copy_past_cache(destination: int, source: int, n_bytes: int) -> None:
    into = carray(pointer(destination, np.uint8(0)), n_bytes)
    out_of = carray(pointer(source, np.uint8(0)), n_bytes)
    first = min(-destination % _LINE_BYTES, n_bytes)
    last = n_bytes - (n_bytes - first) % _LINE_BYTES
    copy_bytes(destination, source, first)
    for start in range(first, last, _LINE_BYTES):
        store_nontemporal(into, start, load(out_of, start, _LINE_BYTES))
    copy_bytes(destination + last, source + last, n_bytes - last)
