"""What the classifier and the regressor share: checking a fit's input, and keeping its result."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import check_scoring

from breakeven.base.dask_fits import takes_dask
from breakeven.boosting import cost
from breakeven.boosting.constraints import interaction_groups, monotonic_directions
from breakeven.boosting.distributed.client import boost_on_workers
from breakeven.boosting.export import lightgbm_objective
from breakeven.boosting.losses import Loss
from breakeven.boosting.monitor import Monitor, Round
from breakeven.boosting.predictor import Predictor
from breakeven.boosting.problem import Examples, Problem
from breakeven.boosting.rounds import boost
from breakeven.boosting.scorer import Sample, Score
from breakeven.compat.sklearn import Interval, RealNotInt, StrOptions
from breakeven.data.source import Source
from breakeven.data.targets import as_column, as_weights
from breakeven.execution.distributed import DistributedFit, distributed_fit_for
from breakeven.execution.local import Context, execute
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.work import DataProfile
from breakeven.trees.ensemble import MOST_ROWS, Ensemble
from breakeven.utils.arrays import HostArray

_MOST_ROWS_WITHOUT_EARLY_STOPPING = 10_000


class Booster(Predictor):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
        "max_depth": [Interval(Integral, 1, None, closed="left"), None],
        "min_samples_leaf": [Interval(Integral, 1, None, closed="left")],
        "l2_regularization": [Interval(Real, 0, None, closed="left")],
        "max_features": [Interval(RealNotInt, 0, 1, closed="right")],
        "max_bins": [Interval(Integral, 2, 255, closed="both")],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "monotonic_cst": ["array-like", dict, None],
        "interaction_cst": [list, tuple, StrOptions({"pairwise", "no_interactions"}), None],
        "warm_start": ["boolean"],
        "early_stopping": [StrOptions({"auto"}), "boolean"],
        "scoring": [str, callable, None],
        "validation_fraction": [
            Interval(RealNotInt, 0, 1, closed="neither"),
            Interval(Integral, 1, None, closed="left"),
            None,
        ],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "colsample_bytree": [Interval(Real, 0, 1, closed="right")],
        "l1_regularization": [Interval(Real, 0, None, closed="left")],
        "min_child_weight": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "max_delta_step": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "min_split_gain": [Interval(Real, 0, None, closed="left")],
        "device": [str],
    }

    @takes_dask
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        callback: Callable[[Round], object] | None = None,
    ) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array, frame, sparse matrix, GPU array or Table
        y, sample_weight : array-like of shape (n_samples,)
        X_val, y_val, sample_weight_val : optional
            Rows to validate on, in place of `validation_fraction`.
        callback : callable, optional
            Called after each round with an object that has `n_iter`, `train_loss`,
            `validation_loss`, `train_score` and `validation_score`. True ends the fit.
        """
        started = time.perf_counter()
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be one callable; got {type(callback).__name__}.")
        twin, request = self._shallow_copy(), requested_device(self.device)
        problem = twin._pose(X, y, sample_weight, (X_val, y_val, sample_weight_val), callback)
        source = problem.training.source
        job = twin._fit_job(twin._profile(source), problem.loss.n_outputs)

        def task(
            grow: Callable[..., Ensemble], site: Context | DistributedFit
        ) -> tuple[Ensemble, Monitor]:
            monitor = twin._monitor(problem, callback)
            score = twin._score() if monitor.is_watching else None
            return grow(site, problem, monitor, score), monitor

        if cluster := distributed_fit_for(
            [part[:2] for part in problem.parts], job, request, started
        ):
            with cluster:
                trees, monitor = task(boost_on_workers, cluster)
            twin.report_ = cluster.report()
        else:
            (trees, monitor), twin.report_ = execute(
                partial(task, boost), source, job, request, started
            )
        twin._store(trees, monitor)
        self.__dict__ = twin.__dict__
        if self.verbose:
            print(f"Fit {trees.n_trees} trees ({len(trees.values)} leaves).\n{self.report_}")
        return self

    @abstractmethod
    def _learn_targets(self, y: HostArray, is_warm: bool) -> tuple[Loss, HostArray]:
        """Set the attributes that depend on y, and return it as `Examples` holds it."""

    @abstractmethod
    def _validation_targets(self, y: HostArray, loss: Loss) -> HostArray: ...

    def _weighted(self, y: HostArray, weights: HostArray | None) -> HostArray | None:
        return weights

    def _as_given(self, y: HostArray) -> HostArray:
        """The inverse of `_learn_targets`."""
        return y

    def _pose(
        self, X: Any, y: Any, weights: Any, validation: tuple[Any, Any, Any], callback: Any
    ) -> Problem:
        source = self._fit_source(X)
        self._require_targets(y)
        is_warm = self._is_warm
        if is_warm and self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={self.n_iter_} "
                "when warm_start==True"
            )
        categorical = self._learn_columns(X, source, is_warm)
        loss, y = self._learn_targets(as_column(y, "y", source.n_rows, "X"), is_warm)
        self.n_trees_per_iteration_, self._objective = loss.n_outputs, lightgbm_objective(loss)
        weights = as_weights(weights, "sample_weight", source.n_rows, "X")
        given = self._validation_examples(*validation, loss, has_callback=callback is not None)
        if source.n_rows + sum(len(part.y) for part in given) > MOST_ROWS:
            raise ValueError(
                f"X has {source.n_rows:,} rows, and at most {MOST_ROWS:,} can be used."
            )
        self.do_early_stopping_ = bool(self.early_stopping)
        if self.early_stopping == "auto":
            self.do_early_stopping_ = (
                bool(given) or source.n_rows > _MOST_ROWS_WITHOUT_EARLY_STOPPING
            )
        most_path_columns, groups = interaction_groups(self.interaction_cst, source.n_columns)
        return Problem(
            parameters=self._parameters,
            loss=loss,
            seed=self._seed,
            training=Examples(X, source, y, self._weighted(y, weights)),
            validation=given,
            hold_out=self.validation_fraction if self.do_early_stopping_ and not given else None,
            categorical=categorical,
            directions=self._directions(source, categorical),
            most_path_columns=most_path_columns,
            groups=groups,
            past=self._ensemble if is_warm else None,
        )

    def _validation_examples(
        self, X: Any, y: Any, weights: Any, loss: Loss, has_callback: bool
    ) -> list[Examples]:
        if X is None and y is None and weights is None:
            return []
        if X is None or y is None:
            given = "X_val" if X is not None else "y_val" if y is not None else "sample_weight_val"
            absent = "X_val" if X is None else "y_val"
            raise ValueError(f"{given} is provided, but {absent} was not provided.")
        if not (self.early_stopping or has_callback):
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. "
                "Set it to 'auto' or True, or pass a callback to receive the validation scores."
            )
        return [self._examples(X, y, weights, loss)]

    def _examples(self, X: Any, y: Any, weights: Any, loss: Loss) -> Examples:
        source = self._matching_source(X)
        y = self._validation_targets(as_column(y, "y_val", source.n_rows, "X_val"), loss)
        weights = as_weights(weights, "sample_weight_val", source.n_rows, "X_val")
        return Examples(X, source, y, weights)

    def _directions(self, source: Source, categorical: list[int]) -> HostArray:
        names = getattr(self, "feature_names_in_", None)
        directions = monotonic_directions(self.monotonic_cst, source.n_columns, names)
        if directions.any() and self.n_trees_per_iteration_ > 1:
            raise ValueError(
                "monotonic constraints are not supported for multiclass classification."
            )
        if directions[categorical].any():
            raise ValueError("Categorical features cannot have monotonic constraints.")
        return directions

    def _monitor(self, problem: Problem, callback: Any) -> Monitor:
        monitor = Monitor(
            patience=int(self.n_iter_no_change) if self.do_early_stopping_ else None,
            tolerance=self.tol,
            callback=callback,
            prints_rounds=self.verbose >= 2,
        )
        if problem.past and monitor.patience:
            monitor.train_scores += self.train_score_.tolist()
            monitor.validation_scores += self.validation_score_.tolist()
        return monitor

    def _score(self) -> Score | None:
        if self.scoring == "loss":
            return None
        scorer, stand_in = check_scoring(self, self.scoring), copy(self)

        def score(trees: Ensemble, sample: Sample, raw: HostArray) -> float:
            stand_in._ensemble, stand_in._cached_predictions = trees, (sample.X, raw)
            options = {} if sample.weights is None else {"sample_weight": sample.weights}
            return float(scorer(stand_in, sample.X, self._as_given(sample.y), **options))

        return score

    def _store(self, trees: Ensemble, monitor: Monitor) -> None:
        self._ensemble = trees
        self.train_score_ = np.array(monitor.train_scores)
        self.validation_score_ = np.array(monitor.validation_scores)
        self.best_iteration_ = monitor.best_round(self.n_iter_)

    def _fit_job(self, data: DataProfile, n_classes: int) -> Job:
        settings = self._cost_settings(n_classes)
        if self._is_warm:
            settings = settings._replace(most_rounds=max(settings.most_rounds - self.n_iter_, 0))
        n_rounds = settings.n_rounds(data.n_rows)
        guess = f"Early stopping is taken to end the fit after about {n_rounds:,.0f} rounds."
        assumption = guess * (n_rounds < settings.most_rounds)
        return Job(data, partial(cost.fit, settings), assumption=assumption, target_bytes_a_row=8)

    def _cost_settings(self, n_classes: int) -> cost.Settings:
        stops_early_from = {"auto": _MOST_ROWS_WITHOUT_EARLY_STOPPING, True: 0, False: math.inf}
        return cost.Settings(
            most_rounds=int(self.max_iter),
            learning_rate=float(self.learning_rate),
            patience=int(self.n_iter_no_change),
            n_outputs=n_classes if n_classes > 2 else 1,
            most_leaves=float(self.max_leaf_nodes or math.inf),
            most_depth=float(self.max_depth or math.inf),
            least_leaf_rows=int(self.min_samples_leaf),
            row_share=float(self.subsample),
            stops_early_from=stops_early_from[self.early_stopping],
        )
