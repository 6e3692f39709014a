"""The solver falls back on `eigh` in silence, so only here would a filter that fails show."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from breakeven.data.memory import HostMemory
from breakeven.decomposition.chebyshev import filtered_iteration

ORDER = 400
SPECTRA = {
    "peaks over a flat floor": np.r_[300, 200, 90, np.linspace(1.5, 0.5, ORDER - 3)],
    "steep": 0.5 ** np.arange(ORDER),
    "power law": 1 / np.arange(1, ORDER + 1),
    "low rank": np.r_[3, 2, 1, np.zeros(ORDER - 3)],
    "all equal": np.ones(ORDER),
}


def with_eigenvalues(values):
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(ORDER, ORDER)))[0]
    return vectors * values @ vectors.T


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_converges_within_its_budget(spectrum):
    matrix = with_eigenvalues(SPECTRA[spectrum])
    values, vectors = filtered_iteration(matrix, HostMemory(), 20, tolerance=1e-9, budget=150)
    assert_allclose(values, SPECTRA[spectrum][:20], rtol=1e-9, atol=1e-14)
    assert_allclose(vectors @ matrix, values[:, None] * vectors, atol=1e-9)
    assert_allclose(vectors @ vectors.T, np.eye(20), atol=1e-12)


def test_gives_up_on_a_cluster_wider_than_its_block():
    matrix = with_eigenvalues(np.r_[1 + 1e-4 * np.linspace(1, 0, 200), np.zeros(ORDER - 200)])
    assert filtered_iteration(matrix, HostMemory(), 5, tolerance=1e-9, budget=150) is None
