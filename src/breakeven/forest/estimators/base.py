"""The base class of the four forests, which fills in the steps of the fit template."""

from abc import abstractmethod
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse

from breakeven.base.fit import Input, TrainableEstimator
from breakeven.compat.sklearn import Interval, RealNotInt, StrOptions
from breakeven.data.remote import apply_whole, fetch, keep_whole
from breakeven.data.targets import as_columns, as_weights
from breakeven.distributed.collections import client_for
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context
from breakeven.forest import cost
from breakeven.forest.bagging import grow_forest
from breakeven.forest.bootstrap import make_sampler, quantize_weights
from breakeven.forest.category_ranks import MAX_BITSET_CATEGORIES, CategoryRanks, with_category_sets
from breakeven.forest.distributed import grow_on_workers, sum_on_workers
from breakeven.forest.estimators.predictor import ForestPredictor
from breakeven.forest.out_of_bag import average_out_of_bag, sum_out_of_bag
from breakeven.forest.params import ForestProblem
from breakeven.forest.ranks import RankedColumns, RankedData, load_ranked
from breakeven.planner.job import Job
from breakeven.planner.work import DataSummary
from breakeven.trees.bin_sample import draw_bin_sample
from breakeven.trees.ensemble import MAX_ROWS, Ensemble
from breakeven.trees.model import COUNT, NON_NEGATIVE, TREE_CONSTRAINTS
from breakeven.trees.monotonic import monotonic_directions
from breakeven.utils.arrays import HostArray, as_builtin
from breakeven.utils.config import n_threads
from breakeven.utils.warnings import warn

_FRACTION = Interval(RealNotInt, 0, 1, closed="right")


class ForestResult(NamedTuple):
    """What a fit computes. After a warm start, it includes the earlier trees."""

    ensemble: Ensemble
    merged_in_float32: list[int]
    out_of_bag: tuple[HostArray, HostArray] | None  # as `sum_out_of_bag` returns it


class BaseForest(
    ForestPredictor, TrainableEstimator[ForestProblem, RankedData | None, ForestResult]
):
    """A forest that can be fitted. Subclasses encode the targets and score out-of-bag results."""

    _random_splits: ClassVar[bool]
    _merged_in_float32: list[int]  # as in `RankedColumns`
    _first_tree: tuple[int, int] | None = None  # a seed and a tree's number, for `RefittableTree`
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TREE_CONSTRAINTS,
        "n_estimators": [COUNT],
        "min_samples_split": [Interval(Integral, 2, None, closed="left"), _FRACTION],
        "min_samples_leaf": [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
        "max_features": [COUNT, _FRACTION, StrOptions({"sqrt", "log2"}), None],
        "min_impurity_decrease": [NON_NEGATIVE],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "n_jobs": [Interval(Integral, None, -1, closed="right"), COUNT, None],
        "ccp_alpha": [NON_NEGATIVE],
        "max_samples": [COUNT, Interval(RealNotInt, 0, None, closed="neither"), None],
        "monotonic_cst": ["array-like", None],
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow a forest of trees from the training set (X, y).

        Parameters
        ----------
        X : array, frame, sparse matrix, GPU array or Table
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            With `bootstrap`, a row's chance of being drawn is proportional to its weight.
        """
        self._fit(X=X, y=y, sample_weight=sample_weight)
        return self

    # The steps of `TrainableEstimator._fit`, in order.

    def _validate(self, X: Any, y: Any, sample_weight: Any) -> ForestProblem:
        source = self._training_source(X)
        self._check_options()
        self._require_targets(y)
        if scipy.sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported.")
        if (n_rows := source.n_rows) > MAX_ROWS:
            raise ValueError(f"X has {n_rows:,} rows, and at most {MAX_ROWS:,} can be used.")
        y, is_warm = as_columns(y, "y", n_rows, "X"), self._is_warm_start
        if is_warm:
            self._check_warm_start(len(y))
        categorical, self.n_outputs_ = self._record_columns(X, source, is_warm), len(y)
        targets, n_classes = self._encode_targets(y, is_warm)
        weights = as_weights(sample_weight, "sample_weight", n_rows, "X")
        weights = self._apply_class_weight(targets, weights)
        n_old_trees = self._ensemble.n_trees if is_warm else 0
        self._seed, n_old_trees = self._first_tree or (self._seed, n_old_trees)
        sampler = make_sampler(self._seed, n_rows, weights, self.bootstrap, self.max_samples)
        total_weight = sampler.n_draws or (
            n_rows if weights is None else apply_whole(np.sum, weights)
        )
        self._bag_weight = float(total_weight)
        return ForestProblem(
            parameters=self._parameters,
            inputs=[Input(X, source)],
            n_columns=source.n_columns,
            categorical=categorical,
            directions=self._monotonic_directions(categorical, n_classes),
            targets=targets,
            n_classes=n_classes,
            random_splits=self._random_splits,
            sampler=sampler,
            weights=keep_whole(quantize_weights, None if self.bootstrap else weights),
            bin_sample=apply_whole(draw_bin_sample, n_rows, weights, None, self._seed),
            balances_subsamples=self._balances_subsamples,
            n_old_trees=n_old_trees,
            old_categories=self._ensemble.categories if is_warm else None,
        )

    def _plan(self, problem: ForestProblem) -> Job:
        data = self._summarize(problem.inputs[0].source, problem.targets[0])
        job = self._fit_job(data, problem.n_classes)
        return self._limit_worker_threads(job) if self._cluster_client(problem) else job

    def _can_divide(self, problem: ForestProblem) -> bool:
        """A warm start with nothing to compute needs no workers."""
        return bool(problem.new_trees or self.oob_score)

    def _prepare(self, context: Context, problem: ForestProblem) -> RankedData | None:
        return load_ranked(context, problem) if self._needs_ranks(problem) else None

    def _run(
        self, context: Context, problem: ForestProblem, ranked: RankedData | None
    ) -> ForestResult:
        grown = None
        if ranked:
            grown = grow_forest(context, problem, ranked), ranked.columns
            del ranked.data  # Out-of-bag prediction may need all the device's memory.
        forest, merged, ranks = self._join_old_trees(grown)
        if not self.oob_score:
            return ForestResult(forest, merged, None)
        return ForestResult(forest, merged, sum_out_of_bag(context, forest, problem.sampler, ranks))

    def _run_distributed(self, cluster: DistributedFit, problem: ForestProblem) -> ForestResult:
        grown = grow_on_workers(cluster, problem) if self._needs_ranks(problem) else None
        forest, merged, ranks = self._join_old_trees(grown)
        if not self.oob_score:
            return ForestResult(forest, merged, None)
        return ForestResult(forest, merged, sum_on_workers(cluster, forest, problem.sampler, ranks))

    def _store(self, problem: ForestProblem, result: ForestResult) -> None:
        self._ensemble, self._merged_in_float32 = result.ensemble, result.merged_in_float32
        if problem.new_trees:
            self._bags = tuple(problem.sampler)
        for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
            self.__dict__.pop(name, None)
        if result.out_of_bag:
            self._score_out_of_bag(average_out_of_bag(*result.out_of_bag), fetch(problem.targets))

    def _describe_fit(self) -> str:
        return f"Fit {self._ensemble.n_trees} trees ({len(self._ensemble.columns):,} nodes)."

    def _needs_ranks(self, problem: ForestProblem) -> bool:
        """Without new trees, only out-of-bag prediction with many categories needs them."""
        sizes = map(len, (problem.old_categories or {}).values())
        has_many = max(sizes, default=0) > MAX_BITSET_CATEGORIES
        return bool(problem.new_trees or (self.oob_score and has_many))

    def _join_old_trees(
        self, new: tuple[Ensemble, RankedColumns] | None
    ) -> tuple[Ensemble, list[int], dict[int, CategoryRanks]]:
        """Return the whole forest, its `merged_in_float32`, and this fit's `category_ranks`."""
        if new is None:
            return self._ensemble, self._merged_in_float32, {}
        trees, (_, merged, ranks) = new
        trees = with_category_sets(trees, ranks)
        if not self._is_warm_start:
            return trees, merged, ranks
        if not trees.n_trees:
            return self._ensemble.with_categories(trees.categories), self._merged_in_float32, ranks
        return self._ensemble.concatenate(trees), sorted({*merged, *self._merged_in_float32}), ranks

    # What classifiers and regressors do differently.

    @abstractmethod
    def _encode_targets(self, y: list[HostArray], is_warm: bool) -> tuple[HostArray, int]:
        """Return the problem's `targets` and `n_classes`, and set attributes such as `classes_`."""

    @abstractmethod
    def _score_out_of_bag(self, means: HostArray, targets: HostArray) -> None:
        """Set the `oob_` attributes, given each row's mean out-of-bag value in each channel."""

    def _apply_class_weight(self, y: HostArray, weights: HostArray | None) -> HostArray | None:
        return weights

    @property
    def _balances_subsamples(self) -> bool:
        return False

    # Checks of the parameters.

    def _monotonic_directions(self, categorical: list[int], n_classes: int) -> HostArray:
        names = getattr(self, "feature_names_in_", None)
        directions = monotonic_directions(
            self.monotonic_cst, self.n_features_in_, names, type(self).__name__
        )
        if self.monotonic_cst is not None and (self.n_outputs_ > 1 or n_classes > 2):
            case = "multiple outputs" if self.n_outputs_ > 1 else "multiclass classification"
            raise ValueError(f"Monotonicity constraints are not supported with {case}.")
        if directions[categorical].any():
            raise ValueError("Categorical features cannot have monotonic constraints.")
        return directions.astype(np.int8)

    def _check_options(self) -> None:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples cannot be set if bootstrap=False.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")

    def _check_warm_start(self, n_outputs: int) -> None:
        if self.n_estimators < (n_trees := self._ensemble.n_trees):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to the {n_trees} trees "
                "already grown when warm_start==True"
            )
        if n_outputs != self.n_outputs_:
            raise ValueError(f"With warm_start, y must keep its {self.n_outputs_} outputs.")
        if self.n_estimators == n_trees:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")

    # Costs, for the planner.

    def _explain(self, X: Any, y: Any, method: str) -> tuple[Job, str]:
        job, request = super()._explain(X, y, method)
        self._check_options()
        if client_for(X):
            return self._limit_worker_threads(job), request
        with self._thread_limit():
            return job._replace(max_threads=n_threads()), request

    def _limit_worker_threads(self, job: Job) -> Job:
        """Apply `n_jobs` to each worker of a cluster, where only a positive value has a meaning."""
        return job._replace(max_threads=max(self.n_jobs or 0, 0) or None)

    def _fit_job(self, data: DataSummary, n_classes: int) -> Job:
        params = self._cost_settings(n_classes)
        if self._is_warm_start:
            params = params._replace(n_trees=max(params.n_trees - self._ensemble.n_trees, 1))
        work = partial(cost.fit, params)
        return Job(data, work, n_tasks=params.n_trees, target_bytes_per_row=8)

    def _cost_settings(self, n_classes: int) -> cost.ForestCostParams:
        given = {name: as_builtin(getattr(self, name)) for name in cost.PARAMETERS}
        n_trees = int(self.n_estimators)
        return cost.ForestCostParams(n_trees, n_classes, self._random_splits, given)
