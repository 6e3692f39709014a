"""A worker's side of a crew: an actor that holds the mail, and a thread that runs the program.

The program has a thread of its own, since two fits that each held some of Dask's threads could wait
for each other for ever. It ends when Dask drops the actor, as it does for a client that is gone.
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
from typing import Any, NamedTuple

import numpy as np

from breakeven.comm.communicator import Communicator
from breakeven.comm.messages import Address, Parcel, deliver, pack, size_of, unpack
from breakeven.comm.warnings import recorded_warnings
from breakeven.utils.threads import cancellable, raise_if_cancelled

CLIENT = -1  # in place of a rank
_LONGEST_POLL_SECONDS = 1.0

# The results of Dask's tasks on the worker that this program runs on.
held_data: ContextVar[Mapping[Any, Any]] = ContextVar("breakeven.held_data")


class Ending(NamedTuple):
    """A program's last message."""

    result: Any
    error: BaseException | None
    warnings: list[Warning]
    bytes_sent: int  # to other workers


class DaskCommunicator(Communicator):
    """A program's link to its peers, and to the client."""

    def __init__(self, worker: Any) -> None:
        self._worker, self._addresses = worker, list[Address]()
        # Messages may overtake each other, and so each is known by its sender and its number.
        self._inbox: dict[tuple[int, int], Parcel] = {}
        self._n_sent, self._n_received = Counter[int](), Counter[int]()
        self._arrival, self._failure = threading.Condition(), list[BaseException]()
        self._abandoned, self._bytes_sent = threading.Event(), 0
        self.outbox: asyncio.Queue[Parcel] = asyncio.Queue()

    def send(self, rank: int, message: Any) -> None:
        parcel, number = pack(message), self._n_sent[rank]
        self._n_sent[rank] += 1
        self._bytes_sent += size_of(parcel)
        delivery = deliver(self._worker, self._addresses[rank], self.rank, number, parcel)
        delivery.add_done_callback(self._check_delivery)

    def recv(self, rank: int) -> Any:
        key = rank, self._n_received[rank]
        self._n_received[rank] += 1
        with self._arrival:
            self._arrival.wait_for(lambda: self._failure or key in self._inbox)
            if self._failure:
                raise self._failure.pop()
            parcel = self._inbox.pop(key)
        return unpack(parcel)

    def send_to_client(self, news: Any) -> None:
        """To the client."""
        raise_if_cancelled()
        self._worker.loop.add_callback(self.outbox.put_nowait, pack(news))

    def accept(self, sender: int, number: int, parcel: Parcel) -> None:
        with self._arrival:
            self._inbox[sender, number] = parcel
            self._arrival.notify()

    def abandon(self) -> None:
        self._abandoned.set()
        self._fail(CancelledError())

    def serve(self) -> None:
        held_data.set(self._worker.data)
        with recorded_warnings() as warnings, cancellable(self._abandoned):
            try:
                self.rank, self._addresses, program = self.recv(CLIENT)
                self.size = len(self._addresses)
                self._end(program(self), None, warnings)
            except BaseException as error:
                where = "".join(traceback.format_tb(error.__traceback__))
                traceback.clear_frames(error.__traceback__)  # They hold the fit's arrays.
                sent = _portable(error, RuntimeError)
                sent.add_note(f"On the worker {self._worker.address}:\n{where}")
                with suppress(CancelledError):
                    self._end(None, sent, warnings)

    def _end(self, result: Any, error: BaseException | None, warnings: list[Warning]) -> None:
        warnings = [_portable(warning, UserWarning) for warning in warnings]
        self.send_to_client(Ending(result, error, warnings, self._bytes_sent))

    def _check_delivery(self, delivery: Future[None]) -> None:
        if error := CancelledError() if delivery.cancelled() else delivery.exception():
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with self._arrival:
            self._failure.append(error)
            self._arrival.notify()


def _portable(error: Any, stand_in: type[Exception]) -> Any:
    try:
        return unpack(pack(error))
    except Exception:
        return stand_in(repr(error))


class WorkerActor:
    """The actor."""

    def __init__(self) -> None:
        from distributed import get_worker

        self._post = comm = DaskCommunicator(get_worker())
        weakref.finalize(self, comm.abandon)
        threading.Thread(target=comm.serve, name="breakeven-seat", daemon=True).start()

    async def deliver(self, sender: int, number: int, *frames: Any) -> None:
        self._post.accept(sender, number, [np.frombuffer(frame, np.uint8) for frame in frames])

    async def collect(self) -> list[Parcel]:
        """What the program has told the client. A call that waited for ever would keep the seat."""
        outbox, parcels = self._post.outbox, []
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_POLL_SECONDS):
                parcels.append(await outbox.get())
        return parcels + [outbox.get_nowait() for _ in range(outbox.qsize())]
