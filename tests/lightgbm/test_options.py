"""LightGBM's further objectives, modes and ways to drive a fit, against LightGBM."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
import breakeven.lightgbm as lgb
from tests.frames import frame
from tests.lightgbm import samples
from tests.lightgbm.samples import Y_VAL, Y

# With few distinct values, both libraries have the same bins.
X, X_VAL = (np.clip(rows * 2, -4, 4).round() for rows in (samples.X, samples.X_VAL))
QUIET = {"num_leaves": 5, "verbose": -1, "n_jobs": 1}
BINARY, CLASSES, POSITIVE = 1 * (Y > 0.5), np.digitize(Y, [-0.5, 0.7]), np.exp(Y)
GROUPS, WEIGHTS = np.full(len(Y) // 20, 20), np.random.default_rng(0).uniform(0.5, 2, len(Y))
OVA = {"objective": "ova", "num_class": 3, "min_data": 2}


def both(script):
    """Run a script with breakeven's module and with LightGBM."""
    return script(lgb), script(lightgbm)


def assert_same_model(ours, theirs, rows=X, atol=1e-5):
    assert ours.num_trees() == theirs.num_trees()
    exported = lightgbm.Booster(model_str=ours.model_to_string())
    for options in ({}, {"raw_score": True}, {"num_iteration": 2}):
        for model in (ours, exported):
            assert_allclose(
                model.predict(rows, **options), theirs.predict(rows, **options), 1e-5, atol
            )


@pytest.mark.parametrize(
    ("params", "y", "fields"),
    [
        ({"objective": "huber", "alpha": 0.4}, Y, {"weight": WEIGHTS}),
        ({"objective": "fair", "fair_c": 3}, Y, {}),
        ({"objective": "tweedie", "tweedie_variance_power": 1.2}, POSITIVE, {}),
        ({"objective": "xentropy"}, 1 / (1 + POSITIVE), {"weight": WEIGHTS}),
        ({"objective": "binary", "sigmoid": 0.7, "lambda_l2": 9}, BINARY, {}),
        (OVA, CLASSES, {}),
        (OVA | {"sigmoid": 2}, CLASSES, {}),
        (OVA | {"objective": "multiclass"}, CLASSES, {}),
        (OVA | {"objective": "multiclass"}, CLASSES, {"init_score": (X[:, :3] / 9).ravel("F")}),
        ({}, Y, {"init_score": X[:, 0] / 3}),
        ({"reg_sqrt": True}, Y, {}),
        ({"boost_from_average": "false"}, Y + 5, {}),
        ({"path_smooth": 200}, Y, {}),
        ({"monotone_constraints": [1, 1, 0, 0, 0], "num_leaves": 9}, Y, {}),
        ({"interaction_constraints": [[1, 2], [3]]}, Y, {}),
        ({"interaction_constraints": "[0],[1]"}, Y, {}),
        ({"max_bin_by_feature": [20, 30, 20, 20, 99]}, Y, {}),
        (
            {"boosting": "dart", "drop_rate": 1, "skip_drop": 0, "uniform_drop": True},
            Y - Y.mean(),
            {},
        ),
        (
            {
                "boosting": "dart",
                "drop_rate": 1,
                "skip_drop": 0,
                "uniform_drop": True,
                "xgboost_dart_mode": True,
            },
            Y - Y.mean(),
            {},
        ),
        ({"boosting": "rf", "feature_fraction": 0.95}, Y + 3, {}),
    ],
    ids=lambda value: str(value)[:50],
)
def test_objectives_and_modes_match_lightgbm(params, y, fields):
    rows = X[:, :1] if "num_class" in params else X  # See samples.py.
    assert_same_model(
        *both(lambda lib: lib.train(QUIET | params, lib.Dataset(rows, y, **fields), 4)), rows
    )


@pytest.mark.parametrize(
    ("params", "y"),
    [
        ({"objective": "mape"}, 3 * POSITIVE),
        ({"boosting": "goss"}, Y),
        ({"boosting": "dart", "learning_rate": 0.5}, Y),
        ({"boosting": "rf", "subsample": 0.6, "subsample_freq": 1, "objective": "binary"}, BINARY),
        ({"extra_trees": True}, Y),
        ({"objective": "binary", "neg_bagging_fraction": 0.3, "bagging_freq": 1}, BINARY),
        ({"objective": "lambdarank", "eval_at": 5, "label_gain": [0, 1, 9]}, CLASSES),
    ],
    ids=lambda value: str(value)[:50],
)
def test_modes_with_other_trees_score_as_well_as_lightgbm(params, y):
    def script(library):
        data = library.Dataset(X, y, group=GROUPS)
        return dict(library.train(QUIET | params, data, 60, [data]).best_score["training"])

    ours, theirs = both(script)
    ((name, found),) = ours.items()
    assert found > 0.99 * theirs[name] if name.startswith("ndcg") else found < 1.05 * theirs[name]


@pytest.mark.parametrize(
    ("params", "y", "metric"),
    [
        ({"objective": "tweedie"}, POSITIVE, "tweedie"),
        ({"objective": "gamma"}, POSITIVE, "gamma_deviance,huber,fair,r2"),
        ({"objective": "xentropy"}, 1 / (1 + POSITIVE), "xentropy"),
        ({"objective": "xentropy"}, 1 / (1 + POSITIVE), "kldiv"),
        (OVA | {"multi_error_top_k": 2}, CLASSES, "multi_logloss,multi_error,auc_mu"),
        ({"objective": "lambdarank", "eval_at": [1, 4], "label_gain": [0, 2, 3]}, CLASSES, "ndcg"),
        ({"objective": "lambdarank", "eval_at": [3, 30]}, 1 * (Y > 2), "map,ndcg"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_further_metrics_match_lightgbm_on_the_same_trees(params, y, metric, device):
    params, fields = QUIET | params | {"metric": metric}, {"group": GROUPS, "weight": WEIGHTS}
    if "map" in metric:  # LightGBM does not weight a query that has no relevant row.
        del fields["weight"]
    data = lgb.Dataset(X, y, **fields)
    ours = lgb.train(params | {"device": device}, data, 3, [data])
    scored = lightgbm.Dataset(X, y, init_score=ours.predict(X, raw_score=True), **fields)
    expected = {name: value for _, name, value, _ in lightgbm.Booster(params, scored).eval_train()}
    assert ours.best_score["training"] == pytest.approx(expected, rel=1e-5)
    assert {name: value for _, name, value, _ in ours.eval(data, "again")} == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize("n_classes", [1, 3])
def test_a_custom_objective_matches_lightgbm(n_classes, device):
    def objective(raw, data):
        targets = data.get_label()[:, None] == np.arange(3) if n_classes > 1 else data.get_label()
        return 2 * (raw - targets), np.full(raw.shape, 2.0)

    def script(library):
        data = library.Dataset(X[:, :1], CLASSES, weight=WEIGHTS)
        params = QUIET | {"objective": objective, "num_class": n_classes}
        params["device"] = device if library is lgb else "cpu"
        return library.train(
            params, data, 3, [data], feval=lambda raw, _: ("size", abs(raw).mean(), False)
        )

    ours, theirs = both(script)
    assert_same_model(ours, theirs, X[:, :1])
    assert ours.best_score["training"] == pytest.approx(dict(theirs.best_score["training"]))
    assert_allclose(
        lgb.Booster(model_str=theirs.model_to_string()).predict(X[:, :1]), theirs.predict(X[:, :1])
    )


@pytest.mark.parametrize(
    "schedule",
    [{"learning_rate": lambda i: 0.3 if i < 9 else 0.05}, {"lambda_l2": [0] * 9 + [500] * 5}],
)
def test_reset_parameter_matches_lightgbm(schedule, device):
    def script(library):
        params = QUIET | {"num_leaves": 2, "device": device if library is lgb else "cpu"}
        return library.train(
            params, library.Dataset(X, Y), 14, callbacks=[library.reset_parameter(**schedule)]
        )

    assert_same_model(*both(script))


def test_a_booster_can_be_driven_round_by_round():
    def script(library):
        data = library.Dataset(X, Y)
        booster = library.Booster(QUIET, data).add_valid(data.create_valid(X_VAL, Y_VAL), "new")
        scores = []
        for _ in range(4):
            assert not booster.update()
            scores += [result[2] for result in booster.eval_train() + booster.eval_valid()]
        booster.rollback_one_iter().reset_parameter({"learning_rate": 0.5}).update()
        return booster.set_leaf_output(1, booster.predict(X, pred_leaf=True)[0, 1], 0.25), scores

    (ours, scores), (theirs, expected) = both(script)
    assert_allclose(scores, expected, rtol=1e-5)
    assert_same_model(pickle.loads(pickle.dumps(ours)), theirs)
    assert (ours.lower_bound(), ours.upper_bound()) == pytest.approx(
        (theirs.lower_bound(), theirs.upper_bound()), rel=1e-5
    )


@pytest.mark.parametrize("is_file", [False, True])
def test_init_model_goes_on_from_a_model_with_categories(is_file, tmp_path):
    rows, y = frame()
    rows = rows.assign(grade=rows.grade.cat.as_ordered())
    params = QUIET | {"lambda_l2": 3}
    first, whole = (lgb.train(params, lgb.Dataset(rows, y), count) for count in (3, 6))
    start = first.save_model(tmp_path / "a.txt") and tmp_path / "a.txt" if is_file else first
    continued = lgb.train(params, lgb.Dataset(rows, y), 3, init_model=start)
    assert (first.num_trees(), continued.num_trees()) == (3, 6)
    assert_allclose(continued.predict(rows, num_iteration=3), first.predict(rows))
    assert np.mean((continued.predict(rows) - y) ** 2) == pytest.approx(
        np.mean((whole.predict(rows) - y) ** 2), rel=0.01
    )


@pytest.mark.parametrize(
    ("objective", "y"), [("regression", Y), ("binary", BINARY), ("poisson", POSITIVE)]
)
def test_refit_matches_lightgbm(objective, y):
    def script(library):
        params = QUIET | {"objective": objective, "lambda_l2": 4, "min_data": 2}
        booster = library.train(params, library.Dataset(X[:, :1], y), 4)
        return booster.refit(X[:300, :1], y[::-1][:300], decay_rate=0.6, weight=WEIGHTS[:300])

    assert_same_model(*both(script), X[:, :1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stratified": False, "eval_train_metric": True},
        {"metrics": ["auc", "binary_error"], "shuffle": False, "stratified": False},
    ],
)
def test_cv_matches_lightgbm(options, device):
    def script(library):
        params = QUIET | {"objective": "binary", "num_leaves": 2, "eta": 1, "min_data": 2}
        params["device"] = device if library is lgb else "cpu"
        callbacks = [library.early_stopping(3, verbose=False)]
        return library.cv(
            params,
            library.Dataset(X, BINARY),
            99,
            nfold=3,
            callbacks=callbacks,
            return_cvbooster=True,
            **options,
        )

    ours, theirs = both(script)
    found, expected = ours.pop("cvbooster"), theirs.pop("cvbooster")
    assert found.best_iteration == expected.best_iteration < 90
    pd.testing.assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(theirs), atol=1e-4)
    restored = lgb.CVBooster().model_from_string(found.model_to_string())
    assert_allclose(restored.predict(X), expected.predict(X), atol=1e-4)


def test_a_ranker_keeps_queries_whole_in_cv_and_matches_lightgbm():
    def script(library):
        model = library.LGBMRanker(n_estimators=9, **QUIET)
        model.fit(
            X,
            CLASSES,
            group=GROUPS,
            eval_X=X[:400],
            eval_y=CLASSES[:400],
            eval_group=[GROUPS[:20]],
            eval_at=[3],
        )
        folds = library.cv(
            QUIET | {"objective": "lambdarank"}, library.Dataset(X, CLASSES, group=GROUPS), 9
        )
        return model.best_score_["valid_0"]["ndcg@3"], folds["valid ndcg@5-mean"][-1]

    assert_allclose(*both(script), atol=0.01)


def test_dumps_are_those_of_lightgbm():
    rows, y = frame()
    theirs = lightgbm.train(
        QUIET | {"cat_smooth": 1, "min_data_per_group": 5}, lightgbm.Dataset(rows, y), 3
    )
    ours = lgb.Booster(model_str=theirs.model_to_string())
    reloaded = lightgbm.Booster(model_str=ours.model_to_string())
    assert "==" in set(ours.trees_to_dataframe().decision_type)
    pd.testing.assert_frame_equal(
        ours.trees_to_dataframe(), reloaded.trees_to_dataframe(), check_dtype=False, rtol=1e-5
    )
    figures = ["node_index", "split_feature", "weight", "count"]
    pd.testing.assert_frame_equal(
        ours.trees_to_dataframe()[figures], theirs.trees_to_dataframe()[figures], check_dtype=False
    )
    for key in ("objective", "feature_names", "feature_importances", "num_tree_per_iteration"):
        assert ours.dump_model()[key] == theirs.dump_model()[key]


def test_a_nodes_weight_is_its_sum_of_hessians():
    params = QUIET | {"objective": "multiclass", "num_class": 3, "min_data": 2}
    tables = both(
        lambda lib: lib.train(params, lib.Dataset(X[:, :1], CLASSES), 2).trees_to_dataframe()
    )
    assert_allclose(*(table.weight for table in tables), rtol=1e-3)


def test_be_save_takes_a_booster_of_either_library(tmp_path):
    for booster in both(lambda lib: lib.train(QUIET, lib.Dataset(X, Y), 3)):
        be.save(booster, tmp_path / "model.be")
        assert_array_equal(be.load(tmp_path / "model.be").predict(X), booster.predict(X))


def test_the_plots_show_the_model():
    from matplotlib.figure import Figure

    model = lgb.LGBMRegressor(n_estimators=4, **QUIET).fit(X, Y, eval_set=[(X_VAL, Y_VAL)])
    bars = lgb.plot_importance(model, Figure().add_subplot()).patches
    assert [bar.get_width() for bar in bars] == sorted(filter(None, model.feature_importances_))
    (line,) = lgb.plot_metric(model, ax=Figure().add_subplot()).lines
    assert_array_equal(line.get_ydata(), model.evals_result_["valid_0"]["l2"])
    bars = lgb.plot_split_value_histogram(model, 0, ax=Figure().add_subplot()).patches
    assert sum(bar.get_height() for bar in bars) == model.feature_importances_[0]
    leaf = model.predict(X[:1], pred_leaf=True)[0, 2]
    graph = lgb.create_tree_digraph(model, 2, ["leaf_count"], example_case=X[:1])
    assert [line.split()[0] for line in graph.body if "blue" in line and "ellipse" in line] == [
        f"leaf{leaf}"
    ]
