"""Fits on local Dask clusters, beside the same fit on one worker or in one process.

Each fit here takes a client, and returns its report and a fingerprint: some positive numbers that
stand for its model. The error is the largest relative difference between two fingerprints.
"""

import math
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import (
    DEVICE_NAMES,
    NO_TARGET,
    OURS,
    Case,
    Metric,
    available_devices,
    has_spare_cores,
    speedup,
)
from benchmarks.search import SVM_GRID
from breakeven.planner import choice
from breakeven.utils.config import n_threads

ONE_WORKER, ONE_PROCESS = "one worker", "one process"
PCA_TOLERANCE, SVM_TOLERANCE = 1e-4, 1e-3
MEMORY_LIMIT_BYTES, LARGE_COLUMNS, LARGE_GROUP_ROWS = 2e9, 256, 1 << 17

table, clusters = cache(workloads.table), cache(workloads.clusters)
_folder = tempfile.TemporaryDirectory()


class Outcome(NamedTuple):
    """What a fit returns."""

    fingerprint: np.ndarray
    report: be.Report


def cases():
    yield from two_worker_cases()
    if n_threads() >= 16:
        yield from eight_worker_cases()
    yield from wide_pca_cases()
    yield from larger_than_memory_cases()


def two_worker_cases():
    """The planner may use one worker or both. Small fits must lose little by having two."""
    name = "two one-thread workers"
    with against_one_worker(2, threads=1) as case:
        for label, fit, tolerance, factor in (
            ("PCA from Parquet of 16 row groups", tall_pca, PCA_TOLERANCE, 1.6),
            ("forest, table(100_000, 28)", forest, 0, 1.6),
            ("SVM grid, clusters(4_000)", svm_grid, SVM_TOLERANCE, 1.6),
            ("boosting, table(2_000_000, 28)", boosting, 0, 1.4),
        ):
            # On two cores, the workers compete with the scheduler and the client.
            target = speedup(factor) if has_spare_cores() else NO_TARGET
            yield case(f"{name}: {label}", fit, tolerance, target)
        for n_rows in (1_000, 10_000, 100_000):
            for fit, tolerance in ((pca, PCA_TOLERANCE), (boosting, 0), (small_forest, 0)):
                label = f"small, {name}: {fit.__name__}, table({n_rows:_}, 28)"
                small_fit = partial(fit, n_rows=n_rows)
                yield case(label, small_fit, tolerance, lambda s: 1.1 * s[ONE_WORKER] + 0.05)


def eight_worker_cases():
    """The lower bound is one process with all the cores, which no local cluster can much beat."""
    with against_one_worker(8, threads=2) as case:
        for label, fit, tolerance, target in (
            ("PCA from Parquet of 16 row groups", tall_pca, PCA_TOLERANCE, NO_TARGET),
            ("forest, table(100_000, 28)", forest, 0, speedup(5)),
            ("forest of 400 trees on those rows", partial(forest, n_trees=400), 0, speedup(5)),
        ):
            name = f"eight two-thread workers: {label}"
            yield case(name, fit, tolerance, target, lower_bound=partial(run_on, None, fit))


def wide_pca_cases():
    """Two workers may take a quarter longer than one process, and exchange 1% of the data."""

    def fit(client, n_groups):
        return fit_pca(be.read(genotype_file(80_000, 5_000, n_groups)))

    device, data_megabytes = available_devices()[0], 80_000 * 5_000 * 4 / 1e6
    with lazy_cluster(2) as client:
        for n_groups, groups in ((16, "16 row groups"), (1, "1 row group")):
            file_fit = partial(fit, n_groups=n_groups)
            calls = {
                OURS: partial(run_on, client, file_fit, device, n_workers=2),
                ONE_PROCESS: partial(run_on, None, file_fit, device),
            }
            name = f"two workers: PCA of 80,000 x 5,000 from gzip Parquet of {groups}"
            name = f"{DEVICE_NAMES[device]}, {name}"
            yield cluster_case(name, calls, PCA_TOLERANCE, speedup(0.8), data_megabytes / 100)


def larger_than_memory_cases():
    def large_boosting(client):
        rows = be.read(large_file())
        model = be.HistGradientBoostingClassifier(max_iter=5, early_stopping=False, random_state=0)
        return fit_trees(model, rows.drop("y"), rows["y"])

    def large_pca(client):
        return fit_pca(be.read(large_file()).drop("y"))

    fits = ("PCA", large_pca, PCA_TOLERANCE), ("boosting", large_boosting, 0)
    with lazy_cluster(2, memory_limit=int(MEMORY_LIMIT_BYTES)) as client:
        for label, fit, tolerance in fits:
            calls = {OURS: partial(run_on, client, fit), ONE_PROCESS: partial(run_on, None, fit)}
            name = f"CPU, {label} from Parquet of twice the two workers' memory"
            yield cluster_case(name, calls, tolerance, NO_TARGET)


@contextmanager
def against_one_worker(n_workers, threads):
    """Give a function that makes a case of a fit on `n_workers`, beside a cluster of one."""

    def case(name, fit, tolerance, target, **options):
        calls = {OURS: partial(run_on, several, fit), ONE_WORKER: partial(run_on, one, fit)}
        return cluster_case(f"CPU, {name}", calls, tolerance, target, **options)

    with (
        lazy_cluster(n_workers, threads_per_worker=threads) as several,
        lazy_cluster(1, threads_per_worker=threads) as one,
    ):
        yield case


@contextmanager
def lazy_cluster(n_workers, **options):
    """Give a function that returns a client, so that skipped cases start no cluster."""

    @cache
    def get_client():
        client = stack.enter_context(be.local_cluster(n_workers, **options))
        client.run(lambda: choice.history.warned_devices.add("cpu"))  # Cases force it on purpose.
        return client

    with ExitStack() as stack:
        yield get_client


def cluster_case(name, calls, tolerance, target, max_megabytes=math.inf, **options):
    """Make a case whose last call is the reference, and record our workers and their traffic."""
    *_, reference = calls
    outcomes = {}

    def keep_outcome(name, call):
        outcomes[name] = call()
        return outcomes[name]

    def error(outcome):
        return np.abs(outcome.fingerprint / outcomes[reference].fingerprint - 1).max()

    calls = {name: partial(keep_outcome, name, call) for name, call in calls.items()}
    metrics = {
        "workers used": Metric(lambda: outcomes[OURS].report.workers),
        "MB exchanged": Metric(lambda: outcomes[OURS].report.bytes_exchanged / 1e6, max_megabytes),
    }
    return Case(name, calls, error, tolerance, target, metrics=metrics, **options)


def run_on(get_client, fit, device="cpu", n_workers=None):
    """Run a fit on a cluster, or in this process if `get_client` is None."""
    client = get_client() if get_client else None
    with be.config(client=client, device=device, n_workers=n_workers):
        return fit(client)


def fit_pca(X):
    model = be.PCA(2).fit(X)
    return Outcome(model.explained_variance_, model.report_)


def fit_trees(model, X, y):
    model.fit(X, y)
    return Outcome(1 + np.abs(model._ensemble.values[-1000:]), model.report_)


def tall_pca(client):
    return fit_pca(be.read(genotype_file(400_000, 1_000, 16)))


def pca(client, n_rows):
    return fit_pca(persisted_table(client, n_rows)[0])


def forest(client, n_rows=100_000, n_trees=100):
    model = be.RandomForestClassifier(n_trees, random_state=0)
    return fit_trees(model, *persisted_table(client, n_rows))


def small_forest(client, n_rows):
    return forest(client, n_rows, n_trees=10)


def boosting(client, n_rows=2_000_000):
    model = be.HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    return fit_trees(model, *persisted_table(client, n_rows))


def svm_grid(client):
    search = be.GridSearchCV(be.SVC(), SVM_GRID).fit(*clusters(4_000))
    return Outcome(search.cv_results_["mean_test_score"], search.report_)


@cache
def persisted_table(client, n_rows):
    """Make X as a Dask array of eight partitions, which the workers generate for themselves."""
    if client is None:
        return table(n_rows, 28)
    import dask
    import dask.array

    workers = sorted(client.nthreads())
    parts = [
        client.submit(workloads.table, n_rows // 8, 28, seed=i, workers=[workers[i % len(workers)]])
        for i in range(8)
    ]
    X = [dask.array.from_delayed(dask.delayed(p)[0], (n_rows // 8, 28), np.float32) for p in parts]
    y = np.concatenate([labels for _, labels in client.gather(parts)])
    return client.persist(dask.array.concatenate(X)), y


@cache
def genotype_file(n_rows, n_columns, n_groups):
    path = Path(_folder.name, f"{n_rows}x{n_columns} in {n_groups}.parquet")
    workloads.write_parquet(workloads.genotypes(n_rows, n_columns)[0], path, n_rows // n_groups)
    return path


@cache
def large_file():
    """Write a Parquet file that is twice as large as two workers' memory."""
    path, names = Path(_folder.name, "large.parquet"), [*map(str, range(LARGE_COLUMNS)), "y"]
    n_groups = math.ceil(2 * 2 * MEMORY_LIMIT_BYTES / (4 * LARGE_COLUMNS * LARGE_GROUP_ROWS))
    schema = pa.schema([*((name, pa.float32()) for name in names[:-1]), ("y", pa.int32())])
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for group in range(n_groups):
            X, y = workloads.table(LARGE_GROUP_ROWS, LARGE_COLUMNS, seed=group)
            X[:, :2] *= 3, 2  # This makes two components stand out.
            writer.write_table(pa.table([*np.asfortranarray(X).T, y], schema=schema))
    return path
