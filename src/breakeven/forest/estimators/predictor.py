"""The methods and attributes of a fitted forest that classifiers and regressors share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from copy import copy
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.cuda.gpu import array_module
from breakeven.data.transfer import to_host
from breakeven.forest import export
from breakeven.forest.bootstrap import BootstrapSampler
from breakeven.trees.ensemble import LEAF
from breakeven.trees.model import TreeModel
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.config import config, n_threads


class ForestPredictor(TreeModel):
    """A fitted forest, which predicts the mean of its trees and is a sequence of them."""

    _takes_infinity: ClassVar[bool] = False
    _bags: tuple[Any, ...]  # the fields of `BootstrapSampler`
    _bag_weight: float  # the total weight of a tree's root, in the units of `sample_weight`

    @property
    def estimators_(self) -> Sequence[Any]:
        """The trees as scikit-learn estimators. Each is a copy, made when it is accessed."""
        check_is_fitted(self)
        return export.LazyEstimators(copy(self))  # A later fit must not change the sequence.

    @property
    def estimator_(self) -> Any:
        """An unfitted scikit-learn tree with this forest's parameters."""
        check_is_fitted(self)
        return export.unfitted_tree(self)

    def to_sklearn(self) -> Any:
        """Convert to a fitted scikit-learn forest of the same name, with the same trees."""
        check_is_fitted(self)
        return export.to_sklearn(self)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True  # Otherwise `__len__` would be used, and it raises before a fit.

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    @property
    def feature_importances_(self) -> HostArray:
        """Each column's fraction of a tree's decrease in impurity, averaged over the trees."""
        check_is_fitted(self)
        forest, n_columns = self._ensemble, self.n_features_in_
        trees = map(slice, forest.roots, forest.roots[1:])
        total = np.sum([forest.feature_importances(n_columns, nodes) for nodes in trees], axis=0)
        return total / (total.sum() or 1.0)

    @property
    def estimators_samples_(self) -> list[HostArray]:
        """Each tree's bootstrap sample, as row indices in ascending order and with repeats."""
        check_is_fitted(self)
        return list(map(BootstrapSampler(*self._bags).rows, range(self._ensemble.n_trees)))

    def decision_path(self, X: Any) -> tuple[Any, HostArray]:
        """Return a sparse indicator of the nodes on each row's paths, and each tree's offset."""
        leaves, forest = to_host(self.apply(X)), self._ensemble
        internal = np.flatnonzero(forest.columns != LEAF)
        roots = forest.roots[np.searchsorted(forest.roots, internal, "right") - 1]
        lefts = roots + forest.links[internal]
        parents = np.full(len(forest.columns), -1)
        parents[lefts] = parents[lefts + 1] = internal
        # Climb from all leaves to the roots at once, and keep the (row, node) pairs of each step.
        rows, nodes = np.repeat(np.arange(len(leaves)), forest.n_trees), leaves + forest.roots[:-1]
        steps = [np.array([rows, nodes.ravel()])]
        while steps[-1].size:
            rows, nodes = steps[-1][0], parents[steps[-1][1]]
            steps.append(np.array([rows, nodes])[:, nodes >= 0])
        cells = np.hstack(steps)
        ones = np.ones(cells.shape[1], np.int64), tuple(cells)
        return scipy.sparse.csr_matrix(ones, (len(leaves), len(parents))), forest.roots.copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _average(self, sums: Array) -> Array:
        return array_module(sums).divide(sums, self._ensemble.n_trees, out=sums)

    def _thread_limit(self) -> AbstractContextManager[None]:
        """Apply `n_jobs`, which can only lower the number of threads that `config` allows."""
        allowed, n_jobs = n_threads(), self.n_jobs or -1
        limit = min(n_jobs, allowed) if n_jobs > 0 else max(allowed + 1 + n_jobs, 1)
        return config(n_threads=limit)
