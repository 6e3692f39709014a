"""Copying data to and from the GPU, and reading CSV.

The lower bound is a copy of as many bytes from pinned memory, or for CSV, Arrow's parser alone.
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import (
    LOWER_BOUND,
    NO_TARGET,
    OURS,
    Case,
    has_gpu,
    has_spare_cores,
    is_installed,
    speedup,
)

LENGTH, SHORT_LENGTH, CSV_ROWS, PARQUET_ROWS = 100_000_000, 2_000_000, 500_000, 10_000_000


def cases():
    if has_gpu():
        yield from gpu_cases()
    with tempfile.TemporaryDirectory() as folder:
        X, path = workloads.table(CSV_ROWS, 28)[0], Path(folder, "x.csv")
        pyarrow.csv.write_csv(pa.table(pd.DataFrame(X).add_prefix("x")), path)
        yield Case(
            f"CSV of {CSV_ROWS:,} x 28 to NumPy",
            {
                OURS: lambda: be.read(path).to_numpy(),
                "pandas": lambda: pd.read_csv(path).to_numpy(),
            },
            error=lambda values: np.abs(values - X).max(),
            tolerance=1e-6,
            # Arrow's parser needs more than two cores to keep up with pandas'.
            target=speedup(1) if has_spare_cores() else NO_TARGET,
            lower_bound=partial(pyarrow.csv.read_csv, path),
        )


def gpu_cases():
    import cupy

    values = np.random.default_rng(0).integers(2**31, size=LENGTH, dtype=np.int32)
    on_gpu, bound = cupy.asarray(values), pinned_copy(values.nbytes)

    def case(name, calls, expected, target, lower_bound):
        def count_wrong_values(result):
            return (cupy.asarray(result) != expected).sum()

        return Case(name, calls, count_wrong_values, 0, target, lower_bound)

    def uploads(array):
        calls = {OURS: lambda: be.to_device(array), "cupy.asarray": lambda: cupy.asarray(array)}
        if is_installed("torch"):
            import torch

            calls["torch .cuda()"] = lambda: torch.from_numpy(array).cuda()
        return calls

    name = "100M int32, NumPy to GPU"
    yield case(name, uploads(values), on_gpu, speedup(0.8, over=LOWER_BOUND), bound)

    name, short = "2M int32, NumPy to GPU", values[:SHORT_LENGTH]
    yield case(name, uploads(short), on_gpu[:SHORT_LENGTH], speedup(1), pinned_copy(short.nbytes))

    name, pinned = "100M int32, pinned_empty to GPU", be.pinned_empty(LENGTH, np.int32)
    pinned[:] = values
    yield case(name, uploads(pinned), on_gpu, speedup(0.95, over=LOWER_BOUND), bound)

    name = "100M int32, GPU to NumPy"
    calls = {OURS: lambda: be.to_host(on_gpu), "cupy .get()": on_gpu.get}
    yield case(name, calls, on_gpu, speedup(3), pinned_copy(values.nbytes, to_gpu=False))

    name, table = "2 x 100M int32, Arrow to GPU", pa.table({"a": values, "b": ~values})
    calls = {
        OURS: lambda: be.to_device(table),
        "cupy.asarray by column": lambda: cupy.stack(
            [cupy.asarray(column.to_numpy()) for column in table.columns], axis=1
        ),
    }
    expected = cupy.stack([on_gpu, ~on_gpu], axis=1)
    yield case(name, calls, expected, table.nbytes / 25e9, pinned_copy(table.nbytes))

    with tempfile.TemporaryDirectory() as folder:
        X, path = np.asfortranarray(workloads.table(PARQUET_ROWS, 28)[0]), Path(folder, "x.parquet")
        pq.write_table(pa.table({f"x{j}": column for j, column in enumerate(X.T)}), path)
        name, calls = (
            "10M x 28 float32, Snappy Parquet to GPU",
            {OURS: lambda: be.read(path).to_device()},
        )
        parquet = case(name, calls, cupy.asarray(X), 0.08, pinned_copy(X.nbytes))
        yield replace(parquet, recorded={"cuDF, recorded": 0.083})


def pinned_copy(n_bytes, to_gpu=True):
    """Make a call that copies `n_bytes` between pinned memory and the GPU, with CuPy alone."""
    import cupy
    import cupyx

    host, gpu = cupyx.zeros_pinned(n_bytes, np.uint8), cupy.empty(n_bytes, np.uint8)
    return partial(gpu.set, host) if to_gpu else partial(gpu.get, out=host)
