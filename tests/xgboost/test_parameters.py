"""Each of XGBoost's parameters and metrics means here what it does there."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import breakeven.xgboost as xgb
from breakeven.xgboost import parameters
from tests.xgboost.samples import (
    BINARY,
    CLASSES,
    POSITIVE,
    SMALL,
    WEIGHTS,
    X_VAL,
    X,
    Y,
    predict,
    train_both,
)

TWO_TARGETS = np.c_[Y, Y * Y / 2]
MULTICLASS = {"objective": "multi:softprob", "num_class": 3}
OBJECTIVES = [
    ({}, Y),
    ({"objective": "reg:linear", "verbosity": 0}, Y),
    ({}, TWO_TARGETS),
    ({"multi_strategy": "multi_output_tree"}, TWO_TARGETS),
    ({"objective": "reg:squaredlogerror"}, POSITIVE),
    ({"objective": "reg:pseudohubererror", "huber_slope": 2}, Y),
    ({"objective": "reg:logistic"}, 1 / (1 + POSITIVE)),
    ({"objective": "binary:logistic"}, BINARY),
    ({"objective": "binary:logistic"}, np.c_[BINARY, Y < -1]),
    ({"objective": "binary:logistic", "scale_pos_weight": 3}, BINARY),
    ({"objective": "binary:logitraw"}, BINARY),
    ({"objective": "binary:hinge", "base_score": 0.2}, BINARY),
    ({"objective": "count:poisson"}, POSITIVE),
    ({"objective": "reg:gamma"}, POSITIVE),
    ({"objective": "reg:tweedie", "tweedie_variance_power": 1.3}, POSITIVE),
    (MULTICLASS, CLASSES),
    ({"objective": "multi:softmax", "num_class": 3}, CLASSES),
]


def assert_same_model(ours, theirs, rows=X, **options):
    for is_margin in (True, False):
        found, expected = (
            predict(b, rows, output_margin=is_margin, **options) for b in (ours, theirs)
        )
        assert found.dtype == expected.dtype
        assert_allclose(found, expected, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("params", "y"), OBJECTIVES, ids=lambda value: str(value)[:50])
def test_objectives_match_xgboost(params, y, weights):
    assert_same_model(*train_both(params, y, weight=weights))


@pytest.mark.parametrize(
    ("params", "y"),
    [
        ({"eta": 0.9, "max_depth": 5}, Y),
        ({"eta": 0.9, "learning_rate": 0.1}, Y),
        ({"eta": 0}, Y),
        ({"gamma": 40}, Y),
        ({"lambda": 200, "alpha": 30}, Y),
        ({"max_delta_step": 0.3}, Y),
        ({"base_score": 2.5}, Y),
        ({"max_depth": 0, "max_leaves": 9, "grow_policy": "lossguide"}, Y),
        ({"max_depth": 6, "max_leaves": 11}, Y),
        ({"monotone_constraints": "(0,0,-1,1)"}, Y),
        ({"interaction_constraints": "[[0, 1]]"}, Y),
        ({"num_parallel_tree": 3}, Y),
        ({"booster": "dart"}, Y),
        ({"booster": "dart", "rate_drop": 1, "normalize_type": "forest"}, Y),
        ({"booster": "dart", "rate_drop": 1}, Y),
        ({"objective": "binary:logistic", "min_child_weight": 40, "base_score": 0.9}, BINARY),
        (MULTICLASS | {"min_child_weight": 40, "gamma": 9, "lambda": 30}, CLASSES),
        pytest.param(
            {"multi_strategy": "multi_output_tree", "min_child_weight": 300},
            TWO_TARGETS,
            marks=pytest.mark.skipif(xgboost.__version__ < "3.4", reason="It had another rule."),
        ),
    ],
    ids=lambda value: str(value)[:60],
)
def test_parameters_match_xgboost(params, y):
    assert_same_model(*train_both(params, y))


def test_every_device_gives_one_model(device):
    params = MULTICLASS | {"subsample": 0.7, "colsample_bynode": 0.6, "seed": 3}
    ours, on_cpu = (train_both(params, CLASSES, device=name)[0] for name in (device, "cpu"))
    assert ours.report_.device == device
    assert ours.save_raw() == on_cpu.save_raw()


def test_importances_and_leaves_match_xgboost():
    ours, theirs = train_both(MULTICLASS, CLASSES)
    for kind in ("weight", "gain", "cover", "total_gain", "total_cover"):
        assert ours.get_score(importance_type=kind) == pytest.approx(
            theirs.get_score(importance_type=kind), rel=1e-3
        )
    for options in ({}, {"strict_shape": True}, {"iteration_range": (0, 2)}):
        assert_array_equal(
            *(predict(b, pred_leaf=True, **options) for b in (ours, theirs)), strict=True
        )


def test_a_base_margin_replaces_the_base_score():
    margin = X[:, :3:2].repeat(2, axis=1)[:, :3] / 5
    ours, theirs = train_both(MULTICLASS, CLASSES, base_margin=margin)
    assert_same_model(ours, theirs, base_margin=margin)
    assert_same_model(ours, theirs)


@pytest.mark.parametrize("density", [0.05, 0.6])
def test_absent_cells_are_missing(density, device):
    is_stored = np.random.default_rng(0).random(X.shape) < density
    stored = scipy.sparse.csr_matrix((np.nan_to_num(X)[is_stored], is_stored.nonzero()), X.shape)
    y = Y + 2 * is_stored[:, 0] * (X[:, 0] < 0)
    assert_same_model(*train_both({}, y, stored, device=device), stored)


def test_missing_marks_a_value_as_missing():
    marked = np.nan_to_num(X, nan=-999)
    ours, theirs = train_both({}, Y, marked, missing=-999)
    assert_allclose(ours.inplace_predict(marked, missing=-999), predict(theirs), atol=1e-5)


def test_nan_in_a_column_that_had_none_goes_right():
    ours, theirs = train_both({"max_depth": 1}, n_rounds=8)
    assert_same_model(ours, theirs, np.where(X_VAL > 2, np.nan, X_VAL))


@pytest.mark.parametrize(("n_categories", "max_one_hot"), [(3, 4), (9, 4), (9, 2**30)])
def test_categories_are_split_as_in_xgboost(n_categories, max_one_hot):
    codes = np.arange(len(Y)) % n_categories
    rows = pd.DataFrame(
        {"a": X[:, 0], "kind": pd.Categorical.from_codes(codes, list("zbcdefghi"[:n_categories]))}
    )
    params, y = {"max_cat_to_onehot": max_one_hot}, Y + np.sin(3 * codes)
    ours, theirs = train_both(params, y, rows, enable_categorical=True)
    assert_same_model(ours, theirs, rows)
    default = xgb.train(SMALL, xgb.DMatrix(rows, y), 4)
    assert (default.get_dump() == ours.get_dump()) == (n_categories < max_one_hot)


@pytest.mark.parametrize(
    ("name", "fraction", "count"), [("tree", 0.5, 2), ("level", 0.79, 3), ("node", 0.1, 1)]
)
def test_a_fraction_of_the_columns_is_rounded_down(name, fraction, count):
    params = {f"colsample_by{name}": fraction, "max_depth": 1, "eta": 1e-6}
    for booster in train_both(params, X[:, 0], n_rounds=600):
        assert booster.get_score()["f0"] / 600 == pytest.approx(count / 5, abs=0.06)


GROUPS = np.full(len(Y) // 20, 20)
TIMES = {
    "label_lower_bound": POSITIVE,
    "label_upper_bound": np.choose(CLASSES, [POSITIVE, POSITIVE + 1, np.inf]),
}
METRICS = [
    ({}, POSITIVE, "rmse rmsle mae mape mphe", {}),
    ({}, TWO_TARGETS, "rmse mae", {}),
    ({"objective": "binary:logistic"}, BINARY, "logloss error error@0.7 auc aucpr", {}),
    ({"objective": "reg:logistic"}, 1 / (1 + POSITIVE), "logloss auc", {}),
    (MULTICLASS, CLASSES, "mlogloss merror auc aucpr", {}),
    (
        {"objective": "reg:gamma"},
        POSITIVE,
        "gamma-deviance gamma-nloglik poisson-nloglik tweedie-nloglik@1.2",
        {},
    ),
    ({"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.9]}, Y, "quantile", {}),
    ({"objective": "survival:cox"}, POSITIVE * (2 * BINARY - 1), "cox-nloglik", {"weight": None}),
    *[
        (
            {"objective": "survival:aft", "aft_loss_distribution": noise},
            None,
            "aft-nloglik interval-regression-accuracy",
            TIMES,
        )
        for noise in ("normal", "logistic", "extreme")
    ],
    (
        {"objective": "rank:ndcg"},
        CLASSES,
        "ndcg ndcg@3",
        {"group": GROUPS, "weight": WEIGHTS[: len(GROUPS)]},
    ),
    (
        {"objective": "rank:ndcg", "ndcg_exp_gain": False},
        CLASSES,
        "ndcg@5 auc",
        {"group": GROUPS, "weight": None},
    ),
    (
        {"objective": "rank:map"},
        1.0 * (Y > 2),
        "map map@3 map- ndcg@4- pre@4",
        {"group": GROUPS, "weight": None},
    ),
]


@pytest.mark.parametrize(
    ("params", "y", "names", "fields"), METRICS, ids=[case[2] for case in METRICS]
)
def test_metrics_match_xgboost_on_the_same_trees(params, y, names, fields, device):
    fields = {"weight": WEIGHTS} | fields
    for metrics in (None, names.split()):  # A default metric may be summed on the device.
        both, history, data = (
            SMALL | params | {"eval_metric": metrics},
            {},
            xgb.DMatrix(X, y, **fields),
        )
        ours = xgb.train(
            both | {"device": device},
            data,
            3,
            [(data, "a")],
            evals_result=history,
            verbose_eval=False,
        )
        theirs = xgboost.Booster(model_file=ours.save_raw())
        # From 3.5 on, a metric sees only the parameters that are set together with it.
        theirs.set_param([*(SMALL | params).items(), *(("eval_metric", m) for m in metrics or ())])
        expected = parse_line(theirs.eval(xgboost.DMatrix(X, y, **fields), "a"))
        assert {f"a-{name}": values[-1] for name, values in history["a"].items()} == pytest.approx(
            expected, rel=2e-5
        )
        assert parse_line(ours.eval(data, "a")) == pytest.approx(expected, rel=2e-5)


def parse_line(line):
    return {
        name: float(value) for name, value in (cell.split(":") for cell in line.split("\t")[1:])
    }


@pytest.mark.parametrize(
    ("params", "y", "fields"),
    [
        ({"objective": "survival:cox"}, POSITIVE * np.where(X[:, 4] > 2, -1, 1), {}),
        ({"objective": "survival:aft"}, None, TIMES),
        *[
            ({"objective": f"rank:{name}"}, BINARY, {"group": GROUPS})
            for name in ("ndcg", "map", "pairwise")
        ],
    ],
    ids=lambda value: str(value)[:40],
)
def test_objectives_with_other_trees_score_as_well_as_xgboost(params, y, fields):
    ours, theirs = train_both(params, y, n_rounds=40, **fields)
    (found,) = parse_line(ours.eval(xgb.DMatrix(X, y, **fields))).values()
    (expected,) = parse_line(theirs.eval(xgboost.DMatrix(X, y, **fields))).values()
    assert found > 0.98 * expected if "group" in fields else found < 1.03 * expected


def test_what_is_not_supported_is_refused_all_at_once():
    params = {"booster": "gblinear", "sampling_method": "gradient_based", "updater": "refresh"}
    with pytest.raises(
        ValueError, match=r"sampling_method='gradient_based'; updater='refresh'; booster"
    ):
        xgb.train(params, xgb.DMatrix(X, Y))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"subsample": 2}, "^subsample must be"),
        ({"colsample_bynode": 0}, "^colsample_bynode must be"),
        ({"max_depth": 2.5}, "max_depth must be of the type int"),
        ({"objective": "binary:logistic"}, "from 0 to 1"),
        ({"objective": "multi:softprob"}, "needs num_class"),
        ({"objective": "binary"}, "Unknown objective"),
        ({"eval_metric": "l2"}, "Unknown metric"),
        ({"eval_metric": "merror"}, "does not suit"),
        ({"tree_method": "fast"}, "tree_method must be one of"),
    ],
)
def test_a_bad_parameter_is_named(params, cause):
    with pytest.raises(ValueError, match=cause):
        xgb.train(params, xgb.DMatrix(X, Y))


def test_an_unknown_name_gets_a_warning():
    with pytest.warns(UserWarning, match='"max_dept", "silent"'):
        assert (
            xgb.train({"silent": 1, "max_dept": 2}, xgb.DMatrix(X, Y), 1).num_boosted_rounds() == 1
        )


@pytest.mark.filterwarnings("error")
def test_every_parameter_in_xgboosts_own_configuration_is_known():
    def leaves(section):
        for name, value in section.items():
            yield from leaves(value) if isinstance(value, dict) else [name]

    known = {*parameters.HONOURED, *parameters.WITHOUT_EFFECT, *parameters.ONLY_AT}
    config = json.loads(train_both({"objective": "rank:ndcg"}, BINARY)[1].save_config())["learner"]
    names = parameters.by_main_name(dict.fromkeys(leaves(config), 1)).keys()
    assert names - known <= {
        "name",
        "metrics",
        "num_trees",
        "specified_updater",
        "updater_seq",
        "rng_state",
    }
    page = (Path(__file__).parents[2] / "docs/xgboost.md").read_text()
    assert not [name for name in known if f"`{name}`" not in page]


SMOOTH_LOSSES = [
    ({"objective": "reg:absoluteerror"}, np.c_[Y, POSITIVE]),
    ({"objective": "reg:quantileerror", "quantile_alpha": 0.3}, Y),
    ({"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.5, 0.9]}, Y),
]


@pytest.mark.skipif(xgboost.__version__ < "3.4", reason="These losses were not smooth yet.")
@pytest.mark.parametrize("fields", [{}, {"weight": WEIGHTS}])
@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize(("params", "y"), SMOOTH_LOSSES)
def test_smooth_losses_predict_as_xgboosts_do(params, y, strategy, fields):
    boosters = train_both(params | {"multi_strategy": strategy}, y, **fields)
    assert_allclose(*map(predict, boosters), 0, 1e-6)


def test_the_smooth_quantile_loss_is_that_of_its_formula():
    def objective(raw, matrix):
        scale = np.mean(np.sqrt(abs(raw - Y))) ** 2
        x = (raw - Y) / (0.04 * scale)
        return scale / 2 * (np.tanh(x) + 0.4), np.maximum(np.tanh(x) / x, 3e-4) / 0.08

    params = SMALL | {"base_score": 0.1}
    theirs = xgboost.train(params, xgboost.DMatrix(X, Y), 4, obj=objective)
    params |= {"objective": "reg:quantileerror", "quantile_alpha": 0.3}
    assert_allclose(predict(xgb.train(params, xgb.DMatrix(X, Y), 4)), predict(theirs), 0, 1e-6)


def test_a_matrix_is_not_changed_with_its_input():
    matrix = xgb.DMatrix(rows := X[:, :1].copy())
    rows[:] = 0
    assert_array_equal(matrix.get_data().toarray(), X[:, :1])


@pytest.mark.parametrize(("params", "y"), SMOOTH_LOSSES)
def test_smooth_losses_give_one_model_on_every_device(params, y, device):
    rows = xgb.DMatrix(X, y, weight=WEIGHTS)
    on_cpu, on_gpu = (xgb.train(SMALL | params | {"device": d}, rows, 3) for d in ("cpu", device))
    assert on_cpu.get_dump(with_stats=True) == on_gpu.get_dump(with_stats=True)


@pytest.mark.parametrize(
    ("params", "cause"),
    [({}, "has 16, and the parameters have 256"), ({"tree_method": "exact"}, "hist")],
)
def test_a_quantile_matrix_refuses_parameters_that_contradict_it(params, cause):
    with pytest.raises(ValueError, match=cause):
        xgb.train(params, xgb.QuantileDMatrix(X, Y, max_bin=16))


def test_every_split_is_at_one_of_the_quantile_cuts():
    rows = X + np.random.default_rng(0).random(X.shape, np.float32)
    matrix = xgb.QuantileDMatrix(rows, Y, weight=WEIGHTS, max_bin=8)
    starts, edges = matrix.get_quantile_cut()
    assert np.diff(starts).tolist() == [9] * 5
    for _, node in (
        xgb.train({"max_bin": 8}, matrix, 3).trees_to_dataframe().dropna(subset="Split").iterrows()
    ):
        own = edges.reshape(5, 9)[int(node.Feature[1:])]
        assert abs(own - node.Split).min() < 1e-5 or abs(node.Split) > 1e30
