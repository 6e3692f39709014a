"""Dense linear algebra on small float64 matrices, shared by the solvers. Vectors are rows."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgejsv

from breakeven.cpu.blas import blas_threads
from breakeven.cpu.team import team_size
from breakeven.data.memory import Memory
from breakeven.utils.arrays import Array, HostArray

# For smaller matrices, LAPACK on the host is faster than cuSOLVER.
MIN_GPU_EIGH_DIM = 110
MIN_FLOPS_PER_BLAS_THREAD = 5e7
_MAX_OVERLAP = 1e-12  # of an orthonormalized vector with the basis
_MAX_ORTHONORMALIZATION_ROUNDS, _MIN_INDEPENDENCE = 8, 1e-4


class Spectrum(NamedTuple):
    """Eigenvalues in descending order, and their eigenvectors, on the host."""

    values: HostArray
    vectors: HostArray

    def leading(self, count: int) -> "Spectrum":
        return Spectrum(self.values[:count], self.vectors[:count])


def blas_threads_for(flops: float) -> AbstractContextManager[None]:
    """Give BLAS as many threads as this amount of work can keep busy."""
    return blas_threads(team_size(flops, MIN_FLOPS_PER_BLAS_THREAD))


def eigh(matrix: Array, memory: Memory, n_wanted: int | None = None) -> Spectrum:
    """Return the leading eigenpairs of a symmetric matrix, reading only its lower triangle.

    The matrix may be on the host or in `memory`. It is solved wherever that is faster.
    """
    dim, is_on_host = len(matrix), isinstance(matrix, np.ndarray)
    if memory.gpu_index is None or dim < MIN_GPU_EIGH_DIM:
        with blas_threads_for(dim**3):
            values, columns = np.linalg.eigh(matrix if is_on_host else memory.to_host(matrix))
        return Spectrum(values[::-1], columns.T[::-1]).leading(n_wanted or dim)
    values, columns = memory.xp.linalg.eigh(memory.to_device(matrix) if is_on_host else matrix)
    first = dim - (n_wanted or dim)
    return Spectrum(memory.to_host(values)[first:][::-1], memory.to_host(columns.T[first:])[::-1])


def graded_eigh(gram: HostArray, use_jacobi: bool) -> Spectrum:
    """Return the eigenpairs of XᵀX, where X is ill-conditioned only through its column norms.

    Scaled to unit columns, the matrix is well conditioned, so its square root is accurate. The
    norms are multiplied back in before an SVD. That makes the errors proportional to the largest
    singular value of X, where `eigh` would make them proportional to its square.
    """
    norms = np.sqrt(np.diag(gram))
    norms[norms == 0] = 1
    with blas_threads_for(len(gram) ** 3):
        values, columns = np.linalg.eigh(gram / norms / norms[:, None])
    return svd_spectrum(np.sqrt(values.clip(0))[:, None] * columns.T * norms, use_jacobi)


def svd_spectrum(matrix: HostArray, use_jacobi: bool = False) -> Spectrum:
    """Return the eigenpairs of matrixᵀ matrix, from an SVD of the matrix.

    The one-sided Jacobi method is slower, but its error in each singular value is relative to that
    value, however much the column norms differ.
    """
    with blas_threads_for(matrix.size * min(matrix.shape)):
        if not use_jacobi:
            columns, singular_values, _ = np.linalg.svd(matrix.T, full_matrices=False)
            return Spectrum(singular_values**2, columns.T)
        # Transposing a square matrix would lose the smallest entries of its vectors.
        is_wide = len(matrix) < matrix.shape[1]
        # JOBA="F" pivots rows and columns. JOBR="N" and JOBP="N" preserve the smallest values.
        values, left, right, scales, _, status = dgejsv(
            matrix.T if is_wide else matrix, joba=2, jobr=0, jobp=0
        )
    if status:
        raise np.linalg.LinAlgError("The Jacobi SVD did not converge.")
    return Spectrum((values * (scales[0] / scales[1])) ** 2, (left if is_wide else right).T)


def random_vectors(count: int, length: int, seed: int = 0) -> HostArray:
    """Return starting vectors. The seed is fixed, so that the solvers are deterministic."""
    return np.random.default_rng(seed).random((count, length)) - 0.5


def orthonormalize(vectors: Array, memory: Memory, basis: Array | None = None) -> Array:
    """Orthonormalize `vectors` among themselves, and against the orthonormal rows of `basis`.

    This is the SVQB method, which multiplies by the inverse square root of the vectors' Gram
    matrix. It needs only matrix products, which suit a GPU better than a QR does. It repeats until
    a round starts nearly orthonormal. Linearly dependent vectors are replaced by random ones.
    """
    is_clear_of_basis = basis is None
    for round_number in range(_MAX_ORTHONORMALIZATION_ROUNDS):
        removed = 0.0
        if basis is not None and not is_clear_of_basis:
            coefficients = vectors @ basis.T
            removed = float(np.square(memory.to_host(coefficients)).sum())
            # Subtracting takes a second pass over the basis, which on the host is worth avoiding.
            is_on_host = memory.gpu_index is None
            if (
                not is_on_host
                or removed > _MAX_OVERLAP**2 * np.linalg.eigvalsh(vectors @ vectors.T)[0]
            ):
                vectors = vectors - coefficients @ basis
        values, directions = eigh(vectors @ vectors.T, memory)
        # A projection is accurate if it removes little, and scaling then keeps it so unless the
        # vectors are nearly dependent.
        is_clear_of_basis = values[-1] > max(removed, _MIN_INDEPENDENCE * values[0])
        floor = max(1e-14 * values[0], 1e-200)
        vectors = memory.to_device(directions / np.sqrt(values.clip(floor))[:, None]) @ vectors
        if values[-1] > 0.25 and values[0] < 4:
            break
        if round_number and (n_lost := int((values < floor).sum())):
            replacements = random_vectors(n_lost, vectors.shape[1], seed=round_number)
            vectors[-n_lost:] = memory.to_device(replacements)
    return vectors
