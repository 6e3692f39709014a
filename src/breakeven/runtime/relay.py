"""The compiled loop in which a team moves bytes through a ring of pinned buffers.

A copy is cut into laps, one buffer each, and a lap into pieces. Members draw pieces by ticket, so
a thread that wakes late or loses its core holds up one piece, not the team. Rank 0 also drives
the bus: it opens each lap once the bus is done with its buffer, and hands the buffer back once
the lap's pieces are all copied.

Plain `memcpy` does the copying: non-temporal stores were a sixth slower on a server Xeon.
"""

from typing import NamedTuple

import numpy as np

from breakeven.runtime.arrays import HostArray
from breakeven.runtime.intrinsics import atomic_add, call_c, copy_bytes
from breakeven.runtime.jit import compiled
from breakeven.runtime.team import Member, wait_for

# Byte offsets of the shared counters, a cache line apart. Copied bytes are counted by lap.
_TICKETS, _OPEN_LAPS, _COPIED = 0, 64, 128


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
    """The ring and the driver's functions, as compiled code sees them."""

    buffers: int
    buffer_bytes: int
    piece_bytes: int
    laps_ahead: int
    events: HostArray
    stream: int
    copy: int
    record: int
    wait: int


class Transfer(NamedTuple):
    is_upload: bool
    host: Segments
    gpu_address: int
    n_bytes: int
    first_slot: int


def new_counters(n_laps: int) -> HostArray:
    return np.zeros(_COPIED // 8 + n_laps, np.int64)


@compiled
def relay(member: Member, channel: Channel, transfer: Transfer, counters: int) -> int:
    """Rank 0 returns the driver's first error, or 0."""
    n_laps = (transfer.n_bytes + channel.buffer_bytes - 1) // channel.buffer_bytes
    # A download asks for each lap a whole ring before the team gets to it.
    lead = 0 if transfer.is_upload else len(channel.events)
    status, open_laps = 0, 0
    if member.rank == 0:
        for lap in range(min(lead, n_laps)):
            status = status or _send(channel, transfer, lap)

    start = atomic_add(counters + _TICKETS, channel.piece_bytes)
    for lap in range(n_laps):
        while member.rank == 0 and open_laps < min(lap + channel.laps_ahead + 1, n_laps):
            event = channel.events[_slot(channel, transfer, open_laps)]
            status = status or call_c(channel.wait, (event,))
            open_laps = atomic_add(counters + _OPEN_LAPS, 1) + 1

        lap_start, lap_stop = _lap_bounds(channel, transfer, lap)
        buffer, copied = _buffer(channel, transfer, lap), counters + _COPIED + 8 * lap
        while start < lap_stop:
            if not wait_for(member, counters + _OPEN_LAPS, lap + 1):
                return status
            stop = min(start + channel.piece_bytes, lap_stop)
            _copy_piece(transfer, start, stop, buffer + start - lap_start)
            atomic_add(copied, stop - start)
            start = atomic_add(counters + _TICKETS, channel.piece_bytes)

        if member.rank == 0 and lap + lead < n_laps:
            if not wait_for(member, copied, lap_stop - lap_start):
                return status
            status = status or _send(channel, transfer, lap + lead)
    return status


@compiled
def _slot(channel: Channel, transfer: Transfer, lap: int) -> int:
    return (transfer.first_slot + lap) % len(channel.events)


@compiled
def _buffer(channel: Channel, transfer: Transfer, lap: int) -> int:
    return channel.buffers + _slot(channel, transfer, lap) * channel.buffer_bytes


@compiled
def _lap_bounds(channel: Channel, transfer: Transfer, lap: int) -> tuple[int, int]:
    return lap * channel.buffer_bytes, min((lap + 1) * channel.buffer_bytes, transfer.n_bytes)


@compiled
def _send(channel: Channel, transfer: Transfer, lap: int) -> int:
    """Queue a lap's trip over the bus, and the event that says its buffer is ready again."""
    start, stop = _lap_bounds(channel, transfer, lap)
    pinned, on_gpu = _buffer(channel, transfer, lap), transfer.gpu_address + start
    destination, source = (on_gpu, pinned) if transfer.is_upload else (pinned, on_gpu)
    status = call_c(channel.copy, (destination, source, stop - start, channel.stream))
    event = channel.events[_slot(channel, transfer, lap)]
    return status or call_c(channel.record, (event, channel.stream))


@compiled
def _copy_piece(transfer: Transfer, start: int, stop: int, pinned: int) -> None:
    """Copy bytes `start` to `stop` of the packed layout, between the host and a buffer."""
    addresses, sizes, offsets = transfer.host
    for index in range(np.searchsorted(offsets, start, side="right") - 1, len(offsets)):
        if offsets[index] >= stop:
            break
        low, high = max(start, offsets[index]), min(stop, offsets[index] + sizes[index])
        if high > low:
            on_host, staged = addresses[index] + low - offsets[index], pinned + low - start
            destination, source = (staged, on_host) if transfer.is_upload else (on_host, staged)
            copy_bytes(destination, source, high - low)
