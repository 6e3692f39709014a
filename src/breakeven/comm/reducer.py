"""Sums of arrays that are on the GPUs of a fit's workers."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from breakeven.data.memory import GpuMemory
from breakeven.utils.arrays import GpuArray

if TYPE_CHECKING:
    from breakeven.comm.communicator import Communicator


class Reducer:
    """Sums contiguous arrays in place, in the order of the current stream's work.

    This class sends them through the host, as messages. Each transport has a faster subclass.
    """

    # Summing this many needless bytes costs about as much as making the host wait for the GPU.
    max_padded_bytes = 0

    def __init__(self, comm: "Communicator", memory: GpuMemory) -> None:
        self._comm, self._memory = comm, memory
        self.bytes_sent = 0  # This leaves out messages, which the communicator counts.

    def allreduce(self, array: GpuArray) -> None:
        self._memory.copy_into(self._comm.allreduce(self._memory.to_host(array)), array)

    def allreduce_each(self, arrays: Sequence[GpuArray], then: Callable[[], None]) -> None:
        """Sum the arrays in turn, and call `then` after each. It must only launch work.

        Another thread may make those calls, on this one's GPU and stream.
        """
        for array in arrays:
            self.allreduce(array)
            then()

    def reduce(self, array: GpuArray) -> None:
        """Only rank 0 is sure to get the sum."""
        total = self._comm.reduce(self._memory.to_host(array))
        if not self._comm.rank:
            self._memory.copy_into(total, array)

    def allgather(self, array: GpuArray) -> Iterator[GpuArray]:
        """Yield each rank's array on this GPU, in order. Their shapes may differ."""
        return map(self._memory.to_device, self._comm.allgather(self._memory.to_host(array)))

    def abort(self) -> None:
        """End any wait for other workers. Another thread calls this, and it must not block."""

    def close(self) -> None:
        """Release what the sums have needed."""
