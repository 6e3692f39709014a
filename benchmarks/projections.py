"""Projections for several GPUs in one host, built from what a single card can time.

The time on n GPUs is taken as the sum of:

- a whole fit of the slowest rank's share, alone on the card;
- the phases that ranks do not divide, from a real fit on n ranks that share the card;
- what the other ranks' threads and sums add to that share, timed with almost no rows on them;
- the bytes of the real fit's sums, at the link's rate;
- whatever the host's memory would add to the time of loading all the shares at once.

The published rates are a DGX H100's. It needs 32 GB on the host, and a card of 80 GB.
"""

from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import pyarrow as pa
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

import breakeven as be
from benchmarks import workloads
from benchmarks.gpus import SVM_GRID, record_sums
from benchmarks.harness import timed
from benchmarks.planner import figure, print_figures
from breakeven.distributed.layout import PieceLayout

# Bytes a second: in one direction, and for two sockets with eight channels of DDR5-4400 each.
NVLINK, PCIE, HOST_MEMORY = 450e9, 64e9, 563e9
PASSES_OVER_HOST_MEMORY = 3  # A byte is read, written to a pinned buffer, and read by the GPU.
CLIENT_PHASES = "plan", "divide rows", "start workers"
MIN_TIMED_SECONDS = 2


class Fit(NamedTuple):
    model: object
    X: object
    y: object = None

    def on_ranks(self, n_ranks):
        with be.config(device="cuda:" + ",".join("0" * n_ranks)):
            return clone(self.model).fit(self.X, self.y)

    def median(self, n_ranks=1):
        """Return the seconds and the report of the median run, of as many as there is time for."""
        runs = []
        while sum(seconds for seconds, _ in runs) < MIN_TIMED_SECONDS:
            fitted, seconds = timed(self.on_ranks, n_ranks)
            runs.append((seconds, fitted.report_))
        return sorted(runs, key=lambda run: run[0])[(len(runs) - 1) // 2]


def run():
    results = {
        "2 GPUs, PCA, genotypes(80_000, 5_000)": (_pca(), 1.5),
        "8 GPUs, boosting, 200M x 100": (_boosting(), 5),
        "8 GPUs, 1,000 trees of depth 16, table(2_000_000, 128)": (_forest(), 5),
        "8 GPUs, SVM grid, clusters(36_000)": (_grid(), 5),
    }
    figures = [
        figure(f"{name}: time over one GPU's", sum(parts.values()) / one, round(1 / speedup, 3))
        for name, ((one, parts), speedup) in results.items()
    ]
    print_figures(figures)
    details = {name: {"one GPU": one, **parts} for name, ((one, parts), _) in results.items()}
    return {"figures": figures, "seconds": details}


def _pca():
    X, model = workloads.genotypes(80_000, 5_000)[0], be.PCA(2)
    return _project(Fit(model, X), Fit(model, X[:40_000]), 2, (), "solve", PCIE)


def _boosting():
    """The table repeats 5M rows, far more than any cache holds, and so takes little memory."""
    X, y = workloads.table(5_000_000, 100)
    model = be.HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    table = pa.table(list(np.ascontiguousarray(X.T)), [f"x{i}" for i in range(100)])
    whole, share = (Fit(model, pa.concat_tables([table] * n), np.tile(y, n)) for n in (40, 5))
    return _project(whole, share, 8, ("find bins",), "boost")


def _forest():
    forest = partial(be.RandomForestClassifier, max_depth=16, random_state=0)
    X, y = workloads.table(2_000_000, 128)
    undivided = "find bins", "load and bin", "return"
    return _project(Fit(forest(1000), X, y), Fit(forest(125), X, y), 8, undivided)


def _grid():
    """There are 25 tasks, one for each fold and gamma, so one rank has four."""
    X, y = workloads.clusters(36_000)
    grid, fold = SVM_GRID | {"gamma": SVM_GRID["gamma"][1:]}, next(StratifiedKFold().split(X, y))
    share = be.GridSearchCV(be.SVC(), grid, cv=[fold], refit=False)
    return _project(Fit(be.GridSearchCV(be.SVC(), SVM_GRID), X, y), Fit(share, X, y), 8, ("refit",))


def _time_of_sums(share, n_ranks, phase):
    """Time a share beside ranks that have almost no rows, and return what those add to a phase."""

    def one_piece_each(layout, quotas):
        return np.maximum(np.arange(len(layout.sizes)) - len(layout.sizes) + len(quotas), 0)

    with mock.patch.object(PieceLayout, "_assign_in_order", one_piece_each):
        beside_others = share.median(n_ranks)[1].phases[phase]
    return max(beside_others - share.median()[1].phases[phase], 0)


def _project(whole, share, n_ranks, undivided, summing_phase=None, link=NVLINK):
    """Return the seconds on one GPU, and the parts of those on `n_ranks`."""
    for count in 1, 2:  # These load the kernels.
        share.on_ranks(count)
    (seconds, alone), (one, report) = share.median(), whole.median()
    fitted, sums = record_sums(partial(whole.on_ranks, n_ranks))
    divided = fitted.report_ if one > MIN_TIMED_SECONDS else whole.median(n_ranks)[1]
    phases, n_copies = (*CLIENT_PHASES, *undivided), 2 * (n_ranks - 1)
    loading = sum(own for name, own in alone.phases.items() if name.startswith("load"))
    return one, {
        "a rank's share": seconds - sum(alone.phases.get(name, 0) for name in phases),
        **{name: divided.phases[name] for name in phases if name in divided.phases},
        "sums": _time_of_sums(share, n_ranks, summing_phase) if summing_phase else 0,
        "link": n_copies * sum(sums) / n_ranks / link,
        "host memory": max(PASSES_OVER_HOST_MEMORY * report.bytes_moved / HOST_MEMORY - loading, 0),
    }
