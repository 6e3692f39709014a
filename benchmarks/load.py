"""Moving data to and from the GPU, and reading CSV.

The limit is a copy of as many bytes from pinned memory, or for CSV, Arrow's parser with no checks.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import OURS, Case, fastest_peer, has_gpu, is_installed

LENGTH = 100_000_000
SHORT_LENGTH = 2_000_000
LIST_LENGTH = 10_000_000
CSV_ROWS = 500_000


def pinned_copy(n_bytes, to_gpu=True):
    """With CuPy alone."""
    import cupy
    import cupyx

    host, gpu = cupyx.zeros_pinned(n_bytes, np.uint8), cupy.empty(n_bytes, np.uint8)
    return partial(gpu.set, host) if to_gpu else partial(gpu.get, out=host)


def cases():
    if has_gpu():
        yield from gpu_cases()
    with tempfile.TemporaryDirectory() as folder:
        X, _ = workloads.table(CSV_ROWS, 28)
        pyarrow.csv.write_csv(
            pa.table(pd.DataFrame(X).add_prefix("x")), path := Path(folder, "x.csv")
        )
        yield Case(
            f"CSV of {CSV_ROWS:,} x 28 to NumPy",
            {
                OURS: lambda: be.read(path).to_numpy(),
                "pandas": lambda: pd.read_csv(path).to_numpy(),
            },
            lambda found: np.abs(found - X).max(),
            1e-6,
            lambda seconds: seconds["pandas"],
            partial(pyarrow.csv.read_csv, path),
        )


def gpu_cases():
    import cupy

    values = np.random.default_rng(0).integers(2**31, size=LENGTH, dtype=np.int32)
    on_gpu, limit = cupy.asarray(values), pinned_copy(values.nbytes)

    def case(name, calls, expected, target, limit):
        def wrong_values(result):
            return (cupy.asarray(result) != expected).sum()

        return Case(name, calls, wrong_values, 0, target, limit)

    def uploads(array):
        calls = {OURS: lambda: be.to_device(array), "cupy.asarray": lambda: cupy.asarray(array)}
        if is_installed("torch"):
            import torch

            calls["torch .cuda()"] = lambda: torch.from_numpy(array).cuda()
        return calls

    yield case(
        "100M int32, NumPy to GPU", uploads(values), on_gpu, lambda s: s["limit"] / 0.8, limit
    )

    short = values[:SHORT_LENGTH]
    yield case(
        "2M int32, NumPy to GPU",
        uploads(short),
        on_gpu[:SHORT_LENGTH],
        fastest_peer,
        pinned_copy(short.nbytes),
    )

    pinned = be.pinned_empty(LENGTH, np.int32)
    pinned[:] = values
    yield case(
        "100M int32, pinned_empty to GPU",
        uploads(pinned),
        on_gpu,
        lambda s: s["limit"] / 0.95,
        limit,
    )

    yield case(
        "100M int32, GPU to NumPy",
        {OURS: lambda: be.to_host(on_gpu), "cupy .get()": on_gpu.get},
        on_gpu,
        lambda s: s["cupy .get()"] / 3,
        pinned_copy(values.nbytes, to_gpu=False),
    )

    table = pa.table({"a": values, "b": ~values})
    yield case(
        "2 x 100M int32, Arrow to GPU",
        {
            OURS: lambda: be.to_device(table),
            "cupy.asarray by column": lambda: cupy.stack(
                [cupy.asarray(column.to_numpy()) for column in table.columns], axis=1
            ),
        },
        cupy.stack([on_gpu, ~on_gpu], axis=1),
        lambda _: table.nbytes / 25e9,
        pinned_copy(table.nbytes),
    )

    items = values[:LIST_LENGTH].tolist()
    yield case(
        "list of 10M ints to GPU",
        {
            OURS: lambda: be.to_device(items),
            "np.fromiter alone": lambda: np.fromiter(items, np.int64, len(items)),
            "cupy.asarray": lambda: cupy.asarray(items),
        },
        on_gpu[:LIST_LENGTH],
        lambda s: 1.1 * s["np.fromiter alone"],
        pinned_copy(8 * LIST_LENGTH),
    )
