"""What the four forests share: checking a fit's input, and keeping its result."""

import time
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeVar

import scipy.sparse

from breakeven.base.dask_fits import takes_dask
from breakeven.compat.sklearn import Interval, RealNotInt, StrOptions
from breakeven.data.source import Source
from breakeven.data.targets import as_columns, as_weights
from breakeven.distributed.collections import client_for
from breakeven.execution.distributed import DistributedFit, distributed_fit_for
from breakeven.execution.local import Context, execute
from breakeven.forest import cost
from breakeven.forest.bagging import Bags, integer_weights
from breakeven.forest.distributed import grow_on_workers, sum_on_workers
from breakeven.forest.out_of_bag import means, sum_out_of_bag
from breakeven.forest.predictor import Predictor
from breakeven.forest.preparation import ColumnFacts
from breakeven.forest.problem import Problem
from breakeven.forest.waves import grow_forest
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.work import DataProfile
from breakeven.trees.bin_sample import draw_bin_sample
from breakeven.trees.ensemble import MOST_ROWS, Ensemble
from breakeven.utils.arrays import HostArray, as_builtin
from breakeven.utils.config import n_threads
from breakeven.utils.warnings import warn

Site = TypeVar("Site", Context, DistributedFit)
_COUNT = Interval(Integral, 1, None, closed="left")
_FRACTION = Interval(RealNotInt, 0, 1, closed="right")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_OUT_OF_BAG = "oob_score_", "oob_prediction_", "oob_decision_function_"


class Forest(Predictor):
    _is_random: ClassVar[bool]
    _merged_in_float32: list[int]  # as in `ColumnFacts`
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [_COUNT],
        "max_depth": [_COUNT, None],
        "min_samples_split": [Interval(Integral, 2, None, closed="left"), _FRACTION],
        "min_samples_leaf": [_COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
        "max_features": [_COUNT, _FRACTION, StrOptions({"sqrt", "log2"}), None],
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
        "min_impurity_decrease": [_NOT_NEGATIVE],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "n_jobs": [Interval(Integral, None, -1, closed="right"), _COUNT, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "ccp_alpha": [_NOT_NEGATIVE],
        "max_samples": [_COUNT, Interval(RealNotInt, 0, None, closed="neither"), None],
        "monotonic_cst": ["array-like", None],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "device": [str],
    }

    @takes_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array, frame, sparse matrix, GPU array or Table
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            With `bootstrap`, each row's chance of being drawn.
        """
        started = time.perf_counter()
        twin = self._shallow_copy()
        source, request = twin._fit_source(X), requested_device(self.device)
        problem = twin._pose(X, source, y, sample_weight)
        job = twin._fit_job(twin._profile(source), problem.n_classes)
        cluster = distributed_fit_for([(X, source)], twin._within_n_jobs(job), request, started)
        if cluster and (problem.new_trees or twin.oob_score):
            with cluster:
                votes = twin._grow(cluster, problem, grow_on_workers, sum_on_workers)
            twin.report_ = cluster.report()
        else:
            task = partial(twin._grow, problem=problem, grow=grow_forest, vote=sum_out_of_bag)
            with twin._own_threads():
                votes, twin.report_ = execute(task, source, job, request, started)
        for name in _OUT_OF_BAG:
            twin.__dict__.pop(name, None)
        if votes is not None:
            twin._score_out_of_bag(means(*votes), problem.targets)
        self.__dict__ = twin.__dict__
        if self.verbose:
            forest = self._ensemble
            print(f"Fit {forest.n_trees} trees ({len(forest.columns):,} nodes).\n{self.report_}")
        return self

    @abstractmethod
    def _learn_targets(self, y: list[HostArray], is_warm: bool) -> tuple[HostArray, int]:
        """Set the attributes that depend on y. Returns `Problem`'s targets and classes."""

    @abstractmethod
    def _score_out_of_bag(self, means: HostArray, targets: HostArray) -> None: ...

    def _weighted(self, targets: HostArray, weights: HostArray | None) -> HostArray | None:
        return weights

    @property
    def _balances_bags(self) -> bool:
        return False

    def _pose(self, X: Any, source: Source, y: Any, weights: Any) -> Problem:
        self._check_options()
        self._require_targets(y)
        if scipy.sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported.")
        if (n_rows := source.n_rows) > MOST_ROWS:
            raise ValueError(f"X has {n_rows:,} rows, and at most {MOST_ROWS:,} can be used.")
        y, is_warm = as_columns(y, "y", n_rows, "X"), self._is_warm
        if is_warm:
            self._check_warm_start(len(y))
        categorical, self.n_outputs_ = self._learn_columns(X, source, is_warm), len(y)
        targets, n_classes = self._learn_targets(y, is_warm)
        weights = self._weighted(targets, as_weights(weights, "sample_weight", n_rows, "X"))
        bags = Bags.of(self._seed, n_rows, weights, self.bootstrap, self.max_samples)
        self._bag_weight = float(bags.n_draws or (n_rows if weights is None else weights.sum()))
        return Problem(
            parameters=self._parameters,
            X=X,
            n_columns=source.n_columns,
            categorical=categorical,
            targets=targets,
            n_classes=n_classes,
            is_random=self._is_random,
            bags=bags,
            weights=integer_weights(None if self.bootstrap else weights),
            bin_sample=draw_bin_sample(n_rows, weights, None, self._seed),
            balances_bags=self._balances_bags,
            past=self._ensemble if is_warm else None,
        )

    def _explained(self, X: Any, y: Any, method: str) -> tuple[Job, str]:
        job, request = super()._explained(X, y, method)
        self._check_options()
        if client_for(X):
            return self._within_n_jobs(job), request
        with self._own_threads():
            return job._replace(most_threads=n_threads()), request

    @property
    def _can_sweep(self) -> bool:
        """If not, the ordinary route meets the refusal in each fit."""
        return not self._unsupported

    @property
    def _unsupported(self) -> list[str]:
        given = {
            "ccp_alpha": self.ccp_alpha > 0,
            "monotonic_cst": self.monotonic_cst is not None,
            "criterion='absolute_error'": self.criterion == "absolute_error",
        }
        return [name for name, is_given in given.items() if is_given]

    def _check_options(self) -> None:
        if self._unsupported:
            raise ValueError(f"{type(self).__name__} does not support {self._unsupported[0]}.")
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
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warn(message)

    def _grow(
        self,
        site: Site,
        problem: Problem,
        grow: Callable[[Site, Problem], tuple[Ensemble, ColumnFacts]],
        vote: Callable[[Site, Ensemble, Bags], tuple[HostArray, HostArray]],
    ) -> tuple[HostArray, HostArray] | None:
        """Returns the out-of-bag votes, if they are wanted."""
        if problem.new_trees:
            new, facts = grow(site, problem)
            past = problem.past
            self._ensemble, self._bags = past.followed_by(new) if past else new, tuple(problem.bags)
            merged: list[int] = facts.merged_in_float32 + (self._merged_in_float32 if past else [])
            self._merged_in_float32 = sorted(set(merged))
        return vote(site, self._ensemble, problem.bags) if self.oob_score else None

    def _within_n_jobs(self, job: Job) -> Job:
        """On a cluster, only a positive `n_jobs` has a meaning."""
        return job._replace(most_threads=max(self.n_jobs or 0, 0) or None)

    def _fit_job(self, data: DataProfile, n_classes: int) -> Job:
        settings = self._cost_settings(n_classes)
        if self._is_warm:
            settings = settings._replace(n_trees=max(settings.n_trees - self._ensemble.n_trees, 1))
        return Job(
            data, partial(cost.fit, settings), n_tasks=settings.n_trees, target_bytes_a_row=8
        )

    def _cost_settings(self, n_classes: int) -> cost.Settings:
        parameters = {name: as_builtin(getattr(self, name)) for name in cost.PARAMETERS}
        return cost.Settings(int(self.n_estimators), n_classes, self._is_random, parameters)
