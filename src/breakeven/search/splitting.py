"""A search's cross-validation splits, which are made where the targets are."""

from collections.abc import Callable
from copy import copy
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection
from sklearn.utils import check_random_state

from breakeven.comm.warnings import recorded_warnings
from breakeven.data.remote import apply_whole, fetch, is_remote, keep_whole
from breakeven.utils.warnings import warn


def can_split_on_a_worker(cv: Any) -> bool:
    """A user's splitter may read X, and splits that are listed are on the client already."""
    is_stock = type(cv).__module__ == model_selection.KFold.__module__
    is_predefined = isinstance(cv, model_selection.PredefinedSplit)
    return cv is None or isinstance(cv, Integral) or (is_stock and not is_predefined)


class SplitArguments(NamedTuple):
    """What a splitter's methods take. y and the `params`, such as groups, may be remote."""

    X: Any
    y: Any
    params: dict[str, Any]

    def apply(self, function: Callable[..., Any]) -> Any:
        """Return `function(X, y, **params)`."""
        return apply_whole(function, self._rows, self.y, **self.params)

    def split(self, splitter: Any) -> Any:
        """Return the list of splits. If a worker made them, it stays there."""
        if not self._is_remote:
            return list(splitter.split(self.X, self.y, **self.params))
        # The task carries the generator, so Dask repeats the same splits if it loses them.
        splitter, seed = copy(splitter), getattr(splitter, "random_state", None)
        generator = check_random_state(seed)
        splitter.random_state = seed if isinstance(seed, Integral) else generator
        found = keep_whole(_split_on_worker, splitter, self._rows, self.y, **self.params)
        advanced, warnings = fetch(found[1:])
        generator.set_state(advanced.get_state())
        for warning in warnings:
            warn(warning)
        return found[0]

    @property
    def _is_remote(self) -> bool:
        return any(map(is_remote, (self.y, *self.params.values())))

    @property
    def _rows(self) -> Any:
        """scikit-learn's splitters only count the rows of X."""
        return range(len(self.X)) if self._is_remote else self.X


def _split_on_worker(
    splitter: Any, X: Any, y: Any, **params: Any
) -> tuple[list[Any], np.random.RandomState, list[Warning]]:
    with recorded_warnings() as warnings:
        splits = list(splitter.split(X, y, **params))
    return splits, check_random_state(splitter.random_state), warnings
