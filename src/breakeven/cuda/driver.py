"""Streams and events from the CUDA driver API, which compiled CPU code can call too."""

import ctypes
import weakref

from breakeven.cuda.errors import CudaError

_NON_BLOCKING_STREAM = 1
_UNTIMED_EVENT = 2


def check_status(status: int, action: str) -> None:
    if status:
        raise CudaError(f"CUDA error {status} in {action}.")


class Driver:
    """The driver's library, for calls whose arguments are all 64-bit words."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def call(self, name: str, *words: int) -> None:
        check_status(getattr(self._library, name)(*map(ctypes.c_void_p, words)), name)

    def address(self, name: str) -> int:
        """The address of one of the driver's functions, for `call_c`."""
        return ctypes.c_size_t.from_buffer(getattr(self._library, name)).value

    def new_stream(self) -> int:
        return self._create("cuStreamCreate", _NON_BLOCKING_STREAM)

    def new_event(self) -> "Event":
        event = Event(self, self._create("cuEventCreate", _UNTIMED_EVENT))
        destroy = self._library.cuEventDestroy_v2
        # At exit, a daemon thread may be in the middle of a copy.
        weakref.finalize(event, destroy, ctypes.c_void_p(event.handle)).atexit = False
        return event

    def _create(self, name: str, flags: int) -> int:
        handle = ctypes.c_size_t()
        self.call(name, ctypes.addressof(handle), flags)
        return handle.value


class Event:
    """A CUDA event, which marks a point in a stream's work."""

    def __init__(self, driver: Driver, handle: int) -> None:
        self._driver = driver
        self.handle = handle

    def record(self, stream: int) -> None:
        self._driver.call("cuEventRecord", self.handle, stream)

    def make_stream_wait(self, stream: int) -> None:
        """Make later work on `stream` wait for this point, without making the host wait."""
        self._driver.call("cuStreamWaitEvent", stream, self.handle, 0)

    def wait(self) -> None:
        self._driver.call("cuEventSynchronize", self.handle)
