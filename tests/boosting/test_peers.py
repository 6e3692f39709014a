"""With equal bins and no sampling, each loss and option grows LightGBM's or XGBoost's trees."""

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose

import breakeven.lightgbm as lgb
from tests.boosting.samples import (
    Classifier,
    Ranker,
    Regressor,
    censored_data,
    classes_of,
    query_data,
    regression_data,
    with_categories,
)

X, Y = regression_data(1200)
OFFSET, WEIGHTS = np.cos(np.arange(len(Y))), 1 + np.arange(len(Y)) % 3
COUNTS = np.random.default_rng(0).poisson(np.exp(Y / 2))
SMALL = {"max_iter": 4, "max_leaf_nodes": 8, "learning_rate": 0.3}
# LightGBM estimates a leaf's rows from its hessian, so the limit on rows must not bind.
UNLIMITED = SMALL | {"min_samples_leaf": 1, "min_child_weight": 3}


def lightgbm_raw(parameters, X, y, callbacks=(), **dataset):
    shared = {"num_leaves": 8, "learning_rate": 0.3, "min_data_in_bin": 1, "verbose": -1}
    shared |= {"min_data_in_leaf": 0, "min_sum_hessian_in_leaf": 3}
    rows = lightgbm.Dataset(X, y, **dataset)
    return lightgbm.train(shared | parameters, rows, 4, callbacks=list(callbacks)).predict(
        X, raw_score=True
    )


def xgboost_raw(parameters, rows, base_margin):
    rows.set_base_margin(np.tile(base_margin, (rows.num_row(), 1)))
    shared = {"eta": 0.3, "lambda": 0, "min_child_weight": 3, "max_depth": 3, "max_bin": 512}
    return xgboost.train(shared | parameters, rows, 4).predict(rows, output_margin=True)


def assert_agrees(model, X, expected):
    raw = model._sum_trees(X)
    assert np.ptp(raw) > 0.5
    assert_allclose(raw, expected.reshape(raw.shape), atol=1e-4)


@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (
            {"loss": "tweedie", "tweedie_power": 1.3},
            {"objective": "tweedie", "tweedie_variance_power": 1.3},
            COUNTS,
        ),
        ({"loss": "cross_entropy"}, {"objective": "cross_entropy"}, COUNTS / COUNTS.max()),
        ({"path_smooth": 50}, {"path_smooth": 50}, Y),
    ],
    ids=["tweedie", "cross_entropy", "path_smooth"],
)
def test_regression_follows_lightgbm(device, ours, theirs, y):
    model = Regressor(**UNLIMITED, **ours, device=device).fit(X, y)
    assert_agrees(model, X, lightgbm_raw(theirs, X, y))


def test_one_vs_rest_follows_lightgbm(device):
    y = classes_of(Y, 3)
    model = Classifier("one_vs_rest", **UNLIMITED, device=device).fit(X, y, WEIGHTS)
    theirs = {"objective": "multiclassova", "num_class": 3}
    assert_agrees(model, X, raw := lightgbm_raw(theirs, X, y, weight=WEIGHTS))
    sigmoids = 1 / (1 + np.exp(-raw))
    assert_allclose(model.predict_proba(X), sigmoids / sigmoids.sum(1, keepdims=True), atol=1e-4)


def test_an_offset_follows_lightgbms_init_score(device):
    model = Regressor("tweedie", **UNLIMITED, device=device).fit(X, COUNTS, offset=OFFSET)
    start = model._ensemble.baseline
    theirs = lightgbm_raw({"objective": "tweedie"}, X, COUNTS, init_score=OFFSET + start)
    assert_allclose(model.predict(X, offset=OFFSET), np.exp(theirs + OFFSET + start), rtol=1e-4)


@pytest.mark.parametrize("rates", [[0.9, 0.5, 0.5, 0.2], [0.9, 0.5, 0.5, 0.2].__getitem__])
def test_a_changing_learning_rate_follows_lightgbm(device, rates):
    model = Regressor(**UNLIMITED | {"learning_rate": rates}, device=device).fit(X, Y)
    assert_agrees(model, X, lightgbm_raw({}, X, Y, [lightgbm.reset_parameter(learning_rate=rates)]))


@pytest.mark.parametrize("n_values", [256, 257, 900, 3000])
def test_many_bins_follow_lightgbm(device, n_values):
    rng = np.random.default_rng(0)
    rows = rng.permuted(np.arange(20_000)[:, None] % [n_values, 9, n_values], axis=0) + 1.0
    y = np.sin(rows[:, 0] / n_values * 9) + (rows[:, 2] > n_values - 2) * 9 + rows[:, 1] / 9
    rows[::50, 0] = np.nan
    options = {"max_bins": {0: 4000, 2: 4000}, "early_stopping": False}
    model = Regressor(**UNLIMITED, **options, device=device).fit(rows, y)
    assert_agrees(model, rows, lightgbm_raw({"max_bin": 4000}, rows, y))


def test_65535_bins_tell_every_value_apart():
    x = np.arange(65_535.0)[:, None]
    y = (x[:, 0] == 65_534) * 1.0 + (x[:, 0] > 254) + (x[:, 0] > 255)
    options = {"max_iter": 1, "learning_rate": 1, "min_samples_leaf": 1, "max_leaf_nodes": 4}
    model = Regressor(max_bins=65_535, early_stopping=False, **options).fit(x, y)
    assert_allclose(model.predict(x), y, atol=1e-4)


@pytest.mark.parametrize("n_categories", [3, 4, 40])
@pytest.mark.parametrize(
    "options",
    [{}, {"cat_l2": 1, "cat_smooth": 25, "max_cat_threshold": 3, "min_data_per_group": 60}],
)
def test_the_controls_on_categories_follow_lightgbm(device, n_categories, options):
    rows, y = with_categories(n_categories, 2000, is_zipf=True)
    rows[::17, -1] = np.nan
    shared = {"num_leaves": 8, "learning_rate": 0.3, "verbose": -1, **options}
    ours, theirs = (
        module.train(shared | extra, module.Dataset(rows, y, categorical_feature=[3]), 4)
        for module, extra in ((lgb, {"device": device}), (lightgbm, {}))
    )
    assert ours.feature_importance()[3] > 2
    assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-4)


@pytest.mark.parametrize("truncation_level", [5, 30])
def test_ndcg_follows_lightgbms_lambdarank(device, truncation_level):
    rows, grades, groups = query_data()
    # Ties in the scores would be broken by rounding, so an offset keeps the rows apart.
    offset = np.random.default_rng(0).normal(size=len(rows))
    model = Ranker(truncation_level=truncation_level, **UNLIMITED | {"min_child_weight": 0.5})
    model.set_params(device=device).fit(rows, grades, groups=groups, offset=offset)
    theirs = {"objective": "lambdarank", "lambdarank_truncation_level": truncation_level}
    theirs["min_sum_hessian_in_leaf"] = 0.5
    expected = lightgbm_raw(theirs, rows, grades, group=np.bincount(groups), init_score=offset)
    assert_allclose(model.predict(rows, offset=0), expected, atol=1e-3)


@pytest.mark.parametrize("loss", ["map", "pairwise"])
def test_other_ranking_losses_follow_xgboost(device, loss):
    rows, grades, groups = query_data()
    grades = grades > 1 if loss == "map" else grades
    offset = np.random.default_rng(0).normal(size=len(rows))
    options = {"max_iter": 2, "max_depth": 3, "min_samples_leaf": 1, "min_child_weight": 0.5}
    model = Ranker(loss, learning_rate=0.15, **options, device=device)
    model.fit(rows, grades, groups=groups, offset=offset)
    # XGBoost doubles its hessians.
    theirs = {"objective": f"rank:{loss}", "eta": 0.3, "lambda": 0, "min_child_weight": 1}
    theirs |= {"max_depth": 3, "lambdarank_num_pair_per_sample": 30}
    matrix = xgboost.DMatrix(rows, grades, qid=groups, base_margin=offset)
    expected = xgboost.train(theirs, matrix, 2).predict(matrix, output_margin=True)
    assert_allclose(model.predict(rows, offset=offset), expected, atol=1e-3)


DEPTH_3 = UNLIMITED | {"max_depth": 3}


def test_cox_follows_xgboost(device):
    rows, times, is_event = censored_data()
    times = times + np.arange(len(times)) / 1e3  # XGBoost's rule for ties depends on their order.
    model = Regressor("cox", **DEPTH_3, device=device).fit(rows, np.c_[times, is_event])
    matrix = xgboost.DMatrix(rows, np.where(is_event, times, -times))
    assert_agrees(model, rows, xgboost_raw({"objective": "survival:cox"}, matrix, 0))


@pytest.mark.parametrize("distribution", ["normal", "logistic", "extreme"])
def test_aft_follows_xgboost(device, distribution):
    rows, times, is_event = censored_data()
    kinds = np.arange(len(times)) % 4
    lower, upper = (
        times * (kinds != 1),
        np.where(is_event | (kinds == 1), times + 3 * (kinds == 2), np.inf),
    )
    options = {"aft_distribution": distribution, "aft_scale": 1.5}
    model = Regressor("aft", **DEPTH_3, **options, device=device).fit(rows, np.c_[lower, upper])
    theirs = {"objective": "survival:aft", "aft_loss_distribution": distribution}
    matrix = xgboost.DMatrix(rows, label_lower_bound=lower, label_upper_bound=upper)
    expected = xgboost_raw(
        theirs | {"aft_loss_distribution_scale": 1.5}, matrix, model._ensemble.baseline
    )
    assert_agrees(model, rows, expected)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_several_targets_follow_xgboost(device, strategy):
    y = np.c_[Y, X[:, 3] - Y, COUNTS]
    options = {"multi_strategy": strategy, "l2_regularization": 2}
    model = Regressor(**DEPTH_3 | {"min_child_weight": 0}, **options, device=device).fit(X, y)
    theirs = {"multi_strategy": strategy, "lambda": 2, "min_child_weight": 0}
    assert_agrees(model, X, xgboost_raw(theirs, xgboost.DMatrix(X, y), y.mean(axis=0)))


def test_several_labels_follow_xgboost(device):
    y = np.c_[Y > 0, COUNTS > 1]
    model = Classifier(**DEPTH_3, device=device).fit(X, y)
    matrix, start = xgboost.DMatrix(X, y), np.log(y.mean(axis=0) / (~y).mean(axis=0))
    assert_agrees(model, X, raw := xgboost_raw({"objective": "binary:logistic"}, matrix, start))
    np.testing.assert_array_equal(model.predict(X), raw > 0, strict=True)


def test_depthwise_growth_follows_xgboost(device):
    options = {"grow_policy": "depthwise", "max_leaf_nodes": 11}
    model = Regressor(**UNLIMITED | options, device=device).fit(X, Y)
    theirs = {"max_depth": 0, "max_leaves": 11}
    assert_agrees(model, X, xgboost_raw(theirs, xgboost.DMatrix(X, Y), Y.mean()))


def test_dart_follows_lightgbm_when_it_drops_every_round(device):
    """LightGBM also drops the baseline, which is in its first tree, so y is centred."""
    y, options = Y - Y.mean(), {"drop_rate": 1, "skip_drop": 0}
    model = Regressor(**UNLIMITED | {"max_iter": 3}, boosting_type="dart", **options, device=device)
    theirs = {"boosting": "dart", "num_iterations": 3, **options}
    assert_agrees(model.fit(X, y), X, lightgbm_raw(theirs, X, y))
