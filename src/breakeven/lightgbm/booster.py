"""LightGBM's `Booster`, and the tree model that it wraps."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from breakeven.base.export import write_or_return
from breakeven.boosting.export import as_lightgbm_name, lightgbm_names, lightgbm_text
from breakeven.data.source import Source
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import compute_together
from breakeven.interop.importers import lightgbm
from breakeven.interop.importers.estimators import ImportedModel
from breakeven.interop.importers.loading import treelite_errors
from breakeven.lightgbm.unsupported import refuse, refuse_arguments, refuse_attribute
from breakeven.trees.ensemble import LEAF
from breakeven.trees.link import identity
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.config import config
from breakeven.utils.pickling import pickled_by_stable_name


class LGBMTrees(ImportedModel):
    """The fitted trees of a `Booster` or of an LGBM estimator."""

    _objective: dict[str, str]  # the objective and its parameters, for `lightgbm_text`

    def _matching_source(self, X: Any, same_features: bool = True) -> Source:
        """Match columns by position, as LightGBM does, but refuse known names in a new order."""
        source, known = self._as_source(X, is_fitted=True), lightgbm_names(self)
        if source.n_columns != len(known):
            raise ValueError(
                f"The data has {source.n_columns} columns, and the model {len(known)}."
            )
        names = list(map(as_lightgbm_name, source.names or known))
        if names != known and set(names) == set(known):
            raise ValueError("The data has the model's columns in another order.")
        return self._checked_source(X, source, same_features=False)

    def _leaf_indices(self, X: Any) -> HostArray:
        """Each row's leaf in each tree, numbered as LightGBM numbers them.

        A tree's leaf values are stored in LightGBM's order. So a leaf's number is the position of
        its value, less the position of the tree's first value.
        """
        trees, roots = self._ensemble, self._ensemble.roots[:-1]
        positions = np.where(trees.columns == LEAF, trees.links, len(trees.values))
        return positions[to_host(self.apply(X)) + roots] - np.minimum.reduceat(positions, roots)

    def _slice_rounds(self, start: int, count: int) -> Self:
        """The model of `count` rounds from `start`, or of all the rest if `count` is 0 or less."""
        ensemble, trees_per_round = self._ensemble, len(self._ensemble.baseline)
        trees = range(ensemble.n_trees)[max(start, 0) * trees_per_round :]
        trees = trees[: count * trees_per_round] if count > 0 else trees
        if not trees:
            raise ValueError(f"start_iteration={start} is past the last round.")
        if len(trees) == ensemble.n_trees:
            return self
        # LightGBM adds the baseline to the first round's leaves, so later rounds do not have it.
        sliced, baseline = self._shallow_copy(), ensemble.baseline * (trees.start == 0)
        sliced._ensemble = replace(ensemble.select_trees(trees), baseline=baseline)
        return sliced


@pickled_by_stable_name
class Booster:
    """A fitted model, from `train` or from LightGBM's text format.

    Loading `model_file` or `model_str` needs the `interop` extra. `category_columns` means what it
    does in `breakeven.import_model`.

    Attributes
    ----------
    best_iteration : int
        The best round, counted from 1, which is how many rounds the methods use by default. It is
        0 without early stopping, and -1 for a loaded model.
    best_score : dict
        The value of each metric on each dataset, at the best round or else at the last.
    report_ : Report
        Where `train` ran, why, and where its time went.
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
                parsed = lightgbm.from_text(text, category_columns)
            self._fitted = LGBMTrees()._load_trees(parsed)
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
        """Predict values, or probabilities: of the positive class, or in one column per class."""
        refuse_arguments(pred_contrib=pred_contrib, data_has_header=data_has_header, **kwargs)
        model, (data,) = self._select_rounds(start_iteration, num_iteration), compute_together(data)
        if validate_features and hasattr(data, "columns"):
            names = [as_lightgbm_name(str(name)) for name in data.columns]
            if names != (known := self.feature_name()):
                raise ValueError(f"The data has the columns {names}, and the model {known}.")
        with config(n_threads=num_threads if num_threads > 0 else None):
            if pred_leaf:
                return model._leaf_indices(data)
            return model._predict_outputs(data, identity if raw_score else model._apply_link)

    def feature_importance(
        self, importance_type: str = "split", iteration: int | None = None
    ) -> HostArray:
        """Count the splits on each column, or with "gain" sum their gains."""
        if importance_type not in ("split", "gain"):
            raise ValueError(f"importance_type must be 'split' or 'gain'; got {importance_type!r}.")
        trees = self._select_rounds(0, iteration)._ensemble
        gains = trees.gains if importance_type == "gain" else None
        # Leaves are counted in bin 0, which is dropped.
        return np.bincount(trees.columns - LEAF, gains, self.num_feature() + 1)[1:]

    def model_to_string(self, num_iteration: int | None = None, start_iteration: int = 0) -> str:
        """Return the model in LightGBM's text format."""
        model = self._select_rounds(start_iteration, num_iteration)
        return lightgbm_text(model, model._objective)

    def save_model(
        self,
        filename: str | os.PathLike[str],
        num_iteration: int | None = None,
        start_iteration: int = 0,
    ) -> Self:
        """Write `model_to_string` to a file, whole or not at all."""
        write_or_return(self.model_to_string(num_iteration, start_iteration), filename)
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
        """Do nothing, since a Booster keeps no dataset."""
        return self

    @property
    def report_(self) -> Any:
        """The report of the fit, or None for a loaded model."""
        return getattr(self._trees, "report_", None)

    __getattr__ = refuse_attribute

    @property
    def _trees(self) -> LGBMTrees:
        if self._fitted is None:
            raise ValueError("This Booster has no trees. In a callback, it has none yet.")
        return self._fitted

    def _select_rounds(self, start: int, count: int | None) -> LGBMTrees:
        """Slice the trees. As in LightGBM, a slice from 0 ends at the best round by default."""
        if count is None:
            count = self.best_iteration if start <= 0 else 0
        return self._trees._slice_rounds(start, count)
