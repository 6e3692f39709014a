from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import breakeven as be
from breakeven.cpu.blas import blas_threads
from breakeven.utils.config import Settings, settings
from tests.oracles import with_spectrum


def test_config_nests_and_stays_in_its_thread():
    with be.config(device="cpu", n_threads=3):
        with be.config(gpu_memory_limit="1.5 GiB", progress=False):
            assert settings() == Settings("cpu", 3, 3 << 29, False)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(settings).result() == Settings()
        assert settings() == Settings("cpu", 3)
    assert settings() == Settings()


@pytest.mark.parametrize(
    ("name", "value"),
    [("device", "gpu"), ("n_threads", 0), ("n_threads", 1.5), ("gpu_memory_limit", "lots")],
)
def test_bad_settings(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*got {value!r}"):
        be.config(**{name: value})


def test_a_fit_restores_the_users_blas_threads():
    be.PCA(2, device="cpu").fit(with_spectrum(50, 5))
    with threadpool_limits(3):
        before = threadpool_info()
        be.PCA(2, device="cpu").fit(with_spectrum(50, 5))
        assert threadpool_info() == before


def test_any_thread_can_limit_blas_after_another_has():
    def limits_within_a_call():
        with be.config(n_threads=3), blas_threads(3):
            return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}

    with ThreadPoolExecutor(1) as other_thread:
        assert limits_within_a_call() == other_thread.submit(limits_within_a_call).result() == {3}
