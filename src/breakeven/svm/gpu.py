"""The stages on a GPU. A launch serves all active problems, and the host looks in now and then."""

import math
from collections.abc import Callable

import numpy as np

from breakeven.cuda.program import Launch
from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.memory import Csr, GpuMemory
from breakeven.svm.layout import LANE_PLACES, PROBLEM, RUNNING, Batch, Products, Queries, Terms
from breakeven.svm.similarity import Kernel
from breakeven.utils.arrays import DType, GpuArray, HostArray, ceil_div
from breakeven.utils.threads import raise_if_cancelled

_WARP, _THREADS, _MOST_THREADS, _MOST_GRID_HEIGHT = 32, 256, 1024, 65535
_GATHERED_ROWS, _QUERY_GROUP = 8, 4  # as in cuda/steps.cu and decisions.cu
_MOST_SCANNED_A_THREAD = 32
_ROUNDS_A_GRAPH, _GRAPHS_A_LOOK, _LEAST_SHRINKAGE = 4, 4, 3


class GpuEngine:
    def __init__(self, batch: Batch, products: Products, memory: GpuMemory) -> None:
        self._memory, self._real, self._size = memory, products.norms.dtype, batch.set_size
        problems = batch.problems
        self._problems = memory.send(problems.view(np.uint8))
        self._matrices = memory.xp.empty((len(problems), self._size, self._size), self._real)
        self._fields = [self._problems, *batch[1:], *products, self._matrices]
        self._n_active = 0
        self._rounds: Callable[[], None] | None = None
        self._find_active(problems)

    def converge(self) -> None:
        while self._n_active:
            # As a graph, or fits on two threads would spend their time passing the GIL.
            self._rounds = self._rounds or self._memory.gpu.cuda.capture_graph(self._launch_rounds)
            for _ in range(_GRAPHS_A_LOOK):
                self._rounds()
            self.problems()

    def choose(self) -> None:
        is_long = self._n_variables > _MOST_SCANNED_A_THREAD * _THREADS
        self._launch("choice", "choose", 1, _MOST_THREADS if is_long else _THREADS)

    def improve(self) -> None:
        size, n_lanes = self._size, self._size // LANE_PLACES
        variant = {"SET_WARPS": n_lanes // _WARP}
        n_squares = math.comb(size // _WARP + 1, 2)
        self._launch("steps", "gather_set", n_squares, _WARP**2 // _GATHERED_ROWS, **variant)
        self._launch("steps", "solve", 1, n_lanes, **variant)
        n_tiles = min(ceil_div(self._n_variables, _THREADS), _MOST_GRID_HEIGHT)
        self._launch("pulls", "update", n_tiles, _THREADS, size * 4 * self._real.itemsize)

    def problems(self) -> HostArray:
        raise_if_cancelled()
        problems = self._memory.fetch(self._problems).view(PROBLEM)
        self._find_active(problems)
        return problems

    def _launch_rounds(self) -> None:
        for _ in range(_ROUNDS_A_GRAPH):
            self.choose()
            self.improve()

    def _find_active(self, problems: HostArray) -> None:
        """Blocks of a problem that has ended return at once, so the list is renewed only rarely."""
        active = np.flatnonzero(problems["status"] <= RUNNING)
        if not 0 < self._n_active < _LEAST_SHRINKAGE * len(active):
            self._n_active, self._rounds = len(active), None
            self._n_variables = int(problems["n_variables"][active].max(initial=1))
            self._active = self._memory.send(active.astype(np.int32))
            self._batch = struct_argument([*self._fields, self._active])

    def _launch(
        self, file: str, name: str, height: int, n_threads: int, shared: int = 0, **variant: int
    ) -> None:
        if self._n_active:
            kernel = _kernel(self._memory, file, name, REAL=self._real, **variant)
            kernel((self._n_active, height), (n_threads,), (self._batch,), shared)


def multiply_sparse(memory: GpuMemory, by_row: Csr, by_column: Csr, out: GpuArray) -> None:
    arguments = struct_argument(by_row[:3]), struct_argument(by_column[:3]), matrix_argument(out)
    _kernel(memory, "sparse", "scatter", REAL=out.dtype)((len(out),), (_THREADS,), arguments)


def add_terms(
    memory: GpuMemory, kernel: Kernel, terms: Terms, queries: Queries, out: GpuArray
) -> None:
    structs = map(struct_argument, (kernel, terms, queries))
    _kernel(memory, "decisions", "add_terms", REAL=terms.norms.dtype)(
        (ceil_div(len(out), _QUERY_GROUP),),
        (_THREADS,),
        (*structs, queries.products.shape[1], matrix_argument(out)),
    )


def _kernel(memory: GpuMemory, file: str, name: str, **macros: DType | int) -> Launch:
    return memory.gpu.kernel(f"svm/{file}", name, **macros)
