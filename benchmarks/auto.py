"""The automatic models beside CatBoost, tuned LightGBM and FLAML, on real data.

The recipes were chosen on the first, third, fifth and so on of `DATA_SETS`. This suite reports the
others, and `FURTHER_SETS`. Each is fitted on two thirds of its rows, and scored on the rest by log
loss or RMSE. A few rows can decide an RMSE or a small set's loss, so regression sets and further
ones are scored on each third in turn.
"""

import warnings
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import breakeven as be
from benchmarks import auto_peers, harness, real, workloads
from benchmarks.harness import DEVICE_NAMES, SlowPeer, timed
from benchmarks.planner import figure, print_figures
from benchmarks.real_data import DATA_SETS, FURTHER_SETS, Examples

REPORTED_SETS = DATA_SETS[1::2]
MAX_ROWS_TIMES_CLASSES = 60_000  # CatBoost needs minutes for each set even so.
# Optuna's 500 fits take hours with more classes, and are made on one split with more rows.
MAX_OPTUNA_CLASSES, MAX_REPEATED_OPTUNA_ROWS = 7, 5000
FLAML_SECONDS, N_GPU_TRIALS, TRIALS_PER_BATCH = 60, 200, 8
# The peers need many minutes on a GPU, so they run on evenly spaced sets and trials.
GPU_SET_STEP, XGBOOST_TRIAL_STEP = 4, 10


def comparisons():
    """Return the functions that give the suite's results, by name."""
    found = {
        f'{DEVICE_NAMES[device]}, "fast" against CatBoost': partial(against_catboost, device)
        for device in harness.available_devices()
    }
    found['CPU, "fast" against CatBoost, further sets'] = partial(against_catboost, "cpu", True)
    found['CPU, "best" against FLAML'] = against_flaml
    found['CPU, "best" against LightGBM with Optuna'] = against_optuna
    found["shuffled targets"] = shuffled_targets
    return found | ({"GPU, table(100_000, 28)": on_the_gpu} if harness.has_gpu() else {})


def against_catboost(device, is_further=False):
    peer, name = partial(auto_peers.CatBoost, device=device), f"CatBoost, {DEVICE_NAMES[device]}"
    splits = _splits(REPORTED_SETS[:: 1 if device == "cpu" else GPU_SET_STEP])
    if is_further:
        splits = _splits(FURTHER_SETS, n_classification_splits=real.FOLDS.n_splits)
    sets = _compare(splits, {"device": device}, name, peer)
    losses, seconds = _ratios(sets)
    count = f"{len(sets)} further sets" if is_further else f"{len(sets)} sets"
    figures = [
        figure(f'"fast" over {name}: loss, mean of {count}', _geometric_mean(losses), 1),
        figure("the share of the sets on which ours is higher", np.mean(losses >= 1), 0.333),
        figure("loss, worst set", losses.max(), 1.05),
        figure("time", _geometric_mean(seconds), 0.5 if device == "cpu" else 0.1),
    ]
    return _result(figures, sets=sets)


def against_flaml():
    parameters = {"effort": "best", "time_limit": FLAML_SECONDS, "device": "cpu"}
    peer = partial(auto_peers.flaml_automl, seconds=FLAML_SECONDS)
    sets = _compare(_splits(n_regression_splits=1), parameters, "FLAML", peer)
    name = f'"best" over FLAML, at {FLAML_SECONDS} s each: loss, mean of {len(sets)} sets'
    longest = max(own["seconds"] for own in sets.values()) / FLAML_SECONDS
    figures = [figure(name, _geometric_mean(_ratios(sets)[0]), 1)]
    return _result([*figures, figure("our longest time, over the limit", longest, 1.1)], sets=sets)


def against_optuna():
    def has_few_classes(examples):
        return not auto_peers.has_classes(examples.y) or len(set(examples.y)) <= MAX_OPTUNA_CLASSES

    splits = (
        (name, own if len(own[0][0].y) <= MAX_REPEATED_OPTUNA_ROWS else own[:1])
        for name, own in _splits()
        if has_few_classes(own[0][0])
    )
    sets = _compare(
        splits, {"effort": "best", "device": "cpu"}, "Optuna", auto_peers.tuned_lightgbm
    )
    losses, seconds = map(_geometric_mean, _ratios(sets))
    name = f'"best" over LightGBM with Optuna: loss, mean of {len(sets)} sets'
    return _result([figure(name, losses, 1), figure("time", seconds, 0.1)], sets=sets)


def shuffled_targets():
    """Chance is an AUC of 0.5. The bound is three standard errors above it."""
    rng, n_rows = np.random.default_rng(0), 50_000
    codes = {name: rng.integers(n, size=2 * n_rows) for name, n in (("a", 10_000), ("b", 30))}
    X = pd.DataFrame(codes).astype("category").assign(c=rng.normal(size=2 * n_rows))
    y = rng.permutation(2 * n_rows) % 2
    model, bound = be.AutoClassifier("best").fit(X[:n_rows], y[:n_rows]), 0.5 + (3 / n_rows) ** 0.5
    new = roc_auc_score(y[n_rows:], model.predict_proba(X[n_rows:])[:, 1])
    name = "shuffled targets, 10,000 categories: AUC out of fold"
    bound = round(bound, 3)
    return _result([figure(name, model.scores_["AUC"], bound), figure("on new rows", new, bound)])


def on_the_gpu():
    X, y = workloads.table(100_000, 28)
    be.AutoClassifier("best", device="cuda").fit(X[:6000], y[:6000])  # This loads the kernels.
    best = timed(be.AutoClassifier("best", device="cuda").fit, X, y)[1]
    booster = be.HistGradientBoostingClassifier(
        max_leaf_nodes=None, early_stopping=False, device="cuda"
    )

    def ours():
        with be.CrossValidator(booster, X, y, cv=5, scoring="neg_log_loss") as folds:
            return auto_peers.tune_depth_wise(folds.evaluate, N_GPU_TRIALS, TRIALS_PER_BATCH)

    trials, seconds = timed(ours)
    sample = trials[XGBOOST_TRIAL_STEP // 2 :: XGBOOST_TRIAL_STEP]
    evaluate, candidates = auto_peers.xgboost_folds(X, y), [trial.params for trial in sample]
    runs = partial(evaluate, candidates), lambda scores: -max(scores), lambda: evaluate([{}])
    peer = SlowPeer("auto XGBoost loop", *runs).outcome
    name = f"{N_GPU_TRIALS} Optuna trials, over XGBoost in a loop: time"
    loss = min(trial.value for trial in sample) / peer["summary"]
    figures = [
        figure('"best" on 100,000 x 28: seconds', best, 15),
        figure(name, seconds / (XGBOOST_TRIAL_STEP * peer["seconds"]), 0.1),
        figure("best loss", loss, 1.01),
    ]
    return _result(figures, seconds=seconds)


def _splits(
    data_sets=REPORTED_SETS, n_classification_splits=1, n_regression_splits=real.FOLDS.n_splits
):
    """Yield each set's name, and its pairs of training and test examples."""
    for data in data_sets:
        X, y, weights = data.load()
        n_rows = MAX_ROWS_TIMES_CLASSES // len(set(y)) if data.is_classification else None
        by_row = getattr(X, "iloc", X)
        n_splits = n_classification_splits if data.is_classification else n_regression_splits
        splits = [
            [
                Examples(by_row[rows], y[rows], None if weights is None else weights[rows])
                for rows in split
            ]
            for split in islice(real.FOLDS.split(y[:n_rows]), n_splits)
        ]
        yield data.name, splits


def _compare(splits_by_set, parameters, peer_name, fit_peer):
    sets = {}
    for name, splits in splits_by_set:
        cls = be.AutoClassifier if auto_peers.has_classes(splits[0][0].y) else be.AutoRegressor
        ours, peers = [], []
        with warnings.catch_warnings(action="ignore"):
            if not sets:
                cls(**parameters).fit(*splits[0][0])  # The first call loads kernels.
            for number, (training, test) in enumerate(splits):
                key = f"auto {peer_name} {name}" + (f", split {number}" if number else "")
                peer = SlowPeer(key, partial(fit_peer, training), partial(_loss, test))
                model, seconds = timed(cls(**parameters).fit, *training)
                ours.append((_loss(test, model), seconds))
                peers.append((peer.summary(), peer.outcome["seconds"]))
        ours, peers = (_pooled(own, cls is be.AutoRegressor) for own in (ours, peers))
        sets[name] = ours | {f"peer_{key}": own for key, own in peers.items()}
        real.print_result(name, **sets[name], status="")
    return sets


def _pooled(outcomes, is_rmse):
    """Reduce the splits' losses and seconds."""
    losses, seconds = np.transpose(outcomes)
    loss = np.sqrt(np.mean(losses**2)) if is_rmse else losses.mean()
    return {"loss": loss, "seconds": seconds.mean()}


def _loss(examples, model):
    X, y, weights = examples
    if auto_peers.has_classes(y):
        return float(np.average(real.log_losses(model, X, y), weights=weights))
    return float(np.average((y - model.predict(X)) ** 2, weights=weights) ** 0.5)


def _ratios(sets):
    """Return our losses over the peer's, and our seconds over the peer's."""
    return [
        np.array([own[key] / own[f"peer_{key}"] for own in sets.values()])
        for key in ("loss", "seconds")
    ]


def _geometric_mean(values):
    return np.exp(np.log(values).mean())


def _result(figures, **details):
    print_figures(figures)
    return {"figures": figures, **details}
