"""The notebook-style examples, with our import and with the library's own.

The error is how far the test AUC is below the library's. Each whole script runs once, after two
trials on few rows have loaded the kernels.
"""

import io
import sys
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import breakeven as be
from benchmarks.harness import (
    DEVICE_NAMES,
    OURS,
    Case,
    SlowPeer,
    available_devices,
    speedup,
)

EXAMPLES = Path(__file__).parents[1] / "examples"
N_ROWS, N_TRIALS, TOLERANCE, SPEEDUPS = 100_000, 30, 0.002, {"cpu": 2, "cuda": 5}


def cases():
    for device in available_devices():
        yield from (notebook_case(library, device) for library in ("LightGBM", "XGBoost"))


def notebook_case(library, device):
    name = f"{DEVICE_NAMES[device]}, {library} notebook, {N_ROWS:,} rows, {N_TRIALS} trials"
    source = (EXAMPLES / f"{library.lower()}_notebook.py").read_text()
    theirs = source.replace("import breakeven.", "import ")
    # LightGBM's wheel has no CUDA, and its fastest configuration is its CPU.
    peer_name = f"{library}, {DEVICE_NAMES[device] if library == 'XGBoost' else 'CPU'}"
    if library == "XGBoost":
        theirs = theirs.replace("FIXED = {", f'FIXED = {{"device": "{device}", ')
    ours, peer = (
        SlowPeer(key, partial(run, text, device), float, partial(run, text, device, 5000, 2))
        for key, text in ((None, source), (f"{name}, {peer_name}", theirs))
    )
    return Case(
        name,
        {OURS: ours.summary},
        error=lambda auc: peer.summary() - auc,
        tolerance=TOLERANCE,
        target=speedup(SPEEDUPS[device]),
        slow_peers={OURS: ours, peer_name: peer},
    )


def run(source, device, n_rows=None, n_trials=None):
    """Run a script in an empty folder, and return its test AUC."""
    arguments, names = ["", str(n_rows or N_ROWS), str(n_trials or N_TRIALS)], {}
    with (
        TemporaryDirectory() as folder,
        chdir(folder),
        mock.patch.multiple(sys, argv=arguments, path=[str(EXAMPLES), *sys.path]),
        redirect_stdout(io.StringIO()),
        be.config(device=device),
    ):
        exec(source, names)
    return names["auc"]
