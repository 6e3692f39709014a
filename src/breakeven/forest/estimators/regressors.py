"""The random forest and extra-trees regressors."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import sklearn
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import RegressorMixin
from breakeven.compat.sklearn import Hidden, StrOptions
from breakeven.data.remote import keep_whole
from breakeven.data.targets import as_numbers
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.forest.docstrings import with_regressor_sections
from breakeven.forest.estimators.base import BaseForest
from breakeven.trees.link import Link
from breakeven.utils.arrays import Array, HostArray


class ForestRegressor(RegressorMixin, BaseForest):
    """The base class of the forest regressors."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseForest._parameter_constraints,
        "criterion": [
            StrOptions({"squared_error", "absolute_error", "poisson"}),
            Hidden(StrOptions({"friedman_mse"})),  # This is another name for squared error.
        ],
    }

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Predict the mean of the trees, with a column for each output if there are several."""
        check_is_fitted(self)
        return self._squeeze(self._predict(X, self._average, self.n_outputs_))

    @property
    def _link(self) -> Link:
        return Link("identity", (1,) * self.n_outputs_, is_average=True, has_vector_leaves=True)

    def _squeeze(self, by_output: Array) -> Array:
        return by_output if self.n_outputs_ > 1 else by_output[:, 0]

    def _encode_targets(self, y: list[HostArray], is_warm: bool) -> tuple[HostArray, int]:
        columns = [as_numbers(column, "y") for column in y]
        if self.criterion == "poisson" and any(column.min() < 0 for column in columns):
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression."
            )
        if self.criterion == "poisson" and not any(column.any() for column in columns):
            raise ValueError(
                "Sum of y is not strictly positive which is necessary for Poisson regression."
            )
        return keep_whole(_stack_targets, *columns), 0

    def _score_out_of_bag(self, means: HostArray, targets: HostArray) -> None:
        score = self.oob_score if callable(self.oob_score) else sklearn.metrics.r2_score
        self.oob_prediction_ = self._squeeze(means)
        self.oob_score_ = score(self._squeeze(targets.T), self.oob_prediction_)


def _stack_targets(*columns: HostArray) -> HostArray:
    targets = np.stack(columns)
    # Turn -0 into 0, or the sign of a leaf's value would depend on the order of its rows.
    targets += 0.0
    return targets


@with_regressor_sections
class RandomForestRegressor(ForestRegressor):
    """A random forest regressor: the average of deep trees grown on bootstrap samples.

    Each node draws `max_features` columns, and takes the best split among them.

    This replaces scikit-learn's class of the same name, and runs on the GPU or the CPU.

    Parameters
    ----------
    bootstrap : bool, default=True
        Whether each tree is grown on a bootstrap sample, rather than on all rows.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> model = be.RandomForestRegressor(bootstrap=False)
    >>> model.fit([[1], [2], [3], [4]], [10, 20, 30, 40]).predict([[3]]).tolist()
    [30.0]
    """

    _random_splits = False

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())


@with_regressor_sections
class ExtraTreesRegressor(ForestRegressor):
    """An extra-trees regressor: the average of extremely randomized trees.

    Each node draws `max_features` columns and one threshold for each, and takes the best of those.

    This replaces scikit-learn's class of the same name, and runs on the GPU or the CPU.

    Parameters
    ----------
    bootstrap : bool, default=False
        Whether each tree is grown on a bootstrap sample, rather than on all rows.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> model = be.ExtraTreesRegressor()
    >>> model.fit([[1], [2], [3], [4]], [10, 20, 30, 40]).predict([[3]]).tolist()
    [30.0]
    """

    _random_splits = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())
