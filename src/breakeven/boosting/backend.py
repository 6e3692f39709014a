"""The interface between the boosting driver and a device.

A round computes gradients, grows one tree for each output, and updates the predictions. All back
ends give the same trees, bit for bit. Each has its own loop over rounds, because each must run that
loop in a different place:

- `cpu/rounds.py` runs it in compiled code, so that threads never wait for the interpreter.
- `cuda/backend.py` runs it as a CUDA graph, so that the GPU never waits for the host.
- `distributed/backend.py` runs it in Python, where it can all-reduce between the steps. The steps
  themselves are those of the other two.
"""

from typing import Protocol

from breakeven.boosting.cpu.backend import CpuBoostingBackend
from breakeven.boosting.cuda.backend import CudaBoostingBackend
from breakeven.data.memory import Memory
from breakeven.utils.arrays import HostArray


class BoostingBackend(Protocol):
    """Holds a fit's binned rows and raw predictions, and runs boosting rounds on them."""

    def boost(self, first_round: int, tree_columns: HostArray) -> tuple[HostArray, HostArray]:
        """Run a round for each entry of `tree_columns`, and return the trees and the losses.

        `tree_columns` is [round, output, column], and marks the columns that each tree may use.
        The trees are `FinishedNode`s, as [round, output, node]. The losses are sums in fixed point,
        as [round, training or held out, word]. With no rounds, they are the current losses.
        """

    def raw_predictions(self, rows: HostArray) -> HostArray:
        """The current predictions of these ascending rows, as [row, output]."""


def backend_for(memory: Memory) -> type[CpuBoostingBackend | CudaBoostingBackend]:
    return CpuBoostingBackend if memory.gpu_index is None else CudaBoostingBackend
