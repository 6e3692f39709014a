"""`breakeven doctor` and `breakeven demo`."""

import re

import numpy as np
import pytest

from breakeven.cli.commands import demo, doctor
from breakeven.cuda.gpu import Gpu


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(doctor, "_COPY_BYTES", 1 << 21)
    monkeypatch.setattr(demo, "_GENOTYPES_SHAPE", (600, 200))
    monkeypatch.setattr(demo, "_TABLE_SHAPE", (20_000, 4))


def test_doctor_measures_a_gpu(breakeven, card):
    status, out, _ = breakeven("doctor")
    assert status == 0
    assert f"cuda: {card.name}" in out
    assert re.search(rf"numpy +{np.__version__}", out)
    assert len(re.findall(r"(to GPU|GPU to NumPy) +[\d.]+ [kMGT]B/s", out)) == 3


def test_doctor_says_what_is_missing(breakeven, no_gpu):
    status, out, _ = breakeven("doctor")
    assert status == 0
    assert "The GPU is not usable: no NVIDIA driver" in out


def test_doctor_finds_a_gpu_that_cannot_run_kernels(breakeven, emulated_card, monkeypatch):
    def fail(*arguments, **macros):
        raise RuntimeError("libnvrtc.so.13 not found")

    monkeypatch.setattr(Gpu, "kernel", fail)
    assert re.search(r"libnvrtc.so.13 not found.*reinstall", breakeven("doctor").out)


def test_demo_shows_the_plan_and_agrees_with_scikit_learn(breakeven):
    status, out, _ = breakeven("demo")
    assert status == 0
    assert re.search(r"Use (cpu|cuda).*Ran on \1", out, re.DOTALL)
    rows = re.findall(r"^  (?:breakeven|scikit-learn) .* (\S+) +(\S+)$", out, re.MULTILINE)
    pca, boosting = np.array(rows, float).reshape(2, 2, 2)
    np.testing.assert_allclose(*pca, rtol=1e-3)
    np.testing.assert_allclose(*boosting, rtol=5e-3)
