"""The solver's rounds on a GPU.

Each launch serves all active problems, with `blockIdx.x` choosing the problem. The problems'
state stays on the device, and the host reads it only every few rounds.
"""

import math
from collections.abc import Callable

import numpy as np

from breakeven.cuda.structs import struct_argument
from breakeven.data.memory import GpuMemory
from breakeven.svm import structs
from breakeven.svm.structs import BinaryProblem, DotProducts, SmoBatch, Status
from breakeven.utils.arrays import HostArray, ceil_div
from breakeven.utils.threads import raise_if_cancelled

_WARP, _THREADS, _MAX_GRID_HEIGHT = 32, 256, 65535
_MAX_VARIABLES_PER_THREAD = 32  # Beyond this, selection uses its largest block.
_ROUNDS_PER_GRAPH, _GRAPHS_PER_FETCH = 4, 4
_RELIST_FACTOR = 3  # The list of active problems is renewed once it has shrunk by this factor.


class CudaSvmBackend:
    """The `SvmBackend` for one GPU."""

    def __init__(self, batch: SmoBatch, dots: DotProducts, memory: GpuMemory) -> None:
        self._memory, self._dtype, self._set_size = memory, dots.values.dtype, batch.set_size
        # A packed struct holds only addresses, so `_batch` keeps the problems' array alive.
        self._batch = batch._replace(problems=memory.to_device(batch.problems.view(np.uint8)))
        self._structs = struct_argument(self._batch), struct_argument(dots)
        shape = len(batch.problems), batch.set_size, batch.set_size
        self._set_kernels = memory.xp.empty(shape, self._dtype)
        self._n_active = 0
        self._graph: Callable[[], None] | None = None
        self._list_active(batch.problems)

    def select_working_sets(self) -> None:
        is_large = self._max_variables > _MAX_VARIABLES_PER_THREAD * _THREADS
        n_threads = structs.MAX_SELECTION_THREADS if is_large else _THREADS
        self._launch("working_set.cu", "select_working_set", 1, n_threads)

    def solve_and_update(self) -> None:
        n_buckets = self._set_size // structs.BUCKET_SIZE
        n_tiles = math.comb(self._set_size // _WARP + 1, 2)  # on or above the diagonal
        n_threads, n_warps = _WARP * _WARP // structs.GATHERED_ROWS_PER_WARP, n_buckets // _WARP
        self._launch("subproblem.cu", "gather_set_kernel", n_tiles, n_threads, SET_WARPS=n_warps)
        self._launch("subproblem.cu", "solve_subproblem", 1, n_buckets, SET_WARPS=n_warps)
        n_blocks = min(ceil_div(self._max_variables, _THREADS), _MAX_GRID_HEIGHT)
        shared_bytes = self._set_size * 4 * self._dtype.itemsize  # an `AlphaDelta` per position
        self._launch("gradient.cu", "update_gradient", n_blocks, _THREADS, shared_bytes)

    def run_to_end(self) -> None:
        while self._n_active:
            # Without a graph, fits on two threads would spend their time passing the GIL.
            self._graph = self._graph or self._memory.gpu.cuda.capture_graph(self._launch_rounds)
            for _ in range(_GRAPHS_PER_FETCH):
                self._graph()
            self.fetch_problems()

    def fetch_problems(self) -> HostArray:
        raise_if_cancelled()
        problems = self._memory.to_host(self._batch.problems).view(BinaryProblem.dtype)
        self._list_active(problems)
        return problems

    def _launch_rounds(self) -> None:
        for _ in range(_ROUNDS_PER_GRAPH):
            self.select_working_sets()
            self.solve_and_update()

    def _list_active(self, problems: HostArray) -> None:
        """Renew the list of problems to launch, if that is worth capturing a new graph.

        A stale list costs little, since the blocks of a finished problem return at once.
        """
        active = np.flatnonzero(problems["status"] <= Status.RUNNING)
        if not 0 < self._n_active < _RELIST_FACTOR * len(active):
            self._n_active, self._graph = len(active), None
            self._max_variables = int(problems["n_variables"][active].max(initial=1))
            self._active = self._memory.to_device(active.astype(np.int32))

    def _launch(
        self, file: str, name: str, n_blocks: int, n_threads: int, shared: int = 0, **macros: int
    ) -> None:
        """Launch `n_blocks` for each active problem. All the kernels take the same arguments."""
        if self._n_active:
            kernel = self._memory.gpu.kernel(f"svm/cuda/{file}", name, REAL=self._dtype, **macros)
            arguments = *self._structs, self._set_kernels, self._active
            kernel((self._n_active, n_blocks), (n_threads,), arguments, shared)
