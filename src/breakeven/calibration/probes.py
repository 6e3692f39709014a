"""The calls that calibration times, drawn at random so that no single shape decides a rate."""

import math
from collections.abc import Iterator
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from breakeven.boosting.estimators.classifier import HistGradientBoostingClassifier
from breakeven.decomposition.estimators.pca import PCA
from breakeven.forest.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
from breakeven.forest.estimators.regressors import RandomForestRegressor
from breakeven.search.estimators import GridSearchCV
from breakeven.svm.estimators.classifiers import SVC
from breakeven.svm.estimators.regressors import SVR
from breakeven.utils.arrays import FLOAT32, FLOAT64, DType

_MIN_FIT_SECONDS, _MAX_FIT_SECONDS = 0.004, 0.2


class Probe(NamedTuple):
    """A model to time, and the data to time it on.

    The number of rows is left open. It is chosen so that the planner expects `fit` to take
    `fit_seconds`, and `predict` or `transform` to take `predict_seconds`.
    """

    model: Any
    n_columns: int
    n_classes: int  # 0 for regression and PCA
    dtype: DType
    location: str  # "host", "gpu", "file" or "sparse"
    n_threads: int
    fit_seconds: float
    predict_seconds: float


def draw_probes(max_threads: int, has_gpu: bool) -> Iterator[Probe]:
    """Yield an endless sequence of probes, which is the same on every call."""
    rng = _ProbeRng()
    for draw in cycle([_pca, _boosting, _forest, _svm] * 2 + [_pca, _search]):
        locations = ["host"] * 5 + ["gpu"] * 2 * has_gpu + ["file", "sparse"] * (draw is _pca)
        yield Probe(
            *draw(rng),
            dtype=rng.pick(FLOAT32, FLOAT32, FLOAT64),
            location=rng.pick(*locations),
            n_threads=rng.pick(max_threads, round(rng.log_uniform(1, math.sqrt(max_threads) + 1))),
            fit_seconds=rng.log_uniform(_MIN_FIT_SECONDS, _MAX_FIT_SECONDS),
            predict_seconds=rng.log_uniform(0.001, 0.06),
        )


class _ProbeRng:
    """A random generator with a fixed seed."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def pick(self, *options: Any) -> Any:
        """Choose one of the options. An option that is listed twice is twice as likely."""
        return options[self._rng.integers(len(options))]

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self._rng.uniform(math.log(low), math.log(high)))

    def n_columns(self, max_columns: int) -> int:
        return round(self.log_uniform(8, max_columns))


# Each function below draws a model, a number of columns and a number of classes.


def _pca(rng: _ProbeRng) -> tuple[Any, int, int]:
    if n_components := rng.pick(2, 2, 3, 6, None):
        solver = rng.pick("auto", "auto", "auto", "randomized")
        return PCA(n_components, svd_solver=solver), rng.n_columns(4000), 0
    return PCA(), rng.n_columns(800), 0


def _boosting(rng: _ProbeRng) -> tuple[Any, int, int]:
    n_classes = rng.pick(2, 2, 3, 8)
    model = HistGradientBoostingClassifier(
        max_iter=round(rng.log_uniform(20, 120) / n_classes),
        max_leaf_nodes=rng.pick(7, 31, 31, 100),
        early_stopping=rng.pick(False, False, True),
        n_iter_no_change=100,  # Every round runs, so the amount of work is known.
    )
    return model, rng.n_columns(200), n_classes


def _forest(rng: _ProbeRng) -> tuple[Any, int, int]:
    cls = rng.pick(RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier)
    model = cls(
        rng.pick(8, 32, 100),
        max_depth=rng.pick(None, None, 8),
        min_samples_leaf=rng.pick(1, 1, 10),
        max_features=rng.pick("sqrt", 0.5),
    )
    return model, rng.n_columns(200), 0 if cls is RandomForestRegressor else rng.pick(2, 2, 10)


def _svm(rng: _ProbeRng) -> tuple[Any, int, int]:
    n_classes = rng.pick(0, 2, 2, 4, 12)
    return (SVC if n_classes else SVR)(C=rng.pick(1, 1, 5)), 8 + rng.n_columns(500), n_classes


def _search(rng: _ProbeRng) -> tuple[Any, int, int]:
    model, grid = rng.pick(
        (SVC(), {"C": [1, 3], "gamma": ["scale", "auto"]}),
        (HistGradientBoostingClassifier(max_iter=10), {"learning_rate": [0.05, 0.1, 0.2]}),
        (RandomForestClassifier(8), {"min_samples_leaf": [1, 3, 9]}),
    )
    return GridSearchCV(model, grid, cv=3, refit=False), 8 + rng.n_columns(40), 2
