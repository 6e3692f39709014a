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
from breakeven.boosting.request import BoostRequest, BoostResult
from breakeven.boosting.structs import TrainState
from breakeven.data.memory import Memory
from breakeven.utils.arrays import Array, HostArray


class RowSteps(Protocol):
    """The steps that a stepwise fit takes between trees, on the rows of one process."""

    @property
    def state(self) -> TrainState: ...

    def evaluate_gradients(self) -> None:
        """Fill `state.gradients` for all outputs, from `state.raw`."""

    def add_trees(self, trees: HostArray, out: Array) -> None:
        """Add to each row of `out` its leaves in these trees of the fit, given as [tree, node]."""

    def set_bins(self, column: int, keys: Array, bin_of_key: HostArray) -> None:
        """Give each row the bin of its key, in one column."""


class BoostingBackend(RowSteps, Protocol):
    """Holds a fit's binned rows and raw predictions, and runs boosting rounds on them."""

    def boost(self, request: BoostRequest) -> BoostResult:
        """Grow the trees, and add them to `state.raw`. With no rounds, only sum the losses."""


def backend_for(memory: Memory) -> type[CpuBoostingBackend | CudaBoostingBackend]:
    return CpuBoostingBackend if memory.gpu_index is None else CudaBoostingBackend
