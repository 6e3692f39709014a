"""The interface of a back end, which grows batches of trees on one kind of device."""

from typing import Protocol

from breakeven.data.memory import GpuMemory
from breakeven.execution.local import Context
from breakeven.forest.assembler import ForestAssembler
from breakeven.forest.cpu.backend import CpuForestBackend
from breakeven.forest.cuda.backend import CudaForestBackend
from breakeven.forest.structs import ForestData, ForestParams
from breakeven.utils.arrays import HostArray


class ForestBackend(Protocol):
    """Grows a batch of trees, and holds it until it is written."""

    def batch_size(self, n_remaining: int) -> int:
        """How many of the remaining trees to grow next."""

    def grow(self, specs: HostArray, class_factors: HostArray) -> HostArray:
        """Grow a tree for each `TreeSpec`. Return sizes as [tree, (nodes, values, set words)]."""

    def write(self, assembler: ForestAssembler, sizes: HostArray) -> None:
        """Append the trees just grown to the assembler, and free them."""


def make_backend(
    context: Context, params: ForestParams, data: ForestData, samples_per_tree: int
) -> ForestBackend:
    if isinstance(context.memory, GpuMemory):
        return CudaForestBackend(params, data, samples_per_tree, context.memory)
    return CpuForestBackend(params, data, samples_per_tree, context.source.is_sparse)
