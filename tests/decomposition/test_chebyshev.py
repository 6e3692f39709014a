"""Direct tests of the Chebyshev solver. In a fit, the fallback to `eigh` would hide a failure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from breakeven.data.memory import HostMemory
from breakeven.decomposition.solvers.chebyshev import filtered_iteration

DIM = 400
SPECTRA = {
    "three large, then flat": np.r_[300, 200, 90, np.linspace(1.5, 0.5, DIM - 3)],
    "steep": 0.5 ** np.arange(DIM),
    "power law": 1 / np.arange(1, DIM + 1),
    "low rank": np.r_[3, 2, 1, np.zeros(DIM - 3)],
    "all equal": np.ones(DIM),
}


def with_eigenvalues(values):
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(DIM, DIM)))[0]
    return vectors * values @ vectors.T


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_converges_within_its_budget(spectrum):
    matrix = with_eigenvalues(SPECTRA[spectrum])
    values, vectors = filtered_iteration(matrix, HostMemory(), 20, tolerance=1e-9, budget=150)
    assert_allclose(values, SPECTRA[spectrum][:20], rtol=1e-9, atol=1e-14)
    assert_allclose(vectors @ matrix, values[:, None] * vectors, atol=1e-9)
    assert_allclose(vectors @ vectors.T, np.eye(20), atol=1e-12)


def test_gives_up_on_a_cluster_larger_than_its_subspace():
    matrix = with_eigenvalues(np.r_[1 + 1e-4 * np.linspace(1, 0, 200), np.zeros(DIM - 200)])
    assert filtered_iteration(matrix, HostMemory(), 5, tolerance=1e-9, budget=150) is None
