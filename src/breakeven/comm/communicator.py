"""What the workers of one fit do together. All must make the same calls, in the same order."""

from typing import Any, TypeVar

from breakeven.utils.arrays import HostArray

T = TypeVar("T")


class Communicator:
    """As it stands, a process on its own, for which no call copies or sends anything."""

    rank, size = 0, 1

    def send(self, rank: int, message: Any) -> None:
        """It does not wait, and so the message must not change afterwards."""
        raise NotImplementedError

    def recv(self, rank: int) -> Any:
        raise NotImplementedError

    def alltoall(self, messages: list[T]) -> list[T]:
        """Give each worker its message, and return those that each had for this one."""
        for distance in range(1, self.size):
            rank = (self.rank + distance) % self.size
            self.send(rank, messages[rank])
        return [
            messages[rank] if rank == self.rank else self.recv(rank) for rank in range(self.size)
        ]

    def allgather(self, message: T) -> list[T]:
        return self.alltoall([message] * self.size)

    def slice_of(self, total: int, rank: int) -> slice:
        return slice(total * rank // self.size, total * (rank + 1) // self.size)

    def broadcast(self, message: Any = None) -> Any:
        """The first worker's message, down a binomial tree."""
        if self.rank:
            message = self.recv(self._parent)
        for child in reversed(self._children):
            self.send(child, message)
        return message

    def reduce(self, term: T) -> T:
        """Up that tree, so that no worker receives more than log2(size) terms."""
        for child in self._children:
            term = term + self.recv(child)
        if self.rank:
            self.send(self._parent, term)
        return term

    def allreduce(self, term: HostArray) -> HostArray:
        """For all, in log2(size) exchanges. Those beyond a power of two work through a partner."""
        rank, even = self.rank, 1 << self.size.bit_length() - 1
        if rank >= even:
            self.send(rank - even, term)
            return self.recv(rank - even)
        if has_partner := rank + even < self.size:
            term = term + self.recv(rank + even)
        for bit in range(even.bit_length() - 1):
            self.send(rank ^ 1 << bit, term)
            term = term + self.recv(rank ^ 1 << bit)
        if has_partner:
            self.send(rank + even, term)
        return term

    @property
    def _parent(self) -> int:
        return self.rank & self.rank - 1

    @property
    def _children(self) -> list[int]:
        lowest_bit = self.rank & -self.rank or self.size
        distances = (1 << bit for bit in range(self.size.bit_length()))
        return [self.rank + d for d in distances if d < lowest_bit and self.rank + d < self.size]


SINGLE_PROCESS = Communicator()
