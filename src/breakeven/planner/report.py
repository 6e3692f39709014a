"""`Report`, which shows what a fit did, and the timer that fills in its phases."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from breakeven.planner.display import Tabular
from breakeven.utils.pickling import pickled_by_stable_name
from breakeven.utils.units import format_bytes, format_seconds


@pickled_by_stable_name
@dataclass(frozen=True, repr=False, kw_only=True)
class Report(Tabular):
    """Where a fit ran, why, and where its time went.

    A fitted estimator has one as `report_`. It prints as a table.

    Attributes
    ----------
    device : str
        "cpu", "cuda", or "cuda:N" for a GPU other than the first. A cluster that used both kinds
        of device has "cpu and cuda", and two GPUs have "cuda and cuda:1".
    threads : int
        The number of CPU threads that the fit was allowed, over all workers.
    seconds : float
        The time of the whole call.
    phases : dict
        The measured seconds of each phase, in order.
    predicted : dict
        The seconds that the planner predicted for each phase.
    bytes_moved : int
        The bytes that were copied to and from the GPU.
    reason : str
        The reason for the choice of device.
    workers : int
        The number of a cluster's workers, or of this process's GPUs, that did the work.
    gpus : int or None
        The number of workers that used a GPU, or None for a cluster that used both kinds of device.
    bytes_exchanged : int
        The bytes that the fit sent between a cluster's workers, and between them and the client.
    """

    # These fields are saved with a model, so their names are part of the model format.
    device: str
    threads: int
    seconds: float
    phases: dict[str, float]
    predicted: dict[str, float] = field(default_factory=dict)
    bytes_moved: int
    reason: str
    workers: int = 1
    bytes_exchanged: int = 0

    @property
    def gpus(self) -> int | None:
        if "cuda" not in self.device:
            return 0
        return None if "cpu" in self.device else self.workers

    def _table(self) -> tuple[str, list[list[str]]]:
        measured = {**self.phases, "total": self.seconds}
        predicted = {**self.predicted, "total": sum(self.predicted.values())}
        rows = [["", "measured", "predicted"]]
        # Start-up may have only a prediction, since some of it is measured within other phases.
        for name in dict.fromkeys([*self.phases, *predicted]):
            cells = measured.get(name), predicted.get(name)
            if any(cells):
                rows.append([name, *(format_seconds(cell) if cell else "-" for cell in cells)])
        rows.append(["threads", str(self.threads), ""])
        rows.append(["bus traffic", format_bytes(self.bytes_moved), ""])
        if self.bytes_exchanged or self.workers > 1:
            rows.append(["workers", str(self.workers), ""])
        if self.bytes_exchanged:
            rows.append(["network traffic", format_bytes(self.bytes_exchanged), ""])
        return f"Ran on {self.device}: {self.reason}", rows


@contextmanager
def time_phase(phases: dict[str, float], name: str) -> Iterator[None]:
    """Add the time of the `with` block to `phases[name]`."""
    started = time.perf_counter()
    yield
    phases[name] = phases.get(name, 0.0) + time.perf_counter() - started
