"""The way of Dask collections into `fit`."""

import inspect
import time
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

from breakeven.distributed.collections import is_collection, materialized

Fit = TypeVar("Fit", bound=Callable[..., Any])


def takes_dask(fit: Fit) -> Fit:
    """The method itself then meets no lazy argument."""

    @wraps(fit)
    def either(self: Any, *values: Any, **options: Any) -> Any:
        if not any(map(is_collection, (*values, *options.values()))):
            return fit(self, *values, **options)
        started, bound = time.perf_counter(), inspect.signature(fit).bind(self, *values, **options)
        with materialized(
            dict(zip(bound.arguments, bound.args, strict=False)) | bound.kwargs
        ) as given:
            seconds = time.perf_counter() - started
            fit(**given)
        phases = {"compute the input": seconds, **self.report_.phases}
        self.report_ = replace(self.report_, seconds=self.report_.seconds + seconds, phases=phases)
        return self

    return cast(Fit, either)
