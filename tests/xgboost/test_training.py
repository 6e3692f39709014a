"""`train`, `cv`, the callbacks and the estimators against XGBoost's."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error

import breakeven as be
import breakeven.xgboost as xgb
from breakeven.boosting.cuda.backend import CudaBoostingBackend
from tests.xgboost.samples import BINARY, CLASSES, SMALL, WEIGHTS, X_VAL, Y_VAL, X, Y, predict

STUMPS = {"max_depth": 1, "nthread": 1}  # New rows then take the same side in both libraries.


def both(script):
    """Run a script with breakeven's module and with XGBoost."""
    return script(xgb), script(xgboost)


def assert_same_history(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        pd.testing.assert_frame_equal(
            pd.DataFrame(found[name]), pd.DataFrame(expected[name]), rtol=1e-4
        )


@pytest.mark.parametrize("metrics", ["rmse", ["rmse", "mae"]])
@pytest.mark.parametrize("options", [{}, {"save_best": True}, {"min_delta": 0.01}])
def test_early_stopping_matches_xgboost(metrics, options, device, capsys):
    def script(library):
        data, history = library.DMatrix(X[:200], Y[:200]), {}
        evals = [(data, "train"), (library.DMatrix(X_VAL, Y_VAL), "valid")]
        params = STUMPS | {
            "eta": 1,
            "eval_metric": metrics,
            "device": device if library is xgb else "cpu",
        }
        callbacks = [library.callback.EarlyStopping(rounds=4, **options)]
        booster = library.train(
            params,
            data,
            300,
            evals=evals,
            evals_result=history,
            verbose_eval=7,
            callbacks=callbacks,
        )
        return (
            booster,
            history,
            [line.split("\t")[0] for line in capsys.readouterr().out.splitlines()],
        )

    (ours, history, lines), (theirs, expected, their_lines) = both(script)
    assert_same_history(history, expected)
    assert (ours.best_iteration, ours.num_boosted_rounds()) == (
        theirs.best_iteration,
        theirs.num_boosted_rounds(),
    )
    assert ours.best_iteration < 100 and lines == their_lines
    assert_allclose(predict(ours), predict(theirs), atol=1e-4)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_custom_objective_and_metric_match_xgboost(n_classes, device):
    def objective(margins, data):
        targets = data.get_label()[:, None] == np.arange(3) if n_classes else data.get_label()
        return 2 * (margins - targets), np.full(margins.shape, 2.0)

    def script(library):
        data, history = library.DMatrix(X, CLASSES, weight=WEIGHTS), {}
        params = SMALL | {"num_class": n_classes, "disable_default_eval_metric": 1}
        params["device"] = device if library is xgb else "cpu"
        options = {
            "custom_metric": lambda margins, _: ("size", abs(margins).mean()),
            "evals_result": history,
        }
        return library.train(
            params, data, 3, evals=[(data, "a")], obj=objective, **options
        ), history

    (ours, history), (theirs, expected) = both(script)
    assert_same_history(history, expected)
    assert_allclose(*(predict(b, output_margin=True) for b in (ours, theirs)), atol=1e-4)


@pytest.mark.parametrize("first_change", [0, 9])
@pytest.mark.parametrize("change", [{"eta": 0.05}, {"max_depth": 1, "lambda": 99}])
def test_a_callback_can_change_parameters_and_use_the_model(change, first_change, device):
    def script(library):
        class Meddler(library.callback.TrainingCallback):
            def after_iteration(self, model, epoch, evals_log):
                seen.append(predict(model, X[:5]))
                if epoch == first_change:
                    model.set_param(change)

        data, seen = library.DMatrix(X, Y), []
        params = SMALL | {"max_depth": 2, "device": device if library is xgb else "cpu"}
        library.train(
            params, data, 14, evals=[(data, "a")], callbacks=[Meddler()], verbose_eval=False
        )
        return seen

    assert_allclose(*both(script), atol=1e-4)


def test_training_goes_on_from_a_model_and_reads_changed_labels():
    def script(library):
        data = library.DMatrix(X, Y)
        first = library.train(SMALL, data, 2)
        booster = library.train(SMALL | {"eta": 0.1}, data, 2, xgb_model=first.save_raw())
        booster.update(data, 4)
        data.set_label(-Y)
        booster.update(data, 5)
        assert (first.num_boosted_rounds(), booster.num_boosted_rounds()) == (2, 6)
        return predict(booster)

    assert_allclose(*both(script), atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stratified": True, "metrics": ["auc", "error"]},
        {"early_stopping_rounds": 2, "shuffle": False},
    ],
)
def test_cv_matches_xgboost(options, device):
    def script(library):
        params = STUMPS | {
            "objective": "binary:logistic",
            "eta": 1,
            "device": device if library is xgb else "cpu",
        }
        return library.cv(params, library.DMatrix(X[:900], BINARY[:900]), 40, seed=3, **options)

    ours, theirs = both(script)
    assert (len(ours) < 40) == ("early_stopping_rounds" in options)
    pd.testing.assert_frame_equal(ours, theirs, atol=2e-4)


@pytest.mark.parametrize(
    "name", ["XGBClassifier", "XGBRegressor", "XGBRanker", "XGBRFClassifier", "XGBRFRegressor"]
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_estimator_has_xgboosts_parameters(name):
    ours, theirs = both(
        lambda library: getattr(library, name)(rate_drop=0.1, enable_categorical=True, missing=0)
    )
    assert clone(ours).get_params() == theirs.get_params()


@pytest.mark.parametrize(
    ("name", "y", "params"),
    [
        ("XGBClassifier", BINARY, {"eval_metric": ["auc", "logloss"]}),
        ("XGBClassifier", CLASSES, {}),
        ("XGBClassifier", CLASSES, {"objective": "multi:softmax"}),
        ("XGBClassifier", np.c_[BINARY, Y < -1], {}),
        ("XGBRegressor", Y, {"eval_metric": mean_absolute_error}),
        ("XGBRegressor", Y, {"objective": lambda y, p: (p - y, np.ones(len(y)))}),
        ("XGBRFRegressor", Y, {"subsample": 1, "colsample_bynode": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_estimator_matches_xgboost(name, y, params, tmp_path):
    rows = pd.DataFrame(X, columns=list("abcde"))

    def script(library):
        model = getattr(library, name)(n_estimators=3, max_depth=3, **params)
        return model.fit(rows, y, eval_set=[(rows, y)], verbose=False)

    ours, theirs = both(script)
    assert_same_history(ours.evals_result(), theirs.evals_result())
    for attribute in ("feature_importances_", "intercept_", "n_features_in_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-3, atol=1e-6)
    assert_array_equal(ours.feature_names_in_, theirs.feature_names_in_)
    ours.save_model(tmp_path / "model.ubj")
    loaded = both(lambda library: getattr(library, name)())
    for model in loaded:
        model.load_model(tmp_path / "model.ubj")
    be.save(ours, tmp_path / "model.be")
    for model in (ours, *loaded, be.load(tmp_path / "model.be")):
        for method in ("predict", "predict_proba")[: 1 + hasattr(theirs, "classes_")]:
            assert_allclose(getattr(model, method)(rows), getattr(theirs, method)(rows), atol=1e-4)


def test_an_estimator_predicts_with_its_best_round():
    model = xgb.XGBRegressor(early_stopping_rounds=3, learning_rate=1, n_estimators=99)
    model.fit(X, Y, eval_set=[(X_VAL, Y_VAL)], verbose=False)
    assert model.get_booster().num_boosted_rounds() == model.best_iteration + 4
    assert np.sqrt(np.mean((model.predict(X_VAL) - Y_VAL) ** 2)) == pytest.approx(model.best_score)


def test_a_ranker_takes_its_queries_in_any_form():
    frame, qid = pd.DataFrame(X, columns=list("abcde")), np.arange(len(Y)) // 20
    forms = (frame, {"qid": qid}), (frame, {"group": np.bincount(qid)}), (frame.assign(qid=qid), {})
    models = [
        xgb.XGBRanker(n_estimators=9).fit(rows, CLASSES, **queries) for rows, queries in forms
    ]
    for model in models:
        assert_array_equal(model.predict(frame), models[0].predict(frame))
    theirs = xgboost.XGBRanker(n_estimators=9).fit(frame, CLASSES, qid=qid)
    assert models[0].score(frame.assign(qid=qid), CLASSES) == pytest.approx(
        theirs.score(frame.assign(qid=qid), CLASSES), abs=0.01
    )


def test_batches_make_the_same_matrix_as_the_whole():
    class Batches(xgb.DataIter):
        def reset(self):
            self.parts = iter(np.array_split(np.arange(len(Y)), 3))

        def next(self, input_data):
            rows = next(self.parts, None)
            return rows is not None and not input_data(data=X[rows], label=Y[rows])

    joined, whole = (
        xgb.train(SMALL, data, 2) for data in (xgb.QuantileDMatrix(Batches()), xgb.DMatrix(X, Y))
    )
    assert joined.save_raw() == whole.save_raw()


def test_the_importance_plot_has_a_bar_for_each_used_feature():
    from matplotlib.figure import Figure

    booster = xgb.train(SMALL, xgb.DMatrix(X, Y, feature_names=["a $x$", *"bcde"]), 3)
    axes = xgb.plot_importance(booster, Figure().add_subplot())
    bars = {
        label.get_text(): bar.get_width()
        for label, bar in zip(axes.get_yticklabels(), axes.patches, strict=True)
    }
    assert bars == booster.get_score()
    assert (
        xgb.to_graphviz(booster, tree_idx=2).source.count("->")
        == booster.get_dump()[2].count("\n") - 1
    )


@pytest.mark.parametrize(
    ("params", "y"),
    [
        ({"objective": "binary:logistic", "eval_metric": ["error", "auc"]}, BINARY),
        ({"objective": "multi:softprob", "num_class": 3, "eval_metric": "merror"}, CLASSES),
    ],
)
def test_a_gpu_scores_rounds_in_batches_as_the_cpu_does_one_by_one(params, y, card, monkeypatch):
    monkeypatch.setattr("breakeven.boosting.gbdt._SECONDS_PER_BATCH", 1e6)
    sizes, boost = [], CudaBoostingBackend.boost

    def counting(backend, request):
        sizes.append(len(request.tree_columns))
        return boost(backend, request)

    monkeypatch.setattr(CudaBoostingBackend, "boost", counting)
    data, common = xgb.DMatrix(X[:400], y[:400]), {"max_depth": 2, "subsample": 0.8}
    tables = [xgb.cv(params | common | {"device": own}, data, 6, 2) for own in ("cpu", "cuda")]
    assert tables[0].equals(tables[1])
    assert sorted(sizes) == [1, 1, 5, 5]
