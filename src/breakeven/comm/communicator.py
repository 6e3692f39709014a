"""MPI's collective operations, built on a transport's `send` and `recv`."""

from typing import Any, Generic, NamedTuple, Self, TypeVar, cast

from breakeven.comm.reducer import Reducer
from breakeven.data.memory import GpuMemory, Memory
from breakeven.utils.arrays import HostArray

T = TypeVar("T")


class ReadOnly(NamedTuple, Generic[T]):
    """A message that no receiver changes, so that threads can share it without a copy."""

    value: T

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Communicator:
    """The processes of one fit. All must make the same collective calls, in the same order.

    A transport subclasses this, and sets `rank` and `size`. The base class is a single process,
    whose collectives return their input uncopied, so one piece of code serves both cases.
    """

    rank, size = 0, 1
    reducer_type: type[Reducer] = Reducer
    reducer: Reducer | None = None  # Whoever runs the program closes it.

    def send(self, rank: int, message: Any) -> None:
        """Send without waiting. The message must not be changed afterwards."""
        raise NotImplementedError

    def recv(self, rank: int) -> Any:
        """Wait for the next message from that rank."""
        raise NotImplementedError

    def alltoall(self, messages: list[T]) -> list[T]:
        """Send `messages[r]` to each rank r, and return what each rank sent to this one."""
        for distance in range(1, self.size):
            rank = (self.rank + distance) % self.size
            self.send(rank, messages[rank])
        return [
            messages[rank] if rank == self.rank else self.recv(rank) for rank in range(self.size)
        ]

    def allgather(self, message: T) -> list[T]:
        """Return every rank's message, in the order of the ranks."""
        return self.alltoall([message] * self.size)

    def broadcast(self, message: Any = None) -> Any:
        """Return rank 0's message on every rank. It travels down a binomial tree."""
        if self.rank:
            message = self.recv(self.parent)
        for child in reversed(self.children):
            self.send(child, message)
        return message

    def reduce(self, term: T) -> T:
        """Sum the terms up the binomial tree. Only rank 0 gets the whole sum."""
        for child in self.children:
            term = term + self.recv(child)
        if self.rank:
            self.send(self.parent, term)
        return term

    def allreduce(self, term: HostArray) -> HostArray:
        """Sum the terms on every rank, by recursive doubling.

        That needs a power of two of ranks. Each rank beyond it hands its term to a partner below
        it, and gets the sum back at the end.
        """
        rank, power_of_two = self.rank, 1 << self.size.bit_length() - 1
        if rank >= power_of_two:
            self.send(rank - power_of_two, term)
            return self.recv(rank - power_of_two)
        if has_partner := rank + power_of_two < self.size:
            term = term + self.recv(rank + power_of_two)
        for bit in range(power_of_two.bit_length() - 1):
            self.send(rank ^ 1 << bit, term)
            term = term + self.recv(rank ^ 1 << bit)
        if has_partner:
            self.send(rank + power_of_two, term)
        return term

    def open_reducer(self, memory: Memory) -> Reducer | None:
        """Prepare to sum GPU arrays, or return None unless every rank's memory is a GPU's."""
        if (
            self.size > 1
            and not self.reducer
            and all(self.allgather(isinstance(memory, GpuMemory)))
        ):
            self.reducer = self.reducer_type(self, cast(GpuMemory, memory))
        return self.reducer

    def slice_of(self, total: int, rank: int) -> slice:
        """That rank's part of `range(total)`, divided evenly."""
        return slice(total * rank // self.size, total * (rank + 1) // self.size)

    @property
    def is_one_process(self) -> bool:
        return self.size == 1

    @property
    def parent(self) -> int:
        """In the binomial tree, a rank's parent is the rank without its lowest set bit."""
        return self.rank & self.rank - 1

    @property
    def children(self) -> list[int]:
        lowest_bit = self.rank & -self.rank or self.size
        distances = (1 << bit for bit in range(self.size.bit_length()))
        return [self.rank + d for d in distances if d < lowest_bit and self.rank + d < self.size]


SINGLE_PROCESS = Communicator()
