"""An SVM on a cluster is fitted by one worker."""

import os

import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import breakeven as be
from tests.svm.samples import blobs


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **options) as client:
        yield client


def test_a_callable_kernel_is_evaluated_only_on_the_worker(cluster):
    client_pid = os.getpid()

    def kernel(left, right):
        assert os.getpid() != client_pid
        return left @ right.T

    X, y = blobs(60)
    with be.config(client=cluster):
        model = be.SVC(kernel=kernel, device="cpu").fit(X, y)
    expected = be.SVC(kernel=np.inner, device="cpu").fit(X, y)
    assert model.report_.workers == 1 and model.shape_fit_ == (60, 60)
    assert_array_equal(model.set_params(kernel=np.inner).predict(X), expected.predict(X))


def test_a_convergence_warning_reaches_the_client_once(cluster):
    with be.config(client=cluster), pytest.warns(ConvergenceWarning, match="max_iter=3") as caught:
        model = be.SVC(max_iter=3, device="cpu").fit(*blobs(60))
    assert [warning.category for warning in caught].count(ConvergenceWarning) == 1
    assert (model.fit_status_, model.n_features_in_) == (1, 6)
