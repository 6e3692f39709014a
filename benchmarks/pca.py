"""PCA's `fit_transform`. Each library's call returns its scores and its variances.

The error is the largest relative difference from a float64 eigendecomposition, over the reported
variances and the variances of the scores.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import sklearn.decomposition

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import (
    OURS,
    Case,
    Metric,
    has_gpu,
    is_installed,
    peak_host_gigabytes,
    speedup,
)
from benchmarks.load import pinned_copy

TOLERANCE = 1e-4


class ColumnFrame:
    """The least that a GPU frame is: a separate array for each name."""

    def __init__(self, matrix):
        self._arrays = {f"s{j}": column.copy() for j, column in enumerate(matrix.T)}
        self.columns, self.shape = list(self._arrays), matrix.shape

    def __len__(self):
        return self.shape[0]

    def __getitem__(self, name):
        return self._arrays[name]


def cases():
    if has_gpu():
        yield from gpu_cases()
    yield from cpu_cases()


def gpu_cases():
    import cupy

    X, _ = workloads.genotypes(80_000, 5_000)
    resident, upload = cupy.asarray(X), pinned_copy(X.nbytes)
    error = error_against(cupy.linalg.eigvalsh(cupy.cov(resident, rowvar=False)).get())

    def case(label, data, k, target, lower_bound):
        calls = {OURS: ours, "cupy covariance, eigh": cupy_eigh}
        if is_installed("torch"):
            calls["torch.pca_lowrank"] = torch_lowrank
        if data is X:
            calls["scikit-learn"] = scikit_learn
        calls = {name: partial(call, data, k) for name, call in calls.items()}
        name = f"genotypes(80_000, 5_000), {k} components, {label}"
        return Case(name, calls, error, TOLERANCE, target, lower_bound)

    yield case("from host", X, 2, 0.070, upload)
    yield case("resident", resident, 2, 0.020, partial(resident.max, axis=1))
    yield case("from host", X, 50, 0.35, upload)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "genotypes.parquet")
        workloads.write_parquet(X, path)
        calls = {
            OURS: lambda: ours(be.read(path), 2),
            "pyarrow, cupy eigh": lambda: cupy_eigh(pq.read_table(path).to_pandas().to_numpy(), 2),
        }
        name = "genotypes(80_000, 5_000), 2 components, from gzip Parquet"
        recorded = {"cuDF and cuML, recorded": 0.953}
        yield Case(name, calls, error, TOLERANCE, 0.15, upload, recorded=recorded)

    calls = {OURS: partial(ours, ColumnFrame(resident), 2)}
    name = "genotypes(80_000, 5_000), 2 components, from a frame of CuPy columns"
    yield Case(name, calls, error, TOLERANCE, 0.12)

    if is_installed("cudf"):
        import cudf

        calls = {OURS: partial(ours, cudf.DataFrame(resident), 2)}
        name = "genotypes(80_000, 5_000), 2 components, from a cuDF frame"
        yield Case(name, calls, error, TOLERANCE, 0.12, recorded={"cuML, recorded": 0.344})


def cpu_cases():
    def case(label, X, k, target, **options):
        calls = {
            OURS: partial(ours, X, k, device="cpu"),
            "scikit-learn": partial(scikit_learn, X, k),
        }
        error = error_against(np.linalg.eigvalsh(np.cov(X, rowvar=False)))
        name = f"CPU, {label}, {k or 'all'} components"
        return Case(name, calls, error, TOLERANCE, target, **options)

    X, _ = workloads.genotypes(20_000, 5_000)
    memory = {"extra memory / input": Metric(partial(extra_memory, X), 0.2)}
    yield case("genotypes(20_000, 5_000)", X, 2, speedup(2), metrics=memory)
    for shape in ((200_000, 128), (1_000, 20)):
        for k in (2, None):
            X, _ = workloads.table(*shape)
            label = f"table({shape[0]:_}, {shape[1]})"
            yield case(label, X, k, lambda seconds: seconds["scikit-learn"] + 0.001)


def ours(X, k, device="auto"):
    model = be.PCA(k, device=device)
    return model.fit_transform(X), model.explained_variance_


def scikit_learn(X, k):
    model = sklearn.decomposition.PCA(k, random_state=0)
    return model.fit_transform(X), model.explained_variance_


def cupy_eigh(X, k):
    import cupy

    centred = cupy.asarray(X)
    centred = centred - centred.mean(axis=0)
    values, vectors = cupy.linalg.eigh(centred.T @ centred / (len(X) - 1))
    scores = centred @ vectors[:, ::-1][:, :k]
    return scores.get() if isinstance(X, np.ndarray) else scores, values[::-1][:k].get()


def torch_lowrank(X, k):
    import torch

    left, values, _ = torch.pca_lowrank(torch.as_tensor(X, device="cuda"), k + 10, niter=7)
    scores, variances = left[:, :k] * values[:k], values[:k] ** 2 / (len(X) - 1)
    return scores.cpu() if isinstance(X, np.ndarray) else scores, variances.cpu()


def error_against(ascending_variances):
    """Make the error function for data with these true variances."""

    def error(result):
        scores, variances = map(be.to_host, result)
        measured = np.array([variances, scores.var(axis=0, ddof=1, dtype=np.float64)])
        return np.abs(measured / ascending_variances[::-1][: len(variances)] - 1).max()

    return error


def extra_memory(X):
    """Measure a fit's peak memory as a fraction of the input's size."""
    return 1e9 * peak_host_gigabytes(partial(ours, X, 2, device="cpu")) / X.nbytes
