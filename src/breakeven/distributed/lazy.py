"""Lazy predictions: a Dask collection goes in, and an uncomputed Dask array comes out."""

import uuid
from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from breakeven.compat.dask import example_row, meta_of
from breakeven.cuda.gpu import activated_for, is_gpu_array
from breakeven.distributed.collections import is_collection
from breakeven.distributed.graphs import joint_graph
from breakeven.utils.config import config, settings

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_for_dask(method: Method) -> Method:
    """Let a method take a Dask collection. It must return a row for each row of X.

    If it is given an option, such as an offset, the method itself gets the collection.
    """

    @wraps(method)
    def wrapper(self: Any, X: Any, **options: Any) -> Any:
        if is_collection(X) and all(value is None for value in options.values()):
            return _map_partitions(self, method.__name__, X)
        with activated_for(X):  # The last steps work on results that are on X's GPU.
            return method(self, X, **options)

    return cast(Method, wrapper)


def _map_partitions(model: Any, method: str, X: Any) -> Any:
    import dask
    import dask.array

    # One made-up row shows the results' form, and finds wrong columns now and not on a worker.
    is_frame, probe = hasattr(X, "columns"), copy(model)
    probe.device = "cpu"
    example = getattr(probe, method)(example_row(X) if is_frame else _zero_row(X))
    if hasattr(example, "columns"):
        raise ValueError(
            "set_output cannot make a frame of a lazy result. Use transform='default', and then "
            "the result's to_dask_dataframe()."
        )
    # The input's tasks are not fused with ours, so that they can be shared with those of y.
    inputs, (keys,) = joint_graph([X])
    frozen = dask.delayed(copy(model), name=f"model-{uuid.uuid4().hex}", traverse=False)
    n_rows = (np.nan,) * len(keys) if is_frame else X.chunks[0]

    def output(index: int | None, sample: Any) -> Any:
        empty = np.asarray(sample)[:0]
        if is_gpu_array(meta_of(X)) and empty.dtype.kind in "biuf":
            empty = np.empty_like(meta_of(X), empty.dtype, shape=empty.shape)
        apply = partial(_apply, method, index, empty, settings().device)
        name, corner = f"{method}-{uuid.uuid4().hex}", (0,) * (empty.ndim - 1)
        tasks = {(name, i, *corner): (apply, key, frozen.key) for i, key in enumerate(keys)}
        graph = inputs | dict(frozen.__dask_graph__()) | tasks
        return dask.array.Array(graph, name, (n_rows, *zip(empty.shape[1:])), meta=empty)

    if isinstance(example, list):
        return [output(index, sample) for index, sample in enumerate(example)]
    return output(None, example)


def _zero_row(X: Any) -> Any:
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError(f"X must have two dimensions and known columns; its shape is {X.shape}.")
    return np.zeros((1, X.shape[1]), X.dtype)


def _apply(method: str, index: int | None, empty: Any, device: str, part: Any, model: Any) -> Any:
    if not part.shape[0]:
        return empty
    with config(device=device, n_threads=1, progress=False):  # Dask runs a task on each thread.
        result = getattr(model, method)(part)
    result = result if index is None else result[index]
    return result if is_gpu_array(result) else np.asarray(result, empty.dtype)
