"""The estimators that `import_model` returns. They predict, and cannot be fitted."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import pyarrow as pa
from narwhals.dependencies import is_pandas_dataframe
from sklearn.utils.metaestimators import available_if

from breakeven.base.mixins import ClassifierMixin, RegressorMixin
from breakeven.base.onnx_graph import Value
from breakeven.boosting.export import as_lightgbm_name
from breakeven.data.arrow import ArrowSource
from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import Memory
from breakeven.data.source import Block, Source
from breakeven.data.targets import decode_labels
from breakeven.data.transfer import to_host
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.interop.importers.conversion import convert
from breakeven.interop.importers.parsed_model import ParsedModel, damage_errors
from breakeven.planner.work import DataSummary
from breakeven.shap.tree_shap import TreeShap
from breakeven.trees import onnx
from breakeven.trees.blocks import float_blocks
from breakeven.trees.categories import encode_text
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.few_rows import has_only_floats
from breakeven.trees.link import Link, predicted_classes
from breakeven.trees.model import TreeModel
from breakeven.trees.validation import check_ensemble
from breakeven.utils.arrays import Array, HostArray


class ImportedModel(TreeModel):
    """Another library's trees. They read their input by that library's rules."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {"device": [str]}
    _link_fields: tuple[Any, ...]  # the `Link`, as a plain tuple that can be stored
    _absent_is_missing: bool  # whether a sparse matrix's absent cell is NaN instead of 0
    library_: str

    def __init__(self, *, device: str = "auto") -> None:
        self.device = device

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Raise ValueError. The method exists because scikit-learn's tools look for it."""
        self._refuse_to_fit()

    @property
    def feature_importances_(self) -> HostArray:
        """Each column's fraction of the total gain of all splits."""
        return self._ensemble.feature_importances(self.n_features_in_)

    def _load_trees(self, parsed: ParsedModel) -> Self:
        """Convert and check a parsed model's trees, and make them the fitted state."""
        self.n_features_in_ = parsed.n_columns
        with damage_errors(parsed.library):
            ensemble, link, self._frame_kinds = convert(parsed)
            check_ensemble(ensemble, self.n_features_in_)
        if parsed.feature_names is not None:
            self.feature_names_in_ = np.array(parsed.feature_names, object)
        return self._set_trees(ensemble, link, parsed.library, parsed.absent_is_missing)

    def _set_trees(
        self, ensemble: Ensemble, link: Link, library: str, absent_is_missing: bool = False
    ) -> Self:
        """Make these trees the fitted state. `n_features_in_` must already be set."""
        self._ensemble, self._link_fields, self.library_ = ensemble, tuple(link), library
        self._absent_is_missing = absent_is_missing
        self._mark_categorical(list(ensemble.categories), self.n_features_in_)
        return self

    @property
    def _link(self) -> Link:
        return Link(*self._link_fields)

    @property
    def _counts_are_cover(self) -> bool:
        return self.library_ == "LightGBM"

    def _read_blocks(self, source: Source, memory: Memory) -> Iterator[Block]:
        return float_blocks(source, memory, absent=np.nan if self._absent_is_missing else 0.0)

    def _raw_predictions(self, sums: Array) -> Array:
        """Turn the sums of leaf values into raw predictions, in place."""
        if (link := self._link).is_average:
            sums /= link.trees_per_output(self._ensemble.n_trees)
        return sums

    def _apply_link(self, sums: Array) -> Array:
        """Turn the sums of leaf values into final predictions. This may overwrite them."""
        return self._link.apply(self._raw_predictions(sums))

    def _predict_outputs(self, X: Any, postprocess: Callable[[Array], Array]) -> Array:
        """Predict a column for each output, or a 1-D array if there is only one."""
        values = self._predict(X, postprocess, len(self._ensemble.baseline))
        return values if values.shape[1] > 1 else values[:, 0]

    def _contributions(self, X: Any, has_pairs: bool = False) -> HostArray:
        """Return SHAP values as the libraries lay them out: [row, output, partner, column].

        The last column is the expected value. Without pairs there is no axis of partners.
        """
        shap = TreeShap(self)
        values = to_host(shap.values(X, self.device, has_pairs)).transpose(0, 3, 2, 1)
        values = np.pad(values, [(0, 0), (0, 0), (0, int(has_pairs)), (0, 1)])
        values[:, :, -1, -1] = shap.expected
        values *= self._link.divisor(self._ensemble.n_trees)  # LightGBM's raw scores are sums.
        return values if has_pairs else values[:, :, 0]

    def _matching_source(self, X: Any, same_features: bool = True) -> Source:
        """Also accept the column names that LightGBM respelled, as "net size" to "net_size"."""
        X = self._records_as_table(X)
        source, names = self._as_source(X, is_fitted=True), getattr(self, "feature_names_in_", ())
        is_respelled = source.names and list(map(as_lightgbm_name, source.names)) == list(names)
        return self._checked_source(X, source, same_features and not is_respelled)

    def _checked_source(self, X: Any, source: Source, same_features: bool) -> Source:
        source = super()._checked_source(X, source, same_features)
        if self.library_ != "scikit-learn":
            self._check_labels(source)
        matrix = source.matrix if source.names is None else None
        if self.library_ == "LightGBM" and matrix is not None and matrix.dtype.kind in "iu":
            return MatrixSource(matrix.astype(np.float32))  # LightGBM rounds integer arrays too.
        return source

    def _check_labels(self, source: Source) -> None:
        """Refuse input in which the library would read category codes and we would read labels."""
        if self._frame_kinds and source.names is None:
            raise ValueError(
                f"The model knows the categories of columns {sorted(self._frame_kinds)} by their "
                "labels. Pass a frame or Table of those, not an array of codes."
            )
        for column, dtype in enumerate(source.types if isinstance(source, ArrowSource) else ()):
            if pa.types.is_dictionary(dtype) and column not in self._frame_kinds:
                raise ValueError(
                    "The model has no labels for the categories in "
                    f"{source.describe_column(column)}. Pass the numbers that it was fitted on. If "
                    "LightGBM fitted it on these categories, name the frame's columns of that "
                    "dtype in category_columns."
                )

    def _few_rows(self, X: Any) -> HostArray | None:
        """Anything but plain numbers must go through the checks above."""
        if self._frame_kinds or (is_pandas_dataframe(X) and not has_only_floats(X)):
            return None
        return super()._few_rows(X)

    def _summarize(self, source: Source, y: HostArray | None = None) -> DataSummary:
        return DataSummary.from_source(encode_text(source, self._ensemble.categories))

    def _refuse_to_fit(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "An imported model only predicts. Where a tool would fit it again, wrap it in "
            "sklearn.frozen.FrozenEstimator."
        )

    # The planner calls these to price a fit.
    _summarize_training_input = _fit_job = _cost_settings = _refuse_to_fit


class ImportedRegressor(RegressorMixin, ImportedModel):
    """An imported model that predicts numbers.

    Attributes
    ----------
    library_ : str
        The library that fitted the trees.
    n_features_in_, feature_names_in_, is_categorical_, feature_importances_
        These mean the same as in breakeven's own tree models.
    """

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Predict, with a column per target if there are several. GPU input gives a CuPy array."""
        return self._predict_outputs(X, self._apply_link)


class ImportedClassifier(ClassifierMixin, ImportedModel):
    """An imported model that predicts classes.

    Attributes
    ----------
    classes_ : ndarray, or a list of them if there are several targets
    library_ : str
        The library that fitted the trees.
    n_features_in_, feature_names_in_, is_categorical_, feature_importances_
        These mean the same as in breakeven's own tree models.
    """

    classes_: Any

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Predict each row's class. GPU input gives a CuPy array, if the labels are numbers."""
        indices = self._predict(X, self._class_indices, len(self._classes), np.dtype(np.int64))
        labels = [decode_labels(indices[:, i], classes) for i, classes in enumerate(self._classes)]
        return np.stack(labels, axis=1) if len(labels) > 1 else labels[0]

    @lazy_for_dask
    def predict_proba(self, X: Any) -> Any:
        """Predict a probability for each of `classes_`. Several targets give a list of arrays."""
        widths = [len(classes) for classes in self._classes]
        by_target = _split_columns(self._predict(X, self._probabilities, sum(widths)), widths)
        return by_target if len(by_target) > 1 else by_target[0]

    @available_if(lambda self: self._link.name != "identity_multiclass")
    @lazy_for_dask
    def decision_function(self, X: Any) -> Array:
        """Return a booster's raw predictions: one value for two classes, or else one per class."""
        return self._predict_outputs(X, self._raw_predictions)

    @property
    def _classes(self) -> list[HostArray]:
        """Each target's classes."""
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        return onnx.classifier_outputs(self._link, self._onnx_raw(X), self._classes)

    def _class_indices(self, sums: Array) -> Array:
        by_target = _split_columns(self._raw_predictions(sums), self._link.widths)
        return np.concatenate(list(map(predicted_classes, by_target)), axis=1)

    def _probabilities(self, sums: Array) -> Array:
        by_target = _split_columns(self._apply_link(sums), self._link.widths)
        # A binary target has one output, the probability of its second class.
        parts = [part for p in by_target for part in ([p] if p.shape[1] > 1 else [1 - p, p])]
        return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]


def as_classifier(model: ImportedModel, classes: Any) -> ImportedClassifier:
    """Return a classifier of these classes, which shares the model's trees."""
    classifier = object.__new__(ImportedClassifier)
    classifier.__dict__.update(vars(model), classes_=classes)
    return classifier


def _split_columns(matrix: Array, widths: Sequence[int]) -> list[Array]:
    return [matrix[:, start:stop] for start, stop in pairwise(accumulate(widths, initial=0))]
