"""The choice of device: start-up, loops of small calls, memory, and warnings."""

import math
import re
import warnings
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import breakeven as be
from breakeven.calibration.synthetic import make_dataset
from breakeven.cuda import gpu, nvml
from breakeven.execution import local
from breakeven.planner import choice
from breakeven.utils.arrays import FLOAT32
from tests import emulator
from tests.oracles import with_spectrum

pytestmark = pytest.mark.usefixtures("cold_gpu")
Booster = be.HistGradientBoostingClassifier


def test_small_jobs_use_the_cpu_and_large_ones_the_gpu():
    assert be.explain(be.PCA(2), (1000, 20)).device == "cpu"
    plan = be.explain(be.PCA(), (500_000, 5000))
    assert plan.device == "cuda"
    assert plan.seconds["cuda"] == sum(plan.phases["cuda"].values()) < plan.seconds["cpu"]


def test_start_up_counts_until_it_is_paid():
    cold = be.explain(Booster(), (20_000, 20))
    assert cold.device == "cpu"
    assert "start-up" in cold.reason
    be.warm_up()
    warm = be.explain(Booster(), (20_000, 20))
    assert warm.device == "cuda"
    assert warm.phases["cuda"]["start-up"] == warm.phases["cpu"]["start-up"]


def test_a_small_fit_does_not_query_the_driver(monkeypatch):
    monkeypatch.setattr(nvml, "read_specs", lambda index: pytest.fail("NVML was asked"))
    X = with_spectrum(100, 5)
    assert "less than the GPU's start-up" in be.PCA(2).fit(X).report_.reason
    assert be.PCA(2, device="cpu").fit(X).report_.device == "cpu"
    assert gpu.started_gpu() is None


def test_a_loop_starts_the_gpu_once_its_missed_savings_repay_start_up():
    choice.history.has_run = True
    job, _ = Booster(max_iter=30)._explain(np.zeros((10_000, 20)), None, "fit")
    first = choice.choose_device(job, "auto", must_compare=True)
    saving, start_up = first.cpu.seconds - first.gpu.warm_seconds, first.gpu.phases["start-up"]
    n_on_the_cpu = 0
    while (chosen := choice.choose_device(job, "auto")).device == "cpu" and n_on_the_cpu < 1000:
        choice.history.record(job, chosen, math.inf)
        n_on_the_cpu += 1
    assert 3 < n_on_the_cpu == math.floor(start_up / saving)
    assert "repays its start-up" in chosen.reason


def test_fits_count_towards_start_up_and_explain_does_not(monkeypatch):
    # Each reading of the clock is a second later, so no fit ends sooner than it was predicted to.
    monkeypatch.setattr(local, "time", SimpleNamespace(perf_counter=count(1e9).__next__))
    X = np.random.default_rng(0).normal(size=(3000, 20))
    model, devices = be.SVC(), []
    for _ in range(20):
        assert be.explain(model, X).device == "cpu"
    assert choice.history == choice.CallHistory(warned_devices=choice.history.warned_devices)
    while "cuda" not in devices and len(devices) < 100:
        devices.append(be.explain(model, X).device)
        if devices[-1] == "cpu":
            assert model.fit(X, X[:, 0] > 0).report_.device == "cpu"
    assert 3 < devices.index("cuda") < 100


def test_a_call_counts_for_no_longer_than_it_took():
    X, model = np.random.default_rng(0).normal(size=(5000, 20)), Booster(max_iter=300)
    with pytest.raises(ZeroDivisionError):
        model.fit(X, X[:, 0] > 0, callback=lambda _: 1 / 0)
    assert choice.history.short_seconds == choice.history.missed_savings == 0
    report = model.fit(X, X[:, 0] > 0, callback=lambda _: True).report_
    assert 0 < choice.history.short_seconds <= report.seconds


def test_early_stopping_is_planned_for_fewer_rounds_than_max_iter():
    X, y = make_dataset(10_000, 20, 3, FLOAT32)
    model = Booster(max_iter=3000, early_stopping=True, n_iter_no_change=100, random_state=0)
    plan = be.explain(model, X, y)
    n_rounds = int(re.search(r"after about (\d+) rounds", repr(plan))[1])
    assert plan.device == model.fit(X, y).report_.device == "cpu"
    assert 0.5 < n_rounds / model.n_iter_ < 2
    assert be.explain(model.set_params(early_stopping=False), X, y).device == "cuda"


def test_a_loop_that_the_gpu_would_not_speed_up_never_starts_it():
    job, _ = be.PCA(1)._explain(np.zeros((50, 3)), None, "fit")
    for _ in range(2000):
        choice.history.record(job, chosen := choice.choose_device(job, "auto"), math.inf)
        assert chosen.device == "cpu"
    assert chosen.gpu and not choice.history.short_calls


def test_a_prediction_skips_the_plan_only_where_the_plan_is_the_cpu(monkeypatch):
    X, y = make_dataset(3000, 10, 3, FLOAT32)
    forest = be.RandomForestClassifier(50, random_state=0).fit(X, y)
    be.warm_up()
    forest.set_params(device="cuda").predict(X[:1])
    forest.set_params(device="auto").predict(X[:1])
    planned, used, start_gpu = [], [], local.start_gpu
    monkeypatch.setattr(local, "start_gpu", lambda index: used.append("cuda") or start_gpu(index))
    for n_rows in (1, 100, 2500):
        planned.append(be.explain(forest, X[:n_rows], method="predict").device)
        forest.predict(X[:n_rows])
        used += ["cpu"] * (len(planned) - len(used))
    assert used == planned == ["cpu", "cpu", "cuda"]


def test_a_gpu_without_enough_memory_is_not_chosen(monkeypatch):
    shape = 8_000_000, 100
    assert (unlimited := be.explain(Booster(), shape)).device == "cuda"
    with be.config(gpu_memory_limit="1GB"):  # Most of the bin indices then stay on the host.
        paged = be.explain(Booster(), shape).seconds["cuda"]
        assert 3 * unlimited.seconds["cuda"] < paged < math.inf
    with be.config(gpu_memory_limit="300MB"):
        assert be.explain(Booster(), shape).seconds["cuda"] == math.inf
    monkeypatch.setattr(emulator.CudaDevice, "total_bytes", 900_000_000)
    plan = be.explain(Booster(), shape)
    assert plan.device == "cpu"
    assert plan.reason.endswith("of memory, and has 300 MB free.")
    assert "no room" in repr(plan)
    max_rows = int(re.search(r"room for about (\S+) rows", repr(plan))[1].replace(",", ""))
    below, above = (be.explain(Booster(), (int(f * max_rows), 100)).seconds for f in (0.9, 1.1))
    assert below["cuda"] < above["cuda"] == math.inf
    assert "The CPU would need" in repr(be.explain(Booster(), (10**12, 100)))


def test_data_that_must_be_streamed_crosses_the_bus_in_every_pass():
    resident = be.explain(be.PCA(2), (200_000, 5000)).phases["cuda"]
    with be.config(gpu_memory_limit="2GB"):
        streamed = be.explain(be.PCA(2), (200_000, 5000)).phases["cuda"]
    assert resident["solve"] < resident["load"] < streamed["solve"]


def test_more_threads_shorten_the_estimate():
    def seconds(model, n_threads):
        with be.config(n_threads=n_threads):
            return be.explain(model, (10**6, 50)).seconds["cpu"]

    assert seconds(Booster(), 1) > 3 * seconds(Booster(), 8)
    forest = be.RandomForestClassifier
    assert seconds(forest(n_jobs=2), 8) == seconds(forest(), 2) > 2 * seconds(forest(), 8)


def test_the_location_of_the_data_changes_the_load_time(as_parquet):
    X = with_spectrum(5000, 20)
    host, resident, file = (
        be.explain(be.PCA(2), data).phases for data in (X, be.to_device(X), as_parquet(X))
    )
    assert host["cpu"]["load"] == resident["cuda"]["load"] == 0
    assert min(host["cuda"]["load"], resident["cpu"]["load"], file["cpu"]["load"]) > 0
    assert file["cuda"]["load"] > host["cuda"]["load"]


def test_the_estimators_device_overrides_config():
    X = with_spectrum(20, 3)
    with be.config(device="cuda"):
        assert be.PCA().fit(X).report_.device == be.explain(be.PCA(), X).device == "cuda"
        assert be.PCA(device="cpu").fit(X).report_.device == "cpu"


def test_a_plan_without_a_gpu_says_why(no_gpu):
    be.warm_up()
    plan = be.explain(be.PCA(), (10**7, 1000))
    assert (plan.device, plan.seconds["cuda"], plan.break_even_rows) == ("cpu", math.inf, None)
    assert repr(plan).startswith("Use cpu: no NVIDIA driver")


@pytest.fixture
def warned():
    """The warnings of a test, in a process that has not yet been warned about any device."""
    choice.history.warned_devices.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def test_forcing_a_cold_gpu_on_a_small_job_warns_once(warned, monkeypatch):
    for _ in range(2):
        monkeypatch.setattr(gpu, "_process", gpu._ProcessState())
        be.PCA(1, device="cuda").fit(with_spectrum(20, 3))
    [warning] = warned
    assert str(warning.message).startswith("device='cuda' looks like the slower choice: the CPU")
    assert warning.filename == __file__


def test_a_forced_prediction_warns_too_and_its_plan_starts_nothing(warned):
    X = with_spectrum(20, 3)
    model = be.PCA(1).fit(X).set_params(device="cuda")
    assert be.explain(model, X, method="transform").device == "cuda"
    assert gpu.started_gpu() is None
    model.transform(X)
    [warning] = warned
    assert "looks like the slower choice" in str(warning.message)


def test_forcing_the_cpu_on_a_large_job_warns_once(warned):
    X = np.random.default_rng(0).normal(size=(20_000, 20))
    be.PCA(1, device="cpu").fit(X)
    Booster(max_iter=10, device="cpu").fit(X, X[:, 0] > 0)
    assert not warned
    model = Booster(max_iter=10_000, early_stopping=False, device="cpu")
    for _ in range(2):
        model.fit(X, X[:, 0] > 0, callback=lambda _: True)
    [warning] = warned
    assert "device='cpu' looks like the slower choice: the GPU should take" in str(warning.message)
