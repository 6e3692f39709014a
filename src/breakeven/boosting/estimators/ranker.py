"""The gradient boosting ranker."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from breakeven.base.mixins import metric_inputs
from breakeven.boosting import metrics
from breakeven.boosting.docstrings import with_shared_sections
from breakeven.boosting.estimators.base import BaseHistGradientBoosting
from breakeven.boosting.monitor import Round, ScoredRows, Scorer
from breakeven.boosting.objectives import Objective
from breakeven.boosting.objectives.ranking import LambdaRank
from breakeven.boosting.params import LabeledData
from breakeven.boosting.queries import (
    check_query_weights,
    find_query_starts,
    first_change_in_a_query,
)
from breakeven.boosting.structs import RankingMetric
from breakeven.compat.sklearn import StrOptions
from breakeven.data.memory import HostMemory
from breakeven.data.source import Source
from breakeven.data.targets import as_column, as_numbers, as_weights
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.trees.link import identity
from breakeven.trees.model import COUNT
from breakeven.utils.arrays import Array, HostArray


@with_shared_sections
class HistGradientBoostingRanker(BaseHistGradientBoosting):
    """Gradient-boosted trees that order the rows of each query, by LambdaMART.

    With one `random_state`, the model is the same bit for bit on every device.

    Parameters
    ----------
    loss : {"ndcg", "map", "pairwise"}, default="ndcg"
        What the pairs of rows are weighted by: their effect on the NDCG, on the mean average
        precision, or nothing. For "map", any grade above 0 is relevant.
    truncation_level : int, default=30
        A pair counts only if one of its rows is ranked among this many.
    eval_at : int, default=10
        The positions that the NDCG counts in `score` and in early stopping.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> X, grades, queries = [[1], [2], [3], [1], [3]], [0, 1, 2, 0, 1], ["a", "a", "a", "b", "b"]
    >>> model = be.HistGradientBoostingRanker(min_samples_leaf=1).fit(X, grades, groups=queries)
    >>> model.predict([[3], [1], [2]]).argsort().tolist()
    [1, 2, 0]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseHistGradientBoosting._parameter_constraints,
        "loss": [StrOptions({"ndcg", "map", "pairwise"})],
        "truncation_level": [COUNT],
        "eval_at": [COUNT],
    }
    _scoring_arguments = "offset", "groups"

    def __init__(
        self,
        loss: str = "ndcg",
        *,
        truncation_level: int = 30,
        eval_at: int = 10,
        learning_rate: Any = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: Any = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        colsample_bylevel: float = 1.0,
        l1_regularization: float = 0.0,
        min_child_weight: float | str = "auto",
        min_split_gain: float = 0.0,
        max_delta_step: float | str = "auto",
        path_smooth: float = 0.0,
        grow_policy: str = "lossguide",
        extra_trees: bool = False,
        subsample_for_bin: int = 200_000,
        cat_smooth: float = 10.0,
        cat_l2: float = 0.0,
        max_cat_threshold: int | None = None,
        max_cat_to_onehot: int = 0,
        min_data_per_group: int = 1,
        min_samples_category: int = 1,
        boosting_type: str = "gbdt",
        num_parallel_tree: int = 1,
        drop_rate: float = 0.1,
        max_drop: int = 50,
        skip_drop: float = 0.5,
        data_sample_strategy: str = "bagging",
        top_rate: float = 0.2,
        other_rate: float = 0.1,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        groups_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
        eval_set: list[Any] | None = None,
        eval_metric: str | list[str] | None = None,
        init_model: Any = None,
        callback: Callable[[Round], object] | None = None,
    ) -> Self:
        """Grow the trees. The parameters that are not listed here are the regressor's.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
            Each row's grade, from 0 to 31. Higher is more relevant.
        groups, groups_val : array-like of shape (n_samples,)
            The id of each row's query. A query's rows must be together. Each item of `eval_set`
            is a dict that has "groups" too.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row's query.
        eval_metric : str or list of str, optional
            "map", "ndcg", or a name such as "ndcg@5".
        """
        return self._fit_arguments(locals())

    @lazy_for_dask
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict scores, by which a query's rows are sorted from the highest down."""
        return self._with_offset(X, offset)._predict(X, identity, 1)[:, 0]

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the result of `predict` after each round."""
        yield from self._staged(X, offset, lambda raw: raw[:, 0])

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> float:
        """Return the queries' mean NDCG at `eval_at`, or for "map" their mean average precision.

        Rows with equal scores share their positions, and a query with no relevant row scores 1.
        """
        inputs = metric_inputs(self._with_offset(X, offset), X, y, sample_weight, groups)
        y, scores, weights, groups = inputs
        size = len(scores), "X"
        grades, starts = self._grades(y, "y", *size), find_query_starts(groups, "groups", *size)
        weights = check_query_weights(as_weights(weights, "sample_weight", *size), starts)
        scorer = self._device_scorer(None)
        assert scorer is not None
        rows = ScoredRows(lambda: X, grades, weights, starts)
        return scorer(rows, HostMemory())(scores[None].copy(), lambda: self._ensemble)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _lambda_rank(self) -> LambdaRank:
        metric, cutoff = RankingMetric[self.loss.upper()], int(self.truncation_level)
        return LambdaRank(metric=metric, truncation_level=cutoff, eval_at=int(self.eval_at))

    def _grades(self, y: Any, name: str, n_rows: int, x_name: str) -> HostArray:
        grades = as_numbers(as_column(y, name, n_rows, x_name), name)
        self._lambda_rank().check_targets(grades, name)
        return grades

    def _encode_targets(self, y: Any, n_rows: int, is_warm: bool) -> tuple[Objective, HostArray]:
        return self._lambda_rank(), self._grades(y, "y", n_rows, "X")

    def _encode_validation_targets(self, y: Any, n_rows: int, objective: Objective) -> HostArray:
        return self._grades(y, "y_val", n_rows, "X_val")

    def _labeled_data(
        self,
        X: Any,
        source: Source,
        y: HostArray,
        parts: dict[str, Any],
        objective: Objective,
        suffix: str,
    ) -> LabeledData:
        data = super()._labeled_data(X, source, y, parts, objective, suffix)
        starts = find_query_starts(parts.get("groups"), f"groups{suffix}", len(y), f"X{suffix}")
        check_query_weights(data.weights, starts)
        gains = y > 0 if self.loss == "map" else y
        if not suffix and first_change_in_a_query(gains, starts) is None:
            raise ValueError(
                "No query has rows of different grades, so there is no order to learn. Check that "
                "groups holds the queries' ids."
            )
        return data._replace(query_starts=starts)

    @property
    def _default_metric(self) -> str:
        return "map" if self.loss == "map" else "ndcg"

    def _device_scorer(self, name: Any) -> Scorer | None:
        name = self._default_metric if name in (None, "score") else name
        scorer = metrics.ranking_scorer(name, int(self.eval_at))
        if scorer is None and isinstance(name, str):
            raise ValueError(f"A ranker's metrics are 'map', 'ndcg' and 'ndcg@k'; got {name!r}.")
        return scorer
