"""Messages between the processes of a cluster, as calls to Dask's actors.

Dask's `Actor` handle binds to the default client, whichever that is, and never answers after some
failures. So this sends the request that the handle would send.
"""

import asyncio
import pickle
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from breakeven.utils.arrays import HostArray, address_of

# A pickle, and then its large buffers, uncopied. Neither side may write to what it has sent.
Parcel: TypeAlias = list[HostArray]
_LEAST_BYTES_APART, _ALIGNMENT = 1 << 15, 16


class WorkerLostError(Exception):
    """A worker, or something that it held, is gone. Another attempt may succeed."""


class Address(NamedTuple):
    worker: str
    actor: str


def pack(message: Any) -> Parcel:
    import cloudpickle

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LEAST_BYTES_APART:
            return True
        buffers.append(buffer.raw())
        return False

    buffers: list[memoryview] = []
    head = cloudpickle.dumps(message, 5, is_small)
    return [np.frombuffer(frame, np.uint8) for frame in (head, *buffers)]


def unpack(parcel: Parcel) -> Any:
    """Kernels need their arrays aligned, which Dask does not promise."""
    buffers = [frame.copy() if address_of(frame) % _ALIGNMENT else frame for frame in parcel[1:]]
    return pickle.loads(parcel[0].data, buffers=buffers)


def size_of(parcel: Parcel) -> int:
    return sum(frame.nbytes for frame in parcel)


def check_open(caller: Any) -> None:
    if caller.status in ("closing", "closed"):
        raise ConnectionError("The Dask client is closed, or has lost its scheduler.")


def deliver(caller: Any, address: Address, sender: int, number: int, parcel: Parcel) -> Future[Any]:
    from distributed.protocol import Serialize

    # Plain bytes skip Dask's serialisers, which take longer than a copy of a small frame.
    frames = (f.tobytes() if f.nbytes < _LEAST_BYTES_APART else Serialize(f.data) for f in parcel)
    return call(caller, address, "deliver", sender, number, *frames)


def call(caller: Any, address: Address, method: str, *arguments: Any) -> Future[Any]:
    """`caller` is a client or a worker. Some clients reach workers only through the scheduler."""

    async def request() -> Any:
        message = {"actor": address.actor, "function": method, "args": list(arguments)}
        try:
            if getattr(caller, "direct_to_workers", True):
                reply = await caller.rpc(address.worker).actor_execute(**message)
            else:
                message["op"] = "actor_execute"
                reply = await caller.scheduler.proxy(worker=address.worker, msg=message)
        except Exception as error:
            raise WorkerLostError(f"{address.worker} did not answer ({error!r})") from error
        if reply["status"] != "OK":
            raise reply["exception"]
        return reply["result"]

    check_open(caller)
    return asyncio.run_coroutine_threadsafe(request(), caller.loop.asyncio_loop)
