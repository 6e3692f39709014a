"""Real worker processes, and data laid out on them."""

import os
from contextlib import contextmanager
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import distributed  # noqa: F401 (its defaults must load outside `dask.config.set`)
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import breakeven as be
from breakeven.cuda.gpu import why_no_gpu
from breakeven.execution import local
from breakeven.planner import choice
from tests import emulator, pascal

# Otherwise Dask closes, for good, a worker that is dead again 15 seconds after its first death.
LONG_TIMEOUTS = {
    "distributed.deploy.lost-worker-timeout": "1h",
    "distributed.admin.tick.limit": "1h",
}


@contextmanager
def started(backend, n_workers=3, is_pascal=False, all_have_gpus=False, **options):
    """Workers use their GPU whatever the size. By default, the last worker has none."""
    if backend == "cuda" and (obstacle := why_no_gpu()):
        pytest.skip(obstacle)
    # Dask changes this process's environment for its workers' sake.
    with mock.patch.dict(os.environ), dask.config.set(LONG_TIMEOUTS):
        if backend != "cuda":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        with be.local_cluster(n_workers, **{"threads_per_worker": 1} | options) as client:
            if backend != "cpu":
                with_gpu = sorted(client.nthreads())
                if not all_have_gpus:
                    client.run(_hide_the_gpu, workers=[with_gpu.pop()])
                client.run(_prefer_the_gpu, backend, is_pascal, workers=with_gpu)
            yield client


def _prefer_the_gpu(backend, is_pascal):
    def choose(job, request):
        found = choice.choose_device(job, request, must_compare=True)
        return found._replace(device="cuda") if request == "auto" and found.gpu else found

    local.choose_device = choose
    if backend == "emulated":
        emulator.install(pytest.MonkeyPatch())
    elif is_pascal:
        pascal.install(pytest.MonkeyPatch())


def _hide_the_gpu():
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def spread(client, values, sizes, first_worker=0):
    """Partitions of those sizes, dealt to the workers in turn. Dask is not told their sizes."""
    workers, stops = sorted(client.nthreads()), np.cumsum(sizes)
    assert stops[-1] == values.shape[0]
    parts = [
        client.submit(
            _identity,
            values[stop - size : stop],
            workers=[workers[(first_worker + i) % len(workers)]],
            allow_other_workers=True,
            pure=False,
        )
        for i, (size, stop) in enumerate(zip(sizes, stops, strict=True))
    ]
    if isinstance(values, pd.DataFrame | pd.Series):
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed(parts, meta=values[:0], verify_meta=False)
    shape = np.nan, *values.shape[1:]
    blocks = [da.from_delayed(part, shape, meta=values[:0]) for part in parts]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


def _identity(values):
    return values


def on_all(client):
    return be.config(client=client, n_workers=len(client.nthreads()))


def sample(n_rows=1500, n_columns=11, seed=0):
    """Rows with missing values, and a quantity that depends on them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0) + 0.3 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.03] = np.nan
    return X, y


def mixed_frame(n_rows=900):
    """In order of its town, so that most partitions lack most towns, and some classes."""
    rng = np.random.default_rng(1)
    town = np.sort(rng.integers(12, size=n_rows))
    frame = pd.DataFrame(
        {
            "town": [f"town {number}" for number in town],
            "size": pd.Categorical(rng.choice(["S", "M", "L"], n_rows)),
            "note": pd.array(np.where(np.arange(n_rows) < 500, None, "late"), "string"),
            "rooms": rng.integers(1, 6, n_rows),
            "price": rng.normal(size=n_rows).astype(np.float32),
        }
    )
    labels = np.array(["a", "b", "c", "d"])[(town + (frame["price"] > 0)) // 4]
    return frame, labels


def on_cpu(model, *arguments, **options):
    return clone(model).set_params(device="cpu").fit(*arguments, **options)


def assert_same_trees(model, expected):
    ours, theirs = model._ensemble.state(), expected._ensemble.state()
    np.testing.assert_equal(ours, theirs)
    assert len(ours["columns"]) > 3 * model._ensemble.n_trees
