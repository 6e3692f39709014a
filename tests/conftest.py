import os
import signal
import sys
import threading
from contextlib import contextmanager

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import breakeven as be
from breakeven.cuda import cupy_api, gpu
from breakeven.execution import local
from breakeven.planner import choice, machine, profile, rates
from tests import emulator, pascal


def pytest_addoption(parser):
    parser.addoption(
        "--pascal", action="store_true", help="restrict the GPU to a Pascal card's means"
    )


def pytest_configure(config):
    # A shell's background jobs ignore Ctrl-C, and the tests of it would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Each test process lets the peers use every core, and their idle threads would spin.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if (getattr(config.option, "numprocesses", None) or 0) > 2:
        # Many processes that each use every core would take several times as long.
        os.environ.setdefault("OMP_NUM_THREADS", "2")


def pytest_collection_modifyitems(items):
    """Run the clusters after boosting, so that their workers find its kernels compiled."""
    order = {"boosting": 0, "distributed": 1}
    items.sort(key=lambda item: order.get(item.path.parent.name, len(order)))


def pytest_itemcollected(item):
    backends = getattr(item, "callspec", None) and item.callspec.params
    on_card = "cuda" in [(backends or {}).get(name) for name in ("device", "card", "client")]
    if on_card or "real_card" in item.fixturenames or item.get_closest_marker("large"):
        item.add_marker("gpu")


def pytest_runtest_setup(item):
    if item.get_closest_marker("large") and (obstacle := gpu.why_no_gpu()):
        pytest.skip(obstacle)


@pytest.fixture(autouse=True, scope="session")
def restricted_gpu(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("pascal"):
            pascal.install(patch)
        yield


@pytest.fixture(autouse=True)
def new_planner(monkeypatch, tmp_path):
    """No test sees another's calls, or this machine's profile. None is warned of its device."""
    vars(choice.history).update(vars(choice.CallHistory(warned_devices={"cpu", "cuda"})))
    monkeypatch.setattr(profile, "cache_root", lambda: tmp_path / "cache")
    for cached in (profile.load_profile, rates.rates_for, machine.card_specs):
        cached.cache_clear()


@pytest.fixture(autouse=True)
def default_scheduler():
    """Clients that close out of order leave Dask set to a scheduler that is gone."""
    if distributed := sys.modules.get("distributed"):
        try:
            distributed.default_client()
        except ValueError:
            sys.modules["dask"].config.set(scheduler=None)


def _use(backend, monkeypatch):
    if backend == "emulated":
        emulator.install(monkeypatch)
    elif backend == "cuda" and (obstacle := gpu.why_no_gpu()):
        pytest.skip(obstacle)
    return "cpu" if backend == "cpu" else "cuda"


@pytest.fixture(params=["cpu", "emulated", "cuda"])
def device(request, monkeypatch):
    """A value for `device=`, once for each back end."""
    return _use(request.param, monkeypatch)


@pytest.fixture(params=["emulated", "cuda"])
def card(request, monkeypatch):
    """A started GPU."""
    _use(request.param, monkeypatch)
    return gpu.start_gpu().cuda


@pytest.fixture
def emulated_card(monkeypatch):
    _use("emulated", monkeypatch)
    return gpu.start_gpu().cuda


@pytest.fixture
def cold_gpu(monkeypatch):
    """An emulated card that the planner takes for an H100, beside 8 cores. It has not started."""
    emulator.install(monkeypatch)
    monkeypatch.setattr(emulator.CudaDevice, "total_bytes", 80 << 30)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with be.config(n_threads=8):
        yield


@pytest.fixture
def real_card(monkeypatch):
    _use("cuda", monkeypatch)
    return gpu.start_gpu().cuda


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpu, "_process", gpu._ProcessState())
    monkeypatch.setattr(cupy_api, "missing_software", lambda: "no NVIDIA driver was found")


@pytest.fixture
def as_parquet(tmp_path):
    def write(X):
        columns = {f"c{position}": column for position, column in enumerate(X.T)}
        pq.write_table(pa.table(columns), tmp_path / "matrix.parquet")
        return be.read(tmp_path / "matrix.parquet")

    return write


@pytest.fixture
def auto_picks_the_gpu(monkeypatch):
    def choose(job, request):
        found = choice.choose_device(job, request, must_compare=True)
        return found._replace(device="cuda") if request == "auto" and found.gpu else found

    monkeypatch.setattr(local, "choose_device", choose)


def _cpu_seconds_by_thread():
    return {t.id: t.user_time + t.system_time for t in psutil.Process().threads()}


@pytest.fixture
def ctrl_c(monkeypatch):
    """A block that is interrupted after half a second. No thread may then work for another second.

    Work is counted in CPU time, which a busy machine does not stretch.
    """
    timers, report, target, before = [], sys.unraisablehook, threading.get_ident(), {}

    def press():
        before.update(before or _cpu_seconds_by_thread())
        signal.pthread_kill(target, signal.SIGINT)

    def press_after(seconds):
        timers.append(timer := threading.Timer(seconds, press))
        timer.start()

    def press_again(ignored):
        """Python drops an interrupt that lands in a finalizer."""
        if ignored.exc_type is KeyboardInterrupt:
            press_after(0.02)
        else:
            report(ignored)

    monkeypatch.setattr(sys, "unraisablehook", press_again)

    @contextmanager
    def interrupted():
        press_after(0.5)
        with pytest.raises(KeyboardInterrupt):
            try:
                yield
            finally:
                timers[-1].cancel()
        assert max(work - before.get(id_, 0) for id_, work in _cpu_seconds_by_thread().items()) < 1

    return interrupted
