"""The data and the comparisons of models that the boosting tests share."""

import numpy as np

import breakeven as be

Classifier, Regressor = be.HistGradientBoostingClassifier, be.HistGradientBoostingRegressor
Ranker = be.HistGradientBoostingRanker
REGRESSION_LOSSES = ["squared_error", "absolute_error", "quantile", "poisson", "gamma"]


def signal(X):
    """A nonlinear function of the first three columns, with an interaction."""
    filled = np.nan_to_num(X[:, :3], nan=1.0)
    first, second, third = np.tile(filled, 3).T[:3]
    return np.sin(2 * first) + second * (third > 0)


def regression_data(n_rows=600, n_columns=5, seed=0):
    """Make X and y. With under 255 distinct values per column, all libraries find the same bins."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-64, 64, (n_rows, n_columns)) / 32
    return X, signal(X) + 0.3 * rng.normal(size=n_rows)


def classes_of(y, n_classes):
    """Cut y into classes of equal size."""
    return np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)


def raw_predictions(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


def assert_same_model(model, other):
    trees, other_trees = model._ensemble.state(), other._ensemble.state()
    np.testing.assert_equal(trees, other_trees)
    np.testing.assert_array_equal(model.train_score_, other.train_score_)
    np.testing.assert_array_equal(model.validation_score_, other.validation_score_)


def query_data(n_queries=40, n_columns=5, seed=0):
    """Make X, grades from 0 to 3, and query ids. Queries have from 1 to 79 rows."""
    groups = np.arange(n_queries).repeat(np.random.default_rng(seed).integers(1, 80, n_queries))
    X, y = regression_data(len(groups), n_columns, seed)
    return X, np.digitize(y, [0.3, 1, 1.8]), groups


def censored_data(n_rows=600, seed=0):
    """Make X, times with ties, and whether each is an event."""
    X, y = regression_data(n_rows, seed=seed)
    times, ends = np.ceil(10 * np.exp([y, np.random.default_rng(seed).normal(1, 1, n_rows)]))
    return X, np.minimum(times, ends), times <= ends


def with_categories(n_categories, n_rows, effect=1.0, is_zipf=False, seed=0):
    """Make X and y, in which each category of the last column has an effect of its own."""
    rng = np.random.default_rng(seed)
    chances = 1 / np.arange(1, n_categories + 1) ** is_zipf
    codes = rng.choice(n_categories, n_rows, p=chances / chances.sum())
    X, y = regression_data(n_rows, 3, seed)
    return np.c_[X, codes], y + effect * rng.normal(size=n_categories)[codes]


def squared_error(y, raw):
    """A custom loss, for NumPy or CuPy."""
    return raw - y, raw * 0 + 1, (raw - y) * (raw - y) / 2


TASKS = (
    *("squared_error", "huber", "pseudo_huber", "absolute_percentage_error", "squared_log_error"),
    *("tweedie", "cross_entropy", "cox", "aft", "quantiles", "targets", "vectors", "custom"),
    *("binary", "classes", "one_vs_rest", "labels", "class vectors", "ndcg", "map", "pairwise"),
)


def random_task(seed):
    """Draw a model with one of the TASKS and random options, and the arguments of its `fit`."""
    rng, task = np.random.default_rng(seed), TASKS[seed % len(TASKS)]

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_rows, n_columns = pick(300, 1500), pick(3, 11)
    X = rng.normal(size=(n_rows, n_columns))
    X[:, -1] = rng.integers(pick(3, 30, 400), size=n_rows)
    X[rng.random(X.shape) < pick(0, 0.1)] = np.nan
    y = signal(X) + np.cos(np.nan_to_num(X[:, -1])) + 0.3 * rng.normal(size=n_rows)
    options = {"max_iter": 3, "max_leaf_nodes": 7, "min_samples_leaf": 5, "random_state": seed}
    options |= {
        "learning_rate": pick(0.6, [0.6, 0.3, 0.3]),
        "categorical_features": pick(None, [n_columns - 1], [n_columns - 1]),
        "grow_policy": pick("lossguide", "depthwise"),
        "colsample_bylevel": pick(1, 0.6),
        "early_stopping": pick(False, True),
    }
    options |= pick({}, {"max_cat_to_onehot": 4, "cat_l2": 5, "min_samples_category": 3})
    options |= pick({}, {"max_cat_threshold": 6, "min_data_per_group": 30, "cat_smooth": 2})
    options |= pick({}, {}, {"data_sample_strategy": "goss"}, {"subsample": 0.7})
    options |= pick(
        {},
        {"boosting_type": "dart", "drop_rate": 0.8, "skip_drop": 0},
        {"boosting_type": "rf", "max_features": 0.7},
        {"num_parallel_tree": 2, "colsample_bytree": 0.7},
    )
    if task.endswith("vectors"):
        options["multi_strategy"] = "multi_output_tree"
    else:
        options |= {"path_smooth": pick(0, 20), "extra_trees": pick(False, False, True)}
        options["max_bins"] = pick(255, [600, *[20] * (n_columns - 1)], 2000)
    arguments = {"X": X, "y": y, "sample_weight": pick(None, rng.lognormal(size=n_rows))}
    if pick(False, True):
        arguments["offset"] = rng.normal(size=(n_rows, 3 if "class" in task else 1)) / 4

    times = np.exp(y / 2).round(1) + 0.1
    if task in ("ndcg", "map", "pairwise"):
        groups = np.sort(rng.integers(pick(3, 40), size=n_rows))
        arguments |= {"y": np.digitize(y, [0, 1, 2]), "groups": groups}
        arguments["sample_weight"] = pick(None, 1 + groups % 3)
        return Ranker(task, truncation_level=pick(3, 30), **options), arguments
    if task in ("binary", "classes", "one_vs_rest", "labels", "class vectors"):
        labels = classes_of(y, 2 if task == "binary" else 3)
        arguments["y"] = np.c_[y > 0, times > 2] if task == "labels" else labels
        if task != "labels" and "data_sample_strategy" not in options:
            options["class_subsample"] = pick(None, {0: 0.5})
        scoring = pick("loss", "roc_auc" if task == "binary" else "neg_log_loss")
        loss = task if task == "one_vs_rest" else "log_loss"
        return Classifier(loss, scoring="loss" if loss == task else scoring, **options), arguments
    arguments["y"] = {
        "cross_entropy": times / (1 + times),
        "cox": np.c_[times, X[:, 0] < 0.5],
        "aft": np.c_[times * (X[:, 1] > -1), np.where(X[:, 0] > 1, np.inf, times + (X[:, 1] < 0))],
        "targets": np.c_[y, times],
        "vectors": np.c_[y, times, -y],
    }.get(task, times)
    loss = {"quantiles": "quantile", "targets": "absolute_error", "vectors": "squared_error"}
    loss = squared_error if task == "custom" else loss.get(task, task)
    options |= {"quantile": [0.2, 0.6], "aft_distribution": pick("normal", "logistic", "extreme")}
    if task not in ("cox", "aft", "quantiles"):
        options["scoring"] = pick("loss", "r2")
    return Regressor(loss, **options), arguments
