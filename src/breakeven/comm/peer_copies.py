"""Sums between the GPUs of one process, by copies from one to another.

Rank 0 makes the copies and the sum on its own stream, and events order the other streams around
that. Its thread issues the work of all ranks, since threads that each issued their own would spend
more time passing the GIL than the GPUs spend on a step. No sum waits for a GPU.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from breakeven.comm.communicator import Communicator, ReadOnly
from breakeven.comm.reducer import Reducer
from breakeven.cuda.driver import Event
from breakeven.data.memory import GpuMemory
from breakeven.utils.arrays import GpuArray, address_of


class _Peer(NamedTuple):
    """What rank 0 needs of another rank. It keeps that one's memory alive, even if it fails."""

    arrays: Sequence[GpuArray]
    addresses: list[int]
    stream: int
    is_ready: Event
    resume: Callable[[Event], None]  # This issues the rank's next work, to follow the event.


class PeerCopyReducer(Reducer):
    """A `Reducer` for threads."""

    max_padded_bytes = 8 << 20

    def __init__(self, comm: Communicator, memory: GpuMemory) -> None:
        super().__init__(comm, memory)
        self._gpu, self._event = memory.gpu, memory.gpu.driver.new_event()
        self._received = memory.xp.empty(0, np.uint8)
        self._peers: list[_Peer] = []
        self._indices = comm.allgather(self._gpu.cuda.index)
        for index in self._indices:
            self._gpu.cuda.enable_peer_access(index)

    def allreduce(self, array: GpuArray) -> None:
        self._sum([array], lambda: None, reaches_all=True)

    def allreduce_each(self, arrays: Sequence[GpuArray], then: Callable[[], None]) -> None:
        self._sum(arrays, then, reaches_all=True)

    def reduce(self, array: GpuArray) -> None:
        self._sum([array], lambda: None, reaches_all=False)

    def allgather(self, array: GpuArray) -> Iterator[GpuArray]:
        self._gpu.cuda.synchronize()
        shared = self._comm.allgather(ReadOnly((array, address_of(array))))
        for rank, ((other, address),) in enumerate(shared):
            if rank == self._comm.rank:
                yield array
                continue
            copy = self._memory.xp.empty(other.shape, other.dtype)
            self._gpu.copy(address, address_of(copy), copy.nbytes)
            self._gpu.cuda.synchronize()  # Its owner may free the original once no one holds it.
            yield copy
        self.bytes_sent += array.nbytes * (self._comm.size - 1)

    def close(self) -> None:
        self._gpu.cuda.synchronize()
        self._peers.clear()

    def _sum(self, arrays: Sequence[GpuArray], then: Callable[[], None], reaches_all: bool) -> None:
        comm, n_bytes = self._comm, sum(array.nbytes for array in arrays)
        if comm.rank:
            self._hand_over(arrays, then)
            self.bytes_sent += n_bytes
            return
        self._peers = [comm.recv(rank).value for rank in range(1, comm.size)]
        for index, array in enumerate(arrays):
            self._add_peers(array.reshape(-1), index, reaches_all)
            self._resume_peers()
            then()
        for rank in range(1, comm.size):
            comm.send(rank, None)
        self.bytes_sent += n_bytes * reaches_all * len(self._peers)

    def _hand_over(self, arrays: Sequence[GpuArray], then: Callable[[], None]) -> None:
        """Let rank 0 issue this rank's work, and wait until it has."""
        cuda = self._gpu.cuda
        stream = cuda.current_stream()

        def resume(is_summed: Event) -> None:
            is_summed.make_stream_wait(stream)
            then()
            self._event.record(stream)

        self._event.record(stream)
        peer = _Peer(arrays, list(map(address_of, arrays)), stream, self._event, cuda.bind(resume))
        self._comm.send(0, ReadOnly(peer))
        if failure := self._comm.recv(0):
            raise failure.value

    def _add_peers(self, array: GpuArray, index: int, reaches_all: bool) -> None:
        xp, stream, n_bytes = self._memory.xp, self._gpu.cuda.current_stream(), array.nbytes
        if len(self._received) < n_bytes:
            self._received = xp.empty(n_bytes, np.uint8)
        term = self._received[:n_bytes].view(array.dtype)
        for peer in self._peers:
            peer.is_ready.make_stream_wait(stream)
            self._gpu.copy(peer.addresses[index], address_of(term), n_bytes)
            xp.add(array, term, out=array)
        for peer in self._peers if reaches_all else ():
            self._gpu.copy(address_of(array), peer.addresses[index], n_bytes)
        self._event.record(stream)

    def _resume_peers(self) -> None:
        for rank, peer in enumerate(self._peers, 1):
            try:
                peer.resume(self._event)
            except RuntimeError as error:
                # That rank raises it, so that the error names its GPU, and this one is cancelled.
                self._comm.send(rank, ReadOnly(error))
                self._comm.recv(rank)
