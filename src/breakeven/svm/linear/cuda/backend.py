"""The linear SVMs' CUDA backend, which launches the kernels in this folder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory
from breakeven.svm.linear.blocks import BlockBackend
from breakeven.svm.linear.params import BinaryProblem, Objective
from breakeven.svm.linear.structs import BLOCK_THREADS, N_ROW_SUMS, RowBlock, RowFactor, RowPass
from breakeven.utils.arrays import GpuArray, HostArray, ceil_div, slices

_BLOCK_WARPS = BLOCK_THREADS // 32
_BLOCKS_PER_MULTIPROCESSOR = 8
_MIN_ROWS_PER_WARP = 16


class _Grams(NamedTuple):
    """For each problem, the diagonal of the last A, and XᵀAX."""

    weights: GpuArray
    matrices: GpuArray


class CudaLinearBackend(BlockBackend):
    """Sums over the rows, computed by CUDA kernels and cuBLAS. blockIdx.y selects the problem."""

    memory: GpuMemory

    def set_problems(self, problems: Sequence[BinaryProblem], objective: Objective) -> None:
        self._grams: _Grams | None = None
        super().set_problems(problems, objective)

    def evaluate_rows(
        self, live: HostArray, row_pass: RowPass, lengths: HostArray, widths: HostArray
    ) -> HostArray:
        n_blocks = self._n_blocks(ceil_div(self.source.n_rows, BLOCK_THREADS), len(live))
        sums = self.memory.xp.empty((len(live), n_blocks, N_ROW_SUMS), np.float64)
        steps = self._to_device(np.column_stack([live, lengths, widths]))
        kernel = self.memory.gpu.kernel("svm/linear/cuda/losses.cu", "evaluate_rows")
        arguments = struct_argument(self._state), int(row_pass), steps, sums
        kernel((n_blocks, len(live)), (BLOCK_THREADS,), arguments)
        return self.memory.to_host(sums).sum(axis=1)

    def _multiply(
        self, block: RowBlock, bias: float, live: GpuArray, vectors: GpuArray, out: GpuArray
    ) -> None:
        grid = self._n_blocks(ceil_div(block.n_rows, _BLOCK_WARPS), len(live)), len(live)
        self._launch("row_scores", grid, block, bias, live, vectors, matrix_argument(out))

    def _sum_block(
        self, block: RowBlock, factor: RowFactor, live: GpuArray, vectors: GpuArray
    ) -> HostArray:
        state, xp = struct_argument(self._state), self.memory.xp
        factors = xp.empty((len(live), block.n_rows), np.float64)
        grid = self._n_blocks(ceil_div(block.n_rows, _BLOCK_WARPS), len(live)), len(live)
        arguments = int(factor), state, live, vectors, factors
        self._launch("row_factors", grid, block, self._bias, *arguments)
        totals = xp.zeros((len(live), block.n_columns + 1))
        n_blocks = ceil_div(block.n_rows, _BLOCK_WARPS * _MIN_ROWS_PER_WARP)
        grid = self._n_blocks(n_blocks, len(live)), len(live)
        is_squared = int(factor == RowFactor.DIAGONAL)
        self._launch("sum_rows", grid, block, self._bias, is_squared, factors, totals)
        return self.memory.to_host(totals)

    def gram(self, live: HostArray) -> HostArray:
        if self._grams is None:
            self._grams = self._start_grams(live[:1])
        self._update_grams(self._grams, live)
        return self.memory.to_host(self._grams.matrices)[live]

    def _start_grams(self, first: HostArray) -> _Grams:
        """Problems start with nearly the same active rows, so all begin from the first's matrix."""
        xp, shape, dim = self.memory.xp, self._state.scores.shape, self.source.n_columns + 1
        grams = _Grams(xp.zeros(shape), xp.zeros((shape[0], dim, dim)))
        self._update_grams(grams, first)
        for array in grams:
            by_problem = array.reshape(len(array), -1)
            xp.copyto(by_problem, xp.copy(by_problem[int(first[0])]))
        return grams

    def _update_grams(self, grams: _Grams, live: HostArray) -> None:
        xp, dim = self.memory.xp, self.source.n_columns + 1
        _, n_changed, n_active = self._list_changes(grams, live, 0, self.source.n_rows)
        for problem in live[n_changed > n_active].tolist():
            grams.weights[problem].fill(0)
            grams.matrices[problem].fill(0)
        state = struct_argument(self._state)
        for block in self._blocks() if n_changed.any() else ():
            rows, counts, _ = self._list_changes(grams, live, block.first_row, block.n_rows)
            for index, (problem, count) in enumerate(zip(live.tolist(), counts, strict=True)):
                total = grams.matrices[problem]
                for part in slices(int(count), self.memory.block_bytes // (16 * dim)):
                    tiles = xp.zeros((2, part.stop - part.start, dim))
                    grid, listed = (ceil_div(tiles.shape[1], _BLOCK_WARPS),), rows[index, part]
                    arguments = state, problem, listed, len(listed), grams.weights, tiles
                    self._launch("gather_changes", grid, block, self._bias, *arguments)
                    xp.add(total, tiles[0].T @ tiles[1], out=total)

    def _list_changes(
        self, grams: _Grams, live: HostArray, first_row: int, n_rows: int
    ) -> tuple[GpuArray, HostArray, HostArray]:
        """Return each problem's changed rows in a range, their number, and that of active rows."""
        xp = self.memory.xp
        rows, counts = xp.empty((len(live), n_rows), np.int32), xp.zeros((len(live), 2), np.int32)
        grid = self._n_blocks(ceil_div(n_rows, BLOCK_THREADS), len(live)), len(live)
        arguments = struct_argument(self._state), self._to_device(live), grams.weights, first_row
        kernel = self.memory.gpu.kernel("svm/linear/cuda/losses.cu", "list_changes")
        kernel(grid, (BLOCK_THREADS,), (*arguments, n_rows, rows, counts))
        n_changed, n_active = self.memory.to_host(counts).T
        return rows, n_changed, n_active

    def _n_blocks(self, n_useful: int, n_problems: int) -> int:
        """The blocks for each problem: enough to fill the GPU, since the kernels loop."""
        filling = _BLOCKS_PER_MULTIPROCESSOR * self.memory.gpu.cuda.multiprocessors
        return min(n_useful, ceil_div(filling, n_problems))

    def _launch(self, name: str, grid: Any, block: RowBlock, bias: float, *arguments: Any) -> None:
        kernel = self.memory.gpu.kernel("svm/linear/cuda/products.cu", name, REAL=block.data.dtype)
        kernel(grid, (BLOCK_THREADS,), (struct_argument(block), np.float64(bias), *arguments))
