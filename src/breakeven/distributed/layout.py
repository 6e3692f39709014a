"""Where an input's pieces are, and which worker should take each."""

from typing import NamedTuple

import numpy as np

from breakeven.utils.arrays import HostArray

_MOST_SLICES = 1024


class Layout(NamedTuple):
    sizes: HostArray  # in rows; none is 0
    homes: list[list[str]] | None = None  # the workers that hold each, if workers hold them
    is_sent: bool = False  # by the client
    is_file: bool = False  # that workers read for themselves
    is_on_gpu: bool = False

    @classmethod
    def of_slices(cls, n_rows: int, is_sent: bool) -> "Layout":
        count = min(n_rows, _MOST_SLICES)
        return cls(np.diff(np.arange(count + 1) * n_rows // count), is_sent=is_sent)

    def rows(self, pieces: HostArray) -> HostArray:
        """As [start, stop] for each piece."""
        stops = np.cumsum(self.sizes)
        return np.column_stack([stops - self.sizes, stops])[pieces]

    def rows_held_by(self, worker: str) -> int:
        return int(self.sizes[[worker in own for own in self.homes]].sum()) if self.homes else 0

    def rows_to_move(self, owners: HostArray, workers: list[str]) -> HostArray:
        """For each worker, those that it must fetch from others."""
        pairs = zip(owners, self.homes or (), strict=False)
        is_away = np.array([workers[owner] not in own for owner, own in pairs] or 0)
        return np.bincount(owners, self.sizes * is_away, len(workers))

    def deal(self, workers: list[str], portions: HostArray, rebalances: bool) -> HostArray:
        """Each piece's place among the workers, which should get those portions of the rows."""
        quotas = portions * self.sizes.sum()
        if self.homes is None:
            return self._deal_in_order(quotas)
        ranks = {worker: rank for rank, worker in enumerate(workers)}
        owners, loads = np.full(len(self.sizes), -1), np.zeros(len(workers))
        largest_first = np.argsort(-self.sizes, kind="stable")
        for piece in largest_first:
            size, homes = self.sizes[piece], [ranks[w] for w in self.homes[piece] if w in ranks]
            for rank in sorted(homes, key=loads.__getitem__)[:1]:
                if not (rebalances and loads[rank] and loads[rank] + size / 2 > quotas[rank]):
                    owners[piece], loads[rank] = rank, loads[rank] + size
        for piece in largest_first[owners[largest_first] < 0]:
            owners[piece] = rank = int(
                np.argmin((loads + self.sizes[piece] * (loads > 0)) / quotas)
            )
            loads[rank] += self.sizes[piece]
        return owners

    def _deal_in_order(self, quotas: HostArray) -> HostArray:
        """Neighbours stay together, and every worker gets a piece while they last."""
        n_pieces, middles = len(self.sizes), np.cumsum(self.sizes) - self.sizes / 2
        quotas, counts = quotas[:n_pieces], np.arange(1, min(len(quotas), n_pieces) + 1)
        stops = np.searchsorted(middles, np.cumsum(quotas) / quotas.sum() * self.sizes.sum())
        spare = np.maximum.accumulate((stops - counts).clip(0, n_pieces - len(counts)))
        return np.searchsorted(counts + spare, np.arange(n_pieces), side="right")
