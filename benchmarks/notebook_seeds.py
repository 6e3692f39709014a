"""The test AUC of the whole LightGBM notebook, search included, over many seeds.

A seed moves one run by more than the tolerance, so only a mean can show a gap of that size. The
runs are not timed, and ours give the same model on every device.
"""

from functools import partial

import numpy as np
from joblib import Parallel, delayed

from benchmarks import notebooks
from benchmarks.harness import SlowPeer
from benchmarks.planner import figure, print_figures

N_RUNS = 12


def run():
    source = (notebooks.EXAMPLES / "lightgbm_notebook.py").read_text()
    theirs = partial(_aucs, source.replace("import breakeven.", "import "))
    ours = _aucs(source)
    peers = SlowPeer(f"LightGBM notebook, {N_RUNS} runs", theirs, list).summary()
    gaps = np.subtract(peers, ours)
    figures = [
        figure(f"AUC below LightGBM's, mean of {N_RUNS} runs", gaps.mean(), notebooks.TOLERANCE),
        figure("its standard error", gaps.std(ddof=1) / N_RUNS**0.5),
        figure("the standard deviation of LightGBM's own AUC", np.std(peers, ddof=1)),
    ]
    print_figures(figures)
    return {"figures": figures, "ours": ours, "LightGBM": peers}


def _aucs(source):
    """Run the script as it is, and then with the seeds from 1 on."""
    seeded = (source.replace("FIXED = {", f'FIXED = {{"seed": {n}, ') for n in range(1, N_RUNS))
    return Parallel(n_jobs=-1)(map(delayed(_auc), [source, *seeded]))


def _auc(source):
    return notebooks.run(source.replace("FIXED = {", 'FIXED = {"n_jobs": 1, '), "cpu")["auc"]
