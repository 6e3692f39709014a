"""Sums between the GPUs of one process, by copies from one to another.

The sum goes up the binomial tree and down again. A parent makes both copies on its own stream, so a
child only has to say when its array is ready, and to wait for the parent's event. The threads
exchange those events as messages, and never wait for a GPU.
"""

from typing import NamedTuple

import numpy as np

from breakeven.comm.communicator import Communicator, ReadOnly
from breakeven.comm.reducer import Reducer
from breakeven.cuda.driver import Event
from breakeven.data.memory import GpuMemory
from breakeven.utils.arrays import GpuArray, address_of


class _Handover(NamedTuple):
    """Lets another thread's stream use an array after the event."""

    event: Event
    address: int
    array: GpuArray  # This keeps the memory alive, even if its thread fails.


class PeerCopyReducer(Reducer):
    """A `Reducer` for threads."""

    def __init__(self, comm: Communicator, memory: GpuMemory) -> None:
        super().__init__(comm, memory)
        self._gpu, self._event = memory.gpu, memory.gpu.driver.new_event()
        self._received = memory.xp.empty(0, np.uint8)
        self._from_children: list[_Handover] = []
        for index in comm.allgather(self._gpu.cuda.index):
            self._gpu.cuda.enable_peer_access(index)

    def allreduce(self, array: GpuArray) -> None:
        self._sum(array.reshape(-1), reaches_all=True)

    def reduce(self, array: GpuArray) -> None:
        self._sum(array.reshape(-1), reaches_all=False)

    def close(self) -> None:
        self._gpu.cuda.synchronize()
        self._from_children.clear()

    def _sum(self, array: GpuArray, reaches_all: bool) -> None:
        comm, n_bytes, address = self._comm, array.nbytes, address_of(array)
        if comm.children and len(self._received) < n_bytes:
            self._received = self._memory.xp.empty(n_bytes, np.uint8)
        self._from_children = []
        for child in comm.children:
            self._from_children.append(term := self._take_over(child))
            self._gpu.copy(term.address, address_of(self._received), n_bytes)
            self._memory.xp.add(array, self._received[:n_bytes].view(array.dtype), out=array)
        if comm.rank:
            self._hand_over(comm.parent, array)
            self._take_over(comm.parent)
        for child, term in zip(comm.children[::-1], self._from_children[::-1], strict=True):
            if reaches_all:
                self._gpu.copy(address, term.address, n_bytes)
            self._hand_over(child, array)
        self.bytes_sent += n_bytes * (bool(comm.rank) + reaches_all * len(comm.children))

    def _hand_over(self, rank: int, array: GpuArray) -> None:
        self._event.record(self._gpu.cuda.current_stream())
        self._comm.send(rank, ReadOnly(_Handover(self._event, address_of(array), array)))

    def _take_over(self, rank: int) -> _Handover:
        handover: _Handover = self._comm.recv(rank).value
        handover.event.make_stream_wait(self._gpu.cuda.current_stream())
        return handover
