"""PCA's CPU backend, which divides each block's rows among a team of threads."""

import math
from functools import reduce
from itertools import combinations_with_replacement
from operator import add

import numpy as np

from breakeven.cpu.blas import blas_threads
from breakeven.cpu.team import Member, is_cancelled, run_team, static_range, team_size
from breakeven.data.memory import Csr
from breakeven.decomposition.blocks import BlockBackend, TileFunction, accumulate
from breakeven.decomposition.cpu import moments, multiply, sparse, standardize
from breakeven.decomposition.cpu.lines import LINES_PER_TILE, DenseLines
from breakeven.decomposition.moments import Moments
from breakeven.utils.arrays import HostArray, is_row_major, round_up, slices
from breakeven.utils.config import n_threads

# A thread is worth starting only for this much dense, sparse or BLAS work.
MIN_CELLS_PER_THREAD = 1 << 18
_MIN_ENTRIES_PER_THREAD = 1 << 16
_MIN_FLOPS_PER_THREAD = 1 << 24
# Each thread keeps its own column totals, which must be small beside its rows.
_MIN_ROWS_PER_THREAD = 64
# A thread's own tile stays in its cache, yet is large enough to hide the cost of a Python call.
_THREAD_TILE_BYTES = 2 << 20
_MIN_THREAD_TILE_ROWS = 256
# The size of a tile that all threads work on together.
_SHARED_TILE_BYTES = 32 << 20
# Up to this many columns, each thread sums a Gram matrix of its own, and BLAS is single-threaded.
MAX_NARROW_COLUMNS = 512
# With more vectors or shorter rows, tiles and BLAS are faster than the fused kernel.
MAX_FUSED_VECTORS = 8
MIN_FUSED_ROW_LENGTH = 64


class CpuPcaBackend(BlockBackend):
    """Products with the standardized data, computed by Numba kernels and BLAS."""

    @property
    def prefers_float32_gram(self) -> bool:
        n_rows, n_columns = self.shape
        return n_rows * n_columns * min(self.shape) > _MIN_FLOPS_PER_THREAD

    def _dense_moments(self, values: HostArray) -> Moments:
        chunks = np.zeros((_dense_team_size(values), 3, values.shape[1]))
        run_team(len(chunks), moments.chunk_moments, DenseLines.of(values), chunks)
        return reduce(add, (Moments(*chunk) for chunk in chunks))

    def _standardize(self, values: HostArray, out: HostArray) -> None:
        target = out if is_row_major(values) else out.T
        contiguous = target if target.flags.c_contiguous else np.empty(target.shape, target.dtype)
        size = team_size(values.size, MIN_CELLS_PER_THREAD)
        run_team(size, standardize.standardize, DenseLines.of(values), self._constants, contiguous)
        if contiguous is not target:
            target[...] = contiguous

    def _prefers_fused(self, values: HostArray, n_vectors: int) -> bool:
        has_short_rows = is_row_major(values) and values.shape[1] < MIN_FUSED_ROW_LENGTH
        return n_vectors <= MAX_FUSED_VECTORS and not has_short_rows

    def _project_fused(self, values: HostArray, vectors: HostArray, out: HostArray) -> None:
        scores = np.empty((len(vectors), len(values)), self.dtype)
        self._multiply(values, self._padded(vectors), scores, 0)
        out[...] = scores.T

    def _back_project_fused(self, values: HostArray, weights: HostArray) -> HostArray:
        no_vectors = np.empty((0, 0), self.dtype)
        return self._multiply(values, no_vectors, self._padded(weights), len(weights))

    def _normal_product_fused(self, values: HostArray, vectors: HostArray) -> HostArray:
        no_scores = np.empty((0, 0), self.dtype)
        return self._multiply(values, self._padded(vectors), no_scores, len(vectors))

    def _multiply(
        self, values: HostArray, vectors: HostArray, scores: HostArray, n_totals: int
    ) -> HostArray:
        """Run the fused kernel, and return the `n_totals` rows of its back-projection."""
        size, n_columns, lines = _dense_team_size(values), values.shape[1], DenseLines.of(values)
        shape = size, round_up(n_totals, 2), round_up(n_columns, LINES_PER_TILE)
        totals = np.zeros(shape if n_totals else (0, 0, 0))
        run_team(size, multiply.multiply, lines, self._constants, vectors, scores, totals)
        return totals.sum(axis=0)[:n_totals, :n_columns]

    def _padded(self, vectors: HostArray) -> HostArray:
        """Pad vectors with zeros, as the fused kernel requires."""
        count, length = vectors.shape
        padded = np.zeros((round_up(count, 2), round_up(length, LINES_PER_TILE)), self.dtype)
        padded[:count, :length] = vectors
        return padded

    def _sum_stored(self, values: Csr, shifts: HostArray) -> HostArray:
        totals = np.zeros((_sparse_team_size(values), len(shifts), 4))
        run_team(len(totals), sparse.sum_stored, values, shifts, totals)
        return totals.sum(axis=0).T

    def _project_stored(self, values: Csr, vectors: HostArray) -> HostArray:
        columns = _as_padded_columns(vectors)
        scores = np.empty((values.shape[0], columns.shape[1]))
        size = team_size(len(values.data), _MIN_ENTRIES_PER_THREAD)
        run_team(size, sparse.project_stored, values, self._constants, columns, scores)
        return scores[:, : len(vectors)]

    def _back_project_stored(self, values: Csr, weights: HostArray) -> HostArray:
        columns, size = _as_padded_columns(weights), _sparse_team_size(values)
        totals = np.zeros((size, values.shape[1], columns.shape[1]))
        run_team(size, sparse.back_project_stored, values, self._constants, columns, totals)
        return totals.sum(axis=0).T[: len(weights)]

    def _rows_per_tile(self, n_columns: int) -> int:
        return max(1, _SHARED_TILE_BYTES // (n_columns * self.dtype.itemsize))

    def _sum_over_tiles(
        self, values: HostArray | Csr, function: TileFunction, term_size: int
    ) -> HostArray:
        """Give each thread a run of tiles that fit in its cache, and add up the threads' sums."""
        n_rows, n_columns = values.shape
        tile_rows = _THREAD_TILE_BYTES // (n_columns * self.dtype.itemsize)
        tile_rows = min(max(tile_rows, _MIN_THREAD_TILE_ROWS), self._rows_per_tile(n_columns))
        tiles, order = list(slices(n_rows, tile_rows)), self._tile_order(values)

        def sum_tiles(member: Member) -> HostArray | None:
            buffer, total = np.empty(tile_rows * n_columns, self.dtype), None
            for rows in tiles[slice(*static_range(member, len(tiles), 1))]:
                if is_cancelled(member):
                    break
                flat = buffer[: (rows.stop - rows.start) * n_columns]
                tile = self._tile(values, rows, flat.reshape((-1, n_columns), order=order))
                total = accumulate(total, function(tile, rows))
            return total

        # The team is kept small enough that its tiles and totals take less memory than the data.
        # On wide data, BLAS gets the threads that this leaves idle.
        size = team_size(n_rows * n_columns, 2 * (tile_rows * n_columns + 2 * term_size))
        with blas_threads(n_threads() // size if n_columns > MAX_NARROW_COLUMNS else 1):
            return reduce(accumulate, run_team(size, sum_tiles))

    def _unrotated_gram(self, dim: int) -> HostArray:
        if dim > MAX_NARROW_COLUMNS:
            return super()._unrotated_gram(dim)
        parts = (
            self._sum_over_tiles(block.values, lambda tile, _: tile.T @ tile, dim * dim)
            for block in self.dataset.blocks()
        )
        return reduce(add, parts)

    def _strip_width(self, dim: int) -> int:
        """Choose strips that cut the upper triangle into about four squares per thread."""
        return min(512, max(64, round_up(int(dim / math.sqrt(8 * n_threads())), 16)))

    def _add_upper_gram(self, tile: HostArray, strips: list[slice], total: HostArray) -> None:
        squares = combinations_with_replacement(strips, 2)

        def add_squares(member: Member) -> None:
            # The threads share one iterator, so each square is computed exactly once.
            for rows, columns in squares:
                total[rows, columns] += tile[:, rows].T @ tile[:, columns]

        run_team(team_size(tile.size * len(total), _MIN_FLOPS_PER_THREAD), add_squares)


def _dense_team_size(values: HostArray) -> int:
    return team_size(values.size, max(MIN_CELLS_PER_THREAD, _MIN_ROWS_PER_THREAD * values.shape[1]))


def _sparse_team_size(values: Csr) -> int:
    return team_size(len(values.data), max(_MIN_ENTRIES_PER_THREAD, 4 * values.shape[1]))


def _as_padded_columns(vectors: HostArray) -> HostArray:
    """Transpose vectors into the layout that the sparse kernels read."""
    columns = np.zeros((vectors.shape[1], round_up(len(vectors), sparse.LANES)))
    columns[:, : len(vectors)] = vectors.T
    return columns
