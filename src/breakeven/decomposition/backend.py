"""The interface between PCA's solvers and the data, and the choice of a backend."""

from typing import Protocol, Self

from breakeven.data.files.plink.source import GenotypeSource
from breakeven.data.memory import Memory
from breakeven.data.prepared import PreparedSource
from breakeven.data.source import Source
from breakeven.decomposition.blocks import BlockBackend
from breakeven.decomposition.cpu.backend import CpuPcaBackend
from breakeven.decomposition.cpu.genotypes import CpuGenotypeBackend
from breakeven.decomposition.cuda.backend import CudaPcaBackend
from breakeven.decomposition.cuda.genotypes import CudaGenotypeBackend
from breakeven.decomposition.genotypes import PreparedGenotypes
from breakeven.decomposition.moments import Standardizer
from breakeven.utils.arrays import Array, DType, HostArray


class PcaBackend(Protocol):
    """Products with the standardized data A, on the CPU, a GPU or a cluster.

    A is never stored. Every product is a pass over the input that standardizes what it reads.
    An `Array` lives in `memory`, and a `HostArray` on the host.
    """

    @property
    def memory(self) -> Memory: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def prefers_float32_gram(self) -> bool:
        """Whether a float32 Gram matrix is so much faster that it is worth trying first."""

    def standardized(self, standardizer: Standardizer, dtype: DType) -> Self:
        """Return a backend that applies `standardizer` to the data, and multiplies in `dtype`."""

    def normal_product(self, vectors: Array) -> Array:
        """Return vectors AᵀA, in float64."""

    def back_project(self, weights: HostArray) -> HostArray:
        """Return weights A, where each row of `weights` has one weight per row of A."""

    def gram(self, rotation: HostArray | None = None) -> Array:
        """Return AᵀA in float64. Given a rotation R, return the Gram matrix of A Rᵀ instead."""

    def row_gram(self) -> Array:
        """Return AAᵀ in float64."""


def make_backend(source: Source, memory: Memory, is_read_once: bool = False) -> BlockBackend:
    """Return the `PcaBackend` for that memory's device, with the source loaded if it pays."""
    is_cpu = memory.gpu_index is None
    if isinstance(source, GenotypeSource):
        genotypes = PreparedGenotypes.of(source, memory, is_read_once)
        return (CpuGenotypeBackend if is_cpu else CudaGenotypeBackend)(genotypes)
    dataset = (PreparedSource.streamed if is_read_once else PreparedSource.prepare)(source, memory)
    return (CpuPcaBackend if is_cpu else CudaPcaBackend)(dataset)
