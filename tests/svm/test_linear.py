"""The linear SVMs, compared with LIBLINEAR and with other solvers of the same objectives."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection, svm
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import breakeven as be
from breakeven.svm.linear import blocks, cost, training

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 9)) * (RANDOM.random((120, 9)) < 0.6)
Y = X[:, 0] - 2 * X[:, 1] + 0.5 + RANDOM.normal(size=120)
LABELS, WEIGHTS = np.array(list("abc"))[np.digitize(Y, [-0.5, 2])], RANDOM.integers(4, size=120)
MODELS = [
    be.LinearSVC(class_weight={"a": 3}),
    be.LinearSVC(loss="hinge", intercept_scaling=5, C=0.3),
    be.LinearSVC(penalty="l1", C=0.05, fit_intercept=False),
    be.LinearSVR(epsilon=0.2),
    be.LinearSVR(epsilon=0.2, loss="squared_epsilon_insensitive"),
]


def liblinear(model):
    parameters = model.get_params() | {"tol": 1e-10, "max_iter": 10**6, "random_state": 0}
    del parameters["device"]
    return getattr(svm, type(model).__name__)(**parameters)


def objective(model, X, y, weights=1):
    """The sum over the model's binary problems."""
    coef, intercept = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    scores, weights = X @ coef.T + intercept, np.reshape(weights, (-1, 1))
    if is_classifier(model):
        is_positive = y[:, None] == model.classes_[-len(coef) :]
        residuals = 1 - np.where(is_positive, scores, -scores)
        factors = [(model.class_weight or {}).get(label, 1) for label in y]
        weights = weights * np.where(is_positive, np.c_[factors], 1)
    else:
        residuals = abs(scores - y[:, None]) - model.epsilon
    losses = residuals.clip(0) ** (1 + model.loss.startswith("squared"))
    w = np.r_[coef.ravel(), intercept / model.intercept_scaling]
    penalty = abs(w).sum() if getattr(model, "penalty", "") == "l1" else w @ w / 2
    return penalty + model.C * (weights * losses).sum()


@pytest.mark.filterwarnings("ignore:Liblinear failed")
@pytest.mark.parametrize("is_sparse", [False, True], ids=["cholesky", "sparse cg"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_objective_is_liblinears(device, model, is_sparse, monkeypatch):
    monkeypatch.setattr(cost, "_MAX_MATRIX_COLUMNS", 0 if is_sparse else 100)
    rows, y = scipy.sparse.csr_array(X) if is_sparse else X, LABELS if is_classifier(model) else Y
    model, expected = clone(model).set_params(device=device), liblinear(model).fit(X, y, WEIGHTS)
    model.fit(rows, y, WEIGHTS)
    assert_allclose(*(objective(m, X, y, WEIGHTS) for m in (model, expected)), rtol=2e-5)
    assert_array_equal(abs(model.coef_) > 0, abs(expected.coef_) > 1e-9)
    exported, method = (
        model.to_sklearn(),
        "decision_function" if is_classifier(model) else "predict",
    )
    assert_allclose(getattr(model, method)(rows), getattr(exported, method)(X), atol=1e-12)
    assert not is_classifier(model) or (model.predict(rows) == exported.predict(X)).all()


@pytest.mark.filterwarnings("ignore:Liblinear failed")
@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"C": 1e3}], ids=str)
def test_unscaled_columns_reach_a_minimum(options):
    X, y = load_breast_cancer(return_X_y=True)
    model = be.LinearSVC(**options).fit(X, y)
    found = objective(model, X, y)
    assert found <= objective(liblinear(model).set_params(max_iter=3000).fit(X, y), X, y) * 1.00001
    assert found <= objective(clone(model).set_params(tol=1e-9).fit(X, y), X, y) * 1.0001


def test_the_hinge_on_columns_of_hundreds_of_thousands():
    rng = np.random.default_rng(2)
    X = np.c_[rng.lognormal(12, 0.5, 2000), rng.lognormal(8, 1, 2000) * (rng.random(2000) < 0.1)]
    y = X[:, 1] + 2000 * rng.normal(size=2000) > 3000
    # The weights of such columns add next to nothing to the penalty, so scaling changes little.
    expected = liblinear(be.LinearSVC(loss="hinge")).fit(X / 1e4, y)
    expected.coef_ /= 1e4
    model = be.LinearSVC(loss="hinge").fit(X, y)
    assert objective(model, X, y) <= objective(expected, X, y)


def test_the_hinge_on_columns_of_trillions():
    rng = np.random.default_rng(0)
    X = rng.lognormal(24, 3, (200, 1)) * rng.lognormal(0, 0.3, (200, 6))
    X, y = X[:, :-1], X[:, -1] > np.median(X[:, -1])
    model, signs = be.LinearSVC(loss="hinge").fit(X, y), np.where(y, 1, -1)

    def best_objective(intercept):
        """Only the intercept adds to the penalty, so the rest is a linear program."""
        rows, costs = np.c_[signs[:, None] * X / 1e10, np.eye(200)], [0] * 5 + [1] * 200
        bounds = [(None, None)] * 5 + [(0, None)] * 200
        losses = scipy.optimize.linprog(costs, -rows, signs * intercept - 1, bounds=bounds).fun
        return intercept**2 / 2 + losses

    expected = scipy.optimize.minimize_scalar(best_objective).fun
    assert_allclose(objective(model, X, y), expected, rtol=2e-5)


@pytest.mark.filterwarnings("ignore:Liblinear failed")
def test_the_l1_penalty_on_huge_columns_that_are_nearly_dependent():
    rng = np.random.default_rng(0)
    X = rng.lognormal(15, 2, (200, 1)) * rng.normal(1.02, 0.005, (200, 16)).cumprod(axis=1)
    X, y = X[:, :-1], X[:, -1] > np.median(X[:, -1])
    model = be.LinearSVC("l1").fit(X, y)
    # Such columns' weights add next to nothing to the penalty, so LIBLINEAR can use another basis.
    basis = np.linalg.inv(np.linalg.qr(X).R) * 1e9
    expected = liblinear(model).set_params(tol=1e-6).fit(X @ basis, y)
    expected.coef_ = expected.coef_ @ basis.T
    assert objective(model, X, y) <= objective(expected, X, y) * 1.00001


@pytest.fixture(params=["newton", "descent"])
def method(request, monkeypatch):
    """Make a fit of wide rows end in one method."""
    if request.param == "newton":
        monkeypatch.setattr(cost, "descent_passes", lambda *arguments: 0)
    else:
        monkeypatch.delattr(training, "NewtonSolver")


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_separable_wide_rows_far_from_the_origin(method, loss):
    rng = np.random.default_rng(1)
    X = rng.lognormal(3, 1, (150, 2000)) * rng.lognormal(size=2000)
    y = X[:, :20] @ rng.normal(size=20) > 0
    model = be.LinearSVC(loss=loss, device="cpu").fit(X, y)
    assert model.n_iter_ < 60
    # With so small an objective, the margin is in effect hard, and the dual is least squares.
    rows = np.c_[X, np.ones(150)] * np.where(y, 1, -1)[:, None]
    factor = np.linalg.cholesky(rows @ rows.T)
    duals, _ = scipy.optimize.nnls(factor.T, np.linalg.solve(factor, np.ones(150)))
    assert_allclose(objective(model, X, y), duals.sum() / 2, rtol=2e-5)


@pytest.mark.parametrize("model", [*MODELS, be.LinearSVC(penalty="l1", C=5)], ids=repr)
def test_wide_rows_with_weights_and_empty_rows(method, model):
    rows = scipy.sparse.random_array((120, 600), density=0.004, rng=0, format="csr")
    model, y = clone(model).set_params(fit_intercept=False), LABELS if is_classifier(model) else Y
    expected = liblinear(model).fit(rows, y, WEIGHTS)
    model.set_params(device="cpu").fit(rows, y, WEIGHTS)
    assert_allclose(*(objective(m, rows, y, WEIGHTS) for m in (model, expected)), rtol=2e-5)


@pytest.mark.parametrize("C", [1, 100])
def test_the_l1_penalty_on_wide_correlated_columns(C, monkeypatch):
    monkeypatch.delattr(training, "NewtonSolver")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 400)) + 0.3 * rng.normal(size=(60, 400)) + 5
    signs = rng.choice([-1, 1], 60)
    model = be.LinearSVC("l1", C=C, device="cpu").fit(X, signs)
    # Any feasible point of the dual problem bounds the minimum from below.
    duals = 2 * C * (1 - signs * model.decision_function(X)).clip(0)
    duals /= max(abs(signs * duals @ np.c_[X, np.ones(60)]).max(), 1)
    assert_allclose(objective(model, X, signs), (duals - duals**2 / (4 * C)).sum(), rtol=2e-5)


def test_the_l1_penalty_on_wide_rows_is_planned_for_the_cpu():
    plan = be.explain(be.LinearSVC("l1"), (500, 20_000), gpu="H100")
    assert plan.phases["cpu"]["solve"] < plan.phases["cuda"]["solve"]


def test_newtons_method_on_wide_rows(device, monkeypatch):
    monkeypatch.setattr(cost, "_MIN_WIDE_COLUMNS", 0)
    rows, y = RANDOM.normal(size=(12, 40)) + 3, LABELS[:12] == "a"
    model = be.LinearSVC(device=device).fit(rows, y)
    expected = liblinear(model).fit(rows, y)
    assert_allclose(*(objective(m, rows, y) for m in (model, expected)), rtol=2e-5)


def test_a_path_goes_on_by_newtons_method_where_descent_is_too_slow(monkeypatch):
    rows, Cs, solved = np.c_[X + 100, np.zeros((120, 200))], [1e-7, 1], []
    solve = training.NewtonSolver.solve
    monkeypatch.setattr(
        training.NewtonSolver, "solve", lambda *own: solved.append(own[1]) or solve(*own)
    )
    search = be.GridSearchCV(be.LinearSVC(device="cpu"), {"C": Cs}, cv=2, refit=False)
    search.fit(rows, LABELS)
    assert solved == Cs[1:]
    expected = model_selection.GridSearchCV(be.LinearSVC(), {"C": Cs}, cv=2).fit(X + 100, LABELS)
    assert_allclose(*(found.cv_results_["mean_test_score"] for found in (search, expected)))


def test_wide_text_reaches_liblinears_objective(method):
    counts = scipy.sparse.random_array((1500, 7000), density=0.003, rng=0, format="csr")
    y = counts @ RANDOM.normal(size=7000) + RANDOM.normal(size=1500)
    for model in (be.LinearSVC(), be.LinearSVC(loss="hinge"), be.LinearSVC("l1"), *MODELS[3:]):
        own = np.digitize(y, [-1, 1]) if is_classifier(model) else y
        fitted = (
            clone(model).set_params(device="cpu").fit(counts, own),
            liblinear(model).fit(counts, own),
        )
        assert_allclose(*(objective(m, counts, own) for m in fitted), rtol=2e-5)


def test_streamed_float32_rows_and_one_problem_at_a_time(device, as_parquet, monkeypatch):
    expected = be.LinearSVC(device="cpu").fit(X.astype(np.float32).astype(float), LABELS)
    monkeypatch.setattr(blocks, "MAX_RESIDENT_FRACTION", 0)
    monkeypatch.setattr(cost, "_MAX_BATCH_SIZE", 1)
    model = be.LinearSVC(device=device).fit(as_parquet(X.astype(np.float32)), LABELS)
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[3]], ids=repr)
def test_a_search_is_one_batch_with_the_scores_of_single_fits(device, model):
    y, grid = LABELS if is_classifier(model) else Y, {"C": [10, 0.01, 1], "tol": [1e-8]}
    expected = model_selection.GridSearchCV(model, grid, cv=2).fit(X, y)
    search = be.GridSearchCV(clone(model).set_params(device=device), grid, cv=2).fit(X, y)
    assert "other fits" not in search.report_.phases
    scores = (found.cv_results_["mean_test_score"] for found in (search, expected))
    assert_allclose(*scores, atol=1e-4)


def test_bad_values_are_refused_by_column(device):
    model = be.LinearSVR(device=device).fit(X, Y)
    for value, name in ((np.nan, "NaN"), (np.inf, "infinity")):
        bad = X.copy()
        bad[7, 3] = value
        for call in (lambda bad=bad: model.fit(bad, Y), lambda bad=bad: model.predict(bad)):
            with pytest.raises(ValueError, match=f"{name}.* column 3"):
                call()


def test_too_few_iterations_give_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        be.LinearSVC(max_iter=1).fit(X, LABELS)


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
@pytest.mark.parametrize("scale", [0, 1e-9, 1e9])
def test_targets_of_any_size(loss, scale):
    C = 1e4 * (1 if loss.startswith("squared") else scale or 1)
    model = be.LinearSVR(loss=loss, C=C).fit(X, scale * (X[:, 0] + 2))
    assert_allclose(model.predict(X), scale * (X[:, 0] + 2), rtol=0, atol=1e-3 * scale)


@parametrize_with_checks([be.LinearSVC(), be.LinearSVR()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
