"""Another library's trees as an estimator that only predicts."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import pyarrow as pa
from sklearn.utils.metaestimators import available_if

from breakeven.base.mixins import ClassifierMixin, RegressorMixin
from breakeven.boosting.export import as_lightgbm_name
from breakeven.data.arrow import ArrowSource
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source
from breakeven.data.targets import decode_labels
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.planner.job import Job
from breakeven.planner.work import DataProfile
from breakeven.trees import inference
from breakeven.trees.blocks import float_blocks
from breakeven.trees.categories import encode_text
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.link import Link, likeliest
from breakeven.trees.model import TreeModel
from breakeven.utils.arrays import Array, HostArray


class Imported(TreeModel):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {"device": [str]}
    _link_fields: tuple[Any, ...]
    _absent_is_missing: bool
    library_: str

    def __init__(self, *, device: str = "auto") -> None:
        self.device = device

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Always raises. It is here because scikit-learn's tools look for it."""
        self._refuse_to_fit()

    @lazy_for_dask
    def apply(self, X: Any) -> Array:
        """The node that each row ends in, as (n_samples, n_trees). The numbers are our own."""
        return self._leaves(self._readable(X), range(self._ensemble.n_trees))

    @property
    def feature_importances_(self) -> HostArray:
        """Each column's share of the gain of all splits."""
        return self._ensemble.importances(self.n_features_in_)

    def _hold(
        self, trees: Ensemble, link: Link, library: str, absent_is_missing: bool = False
    ) -> Self:
        self._ensemble, self._link_fields, self.library_ = trees, tuple(link), library
        self._absent_is_missing = absent_is_missing
        is_categorical = np.isin(range(self.n_features_in_), list(trees.categories))
        self.is_categorical_ = is_categorical if trees.categories else None
        return self

    @property
    def _link(self) -> Link:
        return Link(*self._link_fields)

    @property
    def _reader(self) -> inference.Reader:
        return partial(float_blocks, absent=np.nan if self._absent_is_missing else 0.0)

    def _raw(self, sums: Array) -> Array:
        if (link := self._link).is_average:
            sums /= link.trees_an_output(self._ensemble.n_trees)
        return sums

    def _linked(self, sums: Array) -> Array:
        return self._link.apply(self._raw(sums))

    def _by_output(self, X: Any, finish: Any) -> Array:
        values = self._predict(X, finish, len(self._ensemble.baseline))
        return values if values.shape[1] > 1 else values[:, 0]

    def _matching_source(self, X: Any, same_features: bool = True) -> Source:
        """LightGBM has changed the spaces in its columns' names."""
        source, known = self._as_source(X, is_fitted=True), getattr(self, "feature_names_in_", ())
        is_respelt = source.names and list(map(as_lightgbm_name, source.names)) == list(known)
        return self._checked_source(X, source, same_features and not is_respelt)

    def _checked_source(self, X: Any, source: Source, same_features: bool) -> Source:
        source = super()._checked_source(X, source, same_features)
        if self.library_ != "scikit-learn":
            self._check_labels(source)
        matrix = source.matrix if source.names is None else None
        if self.library_ == "LightGBM" and matrix is not None and matrix.dtype.kind in "iu":
            return MatrixSource(matrix.astype(np.float32))  # It rounds them so.
        return source

    def _check_labels(self, source: Source) -> None:
        """Where the library would read codes, we would read labels."""
        if self._frame_kinds and source.names is None:
            raise ValueError(
                f"The model knows the categories of columns {sorted(self._frame_kinds)} by their "
                "labels. Pass a frame or Table of those, not an array of codes."
            )
        for column, kind in enumerate(source.types if isinstance(source, ArrowSource) else ()):
            if pa.types.is_dictionary(kind) and column not in self._frame_kinds:
                raise ValueError(
                    "The model has no labels for the categories in "
                    f"{source.describe_column(column)}. Pass the numbers that it was fitted on. If "
                    "LightGBM fitted it on these categories, name the frame's columns of that "
                    "dtype in category_columns."
                )

    def _is_few_plain_rows(self, X: Any) -> bool:
        return not self._frame_kinds and super()._is_few_plain_rows(X)

    def _profile(self, source: Source) -> DataProfile:
        return DataProfile.of(encode_text(source, self._ensemble.categories))

    def _fit_profile(self, X: Any) -> NoReturn:
        self._refuse_to_fit()

    def _fit_job(self, data: DataProfile, n_classes: int) -> Job:
        self._refuse_to_fit()

    def _cost_settings(self, n_classes: int) -> NoReturn:
        self._refuse_to_fit()

    def _refuse_to_fit(self) -> NoReturn:
        raise ValueError(
            "An imported model only predicts. Where a tool would fit it again, wrap it in "
            "sklearn.frozen.FrozenEstimator."
        )


class ImportedRegressor(RegressorMixin, Imported):
    """What `import_model` makes of a model that predicts numbers.

    Attributes
    ----------
    library_ : str
    n_features_in_, feature_names_in_, is_categorical_, feature_importances_
        As for our own tree models.
    """

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """With a column for each target if there are several. GPU input gives a CuPy array."""
        return self._by_output(X, self._linked)


class ImportedClassifier(ClassifierMixin, Imported):
    """What `import_model` makes of a model that predicts classes.

    Attributes
    ----------
    classes_ : ndarray, or with several targets a list of them
    library_ : str
    n_features_in_, feature_names_in_, is_categorical_, feature_importances_
        As for our own tree models.
    """

    classes_: Any

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Each row's likeliest class. GPU input gives a CuPy array, if the labels are numbers."""

        def finish(sums: Array) -> Array:
            return np.concatenate(list(map(likeliest, self._by_target(self._raw(sums)))), axis=1)

        indices = self._predict(X, finish, len(self._classes), np.dtype(np.int64))
        labels = [decode_labels(indices[:, i], own) for i, own in enumerate(self._classes)]
        return np.stack(labels, axis=1) if len(labels) > 1 else labels[0]

    @lazy_for_dask
    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`. With several targets, a list of such arrays."""

        def finish(sums: Array) -> Array:
            parts = self._by_target(self._linked(sums))
            whole = [own for p in parts for own in ([p] if p.shape[1] > 1 else [1 - p, p])]
            return np.concatenate(whole, axis=1) if len(whole) > 1 else whole[0]

        widths = [len(own) for own in self._classes]
        shares = _side_by_side(self._predict(X, finish, sum(widths)), widths)
        return shares if len(shares) > 1 else shares[0]

    @available_if(lambda self: self._link.name != "identity_multiclass")
    @lazy_for_dask
    def decision_function(self, X: Any) -> Array:
        """A booster's raw predictions: one value for two classes, and a column a class for more."""
        return self._by_output(X, self._raw)

    @property
    def _classes(self) -> list[HostArray]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _by_target(self, outputs: Array) -> list[Array]:
        return _side_by_side(outputs, self._link.widths)


def _side_by_side(columns: Array, widths: Sequence[int]) -> list[Array]:
    return [columns[:, start:stop] for start, stop in pairwise(accumulate(widths, initial=0))]
