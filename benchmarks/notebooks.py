"""The notebook-style examples, with our import and with the library's own.

Each whole script runs once, after two trials on few rows have loaded the kernels.

In either library, another seed moves the test AUC by about the tolerance. So the error is how far
our mean over some seeds is below the library's, with the settings that our search chose.
"""

import io
import sys
from contextlib import chdir, redirect_stdout
from functools import partial
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
from matplotlib import pyplot

import breakeven as be
from benchmarks.harness import (
    DEVICE_NAMES,
    OURS,
    Case,
    Metric,
    SlowPeer,
    available_devices,
    speedup,
)

EXAMPLES = Path(__file__).parents[1] / "examples"
N_ROWS, N_TRIALS, TOLERANCE, SPEEDUPS = 100_000, 30, 0.002, {"cpu": 2, "cuda": 5}
N_SEEDS, LAST_CELL = 10, "# %% Fit the best settings"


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
    ours = SlowPeer(None, partial(run, source, device), dict, partial(run, source, device, 5000, 2))
    peer = SlowPeer(
        f"{name}, {peer_name}",
        partial(run, theirs, device),
        itemgetter("auc"),
        partial(run, theirs, device, 5000, 2),
    )

    def error(names):
        return mean_auc(theirs, device, names["study"]) - mean_auc(source, device, names["study"])

    gap = Metric(lambda: peer.summary() - ours.summary()["auc"])
    return Case(
        name,
        {OURS: ours.summary},
        error,
        TOLERANCE,
        speedup(SPEEDUPS[device]),
        metrics={"AUC below the peer's, in this one run": gap},
        slow_peers={OURS: ours, peer_name: peer},
    )


def mean_auc(source, device, study):
    """Run a script with no trials, and its last cell with each seed and that study's settings."""
    last = source.index(LAST_CELL)
    names = run(source[:last], device, n_trials=0) | {"study": study}
    cells = (f"FIXED['seed'] = {seed}\n{source[last:]}" for seed in range(N_SEEDS))
    return np.mean([run(cell, device, names=names)["auc"] for cell in cells])


def run(source, device, n_rows=N_ROWS, n_trials=N_TRIALS, names=None):
    """Run a script in an empty folder, and return its global names."""
    arguments, names = ["", str(n_rows), str(n_trials)], names or {}
    with (
        TemporaryDirectory() as folder,
        chdir(folder),
        mock.patch.multiple(sys, argv=arguments, path=[str(EXAMPLES), *sys.path]),
        redirect_stdout(io.StringIO()),
        be.config(device=device),
    ):
        exec(source, names)
    pyplot.close("all")
    return names
