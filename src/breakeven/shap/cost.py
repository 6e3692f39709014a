"""The cost model of SHAP values, from which the planner chooses a device."""

from typing import NamedTuple

from breakeven.planner import overheads
from breakeven.planner.job import Job
from breakeven.planner.machine import Machine
from breakeven.planner.work import Bound, DataSummary, Operation, Work
from breakeven.shap.structs import BLOCK_ROWS, LANES, N_NUMBERS, Split

# A visit is one row at one split and one point of the quadrature.
_CALL = Operation("starting an explanation", serial=4e-4, gpu=2e-3, bound=Bound.LATENCY)
_VISIT = Operation("integrating over splits", parallel=4e-10, gpu=3e-12, bound=Bound.ARITHMETIC)
_PAIR = Operation("pairing splits", parallel=7e-11, gpu=2e-12, bound=Bound.ARITHMETIC)
_PATTERN = Operation("matching background rows", 5e-10, gpu=3e-12, bound=Bound.ARITHMETIC)
_BACKGROUND_LEAF = Operation("taking background rows to each leaf", parallel=4e-9)
_SERIAL_SPLIT = Operation("taking each row through a tree", gpu=4e-7, bound=Bound.LATENCY)
_CELL = Operation("arranging SHAP values", 2e-9, 5e-10, 3e-11, Bound.MEMORY)

MIN_WORK_PER_THREAD = 1 << 20  # in visits or patterns, which is about half a millisecond
_SPLIT_BYTES = Split.dtype.itemsize + 8 * (N_NUMBERS + 1)


class ShapSize(NamedTuple):
    """What the cost of explaining a row depends on."""

    n_splits: int
    n_tree_splits: int  # in the largest tree
    n_levels: int
    n_points: int
    has_pairs: bool
    n_patterns: int  # These two are 0 for path-dependent values.
    n_background: int
    n_used: int  # columns
    n_sums: int
    n_results: int

    @property
    def row_work(self) -> float:
        """One row's work, in visits or patterns."""
        visits = self.n_splits * self.n_points * (1 + self.has_pairs * self.n_levels / 4)
        return max(self.n_patterns or visits, 1)

    @property
    def row_bytes(self) -> int:
        return 8 * (self.n_used + self.n_sums + self.n_results)

    def min_batch_bytes(self, is_gpu: bool) -> int:
        """A batch has sums for a whole block or tile, however few of its rows are real."""
        return 8 * self.n_sums * (BLOCK_ROWS if is_gpu else LANES)

    def job(self, data: DataSummary) -> Job:
        return Job(data, self._work, 8 * self.n_results)

    def _work(self, data: DataSummary, machine: Machine) -> Work:
        n_rows = max(data.n_rows, BLOCK_ROWS if machine.is_gpu else LANES)
        max_threads = n_rows * self.row_work / MIN_WORK_PER_THREAD
        n_visits = 0 if self.n_background else n_rows * self.n_splits * self.n_points
        model_bytes = self.n_splits * _SPLIT_BYTES
        amounts = [
            _CALL(1),
            *overheads.input_pass(data, machine),
            _VISIT(n_visits, max_threads),
            _PAIR(n_visits * self.n_levels * self.has_pairs, max_threads),
            _SERIAL_SPLIT(self.n_tree_splits * (not self.n_background)),
            _BACKGROUND_LEAF(self.n_splits * self.n_background, max_threads),
            _PATTERN(n_rows * self.n_patterns, max_threads),
            _CELL(data.n_rows * self.row_bytes / 8, max_threads),
        ]
        if machine.is_gpu:
            amounts += overheads.upload(model_bytes)
        streamed_bytes = overheads.copied_bytes(data, machine) + data.n_rows * self.row_bytes
        n_bytes = 1.25 * model_bytes + overheads.block_bytes(streamed_bytes, machine)
        return Work({"explain": amounts}, n_bytes + self.min_batch_bytes(machine.is_gpu))
