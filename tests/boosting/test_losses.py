"""Losses whose steps differ from every peer's: they must still reach their own minimum."""

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import breakeven as be
from tests.boosting.samples import (
    Classifier,
    Regressor,
    assert_same_model,
    censored_data,
    classes_of,
    regression_data,
    squared_error,
)

X, Y = regression_data()
POSITIVE, WEIGHTS = np.exp(Y), 1 + np.arange(len(Y)) % 3
LOSSES = {
    "huber": lambda y, p: scipy.special.huber(0.5, y - p),
    "pseudo_huber": lambda y, p: scipy.special.pseudo_huber(0.5, y - p),
    "absolute_percentage_error": lambda y, p: abs(y - p) / y,
    "squared_log_error": lambda y, p: (np.log1p(y) - np.log1p(p)) ** 2 / 2,
}


def losses_by_round(model, *arguments, **options):
    rounds = []
    model.fit(*arguments, **options, callback=rounds.append)
    return [state.train_loss for state in rounds]


@pytest.mark.parametrize("unit", [1e-3, 1, 1e6])
@pytest.mark.parametrize("loss", LOSSES)
def test_each_leaf_reaches_the_minimum_in_any_unit(loss, unit):
    y, halves = POSITIVE * unit, X[:, :1] > 0
    model = Regressor(loss, huber_delta=0.5, learning_rate=0.5, max_iter=150, device="cpu")
    reported = losses_by_round(model, halves, y, WEIGHTS)[-1]
    assert_allclose(reported, np.average(LOSSES[loss](y, model.predict(halves)), weights=WEIGHTS))

    def lowest(rows):
        def total(prediction):
            return WEIGHTS[rows] @ LOSSES[loss](y[rows], prediction * unit)

        return scipy.optimize.minimize_scalar(total, bounds=(0.01, 20)).fun

    best = (lowest(halves[:, 0]) + lowest(~halves[:, 0])) / WEIGHTS.sum()
    assert_allclose(reported, best, rtol=1e-4)


def test_several_quantiles_are_separate_models_that_never_cross(device):
    levels, options = [0.45, 0.5, 0.9], {"max_iter": 4, "learning_rate": 0.9, "max_leaf_nodes": 9}
    model = Regressor("quantile", quantile=levels, **options, device=device).fit(X, Y)
    alone = [Regressor("quantile", quantile=q, **options).fit(X, Y).predict(X) for q in levels]
    assert (alone[0] > alone[1]).any()
    predicted = model.predict(X)
    assert (np.diff(predicted) >= 0).all()
    assert_allclose(predicted[:, 2], np.sort(alone, axis=0)[2], atol=1e-6)
    scores = [
        metrics.d2_pinball_score(Y, p, alpha=q) for q, p in zip(levels, predicted.T, strict=True)
    ]
    assert model.score(X, Y) == pytest.approx(np.mean(scores))
    with pytest.warns(UserWarning, match="quantiles may cross"):
        model.to_lightgbm()


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "tweedie", "cross_entropy"])
def test_the_baseline_is_the_best_constant_given_the_offset(loss):
    y, offset = POSITIVE / (1 + POSITIVE), X[:, 0] + 3
    model = Regressor(loss, max_iter=1, learning_rate=1).fit(0 * X, y, WEIGHTS, offset=offset)
    assert abs(model._ensemble.baseline[0]) > 2 and abs(model._ensemble.values[0]) < 1e-3


def test_the_baseline_of_classes_allows_for_the_offset():
    y, offset = classes_of(Y, 3), X[:, :3] + [3, 0, -1]
    model = Classifier(max_iter=1, learning_rate=1e-9).fit(0 * X, y, offset=offset)
    assert_allclose(model.predict_proba(0 * X, offset=offset).mean(axis=0), 1 / 3, atol=1e-3)


def test_an_exposure_as_offset_equals_rates_with_weights(device):
    exposure, counts = WEIGHTS / 2, np.random.default_rng(0).poisson(WEIGHTS * POSITIVE)
    model = Regressor("poisson", max_iter=3, max_leaf_nodes=8, device=device)
    rates = model.fit(X, counts / exposure, exposure).predict(X)
    model.fit(X, counts, offset=np.log(exposure))
    assert_allclose(model.predict(X, offset=0), rates, rtol=1e-4)
    rows = be.to_device(X) if device == "cuda" else X
    assert_allclose(
        be.to_host(model.predict(rows, offset=np.log(exposure))), rates * exposure, rtol=1e-4
    )
    for call in (
        model.predict,
        lambda X: next(model.staged_predict(X)),
        lambda X: model.score(X, Y),
    ):
        with pytest.raises(ValueError, match="fitted with an offset, and none was given"):
            call(X)


def test_a_custom_loss_equals_the_built_in_one(device):
    kinds, y = set(), classes_of(Y, 2)

    def logistic(y, raw):
        kinds.add(isinstance(raw, np.ndarray))
        probability = 1 / (1 + np.exp(-raw))
        return probability - y, probability * (1 - probability)

    custom, built_in = (
        Classifier(loss, max_iter=3, device=device) for loss in (logistic, "log_loss")
    )
    assert_allclose(*(m.fit(X, y, WEIGHTS).predict_proba(X) for m in (custom, built_in)), atol=1e-6)
    assert kinds == {device == "cpu"}


def test_a_custom_losss_gradients_stay_on_the_gpu(card):
    X, y = regression_data(20_000, 2)
    model = Regressor(squared_error, max_leaf_nodes=2, device="cuda")
    moved = [model.set_params(max_iter=n).fit(X, y).report_.bytes_moved for n in (1, 3)]
    assert moved[1] - moved[0] < len(y)


def test_a_custom_loss_gets_numpy_from_host_input_whatever_the_planner_picks(
    emulated_card, auto_picks_the_gpu
):
    def on_the_host(y, raw):
        return np.asarray(raw) - y, np.ones(len(y))

    model = Regressor(on_the_host, max_iter=2).fit(X, Y)
    assert model.report_.device != "cpu"
    assert_same_model(model, Regressor(on_the_host, max_iter=2, device="cpu").fit(X, Y))


def test_a_custom_loss_that_returns_its_values_can_stop_early():
    options = {"max_iter": 500, "early_stopping": True, "random_state": 0}
    custom = Regressor(squared_error, **options).fit(X, Y)
    assert 10 < custom.n_iter_ < 500
    assert custom.validation_score_[-1] == pytest.approx(
        Regressor(**options).fit(X, Y).validation_score_[-1], rel=0.1
    )


def test_a_saved_custom_loss_predicts_but_cannot_fit(tmp_path):
    model = Regressor(lambda y, raw: (raw - y, y * 0 + 1), max_iter=2, learning_rate=lambda i: 0.5)
    be.save(model.fit(X, Y), tmp_path / "model.be")
    loaded = be.load(tmp_path / "model.be")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert callable(model.loss) and loaded.learning_rate.tolist() == [0.5, 0.5]
    with pytest.raises(ValueError, match="Set loss to its function again"):
        loaded.fit(X, Y)


def test_coxs_loss_is_breslows_partial_likelihood(device):
    X, times, is_event = censored_data()
    model = Regressor("cox", max_iter=2, device=device)
    reported = losses_by_round(model, X, np.c_[times, is_event], WEIGHTS)
    hazards = model.predict(X)
    at_risk = (times >= times[:, None]) @ (WEIGHTS * hazards)
    assert_allclose(reported[-1], np.average(is_event * np.log(at_risk / hazards), weights=WEIGHTS))
    assert reported[1] < reported[0]


@pytest.mark.parametrize(
    ("name", "noise"),
    [
        ("normal", scipy.stats.norm),
        ("logistic", scipy.stats.logistic),
        ("extreme", scipy.stats.gumbel_l),
    ],
)
def test_afts_loss_is_the_log_likelihood_far_into_the_tails(device, name, noise):
    z = np.linspace(-25, 7 if name == "extreme" else 25, 200)
    times, zeros = np.exp(z), np.zeros(len(z))
    bounds = [(times, times), (times, times + np.inf), (zeros, times), (times, times * np.e)]
    between = np.where(z > 0, noise.sf(z) - noise.sf(z + 1), noise.cdf(z + 1) - noise.cdf(z))
    with np.errstate(divide="ignore"):
        expected = [noise.logpdf(z) - z, noise.logsf(z), noise.logcdf(z), np.log(between)]
    model = Regressor("aft", aft_distribution=name, max_iter=1, learning_rate=1e-300, device=device)
    for (lower, upper), log_likelihoods in zip(bounds, expected, strict=True):
        y, weights = np.c_[lower, upper], np.isfinite(log_likelihoods)
        start = model.fit(zeros[:, None], y, weights)._ensemble.baseline
        model._ensemble.baseline[:] = 0 * start
        (reported,) = losses_by_round(
            Regressor(**model.get_params()), zeros[:, None], y, weights, init_model=model
        )
        assert_allclose(reported, -log_likelihoods[weights].mean(), rtol=1e-7)


@pytest.mark.parametrize("loss", ["cox", "aft"])
def test_every_form_of_censored_times_and_their_concordance(loss):
    X, times, is_event = censored_data(300)
    columns = np.c_[times, is_event if loss == "cox" else np.where(is_event, times, np.inf)]
    forms = columns, np.where(is_event, times, -times), np.rec.fromarrays([is_event, times])
    first, *others = (Regressor(loss, max_iter=9).fit(X, y) for y in forms)
    for other in others:
        assert_same_model(first, other)
    risks = first.predict(X) * (1 if loss == "cox" else -1)
    is_later = (times > times[:, None]) | (times == times[:, None]) & ~is_event
    pairs = is_later & is_event[:, None]
    expected = ((np.sign(risks[:, None] - risks) + 1) / 2)[pairs].mean()
    assert expected > 0.7 and all(first.score(X, y) == pytest.approx(expected) for y in forms)
