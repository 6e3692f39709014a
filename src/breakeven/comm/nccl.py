"""Sums between the GPUs of several processes, through NCCL."""

from concurrent.futures import CancelledError, Future, wait
from threading import Thread

import numpy as np

from breakeven.comm.abortable import AbortableGroup
from breakeven.comm.communicator import Communicator
from breakeven.comm.messages import WorkerLostError
from breakeven.comm.reducer import Reducer
from breakeven.cuda import nccl
from breakeven.cuda.errors import CudaError
from breakeven.data.memory import GpuMemory
from breakeven.utils.arrays import GpuArray
from breakeven.utils.threads import POLL_SECONDS, raise_if_cancelled

# Starting NCCL takes about as long as messages of this many bytes, with their latency as bytes too.
START_UP_BYTES, BYTES_PER_MESSAGE = 256 << 20, 1 << 19
_MAX_START_SECONDS = 30
MAX_PADDED_BYTES = 1 << 20


class NcclReducer(Reducer):
    """Sends messages until they have cost as much as starting NCCL, and for good if it fails to."""

    def __init__(self, comm: Communicator, memory: GpuMemory) -> None:
        super().__init__(comm, memory)
        self._nccl, self._is_aborted, self._uses_nccl = AbortableGroup(), False, False
        self._bytes_before_start: float = START_UP_BYTES

    def allreduce(self, array: GpuArray) -> None:
        if not self._sums_with_nccl(array):
            super().allreduce(array)

    def reduce(self, array: GpuArray) -> None:
        if not self._sums_with_nccl(array):
            super().reduce(array)

    def abort(self) -> None:
        self._is_aborted = True
        Thread(target=self._nccl.abort, name="breakeven-nccl", daemon=True).start()

    def close(self) -> None:
        self._nccl.abort()

    def _sums_with_nccl(self, array: GpuArray) -> bool:
        self._bytes_before_start -= array.nbytes + BYTES_PER_MESSAGE
        if self._bytes_before_start < 0:
            self._bytes_before_start, self._uses_nccl = np.inf, self._start()
            self.max_padded_bytes = self._uses_nccl * MAX_PADDED_BYTES
        if not self._uses_nccl:
            return False
        stream = self._memory.gpu.cuda.current_stream()
        try:
            if self._is_aborted or not self._nccl.allreduce(array, stream):
                raise CancelledError
        except CudaError as error:
            raise WorkerLostError(str(error)) from error
        self.bytes_sent += array.nbytes
        return True

    def _start(self) -> bool:
        """Form the group, and say whether that worked on every worker."""
        comm = self._comm
        if not all(comm.allgather(nccl.is_installed())):
            return False
        if not (group_id := comm.broadcast(None if comm.rank else _new_group_id())):
            return False
        # Nothing can interrupt the wait for a lost member, so another thread does it.
        joined = Future[bool]()
        Thread(
            target=self._join, args=(group_id, joined), name="breakeven-nccl", daemon=True
        ).start()
        for _ in range(int(_MAX_START_SECONDS / POLL_SECONDS)):
            raise_if_cancelled()
            if wait([joined], POLL_SECONDS).done:
                break
        if not (works := all(comm.allgather(joined.done() and joined.result()))):
            self._nccl.abort()
        return works

    def _join(self, group_id: bytes, joined: Future[bool]) -> None:
        """Members connect at their first sum, so only that shows whether the network allows it."""
        cuda, size = self._memory.gpu.cuda, self._comm.size
        try:
            with cuda.activate(), cuda.on_stream(cuda.new_stream()):
                self._nccl.group = group = nccl.NcclGroup(group_id, size, self._comm.rank)
                group.allreduce(count := cuda.copy_in(np.ones(1, np.int64)), cuda.current_stream())
                n_members = count.get().item()
        except CudaError:
            n_members = 0
        joined.set_result(n_members == size)


def _new_group_id() -> bytes | None:
    try:
        return nccl.new_group_id()
    except CudaError:  # It has found no network interface.
        return None
