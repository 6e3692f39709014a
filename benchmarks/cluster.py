"""Fits on local Dask clusters, beside the same fit on a cluster of one such worker.

The planner chooses how many workers to use. The error is how far the two results differ.
"""

import math
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import OURS, Case, has_gpu
from benchmarks.search import SVM_GRID
from breakeven.planner import choice
from breakeven.utils.config import n_threads

ONE = "one worker"
PCA_TOLERANCE, SVM_TOLERANCE = 1e-4, 1e-3
MEMORY_LIMIT_BYTES, LARGE_COLUMNS, LARGE_GROUP_ROWS = 2e9, 256, 1 << 17

table, clusters = cache(workloads.table), cache(workloads.clusters)
_folder = tempfile.TemporaryDirectory()


def cases():
    with against_one(2, threads=1) as case:
        name = "two one-thread workers"
        yield case(f"{name}: PCA from Parquet of 16 row groups", tall_pca, 1.6, PCA_TOLERANCE)
        yield case(f"{name}: forest, table(100_000, 28)", forest, 1.6)
        yield case(f"{name}: SVM grid, clusters(4_000)", svm_grid, 1.6, SVM_TOLERANCE)
        yield case(f"{name}: boosting, table(2_000_000, 28)", boosting, 1.4)
        for n_rows in (1_000, 10_000, 100_000):
            for fit, tolerance in ((pca, PCA_TOLERANCE), (boosting, 0), (small_forest, 0)):
                label = f"small, {name}: {fit.__name__}, table({n_rows:_}, 28)"
                small = case(label, partial(fit, n_rows=n_rows), 1, tolerance)
                small.target = lambda seconds: 1.1 * seconds[ONE] + 0.05
                yield small
    if n_threads() >= 16:
        with against_one(8, threads=2) as case:
            name = "eight two-thread workers"
            for label, fit, tolerance in (
                ("PCA from Parquet of 16 row groups", tall_pca, PCA_TOLERANCE),
                ("forest, table(100_000, 28)", forest, 0),
                ("forest of 400 trees on those rows", partial(forest, n_trees=400), 0),
            ):
                # No cluster can beat all the cores in one process.
                yield case(f"{name}: {label}", fit, 5, tolerance, limit=partial(on, None, fit))
    yield from wide_pca_cases()
    yield from larger_than_memory_cases()


@contextmanager
def against_one(n_workers, threads):
    def case(name, fit, times, tolerance=0, **options):
        def target(seconds):
            return seconds[ONE] / times

        calls = {OURS: lambda: on(several(), fit), ONE: lambda: on(one(), fit)}
        return compared(f"CPU, {name}", calls, tolerance, target, **options)

    with (
        on_demand(n_workers, threads_per_worker=threads) as several,
        on_demand(1, threads_per_worker=threads) as one,
    ):
        yield case


@contextmanager
def on_demand(n_workers, **options):
    """A function that gives a client. Cases that a run skips then start no cluster."""

    @cache
    def started():
        client = stack.enter_context(be.local_cluster(n_workers, **options))
        client.run(lambda: choice.history.warned_of.add("cpu"))  # Cases force it on purpose.
        return client

    with ExitStack() as stack:
        yield started


def compared(name, calls, tolerance, target, **options):
    """The last call's result is the reference."""
    *_, reference = calls
    results = {}

    def keeping(name, call):
        results[name] = call()
        return results[name]

    def error(result):
        return np.abs(result[0] / results[reference][0] - 1).max()

    calls = {name: partial(keeping, name, call) for name, call in calls.items()}
    facts = {"workers used": lambda: results[OURS][1].workers}
    facts["MB exchanged"] = lambda: results[OURS][1].bytes_exchanged / 1e6
    bounds = {name: (fact, options.pop(name, math.inf)) for name, fact in facts.items()}
    return Case(name, calls, error, tolerance, target, bounds=bounds, **options)


def on(client, fit, device="cpu", n_workers=None):
    """`fit` returns some positive numbers that stand for its model, and its report."""
    with be.config(client=client, device=device, n_workers=n_workers):
        return fit(client)


@cache
def held(client, n_rows):
    """As a Dask array of eight partitions, which the workers have made for themselves."""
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
    return client.run_with_retries(dask.array.concatenate(X)), y


@cache
def genotype_file(n_rows, n_columns, n_groups):
    path = Path(_folder.name, f"{n_rows}x{n_columns} in {n_groups}.parquet")
    workloads.write_parquet(workloads.genotypes(n_rows, n_columns)[0], path, n_rows // n_groups)
    return path


def pca_of(X):
    model = be.PCA(2).fit(X)
    return model.explained_variance_, model.report_


def tall_pca(client):
    return pca_of(be.read(genotype_file(400_000, 1_000, 16)))


def pca(client, n_rows):
    return pca_of(held(client, n_rows)[0])


def trees_of(model):
    return 1 + np.abs(model._ensemble.values[-1000:]), model.report_


def forest(client, n_rows=100_000, n_trees=100):
    return trees_of(be.RandomForestClassifier(n_trees, random_state=0).fit(*held(client, n_rows)))


def small_forest(client, n_rows):
    return forest(client, n_rows, n_trees=10)


def boosting(client, n_rows=2_000_000):
    model = be.HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    return trees_of(model.fit(*held(client, n_rows)))


def svm_grid(client):
    search = be.GridSearchCV(be.SVC(), SVM_GRID).fit(*clusters(4_000))
    return search.cv_results_["mean_test_score"], search.report_


def wide_pca_cases():
    def fit(client, n_groups):
        return pca_of(be.read(genotype_file(80_000, 5_000, n_groups)))

    device, data_megabytes = "cuda" if has_gpu() else "cpu", 80_000 * 5_000 * 4 / 1e6
    with on_demand(2) as client:
        for n_groups in (16, 1):
            own = partial(fit, n_groups=n_groups)
            yield compared(
                f"{'GPU' if has_gpu() else 'CPU'}, two workers: PCA of 80,000 x 5,000 "
                f"from gzip Parquet of {n_groups} row group{'s' * (n_groups > 1)}",
                {
                    OURS: lambda own=own: on(client(), own, device, n_workers=2),
                    "one process": partial(on, None, own, device),
                },
                PCA_TOLERANCE,
                lambda seconds: 1.25 * seconds["one process"],
                **{"MB exchanged": data_megabytes / 100},
            )


def larger_than_memory_cases():
    def fit_booster(client):
        rows = be.read(large_file())
        model = be.HistGradientBoostingClassifier(max_iter=5, early_stopping=False, random_state=0)
        return trees_of(model.fit(rows.drop("y"), rows["y"]))

    def fit_pca(client):
        return pca_of(be.read(large_file()).drop("y"))

    with on_demand(2, memory_limit=int(MEMORY_LIMIT_BYTES)) as client:
        for name, fit, tolerance in (("PCA", fit_pca, PCA_TOLERANCE), ("boosting", fit_booster, 0)):
            calls = {OURS: lambda fit=fit: on(client(), fit), "one process": partial(on, None, fit)}
            name = f"CPU, {name} from Parquet of twice the two workers' memory"
            yield compared(name, calls, tolerance, lambda _: math.inf)


@cache
def large_file():
    path, names = Path(_folder.name, "large.parquet"), [*map(str, range(LARGE_COLUMNS)), "y"]
    n_groups = math.ceil(2 * 2 * MEMORY_LIMIT_BYTES / (4 * LARGE_COLUMNS * LARGE_GROUP_ROWS))
    schema = pa.schema([*((name, pa.float32()) for name in names[:-1]), ("y", pa.int32())])
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for group in range(n_groups):
            X, y = workloads.table(LARGE_GROUP_ROWS, LARGE_COLUMNS, seed=group)
            X[:, :2] *= 3, 2  # for components that stand out
            writer.write_table(pa.table([*np.asfortranarray(X).T, y], schema=schema))
    return path
