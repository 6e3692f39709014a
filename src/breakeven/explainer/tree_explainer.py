"""The public `TreeExplainer`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from breakeven.boosting.estimators.datasets import as_offset
from breakeven.boosting.estimators.predictor import BoostingPredictor
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import compute_together, is_collection
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.explainer.adapters import adapt
from breakeven.explainer.explanation import explanation_class, shown_rows
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.planner.work import DataSummary
from breakeven.shap.cost import ShapSize
from breakeven.shap.probability import ProbabilityShap
from breakeven.shap.tree_shap import TreeShap
from breakeven.utils.arrays import Array
from breakeven.utils.config import check_device
from breakeven.utils.pickling import pickled_by_stable_name

T = TypeVar("T")
_PERTURBATIONS = "auto", "interventional", "tree_path_dependent"
_ARGUMENTS = "data", "model_output", "feature_perturbation", "feature_names", "device"


@pickled_by_stable_name
class TreeExplainer:
    """The SHAP values of a tree model, with the arguments and the shapes of `shap.TreeExplainer`.

    Parameters
    ----------
    model : fitted model or path
        One of breakeven's boosters or forests, a model from `breakeven train`, or anything that
        `import_model` takes.
    data : anything that the model predicts for, optional
        The background rows. All of them are used, and 100 to 1,000 are enough.
    model_output : {"raw", "probability"}, default="raw"
        A booster's raw prediction comes before its link, as log-odds do. "probability" is for a
        booster of two classes, and needs `data`. A forest's raw predictions are probabilities.
    feature_perturbation : {"auto", "interventional", "tree_path_dependent"}, default="auto"
        How a column is left out: by taking it from the background rows, or by following both sides
        of its splits in proportion to their cover. "auto" is the first if there is `data`.
    feature_names : list of str, optional
        The names for an `Explanation`, if X has none.
    device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}, default="auto"

    Attributes
    ----------
    expected_value : float, or ndarray of shape (n_outputs,)
        Adding a row's SHAP values to this gives its prediction, without any offset.
    report_ : Report or None
        Where the last call ran, and why. A call on a few rows is not planned, and has none.

    Examples
    --------
    >>> import breakeven as be
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> model = be.RandomForestRegressor(1, bootstrap=False).fit(X, [0, 2, 6, 8])
    >>> explainer = be.TreeExplainer(model)
    >>> explainer.expected_value, explainer.shap_values([[1, 0]]).round(6).tolist()
    (4.0, [[3.0, -1.0]])
    """

    def __init__(
        self,
        model: Any,
        data: Any = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
        feature_names: list[str] | None = None,
        *,
        device: str = "auto",
    ) -> None:
        if feature_perturbation not in _PERTURBATIONS:
            raise ValueError(
                f"feature_perturbation must be one of {_PERTURBATIONS}; got "
                f"{feature_perturbation!r}."
            )
        if model_output not in ("raw", "probability"):
            raise ValueError(f"model_output must be 'raw' or 'probability'; got {model_output!r}.")
        if feature_perturbation == "auto":
            feature_perturbation = "tree_path_dependent" if data is None else "interventional"
        if feature_perturbation == "interventional" and data is None:
            raise ValueError("Interventional values need background rows. Pass them as `data`.")
        if type(data).__module__.startswith("shap.maskers"):
            data = data.data
        (self.data,), self.model, self.device = compute_together(data), model, check_device(device)
        self.model_output, self.feature_perturbation = model_output, feature_perturbation
        self.feature_names, self._adapter = feature_names, adapt(model)
        if feature_names is not None and len(feature_names) != self._n_columns:
            raise ValueError(
                f"feature_names has {len(feature_names)} names for {self._n_columns} columns."
            )
        self._shap = self._make_method()
        expected = self._shap.expected
        self.expected_value = expected.copy() if len(expected) > 1 else float(expected[0])

    @property
    def report_(self) -> Report | None:
        return self._shap.report

    def shap_values(
        self,
        X: Any,
        y: Any = None,
        tree_limit: int | None = None,
        approximate: bool = False,
        check_additivity: bool = True,
    ) -> Array:
        """Return float64 values of shape (n_samples, n_features), with a last axis for the outputs
        if there are several.

        GPU input gives a CuPy array, and Dask input a lazy array. The values are always exact and
        of the whole model, so `tree_limit` and `approximate` are refused, and `check_additivity`
        has nothing to check. As in shap, `y` has no effect on an explanation of predictions.
        """
        _refuse(tree_limit=tree_limit not in (None, -1), approximate=approximate)
        return self._values(X)

    def shap_interaction_values(
        self, X: Any, y: Any = None, tree_limit: int | None = None
    ) -> Array:
        """Return values of shape (n_samples, n_features, n_features), and then any outputs.

        Each row's matrix is symmetric, and adds up along either axis to its SHAP values.
        """
        _refuse(tree_limit=tree_limit not in (None, -1))
        return self._interactions(X)

    def __call__(
        self,
        X: Any,
        y: Any = None,
        interactions: bool = False,
        check_additivity: bool = True,
        approximate: bool = False,
        *,
        offset: Any = None,
    ) -> Any:
        """Return a `shap.Explanation` for shap's plots, on the host. This needs the shap package.

        A model that was fitted with an offset needs one here. It goes into the base values.
        """
        _refuse(approximate=approximate)
        cls, started, adapter = explanation_class(), time.perf_counter(), self._adapter
        if offset is None and isinstance(adapter.trees, BoostingPredictor):
            adapter.trees._require_no_offset()
        given, offset = compute_together(X, offset)
        X = self._as_rows(given)
        values = to_host(self._interactions(X) if interactions else self._values(X))
        base_values = np.tile(self._shap.expected, (len(values), 1))
        if offset is not None:
            base_values += as_offset(offset, "offset", len(values), "X", base_values.shape[1])
        data, names = shown_rows(X, adapter.names, by_name=adapter.encoder is not None)
        explanation = cls(
            values,
            base_values=base_values if base_values.shape[1] > 1 else base_values[:, 0],
            data=data,
            feature_names=names if self.feature_names is None else list(self.feature_names),
            compute_time=time.perf_counter() - started,
        )
        return explanation if X is given else explanation[0]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the arguments, whose own formats are stable."""
        adapter = self._adapter
        model = adapter.trees if adapter.wrapper is None else adapter.wrapper
        return {"model": model} | {name: getattr(self, name) for name in _ARGUMENTS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        TreeExplainer.__init__(self, **state)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other

    def _make_method(self) -> TreeShap | ProbabilityShap:
        trees = self._adapter.trees
        needs_link = self.model_output != "raw" and trees._link.name != "identity_multiclass"
        if self.feature_perturbation == "interventional":
            shap = TreeShap(trees)
            rows = self._read_data(shap.read_rows)
            return ProbabilityShap(shap, rows) if needs_link else shap.against(rows)
        if needs_link:
            raise ValueError("model_output='probability' needs interventional values and `data`.")
        if self.data is not None:
            return self._read_data(partial(TreeShap.with_cover_from, trees))
        (shap := TreeShap(trees)).require_cover()
        return shap

    def _read_data(self, read: Callable[[Any], T]) -> T:
        try:
            return read(self._adapter.prepare(self._as_rows(self.data)))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"The background `data` cannot serve as the model's X. {error}") from error

    @lazy_for_dask
    def _values(self, X: Any) -> Array:
        return self._compute(X, has_pairs=False)

    @lazy_for_dask
    def _interactions(self, X: Any) -> Array:
        if self.feature_perturbation == "interventional":
            raise ValueError("Interaction values need feature_perturbation='tree_path_dependent'.")
        return self._compute(X, has_pairs=True)

    def _compute(self, X: Any, has_pairs: bool) -> Array:
        rows, adapter = self._as_rows(X), self._adapter
        values = self._shap.values(adapter.prepare(rows), self.device, has_pairs)
        if adapter.encoder:
            for axis in (1, 2) if has_pairs else (1,):
                values = adapter.encoder.sum_by_column(values, axis)
        values = values if has_pairs else values[:, :, 0]
        values = values if values.shape[-1] > 1 else values[..., 0]
        return values if rows is X else values[0]

    def _as_rows(self, X: Any) -> Any:
        """Make a single row, which is a 1-D array or a pandas Series, into a batch of one."""
        if getattr(X, "ndim", 2) != 1 or is_collection(X):
            return X
        if hasattr(X, "to_frame"):
            return X.to_frame().T.infer_objects()
        return X[None]

    @property
    def _n_columns(self) -> int:
        return len(self._adapter.names or range(self._adapter.trees.n_features_in_))

    @property
    def _size(self) -> ShapSize:
        return self._shap.size(has_pairs=False)

    def _explain(self, X: Any, y: Any, method: str) -> tuple[Job, str]:
        """Give `explain` the job of `shap_values`."""
        trees = self._adapter.trees
        if not isinstance(X, DataSummary):
            X = DataSummary.from_source(trees._encoded_source(self._adapter.prepare(X)))
        elif X.n_columns != self._n_columns:
            raise ValueError(f"X has {X.n_columns} columns, and the model takes {self._n_columns}.")
        return self._size.job(X), requested_device(self.device)


def _refuse(**is_given: bool) -> None:
    if names := [name for name, given in is_given.items() if given]:
        raise ValueError(
            f"TreeExplainer does not take {' or '.join(names)}. It gives the exact values of the "
            "whole model's predictions."
        )
