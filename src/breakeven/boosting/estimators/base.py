"""The base class of the boosting classifier and regressor."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils.validation import check_is_fitted

from breakeven.base.export import Destination, write_or_return
from breakeven.base.fit import TrainableEstimator
from breakeven.boosting import cost
from breakeven.boosting.constraints import interaction_bitsets, monotonic_directions
from breakeven.boosting.distributed.client import boost_on_cluster
from breakeven.boosting.export import lightgbm_text
from breakeven.boosting.gbdt import boost
from breakeven.boosting.monitor import Monitor, Round, ScoredRows, ScoreFunction
from breakeven.boosting.objectives import Objective
from breakeven.boosting.params import BoostingProblem, LabeledData
from breakeven.boosting.preparation import PreparedRows, prepare
from breakeven.compat.sklearn import Interval, RealNotInt, StrOptions
from breakeven.data.source import Source
from breakeven.data.targets import as_column, as_weights
from breakeven.data.transfer import to_device, to_host
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context
from breakeven.planner.job import Job
from breakeven.planner.work import DataSummary
from breakeven.trees.ensemble import MAX_ROWS, Ensemble
from breakeven.trees.model import COUNT, NON_NEGATIVE, TREE_CONSTRAINTS, TreeModel
from breakeven.utils.arrays import Array, HostArray, slices

_Result: TypeAlias = tuple[Ensemble, Monitor]
_AUTO_EARLY_STOPPING_ROWS = 10_000  # "auto" stops early with more rows than this.
_MAX_STAGED_LEAVES = 1 << 26  # leaf indices that a `staged_` method holds at a time


class BaseHistGradientBoosting(
    TreeModel, TrainableEstimator[BoostingProblem, PreparedRows, _Result]
):
    """Gradient-boosted trees. A subclass chooses the objective and encodes the targets."""

    _objective: dict[str, str]  # the fitted `Objective.lightgbm_parameters`, kept for export
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TREE_CONSTRAINTS,
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [COUNT],
        "min_samples_leaf": [COUNT],
        "l2_regularization": [NON_NEGATIVE],
        "max_features": [Interval(RealNotInt, 0, 1, closed="right")],
        "max_bins": [Interval(Integral, 2, 255, closed="both")],
        "monotonic_cst": ["array-like", dict, None],
        "interaction_cst": [list, tuple, StrOptions({"pairwise", "no_interactions"}), None],
        "early_stopping": [StrOptions({"auto"}), "boolean"],
        "scoring": [str, callable, None],
        "validation_fraction": [Interval(RealNotInt, 0, 1, closed="neither"), COUNT, None],
        "n_iter_no_change": [COUNT],
        "tol": [NON_NEGATIVE],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "colsample_bytree": [Interval(Real, 0, 1, closed="right")],
        "l1_regularization": [NON_NEGATIVE],
        "min_child_weight": [NON_NEGATIVE, StrOptions({"auto"})],
        "max_delta_step": [NON_NEGATIVE, StrOptions({"auto"})],
        "min_split_gain": [NON_NEGATIVE],
    }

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
            The rows to validate on, in place of `validation_fraction`.
        callback : callable, optional
            Called after each round with an object that has `n_iter`, `train_loss`,
            `validation_loss`, `train_score` and `validation_score`. Returning True ends the fit.
        """
        validation = {"X_val": X_val, "y_val": y_val, "weights_val": sample_weight_val}
        self._fit(X=X, y=y, weights=sample_weight, **validation, callback=callback)
        return self

    @property
    def n_iter_(self) -> int:
        """The number of rounds."""
        check_is_fitted(self)
        return self._ensemble.n_trees // len(self._ensemble.baseline)

    @property
    def feature_importances_(self) -> HostArray:
        """Each column's fraction of the total gain of all splits."""
        check_is_fitted(self)
        return self._ensemble.feature_importances(self.n_features_in_)

    @lazy_for_dask
    def apply(self, X: Any) -> Array:
        """Return the node number of each row's leaf in each tree.

        The shape is (n_samples, n_iter_), with a third axis for the class if there are over two.
        """
        leaves, n_outputs = super().apply(X), len(self._ensemble.baseline)
        return leaves if n_outputs == 1 else leaves.reshape(len(leaves), -1, n_outputs)

    def to_lightgbm(self, path: Destination = None) -> str | None:
        """Write the model in LightGBM's text format. Without a path, return the text."""
        check_is_fitted(self)
        return write_or_return(lightgbm_text(self, self._objective), path)

    # The steps of `TrainableEstimator._fit`, in order.

    def _validate(self, X: Any, y: Any, weights: Any, callback: Any, **val: Any) -> BoostingProblem:
        """Check the parameters and the data, and set the attributes that follow from them."""
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be one callable; got {type(callback).__name__}.")
        source = self._training_source(X)
        self._require_targets(y)
        is_warm, n_rows = self._is_warm_start, source.n_rows
        if is_warm and self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={self.n_iter_} "
                "when warm_start==True"
            )
        categorical = self._record_columns(X, source, is_warm)
        objective, y = self._encode_targets(as_column(y, "y", n_rows, "X"), is_warm)
        self.n_trees_per_iteration_ = objective.n_outputs
        self._objective = objective.lightgbm_parameters
        weights = as_weights(weights, "sample_weight", n_rows, "X")
        given = self._check_validation(objective, has_callback=callback is not None, **val)
        if n_rows + sum(len(dataset.y) for dataset in given) > MAX_ROWS:
            raise ValueError(f"X has {n_rows:,} rows, and at most {MAX_ROWS:,} can be used.")
        self.do_early_stopping_ = bool(self.early_stopping)
        if self.early_stopping == "auto":
            self.do_early_stopping_ = bool(given) or n_rows > _AUTO_EARLY_STOPPING_ROWS
        max_path_columns, bitsets = interaction_bitsets(self.interaction_cst, source.n_columns)
        return BoostingProblem(
            parameters=self._parameters,
            objective=objective,
            seed=self._seed,
            training=LabeledData(X, source, y, self._training_weights(y, weights)),
            validation=given,
            hold_out=self.validation_fraction if self.do_early_stopping_ and not given else None,
            callback=callback,
            categorical=categorical,
            directions=self._check_monotonic_cst(source, categorical),
            max_path_columns=max_path_columns,
            interaction_sets=bitsets,
            init_model=self._ensemble if is_warm else None,
        )

    def _plan(self, problem: BoostingProblem) -> Job:
        return self._fit_job(self._summarize(problem.training.source), problem.objective.n_outputs)

    def _prepare(self, context: Context, problem: BoostingProblem) -> PreparedRows:
        return prepare(context, problem)

    def _run(self, context: Context, problem: BoostingProblem, prepared: PreparedRows) -> _Result:
        monitor = self._make_monitor(problem)
        return boost(context, problem, prepared, monitor), monitor

    def _run_distributed(self, cluster: DistributedFit, problem: BoostingProblem) -> _Result:
        monitor = self._make_monitor(problem)
        return boost_on_cluster(cluster, problem, monitor), monitor

    def _store(self, problem: BoostingProblem, result: _Result) -> None:
        self._ensemble, monitor = result
        self.train_score_ = np.array(monitor.train_scores)
        self.validation_score_ = np.array(monitor.validation_scores)
        self.best_iteration_ = monitor.best_round(self.n_iter_)

    def _describe_fit(self) -> str:
        return f"Fit {self._ensemble.n_trees} trees ({len(self._ensemble.values)} leaves)."

    # What a subclass says about its targets.

    @abstractmethod
    def _encode_targets(self, y: HostArray, is_warm: bool) -> tuple[Objective, HostArray]:
        """Choose the objective, encode y for it, and set the attributes that depend on y."""

    @abstractmethod
    def _encode_validation_targets(self, y: HostArray, objective: Objective) -> HostArray:
        """Check validation targets, and encode them as the training targets were."""

    def _decode_targets(self, y: HostArray) -> HostArray:
        """Convert encoded targets back to the user's labels."""
        return y

    def _training_weights(self, y: HostArray, weights: HostArray | None) -> HostArray | None:
        """Combine `sample_weight` with any weights that depend on the target."""
        return weights

    # Helpers of the steps.

    def _check_validation(
        self, objective: Objective, has_callback: bool, X_val: Any, y_val: Any, weights_val: Any
    ) -> list[LabeledData]:
        """Return the validation set that `fit` was given, as a list of one or none."""
        X, y, weights = X_val, y_val, weights_val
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
        return [self._validation_set(X, y, weights, objective)]

    def _validation_set(self, X: Any, y: Any, weights: Any, objective: Objective) -> LabeledData:
        """Check a validation set against the training columns and targets."""
        source = self._matching_source(X)
        y = as_column(y, "y_val", source.n_rows, "X_val")
        y = self._encode_validation_targets(y, objective)
        weights = as_weights(weights, "sample_weight_val", source.n_rows, "X_val")
        return LabeledData(X, source, y, weights)

    def _check_monotonic_cst(self, source: Source, categorical: list[int]) -> HostArray:
        names = getattr(self, "feature_names_in_", None)
        directions = monotonic_directions(self.monotonic_cst, source.n_columns, names)
        if directions.any() and self.n_trees_per_iteration_ > 1:
            raise ValueError(
                "monotonic constraints are not supported for multiclass classification."
            )
        if directions[categorical].any():
            raise ValueError("Categorical features cannot have monotonic constraints.")
        return directions

    def _make_monitor(self, problem: BoostingProblem) -> Monitor:
        monitor = Monitor(
            patience=int(self.n_iter_no_change) if self.do_early_stopping_ else None,
            tolerance=self.tol,
            callback=problem.callback,
            prints_rounds=self.verbose >= 2,
        )
        if problem.init_model and monitor.patience:
            monitor.train_scores += self.train_score_.tolist()
            monitor.validation_scores += self.validation_score_.tolist()
        if monitor.needs_losses and self.scoring != "loss":
            monitor.score = self._score_function()
        return monitor

    def _score_function(self) -> ScoreFunction:
        """Wrap `scoring`, so that it uses the predictions that the fit already has."""
        scorer, model = check_scoring(self, self.scoring), copy(self)

        def score(trees: Ensemble, subset: ScoredRows, raw: HostArray) -> float:
            model._ensemble, model._cached_predictions = trees, (subset.X, raw)
            options = {} if subset.weights is None else {"sample_weight": subset.weights}
            return float(scorer(model, subset.X, self._decode_targets(subset.y), **options))

        return score

    def _fit_job(self, data: DataSummary, n_classes: int) -> Job:
        params = self._cost_settings(n_classes)
        if self._is_warm_start:
            params = params._replace(max_rounds=max(params.max_rounds - self.n_iter_, 0))
        n_rounds = params.n_rounds(data.n_rows)
        guess = f"Early stopping is taken to end the fit after about {n_rounds:,.0f} rounds."
        assumption = guess if n_rounds < params.max_rounds else ""
        return Job(data, partial(cost.fit, params), assumption=assumption, target_bytes_per_row=8)

    def _cost_settings(self, n_classes: int) -> cost.BoostingCostParams:
        stops_early_from = {"auto": _AUTO_EARLY_STOPPING_ROWS, True: 0, False: math.inf}
        return cost.BoostingCostParams(
            max_rounds=int(self.max_iter),
            learning_rate=float(self.learning_rate),
            patience=int(self.n_iter_no_change),
            n_outputs=n_classes if n_classes > 2 else 1,
            max_leaves=float(self.max_leaf_nodes or math.inf),
            max_depth=float(self.max_depth or math.inf),
            min_leaf_rows=int(self.min_samples_leaf),
            row_fraction=float(self.subsample),
            stops_early_from=stops_early_from[self.early_stopping],
        )

    def _staged(self, X: Any, transform: Callable[[Array], Array]) -> Iterator[Array]:
        """Yield `transform` of the raw predictions after each round."""
        source = self._encoded_source(X)
        trees, n_outputs = self._ensemble, len(self._ensemble.baseline)
        raw = np.tile(trees.baseline, (source.n_rows, 1))
        for rounds in slices(self.n_iter_, _MAX_STAGED_LEAVES // raw.size):
            numbers = range(rounds.start * n_outputs, rounds.stop * n_outputs)
            leaves = to_host(self._find_leaves(source, numbers))
            for first in range(0, len(numbers), n_outputs):
                round_ = slice(first, first + n_outputs)
                raw += trees.values[trees.links[leaves[:, round_] + trees.roots[numbers[round_]]]]
                result = transform(raw.copy())
                on_host = source.gpu_index is None
                yield result if on_host else to_device(result, f"cuda:{source.gpu_index}")
