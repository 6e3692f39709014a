"""Copies between ordinary host memory and a GPU, at the speed of the bus.

The bus is only fast from pinned memory, and pinning costs more than copying. So data goes through
a ring of pinned buffers that is kept: the whole team fills one while the others are in flight.
"""

import threading
from typing import NamedTuple

import numpy as np

from breakeven.runtime.arrays import HostArray, address_of, ceil_div
from breakeven.runtime.cuda import Card
from breakeven.runtime.intrinsics import call_c, copy_bytes
from breakeven.runtime.jit import compiled
from breakeven.runtime.streams import Driver, Event, check_status
from breakeven.runtime.team import Member, barrier, run_team, share, team_size

BUFFER_BYTES = 16 << 20
LEAST_SHARE_BYTES = 2 << 20
_N_BUFFERS = 3
_CACHE_LINE = 64


class Segments(NamedTuple):
    """Scattered stretches of host memory, and where each lies in one stretch on the GPU."""

    addresses: HostArray
    sizes: HostArray
    offsets: HostArray

    @classmethod
    def packed(cls, addresses: HostArray, sizes: HostArray, alignment: int = 1) -> "Segments":
        padded = (sizes + alignment - 1) // alignment * alignment
        return cls(addresses, sizes, np.cumsum(padded) - padded)

    @property
    def n_bytes(self) -> int:
        return int(self.offsets[-1] + self.sizes[-1])


class _Channel(NamedTuple):
    """The ring and the driver's functions, as compiled code sees them."""

    buffers: int
    buffer_bytes: int
    events: HostArray
    stream: int
    copy: int
    record: int
    wait: int


class Ring:
    """Copies run on a stream of their own, beside the kernels on the current stream."""

    def __init__(self, card: Card, driver: Driver) -> None:
        self._card, self._driver = card, driver
        self._buffers = card.pinned_bytes(_N_BUFFERS * BUFFER_BYTES)
        self._drained = [driver.new_event() for _ in range(_N_BUFFERS)]
        self._handover = driver.new_event()
        self._channel = _Channel(
            address_of(self._buffers),
            BUFFER_BYTES,
            np.array([event.handle for event in self._drained], np.int64),
            driver.new_stream(),
            *map(driver.address, ("cuMemcpyAsync", "cuEventRecord", "cuEventSynchronize")),
        )
        self._next_slot = 0
        self._lock = threading.Lock()

    def upload(self, segments: Segments, destination: int, after: Event | None = None) -> None:
        """Copy once `after` has passed; by default, once the current stream's work is done.

        On return the host memory is free again, and later work on the current stream sees the copy.
        """
        n_bytes, stream = segments.n_bytes, self._channel.stream
        with self._lock:
            self._start(after)
            if len(segments.sizes) == 1 and self._is_pinned(int(segments.addresses[0]), n_bytes):
                self._copy_directly(destination, int(segments.addresses[0]), n_bytes)
                return
            slot = self._next_slot
            self._drained[slot].wait()
            self._next_slot = (slot + ceil_div(n_bytes, BUFFER_BYTES)) % _N_BUFFERS
            size = team_size(n_bytes, LEAST_SHARE_BYTES)
            statuses = run_team(size, _upload, self._channel, slot, segments, n_bytes, destination)
            check_status(statuses[0], "a copy to the GPU")
            self._handover.record(stream)
            self._handover.hold_back(self._card.current_stream())

    def download(self, source: int, destination: int, n_bytes: int) -> None:
        """Copy once the current stream's work is done, and return when the data has arrived."""
        with self._lock:
            self._start(None)
            if self._is_pinned(destination, n_bytes):
                self._copy_directly(destination, source, n_bytes)
                return
            size = team_size(n_bytes, LEAST_SHARE_BYTES)
            statuses = run_team(size, _download, self._channel, source, destination, n_bytes)
            check_status(statuses[0], "a copy from the GPU")

    def _start(self, after: Event | None) -> None:
        if after is None:
            after = self._handover
            after.record(self._card.current_stream())
        after.hold_back(self._channel.stream)

    def _is_pinned(self, address: int, n_bytes: int) -> bool:
        return self._card.is_pinned(address) and self._card.is_pinned(address + n_bytes - 1)

    def _copy_directly(self, destination: int, source: int, n_bytes: int) -> None:
        self._driver.call("cuMemcpyAsync", destination, source, n_bytes, self._channel.stream)
        self._handover.record(self._channel.stream)
        self._handover.wait()


@compiled
def _upload(
    member: Member, channel: _Channel, slot: int, segments: Segments, n_bytes: int, destination: int
) -> int:
    status = 0
    for offset in range(0, n_bytes, channel.buffer_bytes):
        size = min(channel.buffer_bytes, n_bytes - offset)
        buffer = channel.buffers + slot * channel.buffer_bytes
        start, stop = share(member, size, _CACHE_LINE)
        _gather(segments, offset + start, offset + stop, buffer + start)
        next_slot = (slot + 1) % _N_BUFFERS
        if member.rank == 0 and offset + size < n_bytes:
            status = status or call_c(channel.wait, (channel.events[next_slot],))
        if not barrier(member):
            break
        if member.rank == 0:
            status = status or _send(channel, slot, destination + offset, buffer, size)
        slot = next_slot
    return status


@compiled
def _download(
    member: Member, channel: _Channel, source: int, destination: int, n_bytes: int
) -> int:
    status, requested = 0, 0
    n_laps = (n_bytes + channel.buffer_bytes - 1) // channel.buffer_bytes
    for lap in range(n_laps):
        if member.rank == 0:
            # The team may still be draining the last lap's buffer; all others can be in flight.
            while requested < min(n_laps, lap + _N_BUFFERS - 1):
                slot, offset = requested % _N_BUFFERS, requested * channel.buffer_bytes
                buffer = channel.buffers + slot * channel.buffer_bytes
                size = min(channel.buffer_bytes, n_bytes - offset)
                status = status or _send(channel, slot, buffer, source + offset, size)
                requested += 1
            status = status or call_c(channel.wait, (channel.events[lap % _N_BUFFERS],))
        if not barrier(member):
            break
        offset = lap * channel.buffer_bytes
        buffer = channel.buffers + lap % _N_BUFFERS * channel.buffer_bytes
        start, stop = share(member, min(channel.buffer_bytes, n_bytes - offset), _CACHE_LINE)
        copy_bytes(destination + offset + start, buffer + start, stop - start)
    return status


@compiled
def _send(channel: _Channel, slot: int, destination: int, source: int, n_bytes: int) -> int:
    status = call_c(channel.copy, (destination, source, n_bytes, channel.stream))
    return status or call_c(channel.record, (channel.events[slot], channel.stream))


@compiled
def _gather(segments: Segments, start: int, stop: int, destination: int) -> None:
    """Copy bytes `start` to `stop` of the packed layout."""
    first = np.searchsorted(segments.offsets, start, side="right") - 1
    for index in range(first, len(segments.offsets)):
        offset = segments.offsets[index]
        if offset >= stop:
            break
        low, high = max(start, offset), min(stop, offset + segments.sizes[index])
        if high > low:
            source = segments.addresses[index] + low - offset
            copy_bytes(destination + low - start, source, high - low)
