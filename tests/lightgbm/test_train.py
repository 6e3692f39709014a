"""`train` and `Booster` against LightGBM's."""

import pickle

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import breakeven.lightgbm as lgb
from tests.frames import frame, labels, matrix
from tests.lightgbm.samples import X_VAL, Y_VAL, X, Y

WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(Y_VAL))
QUIET = {"verbose": -1, "num_leaves": 6, "n_jobs": 1}
# Each objective has a function that makes suitable labels, and the metrics that apply to it.
OBJECTIVES = {
    "regression": (lambda y: y, "l2,rmse,mae,mape"),
    "l1": (lambda y: y, "l1"),
    "quantile": (lambda y: y, "quantile"),
    "poisson": (np.exp, "poisson,gamma"),
    "gamma": (np.exp, "gamma,l2"),
    "binary": (lambda y: 1 * (y > 0), "auc,binary_logloss,binary_error,average_precision"),
    "multiclass": (lambda y: np.digitize(y, [-0.5, 0.7]), "multi_logloss,multi_error"),
}


def run_script(library, objective="regression", n_rounds=10, n_valid=1, callbacks=(), **params):
    """Train with either library, and return the booster and the history of its metrics."""
    target, history = OBJECTIVES[objective][0], {}
    training = library.Dataset(X, target(Y))
    sets = [library.Dataset(X_VAL, target(Y_VAL), reference=training, weight=WEIGHTS), training]
    sets += [training.create_valid(X_VAL[:99], target(Y_VAL[:99]))] * (n_valid > 1)
    params = {"objective": objective, "num_class": 1 + 2 * (objective == "multiclass")} | params
    callbacks = [library.record_evaluation(history), *callbacks]
    return library.train(QUIET | params, training, n_rounds, sets, callbacks=callbacks), history


@pytest.mark.parametrize("n_valid", [1, 2])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_metrics_match_lightgbm_on_the_same_trees(objective, n_valid, device):
    target, several = OBJECTIVES[objective]
    for metric in ("", several):  # The default metric is summed on the device.
        booster, history = run_script(lgb, objective, 3, n_valid, metric=metric, device=device)
        params = {"objective": objective, "metric": metric, "learning_rate": 1e-300, **QUIET}
        params["num_class"] = booster.num_model_per_iteration()
        sets = {"valid_0": (X_VAL, Y_VAL, WEIGHTS), "training": (X, Y, None)}
        sets |= {"valid_2": (X_VAL[:99], Y_VAL[:99], None)} if n_valid > 1 else {}
        assert history.keys() == sets.keys()
        for name, (rows, y, weights) in sets.items():
            raw = booster.predict(rows, raw_score=True)
            rows = lightgbm.Dataset(rows, target(y), weight=weights, init_score=raw)
            expected = lightgbm.train(params, rows, 1, [rows]).best_score["training"]
            assert booster.best_score[name] == pytest.approx(dict(expected), rel=1e-6)
            last = {key: values[-1] for key, values in history[name].items()}
            assert last == booster.best_score[name]


@pytest.mark.parametrize(
    ("objective", "params"),
    [
        ("regression", {"eta": 0.3, "reg_lambda": 9, "reg_alpha": 2, "min_child_samples": 90}),
        ("regression", {"max_depth": 2, "monotone_constraints": "0,1,0,0,0"}),
        ("regression", {"shrinkage_rate": 0.01, "eta": 0.5, "num_round": 3}),
        ("regression", {"subsample": 0.5}),  # Without bagging_freq, it has no effect.
        ("binary", {"min_split_gain": 20, "min_child_weight": 30}),
        ("poisson", {"lambda_l2": 50, "min_gain_to_split": 20}),
        ("gamma", {}),
        ("multiclass", {"lambda_l2": 30, "min_gain_to_split": 9, "min_sum_hessian_in_leaf": 40}),
    ],
)
def test_parameters_mean_what_they_do_in_lightgbm(objective, params):
    # With two columns, the middle class would be an interaction. See samples.py.
    rows, y = X[:, :1] if objective == "multiclass" else X, OBJECTIVES[objective][0](Y)
    params = QUIET | params | {"objective": objective, "num_class": 1 + 2 * (rows is not X)}
    ours, theirs = (lib.train(params, lib.Dataset(rows, y), 4) for lib in (lgb, lightgbm))
    assert_allclose(ours.predict(rows), theirs.predict(rows), rtol=1e-6, atol=1e-7)
    assert_array_equal(ours.feature_importance(), theirs.feature_importance())
    assert_allclose(ours.feature_importance("gain"), theirs.feature_importance("gain"), rtol=5e-3)


@pytest.mark.parametrize("params", [{"scale_pos_weight": 4}, {"is_unbalance": True}])
def test_class_weights_change_the_fit_but_not_the_metrics(params):
    params, y = QUIET | params | {"objective": "binary", "min_data": 2}, 1 * (Y > 1)
    ours, theirs = (
        library.train(params, dataset := library.Dataset(X[:, :1], y), 4, [dataset])
        for library in (lgb, lightgbm)
    )
    assert_allclose(ours.predict(X[:, :1]), theirs.predict(X[:, :1]), rtol=1e-6)
    assert ours.best_score["training"] == pytest.approx(dict(theirs.best_score["training"]))


def test_a_row_sample_lasts_for_bagging_freq_rounds_on_every_device(device):
    params = {"bagging_fraction": 0.5, "bagging_freq": 3}
    booster, other = (
        run_script(lgb, n_rounds=7, **params, device=name)[0] for name in (device, "cpu")
    )
    assert booster.model_to_string() == other.model_to_string()
    trees = booster._trees._ensemble
    assert (np.diff(trees.n_samples[trees.roots[:-1]]) != 0).tolist() == [False, False, True] * 2


def test_early_stopping_gives_one_answer_on_every_device(device):
    options = {"eta": 0.9, "early_stopping_round": 3}
    devices = "cpu", device, device.replace("cuda", "gpu")
    runs = [run_script(lgb, "multiclass", 100, **options, device=name) for name in devices]
    booster, history = runs[0]
    losses = history["valid_0"]["multi_logloss"]
    assert booster.best_iteration == np.argmin(losses) + 1 == len(losses) - 3
    assert booster.current_iteration() == booster.best_iteration
    assert booster.best_score["valid_0"]["multi_logloss"] == min(losses)
    for (other, other_history), name in zip(runs, ("cpu", device, device), strict=True):
        assert (other.best_iteration, other_history) == (booster.best_iteration, history)
        assert other.report_.device == name


@pytest.mark.parametrize(
    "options",
    [{}, {"first_metric_only": True}, {"min_delta": [0.5, 0.01]}, {"stopping_rounds": 50}],
)
def test_callbacks_stop_and_print_as_lightgbms_do(options, capsys):
    curves = {
        "a": [9, 8, 7, 6.9, 6.8, 6.7, 6.6, 7, 7, 7, 7, 7],
        "b": [1, 2, 3, 3, 2, 2, 2, 2, 2, 2, 2, 2],
    }

    def run(library):
        steps = iter(range(12))

        def feval(predictions, dataset):
            step = next(steps)
            return [(name, float(curve[step]), name == "b") for name, curve in curves.items()]

        callbacks = [
            library.early_stopping(**{"stopping_rounds": 3} | options),
            library.log_evaluation(2),
        ]
        sets = library.Dataset(X, Y), 12, [library.Dataset(X_VAL, Y_VAL)], ["held"]
        booster = library.train(QUIET | {"metric": "None"}, *sets, feval, callbacks=callbacks)
        lines = [
            line for line in capsys.readouterr().out.split("\n") if "Evaluated only" not in line
        ]
        return booster.best_iteration, booster.num_trees(), booster.best_score, lines

    assert run(lgb) == run(lightgbm)


def test_a_booster_round_trips_through_lightgbm(tmp_path):
    (rows, y), new = frame(), frame(200, seed=1)[0]
    params = {"objective": "multiclass", "num_class": 4}  # The last class has no rows.
    booster = lgb.train(QUIET | params, lgb.Dataset(rows, labels(y, 3)), 6)
    booster.save_model(tmp_path / "model.txt")
    theirs, back = (lib.Booster(model_file=tmp_path / "model.txt") for lib in (lightgbm, lgb))
    assert back.feature_name() == theirs.feature_name() == booster.feature_name()
    spans = [
        {},
        {"num_iteration": 2},
        {"start_iteration": 2, "num_iteration": 3, "raw_score": True},
    ]
    for model in (booster, back, pickle.loads(pickle.dumps(booster))):
        for span in spans:
            assert_allclose(model.predict(new, **span), theirs.predict(new, **span), atol=1e-12)
        again = lightgbm.Booster(model_str=model.model_to_string(num_iteration=4))
        assert_allclose(again.predict(new), theirs.predict(new, num_iteration=4), atol=1e-12)
        assert_array_equal(
            model.feature_importance(iteration=3), theirs.feature_importance(iteration=3)
        )
        assert_array_equal(model.predict(new, pred_leaf=True), theirs.predict(new, pred_leaf=True))
    with pytest.raises(ValueError, match="another order"):
        booster.predict(new.iloc[:, ::-1])


@pytest.mark.filterwarnings("error")
def test_columns_are_named_and_made_categorical_as_in_lightgbm():
    rows, y = matrix()
    datasets = [
        lgb.Dataset(rows, y, feature_name=list("abcde"), categorical_feature=["b", "d"]),
        lgb.Dataset(rows, y, categorical_feature=[1, 3]),
        lgb.Dataset(rows, y, params={"categorical_column": "1,3"}),
    ]
    boosters = [lgb.train({}, dataset, 5) for dataset in datasets]
    assert boosters[0].feature_name() == list("abcde")
    for booster in boosters:
        assert sorted(booster._trees._ensemble.categories) == [1, 3]
        assert_array_equal(booster.predict(rows), boosters[0].predict(rows))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        (
            {"linear_trees": True, "objective": "xendcg"},
            "linear_trees=True; objective='rank_xendcg'",
        ),
        ({"objective": "regresion"}, "Unknown objective"),
        ({"metric": "multi_error"}, "does not suit"),
        ({"max_bin": 70_000}, r"^max_bin must be .* 65536\).* Got 70000"),
        ({"num_leaves": 7.5}, "num_leaves must be of the type int"),
        ({"objective": "multiclass"}, "num_class"),
        ({"objective": "multiclass", "num_class": 3}, r"in \[0, 3\)"),
        ({"early_stopping_rounds": 3}, "valid_sets"),
        ({"device": "tpu"}, "device='tpu'"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(params, cause):
    with pytest.raises(ValueError, match=cause):
        lgb.train(params, lgb.Dataset(X, Y), 2)


def test_a_name_that_lightgbm_ignores_gets_a_warning():
    with pytest.warns(UserWarning, match="Unknown parameter: num_leafs, silent"):
        assert lgb.train({"num_leafs": 3, "silent": 1}, lgb.Dataset(X, Y), 2).num_trees() == 2


def test_other_arguments_are_refused_by_name_too():
    booster = lgb.train({"force_col_wise": True, "use_missing": "true"}, lgb.Dataset(X, Y), 2)
    calls = {
        "position": lambda: lgb.train({}, lgb.Dataset(X, Y, position=Y)),
        "Booster.shuffle_models": lambda: booster.shuffle_models(),
        "support Sequence": lambda: lgb.Sequence,
    }
    for cause, call in calls.items():
        with pytest.raises((ValueError, AttributeError), match=cause):
            call()


@pytest.mark.parametrize("listed", ["auto", []])
def test_ordinal_columns_are_split_by_their_codes(listed):
    (rows, y), new = frame(), frame(200, seed=1)[0]
    rows["grade"] = rows["grade"].cat.reorder_categories([10, 20, 30, 40])
    for name in ("city", "grade") if listed == "auto" else ():
        rows[name] = rows[name].cat.as_ordered()
    rows, new = rows[["city", "grade"]], new[["city", "grade"]]

    def run(library):
        training = library.Dataset(rows, y, categorical_feature=listed)
        return library.train(QUIET, training, 5, [training.create_valid(new, y[:200])])

    ours, theirs = run(lgb), run(lightgbm)
    assert ours.best_score["valid_0"] == pytest.approx(dict(theirs.best_score["valid_0"]))
    for model in (ours, lightgbm.Booster(model_str=ours.model_to_string())):
        assert_allclose(model.predict(new), theirs.predict(new), rtol=1e-6)


def test_a_negative_code_is_missing():
    rows, y = matrix()
    coded = rows.copy()
    coded[:, 1] = np.nan_to_num(rows[:, 1], nan=-1)
    with pytest.warns(UserWarning, match="negative value in categorical features.*column 1"):
        texts = [
            lgb.train({}, lgb.Dataset(data, y, categorical_feature=[1]), 5).model_to_string()
            for data in (rows, coded)
        ]
    assert texts[0] == texts[1]


def test_a_loaded_model_keeps_lightgbms_numbers_for_its_leaves():
    theirs = run_script(lightgbm, "multiclass")[0]
    loaded = lgb.Booster(model_str=theirs.model_to_string())
    for model in (loaded, lightgbm.Booster(model_str=loaded.model_to_string())):
        assert_array_equal(model.predict(X, pred_leaf=True), theirs.predict(X, pred_leaf=True))
