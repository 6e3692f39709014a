"""The methods of LightGBM's `Booster` that need only its trees."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse

from breakeven.base.export import Destination, write_or_return
from breakeven.boosting.export import as_lightgbm_name, lightgbm_names, lightgbm_text
from breakeven.distributed.collections import compute_together
from breakeven.interop.importers.lightgbm import category_labels
from breakeven.lightgbm import dump
from breakeven.lightgbm.aliases import by_main_name
from breakeven.lightgbm.dataset import Dataset, column_names
from breakeven.lightgbm.errors import refuse, refuse_arguments
from breakeven.lightgbm.parameters import recorded_params, resolve_params, warn_of_unknown
from breakeven.lightgbm.trees import LGBMTrees
from breakeven.trees.link import identity
from breakeven.utils.arrays import FLOAT64, Array, HostArray, slices
from breakeven.utils.config import config

_PREDICTION_KINDS = "predict_raw_score", "predict_leaf_index", "predict_contrib"
_MAX_DENSE_BYTES = 64 << 20


class Predictor(ABC):
    """Predicts with trees, describes them and exports them."""

    params: dict[str, Any]
    best_iteration: int

    @property
    @abstractmethod
    def _trees(self) -> LGBMTrees: ...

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
        **kwargs: Any,
    ) -> Array:
        """Predict values, or probabilities: of the positive class, or in one column per class.

        `pred_contrib` gives, for each class in turn, the SHAP values and then the expected value.
        """
        warn_of_unknown(kwargs)
        options = by_main_name(kwargs)
        refuse_arguments(**{name: options.get(name) for name in _PREDICTION_KINDS})
        if isinstance(data, str | os.PathLike):
            refuse("a path as data. Pass breakeven.read(path)")
        if isinstance(data, Dataset):
            raise TypeError(
                "Cannot use Dataset instance for prediction, please use raw data instead"
            )
        model, (data,) = self._select_rounds(start_iteration, num_iteration), compute_together(data)
        if validate_features and (given := column_names(data)) is not None:
            names = [as_lightgbm_name(str(name)) for name in given]
            for position, (found, known) in enumerate(
                zip(names, self.feature_name(), strict=False)
            ):
                if found != known:
                    raise ValueError(
                        f"Expected {known!r} at position {position} but found {found!r}."
                    )
        with config(n_threads=max(options.get("num_threads", 0), 0) or None):
            if pred_leaf:
                return model._leaf_indices(data)
            if pred_contrib:
                return _contributions(model, data)
            return model._predict_outputs(data, identity if raw_score else model._apply_link)

    def feature_importance(
        self, importance_type: str = "split", iteration: int | None = None
    ) -> HostArray:
        """Count the splits on each column, or with "gain" sum their gains."""
        if importance_type not in ("split", "gain"):
            raise ValueError(f"importance_type must be 'split' or 'gain'; got {importance_type!r}.")
        trees = self._select_rounds(0, iteration)._ensemble
        return trees.sum_by_column(
            trees.gains if importance_type == "gain" else None, self.num_feature()
        )

    def get_split_value_histogram(
        self, feature: int | str, bins: Any = None, xgboost_style: bool = False
    ) -> Any:
        """Return `np.histogram` of a column's thresholds, or with `xgboost_style` a table."""
        column = self.feature_name().index(feature) if isinstance(feature, str) else feature
        trees = self._select_rounds(0, None)._ensemble
        if column in trees.categories:
            raise ValueError("Cannot compute split value histogram for the categorical feature")
        values = trees.thresholds[trees.columns == column]
        if bins is None or (isinstance(bins, int) and xgboost_style):
            bins = max(min(len(np.unique(values)), bins or len(values)), 1)
        counts, edges = np.histogram(values, bins)
        if not xgboost_style:
            return counts, edges
        import pandas as pd

        return pd.DataFrame(np.c_[edges[1:], counts][counts > 0], columns=["SplitValue", "Count"])

    def model_to_string(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> str:
        """Return the model in LightGBM's text format, which here lists no importances."""
        model = self._select_rounds(start_iteration, num_iteration)
        rate = resolve_params(self.params)["learning_rate"]
        return lightgbm_text(model, model._objective, rate, **recorded_params(self.params))

    def save_model(
        self,
        filename: str | os.PathLike[str],
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> Self:
        """Write `model_to_string` to a file, whole or not at all."""
        write_or_return(self.model_to_string(num_iteration, start_iteration), filename)
        return self

    def dump_model(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
        object_hook: Callable[[dict[str, Any]], Any] | None = None,
    ) -> dict[str, Any]:
        """Return the model as nested dictionaries."""
        text = self.model_to_string(num_iteration, start_iteration)
        return dump.as_dictionaries(text, importance_type, object_hook)

    def trees_to_dataframe(self) -> Any:
        """Return a pandas frame with a row for each node."""
        return dump.as_frame(self.dump_model())

    def to_onnx(self, path: Destination = None) -> Any:
        """Write the rounds that `predict` uses as an ONNX model. Without a path, return that."""
        return self._select_rounds(0, None).to_onnx(path)

    def get_leaf_output(self, tree_id: int, leaf_id: int) -> float:
        return float(self._trees._leaf_values()[tree_id][leaf_id])

    def lower_bound(self) -> float:
        """The sum of each tree's lowest leaf."""
        return float(sum(values.min() for values in self._trees._leaf_values()))

    def upper_bound(self) -> float:
        """The sum of each tree's highest leaf."""
        return float(sum(values.max() for values in self._trees._leaf_values()))

    def feature_name(self) -> list[str]:
        return lightgbm_names(self._trees)

    def num_feature(self) -> int:
        return self._trees.n_features_in_

    def num_model_per_iteration(self) -> int:
        return len(self._trees._ensemble.baseline)

    @property
    def pandas_categorical(self) -> list[list[Any]] | None:
        """The labels of each column that was fitted as a frame's categories."""
        return category_labels(self.model_to_string(1))

    @property
    def report_(self) -> Any:
        """The report of the fit, or None for a loaded model."""
        return getattr(self._trees, "report_", None)

    def _select_rounds(self, start: int, count: int | None) -> LGBMTrees:
        """Slice the trees. As in LightGBM, a slice from 0 ends at the best round by default."""
        if count is None:
            count = self.best_iteration if start <= 0 else 0
        if not self._trees._n_rounds:
            raise ValueError("This Booster has no trees yet. Call update, or train.")
        return self._trees._slice_rounds(start, count)


def _contributions(model: LGBMTrees, data: Any) -> Any:
    """As in LightGBM, sparse input gives a sparse matrix, or a list of them for several classes."""
    if not scipy.sparse.issparse(data):
        values = model._contributions(data)
        return values.reshape(len(values), -1)
    rows, row_bytes = data.tocsr(), FLOAT64.itemsize * data.shape[1] * len(model._ensemble.baseline)
    spans = slices(data.shape[0], _MAX_DENSE_BYTES // row_bytes)
    parts = (model._contributions(rows[span]).swapaxes(0, 1) for span in spans)
    by_class = zip(*(list(map(scipy.sparse.csr_matrix, part)) for part in parts), strict=True)
    matrices = [
        scipy.sparse.vstack(own, "csc" if data.format == "csc" else "csr") for own in by_class
    ]
    return matrices if len(matrices) > 1 else matrices[0]
