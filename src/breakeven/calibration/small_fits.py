"""Small fits that between them call every kernel, with every type of argument that it can get.

A kernel is compiled when it is first called, so running these compiles them all. A new kernel, or a
new type of argument, needs a fit here.
"""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse

from breakeven.boosting.estimators.classifier import HistGradientBoostingClassifier
from breakeven.boosting.estimators.ranker import HistGradientBoostingRanker
from breakeven.boosting.estimators.regressor import HistGradientBoostingRegressor
from breakeven.boosting.params import BoostingProblem
from breakeven.boosting.preparation import PreparedRows
from breakeven.calibration.synthetic import make_dataset
from breakeven.comm.communicator import Communicator
from breakeven.cpu.team import run_team
from breakeven.cuda.copy_threads import compile_copy
from breakeven.data.dtypes import exact_float_dtype
from breakeven.data.files.plink.fileset import MAGIC
from breakeven.data.inputs import as_source
from breakeven.data.memory import HostMemory
from breakeven.data.prepared import materialize
from breakeven.data.table import read
from breakeven.decomposition.estimators.pca import PCA
from breakeven.decomposition.estimators.truncated_svd import TruncatedSVD
from breakeven.execution.local import Context
from breakeven.forest.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
from breakeven.forest.estimators.regressors import RandomForestRegressor
from breakeven.forest.frontier import mark_best_first
from breakeven.forest.structs import ForestNode
from breakeven.shap.tree_shap import TreeShap
from breakeven.svm.estimators.classifiers import SVC
from breakeven.svm.estimators.regressors import NuSVR
from breakeven.svm.linear.estimators import LinearSVC
from breakeven.svm.shrinking import mark_active
from breakeven.trees import lightgbm_rng
from breakeven.trees.complete_trees import pack_complete
from breakeven.utils.arrays import FLOAT32, FLOAT64, DType, HostArray
from breakeven.utils.config import settings

_FLOATS = FLOAT32, FLOAT64
_INTEGERS = [np.dtype(f"{kind}{size}") for kind, size in product("iu", (1, 2, 4, 8))]
# An SVM's GPU kernels are compiled for the size of its working set, which grows with the rows.
LARGE_SVM_ROWS = 13_000, 26_000
_N_ROWS, _N_LEVELS = 1200, 300


def _examples(n_rows: int = _N_ROWS) -> Iterator[tuple[HostArray, HostArray]]:
    """X in each float type, with two classes. They serve as a regressor's targets too."""
    return (make_dataset(n_rows, 20, 2, dtype) for dtype in _FLOATS)


def _sparse_forms(X: HostArray, n_empty_columns: int = 0) -> Iterator[Any]:
    """A mostly empty copy of X, with each type of index."""
    X = np.pad(X, [(0, 0), (0, n_empty_columns)])
    for index_type in (np.int32, np.int64):
        matrix = scipy.sparse.csr_array(X * (np.arange(X.size).reshape(X.shape) % 11 == 0))
        matrix.indices, matrix.indptr = (
            a.astype(index_type) for a in (matrix.indices, matrix.indptr)
        )
        yield matrix


def _with_categories(X: HostArray, y: HostArray) -> HostArray:
    """Make columns 0 and 1 categorical, with few and with very many categories."""
    levels = np.arange(len(X)) % (_N_LEVELS // 2) * 2 + y
    return np.column_stack([levels % 5, levels, X[:, :3]]).astype(X.dtype)


def _fit_and_apply(model: Any, X: Any, y: Any = None, **arguments: Any) -> None:
    model.fit(X, y, **arguments)
    (model.transform if isinstance(model, PCA) else model.predict)(X[:200])


def _booster(**parameters: Any) -> Any:
    return HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=4, **parameters)


def fit_boosters() -> None:
    for X, y in _examples():
        _fit_and_apply(HistGradientBoostingClassifier(max_iter=1, early_stopping=True), X, y)
        _fit_and_apply(_booster(loss="absolute_error", max_features=0.5), X, y)


def _fit_booster_options(X: Any, y: HostArray, **common: Any) -> None:
    """Fit with each option that has kernels of its own, or calls them in its own way."""
    options: list[dict[str, Any]] = [
        {"boosting_type": "dart", "skip_drop": 0, "drop_rate": 1, "subsample": 0.5},
        {"data_sample_strategy": "goss", "learning_rate": 1},
        {"subsample_for_bin": 100, "colsample_bytree": 0.5, "interaction_cst": "pairwise"},
        {"loss": "poisson", "early_stopping": True, "scoring": "r2"},
    ]
    for parameters in options:
        _fit_and_apply(_booster(**parameters, **common), X, y)
        _fit_and_apply(_booster(**parameters, **common), X, y, sample_weight=y + 1)


def fit_boosters_with_options() -> None:
    for X, y in _examples():
        _fit_booster_options(X.round(), y)
        categories = _with_categories(X, y)
        _fit_and_apply(_booster(categorical_features=[0, 1]), categories, y)
        vectors = _booster(categorical_features=[0, 1], multi_strategy="multi_output_tree")
        _fit_and_apply(vectors, categories, np.c_[y, y])
        # Only a GPU's prediction calls these CPU kernels, and a wheel is built without a GPU.
        pack_complete(_booster().fit(X, y)._ensemble, X.dtype, HostMemory())
    lightgbm_rng.fill_column_masks(1, 0, 0, np.empty((1, 1), bool))
    for dtype in _INTEGERS:
        _booster(subsample_for_bin=100).fit(abs(X).astype(dtype), y)
    groups, times = np.arange(len(y)) // 10, (2 * y - 1) * (1 + abs(X[:, 0]))
    _fit_and_apply(HistGradientBoostingRanker(max_iter=1, early_stopping=True), X, y, groups=groups)
    HistGradientBoostingClassifier(max_iter=1, early_stopping=True, scoring="roc_auc").fit(X, y)
    _booster(loss=lambda y, raw: (raw - y, raw * 0 + 1)).fit(X, y)
    for loss in ("cox", "aft"):
        _booster(loss=loss, early_stopping=True).fit(X, times).score(X, times)


def explain_boosters() -> None:
    for X, y in _examples():
        shap = TreeShap(_booster().fit(X, y))
        shap.values(X[:200], "auto")
        shap.values(X[:200], "auto", has_pairs=True)
        shap.against(shap.read_rows(X[:20])).values(X[:200], "auto")


def fit_sparse_boosters() -> None:
    for X, y in _examples():
        for matrix in _sparse_forms(X):
            _fit_booster_options(matrix, y)


def fit_boosters_with_many_bins() -> None:
    for X, y in _examples():
        _fit_booster_options(_with_categories(X, y), y, max_bins=300, categorical_features=[0, 1])


class _Mirror(Communicator):
    """One of two workers, whose partner has the same rows and so sends the same messages."""

    size = 2

    def __init__(self) -> None:
        self._messages: deque[Any] = deque()

    def send(self, rank: int, message: Any) -> None:
        self._messages.append(message)

    def recv(self, rank: int) -> Any:
        return self._messages.popleft()


class _WorkerRegressor(HistGradientBoostingRegressor):
    """Boosts with the kernels of a cluster's worker."""

    def _prepare(self, context: Context, problem: BoostingProblem) -> PreparedRows:
        context.comm = _Mirror()
        return super()._prepare(context, problem)


def fit_boosters_as_a_worker() -> None:
    options: dict[str, Any] = {"max_iter": 1, "subsample": 0.5, "monotonic_cst": [1] * 20}
    for (X, y), max_bins in product(_examples(), (255, 300)):
        _WorkerRegressor("absolute_error", max_bins=max_bins, **options).fit(X, y)


def fit_forests() -> None:
    for X, y in _examples(4000):
        _fit_and_apply(RandomForestClassifier(1), X, y)
        _fit_and_apply(ExtraTreesClassifier(1, max_leaf_nodes=4), X[:300], y[:300])
        # This tree is too large for the processor cache, so it predicts by another path.
        _fit_and_apply(RandomForestRegressor(1, oob_score=True), X, X[:, 0])


def fit_forests_on_other_input() -> None:
    # Only a GPU's fit calls this CPU kernel, and a wheel is built without a GPU.
    run_team(1, mark_best_first, np.empty(0, ForestNode.dtype), 0, 0, np.empty(0, bool))
    for X, y in _examples():
        forest = RandomForestClassifier(1, categorical_features=[0, 1], criterion="entropy")
        _fit_and_apply(forest, _with_categories(X, y), y + (X[:, 0] > 1), sample_weight=y + 0.5)
        forest.apply(_with_categories(X, y))
        for matrix in _sparse_forms(X):
            _fit_and_apply(RandomForestClassifier(1, class_weight="balanced_subsample"), matrix, y)
        for matrix in _sparse_forms(X[:60], n_empty_columns=2000):
            _fit_and_apply(RandomForestClassifier(1), matrix, y[:60])


def fit_svms() -> None:
    for n_rows in (60, 300, *(LARGE_SVM_ROWS if settings().device != "cpu" else ())):
        for X, y in _examples(n_rows):
            _fit_and_apply(SVC(max_iter=100), X, y)
            _fit_and_apply(SVC(gamma=1e3, max_iter=100), X, y)  # The solver then works in float64.
    _fit_and_apply(NuSVR(), X[:60], y[:60])


def fit_wide_svms() -> None:
    zeros = np.zeros(1)
    mark_active(zeros, zeros, 1.0, zeros, np.empty(1, bool))  # Only a large fit shrinks.
    for X, y in _examples():
        _fit_and_apply(SVC(max_iter=10), np.tile(X, 3), y)


def fit_sparse_svms() -> None:
    for (X, y), gamma in product(_examples(60), (1, 1e3)):
        for matrix in _sparse_forms(X, n_empty_columns=2000):
            _fit_and_apply(SVC(gamma=gamma, max_iter=100), matrix, y)


def fit_linear_svms() -> None:
    for X, y in _examples(200):
        for matrix in (X, *_sparse_forms(X, n_empty_columns=2000)):
            for penalty in ("l1", "l2"):
                _fit_and_apply(LinearSVC(penalty), matrix, y)


def _fit_pcas(dtype: DType) -> None:
    X = (4 * abs(make_dataset(300, 80, 2, exact_float_dtype(dtype))[0])).astype(dtype)
    randomized = [PCA(2, svd_solver="randomized", n_oversamples=n) for n in (2, 6)]
    for model in (PCA(2), PCA(6), PCA(), *randomized):
        _fit_and_apply(model, X)
    _fit_and_apply(PCA(2, svd_solver="covariance_eigh"), np.tile(X, (9, 1)))
    # A model's type is that of its training data, which need not be that of later input.
    for fitted_type in _FLOATS:
        model = PCA(2).fit(X.astype(fitted_type))
        for other in (X, *_sparse_forms(X)):
            model.transform(other)
    for matrix in _sparse_forms(X):
        _fit_and_apply(randomized[0], matrix)


def fit_pcas() -> None:
    for dtype in _FLOATS:
        _fit_pcas(dtype)


def fit_pcas_on_signed_integers() -> None:
    for dtype in _INTEGERS[:4]:
        _fit_pcas(dtype)


def fit_pcas_on_unsigned_integers() -> None:
    for dtype in _INTEGERS[4:]:
        _fit_pcas(dtype)


def _calls_without_gaps(n_bytes: int) -> bytes:
    """Random packed calls. Each has its high bit set, so none is missing."""
    return (np.random.default_rng(0).integers(256, size=n_bytes, dtype="u1") | 0xAA).tobytes()


def fit_pcas_on_genotypes() -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder, "x.bed")
        path.write_bytes(MAGIC + b"\x01" + _calls_without_gaps(40 * 10))
        path.with_suffix(".fam").write_text("f s 0 0 0 0\n" * 40)
        path.with_suffix(".bim").write_text("1 v 0 1 A G\n" * 40)
        for genotypes in (read(path), read(path)[1:]):
            # The variances of a truncated SVD take a pass in float64.
            for model in (PCA(2), PCA(2, svd_solver="randomized"), TruncatedSVD()):
                model.fit_transform(genotypes)


def load_tables() -> None:
    """Unpack each type of column into each type that can hold it."""
    compile_copy()
    for first, second in product((*_INTEGERS, *_FLOATS), repeat=2):
        table = pa.table({"a": np.zeros(2, first), "b": np.zeros(2, second)})
        materialize(as_source(table), HostMemory())
    with TemporaryDirectory() as folder:
        columns = {dtype.name: np.zeros(2, dtype) for dtype in _INTEGERS}
        pq.write_table(pa.table(columns), path := Path(folder, "x.parquet"), compression="gzip")
        read(path).to_numpy()


# Each family's first function is all that ordinary floats need.
FAMILIES: dict[str, list[Callable[[], None]]] = {
    "boosting": [
        *(fit_boosters, fit_sparse_boosters, explain_boosters),
        *(fit_boosters_with_many_bins, fit_boosters_as_a_worker, fit_boosters_with_options),
    ],
    "forest": [fit_forests, fit_forests_on_other_input],
    "pca": [
        fit_pcas,
        fit_pcas_on_signed_integers,
        fit_pcas_on_unsigned_integers,
        fit_pcas_on_genotypes,
    ],
    "svm": [fit_svms, fit_wide_svms, fit_sparse_svms, fit_linear_svms],
    "tables": [load_tables],
}
