import numpy as np
import pytest

import breakeven as be
from breakeven.calibration import compilation, measurement, probes
from breakeven.calibration.samples import made_up
from breakeven.planner import profile, rates, traffic


@pytest.mark.parametrize("slowdown", [0.25, 4])
def test_calibration_finds_how_fast_the_machine_is(monkeypatch, no_gpu, slowdown):
    """The probes' times are set to a multiple of the default rates', so no clock decides."""

    def predicted():
        rates.rates_for.cache_clear()
        models = be.RandomForestClassifier(10), be.HistGradientBoostingClassifier(), be.SVC()
        return np.array([be.explain(model, (5000, 30)).seconds["cpu"] for model in models])

    def slowed(timing):
        seconds = {name: timing.machine.seconds(own) for name, own in timing.amounts.items()}
        phases = {name: slowdown * own for name, own in seconds.items()}
        return timing._replace(seconds=sum(phases.values()), phases=phases)

    monkeypatch.setattr(probes, "_MOST_SECONDS", 0.02)
    timings, expected = measurement.time_probes(["cpu"], seconds=3), slowdown * predicted()
    profile.save_profile(None, {"shared": {"": 100.0}, "serial": {"": 100.0}})
    assert (predicted() > 10 * expected).all()
    measurement.save_rates(list(map(slowed, timings)))
    np.testing.assert_allclose(predicted(), expected, rtol=0.15)
    assert rates.rates_for(None)[traffic.CONTEXT] == (0, traffic.CONTEXT.serial)


def test_a_gpu_is_timed_and_gets_its_own_profile(card, monkeypatch):
    monkeypatch.setattr(measurement, "exercise", lambda family, device: None)
    monkeypatch.setattr(measurement, "MOST_CELLS", 0)
    monkeypatch.setattr(measurement, "LEAST_ROWS", 100)
    monkeypatch.setattr(measurement, "LEAST_PROBES", 1)
    timings = measurement.time_probes(["cpu", "cuda"], seconds=0)
    assert [timing.machine.is_gpu for timing in timings] == [False, True] * 2
    assert len(set(measurement.save_rates(timings))) == 2
    assert be.explain(be.PCA(), (100, 5)).is_calibrated


@pytest.mark.parametrize("family", compilation.FAMILIES)
def test_each_family_is_exercised_in_both_float_types(family, device, monkeypatch):
    monkeypatch.setattr(compilation, "LARGE_SVM_ROWS", ())
    types = set()
    monkeypatch.setattr(
        compilation, "made_up", lambda *sizes: types.add(sizes[-1].name) or made_up(*sizes)
    )
    compilation.exercise(family, device)
    assert types == {"float32", "float64"}
