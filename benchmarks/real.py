"""Every estimator at its defaults beside its peer, cross-validated on real data.

A pair's status is "ok" if our loss is at most 3% above the peer's, "known" if it is within a listed
allowance, "noise" if it is within two standard errors, and otherwise "WORSE".
"""

import re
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

import breakeven as be
import breakeven.lightgbm
from benchmarks.harness import timed
from benchmarks.real_data import DATA_SETS, Examples

MAX_EXCESS, MAX_STANDARD_ERRORS = 0.03, 2
QUANTILE, MAX_SVM_ROWS, MAX_SKLEARN_CATEGORIES, N_COMPONENTS = 0.9, 3000, 255, 3
FOLDS = KFold(3, shuffle=True, random_state=0)
LIGHTGBM_OBJECTIVES = {"squared_error": "regression", "absolute_error": "regression_l1"}
# scikit-learn's booster refuses these, since it cannot hold out rows of their rarest class.
WITH_TINY_CLASSES = "fars", "surveys"
_ORDER = "the codes keep an order that the categories have; given codes, we are level"
# We are known to be behind on these. Each has the excess loss that still passes, and its cause.
KNOWN_DEFICITS = {
    "kr-vs-k RandomForest": (0.08, _ORDER),
    "kr-vs-k ExtraTrees": (0.17, _ORDER),
    "diamonds ExtraTrees": (0.10, _ORDER),
    "flights RandomForest": (0.08, "splits on 98 categories overfit; given codes, we are level"),
}


class Pair(NamedTuple):
    """Our estimator and its peer, each with the form of the examples that it takes."""

    name: str
    ours: object
    our_examples: Examples
    peer: object
    peer_examples: Examples
    row_losses: Callable  # It takes a fitted model, X and y, and gives each row's loss.


def log_losses(model, X, y):
    """Give each row's log loss, or 0 if its class was absent from the training rows."""
    probability = (model.predict_proba(X) * (model.classes_ == y[:, None])).sum(axis=1)
    return -np.log(probability.clip(1e-15)) * np.isin(y, model.classes_)


def brier_scores(model, X, y):
    return ((model.predict_proba(X) - (model.classes_ == y[:, None])) ** 2).sum(axis=1)


def regression_losses(loss, model, X, y):
    """Give each row's loss. For "poisson" and "gamma", that is half the deviance."""
    predicted = model.predict(X)
    if loss == "poisson":
        return y * np.log(np.where(y, y, 1) / predicted) - y + predicted
    if loss == "gamma":
        return np.log(predicted / y) + y / predicted - 1
    if loss == "quantile":
        return np.maximum(QUANTILE * (y - predicted), (1 - QUANTILE) * (predicted - y))
    return abs(y - predicted) ** (2 if loss == "squared_error" else 1)


def reconstruction_errors(model, X, y):
    leading, centred = model.components_[:N_COMPONENTS], X - model.mean_
    return ((centred - centred @ leading.T @ leading) ** 2).sum(axis=1)


def with_codes(examples, max_categories=0):
    """Replace columns of over `max_categories` categories by codes, with NaN for missing ones."""
    if scipy.sparse.issparse(X := examples.X):
        return examples
    wide = (name for name in X.select_dtypes("category") if X[name].nunique() > max_categories)
    coded = {name: X[name].cat.codes.where(X[name].notna()) for name in wide}
    return examples._replace(X=X.assign(**coded))


def as_array(examples):
    X = with_codes(examples).X
    return examples._replace(X=X.toarray() if scipy.sparse.issparse(X) else X.to_numpy(float))


def imputed(examples):
    """Make a dense array in which each missing value is its column's mean."""
    X = as_array(examples).X
    return examples._replace(X=np.where(np.isnan(X), np.nanmean(X, axis=0), X), weights=None)


def for_svms(examples):
    """Keep the first rows, and standardise the columns and a numeric target."""
    X, y = (array[:MAX_SVM_ROWS] for array in imputed(examples)[:2])
    X = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0), X.std(axis=0), 1)
    return Examples(X, y if y.dtype.kind == "U" else (y - y.mean()) / y.std(), None)


def boosting_pairs(data, examples):
    task = "Classifier" if data.is_classification else "Regressor"
    losses = log_losses if data.is_classification else partial(regression_losses, data.loss)
    params, lgbm_params = {"loss": data.loss, "random_state": 0}, {"verbose": -1}
    if not data.is_classification:
        lgbm_params["objective"] = LIGHTGBM_OBJECTIVES.get(data.loss, data.loss)
    if data.loss == "quantile":
        params["quantile"] = lgbm_params["alpha"] = QUANTILE
    ours, peer = (getattr(lib, f"HistGradientBoosting{task}")(**params) for lib in (be, ensemble))
    coded = as_array(examples) if data.is_sparse else with_codes(examples, MAX_SKLEARN_CATEGORIES)
    our_lgbm, lgbm_peer = (
        getattr(lib, f"LGBM{task}")(**lgbm_params) for lib in (breakeven.lightgbm, lightgbm)
    )
    peer_and_examples = (lgbm_peer, examples) if data.name in WITH_TINY_CLASSES else (peer, coded)
    yield Pair("boosting", ours, examples, *peer_and_examples, losses)
    yield Pair("LGBM", our_lgbm, examples, lgbm_peer, examples, losses)


def pairs(data):
    examples, task = data.load(), "Classifier" if data.is_classification else "Regressor"
    yield from boosting_pairs(data, examples)
    squares = partial(regression_losses, "squared_error")
    for name in ("RandomForest", "ExtraTrees"):
        ours, peer = (
            getattr(lib, name + task)(n_jobs=-1, random_state=0) for lib in (be, ensemble)
        )
        losses = brier_scores if data.is_classification else squares
        yield Pair(name, ours, examples, peer, with_codes(examples), losses)
    scaled = for_svms(examples)
    errors = (lambda model, X, y: model.predict(X) != y) if data.is_classification else squares
    svms = dict.fromkeys(("SVC", "NuSVC") if data.is_classification else ("SVR", "NuSVR"), errors)
    svms["OneClassSVM"] = lambda model, X, y: model.predict(X) < 0
    for name, losses in svms.items():
        yield Pair(name, getattr(be, name)(), scaled, getattr(svm, name)(), scaled, losses)
    plain = imputed(examples)
    yield Pair("PCA", be.PCA(), plain, decomposition.PCA(), plain, reconstruction_errors)


def cross_validate(model, examples, row_losses):
    """Return each row's weighted loss while it is held out, and the median seconds of a fit."""
    X, y, weights = examples
    losses, seconds, by_row = np.empty(len(y)), [], getattr(X, "iloc", X)
    for train, test in FOLDS.split(y):
        options = {} if weights is None else {"sample_weight": weights[train]}
        fitted, fit_seconds = timed(clone(model).fit, by_row[train], y[train], **options)
        seconds.append(fit_seconds)
        losses[test] = row_losses(fitted, by_row[test], y[test])
    return losses if weights is None else losses * weights / weights.mean(), np.median(seconds)


def compare(pair, allowed_excess):
    """Cross-validate both estimators. Returns None if `nu` is infeasible for the classes."""
    try:
        theirs, their_seconds = cross_validate(pair.peer, pair.peer_examples, pair.row_losses)
    except ValueError:
        if pair.name != "NuSVC":
            raise
        return None
    ours, seconds = cross_validate(pair.ours, pair.our_examples, pair.row_losses)
    deficit, standard_error = np.mean(ours - theirs), np.std(ours - theirs) / np.sqrt(len(ours))
    statuses = {
        "ok": deficit <= MAX_EXCESS * theirs.mean(),
        "known": deficit <= allowed_excess * theirs.mean(),
        "noise": deficit <= MAX_STANDARD_ERRORS * standard_error,
        "WORSE": True,
    }
    return {
        "loss": ours.mean(),
        "peer_loss": theirs.mean(),
        "seconds": seconds,
        "peer_seconds": their_seconds,
        "status": next(filter(statuses.get, statuses)),
    }


def run(pattern):
    """Print and yield the name and result of each pair whose name matches the pattern."""
    print(f"\n{'':<38}{'loss':>11}{'peer':>11}{'excess':>9}{'seconds':>9}{'peer':>8}")
    for data in DATA_SETS:
        for pair in pairs(data):
            if not re.search(pattern, name := f"{data.name} {pair.name}"):
                continue
            allowed_excess, cause = KNOWN_DEFICITS.get(name, (0, None))
            with warnings.catch_warnings(action="ignore"):
                result = compare(pair, allowed_excess)
            if result:
                print_result(name, **result)
                yield name, result | {"cause": cause, "traits": data.traits, "credit": data.credit}


def print_result(name, loss, peer_loss, seconds, peer_seconds, status):
    losses = f"{loss:>11.4g}{peer_loss:>11.4g}{loss / (peer_loss or np.nan) - 1:>+9.1%}"
    print(f"{name:<38}{losses}{seconds:>9.3f}{peer_seconds:>8.3f}  {status}", flush=True)
