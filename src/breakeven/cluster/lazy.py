"""Predictions for a Dask collection, as a Dask array that nothing has computed yet."""

import uuid
from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from breakeven.cluster.collections import in_whole_rows, is_collection
from breakeven.runtime.gpu import is_gpu_array
from breakeven.runtime.settings import config, settings

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_for_dask(method: Method) -> Method:
    """For a method of X alone, whose result has a row for each of X's."""

    @wraps(method)
    def either(self: Any, X: Any) -> Any:
        return _lazily(self, method.__name__, X) if is_collection(X) else method(self, X)

    return cast(Method, either)


def _lazily(model: Any, method: str, X: Any) -> Any:
    import dask
    import dask.array

    # One made-up row shows the results' form, and finds wrong columns now and not on a worker.
    is_frame, probe = hasattr(X, "columns"), copy(model).set_params(device="cpu")
    example = getattr(probe, method)(X._meta_nonempty[:1] if is_frame else _zero_row(X))
    frozen = dask.delayed(copy(model), name=f"model-{uuid.uuid4().hex}", traverse=False)
    X = in_whole_rows(X)
    parts = X.to_delayed() if is_frame else X.to_delayed().ravel()
    sizes = [np.nan] * len(parts) if is_frame else X.chunks[0]

    def output(place: int | None, own: Any) -> Any:
        empty = np.asarray(own)[:0] if not is_gpu_array(own) else own[:0]
        if is_gpu_array(X._meta) and empty.dtype.kind in "biuf":
            empty = np.empty_like(X._meta, empty.dtype, shape=empty.shape)
        apply = dask.delayed(_apply, name=method, pure=False)
        blocks = [
            dask.array.from_delayed(
                apply(frozen, method, part, place, empty, settings().device),
                (size, *empty.shape[1:]),
                meta=empty,
            )
            for part, size in zip(parts, sizes, strict=True)
        ]
        return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)

    if isinstance(example, list):
        return [output(place, own) for place, own in enumerate(example)]
    return output(None, example)


def _zero_row(X: Any) -> Any:
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError(f"X must have two dimensions and known columns; its shape is {X.shape}.")
    return np.zeros((1, X.shape[1]), X.dtype)


def _apply(model: Any, method: str, part: Any, place: int | None, empty: Any, device: str) -> Any:
    if not part.shape[0]:
        return empty
    with config(device=device, n_threads=1, progress=False):  # Dask runs a task on each thread.
        result = getattr(model, method)(part)
    result = result if place is None else result[place]
    return result if is_gpu_array(result) else np.asarray(result, empty.dtype)
