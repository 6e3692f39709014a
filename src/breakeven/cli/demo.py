"""`breakeven demo`."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn.decomposition
import sklearn.ensemble
from sklearn.metrics import log_loss

from breakeven.boosting.classifier import HistGradientBoostingClassifier
from breakeven.cli.terminal import show
from breakeven.decomposition.estimator import PCA
from breakeven.execution.explain import explain
from breakeven.execution.warm_up import warm_up
from breakeven.utils.arrays import HostArray
from breakeven.utils.units import format_bytes, format_seconds

_GENOTYPES_SHAPE, _TABLE_SHAPE, _TEST_ROWS = (40_000, 2_500), (200_000, 28), 20_000
_POPULATIONS = ("north", "east", "south", "west")


def demo() -> None:
    """Fit made-up data beside scikit-learn, and show the plan, the result and the times."""
    warm_up()
    _demo_pca()
    _demo_boosting()


def _demo_pca() -> None:
    X, populations = _genotypes(*_GENOTYPES_SHAPE)
    size = f"{len(X):,} x {X.shape[1]:,} made-up genotypes ({format_bytes(X.nbytes)})"
    print(f"PCA: two components of {size}\n")
    ours, theirs = PCA(2), sklearn.decomposition.PCA(2, random_state=0)
    _race(ours, theirs, (X,), ["PC1 variance", "PC2 variance"], lambda pca: pca.explained_variance_)
    scores = ours.transform(X)
    centres = [
        [name, *(f"{score:.2f}" for score in scores[populations == index].mean(axis=0))]
        for index, name in enumerate(_POPULATIONS)
    ]
    show("Mean scores of the four hidden populations", [["", "PC1", "PC2"], *centres])


def _demo_boosting() -> None:
    X, y = _table(*_TABLE_SHAPE, seed=0)
    X_new, y_new = _table(_TEST_ROWS, X.shape[1], seed=1)
    print(f"Gradient boosting: 100 trees on {len(X):,} x {X.shape[1]} made-up numbers\n")
    _race(
        HistGradientBoostingClassifier(early_stopping=False, random_state=0),
        sklearn.ensemble.HistGradientBoostingClassifier(early_stopping=False, random_state=0),
        (X, y),
        ["test log loss", "test accuracy"],
        lambda model: [log_loss(y_new, model.predict_proba(X_new)), model.score(X_new, y_new)],
    )


def _race(
    ours: Any,
    theirs: Any,
    data: tuple[HostArray, ...],
    headings: list[str],
    measure: Callable[[Any], Any],
) -> None:
    show(*explain(ours, *data)._table())
    print("Fitting twice with each library. Kernels compile once an install.\n", flush=True)
    models = {"breakeven": ours, "scikit-learn": theirs}
    seconds = {name: [_time_fit(model, data) for _ in range(2)] for name, model in models.items()}
    show(*ours.report_._table())
    rows = [
        [name, *map(format_seconds, seconds[name]), *(f"{value:.5g}" for value in measure(model))]
        for name, model in models.items()
    ]
    lead = seconds["scikit-learn"][1] / seconds["breakeven"][1]
    show(
        f"breakeven's second fit ran at {lead:.1f}x the speed of scikit-learn's",
        [["", "first fit", "second fit", *headings], *rows],
    )


def _time_fit(model: Any, data: tuple[HostArray, ...]) -> float:
    start = time.perf_counter()
    model.fit(*data)
    return time.perf_counter() - start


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


def _table(n_rows: int, n_columns: int, seed: int) -> tuple[HostArray, HostArray]:
    """Noisy labels from a wave and an interaction. The other columns are noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    return X, 2 * np.sin(2 * X[:, 0]) + 2 * X[:, 1] * (X[:, 2] > 0) > rng.logistic(size=n_rows)
