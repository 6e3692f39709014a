"""The interface between the linear SVMs' solver and the rows, and the choice of a backend."""

from collections.abc import Sequence
from typing import Protocol

from breakeven.data.memory import Memory
from breakeven.data.source import Source
from breakeven.svm.linear.blocks import BlockBackend
from breakeven.svm.linear.cpu.backend import CpuLinearBackend
from breakeven.svm.linear.cuda.backend import CudaLinearBackend
from breakeven.svm.linear.params import BinaryProblem, Limits, Objective, Solution
from breakeven.svm.linear.structs import RowPass
from breakeven.utils.arrays import HostArray


class LinearBackend(Protocol):
    """Sums over the rows of X, on the CPU, a GPU or a cluster. Vectors are on the host.

    Arguments and results have a row for each problem in `live`. X includes the constant feature. A
    is the diagonal matrix of the active rows' weights.
    """

    def set_problems(self, problems: Sequence[BinaryProblem], objective: Objective) -> None:
        """Start these problems with zero scores, and with every row active."""

    def descend(self, Cs: Sequence[float], limits: Limits, max_passes: int) -> list[Solution]:
        """Solve for as many of the first Cs as coordinate descent can. It needs the CPU."""

    def set_direction(self, live: HostArray, directions: HostArray) -> None:
        """Compute how the scores change along the directions."""

    def evaluate_rows(
        self, live: HostArray, row_pass: RowPass, lengths: HostArray, widths: HostArray
    ) -> HostArray:
        """Return the `RowSums` after steps of those lengths, for losses smoothed over `widths`."""

    def gradient(self, live: HostArray) -> HostArray:
        """Return the gradient of the loss."""

    def gram_diagonal(self, live: HostArray) -> HostArray:
        """Return the diagonal of XᵀAX."""

    def gram_product(self, live: HostArray, vectors: HostArray) -> HostArray:
        """Return XᵀAX times the vectors."""

    def gram(self, live: HostArray) -> HostArray:
        """Return XᵀAX."""


def make_backend(source: Source, memory: Memory, is_read_once: bool = False) -> BlockBackend:
    """Return the `LinearBackend` for that memory's device, with the source loaded if it pays."""
    cls = CpuLinearBackend if memory.gpu_index is None else CudaLinearBackend
    return cls(source, memory, is_read_once)
