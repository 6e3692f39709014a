"""The Dask transport: an actor on each worker receives messages, and a thread runs the program.

The program has a thread of its own, since two fits that each held some of Dask's threads could
deadlock. It is cancelled when Dask drops the actor, as it does for a client that is gone.
"""

import asyncio
import threading
import traceback
import weakref
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import numpy as np

from breakeven.comm import messages
from breakeven.comm.nccl import NcclReducer
from breakeven.comm.warnings import recorded_warnings
from breakeven.comm.worker import CLIENT, Outcome, WorkerCommunicator
from breakeven.utils.threads import cancellable, raise_if_cancelled

_MAX_POLL_SECONDS = 1.0

# This holds the results of Dask's tasks on the worker that the program runs on.
_worker_data: ContextVar[Mapping[Any, Any]] = ContextVar("breakeven.worker_data")


def held_value(key: Any, description: str) -> Any:
    """Return a value that this worker holds. If it is gone, the fit is placed anew."""
    try:
        return _worker_data.get()[key]
    except KeyError:
        raise messages.WorkerLostError(f"{description} left the worker") from None


class DaskCommunicator(WorkerCommunicator):
    """The communicator of one of Dask's workers."""

    reducer_type = NcclReducer

    def __init__(self, worker: Any) -> None:
        self._worker, self._addresses = worker, list[messages.ActorAddress]()
        # Messages may overtake each other, so each has its sender and a sequence number.
        self._inbox: dict[tuple[int, int], messages.Frames] = {}
        self._n_sent, self._n_received = Counter[int](), Counter[int]()
        self._arrival, self._failure = threading.Condition(), list[BaseException]()
        self._cancelled = threading.Event()
        self.outbox: asyncio.Queue[messages.Frames] = asyncio.Queue()

    def send(self, rank: int, message: Any) -> None:
        frames, number = messages.serialize(message), self._n_sent[rank]
        self._n_sent[rank] += 1
        self.bytes_sent += messages.count_bytes(frames)
        delivery = messages.deliver(self._worker, self._addresses[rank], self.rank, number, frames)
        delivery.add_done_callback(self._check_delivery)

    def recv(self, rank: int) -> Any:
        key = rank, self._n_received[rank]
        self._n_received[rank] += 1
        with self._arrival:
            self._arrival.wait_for(lambda: self._failure or key in self._inbox)
            if self._failure:
                raise self._failure.pop()
            frames = self._inbox.pop(key)
        return messages.deserialize(frames)

    def send_to_client(self, message: Any) -> None:
        raise_if_cancelled()
        self._worker.loop.add_callback(self.outbox.put_nowait, messages.serialize(message))

    def accept(self, sender: int, number: int, frames: messages.Frames) -> None:
        with self._arrival:
            self._inbox[sender, number] = frames
            self._arrival.notify()

    def cancel(self) -> None:
        self._cancelled.set()
        self._fail(CancelledError())
        if reducer := self.reducer:
            reducer.abort()

    def run_program(self) -> None:
        """Wait for the client to send the program, run it, and send back its outcome."""
        _worker_data.set(self._worker.data)
        with recorded_warnings() as warnings, cancellable(self._cancelled):
            try:
                self.rank, self._addresses, program = self.recv(CLIENT)
                self.size = len(self._addresses)
                self._send_outcome(program(self), None, warnings)
            except BaseException as error:
                where = "".join(traceback.format_tb(error.__traceback__))
                traceback.clear_frames(error.__traceback__)  # They hold the fit's arrays.
                sent = _picklable(error, RuntimeError)
                sent.add_note(f"On the worker {self._worker.address}:\n{where}")
                with suppress(CancelledError):
                    self._send_outcome(None, sent, warnings)

    def _send_outcome(
        self, result: Any, error: BaseException | None, warnings: list[Warning]
    ) -> None:
        warnings = [_picklable(warning, UserWarning) for warning in warnings]
        self.send_to_client(Outcome(result, error, warnings, self.bytes_sent))

    def _check_delivery(self, delivery: Future[None]) -> None:
        if error := CancelledError() if delivery.cancelled() else delivery.exception():
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with self._arrival:
            self._failure.append(error)
            self._arrival.notify()


def _picklable(error: Any, fallback: type[Exception]) -> Any:
    try:
        return messages.deserialize(messages.serialize(error))
    except Exception:
        return fallback(repr(error))


class WorkerActor:
    """The Dask actor that owns a worker's communicator, and whose methods others call."""

    def __init__(self) -> None:
        from distributed import get_worker

        self._comm = comm = DaskCommunicator(get_worker())
        weakref.finalize(self, comm.cancel)
        threading.Thread(target=comm.run_program, name="breakeven-program", daemon=True).start()

    async def deliver(self, sender: int, number: int, *frames: Any) -> None:
        self._comm.accept(sender, number, [np.frombuffer(frame, np.uint8) for frame in frames])

    async def collect(self) -> list[messages.Frames]:
        """Return the messages for the client. An endless wait would keep the actor alive."""
        outbox, batch = self._comm.outbox, []
        with suppress(TimeoutError):
            async with asyncio.timeout(_MAX_POLL_SECONDS):
                batch.append(await outbox.get())
        return batch + [outbox.get_nowait() for _ in range(outbox.qsize())]
