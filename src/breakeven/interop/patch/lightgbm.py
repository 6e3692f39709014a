"""`train` and `cv` for an installed LightGBM: they take its objects, and return its objects."""

from collections.abc import Callable
from functools import cache
from typing import Any

import lightgbm
import numpy as np

from breakeven import lightgbm as ours
from breakeven.compat.boosting_libraries import is_constructed, record_feature_names
from breakeven.lightgbm.errors import refuse
from breakeven.translation.parameters import as_list

SUBMODULES = "engine", "sklearn"
OTHER_REPLACEMENTS: dict[str, Any] = {}

_FIELDS = "label", "weight", "group", "init_score", "position"
_STOPPING_FIELDS = "stopping_rounds", "first_metric_only", "verbose", "min_delta"


def train(
    train_set: Any,
    valid_sets: Any = None,
    callbacks: Any = None,
    keep_training_booster: bool = False,
    **options: Any,
) -> lightgbm.Booster:
    if keep_training_booster:
        refuse("keep_training_booster under the patch")
    convert = cache(_as_our_dataset)  # A set that is given twice must stay one set.
    booster = ours.train(
        train_set=convert(train_set),
        valid_sets=list(map(convert, as_list(valid_sets))),
        callbacks=list(map(_as_our_callback, callbacks or ())),
        **options,
    )
    record_feature_names(train_set, hasattr(booster._trees, "feature_names_in_"))
    return _as_their_booster(booster)


def cv(train_set: Any, callbacks: Any = None, **options: Any) -> dict[str, Any]:
    callbacks = list(map(_as_our_callback, callbacks or ()))
    results = ours.cv(train_set=_as_our_dataset(train_set), callbacks=callbacks, **options)
    if folds := results.get("cvbooster"):
        results["cvbooster"] = theirs = lightgbm.CVBooster()
        theirs.boosters = list(map(_as_their_booster, folds.boosters))
        theirs.best_iteration = folds.best_iteration
    return results


def _as_our_dataset(dataset: Any) -> ours.Dataset:
    if type(dataset) is not lightgbm.Dataset:
        refuse(f"a {type(dataset).__name__} as a Dataset under the patch")
    if dataset.data is None:
        refuse("a Dataset that is a subset, or has freed its data, under the patch")
    names = (*_FIELDS, "feature_name", "categorical_feature", "params")
    fields = {name: getattr(dataset, name) for name in names}
    if is_constructed(dataset):  # `set_field` changes only the constructed copy.
        fields |= {name: dataset.get_field(name) for name in _FIELDS}
        fields["group"] = None if fields["group"] is None else np.diff(fields["group"])
    converted = ours.Dataset(dataset.data, **fields)
    # A script may have kept more on its Dataset, for its objective or metric to read.
    added = vars(dataset).keys() - vars(lightgbm.Dataset(None)).keys()
    vars(converted).update({name: getattr(dataset, name) for name in added})
    return converted


def _as_our_callback(callback: Any) -> Callable[[Any], object]:
    # These two of LightGBM's callbacks test for its own Booster.
    if type(callback) is type(lightgbm.reset_parameter()):
        return ours.reset_parameter(**vars(callback)["kwargs"])
    if type(callback) is type(lightgbm.early_stopping(1)):
        return ours.early_stopping(*(getattr(callback, name) for name in _STOPPING_FIELDS))

    def call(env: Any) -> None:
        try:
            callback(env)
        except lightgbm.callback.EarlyStopException as stop:
            raise ours.EarlyStopException(stop.best_iteration, stop.best_score) from None

    names = (name for name in ("order", "before_iteration") if hasattr(callback, name))
    vars(call).update({name: getattr(callback, name) for name in names})
    return call


def _as_their_booster(booster: ours.Booster) -> lightgbm.Booster:
    theirs = lightgbm.Booster(model_str=booster.model_to_string(num_iteration=-1))
    theirs.params, theirs.best_iteration = booster.params, booster.best_iteration
    theirs.best_score = booster.best_score
    return theirs
