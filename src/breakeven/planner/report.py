"""Where a fit ran, why, and where its time went."""

from dataclasses import dataclass

from breakeven.planner.display import Tabular
from breakeven.runtime.units import format_bytes, format_seconds


@dataclass(frozen=True, repr=False, kw_only=True)
class Report(Tabular):
    """An estimator's `report_`.

    Attributes
    ----------
    device : str
        "cpu", "cuda", or "cuda:N" for a GPU other than the first.
    threads : int
        The CPU threads that the fit was allowed.
    seconds : float
        The whole call.
    phases : dict
        Seconds by phase, in order.
    bytes_moved : int
        Bytes that crossed the bus, in both directions.
    reason : str
        Why it ran there.
    """

    device: str
    threads: int
    seconds: float
    phases: dict[str, float]
    bytes_moved: int
    reason: str

    def _table(self) -> tuple[str, list[list[str]]]:
        times = {**self.phases, "total": self.seconds}
        rows = [[name, format_seconds(seconds)] for name, seconds in times.items()]
        rows += [["threads", str(self.threads)], ["bus traffic", format_bytes(self.bytes_moved)]]
        return f"Ran on {self.device}: {self.reason}", rows
