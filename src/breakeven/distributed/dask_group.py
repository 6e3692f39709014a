"""The workers of one fit on a Dask cluster."""

import uuid
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from breakeven.comm import messages
from breakeven.comm.dask import WorkerActor
from breakeven.comm.messages import ActorAddress, WorkerLostError
from breakeven.comm.worker import CLIENT, WorkerProgram
from breakeven.distributed.worker_group import WorkerGroup
from breakeven.distributed.workers import retry_while_alive, wait_for


class DaskGroup(WorkerGroup):
    """A `WorkerGroup` of actors."""

    def __init__(self, client: Any, workers: list[str]) -> None:
        super().__init__(len(workers))
        self._client, self._workers = client, workers
        self._addresses = [
            ActorAddress(worker, f"breakeven-{uuid.uuid4().hex}") for worker in workers
        ]
        self._actors = [
            client.submit(WorkerActor, key=actor, workers=[worker], actor=True, priority=1)
            for worker, actor in self._addresses
        ]
        self._n_sent = [0] * len(workers)
        # A pending `collect` maps to its rank, and a pending delivery to None.
        self._calls: dict[Future[Any], int | None] = {}

    def start(self, programs: list[WorkerProgram], needed: list[Any]) -> None:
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

    def close(self) -> None:
        for pending in self._calls:
            pending.cancel()
        for actor in self._actors:
            actor.release()

    def _receive(self) -> None:
        retry_while_alive(self._client, self._workers, self._poll)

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
