"""What the SMO driver needs from a device, and the choice of implementation."""

from typing import Protocol

from breakeven.data.memory import GpuMemory, Memory
from breakeven.svm.cpu.backend import CpuSvmBackend
from breakeven.svm.cuda.backend import CudaSvmBackend
from breakeven.svm.structs import DotProducts, SmoBatch
from breakeven.utils.arrays import HostArray


class SvmBackend(Protocol):
    """The stages of a round, for all active problems of one batch."""

    def select_working_sets(self) -> None:
        """Update each problem's gap and status, and select its next working set."""

    def solve_and_update(self) -> None:
        """Solve each working set's subproblem, and update the gradient."""

    def run_to_end(self) -> None:
        """Run rounds until no problem is active. The kernel cache must hold every row."""

    def fetch_problems(self) -> HostArray:
        """The problems' present state, as `BinaryProblem` records on the host."""


def make_backend(batch: SmoBatch, dots: DotProducts, memory: Memory) -> SvmBackend:
    if isinstance(memory, GpuMemory):
        return CudaSvmBackend(batch, dots, memory)
    return CpuSvmBackend(batch, dots)
