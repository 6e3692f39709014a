"""`train` and `cv` for an installed XGBoost: they take its objects, and return its objects."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import xgboost

from breakeven import xgboost as ours
from breakeven.compat.boosting_libraries import min_delta_of
from breakeven.explainer.dmatrix import labels_of
from breakeven.xgboost.dmatrix import BorrowedMatrix
from breakeven.xgboost.errors import refuse
from breakeven.xgboost.inputs import with_nan
from breakeven.xgboost.parameters import by_main_name

SUBMODULES = "training", "sklearn"

_FIELDS = "label", "weight", "base_margin", "label_lower_bound", "label_upper_bound"
_MIN_DENSITY = 0.25  # of a matrix that is faster to train on as a dense one
_QUANTIZED = xgboost.QuantileDMatrix
# A search trains on one matrix many times, and its values never change.
_values: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


class QuantileDMatrix(xgboost.DMatrix):
    """A plain DMatrix, since XGBoost's class of this name would not keep the values."""

    def __init__(self, *args: Any, **options: Any) -> None:
        for name in ("max_bin", "ref", "max_quantile_batches"):
            options.pop(name, None)
        super().__init__(*args, **options)


OTHER_REPLACEMENTS = {"QuantileDMatrix": QuantileDMatrix}


def train(
    params: Any, dtrain: Any, evals: Any = None, callbacks: Any = None, **options: Any
) -> xgboost.Booster:
    evals = list(evals or ())
    converted = {own: _as_our_matrix(own) for own in {dtrain, *(pair[0] for pair in evals)}}
    for name in ("obj", "custom_metric"):
        if options.get(name):
            options[name] = _on_their_matrices(options[name], converted)
    booster = ours.train(
        *(params if options.get("xgb_model") else _with_their_defaults(params), converted[dtrain]),
        evals=[(converted[matrix], name) for matrix, name in evals],
        callbacks=list(map(_as_our_callback, callbacks or ())),
        **options,
    )
    # A continued model has inherited more parameters than were given.
    kept = booster._params if options.get("xgb_model") else params
    return xgboost.Booster(kept, model_file=booster.save_raw())


def cv(params: Any, dtrain: Any, callbacks: Any = None, **options: Any) -> Any:
    callbacks = list(map(_as_our_callback, callbacks or ()))
    return ours.cv(
        _with_their_defaults(params), _as_our_matrix(dtrain), callbacks=callbacks, **options
    )


def _with_their_defaults(params: Any) -> Any:
    """Before 3.5, XGBoost sorted the categories of a column with more than a few."""
    given = by_main_name(params)
    is_older = tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 5)
    return {"max_cat_to_onehot": 4} | given if is_older else params


def _as_our_matrix(theirs: Any) -> ours.DMatrix:
    if not isinstance(theirs, xgboost.DMatrix):
        raise TypeError(f"Expected a DMatrix; got {type(theirs).__name__}.")
    if isinstance(theirs, _QUANTIZED) or type(theirs).__name__ == "ExtMemQuantileDMatrix":
        refuse("a matrix that XGBoost has already binned")
    if theirs not in _values:
        _values[theirs] = _read_values(theirs.get_data())
    fields = {name: theirs.get_float_info(name) for name in (*_FIELDS, "feature_weights")}
    fields["group"] = theirs.get_group()
    given: dict[str, Any] = {name: own for name, own in fields.items() if len(own)}
    given |= {"feature_names": theirs.feature_names, "feature_types": theirs.feature_types}
    matrix = BorrowedMatrix(_values[theirs], **given)
    matrix._columns = matrix._columns.with_labels(labels_of(theirs))
    return matrix


def _read_values(stored: Any) -> Any:
    if stored.nnz == (size := np.prod(stored.shape)):
        return stored.data.reshape(stored.shape)
    return with_nan(stored) if stored.nnz > _MIN_DENSITY * size else stored


def _on_their_matrices(function: Any, converted: dict[Any, Any]) -> Callable[[Any, Any], Any]:
    """A script may have kept more on its own matrix, for its objective or metric to read."""
    originals = {matrix: theirs for theirs, matrix in converted.items()}
    return lambda predictions, matrix: function(predictions, originals[matrix])


def _as_our_callback(callback: Any) -> Any:
    """With `save_best`, XGBoost's early stopping takes only its own Booster."""
    if type(callback) is not xgboost.callback.EarlyStopping or not callback.save_best:
        return callback
    fields = callback.rounds, callback.metric_name, callback.data, callback.maximize
    stopping = ours.callback.EarlyStopping(*fields, True, min_delta_of(callback))
    stopping.stopping_history = callback.stopping_history
    return stopping
