"""PCA's stages on the CPU."""

import math
from functools import reduce
from itertools import combinations_with_replacement
from operator import add

import numpy as np

from breakeven.cpu.blas import blas_threads
from breakeven.cpu.team import Member, is_cancelled, run_team, share, team_size
from breakeven.data.memory import Csr
from breakeven.decomposition.cpu import dense, sparse
from breakeven.decomposition.cpu.dense import LINES, Lines
from breakeven.decomposition.moments import Moments
from breakeven.decomposition.stages import BlockStages, TileTerm, accumulate
from breakeven.utils.arrays import HostArray, is_row_major, round_up, slices
from breakeven.utils.config import n_threads

LEAST_SHARE_CELLS = 1 << 18
_LEAST_SHARE_ENTRIES = 1 << 16
_LEAST_SHARE_FLOPS = 1 << 24
# Each member keeps totals of its own, so it must have enough rows to dwarf them.
_LEAST_SHARE_ROWS = 64
_PRIVATE_TILE_BYTES = 2 << 20  # Stays in cache, yet dwarfs the Python call that it costs.
_LEAST_PRIVATE_TILE_ROWS = 256
_SHARED_TILE_BYTES = 32 << 20
WIDEST_PRIVATE_GRAM = 512
MOST_THIN_VECTORS = 8
LEAST_THIN_ROW_LENGTH = 64


class CpuStages(BlockStages):
    @property
    def prefers_float32_gram(self) -> bool:
        n_rows, n_columns = self.shape
        return n_rows * n_columns * min(self.shape) > _LEAST_SHARE_FLOPS

    def _moments(self, values: HostArray) -> Moments:
        parts = np.zeros((_team_for(values), 3, values.shape[1]))
        run_team(len(parts), dense.moments, Lines.of(values), parts)
        return reduce(add, (Moments(*part) for part in parts))

    def _standardize(self, values: HostArray, out: HostArray) -> None:
        lines = out if is_row_major(values) else out.T
        draft = lines if lines.flags.c_contiguous else np.empty(lines.shape, lines.dtype)
        size = team_size(values.size, LEAST_SHARE_CELLS)
        run_team(size, dense.standardize, Lines.of(values), self._constants, draft)
        if draft is not lines:
            lines[...] = draft

    def _is_thin(self, values: HostArray, n_vectors: int) -> bool:
        has_short_rows = is_row_major(values) and values.shape[1] < LEAST_THIN_ROW_LENGTH
        return n_vectors <= MOST_THIN_VECTORS and not has_short_rows

    def _project_thin(self, values: HostArray, vectors: HostArray, out: HostArray) -> None:
        scores = np.empty((len(vectors), len(values)), self.dtype)
        self._multiply(values, self._padded(vectors), scores, 0)
        out[...] = scores.T

    def _back_project_thin(self, values: HostArray, weights: HostArray) -> HostArray:
        return self._multiply(values, self._nothing, self._padded(weights), len(weights))

    def _normal_thin(self, values: HostArray, vectors: HostArray) -> HostArray:
        return self._multiply(values, self._padded(vectors), self._nothing, len(vectors))

    def _multiply(
        self, values: HostArray, vectors: HostArray, scores: HostArray, n_totals: int
    ) -> HostArray:
        size, n_columns = _team_for(values), values.shape[1]
        shape = (size, round_up(n_totals, 2), round_up(n_columns, LINES)) if n_totals else (0, 0, 0)
        totals = np.zeros(shape)
        run_team(size, dense.multiply, Lines.of(values), self._constants, vectors, scores, totals)
        return totals.sum(axis=0)[:n_totals, :n_columns]

    def _padded(self, vectors: HostArray) -> HostArray:
        count, length = vectors.shape
        padded = np.zeros((round_up(count, 2), round_up(length, LINES)), self.dtype)
        padded[:count, :length] = vectors
        return padded

    @property
    def _nothing(self) -> HostArray:
        return np.empty((0, 0), self.dtype)

    def _sum_stored(self, values: Csr, centres: HostArray) -> HostArray:
        totals = np.zeros((_sparse_team_for(values), len(centres), 4))
        run_team(len(totals), sparse.sum_stored, values, centres, totals)
        return totals.sum(axis=0).T

    def _project_stored(self, values: Csr, vectors: HostArray) -> HostArray:
        columns = _as_lanes(vectors)
        scores = np.empty((values.shape[0], columns.shape[1]))
        size = team_size(len(values.data), _LEAST_SHARE_ENTRIES)
        run_team(size, sparse.project_stored, values, self._constants, columns, scores)
        return scores[:, : len(vectors)]

    def _back_project_stored(self, values: Csr, weights: HostArray) -> HostArray:
        columns, size = _as_lanes(weights), _sparse_team_for(values)
        totals = np.zeros((size, values.shape[1], columns.shape[1]))
        run_team(size, sparse.back_project_stored, values, self._constants, columns, totals)
        return totals.sum(axis=0).T[: len(weights)]

    def _tile_rows(self, n_columns: int) -> int:
        return max(1, _SHARED_TILE_BYTES // (n_columns * self.dtype.itemsize))

    def _sum_tiles(self, values: HostArray | Csr, term: TileTerm, term_cells: int) -> HostArray:
        """Each member works alone, on tiles that stay in its cache, with a one-thread BLAS."""
        n_rows, n_columns = values.shape
        tile_rows = _PRIVATE_TILE_BYTES // (n_columns * self.dtype.itemsize)
        tile_rows = min(max(tile_rows, _LEAST_PRIVATE_TILE_ROWS), self._tile_rows(n_columns))
        tiles, order = list(slices(n_rows, tile_rows)), self._tile_order(values)

        def sum_share(member: Member) -> HostArray | None:
            space, total = np.empty(tile_rows * n_columns, self.dtype), None
            for rows in tiles[slice(*share(member, len(tiles), 1))]:
                if is_cancelled(member):
                    break
                cells = space[: (rows.stop - rows.start) * n_columns]
                tile = self._tile(values, rows, cells.reshape((-1, n_columns), order=order))
                total = accumulate(total, term(tile, rows))
            return total

        # Where tiles and totals for every thread would rival the data, BLAS does the threading.
        size = team_size(n_rows * n_columns, 2 * (tile_rows * n_columns + 2 * term_cells))
        with blas_threads(n_threads() // size if n_columns > WIDEST_PRIVATE_GRAM else 1):
            return reduce(accumulate, run_team(size, sum_share))

    def _gram(self, order: int) -> HostArray:
        if order > WIDEST_PRIVATE_GRAM:
            return super()._gram(order)
        parts = (
            self._sum_tiles(block.values, lambda tile, _: tile.T @ tile, order * order)
            for block in self.dataset.blocks()
        )
        return reduce(add, parts)

    def _strip_width(self, order: int) -> int:
        """Narrow enough that every thread gets about four squares of the triangle."""
        return min(512, max(64, round_up(int(order / math.sqrt(8 * n_threads())), 16)))

    def _add_upper_gram(self, tile: HostArray, strips: list[slice], total: HostArray) -> None:
        squares = combinations_with_replacement(strips, 2)

        def add_squares(member: Member) -> None:
            for upper, right in squares:  # One iterator, so each square goes to one member.
                total[upper, right] += tile[:, upper].T @ tile[:, right]

        run_team(team_size(tile.size * len(total), _LEAST_SHARE_FLOPS), add_squares)


def _team_for(values: HostArray) -> int:
    return team_size(values.size, max(LEAST_SHARE_CELLS, _LEAST_SHARE_ROWS * values.shape[1]))


def _sparse_team_for(values: Csr) -> int:
    return team_size(len(values.data), max(_LEAST_SHARE_ENTRIES, 4 * values.shape[1]))


def _as_lanes(vectors: HostArray) -> HostArray:
    columns = np.zeros((vectors.shape[1], round_up(len(vectors), sparse.LANES)))
    columns[:, : len(vectors)] = vectors.T
    return columns
