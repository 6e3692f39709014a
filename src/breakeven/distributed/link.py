"""Measuring the network between a cluster's hosts."""

import time
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from breakeven.comm.communicator import Communicator
from breakeven.distributed.dask_group import DaskGroup
from breakeven.distributed.workers import Link, Worker

_N_SMALL_TRIPS, _N_LARGE_TRIPS, _LARGE_BYTES = 4, 2, 4 << 20

_links: WeakKeyDictionary[Any, Link] = WeakKeyDictionary()


def with_measured_link(client: Any, workers: list[Worker]) -> list[Worker]:
    """Add the link between two of the hosts, which is measured once for each client.

    Workers on a single host get none, since the planner's default rates are those of loopback.
    """
    by_host = {worker.host: worker.address for worker in workers}
    if len(by_host) < 2:
        return workers
    if client not in _links:
        group = DaskGroup(client, list(by_host.values())[:2])
        try:
            group.start([_time_round_trips] * 2, [])
            list(group.messages())
        finally:
            group.close()
        _links[client] = group.results[0]
    return [worker._replace(link=_links[client]) for worker in workers]


def _time_round_trips(comm: Communicator) -> Link:
    def one_way_seconds(n_bytes: int) -> float:
        # Dask may compress a message, so its bytes are random.
        message = np.random.default_rng(0).integers(256, size=n_bytes, dtype=np.uint8)
        started = time.perf_counter()
        comm.broadcast(message)
        comm.reduce(message)
        return (time.perf_counter() - started) / 2

    # The first trips open the connections, so the shortest one counts.
    latency = min(one_way_seconds(1) for _ in range(_N_SMALL_TRIPS))
    large = min(one_way_seconds(_LARGE_BYTES) for _ in range(_N_LARGE_TRIPS))
    return Link(latency, max(large - latency, 0) / _LARGE_BYTES)
