"""The losses and options of boosting as data: each with its targets, and its peers' parameters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import expit, log_ndtr
from sklearn import metrics

import breakeven as be
from benchmarks import workloads

N_COLUMNS, N_OUTPUTS, QUANTILES = 28, 5, [0.1, 0.5, 0.9]


@dataclass(frozen=True)
class Task:
    """What to fit, in the words of each library that can.

    Attributes
    ----------
    make_y
        It takes the scores of `workloads.scores` and a generator, and returns the targets.
    loss
        It takes those targets and the predictions, which for classes are probabilities.
    ours, lightgbm, xgboost
        Each library's parameters, or None if it lacks the feature.
    """

    name: str
    make_y: Callable
    loss: Callable
    ours: dict
    lightgbm: dict | None = None
    xgboost: dict | None = None
    estimator: type = field(default=be.HistGradientBoostingRegressor, kw_only=True)
    has_offset: bool = field(default=False, kw_only=True)

    def make_data(self, n_rows, seed):
        """Return X, y, and the further arguments of our `fit`."""
        if self.estimator is be.HistGradientBoostingRanker:
            X, grades, groups = workloads.queries(n_rows, N_COLUMNS, seed)
            return X, self.make_y(grades), {"groups": groups}
        X, scores = workloads.scores(n_rows, N_COLUMNS, N_OUTPUTS, seed)
        rng = np.random.default_rng([seed, 9])
        offset = np.log(rng.uniform(0.1, 1, n_rows)) if self.has_offset else np.zeros(1)
        y = self.make_y(scores + offset[:, None], rng)
        return X, y, {"offset": offset} if self.has_offset else {}


def targets(scores, rng):
    return scores + 0.5 * rng.normal(size=scores.shape)


def target(scores, rng):
    return targets(scores, rng)[:, 0]


def heavy_tailed(scores, rng):
    return scores[:, 0] + 0.5 * rng.standard_t(3, len(scores))


def prices(scores, rng):
    return np.exp(1 + target(scores, rng) / 2)


def counts(scores, rng):
    return rng.poisson(np.exp(scores[:, 0]))


def claims(scores, rng):
    return rng.gamma(2.0 * counts(scores - 1, rng), 0.5)


def fractions(scores, rng):
    return rng.binomial(10, expit(scores[:, 0])) / 10


def labels(scores, rng):
    return (2 * scores + rng.logistic(size=scores.shape) > 0).astype(int)


def label(scores, rng):
    return labels(scores, rng)[:, 0]


def classes(scores, rng):
    return (2 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def censored_times(scores, rng):
    """Make times, which are negative where censored."""
    times, ends = (
        np.exp(scores[:, 0] + rng.normal(size=len(scores))),
        rng.exponential(4, len(scores)),
    )
    return np.where(times < ends, times, -ends)


def huber_loss(y, predicted):
    errors = abs(y - predicted)
    return np.where(errors < 1, errors**2 / 2, errors - 0.5).mean()


def pseudo_huber_loss(y, predicted):
    return (np.hypot(1, y - predicted) - 1).mean()


def cross_entropy(y, predicted):
    return -(y * np.log(predicted) + (1 - y) * np.log1p(-predicted)).mean()


def class_log_loss(y, predicted):
    return -np.log(predicted[np.arange(len(y)), y] / predicted.sum(axis=1)).mean()


def pinball_loss(y, predicted):
    errors = y[:, None] - predicted
    return np.maximum(errors * QUANTILES, errors * np.subtract(QUANTILES, 1)).mean()


def cox_loss(y, hazards):
    """The negative partial log-likelihood, with each risk set's mean hazard in place of its sum."""
    order = np.argsort(-abs(y))
    at_risk = np.cumsum(hazards[order]) / np.arange(1, len(y) + 1)
    return 1 + np.log(at_risk / hazards[order])[y[order] > 0].mean()


def aft_loss(y, times):
    z = np.log(abs(y) / times)
    return np.where(y > 0, (z**2 + np.log(2 * np.pi)) / 2, -log_ndtr(-z)).mean()


def mean_ndcg(grades, scores, groups):
    queries = np.split(np.c_[2.0**grades - 1, scores], np.flatnonzero(np.diff(groups)) + 1)
    usable = (query.T[:, None] for query in queries if len(query) > 1 and query[:, 0].any())
    return np.mean([metrics.ndcg_score(*query, k=10) for query in usable])


def mean_average_precision(grades, scores, groups):
    queries = np.split(np.c_[grades, scores], np.flatnonzero(np.diff(groups)) + 1)
    return np.mean([metrics.average_precision_score(*q.T) for q in queries if q[:, 0].any()])


def logistic_objective(y, raw):
    """The gradient and hessian of the log loss, in NumPy or CuPy."""
    probability = 1 / (1 + np.exp(-raw))
    return probability - y, probability * (1 - probability)


def _with_dataset(raw, rows):
    return logistic_objective(rows.get_label(), raw)


def _binary(name, ours, lightgbm=None, xgboost=None):
    lightgbm = None if lightgbm is None else {"objective": "binary"} | lightgbm
    xgboost = None if xgboost is None else {"objective": "binary:logistic"} | xgboost
    return _classifier(name, label, cross_entropy, ours, lightgbm, xgboost)


def _ranker(loss, make_y, score, lightgbm):
    """The error is the fraction by which the score falls short, so the loss is its inverse."""
    xgboost = {"objective": f"rank:{loss}", "lambdarank_num_pair_per_sample": 30}
    return Task(
        *(f"ranking by {loss}", make_y, lambda *arguments: 1 / score(*arguments)),
        *({"loss": loss}, lightgbm, xgboost),
        estimator=be.HistGradientBoostingRanker,
    )


def _objectives(lightgbm, xgboost):
    return [name and {"objective": name} for name in (lightgbm, xgboost)]


_classifier = partial(Task, estimator=be.HistGradientBoostingClassifier)
_VECTORS = {"multi_strategy": "multi_output_tree"}
_DART = {"drop_rate": 0.1, "skip_drop": 0.5}
_GOSS = {"data_sample_strategy": "goss"}
_RATES = {"learning_rate": np.linspace(0.2, 0.05, 100).tolist()}
_MSE = metrics.mean_squared_error

TASKS = [
    Task(
        *("Tweedie", claims, partial(metrics.mean_tweedie_deviance, power=1.5)),
        *({"loss": "tweedie"}, *_objectives("tweedie", "reg:tweedie")),
    ),
    Task("Huber", heavy_tailed, huber_loss, {"loss": "huber"}, {"objective": "huber", "alpha": 1}),
    Task(
        *("pseudo-Huber", heavy_tailed, pseudo_huber_loss, {"loss": "pseudo_huber"}),
        *_objectives(None, "reg:pseudohubererror"),
    ),
    Task(
        *("absolute percentage error", prices, metrics.mean_absolute_percentage_error),
        *({"loss": "absolute_percentage_error"}, {"objective": "mape"}),
    ),
    Task(
        *("squared log error", prices, metrics.mean_squared_log_error),
        *({"loss": "squared_log_error"}, *_objectives(None, "reg:squaredlogerror")),
    ),
    Task(
        *("cross-entropy", fractions, cross_entropy, {"loss": "cross_entropy"}),
        *_objectives("cross_entropy", "reg:logistic"),
    ),
    _classifier(
        *("one versus rest", classes, class_log_loss, {"loss": "one_vs_rest"}),
        {"objective": "multiclassova", "num_class": N_OUTPUTS},
    ),
    Task("Cox", censored_times, cox_loss, {"loss": "cox"}, *_objectives(None, "survival:cox")),
    Task("AFT", censored_times, aft_loss, {"loss": "aft"}, *_objectives(None, "survival:aft")),
    Task(
        *("three quantiles", target, pinball_loss, {"loss": "quantile", "quantile": QUANTILES}),
        xgboost={"objective": "reg:quantileerror", "quantile_alpha": QUANTILES},
    ),
    Task(
        *("Poisson with an offset", counts, metrics.mean_poisson_deviance, {"loss": "poisson"}),
        *_objectives("poisson", "count:poisson"),
        has_offset=True,
    ),
    _binary(
        *("a custom loss", {"loss": logistic_objective}),
        *({"objective": _with_dataset}, {"obj": _with_dataset}),
    ),
    _ranker("ndcg", np.asarray, mean_ndcg, {"objective": "lambdarank"}),
    _ranker("map", lambda grades: (grades > 1).astype(int), mean_average_precision, None),
    _ranker("pairwise", np.asarray, mean_ndcg, None),
    Task("five targets", targets, _MSE, {}, xgboost={}),
    Task("five targets, vector leaves", targets, _MSE, _VECTORS, xgboost=_VECTORS),
    _classifier("five labels", labels, cross_entropy, {}, *_objectives(None, "binary:logistic")),
    _classifier(
        *("five classes, vector leaves", classes, class_log_loss, _VECTORS),
        xgboost={"objective": "multi:softprob", "num_class": N_OUTPUTS, **_VECTORS},
    ),
    _binary("1,023 bins", {"max_bins": 1023}, {"max_bin": 1023}, {"max_bin": 1023}),
    _binary("DART", {"boosting_type": "dart", **_DART}, {"boosting": "dart", **_DART}),
    _binary("GOSS", _GOSS, _GOSS),
    _binary(
        *("forest mode", {"boosting_type": "rf", "subsample": 0.63}),
        {"boosting": "rf", "bagging_fraction": 0.63, "bagging_freq": 1},
    ),
    _binary(
        *("four parallel trees", {"num_parallel_tree": 4, "subsample": 0.63}),
        xgboost={"num_parallel_tree": 4, "subsample": 0.63},
    ),
    _binary("random thresholds", {"extra_trees": True}, {"extra_trees": True}),
    _binary("path smoothing", {"path_smooth": 100}, {"path_smooth": 100}),
    _binary("depth-wise", {"grow_policy": "depthwise"}, xgboost={"grow_policy": "depthwise"}),
    _binary("columns by level", {"colsample_bylevel": 0.5}, xgboost={"colsample_bylevel": 0.5}),
    _binary(
        *("bagging by class", {"class_subsample": {0: 0.5, 1: 0.6}}),
        {"neg_bagging_fraction": 0.5, "pos_bagging_fraction": 0.6, "bagging_freq": 1},
    ),
    _binary("a falling learning rate", _RATES, _RATES, _RATES),
]
