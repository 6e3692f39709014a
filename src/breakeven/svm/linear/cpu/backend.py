"""The linear SVMs' CPU backend, which divides each block's rows among a team of threads."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from breakeven.cpu.team import Member, is_cancelled, run_team, static_range, team_size
from breakeven.svm.linear.blocks import BlockBackend
from breakeven.svm.linear.cpu import dual_descent, losses, primal_descent, products
from breakeven.svm.linear.params import BinaryProblem, Limits, Objective, Solution
from breakeven.svm.linear.structs import N_ROW_SUMS, RowBlock, RowFactor, RowPass
from breakeven.utils.arrays import HostArray, slices

MIN_CELLS_PER_THREAD = 1 << 17
_MIN_ROWS_PER_THREAD = 1 << 14
_MIN_FLOPS_PER_THREAD = 1 << 23
_TILE_ROWS = 512


class _Gram(NamedTuple):
    """XᵀAX, and the diagonal of the A that it was computed for."""

    weights: HostArray
    matrix: HostArray


class CpuLinearBackend(BlockBackend):
    """Sums over the rows, computed by Numba kernels and BLAS."""

    def set_problems(self, problems: Sequence[BinaryProblem], objective: Objective) -> None:
        super().set_problems(problems, objective)
        self._grams = dict[int, _Gram]()

    def descend(self, Cs: Sequence[float], limits: Limits, max_passes: int) -> list[Solution]:
        if self._resident is None or len(self._resident) > 1:
            return []
        form = primal_descent if self._has_l1_penalty else dual_descent
        return form.solve_path(self._resident[0], self._state, self._bias, Cs, limits, max_passes)

    def evaluate_rows(
        self, live: HostArray, row_pass: RowPass, lengths: HostArray, widths: HostArray
    ) -> HostArray:
        size = team_size(len(live) * self.source.n_rows, _MIN_ROWS_PER_THREAD)
        sums = np.empty((size, len(live), N_ROW_SUMS))
        arguments = self._state, int(row_pass), live, lengths, widths
        run_team(size, losses.evaluate_rows, *arguments, sums)
        return sums.sum(axis=0)

    def gram(self, live: HostArray) -> HostArray:
        dim = self.source.n_columns + 1
        empty = latest = _Gram(np.zeros(self.source.n_rows), np.zeros((dim, dim)))
        for problem in live.tolist():
            weights = np.abs(self._state.signed_weights[problem]) * self._state.is_active[problem]
            known = empty, self._grams.get(problem, latest)
            base = min(known, key=lambda gram: np.count_nonzero(gram.weights != weights))
            change = weights - base.weights
            matrix = base.matrix + self._weighted_gram(change) - self._weighted_gram(-change)
            self._grams[problem] = latest = _Gram(weights, matrix)
        return np.array([self._grams[problem].matrix for problem in live.tolist()])

    def _multiply(
        self, block: RowBlock, bias: float, live: HostArray, vectors: HostArray, out: HostArray
    ) -> None:
        size = team_size(len(live) * len(block.data), MIN_CELLS_PER_THREAD)
        run_team(size, products.multiply, block, bias, live, vectors, out)

    def _sum_block(
        self, block: RowBlock, factor: RowFactor, live: HostArray, vectors: HostArray
    ) -> HostArray:
        # Each thread keeps its own totals, which must be small beside its rows.
        size = team_size(len(block.data), max(MIN_CELLS_PER_THREAD / len(live), block.n_columns))
        totals = np.zeros((size, len(live), block.n_columns + 1))
        arguments = block, self._bias, int(factor), self._state, live, vectors
        run_team(size, products.sum_rows, *arguments, totals)
        return totals.sum(axis=0)

    def _weighted_gram(self, weights: HostArray) -> HostArray | float:
        """Sum weight x xᵀ over the rows whose weight is positive."""
        total: HostArray | float = 0.0
        for block in self._blocks() if (weights > 0).any() else ():
            in_block = weights[block.first_row :][: block.n_rows]
            if len(rows := np.flatnonzero(in_block > 0)):
                total = total + self._gram_of_rows(block, rows, np.sqrt(in_block[rows]))
        return total

    def _gram_of_rows(self, block: RowBlock, rows: HostArray, scales: HostArray) -> HostArray:
        """Return the Gram matrix of those rows, each times its scale."""
        dim, parts = block.n_columns + 1, list(slices(len(rows), _TILE_ROWS))

        def sum_tiles(member: Member) -> HostArray:
            buffer, total = np.empty((_TILE_ROWS, dim)), np.zeros((dim, dim))
            for part in parts[slice(*static_range(member, len(parts), 1))]:
                if is_cancelled(member):
                    break
                tile = buffer[: part.stop - part.start]
                products.gather(block, self._bias, rows[part], scales[part], tile)
                total += tile.T @ tile
            return total

        size = min(team_size(len(rows) * dim * dim, _MIN_FLOPS_PER_THREAD), len(parts))
        return reduce(add, run_team(size, sum_tiles))
