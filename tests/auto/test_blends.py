"""A blend is the weighted mean of its fold models, in every form that it can take."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import breakeven as be
from breakeven.auto.automl import estimators
from breakeven.auto.automl.folds import Dataset, LabeledRows
from breakeven.auto.automl.selection import RowScorer, select_scale, select_weights
from breakeven.auto.automl.svm_features import SvmFeatures
from breakeven.auto.automl.trees import forest_as_raw
from breakeven.auto.metrics import Metric
from breakeven.trees.predictor import predict_directly
from tests.auto.samples import NEW, TASKS, X, Y, outputs


def from_raw(raw, model):
    if not is_classifier(model):
        return raw[:, 0]
    return softmax(raw, axis=1) if raw.shape[1] > 1 else expit(np.hstack([-raw, raw]))


def member_raw(member, features):
    """Predict with one fold's model alone."""
    _, fold, model, uses_statistics = member
    if not hasattr(model, "C"):
        statistics = (own.transform(features) for own in fold.statistics(uses_statistics))
        predict = getattr(model, "decision_function", model.predict)
        return predict(np.hstack([features, *statistics])).reshape(len(features), -1)
    scaled = SvmFeatures.fit(fold.data.rows.X, fold.data.n_levels).transform(features)
    if not is_classifier(model):
        return Y.mean() + Y.std() * model.predict(scaled)[:, None]
    if isinstance(model, be.LinearSVC):
        return scaled @ model.coef_.T + model.intercept_
    logs = np.log(model.predict_proba(scaled).clip(1e-4))
    return logs if logs.shape[1] > 2 else np.diff(logs)


@pytest.mark.parametrize("task", TASKS)
def test_a_blend_predicts_the_mean_of_its_members_in_every_form(
    task, every_recipe, monkeypatch, tmp_path
):
    (cls, y), members, blend = TASKS[task], [], estimators.blend
    monkeypatch.setattr(
        estimators, "blend", lambda own, fitter: members.extend(own) or blend(own, fitter)
    )
    model = cls("best", cv=3).fit(X, y)
    kinds = {row["estimator"][:3] for row in model.leaderboard_ if row["weight"]}
    assert kinds - {"SVC", "SVR"} == {"His", "Ran", "Ext", "Lin"} and len(kinds) == 5
    assert {len(own.features) for own in model._encoder.statistics} == {1, 2}
    features = model._encoder._replace(statistics=()).transform(pa.table(NEW), True)
    expected = from_raw(sum(own.weight * member_raw(own, features) for own in members), model)
    assert_allclose(outputs(model, NEW), expected, rtol=1e-9)

    be.save(model, tmp_path / "model")
    for copy in be.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(outputs(copy, NEW), outputs(model, NEW))
        assert copy.leaderboard_ == model.leaderboard_

    feed = {name: NEW[name].fillna("").to_numpy(object) for name in ("shop", "item")}
    feed |= {name: NEW[name].to_numpy() for name in ("size", "noise")}
    feed["placed"] = (NEW.placed - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    (found,) = session.run(["predict_proba" if is_classifier(model) else "predict"], feed)
    assert_allclose(found, expected, rtol=1e-6)
    with pytest.raises(TypeError, match="use_svms=False"):
        be.TreeExplainer(model)


@pytest.mark.parametrize("task", TASKS)
def test_shap_values_of_the_original_columns_add_up(task, every_recipe):
    cls, y = TASKS[task]
    explainer = be.TreeExplainer(model := cls("best", cv=2, use_svms=False).fit(X, y))
    values = explainer.shap_values(NEW[:20])
    assert values.shape[:2] == (20, X.shape[1])
    raw = (values.sum(axis=1) + explainer.expected_value).reshape(20, -1)
    assert_allclose(from_raw(raw, model), outputs(model, NEW[:20]), atol=1e-5)
    pairs = explainer.shap_interaction_values(NEW[:3])
    assert_allclose(pairs.sum(axis=2), values[:3], atol=1e-5)
    assert abs(values[:, -1]).mean() < abs(values[:, 3]).mean() / 3  # "noise" against "item"


def test_a_blend_of_svms_alone_saves_and_predicts(tmp_path):
    rows = np.random.default_rng(0).normal(size=(400, 8))
    y = rows.sum(axis=1)
    model = be.AutoRegressor("best", cv=2).fit(rows[:150], y[:150])
    assert {row["estimator"] for row in model.leaderboard_ if row["weight"]} <= {"SVR", "LinearSVR"}
    be.save(model, tmp_path / "model")
    assert be.load(tmp_path / "model").score(rows[150:], y[150:]) > 0.9
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    (found,) = session.run(None, {f"x{i}": column for i, column in enumerate(rows.T.copy())})
    assert_allclose(found, model.predict(rows), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_forest_becomes_the_geometric_mean_of_its_smoothed_trees(n_classes):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(90, 3)), rng.integers(n_classes, size=90)
    forest = be.RandomForestClassifier(4, min_samples_leaf=3, random_state=0).fit(rows, y)
    trees = [own.predict_proba(rows) for own in forest.to_sklearn().estimators_]
    logs = np.log(np.bincount(y) / 90 + 6 * np.array(trees)).mean(axis=0)
    raw = predict_directly(forest_as_raw(forest, LabeledRows(rows, y, None)), rows)
    assert_allclose(raw, logs if n_classes > 2 else np.diff(logs), atol=1e-5)


def test_selection_finds_the_weights_that_cancel_errors():
    class SquaredError:
        def loss(self, raw):
            return np.square(raw).mean()

    error, noise = np.random.default_rng(0).normal(size=(2, 500))
    assert_allclose(select_weights([error, 5 * noise, -3 * error], SquaredError()), [0.75, 0, 0.25])


@pytest.mark.parametrize("true_scale", [1.3, 5])
def test_margins_are_scaled_to_logits(true_scale):
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(20_000, 1))
    y = (rng.random(20_000) < expit(true_scale * margins[:, 0])).astype(int)
    data = Dataset(LabeledRows(margins, y, None), 2, {})
    scorer = RowScorer.for_rows(data, np.arange(len(y)), Metric.accuracy)
    assert select_scale(margins, scorer) == pytest.approx(true_scale, rel=0.06)


def test_linear_classes_are_predicted_as_well_as_by_logistic_regression(few_rounds):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3300, 12))
    y = np.argmax(rows @ rng.normal(size=(12, 3)) + rng.gumbel(size=(3300, 3)), axis=1)
    ours, oracle = (
        log_loss(y[300:], model.fit(rows[:300], y[:300]).predict_proba(rows[300:]))
        for model in (be.AutoClassifier("best"), LogisticRegression())
    )
    assert ours < 1.05 * oracle


def test_a_seed_fixes_the_model_on_any_device_and_threads(device, few_rounds):
    def fit(device, n_threads, seed=0):
        with be.config(n_threads=n_threads):
            model = be.AutoRegressor(cv=2, random_state=seed, device=device).fit(X[:300], Y[:300])
        assert model.report_.device == device
        return model.set_params(device="cpu").predict(NEW)

    assert_array_equal(fit(device, 2), expected := fit("cpu", 1))
    assert not np.array_equal(fit("cpu", 1, seed=1), expected)
