"""The methods of XGBoost's `Booster` that need only its trees."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from breakeven.base.export import write_or_return
from breakeven.data.transfer import to_host
from breakeven.trees.tree import TreeView
from breakeven.utils.arrays import FLOAT32, Array, HostArray
from breakeven.utils.config import config
from breakeven.xgboost import dump
from breakeven.xgboost.columns import Categories, Columns
from breakeven.xgboost.dmatrix import BorrowedMatrix, DMatrix
from breakeven.xgboost.document import split_conditions
from breakeven.xgboost.errors import refuse_arguments
from breakeven.xgboost.model import Model
from breakeven.xgboost.parameters import Params

FeatureMap = str | os.PathLike[str]

_IMPORTANCES = "weight", "gain", "cover", "total_gain", "total_cover"


class Predictor(ABC):
    """Predicts with trees, and describes them."""

    _columns: Columns | None
    _resolved: Params

    @property
    @abstractmethod
    def _model(self) -> Model: ...

    def predict(
        self,
        data: DMatrix,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: tuple[int, int] = (0, 0),
        strict_shape: bool = False,
    ) -> HostArray:
        """Predict in float32, with all rounds or with those in `iteration_range`.

        `pred_contribs` gives the columns' SHAP values, and then the expected value.
        """
        refuse_arguments(approx_contribs=approx_contribs)
        if not isinstance(data, DMatrix):
            raise TypeError(f"Expecting data to be a DMatrix object, got: {type(data)}")
        if validate_features:
            self._validate_names(data.feature_names)
        model = self._select_rounds(iteration_range)
        if pred_leaf:
            return self._find_leaves(model, data, strict_shape)
        if pred_contribs or pred_interactions:
            values = self._shap_values(model, data, pred_interactions)
            return values if strict_shape or values.shape[1] > 1 else values[:, 0]
        return to_host(self._predict(model, data, output_margin, strict_shape))

    def inplace_predict(
        self,
        data: Any,
        iteration_range: tuple[int, int] = (0, 0),
        predict_type: str = "value",
        missing: float = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> Array:
        """Predict for any input that a DMatrix takes. GPU input gives a CuPy array."""
        data = data[:, None] if isinstance(data, np.ndarray) and data.ndim == 1 else data
        rows = BorrowedMatrix(data, missing=missing, base_margin=base_margin)
        if validate_features and rows.feature_names:
            self._validate_names(rows.feature_names)
        model = self._select_rounds(iteration_range)
        return self._predict(model, rows, predict_type == "margin", strict_shape)

    def get_score(self, fmap: FeatureMap = "", importance_type: str = "weight") -> dict[str, float]:
        """Return the importance of each feature that has a split.

        "weight" counts its splits. "gain" and "cover" are their means, and "total_gain" and
        "total_cover" their sums.
        """
        if importance_type not in _IMPORTANCES:
            raise ValueError(
                f"importance_type must be one of {_IMPORTANCES}; got {importance_type!r}."
            )
        if (trees := self._model.trees) is None:
            return {}
        names, by_node = self._mapped_columns(fmap).display_names, None
        if importance_type.endswith("cover"):
            by_node = np.concatenate([TreeView(trees, i).covers for i in range(trees.n_trees)])
        elif importance_type.endswith("gain"):
            by_node = trees.gains
        totals, counts = (trees.sum_by_column(terms, len(names)) for terms in (by_node, None))
        divisors = counts if importance_type in ("gain", "cover") else np.ones(len(names))
        return {
            names[i]: float(np.float32(totals[i] / divisors[i])) for i in np.flatnonzero(counts)
        }

    def get_fscore(self, fmap: FeatureMap = "") -> dict[str, float]:
        return self.get_score(fmap)

    def get_dump(
        self, fmap: FeatureMap = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Describe each tree as "text", as "json", or as Graphviz's "dot"."""
        trees = dump.tree_nodes(self._model, self._mapped_columns(fmap))
        if dump_format == "dot":
            return [dump.as_dot(nodes, with_stats, {}) for nodes in trees]
        if dump_format not in ("text", "json"):
            raise ValueError(f"dump_format must be 'text', 'json' or 'dot'; got {dump_format!r}.")
        describe = dump.as_text if dump_format == "text" else dump.as_json
        return [describe(nodes, with_stats) for nodes in trees]

    def dump_model(
        self, fout: Any, fmap: FeatureMap = "", with_stats: bool = False, dump_format: str = "text"
    ) -> None:
        """Write `get_dump` to a path or an open file."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        text = "".join(f"booster[{number}]:\n{tree}" for number, tree in enumerate(trees))
        text = "[\n" + ",\n".join(trees) + "\n]" if dump_format == "json" else text
        (fout.write if hasattr(fout, "write") else lambda own: write_or_return(own, fout))(text)

    def trees_to_dataframe(self, fmap: FeatureMap = "") -> Any:
        """Return a pandas frame with a row for each node."""
        return dump.as_frame(self._model, self._mapped_columns(fmap))

    def get_split_value_histogram(
        self, feature: str, fmap: FeatureMap = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """Return the upper edge and the count of each bin of a feature's thresholds."""
        trees, columns = self._model.predictor("cpu")._ensemble, self._mapped_columns(fmap)
        names = columns.display_names
        if (column := names.index(feature) if feature in names else len(names)) in trees.categories:
            raise ValueError("Split value histogram doesn't support categorical split.")
        views = (TreeView(trees, number) for number in range(trees.n_trees))
        values = np.concatenate([split_conditions(v)[v.nodes.columns == column] for v in views])
        counts, edges = np.histogram(
            values, max(min(len(np.unique(values)), len(values) if bins is None else bins), 1)
        )
        table = np.c_[edges[1:], counts][counts > 0]
        if not as_pandas:
            return table
        import pandas as pd

        return pd.DataFrame(table, columns=["SplitValue", "Count"])

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        return self._known_columns.categories

    def num_features(self) -> int:
        return self._known_columns.count

    @property
    def feature_names(self) -> list[str] | None:
        return self._columns.names if self._columns else None

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        self._columns = self._known_columns.with_names(names)

    @property
    def feature_types(self) -> list[str] | None:
        return self._columns.types if self._columns else None

    @feature_types.setter
    def feature_types(self, types: Any) -> None:
        self._columns = self._known_columns.with_types(types)

    @property
    def _known_columns(self) -> Columns:
        if self._columns is None:
            raise ValueError("This Booster is empty. Train it, or call load_model.")
        return self._columns

    def _mapped_columns(self, fmap: FeatureMap) -> Columns:
        """The columns, under the names of a file whose lines are "index name type" if given."""
        if not fmap:
            return self._known_columns
        names = [line.split("\t")[1] for line in Path(fmap).read_text("utf-8-sig").splitlines()]
        return replace(
            self._known_columns, names=names + self._known_columns.display_names[len(names) :]
        )

    def _validate_names(self, names: list[str] | None) -> None:
        if (known := self.feature_names) and names != known:
            if names is None:
                raise ValueError(
                    f"The data did not contain feature names, and these are expected: {known}"
                )
            raise ValueError(f"feature_names mismatch: the model has {known}, and the data {names}")

    def _select_rounds(self, iteration_range: tuple[int, int]) -> Model:
        start, stop = iteration_range
        if not 0 <= start <= (stop := stop or self._model.n_rounds) <= self._model.n_rounds:
            raise ValueError(f"iteration_range={iteration_range} is out of range for this model.")
        return self._model.select_rounds(range(start, stop))

    def _margin(self, model: Model, data: DMatrix) -> Array:
        matrix = data._recoded(self._known_columns)
        with config(n_threads=max(self._resolved["nthread"], 0) or None):
            return model.predict_margin(
                matrix, data._offset(model.baseline), self._resolved["device"]
            )

    def _predict(self, model: Model, data: DMatrix, is_margin: bool, keeps_axis: bool) -> Array:
        return shape_predictions(model, self._margin(model, data), is_margin, keeps_axis)

    def _shap_values(self, model: Model, data: DMatrix, with_interactions: bool) -> HostArray:
        matrix = data._recoded(self._known_columns)
        predictor = model.predictor(self._resolved["device"])
        with config(n_threads=max(self._resolved["nthread"], 0) or None):
            values = predictor._contributions(matrix, with_interactions)
        if (offset := data._offset(model.baseline)) is not None:
            values.reshape(*offset.shape, -1)[..., -1] += offset
        return values.astype(FLOAT32)

    def _find_leaves(self, model: Model, data: DMatrix, strict_shape: bool) -> HostArray:
        predictor = model.predictor(self._resolved["device"])
        leaves = np.empty((data.num_row(), model.round_starts[-1]), FLOAT32)
        if len(leaves):
            leaves[:] = to_host(predictor.apply(data._recoded(self._known_columns)))
        if not strict_shape:
            return leaves if leaves.shape[1] > 1 else leaves[:, 0]
        n_outputs = 1 if model.has_vector_leaves else len(model.base_score)
        rounds = np.arange(model.n_rounds).repeat(np.diff(model.round_starts))
        return leaves[:, np.lexsort((model.tree_outputs, rounds))].reshape(
            len(leaves), model.n_rounds, n_outputs, leaves.shape[1] // (model.n_rounds * n_outputs)
        )


def shape_predictions(model: Model, raw: Array, is_margin: bool, keeps_axis: bool = False) -> Array:
    """Turn [row, output] raw predictions, which it may overwrite, into what XGBoost returns."""
    if not is_margin and model.objective == "reg:quantileerror":
        raw.sort(axis=1)  # The quantiles then never cross.
    elif not is_margin:
        raw = (
            raw.argmax(axis=1)[:, None]
            if model.objective == "multi:softmax"
            else model.link.apply(raw)
        )
    return (raw if keeps_axis or raw.shape[1] > 1 else raw[:, 0]).astype(FLOAT32)
