"""Scores between rounds: on the device, for several sets, and from the model so far."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import (
    brier_score_loss,
    get_scorer,
    make_scorer,
    mean_poisson_deviance,
    roc_auc_score,
)
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import breakeven as be
from breakeven.boosting import gbdt
from breakeven.boosting.auc import MannWhitneyAuc
from breakeven.cuda import gpu
from breakeven.data.memory import GpuMemory, HostMemory
from tests.boosting.samples import (
    Classifier,
    Ranker,
    Regressor,
    assert_same_model,
    classes_of,
    regression_data,
)

X, Y = regression_data(900)
WEIGHTS = np.random.default_rng(0).exponential(size=len(Y)).round()
ERRORS = [f"neg_{name}_error" for name in ("mean_squared", "root_mean_squared", "mean_absolute")]
ERRORS += ["neg_mean_absolute_percentage_error", "r2"]
TASKS = {
    "binary": (
        Classifier(),
        Y > 0,
        ["roc_auc", "average_precision", "accuracy", "neg_log_loss", "f1"],
    ),
    "classes": (Classifier(), classes_of(Y, 4), ["accuracy", "neg_log_loss", "roc_auc_ovr"]),
    "targets": (Regressor(), np.c_[Y, X[:, 0]], ERRORS),
    "gamma": (Regressor("gamma"), np.exp(Y), ERRORS),
    "rates": (Regressor("cross_entropy"), 1 / (1 + np.exp(Y)), ERRORS),
}


@pytest.mark.parametrize("task", TASKS)
def test_metrics_of_several_sets_equal_scikit_learns(device, task):
    model, y, names = TASKS[task]
    model = clone(model).set_params(max_iter=2, max_leaf_nodes=6, device=device)
    sets = [(X[500:700], y[500:700]), {"X": X[600:], "y": y[600:], "sample_weight": WEIGHTS[600:]}]
    model.fit(X[:500], y[:500], eval_set=sets, eval_metric=names)
    plain, weighted = model.evals_result_
    for name in names:
        scorer = get_scorer(name)
        assert len(plain[name]) == 2
        assert_allclose(plain[name][-1], scorer(model, *sets[0]), rtol=1e-11)
        assert_allclose(
            weighted[name][-1],
            scorer(model, X[600:], y[600:], sample_weight=WEIGHTS[600:]),
            rtol=1e-11,
        )


@pytest.mark.parametrize("task", ["binary", "classes"])
def test_each_round_of_a_batch_is_scored_on_its_own_trees(device, task, monkeypatch):
    def n_rounds(model, X, y):
        return len(list(model.staged_predict(X[:1].copy())))

    monkeypatch.setattr(gbdt, "_SECONDS_PER_BATCH", 1e3)
    model, y, names = TASKS[task]
    model = clone(model).set_params(max_iter=4, max_leaf_nodes=3, scoring=n_rounds, device=device)
    model.fit(X[:500], y[:500], eval_set=[(X[500:], y[500:])], eval_metric=names[:3])
    assert model.validation_score_.tolist() == model.train_score_.tolist() == [0, 1, 2, 3, 4]
    shorter = clone(model).set_params(max_iter=3, device="cpu").fit(X[:500], y[:500])
    for name, values in model.evals_result_[0].items():
        assert_allclose(values[2], get_scorer(name)(shorter, X[500:], y[500:]), rtol=1e-11)


@pytest.mark.parametrize(("n_rows", "share"), [(2, 0.5), (5000, 0.01), (13_001, 0.6)])
def test_auc_of_many_rounds_with_ties_equals_scikit_learns(device, n_rows, share):
    rng = np.random.default_rng(0)
    y = rng.permutation(n_rows) < share * n_rows
    scores = rng.normal(size=(3, n_rows)) + y
    scores[1], scores[2] = scores[1].round(), 1 + np.finfo(float).eps * (scores[2] > 0)
    memory = HostMemory() if device == "cpu" else GpuMemory(gpu.start_gpu())
    auc = MannWhitneyAuc(np.flatnonzero(~y), np.flatnonzero(y), memory)
    expected = [roc_auc_score(y, row) for row in scores]
    assert_allclose(auc.of_rounds(memory.to_device(scores)), expected, rtol=1e-14)


def test_only_the_first_set_decides(device):
    model = Regressor(max_iter=30, max_leaf_nodes=3, n_iter_no_change=2, device=device)
    expected = clone(model).fit(X[:300], Y[:300], X_val=X[300:], y_val=-Y[300:])
    model.fit(X[:300], Y[:300], eval_set=[(X[300:], -Y[300:]), (X, 50 * Y)])
    assert_same_model(model, expected)
    assert_allclose(
        model.evals_result_[0]["neg_mean_squared_error"], 2 * model.validation_score_[1:]
    )


def test_stopping_on_auc_fetches_no_predictions(card):
    X, y = regression_data(10_000, 2)
    model = Classifier(max_leaf_nodes=2, scoring="roc_auc", device="cuda")
    fits = (model.set_params(max_iter=n).fit(X, y > 0, X_val=X, y_val=y > 0) for n in (1, 3))
    first, second = (fitted.report_.bytes_moved for fitted in fits)
    assert second - first < len(y)


@pytest.mark.parametrize("boosting_type", ["gbdt", "dart", "rf"])
def test_a_callback_predicts_with_the_model_so_far(device, boosting_type):
    options = {"subsample": 0.6, "drop_rate": 0.9, "skip_drop": 0, "max_leaf_nodes": 6}
    model = Regressor(boosting_type=boosting_type, **options, random_state=0, device=device)
    seen, rounds = [], []
    model.set_params(max_iter=3).fit(
        X, Y, callback=lambda state: seen.append(state.model.predict(X))
    )
    assert_array_equal(
        seen[1], model.set_params(max_iter=2).fit(X, Y, callback=rounds.append).predict(X)
    )
    assert_allclose(rounds[1].train_loss, np.mean((seen[1] - Y) ** 2) / 2)
    with pytest.raises(RuntimeError, match="within the callback"):
        rounds[0].model.predict(X)


@pytest.mark.parametrize(
    "scoring", ["neg_mean_poisson_deviance", ["neg_mean_poisson_deviance", "r2"]]
)
def test_a_search_scores_with_the_offset(scoring):
    counts, offset = np.exp(Y + X[:, 4]).round(), X[:, 4]
    name = "score" if isinstance(scoring, str) else scoring[0]
    options = {"scoring": scoring, "cv": 2, "refit": name != "score" and name}
    search = be.GridSearchCV(Regressor("poisson"), {"max_iter": [3]}, **options)
    found = search.fit(X, counts, offset=offset).cv_results_[f"split0_test_{name}"][0]
    train, test = next(KFold(2).split(X))
    model = Regressor("poisson", max_iter=3).fit(X[train], counts[train], offset=offset[train])
    assert found == -mean_poisson_deviance(
        counts[test], model.predict(X[test], offset=offset[test])
    )


@pytest.mark.parametrize("prefix", ["", "last__"])
@pytest.mark.parametrize("name", ["offset", "groups"])
def test_a_search_of_a_pipeline_equals_that_of_its_last_step(name, prefix):
    model, y = (Regressor(), Y) if name == "offset" else (Ranker(), classes_of(Y, 3))
    values = X[:, 4] if name == "offset" else np.arange(len(y)) // 10
    pipeline = Pipeline([("first", FunctionTransformer(np.negative)), ("last", model)])
    search = be.GridSearchCV(pipeline, {"last__max_iter": [1, 3]}, cv=2, error_score="raise")
    search.fit(X, y, **{prefix + name: values})
    plain = be.GridSearchCV(model, {"max_iter": [1, 3]}, cv=2).fit(-X, y, **{name: values})
    assert_array_equal(*(found.cv_results_["mean_test_score"] for found in (search, plain)))
    best, offset = plain.best_estimator_, {"offset": values} if name == "offset" else {}
    assert search.score(X, y, **{name: values}) == best.score(-X, y, **{name: values})
    assert_array_equal(search.predict(X, **offset), best.predict(-X, **offset))


def test_average_precision_is_that_of_the_label_1():
    y = (Y > 1) + 1
    model = Classifier(max_iter=2).fit(X, y, eval_set=[(X, y)], eval_metric="average_precision")
    expected = get_scorer("average_precision")(model, X, y)
    assert_allclose(model.evals_result_[0]["average_precision"][-1], expected)


def test_two_sparse_labels_are_not_taken_for_two_classes():
    model = Classifier(max_iter=2).fit(X, scipy.sparse.csr_array(labels := X[:, :2] > 0))
    expected = brier_score_loss(labels.ravel(), model.predict_proba(X).ravel())
    scorer = make_scorer(lambda y, p: np.mean((y - p) ** 2), response_method="predict_proba")
    assert_allclose(scorer(model, X, labels), expected)


def test_a_custom_loss_may_overwrite_its_arguments():
    def loss(y, raw):
        y -= raw
        return -y, np.ones_like(raw)

    expected = Regressor(lambda y, raw: (raw - y, np.ones_like(raw)), max_iter=3).fit(X, Y)
    assert_same_model(Regressor(loss, max_iter=3).fit(X, Y), expected)
