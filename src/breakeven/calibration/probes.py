"""Calls to time, drawn at random so that no one shape decides a rate."""

import math
from collections.abc import Iterator
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from breakeven.boosting.classifier import HistGradientBoostingClassifier
from breakeven.decomposition.estimator import PCA
from breakeven.forest.classifiers import ExtraTreesClassifier, RandomForestClassifier
from breakeven.forest.regressors import RandomForestRegressor
from breakeven.search.estimator import GridSearchCV
from breakeven.svm.classifiers import SVC
from breakeven.svm.regressors import SVR
from breakeven.utils.arrays import FLOAT32, FLOAT64, DType

_LEAST_SECONDS, _MOST_SECONDS = 0.004, 0.2


class Probe(NamedTuple):
    model: Any
    n_columns: int
    n_classes: int
    dtype: DType
    place: str  # "host", "gpu", "file" or "sparse"
    threads: int
    # The rows are as many as should take so long: to fit, and to predict.
    seconds: tuple[float, float]


def probes(most_threads: int, has_gpu: bool) -> Iterator[Probe]:
    """Without end, and the same each time."""
    dice = _Dice()
    for draw in cycle([_pca, _boosting, _forest, _svm] * 2 + [_pca, _search]):
        model, n_columns, n_classes = draw(dice)
        places = ["host"] * 5 + ["gpu"] * 2 * has_gpu + ["file", "sparse"] * (draw is _pca)
        yield Probe(
            model,
            n_columns,
            n_classes,
            dtype=dice.pick(FLOAT32, FLOAT32, FLOAT64),
            place=dice.pick(*places),
            threads=dice.pick(most_threads, round(dice.between(1, math.sqrt(most_threads) + 1))),
            seconds=(dice.between(_LEAST_SECONDS, _MOST_SECONDS), dice.between(0.001, 0.06)),
        )


class _Dice:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def pick(self, *options: Any) -> Any:
        return options[self._rng.integers(len(options))]

    def between(self, least: float, most: float) -> float:
        return math.exp(self._rng.uniform(math.log(least), math.log(most)))

    def columns(self, most: int) -> int:
        return round(self.between(8, most))


def _pca(dice: _Dice) -> tuple[Any, int, int]:
    if count := dice.pick(2, 2, 3, 6, None):
        solver = dice.pick("auto", "auto", "auto", "randomized")
        return PCA(count, svd_solver=solver), dice.columns(4000), 0
    return PCA(), dice.columns(800), 0


def _boosting(dice: _Dice) -> tuple[Any, int, int]:
    n_classes = dice.pick(2, 2, 3, 8)
    model = HistGradientBoostingClassifier(
        max_iter=round(dice.between(20, 120) / n_classes),
        max_leaf_nodes=dice.pick(7, 31, 31, 100),
        early_stopping=dice.pick(False, False, True),
        n_iter_no_change=100,
    )
    return model, dice.columns(200), n_classes


def _forest(dice: _Dice) -> tuple[Any, int, int]:
    kind = dice.pick(RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier)
    model = kind(
        dice.pick(8, 32, 100),
        max_depth=dice.pick(None, None, 8),
        min_samples_leaf=dice.pick(1, 1, 10),
        max_features=dice.pick("sqrt", 0.5),
    )
    return model, dice.columns(200), 0 if kind is RandomForestRegressor else dice.pick(2, 2, 10)


def _svm(dice: _Dice) -> tuple[Any, int, int]:
    n_classes = dice.pick(0, 2, 2, 4, 12)
    return (SVC if n_classes else SVR)(C=dice.pick(1, 1, 5)), 8 + dice.columns(500), n_classes


def _search(dice: _Dice) -> tuple[Any, int, int]:
    model, grid = dice.pick(
        (SVC(), {"C": [1, 3], "gamma": ["scale", "auto"]}),
        (HistGradientBoostingClassifier(max_iter=10), {"learning_rate": [0.05, 0.1, 0.2]}),
        (RandomForestClassifier(8), {"min_samples_leaf": [1, 3, 9]}),
    )
    return GridSearchCV(model, grid, cv=3, refit=False), 8 + dice.columns(40), 2
