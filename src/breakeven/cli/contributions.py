"""SHAP values by a file's own columns, for `predict --contributions` and `inspect --data`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from breakeven.auto.model import TableModel
from breakeven.auto.prediction import TablePredictor
from breakeven.explainer.tree_explainer import TreeExplainer
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import config

_BATCH_WORK, _MIN_BATCH_ROWS = 1e10, 256  # A batch is one step of the progress bar.


class ShapSample(NamedTuple):
    """Some rows of a file, and their SHAP values."""

    rows: pa.Table
    values: HostArray  # [row, column, output]
    output_names: list[str]
    unit: str


class Contributions:
    """Explains the batches of a `TablePredictor`. Of two classes, it explains the second."""

    def __init__(self, model: Any, predictor: TablePredictor) -> None:
        self._model, self._predictor = model, predictor
        estimator = model.estimator_ if isinstance(model, TableModel) else model
        if hasattr(estimator, "svms_"):
            raise ValueError(
                "This model has SVMs beside its trees. Train with --set use_svms=false."
            )
        try:
            self._explainer = TreeExplainer(estimator)
        except TypeError:
            name = type(estimator).__name__
            raise ValueError(f"SHAP values need a booster or a forest, and not {name}.") from None
        expected, size = np.atleast_1d(self._explainer.expected_value), self._explainer._size
        self._has_classes = is_classifier(estimator)
        if len(self._explainer._adapter.trees._link.widths) > 1:
            raise ValueError(f"This {type(estimator).__name__} does not predict one column.")
        self._outputs = slice(1 if len(expected) == 2 else 0, None)
        self._expected = expected[self._outputs]
        names = (f"contribution_{name}" for name in predictor.feature_names)
        self.output_names = ["base_value", *names]
        by_time = max(int(_BATCH_WORK / size.row_work), _MIN_BATCH_ROWS)
        self.batch_rows = max(min(predictor.batch_rows // (2 * len(expected)), by_time), 1)

    def columns(self, batch: pa.Table, first_row: int) -> list[pa.Array]:
        """Return the columns of `output_names`. Of many classes, they explain the predicted one."""
        with config(progress=False):
            values = self._values(batch, first_row)
        chosen = (values.sum(axis=1) + self._expected).argmax(axis=1)
        by_column = np.ascontiguousarray(values[np.arange(len(values)), :, chosen].T)
        return [pa.array(self._expected[chosen]), *map(pa.array, by_column)]

    def sample(self, batches: Iterable[pa.Table], max_rows: int) -> ShapSample:
        """Explain a uniform sample of the rows, which is the same in every run."""
        rng, keys, kept = np.random.default_rng(0), np.empty(0), list[pa.Table]()
        first_row, max_rows = 1, min(max_rows, self.batch_rows)
        for batch in batches:
            self._predictor.encode(batch, first_row)  # A bad cell is reported with its own row.
            first_row += batch.num_rows
            keys = np.append(keys, rng.random(batch.num_rows))
            smallest = np.sort(np.argsort(keys)[:max_rows])
            rows = pa.concat_tables([*kept, batch], promote_options="permissive").take(smallest)
            keys, kept = keys[smallest], [rows]
        if not len(keys):
            raise ValueError("The data has no rows to explain.")
        rows = rows.rename_columns(self._predictor.feature_names)
        labels = list(map(str, self._model.classes_)) if self._has_classes else [""]
        return ShapSample(rows, self._values(rows, 1), labels[-len(self._expected) :], self._unit())

    def _values(self, batch: pa.Table, first_row: int) -> HostArray:
        values = self._explainer.shap_values(self._predictor.encode(batch, first_row))
        values = values.reshape(*values.shape[:2], -1)[..., self._outputs]
        if isinstance(self._model, TableModel):
            return self._model._encoder.sum_by_column(values, axis=1)
        return values

    def _unit(self) -> str:
        """What the values add up to."""
        link = self._explainer._adapter.trees._link.name
        of_class = f" of {self._model.classes_[-1]}" if self._has_classes else ""
        of_class = of_class if len(self._expected) == 1 else ""
        target = getattr(self._model, "target_", "prediction")
        units = {"identity": target, "exponential": f"log of {target}"}
        units |= {"sigmoid": f"log-odds{of_class}", "identity_multiclass": f"probability{of_class}"}
        return units.get(link, "raw prediction")
