"""The base class of the boosting estimators, which fills in the steps of the fit template."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from breakeven.base.fit import TrainableEstimator
from breakeven.boosting import cost
from breakeven.boosting.column_bins import DEFAULT_MAX_BINS, max_bins_by_column
from breakeven.boosting.constraints import interaction_bitsets
from breakeven.boosting.distributed.client import boost_on_cluster
from breakeven.boosting.estimators.datasets import (
    as_offset,
    flatten_eval_set,
    metric_names,
    validation_arguments,
)
from breakeven.boosting.estimators.init_model import as_tree_model, initial_trees
from breakeven.boosting.estimators.parameters import CONSTRAINTS, check_combinations, learning_rates
from breakeven.boosting.estimators.predictor import BoostingPredictor
from breakeven.boosting.estimators.scoring import host_scorer
from breakeven.boosting.gbdt import boost
from breakeven.boosting.monitor import Monitor, Round, Scorer
from breakeven.boosting.objectives import Objective
from breakeven.boosting.objectives.external import CustomObjective
from breakeven.boosting.params import BoostingProblem, LabeledData
from breakeven.boosting.preparation import PreparedRows, prepare
from breakeven.data.distributed_array import map_rows
from breakeven.data.source import Source
from breakeven.data.targets import as_weights
from breakeven.distributed.collections import client_for
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.work import DataSummary
from breakeven.trees.ensemble import MAX_ROWS, Ensemble
from breakeven.trees.monotonic import monotonic_directions
from breakeven.utils.arrays import HostArray

_Result: TypeAlias = tuple[Ensemble, Monitor]
_AUTO_EARLY_STOPPING_ROWS = 10_000  # "auto" stops early with more rows than this.
_PRICED_ROUNDS = 1000  # The planner takes the mean learning rate of this many.
SAVED_CUSTOM_LOSS = "custom"  # A model file holds this in place of a function.


class BaseHistGradientBoosting(
    BoostingPredictor, TrainableEstimator[BoostingProblem, PreparedRows, _Result]
):
    """Gradient-boosted trees. A subclass chooses the objective and encodes the targets."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = CONSTRAINTS
    _scoring_arguments: ClassVar[tuple[str, ...]] = ("offset",)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
        eval_set: list[Any] | None = None,
        eval_metric: str | list[str] | None = None,
        init_model: Any = None,
        callback: Callable[[Round], object] | None = None,
    ) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array, frame, sparse matrix, GPU array or Table
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            A known term of each raw prediction, such as the log of an exposure. The model then
            needs an offset to predict, too.
        X_val, y_val, sample_weight_val, offset_val : optional
            The rows to validate on, in place of `validation_fraction`.
        eval_set : list, optional
            More validation sets: (X, y) pairs, or dicts that may also have "sample_weight" and
            "offset". Without `X_val`, the first one decides when to stop.
        eval_metric : str or list of str, optional
            The names of scorers, to record in `evals_result_` for each validation set. "score" is
            the estimator's own.
        init_model : tree model, optional
            A fitted model to add `max_iter` rounds to. It may come from `import_model`.
        callback : callable, optional
            Called after each round with an object that has `n_iter`, `train_loss`,
            `validation_loss`, `train_score`, `validation_score`, `metrics` and `model`. Returning
            True ends the fit.
        """
        return self._fit_arguments(locals())

    def _fit_arguments(self, arguments: dict[str, Any]) -> Self:
        """Fit on the `locals()` of `fit`."""
        flat = {
            name: value for name, value in arguments.items() if name not in ("self", "eval_set")
        }
        self._fit(**flat, **flatten_eval_set(arguments["eval_set"]))
        return self

    # The steps of `TrainableEstimator._fit`, in order.

    def _validate(
        self, X: Any, y: Any, eval_metric: Any, init_model: Any, callback: Any, **arguments: Any
    ) -> BoostingProblem:
        """Check the parameters and the data, and set the attributes that follow from them."""
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be one callable; got {type(callback).__name__}.")
        source, is_warm = self._training_source(X), self._is_warm_start
        self._require_targets(y)
        init_model = None if init_model is None else as_tree_model(init_model)
        earlier, parameters = self._shallow_copy(), self._parameters
        parameters.setdefault("multi_strategy", "one_output_per_tree")

        categorical = self._record_columns(X, source, is_warm, init_model)
        objective, y = self._encode_targets(y, source.n_rows, is_warm)
        self._objective, self._link_name = objective.lightgbm_parameters, objective.link
        objective = self._with_custom_loss(objective, source)
        self._has_offset = arguments["offset"] is not None
        training = self._labeled_data(X, source, y, arguments, objective, suffix="")
        training = training._replace(weights=self._training_weights(y, training.weights))
        given = [
            self._validation_set(parts, objective) for parts in validation_arguments(arguments)
        ]
        if (n_rows := sum(len(dataset.y) for dataset in [training, *given])) > MAX_ROWS:
            raise ValueError(f"X has {n_rows:,} rows, and at most {MAX_ROWS:,} can be used.")

        metrics = metric_names(eval_metric)
        if not metrics and any(":" in name for name in arguments):  # There is an `eval_set`.
            metrics = [self._default_metric]
        self._decide_early_stopping(source.n_rows, bool(given), bool(callback or metrics))
        hold_out = self.validation_fraction if self.do_early_stopping_ and not given else None
        if metrics and not (given or hold_out):
            raise ValueError("eval_metric needs rows to score: pass eval_set, or stop early.")

        names = getattr(self, "feature_names_in_", None)
        max_path_columns, bitsets = interaction_bitsets(self.interaction_cst, source.n_columns)
        trees = earlier._ensemble if is_warm else None
        if init_model:
            self._check_init_model(init_model)
            trees = initial_trees(init_model, X, self._link_for(objective.n_outputs), categorical)
        problem = BoostingProblem(
            parameters=parameters,
            objective=objective,
            seed=self._seed,
            training=training,
            validation=given,
            hold_out=hold_out,
            callback=callback,
            metrics=metrics,
            learning_rates=learning_rates(parameters),
            class_fractions=self._class_fractions(),
            max_bins=max_bins_by_column(self.max_bins, source.n_columns, names),
            categorical=categorical,
            directions=monotonic_directions(
                self.monotonic_cst, source.n_columns, names, type(self).__name__
            ),
            max_path_columns=max_path_columns,
            interaction_sets=bitsets,
            init_model=trees,
            first_round=earlier.n_iter_ if is_warm else 0,
        )
        check_combinations(problem)
        if problem.directions.any() and len(getattr(self, "classes_", ())) > 2 and y.ndim == 1:
            raise ValueError(
                "monotonic constraints are not supported for multiclass classification."
            )
        n_trees = objective.n_outputs // problem.leaf_size * int(self.num_parallel_tree)
        self.n_trees_per_iteration_, self._averages_rounds = n_trees, self.boosting_type == "rf"
        if is_warm:
            self._check_warm_start(earlier, objective, has_init_model=init_model is not None)
        else:
            self._n_initial_trees = trees.n_trees if trees else 0
        return problem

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
        self.evals_result_ = [
            {name: np.array([scores[name] for scores in rounds]) for name in problem.metrics}
            for rounds in zip(*monitor.metric_history, strict=True)
        ]

    def _describe_fit(self) -> str:
        n_leaves = (len(self._ensemble.columns) + self._ensemble.n_trees) // 2
        return f"Fit {self._ensemble.n_trees} trees ({n_leaves} leaves)."

    # What a subclass says about its targets.

    @abstractmethod
    def _encode_targets(self, y: Any, n_rows: int, is_warm: bool) -> tuple[Objective, HostArray]:
        """Choose the objective, encode y for it, and set the attributes that depend on y.

        If `loss` is a function, the objective is the built-in one that has the same link.
        """

    @abstractmethod
    def _encode_validation_targets(self, y: Any, n_rows: int, objective: Objective) -> HostArray:
        """Check validation targets, and encode them as the training targets were."""

    @abstractmethod
    def _device_scorer(self, name: Any) -> Scorer | None:
        """The scorer of this name, if it can run on the device. None is the estimator's `score`."""

    @property
    @abstractmethod
    def _default_metric(self) -> str:
        """What is recorded for an `eval_set` without an `eval_metric`."""

    def _decode_targets(self, y: HostArray) -> HostArray:
        """Convert encoded targets back to the user's labels."""
        return y

    def _training_weights(self, y: HostArray, weights: HostArray | None) -> HostArray | None:
        """Combine `sample_weight` with any weights that depend on the target."""
        return weights

    def _class_fractions(self) -> HostArray | None:
        """Compute `StepOptions.class_fractions`."""
        return None

    def _check_init_model(self, model: Any) -> None:
        """Raise if the model's outputs mean something else, though their link is the same."""
        if isinstance(model, type(self)) and (conflicts := self._conflicts_with(model)):
            raise ValueError(f"The fit cannot go on from init_model with {conflicts[0]}.")

    def _conflicts_with(self, earlier: Self) -> list[str]:
        """Describe each reason why this fit's trees cannot be added to an earlier booster's."""
        return ["an offset in only one of the fits"] * (self._has_offset != earlier._has_offset)

    # Helpers of the steps.

    def _with_custom_loss(self, standard: Objective, source: Source) -> Objective:
        if self.loss == SAVED_CUSTOM_LOSS:
            raise ValueError("A model file holds no code. Set loss to its function again.")
        if not callable(self.loss):
            return standard
        return CustomObjective(
            standard.n_outputs,
            function=self.loss,
            standard=standard,
            takes_gpu_arrays=self._loss_takes_gpu_arrays(source.gpu_index),
            must_give_loss=self.scoring == "loss" and self._stops_early_from < math.inf,
        )

    def _can_divide(self, problem: BoostingProblem) -> bool:
        """Threads would share a custom loss, with any buffers or GPU arrays that it holds."""
        return not callable(self.loss) or client_for(problem.inputs[0].X) is not None

    def _loss_takes_gpu_arrays(self, input_gpu: int | None) -> bool:
        """Under "auto", the planner's choice must not decide which arrays a custom loss gets."""
        device = requested_device(self.device)
        return input_gpu is not None if device == "auto" else device != "cpu"

    def _labeled_data(
        self,
        X: Any,
        source: Source,
        y: HostArray,
        parts: dict[str, Any],
        objective: Objective,
        suffix: str,
    ) -> LabeledData:
        """Check a set's weights and offset. `suffix` ends their names in a message."""
        if parts.get("groups") is not None and "groups" not in self._scoring_arguments:
            raise ValueError("Only a ranker takes groups.")
        size, offset = (source.n_rows, f"X{suffix}"), parts.get("offset")
        weights = as_weights(parts.get("sample_weight"), f"sample_weight{suffix}", *size)
        if (offset is not None) != self._has_offset:
            raise ValueError("The training and validation sets must all have an offset, or none.")
        if offset is not None:
            offset = as_offset(offset, f"offset{suffix}", *size, objective.n_outputs)
            shifts_softmax = self._link_name == "softmax" and offset.any()
            if shifts_softmax and not map_rows(partial(np.ptp, axis=1), offset).any():
                raise ValueError(
                    f"offset{suffix} is the same for every class, and so changes no probability. "
                    "Give it a column for each class."
                )
        return LabeledData(X, source, y, weights, offset)

    def _validation_set(self, parts: dict[str, Any], objective: Objective) -> LabeledData:
        """Check a validation set against the training columns and targets."""
        source = self._matching_source(parts["X"])
        y = self._encode_validation_targets(parts["y"], source.n_rows, objective)
        return self._labeled_data(parts["X"], source, y, parts, objective, suffix="_val")

    def _decide_early_stopping(self, n_rows: int, has_validation: bool, is_watched: bool) -> None:
        if has_validation and not (self.early_stopping or is_watched):
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. "
                "Set it to 'auto' or True, or pass a callback to receive the validation scores."
            )
        limit = self._stops_early_from
        self.do_early_stopping_ = n_rows > limit or (has_validation and limit < math.inf)

    @property
    def _stops_early_from(self) -> float:
        """Early stopping is on with more rows than this.

        "auto" leaves it off where the loss is not known, or rises and falls from round to round.
        """
        if self.early_stopping != "auto":
            return 0 if self.early_stopping else math.inf
        is_unknown = callable(self.loss) and self.scoring == "loss"
        return math.inf if is_unknown or self.boosting_type != "gbdt" else _AUTO_EARLY_STOPPING_ROWS

    def _check_warm_start(self, earlier: Self, objective: Objective, has_init_model: bool) -> None:
        if self.max_iter < earlier.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to "
                f"n_iter_={earlier.n_iter_} when warm_start==True"
            )
        if self._link_name != earlier._link_name:
            raise ValueError(
                f"warm_start cannot go on with loss={self.loss!r}: its link is "
                f"{self._link_name!r}, and that of the old loss {earlier._link_name!r}."
            )
        conflicts = {
            "an init_model": has_init_model,
            "boosting_type='rf'": self._averages_rounds or earlier._averages_rounds,
            "another number of outputs": objective.n_outputs != len(earlier._ensemble.baseline),
            "more or fewer trees a round": self.n_trees_per_iteration_
            != earlier.n_trees_per_iteration_,
        }
        if names := [name for name, holds in conflicts.items() if holds] + self._conflicts_with(
            earlier
        ):
            raise ValueError(f"warm_start cannot go on with {names[0]}.")

    def _make_monitor(self, problem: BoostingProblem) -> Monitor:
        monitor = Monitor(
            patience=int(self.n_iter_no_change) if self.do_early_stopping_ else None,
            tolerance=self.tol,
            callback=problem.callback,
            prints_rounds=self.verbose >= 2,
            metrics={name: self._scorer(name) for name in problem.metrics},
            make_model=partial(self._model_so_far, problem),
        )
        if problem.first_round and monitor.patience:
            monitor.train_scores += self.train_score_.tolist()
            monitor.validation_scores += self.validation_score_.tolist()
        if monitor.needs_losses and self.scoring != "loss":
            monitor.scorer = self._scorer(self.scoring)
        return monitor

    def _model_so_far(self, problem: BoostingProblem, trees: Ensemble, monitor: Monitor) -> Self:
        model = self._shallow_copy()
        model._store(problem, (trees, monitor))
        model.__dict__.pop("report_", None)  # It would be that of an earlier fit.
        return model

    def _scorer(self, scoring: Any) -> Scorer:
        return self._device_scorer(scoring) or host_scorer(self, scoring)

    # Saving, searching and planning.

    def _without_code(self) -> Self:
        model = self._shallow_copy()
        if callable(self.loss):
            model.loss = SAVED_CUSTOM_LOSS
        if callable(self.learning_rate):
            model.learning_rate = np.array(learning_rates(self._parameters))
        return model

    @property
    def _can_sweep(self) -> bool:
        """A sweep chooses the device, and with it the arrays that a custom loss would get."""
        return not callable(self.loss)

    def _fit_job(self, data: DataSummary, n_classes: int) -> Job:
        params = self._cost_settings(n_classes)
        if callable(self.loss) and not self._loss_takes_gpu_arrays(data.gpu_index):
            params = params._replace(loss="custom on the host")
        if self._is_warm_start:
            params = params._replace(max_rounds=max(params.max_rounds - self.n_iter_, 0))
        n_rounds = params.n_rounds(data.n_rows)
        guess = f"Early stopping is taken to end the fit after about {n_rounds:,.0f} rounds."
        assumption = guess if n_rounds < params.max_rounds else ""
        return Job(data, partial(cost.fit, params), assumption=assumption, target_bytes_per_row=8)

    def _cost_settings(self, n_classes: int) -> cost.BoostingCostParams:
        """Here `n_classes` is the number of outputs, which `_count_classes` gives."""
        parameters, limits = self._parameters, self.max_bins
        limits = [*limits.values(), DEFAULT_MAX_BINS] if isinstance(limits, dict) else limits
        is_goss = self.data_sample_strategy == "goss"
        return cost.BoostingCostParams(
            max_rounds=int(self.max_iter),
            learning_rate=float(learning_rates(parameters)[:_PRICED_ROUNDS].mean()),
            patience=int(self.n_iter_no_change),
            n_outputs=max(n_classes, 1),
            max_leaves=float(self.max_leaf_nodes or math.inf),
            max_depth=float(self.max_depth or math.inf),
            min_leaf_rows=int(self.min_samples_leaf),
            row_fraction=float(self.top_rate + self.other_rate if is_goss else self.subsample),
            stops_early_from=self._stops_early_from,
            max_bins=float(np.mean(limits)),
            n_parallel=int(self.num_parallel_tree),
            has_vector_leaves=parameters.get("multi_strategy") == "multi_output_tree",
            drop_rate=self.drop_rate * (1 - self.skip_drop) * (self.boosting_type == "dart"),
            is_stepwise=is_goss or self.boosting_type != "gbdt" or self.num_parallel_tree > 1,
            loss="custom" if callable(self.loss) else self.loss,
        )
