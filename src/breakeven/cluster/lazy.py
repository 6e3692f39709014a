"""Predictions for a Dask collection, as a Dask array that nothing has computed yet."""

import uuid
from collections.abc import Callable
from copy import copy
from functools import partial, wraps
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
    if hasattr(example, "columns"):
        raise ValueError(
            "set_output cannot make a frame of a lazy result. Use transform='default', and then "
            "the result's to_dask_dataframe()."
        )
    frozen = dask.delayed(copy(model), name=f"model-{uuid.uuid4().hex}", traverse=False)

    def output(place: int | None, own: Any) -> Any:
        empty = np.asarray(own)[:0]
        if is_gpu_array(X._meta) and empty.dtype.kind in "biuf":
            empty = np.empty_like(X._meta, empty.dtype, shape=empty.shape)
        apply = partial(_apply, method, place, empty, settings().device)
        if is_frame:
            return X.map_partitions(apply, frozen, meta=empty, enforce_metadata=False)
        axes = "ikl"[: empty.ndim]
        new_axes = dict(zip(axes[1:], empty.shape[1:], strict=True))
        operands = in_whole_rows(X), "ij", frozen, None
        return dask.array.blockwise(
            apply, axes, *operands, new_axes=new_axes, concatenate=True, meta=empty, token=method
        )

    if isinstance(example, list):
        return [output(place, own) for place, own in enumerate(example)]
    return output(None, example)


def _zero_row(X: Any) -> Any:
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError(f"X must have two dimensions and known columns; its shape is {X.shape}.")
    return np.zeros((1, X.shape[1]), X.dtype)


def _apply(method: str, place: int | None, empty: Any, device: str, part: Any, model: Any) -> Any:
    if not part.shape[0]:
        return empty
    with config(device=device, n_threads=1, progress=False):  # Dask runs a task on each thread.
        result = getattr(model, method)(part)
    result = result if place is None else result[place]
    return result if is_gpu_array(result) else np.asarray(result, empty.dtype)
