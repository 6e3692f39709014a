"""A fitted forest: the mean of its trees, the paths through them, and the bags they grew from."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy.sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.data.source import Source
from breakeven.data.transfer import to_host
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.execution.local import Context
from breakeven.forest import export
from breakeven.forest.bagging import Bags
from breakeven.trees.ensemble import LEAF
from breakeven.trees.model import TreeModel
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.config import config, n_threads

T = TypeVar("T")


class Predictor(TreeModel):
    _takes_infinity: ClassVar[bool] = False
    _bags: tuple[Any, ...]  # the fields of `Bags`
    _bag_weight: float  # in the units of `sample_weight`

    @property
    def estimators_(self) -> Sequence[Any]:
        """The trees as scikit-learn's, each made when it is asked for. They are copies."""
        check_is_fitted(self)
        return export.Trees(copy(self))

    @property
    def estimator_(self) -> Any:
        """An unfitted tree of scikit-learn's with this forest's parameters."""
        check_is_fitted(self)
        return export.template(self)

    def to_sklearn(self) -> Any:
        """scikit-learn's class of this name, fitted, with the same trees."""
        check_is_fitted(self)
        return export.to_sklearn(self)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    @property
    def feature_importances_(self) -> HostArray:
        """Each column's share of a tree's decrease in impurity, averaged over the trees."""
        check_is_fitted(self)
        forest = self._ensemble
        trees = map(slice, forest.roots, forest.roots[1:])
        total = np.sum([forest.importances(self.n_features_in_, nodes) for nodes in trees], axis=0)
        return total / (total.sum() or 1.0)

    @property
    def estimators_samples_(self) -> list[HostArray]:
        """For each tree, the rows that were drawn for it: ascending, and with repeats."""
        check_is_fitted(self)
        return list(map(Bags(*self._bags).rows, range(self._ensemble.n_trees)))

    @lazy_for_dask
    def apply(self, X: Any) -> Array:
        """The node that each row ends in, as (n_samples, n_estimators)."""
        return self._leaves(self._readable(X), range(self._ensemble.n_trees))

    def decision_path(self, X: Any) -> tuple[Any, HostArray]:
        """A sparse matrix of each row's nodes in all trees, and each tree's first column."""
        leaves, forest = to_host(self.apply(X)), self._ensemble
        forks = np.flatnonzero(forest.columns != LEAF)
        lefts = (
            forest.links[forks] + forest.roots[np.searchsorted(forest.roots, forks, "right") - 1]
        )
        parents = np.full(len(forest.columns), -1)
        parents[lefts] = parents[lefts + 1] = forks
        rows, nodes = np.repeat(np.arange(len(leaves)), forest.n_trees), leaves + forest.roots[:-1]
        steps = [np.array([rows, nodes.ravel()])]
        while steps[-1].size:
            rows, nodes = steps[-1][0], parents[steps[-1][1]]
            steps.append(np.array([rows, nodes])[:, nodes >= 0])
        cells = np.hstack(steps)
        marks = np.ones(cells.shape[1], np.int64), tuple(cells)
        return scipy.sparse.csr_matrix(marks, (len(leaves), len(parents))), forest.roots.copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _mean(self, sums: Array) -> Array:
        sums /= self._ensemble.n_trees
        return sums

    def _infer(self, source: Source, task: Callable[[Context], T], result_bytes_a_row: int) -> T:
        with self._own_threads():
            return super()._infer(source, task, result_bytes_a_row)

    def _own_threads(self) -> AbstractContextManager[None]:
        """`n_jobs` can only lower what the settings allow."""
        allowed, n_jobs = n_threads(), self.n_jobs or -1
        return config(
            n_threads=min(n_jobs, allowed) if n_jobs > 0 else max(allowed + 1 + n_jobs, 1)
        )
