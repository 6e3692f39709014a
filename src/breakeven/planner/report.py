"""Where a fit ran, why, and where its time went."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from breakeven.planner.display import Tabular
from breakeven.utils.units import format_bytes, format_seconds


@dataclass(frozen=True, repr=False, kw_only=True)
class Report(Tabular):
    """An estimator's `report_`.

    Attributes
    ----------
    device : str
        "cpu", "cuda", or "cuda:N" for a GPU other than the first.
        A mixed cluster has "cpu and cuda".
    threads : int
        The CPU threads that the fit was allowed, over all workers.
    seconds : float
        The whole call.
    phases : dict
        Seconds by phase, in order.
    predicted : dict
        The seconds that the plan had given those phases.
    bytes_moved : int
        Bytes that crossed the bus, in both directions.
    reason : str
        Why it ran there.
    workers : int
        The processes that did the work; 1 without a cluster.
    bytes_exchanged : int
        Bytes that the fit sent between a cluster's workers, and between them and the client.
    """

    device: str
    threads: int
    seconds: float
    phases: dict[str, float]
    predicted: dict[str, float] = field(default_factory=dict)
    bytes_moved: int
    reason: str
    workers: int = 1
    bytes_exchanged: int = 0

    def _table(self) -> tuple[str, list[list[str]]]:
        measured = {**self.phases, "total": self.seconds}
        predicted = {**self.predicted, "total": sum(self.predicted.values())}
        rows = [["", "measured", "predicted"]]
        # Some start-up is spread over the other phases, and has only a prediction.
        for name in dict.fromkeys([*self.phases, *predicted]):
            cells = measured.get(name), predicted.get(name)
            if any(cells):
                rows.append([name, *(format_seconds(cell) if cell else "-" for cell in cells)])
        rows.append(["threads", str(self.threads), ""])
        rows.append(["bus traffic", format_bytes(self.bytes_moved), ""])
        if self.bytes_exchanged:
            rows.append(["workers", str(self.workers), ""])
            rows.append(["network traffic", format_bytes(self.bytes_exchanged), ""])
        return f"Ran on {self.device}: {self.reason}", rows


@contextmanager
def timing(phases: dict[str, float], name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    phases[name] = phases.get(name, 0.0) + time.perf_counter() - started
