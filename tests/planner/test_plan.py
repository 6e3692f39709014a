import math

import numpy as np
import pytest

import breakeven as be
from tests import emulator
from tests.oracles import with_spectrum


@pytest.fixture
def cold_gpu(monkeypatch):
    emulator.install(monkeypatch)
    monkeypatch.setattr(emulator.Card, "multiprocessors", 132)
    monkeypatch.setattr(emulator.Card, "total_bytes", 80 << 30)
    with be.config(n_threads=8):
        yield


@pytest.mark.usefixtures("cold_gpu")
def test_small_jobs_stay_on_the_cpu_and_large_ones_leave():
    assert be.explain(be.PCA(2), (1000, 20)).device == "cpu"
    plan = be.explain(be.PCA(), (500_000, 5000))
    assert plan.device == "cuda"
    assert plan.seconds["cuda"] == sum(plan.phases["cuda"].values()) < plan.seconds["cpu"]


@pytest.mark.usefixtures("cold_gpu")
def test_start_up_counts_until_it_is_paid():
    cold = be.explain(be.PCA(2), (40_000, 5000))
    assert cold.device == "cpu"
    assert "start-up" in cold.reason
    be.warm_up()
    warm = be.explain(be.PCA(2), (40_000, 5000))
    assert (warm.device, warm.phases["cuda"]["start-up"]) == ("cuda", 0)


def test_data_on_the_gpu_costs_the_cpu_a_copy(card):
    phases = be.explain(be.PCA(2), be.to_device(np.ones((500, 20)))).phases
    assert phases["cuda"]["load"] == 0 < phases["cpu"]["load"]


def test_the_estimator_outranks_config(card):
    X = with_spectrum(20, 3)
    with be.config(device="cuda"):
        assert be.PCA().fit(X).report_.device == be.explain(be.PCA(), X).device == "cuda"
        assert be.PCA(device="cpu").fit(X).report_.device == "cpu"


def test_without_a_gpu(no_gpu):
    be.warm_up()
    plan = be.explain(be.PCA(), (10**7, 1000))
    assert (plan.device, plan.seconds["cuda"]) == ("cpu", math.inf)
    assert repr(plan).startswith("Use cpu: no NVIDIA driver")


def test_report(device):
    X = with_spectrum(2000, 10)
    report = be.PCA(2, device=device).fit(X).report_
    assert {"load", "solve"} <= set(report.phases)
    assert 0 < sum(report.phases.values()) <= report.seconds
    assert report.bytes_moved == pytest.approx(X.nbytes * (device == "cuda"), rel=0.05)
    assert f"Ran on {device}" in repr(report)
    assert "<td>solve</td>" in report._repr_html_()


@pytest.mark.parametrize(("shape", "message"), [((10, 3), "n_components=5"), ((0, 9), "0 sample")])
def test_explain_refuses_what_fit_would(shape, message):
    with pytest.raises(ValueError, match=message):
        be.explain(be.PCA(5), shape)
