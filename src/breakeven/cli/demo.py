"""`breakeven demo`."""

import time
from typing import Any

import numpy as np
import sklearn.decomposition

from breakeven.base.estimator import explain
from breakeven.base.warm_up import warm_up
from breakeven.cli.terminal import show
from breakeven.pca.estimator import PCA
from breakeven.runtime.arrays import HostArray
from breakeven.runtime.units import format_bytes, format_seconds

_SHAPE = 40_000, 2_500
_POPULATIONS = ("north", "east", "south", "west")


def demo() -> None:
    """Fit made-up data beside scikit-learn, and show the plan, the result and the times."""
    warm_up()
    _demo_pca()


def _demo_pca() -> None:
    X, populations = _genotypes(*_SHAPE)
    size = f"{len(X):,} x {X.shape[1]:,} made-up genotypes ({format_bytes(X.nbytes)})"
    print(f"PCA: two components of {size}\n")
    ours, theirs = PCA(2), sklearn.decomposition.PCA(2, random_state=0)
    show(*explain(ours, X)._table())

    print("Fitting twice with each library. Kernels compile once an install.\n", flush=True)
    (our_first, _), (our_second, scores) = _timed(ours, X), _timed(ours, X)
    (their_first, _), (their_second, _) = _timed(theirs, X), _timed(theirs, X)
    show(*ours.report_._table())

    centres = [
        [name, *(f"{score:.2f}" for score in scores[populations == index].mean(axis=0))]
        for index, name in enumerate(_POPULATIONS)
    ]
    show("Mean scores of the four hidden populations", [["", "PC1", "PC2"], *centres])
    show(
        f"breakeven ran at {their_second / our_second:.1f}x the speed of scikit-learn",
        [
            ["", "first call", "second call", "PC1 variance", "PC2 variance"],
            _summary("breakeven", ours, our_first, our_second),
            _summary("scikit-learn", theirs, their_first, their_second),
        ],
    )


def _genotypes(n_rows: int, n_columns: int) -> tuple[HostArray, HostArray]:
    """Counts of 0, 1 or 2, drawn at rates that have drifted apart between populations."""
    rng = np.random.default_rng(0)
    drift = rng.normal(size=(len(_POPULATIONS), n_columns)) * [[10], [15], [20], [25]]
    rates = (rng.uniform(30, 225, n_columns) + drift).clip(1, 255).astype(np.uint8)
    populations = rng.integers(len(_POPULATIONS), size=n_rows)
    counts = np.zeros((n_rows, n_columns), np.float32)
    for _parent in range(2):
        counts += rng.integers(256, size=counts.shape, dtype=np.uint8) < rates[populations]
    return counts, populations


def _timed(model: Any, X: HostArray) -> tuple[float, HostArray]:
    start = time.perf_counter()
    scores = model.fit_transform(X)
    return time.perf_counter() - start, scores


def _summary(name: str, model: Any, *seconds: float) -> list[str]:
    variances = (f"{variance:.5g}" for variance in model.explained_variance_)
    return [name, *map(format_seconds, seconds), *variances]
