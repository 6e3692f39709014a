"""The `breakeven demo` command."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn.decomposition
import sklearn.ensemble
from sklearn.metrics import log_loss

from breakeven.boosting.estimators.classifier import HistGradientBoostingClassifier
from breakeven.cli.terminal import show_table
from breakeven.decomposition.estimators.pca import PCA
from breakeven.execution.explain import explain
from breakeven.execution.warm_up import warm_up
from breakeven.utils.arrays import HostArray
from breakeven.utils.units import format_bytes, format_seconds

_GENOTYPES_SHAPE, _TABLE_SHAPE, _TEST_ROWS = (40_000, 2_500), (200_000, 28), 20_000
_POPULATIONS = ("north", "east", "south", "west")


def demo() -> None:
    """Compare breakeven with scikit-learn on synthetic data.

    This fits PCA and gradient boosting, and shows the plans, the results and the times.
    """
    warm_up()
    _demo_pca()
    _demo_boosting()


def _demo_pca() -> None:
    X, populations = _make_genotypes(*_GENOTYPES_SHAPE)
    size = f"{len(X):,} x {X.shape[1]:,} synthetic genotypes ({format_bytes(X.nbytes)})"
    print(f"PCA: two components of {size}\n")
    ours, theirs = PCA(2), sklearn.decomposition.PCA(2, random_state=0)
    headings = ["PC1 variance", "PC2 variance"]
    _compare(ours, theirs, (X,), headings, lambda pca: pca.explained_variance_)
    scores = ours.transform(X)
    means = [
        [name, *(f"{score:.2f}" for score in scores[populations == index].mean(axis=0))]
        for index, name in enumerate(_POPULATIONS)
    ]
    show_table("Mean scores of the four hidden populations", [["", "PC1", "PC2"], *means])


def _demo_boosting() -> None:
    X, y = _make_classification(*_TABLE_SHAPE, seed=0)
    X_test, y_test = _make_classification(_TEST_ROWS, X.shape[1], seed=1)
    print(f"Gradient boosting: 100 trees on {len(X):,} x {X.shape[1]} synthetic numbers\n")
    _compare(
        HistGradientBoostingClassifier(early_stopping=False, random_state=0),
        sklearn.ensemble.HistGradientBoostingClassifier(early_stopping=False, random_state=0),
        (X, y),
        ["test log loss", "test accuracy"],
        lambda model: [log_loss(y_test, model.predict_proba(X_test)), model.score(X_test, y_test)],
    )


def _compare(
    ours: Any, theirs: Any, data: tuple[Any, ...], headings: list[str], score: Callable[[Any], Any]
) -> None:
    """Fit two models twice each. Print the times, and what `score` returns under `headings`."""
    show_table(*explain(ours, *data)._table())
    print("Fitting twice with each library. The first fit may have to compile.\n", flush=True)
    models = {"breakeven": ours, "scikit-learn": theirs}
    fits = {name: partial(model.fit, *data) for name, model in models.items()}
    seconds = {name: timeit.repeat(fit, number=1, repeat=2) for name, fit in fits.items()}
    show_table(*ours.report_._table())
    rows = [
        [name, *map(format_seconds, seconds[name]), *(f"{value:.5g}" for value in score(model))]
        for name, model in models.items()
    ]
    speedup = seconds["scikit-learn"][1] / seconds["breakeven"][1]
    caption = f"breakeven's second fit ran at {speedup:.1f}x the speed of scikit-learn's"
    show_table(caption, [["", "first fit", "second fit", *headings], *rows])


def _make_genotypes(n_rows: int, n_columns: int) -> tuple[HostArray, HostArray]:
    """Draw allele counts of 0, 1 or 2, and each row's population.

    The allele frequencies, in 256ths, have drifted apart between the populations.
    """
    rng = np.random.default_rng(0)
    drift = rng.normal(size=(len(_POPULATIONS), n_columns)) * [[10], [15], [20], [25]]
    frequencies = (rng.uniform(30, 225, n_columns) + drift).clip(1, 255).astype(np.uint8)
    populations = rng.integers(len(_POPULATIONS), size=n_rows)
    counts = np.zeros((n_rows, n_columns), np.float32)
    for _parent in range(2):
        counts += rng.integers(256, size=counts.shape, dtype=np.uint8) < frequencies[populations]
    return counts, populations


def _make_classification(n_rows: int, n_columns: int, seed: int) -> tuple[HostArray, HostArray]:
    """Draw noisy labels from a sine of one column and an interaction of two others."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    return X, 2 * np.sin(2 * X[:, 0]) + 2 * X[:, 1] * (X[:, 2] > 0) > rng.logistic(size=n_rows)
