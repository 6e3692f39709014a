import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.oracles import exact_pca, with_spectrum

CHECKOUT = Path(__file__).parents[1]


def files_under(folder):
    paths = (path for path in folder.rglob("*.*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths}


def test_the_wheel_holds_every_kernel_and_runs_outside_the_checkout(tmp_path):
    builders = pytest.importorskip("hatchling.builders.wheel")
    builder = builders.WheelBuilder(str(CHECKOUT))
    (wheel,) = builder.build(directory=str(tmp_path), versions=["standard"])
    assert wheel.endswith("-py3-none-any.whl")
    site = tmp_path / "site"
    install = ["pip", "install", "--no-index", "--no-deps", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    assert files_under(site / "breakeven") == files_under(CHECKOUT / "src" / "breakeven")

    X = with_spectrum(30, 3)
    np.save(tmp_path / "in.npy", X)
    command = [site / "bin" / "breakeven", "pca", "in.npy"]
    variables = os.environ | {"PYTHONPATH": str(site), "BREAKEVEN_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert f"{exact_pca(X).explained_variance_[0]:.6g}" in done.stdout, done.stderr
