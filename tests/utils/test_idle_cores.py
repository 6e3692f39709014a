"""Other processes compile while a long compilation lasts, and no longer."""

import time

import psutil
import pytest

import breakeven as be
from breakeven.utils import code_cache, idle_cores


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BREAKEVEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(idle_cores, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(idle_cores, "available_memory", lambda: 8 << 30)


def compilers():
    children = (child for child in psutil.Process().children() if child.status() != "zombie")
    return [c.cmdline()[3:] for c in children if "breakeven.calibration.compilation" in c.cmdline()]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_they_fill_the_cache_and_end_on_ctrl_c(tmp_path):
    if code_cache.PRECOMPILED.exists():
        pytest.skip("The wheel leaves them nothing to compile.")
    with (
        pytest.raises(KeyboardInterrupt),
        be.config(n_threads=2),
        idle_cores.compiling_other_families("breakeven.boosting.cpu.rounds"),
    ):
        wait_until(lambda: any(tmp_path.glob("kernels/*")))
        assert compilers() == [["forest", "svm", "pca"]]
        raise KeyboardInterrupt
    assert not compilers()


@pytest.mark.parametrize(("n_threads", "module"), [(1, "breakeven.svm.cpu"), (4, "breakeven.data")])
def test_none_starts_without_a_spare_core_or_for_a_small_kernel(n_threads, module):
    with be.config(n_threads=n_threads), idle_cores.compiling_other_families(module):
        time.sleep(0.3)
        assert not compilers()
