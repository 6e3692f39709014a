"""PCA's CPU backend for packed genotypes."""

import numpy as np

from breakeven.cpu.team import run_team, team_size
from breakeven.decomposition.cpu import lookup
from breakeven.decomposition.cpu.backend import MIN_CELLS_PER_THREAD, CpuPcaBackend
from breakeven.decomposition.genotypes import GenotypeBackend
from breakeven.utils.arrays import HostArray, aligned_empty

# Every thread builds all the lookup tables, so it needs enough samples to repay them.
_MIN_ROW_BYTES_PER_THREAD = 64


class CpuGenotypeBackend(GenotypeBackend, CpuPcaBackend):
    """Products by table lookup. Each thread writes its own part of the result."""

    def _count_codes(self, packed: HostArray) -> HostArray:
        counts = np.zeros((len(packed), 4), np.int64)
        run_team(_team_size(packed), lookup.count_codes, packed, self.shape[0], counts)
        return counts

    def _add_scores(
        self, packed: HostArray, levels: HostArray, vectors: HostArray, scores: HostArray
    ) -> None:
        size = min(_team_size(packed), team_size(packed.shape[1], _MIN_ROW_BYTES_PER_THREAD))
        run_team(size, lookup.add_scores, self._scratch(size), packed, levels, vectors, scores)

    def _variant_sums(self, packed: HostArray, levels: HostArray, weights: HostArray) -> HostArray:
        size, sums = _team_size(packed), np.zeros((len(packed), weights.shape[1]))
        run_team(size, lookup.add_variant_sums, self._scratch(size), packed, levels, weights, sums)
        return sums

    def _expand(self, packed: HostArray, levels: HostArray, out: HostArray) -> None:
        run_team(_team_size(packed), lookup.expand, packed, levels, out)

    def _scratch(self, n_threads: int) -> HostArray:
        return aligned_empty((n_threads, lookup.SCRATCH_SIZE), self.dtype)


def _team_size(packed: HostArray) -> int:
    return team_size(packed.size, MIN_CELLS_PER_THREAD)
