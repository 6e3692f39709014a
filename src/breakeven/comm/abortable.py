"""An NCCL group that any thread can end, even while another one is in a call."""

from threading import Lock
from typing import Any

from breakeven.cuda.errors import CudaError
from breakeven.cuda.nccl import LocalNcclGroup, NcclGroup

_MAX_CALL_SECONDS = 1


class AbortableGroup:
    """Holds a group from when it is formed until it is aborted."""

    def __init__(self) -> None:
        self.group: NcclGroup | LocalNcclGroup | None = None
        self._lock = Lock()

    def allreduce(self, *arguments: Any) -> bool:
        """Say whether there was a group to make the sum. An error ends the group."""
        try:
            with self._lock:
                if group := self.group:
                    group.allreduce(*arguments)
        except CudaError:
            self.abort()
            raise
        return group is not None

    def abort(self) -> None:
        # A call that holds the lock for long is waiting for a lost member, and this ends it.
        has_lock = self._lock.acquire(timeout=_MAX_CALL_SECONDS)
        group, self.group = self.group, None
        if has_lock:
            self._lock.release()
        if group:
            group.abort()
