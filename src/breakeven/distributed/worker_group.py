"""The client's side of some workers that each run a program, and can talk to each other."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeAlias

from breakeven.comm.dask import CLIENT, DaskCommunicator, Ending, WorkerActor
from breakeven.comm.messages import Address, WorkerLostError, call, deliver, pack, size_of, unpack
from breakeven.distributed.workers import wait_for, watching
from breakeven.utils.warnings import warn

Program: TypeAlias = Callable[[DaskCommunicator], Any]


class WorkerGroup:
    """A wait raises what any program raises, or `WorkerLostError`. It must be dismissed."""

    def __init__(self, client: Any, workers: list[str]) -> None:
        self._client, self._workers = client, workers
        self._addresses = [Address(worker, f"breakeven-{uuid.uuid4().hex}") for worker in workers]
        self._seats = [
            client.submit(WorkerActor, key=actor, workers=[worker], actor=True, priority=1)
            for worker, actor in self._addresses
        ]
        self._n_sent, self._news = [0] * len(workers), deque[tuple[int, Any]]()
        self._calls: dict[Future[Any], int | None] = {}  # for `collect`, the rank
        self._warned_of: set[str] = set()
        self.results: dict[int, Any] = {}
        self.bytes_exchanged = 0

    def begin(self, programs: list[Program], needed: list[Any]) -> None:
        """Once the `needed` futures are there."""
        wait_for(self._client, self._seats + needed, self._workers)
        if any(future.status != "finished" for future in self._seats + needed):
            raise WorkerLostError("a worker did not get ready")
        for rank, program in enumerate(programs):
            self.send(rank, (rank, self._addresses, program))
            self._collect(rank)

    def send(self, rank: int, message: Any) -> None:
        parcel, number = pack(message), self._n_sent[rank]
        self._calls[deliver(self._client, self._addresses[rank], CLIENT, number, parcel)] = None
        self._n_sent[rank] += 1
        self.bytes_exchanged += size_of(parcel)

    def broadcast(self, message: Any) -> None:
        for rank in range(len(self._workers)):
            self.send(rank, message)

    def messages(self) -> Iterator[tuple[int, Any]]:
        """Each message with its sender's rank, until all programs have ended."""
        while self._news or len(self.results) < len(self._workers):
            if self._news:
                yield self._news.popleft()
            else:
                watching(self._client, self._workers, self._take_mail)

    def gather(self) -> list[Any]:
        """The next message of each."""
        news = self.messages()
        by_rank = dict(next(news) for _ in self._workers)
        return [by_rank[rank] for rank in sorted(by_rank)]

    def request(self, message: Any) -> list[Any]:
        self.broadcast(message)
        return self.gather()

    def close(self) -> None:
        for pending in self._calls:
            pending.cancel()
        for seat in self._seats:
            seat.release()

    def _collect(self, rank: int) -> None:
        self._calls[call(self._client, self._addresses[rank], "collect")] = rank

    def _take_mail(self, seconds: float) -> None:
        for ended in wait(self._calls, seconds, FIRST_COMPLETED).done:
            parcels, rank = ended.result(), self._calls.pop(ended)
            if rank is not None:
                for parcel in parcels:
                    self.bytes_exchanged += size_of(parcel)
                    self._take(rank, unpack(parcel))
                if rank not in self.results:
                    self._collect(rank)
        if not self._news and len(self.results) < len(self._workers):
            raise TimeoutError

    def _take(self, rank: int, message: Any) -> None:
        if not isinstance(message, Ending):
            self._news.append((rank, message))
            return
        self.bytes_exchanged += message.bytes_sent
        for warning in message.warnings:
            if repr(warning) not in self._warned_of:
                self._warned_of.add(repr(warning))
                warn(warning)
        if message.error:
            raise message.error
        self.results[rank] = message.result
