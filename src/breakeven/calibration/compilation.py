"""Small calls that between them use the kernels for float32 and float64 input."""

import warnings
from itertools import product
from typing import Any

from joblib import Parallel, delayed
from joblib.externals.loky import get_reusable_executor
from sklearn.base import is_regressor

from breakeven.boosting.classifier import HistGradientBoostingClassifier
from breakeven.boosting.regressor import HistGradientBoostingRegressor
from breakeven.calibration.samples import made_up
from breakeven.decomposition.estimator import PCA
from breakeven.forest.classifiers import ExtraTreesClassifier, RandomForestClassifier
from breakeven.forest.regressors import RandomForestRegressor
from breakeven.svm.classifiers import SVC
from breakeven.svm.regressors import NuSVR
from breakeven.utils.arrays import FLOAT32, FLOAT64
from breakeven.utils.config import config, n_threads

FAMILIES = "boosting", "forests", "SVMs", "PCA"
_MOST_PROCESSES = 4
# An SVM's kernels on a GPU are compiled for the size of its working set, which follows the rows.
LARGE_SVM_ROWS = 13_000, 26_000


def compile_all(devices: list[str]) -> None:
    """In several processes, since a compiler keeps to one core. They meet in the disk cache."""
    n_processes = min(n_threads(), _MOST_PROCESSES)
    jobs = (delayed(_in_a_worker)(family, devices) for family in FAMILIES)
    if n_processes > 1:
        Parallel(n_processes)(jobs)
        get_reusable_executor().shutdown()  # They would keep their share of the GPU's memory.


def exercise(family: str, device: str) -> None:
    with config(device=device, progress=False), warnings.catch_warnings(action="ignore"):
        for dtype, (n_rows, model) in product((FLOAT32, FLOAT64), _calls(family, device)):
            n_classes = 0 if is_regressor(model) else 2
            X, y = made_up(n_rows, 80 if family == "PCA" else 20, n_classes, dtype)
            model.fit(X, y)
            (model.transform if family == "PCA" else model.predict)(X[:200])


def _in_a_worker(family: str, devices: list[str]) -> None:
    for device in devices:
        exercise(family, device)


def _calls(family: str, device: str) -> list[tuple[int, Any]]:
    match family:
        case "boosting":
            return [
                (300, HistGradientBoostingClassifier(max_iter=1, early_stopping=True)),
                (
                    300,
                    HistGradientBoostingRegressor("absolute_error", max_iter=1, max_features=0.5),
                ),
            ]
        case "forests":
            return [
                (4000, RandomForestClassifier(1)),
                (300, ExtraTreesClassifier(1, max_leaf_nodes=4)),
                (4000, RandomForestRegressor(1, oob_score=True)),  # a tree too large to be cached
            ]
        case "SVMs":
            sizes = (60, 300, *(LARGE_SVM_ROWS if device != "cpu" else ()))
            in_float64 = [(n_rows, SVC(gamma=1e3, max_iter=100)) for n_rows in sizes]
            return [*((n_rows, SVC(max_iter=100)) for n_rows in sizes), *in_float64, (60, NuSVR())]
        case _:
            sketches = (PCA(2, svd_solver="randomized", n_oversamples=n) for n in (2, 6))
            return [(300, model) for model in (PCA(2), PCA(6), PCA(), *sketches)]
