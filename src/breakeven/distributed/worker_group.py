"""The client's handle on the workers of one fit, whatever carries their messages."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Any

from breakeven.comm.worker import Outcome, WorkerProgram
from breakeven.utils.warnings import warn


class WorkerGroup(ABC):
    """Workers that each run one program, and exchange messages. The owner must call `close`.

    A method that waits raises any program's error, or `WorkerLostError`.
    """

    def __init__(self, size: int) -> None:
        self._size, self._messages = size, deque[tuple[int, Any]]()
        self._warned_of: set[str] = set()
        self.results: dict[int, Any] = {}
        self.bytes_exchanged = 0

    @abstractmethod
    def start(self, programs: list[WorkerProgram], needed: list[Any]) -> None:
        """Start a program on each worker, once the `needed` futures are ready."""

    @abstractmethod
    def send(self, rank: int, message: Any) -> None:
        """Send a message to one worker, without waiting."""

    @abstractmethod
    def close(self) -> None:
        """Stop the programs that are still running."""

    @abstractmethod
    def _receive(self) -> None:
        """Wait for messages, and pass them to `_handle`."""

    def broadcast(self, message: Any) -> None:
        for rank in range(self._size):
            self.send(rank, message)

    def messages(self) -> Iterator[tuple[int, Any]]:
        """Yield each message with its sender's rank, until all programs have ended."""
        while self._messages or len(self.results) < self._size:
            if self._messages:
                yield self._messages.popleft()
            else:
                self._receive()

    def gather(self) -> list[Any]:
        """Wait for one message from each worker, and return them in the order of the ranks."""
        incoming = self.messages()
        by_rank = dict(next(incoming) for _ in range(self._size))
        return [by_rank[rank] for rank in sorted(by_rank)]

    def request(self, message: Any) -> list[Any]:
        """Broadcast a message, and gather the answers."""
        self.broadcast(message)
        return self.gather()

    def _handle(self, rank: int, message: Any) -> None:
        if not isinstance(message, Outcome):
            self._messages.append((rank, message))
            return
        self.bytes_exchanged += message.bytes_sent
        for warning in message.warnings:
            if repr(warning) not in self._warned_of:
                self._warned_of.add(repr(warning))
                warn(warning)
        if message.error:
            raise message.error
        self.results[rank] = message.result
