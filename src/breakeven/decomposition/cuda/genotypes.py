"""PCA's CUDA backend for packed genotypes, which launches the kernels of `genotypes.cu`."""

from typing import Any

import numpy as np

from breakeven.cuda.structs import matrix_argument
from breakeven.decomposition.cuda.backend import CudaPcaBackend
from breakeven.decomposition.genotypes import GenotypeBackend
from breakeven.decomposition.structs import BLOCK_THREADS, BLOCK_WARPS, ROWS_PER_WARP
from breakeven.utils.arrays import GpuArray, HostArray, ceil_div


class CudaGenotypeBackend(GenotypeBackend, CudaPcaBackend):
    """Products that decode each call in registers."""

    def _count_codes(self, packed: GpuArray) -> HostArray:
        counts = self.memory.xp.empty((len(packed), 4), np.int64)
        grid = (ceil_div(len(packed), BLOCK_WARPS),)
        self._launch_packed("count_codes", grid, packed, self.shape[0], counts)
        return self.memory.to_host(counts)

    def _add_scores(
        self, packed: GpuArray, levels: GpuArray, vectors: GpuArray, scores: GpuArray
    ) -> None:
        n_blocks = ceil_div(packed.shape[1], BLOCK_THREADS)
        chunk = self._terms_per_chunk(len(packed), n_blocks, 1)
        partials = self.memory.xp.empty((ceil_div(len(packed), chunk), *scores.shape), self.dtype)
        grid = n_blocks, len(partials)
        self._launch_packed("sample_sums", grid, packed, levels, vectors, chunk, partials)
        self._add_partials(partials, scores)

    def _variant_sums(self, packed: GpuArray, levels: GpuArray, weights: GpuArray) -> GpuArray:
        n_blocks = ceil_div(len(packed), BLOCK_WARPS * ROWS_PER_WARP)
        chunk = self._terms_per_chunk(self.shape[0], n_blocks, 32)
        sums = self.memory.xp.zeros((len(packed), weights.shape[1]))
        partials = self.memory.xp.empty((ceil_div(self.shape[0], chunk), *sums.shape), self.dtype)
        arguments = levels, weights, self.shape[0], chunk, partials
        self._launch_packed("variant_sums", (n_blocks, len(partials)), packed, *arguments)
        self._add_partials(partials, sums)
        return sums

    def _expand(self, packed: GpuArray, levels: GpuArray, out: GpuArray) -> None:
        grid = (ceil_div(len(packed), BLOCK_WARPS),)
        self._launch_packed("expand", grid, packed, levels, matrix_argument(out))

    def _add_partials(self, partials: GpuArray, totals: GpuArray) -> None:
        grid = (ceil_div(totals.size, BLOCK_THREADS),)
        arguments = partials, len(partials), totals.size, totals
        self._launch("genotypes.cu", "add_partials", np.dtype(np.uint8), grid, arguments)

    def _launch_packed(self, name: str, grid: Any, packed: GpuArray, *arguments: Any) -> None:
        self._launch(
            "genotypes.cu", name, packed.dtype, grid, (matrix_argument(packed), *arguments)
        )
