"""Serialising messages, and delivering them as calls to Dask actors."""

import asyncio
import pickle
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from breakeven.compat.dask import call_actor
from breakeven.utils.arrays import HostArray, address_of

# A pickle comes first, and then its large buffers, uncopied. Neither side may write to those.
Frames: TypeAlias = list[HostArray]
_MIN_OUT_OF_BAND_BYTES, _ALIGNMENT = 1 << 15, 16


class WorkerLostError(Exception):
    """A worker, or data that it held, is gone. Another attempt may succeed."""


class ActorAddress(NamedTuple):
    """A worker's address, and the key of an actor on it."""

    worker: str
    actor: str


def serialize(message: Any) -> Frames:
    import cloudpickle

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _MIN_OUT_OF_BAND_BYTES:
            return True
        buffers.append(buffer.raw())
        return False

    buffers: list[memoryview] = []
    head = cloudpickle.dumps(message, 5, is_in_band)
    return [np.frombuffer(frame, np.uint8) for frame in (head, *buffers)]


def deserialize(frames: Frames) -> Any:
    # Kernels need their arrays aligned, which Dask does not promise.
    buffers = [frame.copy() if address_of(frame) % _ALIGNMENT else frame for frame in frames[1:]]
    return pickle.loads(frames[0].data, buffers=buffers)


def count_bytes(frames: Frames) -> int:
    return sum(frame.nbytes for frame in frames)


def check_open(caller: Any) -> None:
    if caller.status in ("closing", "closed"):
        raise ConnectionError("The Dask client is closed, or has lost its scheduler.")


def deliver(
    caller: Any, address: ActorAddress, sender: int, sequence: int, frames: Frames
) -> Future[Any]:
    """Put a message in an actor's inbox, under its sender's rank and its sequence number."""
    from distributed.protocol import Serialize

    # Plain bytes skip Dask's serialisers, which take longer than a copy of a small frame.
    sent = (f.tobytes() if f.nbytes < _MIN_OUT_OF_BAND_BYTES else Serialize(f.data) for f in frames)
    return call(caller, address, "deliver", sender, sequence, *sent)


def call(caller: Any, address: ActorAddress, method: str, *arguments: Any) -> Future[Any]:
    """Call an actor's method from a client or a worker, without waiting for the result."""

    async def request() -> Any:
        try:
            reply = await call_actor(caller, *address, method, arguments)
        except Exception as error:
            raise WorkerLostError(f"{address.worker} did not answer ({error!r})") from error
        if reply["status"] != "OK":
            raise reply["exception"]
        return reply["result"]

    check_open(caller)
    return asyncio.run_coroutine_threadsafe(request(), caller.loop.asyncio_loop)
