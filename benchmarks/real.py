"""Every estimator at its defaults beside its peer, cross-validated on real data."""

import re
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import lightgbm
import numpy as np
import scipy.sparse
from sklearn import decomposition, ensemble, svm
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.utils import _safe_indexing

import breakeven as be
import breakeven.lightgbm
from benchmarks.real_data import DATA_SETS, Examples

MAX_EXCESS, MAX_STANDARD_ERRORS = 0.03, 2
QUANTILE, MAX_SVM_ROWS, MAX_SKLEARN_CATEGORIES, N_COMPONENTS = 0.9, 3000, 255, 3
FOLDS = KFold(3, shuffle=True, random_state=0)
OBJECTIVES = {"squared_error": "regression", "absolute_error": "regression_l1"}
# scikit-learn's booster refuses these, since it cannot hold out rows of their rarest class.
TOO_RARE = "fars", "surveys"
_ORDER = "the codes keep an order that the categories have; given codes, we are level"
_SMALL_GROUPS = "LightGBM's cat_l2 and min_data_per_group, which we lack; without them, we lead"
# Where we are known to be behind: the excess that still passes, and its cause.
KNOWN_GAPS = {
    "kr-vs-k RandomForest": (0.08, _ORDER),
    "kr-vs-k ExtraTrees": (0.17, _ORDER),
    "diamonds ExtraTrees": (0.10, _ORDER),
    "flights RandomForest": (0.08, "splits on 98 categories overfit; given codes, we are level"),
    "splice LGBM": (0.23, _SMALL_GROUPS),
    "lending_club LGBM": (0.04, _SMALL_GROUPS),
}


class Pair(NamedTuple):
    """Our estimator and its peer, each with the form of the examples that it takes."""

    name: str
    ours: object
    our_examples: Examples
    peer: object
    peer_examples: Examples
    row_losses: Callable  # from a fitted model, X and y


def log_losses(model, X, y):
    """A class that the training rows lack costs every model alike."""
    own = (model.predict_proba(X) * (model.classes_ == y[:, None])).sum(axis=1)
    return -np.log(own.clip(1e-15)) * np.isin(y, model.classes_)


def brier_scores(model, X, y):
    return ((model.predict_proba(X) - (model.classes_ == y[:, None])) ** 2).sum(axis=1)


def regression_losses(loss, model, X, y):
    """For "poisson" and "gamma", half the deviance."""
    predicted = model.predict(X)
    if loss == "poisson":
        return y * np.log(np.where(y, y, 1) / predicted) - y + predicted
    if loss == "gamma":
        return np.log(predicted / y) + y / predicted - 1
    if loss == "quantile":
        return np.maximum(QUANTILE * (y - predicted), (1 - QUANTILE) * (predicted - y))
    return abs(y - predicted) ** (2 if loss == "squared_error" else 1)


def residuals(model, X, y):
    leading, centred = model.components_[:N_COMPONENTS], X - model.mean_
    return ((centred - centred @ leading.T @ leading) ** 2).sum(axis=1)


def with_codes(examples, max_categories=0):
    """Columns with more categories than that become their codes, with NaN for none."""
    if scipy.sparse.issparse(X := examples.X):
        return examples
    wide = (name for name in X.select_dtypes("category") if X[name].nunique() > max_categories)
    coded = {name: X[name].cat.codes.where(X[name].notna()) for name in wide}
    return examples._replace(X=X.assign(**coded))


def as_array(examples):
    X = with_codes(examples).X
    return examples._replace(X=X.toarray() if scipy.sparse.issparse(X) else X.to_numpy(float))


def filled(examples):
    X = as_array(examples).X
    return examples._replace(X=np.where(np.isnan(X), np.nanmean(X, axis=0), X), weights=None)


def for_svms(examples):
    X, y = (own[:MAX_SVM_ROWS] for own in filled(examples)[:2])
    X = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0), X.std(axis=0), 1)
    return Examples(X, y if y.dtype.kind == "U" else (y - y.mean()) / y.std(), None)


def boosting_pairs(data, examples):
    task = "Classifier" if data.classifies else "Regressor"
    losses = log_losses if data.classifies else partial(regression_losses, data.loss)
    native, light = {"loss": data.loss, "random_state": 0}, {"verbose": -1}
    if not data.classifies:
        light["objective"] = OBJECTIVES.get(data.loss, data.loss)
    if data.loss == "quantile":
        native["quantile"] = light["alpha"] = QUANTILE
    ours, peer = (getattr(own, f"HistGradientBoosting{task}")(**native) for own in (be, ensemble))
    narrow = as_array(examples) if data.is_sparse else with_codes(examples, MAX_SKLEARN_CATEGORIES)
    our_light, light_peer = (
        getattr(own, f"LGBM{task}")(**light) for own in (breakeven.lightgbm, lightgbm)
    )
    peer_and_examples = (light_peer, examples) if data.name in TOO_RARE else (peer, narrow)
    yield Pair("boosting", ours, examples, *peer_and_examples, losses)
    yield Pair("LGBM", our_light, examples, light_peer, examples, losses)


def pairs(data):
    examples, task = data.load(), "Classifier" if data.classifies else "Regressor"
    yield from boosting_pairs(data, examples)
    squares = partial(regression_losses, "squared_error")
    for kind in ("RandomForest", "ExtraTrees"):
        ours, peer = (
            getattr(own, kind + task)(n_jobs=-1, random_state=0) for own in (be, ensemble)
        )
        losses = brier_scores if data.classifies else squares
        yield Pair(kind, ours, examples, peer, with_codes(examples), losses)
    scaled = for_svms(examples)
    errors = (lambda model, X, y: model.predict(X) != y) if data.classifies else squares
    kinds = dict.fromkeys(("SVC", "NuSVC") if data.classifies else ("SVR", "NuSVR"), errors)
    kinds["OneClassSVM"] = lambda model, X, y: model.predict(X) < 0
    for kind, losses in kinds.items():
        yield Pair(kind, getattr(be, kind)(), scaled, getattr(svm, kind)(), scaled, losses)
    plain = filled(examples)
    yield Pair("PCA", be.PCA(), plain, decomposition.PCA(), plain, residuals)


def cross_validate(model, examples, row_losses):
    """Each row's weighted loss while it is held out, and the median seconds of a fit."""
    X, y, weights = examples
    losses, seconds = np.empty(len(y)), []
    for train, test in FOLDS.split(y):
        options = {} if weights is None else {"sample_weight": weights[train]}
        rows, started = _safe_indexing(X, train), time.perf_counter()
        fitted = clone(model).fit(rows, y[train], **options)
        seconds.append(time.perf_counter() - started)
        losses[test] = row_losses(fitted, _safe_indexing(X, test), y[test])
    return losses if weights is None else losses * weights / weights.mean(), np.median(seconds)


def compare(pair, allowed_excess):
    """None where `nu` is infeasible for the classes."""
    try:
        theirs, their_seconds = cross_validate(pair.peer, pair.peer_examples, pair.row_losses)
    except ValueError:
        if pair.name != "NuSVC":
            raise
        return None
    ours, seconds = cross_validate(pair.ours, pair.our_examples, pair.row_losses)
    gap, standard_error = np.mean(ours - theirs), np.std(ours - theirs) / np.sqrt(len(ours))
    verdicts = {
        "ok": gap <= MAX_EXCESS * theirs.mean(),
        "known": gap <= allowed_excess * theirs.mean(),
        "noise": gap <= MAX_STANDARD_ERRORS * standard_error,
        "WORSE": True,
    }
    return {
        "loss": ours.mean(),
        "peer_loss": theirs.mean(),
        "seconds": seconds,
        "peer_seconds": their_seconds,
        "verdict": next(filter(verdicts.get, verdicts)),
    }


def results(pattern):
    """Prints a line for each pair whose name matches, and returns their figures by name."""
    found = {}
    print(f"\n{'':<38}{'loss':>11}{'peer':>11}{'excess':>9}{'seconds':>9}{'peer':>8}")
    for data in DATA_SETS:
        for pair in pairs(data):
            if not re.search(pattern, name := f"{data.name} {pair.name}"):
                continue
            allowed_excess, cause = KNOWN_GAPS.get(name, (0, None))
            with warnings.catch_warnings(action="ignore"):
                if (own := compare(pair, allowed_excess)) is None:
                    continue
            found[name] = own | {"cause": cause, "traits": data.traits, "credit": data.credit}
            excess = own["loss"] / (own["peer_loss"] or np.nan) - 1
            print(
                f"{name:<38}{own['loss']:>11.4g}{own['peer_loss']:>11.4g}{excess:>+9.1%}"
                f"{own['seconds']:>9.3f}{own['peer_seconds']:>8.3f}  {own['verdict']}",
                flush=True,
            )
    return found
