"""Compiling kernels ahead of use, by small fits that reach them with float32 and float64 input."""

import warnings
from itertools import product
from typing import Any

from joblib import Parallel, delayed
from joblib.externals.loky import get_reusable_executor
from sklearn.base import is_regressor

from breakeven.boosting.estimators.classifier import HistGradientBoostingClassifier
from breakeven.boosting.estimators.regressor import HistGradientBoostingRegressor
from breakeven.calibration.synthetic import make_dataset
from breakeven.decomposition.estimators import PCA
from breakeven.forest.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
from breakeven.forest.estimators.regressors import RandomForestRegressor
from breakeven.svm.estimators.classifiers import SVC
from breakeven.svm.estimators.regressors import NuSVR
from breakeven.utils.arrays import FLOAT32, FLOAT64
from breakeven.utils.config import config, n_threads

FAMILIES = "boosting", "forests", "SVMs", "PCA"
# An SVM's GPU kernels are compiled for the size of its working set, which grows with the rows.
LARGE_SVM_ROWS = 13_000, 26_000


def compile_all(devices: list[str]) -> None:
    """Fill the disk cache from one process per family, since a compiler uses only one core.

    With a single thread this does nothing, and `time_probes` compiles in this process instead.
    """
    n_processes = min(n_threads(), len(FAMILIES))
    if n_processes > 1:
        Parallel(n_processes)(delayed(compile_family)(family, devices) for family in FAMILIES)
        get_reusable_executor().shutdown()  # Idle workers would hold on to GPU memory.


def compile_family(family: str, devices: list[str]) -> None:
    """Fit and apply a family's small models, which compiles its kernels or loads them."""
    for device in devices:
        with config(device=device, progress=False), warnings.catch_warnings(action="ignore"):
            for dtype, (n_rows, model) in product((FLOAT32, FLOAT64), _small_fits(family, device)):
                n_classes = 0 if is_regressor(model) else 2
                X, y = make_dataset(n_rows, 80 if family == "PCA" else 20, n_classes, dtype)
                model.fit(X, y)
                (model.transform if family == "PCA" else model.predict)(X[:200])


def _small_fits(family: str, device: str) -> list[tuple[int, Any]]:
    """Pairs of a row count and a model, which between them use a family's kernels."""
    match family:
        case "boosting":
            classifier = HistGradientBoostingClassifier(max_iter=1, early_stopping=True)
            median = HistGradientBoostingRegressor("absolute_error", max_iter=1, max_features=0.5)
            return [(300, classifier), (300, median)]
        case "forests":
            return [
                (4000, RandomForestClassifier(1)),
                (300, ExtraTreesClassifier(1, max_leaf_nodes=4)),
                # This tree is too large for the processor cache, so it predicts by another path.
                (4000, RandomForestRegressor(1, oob_score=True)),
            ]
        case "SVMs":
            sizes = (60, 300, *(LARGE_SVM_ROWS if device != "cpu" else ()))
            # A large gamma makes the solver work in float64.
            in_float64 = [(n_rows, SVC(gamma=1e3, max_iter=100)) for n_rows in sizes]
            return [*((n_rows, SVC(max_iter=100)) for n_rows in sizes), *in_float64, (60, NuSVR())]
        case _:
            randomized = (PCA(2, svd_solver="randomized", n_oversamples=n) for n in (2, 6))
            return [(300, model) for model in (PCA(2), PCA(6), PCA(), *randomized)]
