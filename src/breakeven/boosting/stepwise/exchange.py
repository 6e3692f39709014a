"""Giving each worker whole groups of rows, such as queries, wherever a partition cuts them."""

from typing import NamedTuple

import numpy as np

from breakeven.comm.communicator import Communicator
from breakeven.data.memory import HostMemory, Memory
from breakeven.utils.arrays import Array, HostArray


class _Positions(NamedTuple):
    sent: Array  # among this worker's rows
    own: Array  # among the extended rows
    received: Array  # among the extended rows


class GroupExchange:
    """Extends a worker's rows to all the rows of the groups that it has a part of.

    Attributes
    ----------
    rows : ndarray
        The ascending numbers of those rows.
    starts : ndarray
        Where each of the groups starts among them, and then where the last ends.
    """

    def __init__(
        self, group_starts: HostArray, held: HostArray, memory: Memory, comm: Communicator
    ) -> None:
        self._memory, self._comm = memory, comm
        self.rows, self.starts = held, group_starts
        if comm.size == 1:
            return
        sizes, n_held = np.diff(group_starts), np.diff(np.searchsorted(held, group_starts))
        self.rows = np.flatnonzero((n_held > 0).repeat(sizes))
        self.starts = np.cumsum(np.append(0, sizes[n_held > 0]))
        sent = np.flatnonzero((n_held < sizes).repeat(n_held))
        offered = np.concatenate(comm.allgather(held[sent]))
        self._is_wanted = np.isin(offered, self.rows)
        positions = (np.searchsorted(self.rows, rows) for rows in (held, offered[self._is_wanted]))
        self._on_host = _Positions(sent, *positions)
        self._on_device = _Positions(*map(memory.to_device, self._on_host))

    def gather(self, values: Array) -> Array:
        """Take a value for each of this worker's rows, and return one for each of `rows`."""
        if self._comm.size == 1:
            return values
        return self._gather(values, self._memory, self._on_device)

    def gather_on_host(self, values: HostArray) -> HostArray:
        """Do what `gather` does, for values on the host, such as targets."""
        if self._comm.size == 1:
            return values
        return self._gather(values, HostMemory(), self._on_host)

    def own(self, values: Array) -> Array:
        """Invert `gather`."""
        return values if self._comm.size == 1 else values[self._on_device.own]

    def _gather(self, values: Array, memory: Memory, at: _Positions) -> Array:
        offered = np.concatenate(self._comm.allgather(memory.to_host(values[at.sent])))
        whole = memory.xp.empty((len(self.rows), *values.shape[1:]), values.dtype)
        whole[at.own], whole[at.received] = values, memory.to_device(offered[self._is_wanted])
        return whole
