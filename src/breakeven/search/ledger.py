"""A search's report, summed from those of its parts."""

import time
from collections import defaultdict
from contextlib import AbstractContextManager
from typing import Any

from sklearn.pipeline import Pipeline

from breakeven.planner.report import Report, timing
from breakeven.utils.config import n_threads


class Ledger:
    def __init__(self) -> None:
        self.started = time.perf_counter()
        self._phases: dict[str, float] = defaultdict(float)
        self._predicted: dict[str, float] = defaultdict(float)
        self._reports: list[Report] = []
        self._bytes_moved = 0

    def phase(self, name: str) -> AbstractContextManager[None]:
        return timing(self._phases, name)

    def add(self, report: Report) -> None:
        self._reports.append(report)
        self._bytes_moved += report.bytes_moved
        for name, seconds in report.phases.items():
            self._phases[name] += seconds
        for name, seconds in report.predicted.items():
            self._predicted[name] += seconds

    def count(self, phase: str, fitted: Any) -> None:
        """Take in the reports of a model that was fitted in that phase."""
        for step in fitted if isinstance(fitted, Pipeline) else [fitted]:
            if isinstance(report := getattr(step, "report_", None), Report):
                self._bytes_moved += report.bytes_moved
                self._predicted[phase] += sum(report.predicted.values())

    def report(self) -> Report:
        """The longest batch speaks for the device."""
        longest = max(self._reports, key=lambda report: report.seconds, default=None)
        return Report(
            device=longest.device if longest else "cpu",
            threads=n_threads(),
            seconds=time.perf_counter() - self.started,
            phases=dict(self._phases),
            predicted=dict(self._predicted),
            bytes_moved=self._bytes_moved,
            reason=longest.reason
            if longest
            else "no fits could be batched, so each ran on its own.",
        )
