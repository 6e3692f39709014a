"""`LGBMTrees`: the fitted trees of a `Booster`, with LightGBM's numbering and slicing."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from breakeven.boosting.export import as_lightgbm_name, lightgbm_names
from breakeven.data.source import Source
from breakeven.data.transfer import to_host
from breakeven.interop.importers.estimators import ImportedModel
from breakeven.trees.ensemble import LEAF, Ensemble
from breakeven.utils.arrays import HostArray


class LGBMTrees(ImportedModel):
    """The fitted trees of a `Booster` or of an LGBM estimator."""

    _objective: dict[str, str]  # the objective and its parameters, for `lightgbm_text`

    def _matching_source(self, X: Any, same_features: bool = True) -> Source:
        """Match columns by position, as LightGBM does, but refuse known names in a new order."""
        source, known = self._as_source(X, is_fitted=True), lightgbm_names(self)
        if source.n_columns != len(known):
            raise ValueError(
                f"X has {source.n_columns} features, but the model is expecting {len(known)} "
                "features as input."
            )
        names = list(map(as_lightgbm_name, source.names or known))
        if names != known and set(names) == set(known):
            raise ValueError("The data has the model's columns in another order.")
        return self._checked_source(X, source, same_features=False)

    @property
    def _counts_are_cover(self) -> bool:
        return True

    @property
    def _n_rounds(self) -> int:
        return self._ensemble.n_trees // len(self._ensemble.baseline)

    def _leaf_indices(self, X: Any) -> HostArray:
        """Each row's leaf in each tree, numbered as LightGBM numbers them."""
        trees = self._ensemble
        return trees.links[to_host(self.apply(X)) + trees.roots[:-1]] - self._first_values()

    def _first_values(self) -> HostArray:
        """The position of each tree's first leaf value. The others follow in LightGBM's order."""
        trees = self._ensemble
        positions = np.where(trees.columns == LEAF, trees.links, len(trees.values))
        return np.minimum.reduceat(positions, trees.roots[:-1])

    def _leaf_values(self) -> list[HostArray]:
        """Each tree's leaf values as LightGBM has them, with the baseline in the first round."""
        trees = self._ensemble
        spans = zip(self._first_values(), (np.diff(trees.roots) + 1) // 2, strict=True)
        values = [trees.values[start : start + count].copy() for start, count in spans]
        for own, start in zip(values, trees.baseline, strict=False):
            own += start
        return values

    def _with_leaf_values(self, by_tree: list[HostArray]) -> Self:
        """Return the same trees with other `_leaf_values`."""
        trees, values = self._ensemble, self._ensemble.values.copy()
        for start, own in zip(self._first_values(), by_tree, strict=True):
            values[start : start + len(own)] = own
        return self._with(replace(trees, values=values, baseline=np.zeros_like(trees.baseline)))

    def _slice_rounds(self, start: int, count: int) -> Self:
        """The model of `count` rounds from `start`, or of all the rest if `count` is 0 or less."""
        ensemble, trees_per_round = self._ensemble, len(self._ensemble.baseline)
        trees = range(ensemble.n_trees)[max(start, 0) * trees_per_round :]
        trees = trees[: count * trees_per_round] if count > 0 else trees
        if len(trees) == ensemble.n_trees:
            return self
        if not trees:
            raise ValueError(f"start_iteration={start} is past the last round.")
        # LightGBM adds the baseline to the first round's leaves, so later rounds do not have it.
        baseline = ensemble.baseline * (trees.start == 0)
        return self._with(replace(ensemble.select_trees(trees), baseline=baseline))

    def _with(self, ensemble: Ensemble) -> Self:
        model = self._shallow_copy()
        model._ensemble = ensemble
        return model
