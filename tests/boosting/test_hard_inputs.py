"""Boosting at its defaults, on inputs that make a Newton step diverge or a quantile stall."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_pinball_loss

import breakeven.lightgbm as lgb
from tests.boosting.samples import REGRESSION_LOSSES, Classifier, Regressor, assert_same_model
from tests.hard_inputs import awkward_target, rare_classes


def training_losses(model, X, y):
    """Fit, and return the loss of the constant model and then the loss after each round."""
    model.set_params(early_stopping=True, validation_fraction=None, n_iter_no_change=100)
    return -model.fit(X, y).train_score_


@pytest.mark.parametrize(("seed", "learning_rate"), [(0, 0.1), (1, 0.1), (2, 0.3), (3, 0.3)])
def test_the_log_loss_never_climbs_with_rare_classes(seed, learning_rate):
    losses = training_losses(
        Classifier(learning_rate=learning_rate, max_iter=40), *rare_classes(seed)
    )
    assert (losses <= 1.05 * np.minimum.accumulate(losses)).all()
    assert losses[-1] < losses[0] / 2


def test_without_the_bound_the_same_fit_diverges():
    X, y = rare_classes(0)
    model = Classifier(max_delta_step=0, max_iter=40)
    losses = training_losses(model, X, y)
    assert losses[-1] > losses[0]
    # A root without hessian must take no step, or raw predictions would reach 1e28.
    assert abs(model.decision_function(X)).max() < 1e8


def test_lightgbms_classifier_does_not_diverge_either():
    X, y = rare_classes(0)
    probabilities = lgb.LGBMClassifier(n_estimators=40).fit(X, y).predict_proba(X)
    assert log_loss(y, probabilities) < 0.6


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
@pytest.mark.parametrize("seed", range(8))
def test_training_ends_below_the_constant_models_loss(seed, loss):
    X, y = awkward_target(seed)
    model = Regressor(loss, quantile=0.9, max_iter=30)
    losses = training_losses(model, X, y + 1e-9 * (loss == "gamma"))
    assert np.isfinite(losses).all() and losses.max() == losses[0] > losses[-1]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.75])
@pytest.mark.parametrize("seed", [0, 1, 3])
def test_mirroring_y_mirrors_a_quantile_model(seed, quantile, is_weighted):
    X, y = awkward_target(seed)
    weights = np.random.default_rng(seed).uniform(1, 2, len(y)) if is_weighted else None
    losses = []
    for alpha, target in ((quantile, y), (1 - quantile, -y)):
        model = Regressor("quantile", quantile=alpha, max_iter=30).fit(X, target, weights)
        losses.append(mean_pinball_loss(target, model.predict(X), alpha=alpha))
    assert_allclose(*losses, rtol=0.01)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("settings", [{"loss": "absolute_error"}, {"loss": "quantile"}])
def test_the_median_of_counts_that_are_mostly_zero(settings, sign):
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    y = sign * rng.poisson(np.exp(-1 + 2 * x.clip(-2, 2)))
    model = Regressor(quantile=0.5, **settings).fit(x[:, None], y)
    assert abs(model.predict(x[:, None]) - y).mean() < 0.75


@pytest.mark.parametrize(("quantile", "sign"), [(0.1, 1), (0.9, -1)])
def test_an_outer_quantile_beside_a_floor_of_ties(quantile, sign):
    x = np.random.default_rng(0).random((8000, 1))
    y = sign * np.where(x < 0.3, 0, 100 * x)[:, 0]
    model = Regressor("quantile", quantile=quantile).fit(x, y)
    assert mean_pinball_loss(y, model.predict(x), alpha=quantile) < 0.07  # The constant's is 4.55.


def test_max_delta_step_bounds_each_leaf(device):
    X, y = awkward_target(1)
    for loss in ("squared_error", "poisson"):
        model = Regressor(loss, max_delta_step=0.5, max_iter=2, device=device).fit(X, y)
        assert_allclose(abs(model._ensemble.values).max(), 0.05, rtol=1e-12)


def test_small_weights_and_small_rates_still_split():
    X, y = awkward_target(0)
    model = Regressor("poisson", max_iter=5)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X, y, np.full(len(y), 2.0**-40)).predict(X), expected, rtol=1e-9)
    assert_allclose(model.fit(X, y * 2.0**-40).predict(X) * 2.0**40, expected, rtol=1e-3)


def test_bounded_steps_and_ties_give_one_model_on_every_device(card):
    X, y = awkward_target(0, 600)
    classes = rare_classes(1, 600)[1] % 5
    cases = [
        (Classifier(max_delta_step=1.5), classes, None),
        (Classifier(min_child_weight=1e4), classes, None),
        (Regressor("poisson", max_delta_step=0.7, monotonic_cst=[1, 0, 0]), y, None),
        (Regressor("absolute_error"), y, None),
        (Regressor("quantile", quantile=0.1), X[:, 0].clip(0), None),
        (Regressor("quantile", quantile=0.7), y, np.exp(3 * X[:, 1])),
    ]
    for model, target, weights in cases:
        cls, settings = type(model), model.get_params() | {"max_iter": 3}
        models = (cls(**settings | {"device": device}) for device in ("cpu", "cuda"))
        assert_same_model(*(model.fit(X, target, weights) for model in models))


def test_validation_weights_leave_the_trees_alone():
    X, y = awkward_target(2)
    model = Regressor("absolute_error", max_iter=3)
    options = {"X_val": X[:99], "y_val": y[:99]}
    expected = model.fit(X, y, **options).predict(X)
    weighted = model.fit(X, y, sample_weight_val=np.arange(1, 100), **options)
    assert_array_equal(weighted.predict(X), expected)
