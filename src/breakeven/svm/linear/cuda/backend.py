"""The linear SVMs' CUDA backend, which launches the kernels in this folder."""

from typing import Any

import numpy as np

from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory
from breakeven.svm.linear.blocks import BlockBackend
from breakeven.svm.linear.structs import BLOCK_THREADS, N_ROW_SUMS, RowBlock, RowFactor, RowPass
from breakeven.utils.arrays import GpuArray, HostArray, ceil_div, slices

_BLOCK_WARPS = BLOCK_THREADS // 32
_BLOCKS_PER_MULTIPROCESSOR = 8
_MIN_ROWS_PER_WARP = 16


class CudaLinearBackend(BlockBackend):
    """Sums over the rows, computed by CUDA kernels and cuBLAS. blockIdx.y selects the problem."""

    memory: GpuMemory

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

    def _gram_of_rows(self, block: RowBlock, rows: HostArray, scales: HostArray) -> HostArray:
        xp, dim = self.memory.xp, block.n_columns + 1
        rows, scales, total = self._to_device(rows), self._to_device(scales), xp.zeros((dim, dim))
        for part in slices(len(rows), self.memory.block_bytes // (8 * dim)):
            tile = xp.zeros((part.stop - part.start, dim))
            grid, arguments = (ceil_div(len(tile), _BLOCK_WARPS),), (rows[part], scales[part])
            self._launch("gather_rows", grid, block, self._bias, *arguments, matrix_argument(tile))
            xp.add(total, tile.T @ tile, out=total)
        return self.memory.to_host(total)

    def _n_blocks(self, n_useful: int, n_problems: int) -> int:
        """The blocks for each problem: enough to fill the GPU, since the kernels loop."""
        filling = _BLOCKS_PER_MULTIPROCESSOR * self.memory.gpu.cuda.multiprocessors
        return min(n_useful, ceil_div(filling, n_problems))

    def _launch(self, name: str, grid: Any, block: RowBlock, bias: float, *arguments: Any) -> None:
        kernel = self.memory.gpu.kernel("svm/linear/cuda/products.cu", name, REAL=block.data.dtype)
        kernel(grid, (BLOCK_THREADS,), (struct_argument(block), np.float64(bias), *arguments))
