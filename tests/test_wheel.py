"""The wheel: its files, its tag, and when its compiled kernels run."""

import json
import os
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pytest

from breakeven.compat import numba_target
from tests.oracles import with_spectrum

CHECKOUT = Path(__file__).parents[1]
FIT = """
import sys, numpy as np, sklearn.svm, breakeven as be
X = np.load("X.npy")
ours, theirs = (lib.SVR(tol=1e-6).fit(X, X[:, 0]).predict(X) for lib in (be, sklearn.svm))
print(be.__file__.startswith(sys.argv[1]), abs(ours - theirs).max() < 1e-4)

from breakeven.calibration.gpu_variants import programs
from breakeven.cuda.program import compile_cubin
sys.modules["cupy"] = None
print({compile_cubin(program, 89)[:4] for program in programs(["svm"])})
"""


def files_under(folder):
    paths = (path for path in folder.rglob("*.*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths if "precompiled" not in path.parts}


def build(folder, setting, monkeypatch):
    monkeypatch.setenv("BREAKEVEN_PRECOMPILE", setting)
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(CHECKOUT))
    (wheel,) = builder.build(directory=str(folder), versions=["standard"])
    return wheel


def test_a_wheel_without_kernels_suits_every_platform(tmp_path, monkeypatch):
    assert build(tmp_path, "none", monkeypatch).endswith("-py3-none-any.whl")


def test_the_wheel_runs_outside_the_checkout_without_compiling(tmp_path, monkeypatch):
    if not any(distributions(name="nvidia-cuda-nvrtc-cu12")):
        pytest.skip("A wheel's GPU kernels need CUDA 12's NVRTC.")
    wheel, site = build(tmp_path, "svm,sm_80", monkeypatch), tmp_path / "site"
    assert f"-cp3{sys.version_info.minor}-cp3" in wheel and not wheel.endswith("any.whl")
    install = ["pip", "install", "--no-index", "--no-deps", "--no-compile", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    assert files_under(site / "breakeven") == files_under(CHECKOUT / "src" / "breakeven")

    def run(*command):
        variables = {"PYTHONPATH": str(site), "BREAKEVEN_CACHE_DIR": str(tmp_path / "cache")}
        variables["CUDA_VISIBLE_DEVICES"] = ""
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables, text=True)

    np.save(tmp_path / "X.npy", with_spectrum(30, 3))
    assert run(sys.executable, "-c", FIT, site) == "True True\n{b'\\x7fELF'}\n"
    assert not (tmp_path / "cache" / "kernels").exists()
    assert "compiled kernels are in use" in run(site / "bin" / "breakeven", "doctor")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, None),
        ({"software": "Numba 0.1"}, "they are for Numba 0.1, and this is cpython"),
        ({"features": "+future"}, "this processor lacks future"),
    ],
)
def test_code_for_other_software_or_a_newer_processor_is_never_loaded(
    change, reason, tmp_path, monkeypatch
):
    built = numba_target.portable_target()._replace(**change)
    (tmp_path / numba_target.TARGET_FILE).write_text(json.dumps(built))
    monkeypatch.setattr(numba_target, "PRECOMPILED", tmp_path)
    for name in ("precompiled_target", "loadable_targets"):
        monkeypatch.setattr(numba_target, name, getattr(numba_target, name).__wrapped__)
    assert str(reason) in str(numba_target.why_not_precompiled())
    assert (built in numba_target.loadable_targets()) == (reason is None)
