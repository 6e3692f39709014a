"""A fitted booster: its trees' leaves, and its raw predictions round by round."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from breakeven.base.export import Destination, deliver
from breakeven.boosting.export import lightgbm_text
from breakeven.data.transfer import to_device, to_host
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.trees.model import TreeModel
from breakeven.utils.arrays import Array, HostArray, slices

_MOST_STAGED_LEAVES = 1 << 26


class Predictor(TreeModel):
    _objective: dict[str, str]  # as `lightgbm_text` takes it

    @property
    def n_iter_(self) -> int:
        """The number of rounds."""
        check_is_fitted(self)
        return self._ensemble.n_trees // len(self._ensemble.baseline)

    @property
    def feature_importances_(self) -> HostArray:
        """Each column's share of the gain of all splits."""
        check_is_fitted(self)
        return self._ensemble.importances(self.n_features_in_)

    @lazy_for_dask
    def apply(self, X: Any) -> Array:
        """The node that each row ends in: (n_samples, n_iter_), and by class with over two."""
        leaves = self._leaves(self._readable(X), range(self._ensemble.n_trees))
        n_outputs = len(self._ensemble.baseline)
        return leaves if n_outputs == 1 else leaves.reshape(len(leaves), -1, n_outputs)

    def to_lightgbm(self, path: Destination = None) -> str | None:
        """Write the model in LightGBM's text format. Without a path, return the text."""
        check_is_fitted(self)
        return deliver(lightgbm_text(self, self._objective), path)

    def _staged(self, X: Any, finish: Callable[[Array], Array]) -> Iterator[Array]:
        source = self._readable(X)
        trees, n_outputs = self._ensemble, len(self._ensemble.baseline)
        raw = np.tile(trees.baseline, (source.n_rows, 1))
        for rounds in slices(self.n_iter_, _MOST_STAGED_LEAVES // raw.size):
            some = range(rounds.start * n_outputs, rounds.stop * n_outputs)
            leaves = to_host(self._leaves(source, some))
            for first in range(0, len(some), n_outputs):
                own = slice(first, first + n_outputs)
                raw += trees.values[trees.links[leaves[:, own] + trees.roots[some[own]]]]
                result = finish(raw.copy())
                on_host = source.gpu_index is None
                yield result if on_host else to_device(result, f"cuda:{source.gpu_index}")
