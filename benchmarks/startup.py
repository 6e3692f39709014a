"""What a new user waits for: building the wheel, importing, a first script, and one row.

The suite builds a wheel from the git URL of the checkout's last commit, and installs it in a new
environment. Scripts run there, outside the checkout, each with an empty cache. On a machine that
reaches no package index, set BENCHMARK_WHEEL to a wheel that was built elsewhere.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import breakeven as be
from benchmarks import harness, workloads
from benchmarks.harness import OURS, Case, Metric, speedup

CHECKOUT = Path(__file__).parents[1]
SECOND_PROCESS = "our second process"
CACHES = "BREAKEVEN_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"
FIRST_SCRIPT = """
import numpy as np, {}
X, y = np.load("X.npy"), np.load("y.npy")
print(np.mean({}.fit(X, y).predict(X) != y))
"""
OUR_BOOSTER = "breakeven.HistGradientBoostingClassifier(early_stopping=False, device='{}')"
XGBOOST = "max_depth=0, max_leaves=31, grow_policy='lossguide', learning_rate=0.1, device='cuda'"
FIRST_PEERS = {
    "cpu": ("LightGBM", "lightgbm", "lightgbm.LGBMClassifier(verbose=-1)"),
    "cuda": ("XGBoost", "xgboost", f"xgboost.XGBClassifier({XGBOOST})"),
}


class Installation:
    """A new environment in `folder`, with the wheel and the peers."""

    def __init__(self, folder):
        self.folder, self._path = folder, ""
        self._programs = folder / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        build = "wheel", "--no-deps", "--no-cache-dir", f"git+{CHECKOUT.as_uri()}"
        _, self.build_seconds = harness.timed(self.run, "pip", *build)
        (self.wheel,) = folder.glob("*.whl")
        on_gpu = harness.has_gpu()
        peers = ["lightgbm", "pandas"] + ["xgboost"] * on_gpu
        self.run("pip", "install", f"{self.wheel}{'[cuda12]' * on_gpu}", *peers)

    def run(self, program, *arguments, cache=None):
        """Return what a program prints. Its cache is empty unless one is given."""
        cache = cache or tempfile.mkdtemp(dir=self.folder)
        variables = os.environ | dict.fromkeys(CACHES, str(cache)) | {"PYTHONPATH": self._path}
        command = [self._programs / program, *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=variables, text=True)


class OfflineInstallation(Installation):
    """A wheel that was built elsewhere, unpacked beside this environment's packages."""

    def __init__(self, folder, wheel):
        self.folder, self._programs = folder, Path(sys.executable).parent
        self._path = os.pathsep.join([str(folder / "site"), os.environ.get("PYTHONPATH", "")])
        self.run("python", "-m", "pip", "install", "--no-deps", "--target", "site", wheel.resolve())


def cases():
    yield from one_row_cases()
    with tempfile.TemporaryDirectory() as folder:
        if wheel := os.environ.get("BENCHMARK_WHEEL"):
            installed = OfflineInstallation(Path(folder), Path(wheel))
        else:
            yield from import_cases(installed := Installation(Path(folder)))
        for device in harness.available_devices():
            yield everyday_case(installed, device)
            yield first_script_case(installed, device)


def import_cases(installed):
    script = "import breakeven; print(breakeven.__version__)"
    yield Case(
        "import breakeven, and building the wheel",
        {OURS: partial(installed.run, "python", "-c", script)},
        error=lambda printed: printed.strip() != be.__version__,
        tolerance=0,
        target=0.2,
        metrics={
            "minutes to build the wheel": Metric(lambda: installed.build_seconds / 60, 4),
            "MB in the wheel": Metric(lambda: installed.wheel.stat().st_size / 1e6, 60),
        },
    )
    yield Case(
        "breakeven --help",
        {OURS: partial(installed.run, "breakeven", "--help")},
        error=lambda printed: "calibrate" not in printed,
        tolerance=0,
        target=0.4,
    )


def everyday_case(installed, device):
    shutil.copy(CHECKOUT / "benchmarks" / "everyday.py", installed.folder)
    run = partial(installed.run, "python", "everyday.py", device)
    return Case(
        f"{harness.DEVICE_NAMES[device]}, every estimator on every input",
        {OURS: run, SECOND_PROCESS: partial(run, cache=installed.folder / "kept")},
        error=int,  # The script prints how many of its results are not finite.
        tolerance=0,
        target=lambda seconds: seconds[SECOND_PROCESS] + 2,
    )


def first_script_case(installed, device):
    shape = (10_000, 20, 3) if device == "cpu" else (1_000_000, 28)
    for name, values in zip("Xy", workloads.table(*shape), strict=True):
        np.save(installed.folder / name, values)
    peer, *peers_parts = FIRST_PEERS[device]
    parts = {OURS: ("breakeven", OUR_BOOSTER.format(device)), peer: peers_parts}
    calls = {
        name: partial(installed.run, "python", "-c", FIRST_SCRIPT.format(*parts[name]))
        for name in parts
    }
    peers_error_rate = float(calls[peer]())
    return Case(
        f"{harness.DEVICE_NAMES[device]}, a first script that boosts table{shape}",
        calls,
        error=lambda printed: float(printed) - peers_error_rate,
        tolerance=0.005,
        target=speedup(1 if device == "cpu" else 1 / 0.85),
    )


def one_row_cases():
    X, y = workloads.table(10_000, 20)
    frame = pd.DataFrame(X).add_prefix("x").astype({"x0": float})
    for column in ("x1", "x2", "x3"):
        frame[column] = pd.qcut(frame[column], 12, labels=list("abcdefghijkl")).cat.as_unordered()
    ours = be.HistGradientBoostingClassifier().fit(frame, y)
    peer, row = lightgbm.LGBMClassifier(verbose=-1).fit(frame, y), frame[:1]
    expected = ours.predict_proba(frame)[:1]
    for name, X in (("pandas row", row), ("dict", row.to_dict("records")[0])):
        yield Case(
            f"CPU predict, one {name} of 17 numbers and 3 categories",
            {OURS: partial(ours.predict_proba, X), "LightGBM": partial(peer.predict_proba, row)},
            error=lambda found: abs(found - expected).max(),
            tolerance=0,
            target=0.0003,
        )
