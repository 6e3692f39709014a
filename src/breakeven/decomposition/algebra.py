"""The small dense algebra that the solvers share. Vectors are rows, in float64."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgejsv

from breakeven.cpu.blas import blas_threads
from breakeven.cpu.team import team_size
from breakeven.data.memory import Memory
from breakeven.utils.arrays import Array, HostArray

# Below this order, LAPACK on the host ends before cuSOLVER does.
LEAST_GPU_EIGEN_ORDER = 110
_LEAST_SHARE_FLOPS = 5e7
_MOST_ORTHONORMALIZING_ROUNDS = 8


class Spectrum(NamedTuple):
    """Eigenvalues, largest first, and their vectors, on the host."""

    values: HostArray
    vectors: HostArray

    def leading(self, count: int) -> "Spectrum":
        return Spectrum(self.values[:count], self.vectors[:count])


def threads_for(flops: float) -> AbstractContextManager[None]:
    return blas_threads(team_size(flops, _LEAST_SHARE_FLOPS))


def eigh(matrix: Array, memory: Memory, count: int | None = None) -> Spectrum:
    """The leading eigenpairs of a symmetric matrix, given by its lower triangle."""
    on_host = memory.gpu_index is None or len(matrix) < LEAST_GPU_EIGEN_ORDER
    if on_host:
        with threads_for(len(matrix) ** 3):
            here = matrix if isinstance(matrix, np.ndarray) else memory.fetch(matrix)
            values, columns = np.linalg.eigh(here)
        return Spectrum(values[::-1], columns.T[::-1]).leading(count or len(matrix))
    here = memory.send(matrix) if isinstance(matrix, np.ndarray) else matrix
    values, columns = memory.xp.linalg.eigh(here)
    first = len(matrix) - (count or len(matrix))
    return Spectrum(memory.fetch(values)[first:][::-1], memory.fetch(columns.T[first:])[::-1])


def graded_eigh(gram: HostArray, by_jacobi: bool) -> Spectrum:
    """As `eigh` of XᵀX, but with the accuracy of an SVD of X if only X's columns differ in size.

    With unit columns the matrix is well conditioned, so its square root can be trusted; the sizes
    return in an SVD, whose errors scale with the largest singular value, not with its square.
    """
    sizes = np.sqrt(np.diag(gram))
    sizes[sizes == 0] = 1
    with threads_for(len(gram) ** 3):
        values, columns = np.linalg.eigh(gram / sizes / sizes[:, None])
    return right_singular(np.sqrt(values.clip(0))[:, None] * columns.T * sizes, by_jacobi)


def right_singular(matrix: HostArray, by_jacobi: bool = False) -> Spectrum:
    """The eigenpairs of matrixᵀ matrix, from an SVD.

    The one-sided Jacobi method is slower, but its error in each singular value is relative to that
    value, however the columns differ in size.
    """
    with threads_for(matrix.size * min(matrix.shape)):
        if not by_jacobi:
            columns, singular_values, _ = np.linalg.svd(matrix.T, full_matrices=False)
            return Spectrum(singular_values**2, columns.T)
        # A square matrix is not transposed, which would lose its vectors' smallest entries.
        is_wide = len(matrix) < matrix.shape[1]
        # LAPACK's JOBA="F" pivots rows and columns. JOBR="N" and JOBP="N" keep the least values.
        values, left, right, scales, _, status = dgejsv(
            matrix.T if is_wide else matrix, joba=2, jobr=0, jobp=0
        )
    if status:
        raise np.linalg.LinAlgError("The Jacobi SVD did not converge.")
    return Spectrum((values * (scales[0] / scales[1])) ** 2, (left if is_wide else right).T)


def random_block(count: int, length: int, seed: int = 0) -> HostArray:
    return np.random.default_rng(seed).random((count, length)) - 0.5


def orthonormalize(block: Array, memory: Memory, basis: Array | None = None) -> Array:
    """Orthonormal rows that span `block`, less its part along the orthonormal rows of `basis`.

    Each round is a few matrix products, which suits a GPU better than a QR does. It ends after a
    round that began nearly orthonormal. Directions that `block` lacks are filled at random.
    """
    for round_number in range(_MOST_ORTHONORMALIZING_ROUNDS):
        if basis is not None:
            block = block - (block @ basis.T) @ basis
        sizes, directions = eigh(block @ block.T, memory)
        floor = max(1e-14 * sizes[0], 1e-200)
        block = memory.send(directions / np.sqrt(sizes.clip(floor))[:, None]) @ block
        if sizes[-1] > 0.25 and sizes[0] < 4:
            break
        if round_number and (lacking := int((sizes < floor).sum())):
            block[-lacking:] = memory.send(random_block(lacking, block.shape[1], round_number))
    return block
