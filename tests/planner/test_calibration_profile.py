"""Calibration profiles: fitting them, loading them, and ignoring bad ones."""

import json

import numpy as np
import pytest

import breakeven as be
from breakeven.planner import profile, rates
from breakeven.planner.cards import REFERENCE
from breakeven.planner.job import estimate_cost
from breakeven.planner.machine import Machine
from breakeven.planner.regression import TimedCall, fit_factors
from breakeven.planner.work import DataSummary, Operation

HALF_SPEED = {"parallel": {"": 2.0}, "serial": {"": 2.0}}


def plan(**options):
    """Plan one fit with the profiles that are on disk now."""
    profile.load_profile.cache_clear()
    rates.rates_for.cache_clear()
    return be.explain(be.SVC(), (5000, 50), **options)


@pytest.mark.usefixtures("no_gpu")
def test_a_profile_changes_the_plan():
    before = plan()
    profile.save_profile(None, HALF_SPEED)
    assert (before.is_calibrated, plan().is_calibrated) == (False, True)
    assert plan().seconds["cpu"] == pytest.approx(2 * before.seconds["cpu"])


@pytest.mark.usefixtures("cold_gpu")
def test_a_gpu_profile_applies_only_to_the_installed_card_of_that_name():
    before = plan(gpu="H100").seconds, plan().seconds
    profile.save_profile("H100", {"gpu": {"": 50.0}})
    assert (plan(gpu="H100").seconds, plan().seconds) == before
    profile.save_profile("Emulated GPU", {"gpu": {"": 50.0}})
    assert plan().seconds["cuda"] > before[1]["cuda"]
    assert plan().seconds["cpu"] == before[1]["cpu"]


@pytest.mark.usefixtures("no_gpu")
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: "[]",
        lambda text: "null",
        lambda text: "[" * 100_000,
        lambda text: text.replace("2.0", "NaN"),
        lambda text: text.replace("2.0", "-1"),
        lambda text: text.replace("2.0", "9" * 400),
        lambda text: text.replace("2.0", '"fast"'),
        lambda text: text.replace("serial", "other"),
        lambda text: text.replace('"build": "', '"build": "old'),
        lambda text: json.dumps(json.loads(text) | {"factors": {"parallel": [], "serial": 3}}),
    ],
)
def test_a_corrupt_or_stale_profile_is_ignored(corrupt):
    before, path = plan(), profile.save_profile(None, HALF_SPEED)
    path.write_text(corrupt(path.read_text()))
    assert plan() == before
    assert be.PCA(1).fit(np.eye(3)).n_components_ == 1


@pytest.mark.usefixtures("no_gpu")
@pytest.mark.parametrize("name", ["source_digest", "_cpu_name"])
def test_another_build_or_machine_has_its_own_profile(name, monkeypatch):
    profile.save_profile(None, HALF_SPEED)
    with monkeypatch.context() as patch:
        patch.setattr(profile, name, lambda: "another")
        assert not plan().is_calibrated
        profile.save_profile(None, HALF_SPEED)
    assert plan().is_calibrated


def random_calls(rng, n_calls):
    """Fits of random shapes, each as a job, a GPU or None, and a number of threads."""
    models = be.HistGradientBoostingClassifier(), be.RandomForestRegressor(), be.SVC()
    for number in range(n_calls):
        shape = np.exp(rng.uniform([6, 2], [12, 6])).astype(int).tolist()
        job = models[number % 3]._fit_job(DataSummary.from_shape(*shape), 2)
        yield job, REFERENCE if number % 2 else None, int(rng.choice([1, 4, 16]))


def estimate(call, factors):
    job, card, threads = call
    return estimate_cost(job, Machine(rates.Rates(card, factors), threads, 1e11), [])


def test_the_regression_recovers_the_rates_of_a_simulated_machine():
    rng = np.random.default_rng(0)
    truth = {
        part: {name: scale * rng.lognormal(0, 0.4) for name in Operation.registry}
        for part, scale in {"parallel": 0.3, "serial": 1, "gpu": 4}.items()
    }
    timed = []
    for number, call in enumerate(random_calls(rng, 150)):
        noise = rng.lognormal(0, 0.05) * (10 if number % 30 == 0 else 1)  # A few are outliers.
        phases = {name: noise * seconds for name, seconds in estimate(call, truth).phases.items()}
        default = estimate(call, {})
        timed.append(TimedCall(default.machine, default.amounts, sum(phases.values()), phases))
    new_calls = list(random_calls(rng, 60))

    # The very worst call has an operation that the others hardly use, and depends on the seed.
    def error(factors):
        ratios = [estimate(c, factors).seconds / estimate(c, truth).seconds for c in new_calls]
        return np.exp(np.quantile(np.abs(np.log(ratios)), 0.9))

    assert error(fit_factors(timed)) < 1.1 < 3 < error({})
