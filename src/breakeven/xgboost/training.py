"""XGBoost's `train`, and the loop over rounds that it shares with `cv`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from breakeven.translation.spec import Outlook
from breakeven.utils.progress import progress
from breakeven.xgboost.booster import Booster
from breakeven.xgboost.callback import EarlyStopping, EvalsLog, EvaluationMonitor
from breakeven.xgboost.dmatrix import DMatrix


def train(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Sequence[tuple[DMatrix, str]] | None = None,
    obj: Callable[..., Any] | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: dict[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[Any] | None = None,
    custom_metric: Callable[..., Any] | None = None,
) -> Booster:
    """Train a model from XGBoost's parameters.

    Without the parameter `device`, the fit runs on the device that should finish first.

    Parameters
    ----------
    params : dict or list of pairs
        XGBoost's parameters. One that changes the model is honoured or refused by name.
    evals : list of (DMatrix, str)
        The matrices to evaluate after each round, and their names.
    obj : callable, optional
        A custom objective, as for `Booster.update`.
    maximize, early_stopping_rounds
        These make an `EarlyStopping` callback.
    evals_result : dict, optional
        This is filled with each matrix's metrics by round.
    verbose_eval : bool or int, default=True
        How often to print the metrics.
    xgb_model : Booster, path or bytes, optional
        A model to add the rounds to.
    custom_metric : callable, optional
        It takes the predictions, or with `obj` the margins, and a DMatrix. It returns
        (name, value).
    """
    evals = list(evals or ())
    matrices = list(dict.fromkeys([dtrain, *(matrix for matrix, _ in evals)]))
    if hasattr(xgb_model, "save_raw") and not isinstance(xgb_model, Booster):
        xgb_model = _as_our_booster(xgb_model)
    booster = Booster(params, matrices, xgb_model)
    script = Script(callbacks, verbose_eval, False, early_stopping_rounds, maximize)
    for matrix, name in evals:
        if matrix.num_row() and not matrix._has_labels:
            raise ValueError(f"The matrix {name!r} in evals has no labels.")
    labelled = [matrix for matrix in matrices if matrix._has_labels]
    scored = sorted({labelled.index(matrix) for matrix, _ in evals if matrix in labelled})
    booster._outlook = Outlook(num_boost_round, scored, script.patience)
    booster._started(dtrain, is_custom=obj is not None)

    def run_round(model: Booster, number: int) -> Iterable[tuple[str, str, Any]]:
        model.update(dtrain, number, obj)
        return model._evaluate(evals, custom_metric, output_margin=obj is not None)

    result = script.run(booster, num_boost_round, run_round)
    if evals_result is not None:
        evals_result.update(script.history)
    booster.reset()
    return result.reset()


def _as_our_booster(theirs: Any) -> Booster:
    """Copy XGBoost's own Booster, with the parameters that later rounds inherit."""
    booster = Booster(model_file=theirs.save_raw())
    booster.load_config(theirs.save_config())
    if booster._params["device"] == "cpu":  # That is XGBoost's default, and need not be a choice.
        del booster._params["device"]
    return booster


class Script:
    """The callbacks of `train` or `cv`, and the metrics that they have been shown."""

    def __init__(
        self,
        callbacks: Sequence[Any] | None,
        verbose_eval: bool | int | None,
        show_stdv: bool,
        patience: int | None,
        maximize: bool | None,
    ) -> None:
        self._callbacks = list(dict.fromkeys(callbacks or ()))
        if not all(hasattr(callback, "after_iteration") for callback in self._callbacks):
            raise TypeError("callback must be an instance of `TrainingCallback`.")
        if verbose_eval:
            self._callbacks.append(EvaluationMonitor(period=int(verbose_eval), show_stdv=show_stdv))
        if patience:
            self._callbacks.append(EarlyStopping(patience, maximize=maximize))
        self.patience = max([0, *(getattr(item, "rounds", 0) for item in self._callbacks)])
        self.history: EvalsLog = {}
        self.was_stopped = False

    def run(self, model: Any, n_rounds: int, run_round: Callable[[Any, int], Iterable[Any]]) -> Any:
        """Run the rounds between their callbacks, and return the model that those leave."""
        callbacks, history = self._callbacks, self.history
        for callback in callbacks:
            model = callback.before_training(model)
        with progress("Boosting", n_rounds) as advance:
            for number in range(n_rounds):
                if any(callback.before_iteration(model, number, history) for callback in callbacks):
                    break
                for dataset, metric, value in run_round(model, number):
                    history.setdefault(dataset, {}).setdefault(metric, []).append(value)
                if any(callback.after_iteration(model, number, history) for callback in callbacks):
                    self.was_stopped = True
                    break
                advance(1)
        for callback in callbacks:
            model = callback.after_training(model)
        return model
