"""Running a kernel over rows on either device, for the steps that lie outside the back ends."""

from collections.abc import Callable
from typing import Any

from breakeven.boosting.cuda.structs import THREADS
from breakeven.cpu.team import run_team, team_size
from breakeven.cuda.structs import struct_argument
from breakeven.data.memory import GpuMemory, Memory
from breakeven.utils.arrays import ceil_div

MIN_ROWS_PER_THREAD = 1 << 14
_BLOCKS_PER_MULTIPROCESSOR = 8


def run_over_rows(
    memory: Memory,
    kernel: Callable[..., None],
    n_rows: int,
    *arguments: Any,
    n_threads: int | None = None,
) -> None:
    """Call `kernel(member, n_rows, *arguments)` from cpu/x.py, or its namesake in cuda/x.cu.

    On a GPU, `n_rows` comes first, and a named tuple becomes a struct.
    """
    if not n_rows:
        return
    if not isinstance(memory, GpuMemory):
        run_team(n_threads or team_size(n_rows, MIN_ROWS_PER_THREAD), kernel, n_rows, *arguments)
        return
    file = f"boosting/cuda/{kernel.__module__.rpartition('.')[2]}.cu"
    max_blocks = memory.gpu.cuda.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
    values = (struct_argument(item) if isinstance(item, tuple) else item for item in arguments)
    grid = (min(ceil_div(n_rows, THREADS), max_blocks),)
    memory.gpu.kernel(file, kernel.__name__)(grid, (THREADS,), (n_rows, *values))
