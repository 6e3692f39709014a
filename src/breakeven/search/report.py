"""A search's `report_`, summed from the reports of its batches."""

import time
from collections import defaultdict
from contextlib import AbstractContextManager
from typing import Any

from sklearn.pipeline import Pipeline

from breakeven.planner.report import Report, time_phase
from breakeven.utils.config import n_threads

_NO_BATCHES = "no fits could be batched, so each ran on its own."


class ReportBuilder:
    """Adds up the measured and predicted times of a search's phases."""

    def __init__(self) -> None:
        self.started = time.perf_counter()
        self._phases: dict[str, float] = defaultdict(float)
        self._predicted: dict[str, float] = defaultdict(float)
        self._sweeps: list[Report] = []
        self._bytes_moved = 0

    def phase(self, name: str) -> AbstractContextManager[None]:
        """Time a block of code, and add the time to the named phase."""
        return time_phase(self._phases, name)

    def add_sweep(self, report: Report) -> None:
        self._sweeps.append(report)
        self._bytes_moved += report.bytes_moved
        for name, seconds in report.phases.items():
            self._phases[name] += seconds
        for name, seconds in report.predicted.items():
            self._predicted[name] += seconds

    def add_model(self, phase: str, fitted: Any) -> None:
        """Add the bus traffic and predicted time of a model that was fitted during `phase`."""
        for step in fitted if isinstance(fitted, Pipeline) else [fitted]:
            if isinstance(report := getattr(step, "report_", None), Report):
                self._bytes_moved += report.bytes_moved
                self._predicted[phase] += sum(report.predicted.values())

    def build(self, otherwise: Report | None = None) -> Report:
        """Return the report. Its device and reason are the longest sweep's, or `otherwise`'s."""
        longest = max(self._sweeps, key=lambda report: report.seconds, default=otherwise)
        return Report(
            device=longest.device if longest else "cpu",
            threads=n_threads(),
            seconds=time.perf_counter() - self.started,
            phases=dict(self._phases),
            predicted=dict(self._predicted),
            bytes_moved=self._bytes_moved,
            workers=max((report.workers for report in self._sweeps), default=1),
            reason=longest.reason if longest else _NO_BATCHES,
        )
