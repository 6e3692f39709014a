"""Calibration compiles the kernels, and recovers the speed of the machine."""

import numpy as np
import pytest

import breakeven as be
from breakeven.calibration import compilation, measurement, probes, small_fits
from breakeven.calibration.synthetic import make_dataset
from breakeven.planner import overheads, profile, rates


@pytest.mark.parametrize("slowdown", [0.25, 4])
def test_calibration_finds_how_fast_the_machine_is(monkeypatch, no_gpu, slowdown):
    """Each measured time is replaced by a multiple of the predicted one, so no clock matters."""

    def predicted():
        rates.rates_for.cache_clear()
        models = be.RandomForestClassifier(10), be.HistGradientBoostingClassifier(), be.SVC()
        return np.array([be.explain(model, (5000, 30)).seconds["cpu"] for model in models])

    def slowed(timing):
        seconds = {name: timing.machine.seconds(work) for name, work in timing.amounts.items()}
        phases = {name: slowdown * time for name, time in seconds.items()}
        return timing._replace(seconds=sum(phases.values()), phases=phases)

    monkeypatch.setattr(probes, "_MAX_FIT_SECONDS", 0.02)
    timings, expected = measurement.time_probes(["cpu"], seconds=3), slowdown * predicted()
    # An earlier profile, however wrong, must not affect the new one.
    profile.save_profile(None, {"parallel": {"": 100.0}, "serial": {"": 100.0}})
    assert (predicted() > 10 * expected).all()
    measurement.save_rates(list(map(slowed, timings)))
    np.testing.assert_allclose(predicted(), expected, rtol=0.15)
    assert rates.rates_for(None)[overheads.CUDA_CONTEXT] == (0, overheads.CUDA_CONTEXT.serial)


def test_a_gpu_is_timed_and_gets_its_own_profile(card, monkeypatch):
    monkeypatch.setattr(measurement, "load_usual_kernels", lambda devices: None)
    monkeypatch.setattr(measurement, "MAX_CELLS", 0)
    monkeypatch.setattr(measurement, "MIN_ROWS", 100)
    monkeypatch.setattr(measurement, "MIN_PROBES", 1)
    timings = measurement.time_probes(["cpu", "cuda"], seconds=0)
    assert [timing.machine.is_gpu for timing in timings] == [False, True] * 2
    assert len(set(measurement.save_rates(timings))) == 2
    assert be.explain(be.PCA(), (100, 5)).is_calibrated


@pytest.mark.parametrize("family", [name for name in small_fits.FAMILIES if name != "tables"])
def test_each_family_is_compiled_for_both_float_types(family, device, monkeypatch):
    monkeypatch.setattr(small_fits, "LARGE_SVM_ROWS", ())
    dtypes = set()

    def record_dtype(n_rows, n_columns, n_classes, dtype):
        dtypes.add(dtype.name)
        return make_dataset(n_rows, n_columns, n_classes, dtype)

    monkeypatch.setattr(small_fits, "make_dataset", record_dtype)
    compilation.run_quietly(small_fits.FAMILIES[family][0], [device])
    assert dtypes == {"float32", "float64"}
