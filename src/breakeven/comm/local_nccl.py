"""Sums between the GPUs of one process, through NCCL.

Peer copies all pass through the first GPU, so their cost grows with the number of GPUs. That of
NCCL's ring does not. As with the copies, rank 0's thread issues the work of all ranks, so no kernel
of NCCL's can be left waiting for one that a blocked thread has not launched.
"""

from contextlib import suppress

import numpy as np

from breakeven.comm.abortable import AbortableGroup
from breakeven.comm.communicator import Communicator, ReadOnly
from breakeven.comm.peer_copies import PeerCopyReducer
from breakeven.cuda import nccl
from breakeven.cuda.errors import CudaError
from breakeven.data.memory import GpuMemory
from breakeven.utils.arrays import GpuArray, address_of
from breakeven.utils.config import settings

# Starting NCCL takes about as long as copies of this many bytes for each GPU, over PCIe.
START_UP_BYTES_PER_GPU = 16 << 30


class _SharedGroup(AbortableGroup):
    """Any rank must be able to end the group, since only its own thread sees its GPU fail."""

    def __init__(self, n_ranks: int) -> None:
        super().__init__()
        self._n_open = n_ranks

    def leave(self) -> None:
        """The group ends with the last rank, since the others' kernels use its buffers."""
        with self._lock:
            self._n_open -= 1
            is_last = not self._n_open
        if is_last:
            self.abort()


class LocalNcclReducer(PeerCopyReducer):
    """Makes peer copies until they have cost as much as starting NCCL, and for good if it fails."""

    def __init__(self, comm: Communicator, memory: GpuMemory) -> None:
        super().__init__(comm, memory)
        self._shared: _SharedGroup = comm.broadcast(ReadOnly(_SharedGroup(comm.size))).value
        self._bytes_before_start: float = START_UP_BYTES_PER_GPU * comm.size
        if settings().gpu_memory_limit:  # NCCL's buffers would lie outside the limit.
            self._bytes_before_start = np.inf

    def close(self) -> None:
        try:
            super().close()
        except RuntimeError:
            self._shared.abort()
            raise
        finally:
            self._shared.leave()

    def _add_peers(self, array: GpuArray, index: int, reaches_all: bool) -> None:
        """NCCL gives every rank the sum, even if only the first needs it."""
        self._bytes_before_start -= array.nbytes * len(self._peers) * (1 + reaches_all)
        if self._bytes_before_start < 0:
            self._bytes_before_start = np.inf
            with suppress(CudaError):  # For one, it refuses a GPU that is listed twice.
                if nccl.is_installed():
                    self._shared.group = nccl.LocalNcclGroup(self._indices)
        stream = self._gpu.cuda.current_stream()
        addresses = [address_of(array), *(peer.addresses[index] for peer in self._peers)]
        if self._shared.allreduce(array, addresses, [stream, *(p.stream for p in self._peers)]):
            self._event.record(stream)
        else:
            super()._add_peers(array, index, reaches_all)
