"""The threaded CSR to CSC conversion, against SciPy's."""

import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import breakeven as be
from breakeven.data import transpose


@pytest.mark.parametrize("n_threads", [1, 3, 8])
@pytest.mark.parametrize(("shape", "density"), [((500, 30), 0.2), ((2, 9), 1), ((4, 50), 0)])
def test_csr_to_csc_matches_scipy(shape, density, n_threads, monkeypatch):
    monkeypatch.setattr(transpose, "MIN_VALUES_PER_THREAD", 1)
    matrix = scipy.sparse.random_array(shape, density=density, format="csr", random_state=0)
    with be.config(n_threads=n_threads):
        actual, expected = transpose.csr_to_csc(matrix, matrix.data), matrix.tocsc()
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(actual, part), getattr(expected, part), strict=True)
