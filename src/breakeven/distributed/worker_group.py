"""The client's handle on the workers of one fit."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeAlias

from breakeven.comm import messages
from breakeven.comm.dask import CLIENT, DaskCommunicator, Outcome, WorkerActor
from breakeven.comm.messages import ActorAddress, WorkerLostError
from breakeven.distributed.workers import retry_while_alive, wait_for
from breakeven.utils.warnings import warn

WorkerProgram: TypeAlias = Callable[[DaskCommunicator], Any]


class WorkerGroup:
    """Workers that each run one program, and exchange messages. The owner must call `close`.

    A method that waits raises any program's error, or `WorkerLostError`.
    """

    def __init__(self, client: Any, workers: list[str]) -> None:
        self._client, self._workers = client, workers
        self._addresses = [
            ActorAddress(worker, f"breakeven-{uuid.uuid4().hex}") for worker in workers
        ]
        self._actors = [
            client.submit(WorkerActor, key=actor, workers=[worker], actor=True, priority=1)
            for worker, actor in self._addresses
        ]
        self._n_sent, self._messages = [0] * len(workers), deque[tuple[int, Any]]()
        # A pending `collect` maps to its rank, and a pending delivery to None.
        self._calls: dict[Future[Any], int | None] = {}
        self._warned_of: set[str] = set()
        self.results: dict[int, Any] = {}
        self.bytes_exchanged = 0

    def start(self, programs: list[WorkerProgram], needed: list[Any]) -> None:
        """Start a program on each worker, once the `needed` futures are ready."""
        wait_for(self._client, self._actors + needed, self._workers)
        if any(future.status != "finished" for future in self._actors + needed):
            raise WorkerLostError("a worker did not get ready")
        for rank, program in enumerate(programs):
            self.send(rank, (rank, self._addresses, program))
            self._request_messages(rank)

    def send(self, rank: int, message: Any) -> None:
        frames, number = messages.serialize(message), self._n_sent[rank]
        self._calls[
            messages.deliver(self._client, self._addresses[rank], CLIENT, number, frames)
        ] = None
        self._n_sent[rank] += 1
        self.bytes_exchanged += messages.count_bytes(frames)

    def broadcast(self, message: Any) -> None:
        for rank in range(len(self._workers)):
            self.send(rank, message)

    def messages(self) -> Iterator[tuple[int, Any]]:
        """Yield each message with its sender's rank, until all programs have ended."""
        while self._messages or len(self.results) < len(self._workers):
            if self._messages:
                yield self._messages.popleft()
            else:
                retry_while_alive(self._client, self._workers, self._poll)

    def gather(self) -> list[Any]:
        """Wait for one message from each worker, and return them in the order of the ranks."""
        incoming = self.messages()
        by_rank = dict(next(incoming) for _ in self._workers)
        return [by_rank[rank] for rank in sorted(by_rank)]

    def request(self, message: Any) -> list[Any]:
        """Broadcast a message, and gather the answers."""
        self.broadcast(message)
        return self.gather()

    def close(self) -> None:
        for pending in self._calls:
            pending.cancel()
        for actor in self._actors:
            actor.release()

    def _request_messages(self, rank: int) -> None:
        self._calls[messages.call(self._client, self._addresses[rank], "collect")] = rank

    def _poll(self, seconds: float) -> None:
        for ended in wait(self._calls, seconds, FIRST_COMPLETED).done:
            batch, rank = ended.result(), self._calls.pop(ended)
            if rank is not None:
                for frames in batch:
                    self.bytes_exchanged += messages.count_bytes(frames)
                    self._handle(rank, messages.deserialize(frames))
                if rank not in self.results:
                    self._request_messages(rank)
        if not self._messages and len(self.results) < len(self._workers):
            raise TimeoutError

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
