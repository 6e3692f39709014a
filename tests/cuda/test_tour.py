"""Small fits that between them launch every kernel: the test to run under compute-sanitizer."""

import re
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse

import breakeven as be
from breakeven.calibration import gpu_variants
from breakeven.cuda.gpu import Gpu
from breakeven.cuda.program import Program
from breakeven.svm.cuda import tensor_cores
from breakeven.trees import bin_thresholds
from breakeven.trees.cuda import predictor
from breakeven.utils.source_digest import PACKAGE
from tests import emulator
from tests.genotypes import write_bed

KERNEL = re.compile(r"__global__ void (?:__launch_bounds__\(.*\)\s*)?(\w+)\(")
RANDOM = np.random.default_rng(0)


class OnTheGpu(NamedTuple):
    values: np.ndarray


class Genotypes(NamedTuple):
    values: np.ndarray


X = RANDOM.normal(size=(2600, 37)).astype(np.float32)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(size=len(X))
TWO, THREE = SIGNAL > 0, np.digitize(SIGNAL, [-1, 1])
SPARSE = scipy.sparse.csr_array(X * (RANDOM.random(X.shape) < 0.1))
MIXED = pa.table(
    {f"x{j}": pa.array(X[:, j], mask=X[:, j + 9] > 1) for j in range(4)}
    | {"few": (THREE + (X[:, 5] > 0)).astype(str), "many": (X[:, 0] * 60).astype(int).astype(str)}
)
CALLS = (X[:150] > 0) + 1.0 * (X[:150, :1] > 0)
FEW = {"max_iter": 2, "max_leaf_nodes": 6, "random_state": 0}
DROPS = {"boosting_type": "dart", "drop_rate": 1, "skip_drop": 0}
VECTORS = {
    "multi_strategy": "multi_output_tree",
    "data_sample_strategy": "goss",
    "learning_rate": 1,
}
VECTORS |= {"early_stopping": True, "scoring": "neg_log_loss"}
AUC = {"early_stopping": True, "scoring": "roc_auc"}
TWICE = np.tile(np.arange(len(X)), 2)  # Each class then has more rows than one block sorts.
SHALLOW = {"n_estimators": 2, "max_depth": 9, "random_state": 0}
RARE_OPTIONS = {"criterion": "absolute_error", "monotonic_cst": [1, 0], "ccp_alpha": 1e-3}
SKETCH = {"svd_solver": "randomized", "n_oversamples": 3, "random_state": 0}
TOURS = {
    "decomposition": [
        (be.PCA(2), X, None),
        (be.PCA(3, scale=True, **SKETCH), X.T.astype(float, "C"), None),
        (be.PCA(2, **SKETCH), SPARSE, None),
        (be.PCA(2, scale="allele", **SKETCH), Genotypes(CALLS), None),
        (be.PCA(2, svd_solver="full"), Genotypes(CALLS), None),
    ],
    "boosting": [
        (be.HistGradientBoostingClassifier(early_stopping=True, **FEW), MIXED, THREE),
        (
            be.HistGradientBoostingClassifier(max_features=0.5, subsample=0.7, max_depth=2, **FEW),
            X,
            TWO,
        ),
        (be.HistGradientBoostingClassifier(**FEW, **AUC), SPARSE[TWICE], TWO[TWICE]),
        (
            be.HistGradientBoostingClassifier(subsample_for_bin=2000, **FEW),
            OnTheGpu(X.round()),
            TWO,
        ),
        (
            be.HistGradientBoostingRegressor("absolute_error", monotonic_cst=[1] * 37, **FEW),
            X,
            SIGNAL,
        ),
        (be.HistGradientBoostingRegressor("aft", max_bins=1500, **FEW, **DROPS), X[:, :9], SIGNAL),
        (be.HistGradientBoostingClassifier(**FEW, **VECTORS), MIXED, THREE),
        (
            be.HistGradientBoostingRegressor(lambda y, raw: (raw - y, y * y), **FEW),
            X[:, :3],
            SIGNAL,
        ),
        (be.HistGradientBoostingRanker(early_stopping=True, **FEW), X[:, :3], THREE),
    ],
    "forest": [
        (be.RandomForestClassifier(**SHALLOW), MIXED, THREE),
        (be.RandomForestClassifier(bootstrap=False, criterion="entropy", **SHALLOW), X, TWO),
        (be.ExtraTreesRegressor(max_features=3, **SHALLOW), X, SIGNAL),
        (be.ExtraTreesRegressor(**RARE_OPTIONS, **SHALLOW), X[:400, :2], SIGNAL[:400]),
    ],
    "svm": [
        (be.SVC(), X[:200], THREE[:200]),
        (be.NuSVR(tol=0.01), SPARSE[:100], SIGNAL[:100]),
        (be.SVC(tol=0.2), X, TWO),
        (be.LinearSVC(), X[:300], THREE[:300]),
    ],
}
OUTPUTS = "transform", "decision_function", "predict_proba", "predict"
HELPERS = {"boosting": ("trees", "data")}
IN_THE_WHEEL = set(gpu_variants.programs())
ONLY_ON_CLUSTERS = {"count_lefts", "exchange"}


@pytest.fixture
def unpooled(card):
    """Inside CuPy's pool, a sanitizer cannot see where an array ends."""
    is_real = not isinstance(card, emulator.CudaDevice)
    with card.xp.cuda.using_allocator(None) if is_real else nullcontext():
        yield


@pytest.fixture
def launched(monkeypatch):
    """The names of the kernels that have been asked for. Each must be in the wheel."""
    launched, find = set(), Gpu.kernel

    def noting(gpu, file, name, **macros):
        launched.add(name)
        assert Program.of(PACKAGE / file, macros) in IN_THE_WHEEL
        return find(gpu, file, name, **macros)

    monkeypatch.setattr(Gpu, "kernel", noting)
    return launched


@pytest.mark.parametrize("family", TOURS)
def test_every_kernel_runs_and_agrees_with_the_cpu(
    card, unpooled, launched, family, monkeypatch, tmp_path
):
    if isinstance(card, emulator.CudaDevice):
        monkeypatch.setattr(card, "shared_bytes", 48 << 10)  # Pascal has the least.
    monkeypatch.setattr(bin_thresholds, "MIN_GPU_CELLS", X.size)
    monkeypatch.setattr(predictor, "MIN_COMPLETE_ROWS", len(X))
    monkeypatch.setattr(tensor_cores, "is_faster", lambda matrix, *_: len(matrix) == len(X))
    for model, rows, target in TOURS[family]:
        outputs = []
        rows = be.to_device(rows.values) if isinstance(rows, OnTheGpu) else rows
        if isinstance(rows, Genotypes):
            rows = be.read(write_bed(tmp_path / "calls.bed", rows.values))
        is_ranker = isinstance(model, be.HistGradientBoostingRanker)
        options = {"groups": np.arange(len(X)) // 70} if is_ranker else {}
        for device in ("cpu", "cuda"):
            fitted = model.set_params(device=device).fit(rows, target, **options)
            names = (name for name in OUTPUTS if hasattr(fitted, name))
            outputs.append(be.to_host(getattr(fitted, next(names))(rows)))
        # Two solvers stop at different points, each within its `tol` of optimality.
        tolerance = {"decomposition": 1e-3, "svm": 2 * getattr(model, "tol", 0)}.get(family, 0)
        np.testing.assert_allclose(*outputs, rtol=0, atol=tolerance)

    assert kernels_in(family, *HELPERS.get(family, ())) - ONLY_ON_CLUSTERS <= launched


def test_every_shap_kernel_runs_and_agrees_with_the_cpu(card, unpooled, launched):
    model = be.HistGradientBoostingClassifier(**FEW, device="cpu").fit(MIXED, THREE)
    for data, method in (None, "shap_interaction_values"), (MIXED[:9], "shap_values"):
        explainers = (be.TreeExplainer(model, data, device=device) for device in ("cpu", "cuda"))
        outputs = (getattr(explainer, method)(MIXED[:130]) for explainer in explainers)
        np.testing.assert_allclose(*outputs, rtol=0, atol=1e-6)
    assert kernels_in("shap") <= launched


def kernels_in(*folders):
    paths = (path for folder in folders for path in (PACKAGE / folder).rglob("*.cu"))
    kernels = {name for path in paths for name in KERNEL.findall(path.read_text())}
    assert kernels
    return kernels
