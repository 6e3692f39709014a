"""PCA's CUDA backend, which launches the kernels in this folder."""

from functools import cached_property
from typing import Any, Literal, cast

import numpy as np

from breakeven.cuda.structs import matrix_argument
from breakeven.data.memory import Csr, GpuMemory
from breakeven.decomposition import structs
from breakeven.decomposition.blocks import BlockBackend, TileFunction, accumulate
from breakeven.decomposition.moments import Moments
from breakeven.decomposition.structs import BLOCK_THREADS, BLOCK_WARPS, ColumnMoments
from breakeven.utils.arrays import (
    DType,
    GpuArray,
    HostArray,
    ceil_div,
    is_row_major,
    round_up,
    slices,
)

_BLOCKS_PER_MULTIPROCESSOR = 16
# The maximum bounds the rounding error of a float32 sum.
_MIN_TERMS_PER_THREAD, _MAX_TERMS_PER_THREAD = 32, 4096
_MAX_CHUNKS = 65535  # CUDA allows no more blocks in a grid's y dimension.
_MIN_TERMS_PER_WARP = 128
# With more vectors, tiles and cuBLAS are faster than the fused kernels.
MAX_FUSED_VECTORS = 16


class CudaPcaBackend(BlockBackend):
    """Products with the standardized data, computed by CUDA kernels and cuBLAS."""

    @property
    def memory(self) -> GpuMemory:
        return cast(GpuMemory, self.dataset.memory)

    @property
    def prefers_float32_gram(self) -> bool:
        # Data-centre cards multiply float64 as fast as float32, and a small matrix is cheap anyway.
        return self.memory.gpu.cuda.float64_slowdown > 2 and min(self.shape) >= 256

    def _dense_moments(self, values: GpuArray) -> Moments:
        (n_rows, n_columns), record = values.shape, ColumnMoments.dtype
        width = min(BLOCK_THREADS, 1 << (n_columns - 1).bit_length()) if is_row_major(values) else 1
        n_blocks = ceil_div(n_columns, width)
        chunk_rows = self._terms_per_chunk(n_rows, n_blocks, BLOCK_THREADS // width)
        n_chunks = ceil_div(n_rows, chunk_rows)
        chunks = self.memory.xp.empty((n_chunks, n_columns * record.itemsize), np.uint8)
        arguments = matrix_argument(values), width, chunk_rows, chunks
        self._launch("moments.cu", "chunk_moments", values.dtype, (n_blocks, n_chunks), arguments)
        grid = (ceil_div(n_columns, BLOCK_THREADS),)
        self._launch(
            "moments.cu", "merge_chunks", values.dtype, grid, (chunks, n_chunks, n_columns)
        )
        merged = self.memory.to_host(chunks[0]).view(record)
        return Moments(*(merged[field].copy() for field in Moments._fields))

    def _standardize(self, values: GpuArray, out: GpuArray) -> None:
        down, across = (ceil_div(length, structs.SQUARE_SIDE) for length in values.shape)
        source = matrix_argument(values), int(is_row_major(values))
        target = matrix_argument(out), int(is_row_major(out))
        arguments = *source, self._standardizers, *target
        self._launch("standardize.cu", "standardize", values.dtype, (down * across,), arguments)

    def _prefers_fused(self, values: GpuArray, n_vectors: int) -> bool:
        return n_vectors <= MAX_FUSED_VECTORS

    def _project_fused(self, values: GpuArray, vectors: GpuArray, out: GpuArray) -> None:
        scores = self._multiply(values, self._as_padded_columns(vectors), transposed=False)
        self.memory.xp.copyto(out, scores[:, : len(vectors)])

    def _back_project_fused(self, values: GpuArray, weights: GpuArray) -> GpuArray:
        totals = self._multiply(values, self._as_padded_columns(weights), transposed=True)
        return self.memory.xp.ascontiguousarray(totals.T[: len(weights)], np.float64)

    def _normal_product_fused(self, values: GpuArray, vectors: GpuArray) -> GpuArray:
        scores = self._multiply(values, self._as_padded_columns(vectors), transposed=False)
        scores = self.memory.xp.astype(scores, self.dtype, copy=False)
        totals = self._multiply(values, scores, transposed=True)
        return self.memory.xp.ascontiguousarray(totals.T[: len(vectors)], np.float64)

    def _as_padded_columns(self, vectors: GpuArray) -> GpuArray:
        """Transpose vectors, and add columns of zeros to fill the fused kernels' last group."""
        count, length = vectors.shape
        columns = self.memory.xp.zeros((length, round_up(count, _group_width(count))), self.dtype)
        self.memory.xp.copyto(columns[:, :count], vectors.T)
        return columns

    def _multiply(self, values: GpuArray, columns: GpuArray, transposed: bool) -> GpuArray:
        """Return A columns, or Aᵀ columns, from whichever fused kernel suits the memory layout."""
        data = values.T if transposed else values
        (n_rows, n_terms), count = data.shape, columns.shape[1]
        if is_row_major(data) and n_terms >= _MIN_TERMS_PER_WARP:
            name, threads_per_row = "multiply_by_warps", 32
            n_blocks = ceil_div(n_rows, BLOCK_WARPS * structs.ROWS_PER_WARP)
        else:
            name, threads_per_row = "multiply_by_threads", 1
            n_blocks = ceil_div(n_rows, BLOCK_THREADS)
        width = _group_width(count)
        chunk_terms = self._terms_per_chunk(n_terms, n_blocks, threads_per_row)
        partials = self.memory.xp.empty((ceil_div(n_terms, chunk_terms), n_rows, count), self.dtype)
        grid = n_blocks, len(partials), count // width
        arguments = matrix_argument(data), self._standardizers, columns, chunk_terms, partials
        macros = {"WIDTH": width, "TRANSPOSED": int(transposed)}
        self._launch("multiply.cu", name, values.dtype, grid, arguments, **macros)
        return partials[0] if len(partials) == 1 else partials.sum(axis=0, dtype=np.float64)

    def _terms_per_chunk(self, n_terms: int, n_blocks: int, threads_per_sum: int) -> int:
        """Cut long sums into just enough chunks to fill the GPU, at `n_blocks` blocks per chunk."""
        target_blocks = _BLOCKS_PER_MULTIPROCESSOR * self.memory.gpu.cuda.multiprocessors
        per_thread = ceil_div(n_terms, max(1, target_blocks // n_blocks) * threads_per_sum)
        per_thread = min(max(per_thread, _MIN_TERMS_PER_THREAD), _MAX_TERMS_PER_THREAD)
        return max(per_thread * threads_per_sum, ceil_div(n_terms, _MAX_CHUNKS))

    def _sum_stored(self, values: Csr, shifts: HostArray) -> HostArray:
        memory, n_entries = self.memory, len(values.data)
        totals = memory.xp.zeros((len(shifts), 4))
        arguments = values.data, values.indices, n_entries, memory.to_device(shifts), totals
        grid = (max(ceil_div(n_entries, BLOCK_THREADS), 1),)
        self._launch("sparse.cu", "sum_stored", values.data.dtype, grid, arguments)
        return memory.to_host(totals).T

    def _project_stored(self, values: Csr, vectors: GpuArray) -> GpuArray:
        scores = self.memory.xp.empty((values.shape[0], len(vectors)), np.float64)
        self._launch_sparse("project_stored", values, vectors, scores)
        return scores

    def _back_project_stored(self, values: Csr, weights: GpuArray) -> GpuArray:
        totals = self.memory.xp.zeros((values.shape[1], len(weights)), np.float64)
        self._launch_sparse("back_project_stored", values, weights, totals)
        return totals.T

    def _launch_sparse(self, name: str, values: Csr, vectors: GpuArray, out: GpuArray) -> None:
        columns = self.memory.xp.ascontiguousarray(vectors.T)
        n_groups = ceil_div(len(vectors), structs.SPARSE_GROUP_WIDTH)
        grid = ceil_div(values.shape[0], BLOCK_WARPS), n_groups
        arguments = *values[:3], self._standardizers, matrix_argument(columns), matrix_argument(out)
        self._launch("sparse.cu", name, values.data.dtype, grid, arguments)

    def _rows_per_tile(self, n_columns: int) -> int:
        return max(1, self.memory.block_bytes // (n_columns * self.dtype.itemsize))

    def _tile_order(self, values: GpuArray | Csr) -> Literal["F"]:
        return "F"  # A strip of columns is then contiguous, so CuPy multiplies it without a copy.

    def _sum_over_tiles(
        self, values: GpuArray | Csr, function: TileFunction, term_size: int
    ) -> GpuArray:
        total = None
        for rows in slices(values.shape[0], self._rows_per_tile(values.shape[1])):
            total = accumulate(total, function(self._tile(values, rows), rows))
        return total

    def _strip_width(self, dim: int) -> int:
        return max(512, round_up(dim // 16, 128))

    def _add_upper_gram(self, tile: GpuArray, strips: list[slice], total: GpuArray) -> None:
        for strip in strips:
            part = total[strip, strip.start :]
            self.memory.xp.add(part, tile[:, strip].T @ tile[:, strip.start :], out=part)

    @cached_property
    def _standardizers(self) -> GpuArray:
        """The constants with one row per column of the data: an array of `ColumnStandardizer`."""
        return self.memory.xp.ascontiguousarray(self._constants.T)

    def _launch(
        self, file: str, name: str, dtype: DType, grid: Any, arguments: Any, **macros: int
    ) -> None:
        """Launch a kernel, compiled for data of `dtype` and for products in this backend's."""
        gpu = self.memory.gpu
        kernel = gpu.kernel(
            f"decomposition/cuda/{file}", name, VALUE=dtype, REAL=self.dtype, **macros
        )
        kernel(grid, (BLOCK_THREADS,), arguments)


def _group_width(n_vectors: int) -> int:
    """Return the number of vectors that one block of a fused kernel takes."""
    return 4 if n_vectors <= 4 else 8
