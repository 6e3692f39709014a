"""LightGBM's `Booster`: fitted trees, any run of whose rounds predicts."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from breakeven.base.export import deliver
from breakeven.boosting.export import as_lightgbm_name, lightgbm_names, lightgbm_text
from breakeven.data.source import Source
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import computed
from breakeven.interop.importers import lightgbm
from breakeven.interop.importers.entry import fill, treelite_errors
from breakeven.interop.importers.model import Imported
from breakeven.lightgbm.parameters import refuse, refuse_attribute, refuse_given
from breakeven.trees.ensemble import LEAF
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.config import config


class LGBMTrees(Imported):
    """As in LightGBM, columns count by their position."""

    _objective: dict[str, str]  # as `lightgbm_text` takes it

    def _matching_source(self, X: Any, same_features: bool = True) -> Source:
        source, known = self._as_source(X, is_fitted=True), lightgbm_names(self)
        if source.n_columns != len(known):
            raise ValueError(
                f"The data has {source.n_columns} columns, and the model {len(known)}."
            )
        names = list(map(as_lightgbm_name, source.names or known))
        if names != known and set(names) == set(known):
            raise ValueError("The data has the model's columns in another order.")
        return self._checked_source(X, source, same_features=False)

    def _leaf_numbers(self, X: Any) -> HostArray:
        """A tree's values lie in the order of LightGBM's leaves."""
        trees, roots = self._ensemble, self._ensemble.roots[:-1]
        links = np.where(trees.columns == LEAF, trees.links, len(trees.values))
        return links[to_host(self.apply(X)) + roots] - np.minimum.reduceat(links, roots)

    def _rounds(self, start: int, count: int) -> Self:
        whole, width = self._ensemble, len(self._ensemble.baseline)
        trees = range(whole.n_trees)[max(start, 0) * width :][
            : count * width if count > 0 else None
        ]
        if not trees:
            raise ValueError(f"start_iteration={start} is past the last round.")
        if len(trees) == whole.n_trees:
            return self
        part = self._shallow_copy()  # In LightGBM the first round has the baseline.
        part._ensemble = replace(whole.part(trees), baseline=whole.baseline * (not trees.start))
        return part


class Booster:
    """What `train` returns, or a model from LightGBM's text, which needs the `interop` extra.

    `category_columns` is as for `breakeven.import_model`.

    Attributes
    ----------
    best_iteration : int
        From 1; 0 without early stopping, and -1 for a loaded model. Methods use so many rounds.
    best_score : dict
        By dataset and metric, at that round or else at the last.
    report_ : Report
        After `train`: where it ran, why, and where its time went.
    """

    _train_data_name = "training"

    def __init__(
        self,
        params: dict[str, Any] | None = None,
        train_set: Any = None,
        model_file: str | os.PathLike[str] | None = None,
        model_str: str | None = None,
        *,
        category_columns: Sequence[int | str] | None = None,
    ) -> None:
        if train_set is not None:
            refuse("Booster(train_set=...). Call train")
        self.params, self.best_iteration = dict(params or {}), -1
        self.best_score: dict[str, dict[str, float]] = {}
        self._fitted: LGBMTrees | None = None
        text = model_str if model_file is None else Path(model_file).read_text("utf-8-sig")
        if text is not None:
            with treelite_errors():
                origin = lightgbm.from_text(text, category_columns)
            self._fitted = fill(LGBMTrees(), origin)
            self._fitted._objective = lightgbm.objective_of(text)

    def predict(
        self,
        data: Any,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        data_has_header: bool = False,
        validate_features: bool = False,
        num_threads: int = 0,
        **kwargs: Any,
    ) -> Array:
        """Probabilities for a classifier: the positive class's, or a column a class."""
        refuse_given(pred_contrib=pred_contrib, data_has_header=data_has_header, **kwargs)
        model, (data,) = self._rounds(start_iteration, num_iteration), computed(data)
        if validate_features and hasattr(data, "columns"):
            names, known = [as_lightgbm_name(str(own)) for own in data.columns], self.feature_name()
            if names != known:
                raise ValueError(f"The data has the columns {names}, and the model {known}.")
        with config(n_threads=num_threads if num_threads > 0 else None):
            if pred_leaf:
                return model._leaf_numbers(data)
            return model._by_output(data, (lambda sums: sums) if raw_score else model._linked)

    def feature_importance(
        self, importance_type: str = "split", iteration: int | None = None
    ) -> HostArray:
        """For each column, its number of splits, or with "gain" what they gained in all."""
        if importance_type not in ("split", "gain"):
            raise ValueError(f"importance_type must be 'split' or 'gain'; got {importance_type!r}.")
        trees = self._rounds(0, iteration)._ensemble
        gains = trees.gains if importance_type == "gain" else None
        return np.bincount(trees.columns - LEAF, gains, self.num_feature() + 1)[1:]

    def model_to_string(self, num_iteration: int | None = None, start_iteration: int = 0) -> str:
        """LightGBM's text format, which LightGBM loads."""
        return lightgbm_text(self._rounds(start_iteration, num_iteration), self._trees._objective)

    def save_model(
        self,
        filename: str | os.PathLike[str],
        num_iteration: int | None = None,
        start_iteration: int = 0,
    ) -> Self:
        """Write `model_to_string` to a file, whole or not at all."""
        deliver(self.model_to_string(num_iteration, start_iteration), filename)
        return self

    def feature_name(self) -> list[str]:
        return lightgbm_names(self._trees)

    def num_feature(self) -> int:
        return self._trees.n_features_in_

    def num_trees(self) -> int:
        return self._trees._ensemble.n_trees

    def num_model_per_iteration(self) -> int:
        return len(self._trees._ensemble.baseline)

    def current_iteration(self) -> int:
        return self.num_trees() // self.num_model_per_iteration()

    def free_dataset(self) -> Self:
        """A Booster keeps none."""
        return self

    @property
    def report_(self) -> Any:
        """None for a loaded model."""
        return getattr(self._trees, "report_", None)

    __getattr__ = refuse_attribute

    @property
    def _trees(self) -> LGBMTrees:
        if self._fitted is None:
            raise ValueError("This Booster has no trees. In a callback, it has none yet.")
        return self._fitted

    def _rounds(self, start: int, count: int | None) -> LGBMTrees:
        if count is None:
            count = self.best_iteration if start <= 0 else 0
        return self._trees._rounds(start, count)
