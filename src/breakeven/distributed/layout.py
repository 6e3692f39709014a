"""Where an input's pieces are, and their assignment to workers.

A piece is a range of rows that goes to one worker whole: a Dask partition, a Parquet row group, or
a slice of the client's array.
"""

from typing import NamedTuple

import numpy as np

from breakeven.utils.arrays import HostArray

MAX_SLICES = 1024


class PieceLayout(NamedTuple):
    """The size and the location of each piece of one input."""

    sizes: HostArray  # Each piece has at least one row.
    holders: list[list[str]] | None = None  # For Dask's partitions, these workers hold each.
    is_sent: bool = False  # The client sends the rows.
    is_file: bool = False  # The workers read the rows from files.
    is_on_gpu: bool = False

    @classmethod
    def of_slices(cls, n_rows: int, is_sent: bool) -> "PieceLayout":
        count = min(n_rows, MAX_SLICES)
        return cls(np.diff(np.arange(count + 1) * n_rows // count), is_sent=is_sent)

    def rows(self, pieces: HostArray) -> HostArray:
        """The half-open range [start, stop) of each of those pieces."""
        stops = np.cumsum(self.sizes)
        return np.column_stack([stops - self.sizes, stops])[pieces]

    def rows_held_by(self, worker: str) -> int:
        return (
            int(self.sizes[[worker in held for held in self.holders]].sum()) if self.holders else 0
        )

    def rows_to_move(self, owners: HostArray, workers: list[str]) -> HostArray:
        """The number of rows that each worker must fetch from others."""
        if self.holders is None:
            return np.zeros(len(workers))
        is_away = [
            workers[rank] not in held for rank, held in zip(owners, self.holders, strict=True)
        ]
        return np.bincount(owners, self.sizes * is_away, len(workers))

    def assign(self, workers: list[str], portions: HostArray, rebalances: bool) -> HostArray:
        """Give each piece a rank, so that the workers get about those fractions of the rows.

        Pieces are placed greedily, largest first. One stays on a worker that holds it, unless
        `rebalances` is set and that worker has its quota.
        """
        quotas = portions * self.sizes.sum()
        if self.holders is None:
            return self._assign_in_order(quotas)
        ranks = {worker: rank for rank, worker in enumerate(workers)}
        owners, loads = np.full(len(self.sizes), -1), np.zeros(len(workers))
        largest_first = np.argsort(-self.sizes, kind="stable")
        for piece in largest_first:
            size, holders = self.sizes[piece], [ranks[w] for w in self.holders[piece] if w in ranks]
            if holders:
                rank = min(holders, key=loads.__getitem__)
                if not (rebalances and loads[rank] and loads[rank] + size / 2 > quotas[rank]):
                    owners[piece], loads[rank] = rank, loads[rank] + size
        # Each other piece goes to an idle worker, or else to the one that it would fill least.
        for piece in largest_first[owners[largest_first] < 0]:
            fullness = np.where(loads > 0, (loads + self.sizes[piece]) / quotas, 0)
            owners[piece] = rank = int(np.argmin(fullness))
            loads[rank] += self.sizes[piece]
        return owners

    def _assign_in_order(self, quotas: HostArray) -> HostArray:
        """Give each worker consecutive pieces, and at least one if there are enough."""
        n_pieces, middles = len(self.sizes), np.cumsum(self.sizes) - self.sizes / 2
        quotas = quotas[:n_pieces]
        # Ideally, a worker's pieces end with the last whose middle row is within its quota.
        stops = np.searchsorted(middles, np.cumsum(quotas) / quotas.sum() * self.sizes.sum())
        # With one piece each, the stops would be 1, 2, 3, ... No worker is left out as long as the
        # surplus over those never falls, and never exceeds the pieces that are spare.
        min_stops = np.arange(1, len(quotas) + 1)
        surplus = np.maximum.accumulate((stops - min_stops).clip(0, n_pieces - len(quotas)))
        return np.searchsorted(min_stops + surplus, np.arange(n_pieces), side="right")
