"""PCA's stages on a GPU."""

from functools import cached_property
from typing import Literal, cast

import numpy as np

from breakeven.cuda.program import Launch
from breakeven.cuda.structs import matrix_argument
from breakeven.data.memory import Csr, GpuMemory
from breakeven.decomposition.moments import Moments
from breakeven.decomposition.stages import BlockStages, TileTerm, accumulate
from breakeven.utils.arrays import GpuArray, ceil_div, is_row_major, round_up, slices

# These agree with the constants in the kernels.
_THREADS = 256
_WARPS = _THREADS // 32
_ROWS_A_WARP = 4
_SQUARE_SIDE = 32
_SPARSE_WIDTH = 4

_BLOCKS_A_MULTIPROCESSOR = 16
_LEAST_TERMS_A_THREAD = 32
_MOST_TERMS_A_THREAD = 4096  # Bounds the rounding of a float32 sum.
_MOST_CHUNKS = 65535
_LEAST_TERMS_A_WARP = 128
MOST_THIN_VECTORS = 16
_ENTRIES_AT_ONCE = 1 << 22


class GpuStages(BlockStages):
    @property
    def memory(self) -> GpuMemory:
        return cast(GpuMemory, self.dataset.memory)

    @property
    def prefers_float32_gram(self) -> bool:
        """Data-centre cards multiply float64 as fast as float32, and a small Gram is no work."""
        return self.memory.gpu.cuda.float64_slowdown > 2 and min(self.shape) >= 256

    def _moments(self, values: GpuArray) -> Moments:
        n_rows, n_columns = values.shape
        lanes = min(_THREADS, 1 << (n_columns - 1).bit_length()) if is_row_major(values) else 1
        n_blocks = ceil_div(n_columns, lanes)
        chunk_rows = self._chunk_terms(n_rows, n_blocks, _THREADS // lanes)
        n_chunks = ceil_div(n_rows, chunk_rows)
        chunks = self.memory.xp.empty((n_chunks, n_columns, 3), np.float64)
        self._kernel("moments", "chunk_moments", values)(
            (n_blocks, n_chunks), (_THREADS,), (matrix_argument(values), lanes, chunk_rows, chunks)
        )
        self._kernel("moments", "merge_chunks", values)(
            (ceil_div(n_columns, _THREADS),), (_THREADS,), (chunks, n_chunks, n_columns)
        )
        return Moments(*self.memory.fetch(chunks[0]).T.copy())

    def _standardize(self, values: GpuArray, out: GpuArray) -> None:
        down, across = (ceil_div(length, _SQUARE_SIDE) for length in values.shape)
        source, target = (
            (matrix_argument(side), int(is_row_major(side))) for side in (values, out)
        )
        self._kernel("standardize", "standardize", values)(
            (down * across,), (_THREADS,), (*source, self._centrings, *target)
        )

    def _is_thin(self, values: GpuArray, n_vectors: int) -> bool:
        return n_vectors <= MOST_THIN_VECTORS

    def _project_thin(self, values: GpuArray, vectors: GpuArray, out: GpuArray) -> None:
        out[...] = self._multiply(values, self._grouped(vectors), transposed=False)[
            :, : len(vectors)
        ]

    def _back_project_thin(self, values: GpuArray, weights: GpuArray) -> GpuArray:
        return self._as_rows(
            self._multiply(values, self._grouped(weights), transposed=True), weights
        )

    def _normal_thin(self, values: GpuArray, vectors: GpuArray) -> GpuArray:
        scores = self._multiply(values, self._grouped(vectors), transposed=False)
        totals = self._multiply(values, scores.astype(self.dtype, copy=False), transposed=True)
        return self._as_rows(totals, vectors)

    def _grouped(self, vectors: GpuArray) -> GpuArray:
        """Vectors as columns, with zeros up to a whole number of groups."""
        count, length = vectors.shape
        grouped = self.memory.xp.zeros((length, round_up(count, _group_width(count))), self.dtype)
        grouped[:, :count] = vectors.T
        return grouped

    def _as_rows(self, grouped: GpuArray, like: GpuArray) -> GpuArray:
        return grouped.T[: len(like)].astype(np.float64, order="C")

    def _multiply(self, values: GpuArray, grouped: GpuArray, transposed: bool) -> GpuArray:
        data = values.T if transposed else values
        (n_rows, n_terms), count = data.shape, grouped.shape[1]
        if is_row_major(data) and n_terms >= _LEAST_TERMS_A_WARP:
            name, rows_a_block, threads_a_row = "multiply_along", _WARPS * _ROWS_A_WARP, 32
        else:
            name, rows_a_block, threads_a_row = "multiply_across", _THREADS, 1
        n_blocks, width = ceil_div(n_rows, rows_a_block), _group_width(count)
        chunk_terms = self._chunk_terms(n_terms, n_blocks, threads_a_row)
        partials = self.memory.xp.empty((ceil_div(n_terms, chunk_terms), n_rows, count), self.dtype)
        self._kernel("multiply", name, values, WIDTH=width, TRANSPOSED=int(transposed))(
            (n_blocks, len(partials), count // width),
            (_THREADS,),
            (matrix_argument(data), self._centrings, grouped, chunk_terms, partials),
        )
        return partials[0] if len(partials) == 1 else partials.sum(axis=0, dtype=np.float64)

    def _chunk_terms(self, n_terms: int, n_blocks: int, threads_a_sum: int) -> int:
        """Cut sums into as few chunks as it takes to fill the card."""
        wanted_blocks = _BLOCKS_A_MULTIPROCESSOR * self.memory.gpu.cuda.multiprocessors
        terms = ceil_div(n_terms, max(1, wanted_blocks // n_blocks) * threads_a_sum)
        terms = min(max(terms, _LEAST_TERMS_A_THREAD), _MOST_TERMS_A_THREAD)
        return max(terms * threads_a_sum, ceil_div(n_terms, _MOST_CHUNKS))

    def _sum_stored(self, values: Csr, centres: GpuArray) -> GpuArray:
        xp = self.memory.xp
        totals = xp.zeros((4, len(centres)))
        for part in slices(len(values.data), _ENTRIES_AT_ONCE):
            data, columns = values.data[part], values.indices[part]
            distances = xp.where(is_seen := data == data, data - centres[columns], 0)
            terms = xp.ones_like(distances), is_seen, distances, distances * distances
            for total, term in zip(totals, terms, strict=True):
                total += xp.bincount(columns, term.astype(np.float64), minlength=len(centres))
        return totals

    def _project_stored(self, values: Csr, vectors: GpuArray) -> GpuArray:
        scores = self.memory.xp.empty((values.shape[0], len(vectors)), np.float64)
        self._multiply_stored("project_stored", values, vectors, scores)
        return scores

    def _back_project_stored(self, values: Csr, weights: GpuArray) -> GpuArray:
        totals = self.memory.xp.zeros((values.shape[1], len(weights)), np.float64)
        self._multiply_stored("back_project_stored", values, weights, totals)
        return totals.T

    def _multiply_stored(self, name: str, values: Csr, vectors: GpuArray, out: GpuArray) -> None:
        columns = self.memory.xp.ascontiguousarray(vectors.T)
        self._kernel("sparse", name, values.data)(
            (ceil_div(values.shape[0], _WARPS), ceil_div(len(vectors), _SPARSE_WIDTH)),
            (_THREADS,),
            (*values[:3], self._centrings, matrix_argument(columns), matrix_argument(out)),
        )

    def _tile_rows(self, n_columns: int) -> int:
        return max(1, self.memory.block_bytes // (n_columns * self.dtype.itemsize))

    def _tile_order(self, values: GpuArray | Csr) -> Literal["F"]:
        return "F"  # Then a strip of columns is contiguous, and CuPy multiplies it without a copy.

    def _sum_tiles(self, values: GpuArray | Csr, term: TileTerm, term_cells: int) -> GpuArray:
        total = None
        for rows in slices(values.shape[0], self._tile_rows(values.shape[1])):
            total = accumulate(total, term(self._tile(values, rows), rows))
        return total

    def _strip_width(self, order: int) -> int:
        return max(512, round_up(order // 16, 128))

    def _add_upper_gram(self, tile: GpuArray, strips: list[slice], total: GpuArray) -> None:
        for strip in strips:
            total[strip, strip.start :] += tile[:, strip].T @ tile[:, strip.start :]

    @cached_property
    def _centrings(self) -> GpuArray:
        """The constants as an array of the kernels' `Centring`."""
        return self.memory.xp.ascontiguousarray(self._constants.T)

    def _kernel(self, file: str, name: str, values: GpuArray, **macros: int) -> Launch:
        gpu = self.memory.gpu
        return gpu.kernel(
            f"decomposition/{file}", name, VALUE=values.dtype, REAL=self.dtype, **macros
        )


def _group_width(n_vectors: int) -> int:
    return 4 if n_vectors <= 4 else 8
