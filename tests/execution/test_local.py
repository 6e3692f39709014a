"""What happens when the GPU is absent, broken or full, and what a fit leaves on it."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone

import breakeven as be
from breakeven.cuda import gpu
from breakeven.cuda.errors import CudaError
from tests import emulator
from tests.oracles import assert_same_model, exact_pca, with_spectrum

X = with_spectrum(3000, 10)


@pytest.fixture
def full_card(card):
    """It runs out once the data is there, though it seemed to have room."""
    room = X.nbytes + 1024
    if hasattr(card, "heap"):
        card.heap.capacity = card.heap.used + room
        yield
    else:
        pool = card.xp.get_default_memory_pool()
        pool.free_all_blocks()
        pool.set_limit(size=pool.total_bytes() + room)
        with card.xp.cuda.Stream():  # The pool keeps free chunks by stream, so this one has none.
            yield
        pool.set_limit(size=0)


@pytest.mark.usefixtures("full_card", "auto_picks_the_gpu")
def test_auto_finishes_on_the_cpu_when_the_gpu_fills():
    model = be.PCA(2).fit(X)
    assert model.report_.device == "cpu"
    assert "ran out of memory" in model.report_.reason
    assert_same_model(model, exact_pca(X, 2))


@pytest.mark.usefixtures("full_card")
def test_cuda_raises_with_the_sizes_when_the_gpu_fills():
    with pytest.raises(MemoryError, match=r"240 kB of input .*allocating [\d,]+ bytes"):
        be.PCA(2, device="cuda").fit(X)


@pytest.mark.usefixtures("auto_picks_the_gpu")
def test_auto_finishes_on_the_cpu_when_the_gpu_does_not_start(monkeypatch):
    emulator.install(monkeypatch)
    monkeypatch.setattr("breakeven.cuda.cupy_api.current_index", lambda: 7)
    report = be.PCA(2).fit(X).report_
    assert (report.device, report.reason[:19]) == ("cpu", "GPU 7 did not start")


def test_cuda_without_a_gpu(no_gpu):
    with pytest.raises(RuntimeError, match="device='cuda' is not usable: no NVIDIA driver"):
        be.PCA(device="cuda").fit(X)


def test_a_gpu_that_does_not_exist(card):
    with pytest.raises(RuntimeError, match="GPU 99 did not start"):
        be.PCA(device="cuda:99").fit(X)
    assert be.PCA(device="cuda:0").fit(X).report_.device == "cuda"


Y = X[:, 0] > np.median(X[:, 0])
MODELS = [
    be.HistGradientBoostingClassifier(max_iter=2, random_state=0),
    be.RandomForestClassifier(2, max_depth=3, random_state=0),
    be.SVC(),
    be.GridSearchCV(be.RandomForestClassifier(2, random_state=0), {"max_depth": [1, 2]}, cv=2),
    be.GridSearchCV(be.SVC(), {"C": [1, 2]}, cv=2),
]
FAULTS = [
    CudaError("CUDA error 719 in cuEventSynchronize."),
    type("CUDADriverError", (RuntimeError,), {"__module__": "cupy_backends.cuda.api.driver"})(
        "CUDA_ERROR_ECC_UNCORRECTABLE: uncorrectable ECC error encountered"
    ),
    ImportError('Failure finding "libnvrtc.so.13"\n  listdir(...)'),
]


def break_kernels(monkeypatch, error):
    tries = []

    def kernel(*_, **__):
        tries.append(None)
        raise error

    monkeypatch.setattr(gpu.Gpu, "kernel", kernel)
    return tries


@pytest.mark.usefixtures("emulated_card", "auto_picks_the_gpu")
@pytest.mark.parametrize(("model", "fault"), [*zip(MODELS, FAULTS * 2, strict=False)])
def test_auto_finishes_on_the_cpu_when_the_gpu_breaks(model, fault, monkeypatch):
    expected = clone(model).set_params(device="cpu").fit(X[:300], Y[:300])
    tries, model = break_kernels(monkeypatch, fault), clone(model)
    report = model.fit(X[:300], Y[:300]).report_
    assert (report.device, "failed on the GPU" in report.phases) == ("cpu", True)
    assert report.reason == f"the GPU failed ({str(fault).splitlines()[0]})."
    n_tries = len(tries)
    assert (model.predict(X) == expected.predict(X)).all()
    assert "the GPU failed" in model.fit(X[:300], Y[:300]).report_.reason
    assert len(tries) == n_tries > 0


@pytest.mark.usefixtures("emulated_card")
@pytest.mark.parametrize("model", MODELS)
def test_cuda_raises_when_the_gpu_breaks(model, monkeypatch):
    break_kernels(monkeypatch, FAULTS[0])
    with pytest.raises(RuntimeError, match=r"not usable: the GPU failed \(CUDA error 719"):
        clone(model).set_params(device="cuda").fit(X[:300], Y[:300])


@pytest.mark.usefixtures("emulated_card", "auto_picks_the_gpu")
def test_a_full_gpu_is_tried_again(monkeypatch):
    with monkeypatch.context() as patch:
        break_kernels(patch, CudaError("cudaErrorMemoryAllocation: out of memory"))
        assert be.PCA(2).fit(X).report_.device == "cpu"
    assert be.PCA(2).fit(X).report_.device == "cuda"


@pytest.mark.usefixtures("emulated_card", "auto_picks_the_gpu")
@pytest.mark.parametrize("error", [RuntimeError("mine"), ImportError("No module named 'mine'")])
def test_a_users_error_is_not_blamed_on_the_gpu(error):
    def callback(_):
        raise error

    with pytest.raises(type(error), match="mine"):
        clone(MODELS[0]).fit(X[:300], Y[:300], callback=callback)
    assert be.PCA(2).fit(X).report_.device == "cuda"


def test_a_gpu_that_is_lost_between_calls(emulated_card, monkeypatch):
    def lost():
        raise RuntimeError("cudaErrorDevicesUnavailable")

    monkeypatch.setattr(emulated_card, "free_bytes", lost)
    report = be.PCA(2).fit(X).report_
    assert (report.device, report.reason) == (
        "cpu",
        "the GPU is lost (cudaErrorDevicesUnavailable).",
    )
    with pytest.raises(RuntimeError, match="not usable: the GPU is lost"):
        be.PCA(2, device="cuda").fit(X)


@pytest.mark.usefixtures("real_card")
def test_auto_finishes_on_the_cpu_after_a_real_fault():
    """A kernel's trap ends the whole CUDA context, here in the middle of a fit."""
    code = """
import cupy, numpy, breakeven as be
from breakeven.planner import choice
trap = cupy.RawKernel('extern "C" __global__ void trap() { __trap(); }', "trap")
X, rounds = numpy.random.default_rng(0).normal(size=(50_000, 20)), []
def callback(round):
    rounds.append(round.n_iter)
    if len(rounds) == 1:
        trap((1,), (1,), ())
be.warm_up()
model = be.HistGradientBoostingRegressor(max_iter=60, early_stopping=False, random_state=0)
print(model.fit(X, X[:, 0], callback=callback).report_.reason)
after = model.predict(X)
print(model.n_iter_, (after == model.set_params(device="cpu").fit(X, X[:, 0]).predict(X)).all())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("the GPU failed (")
    assert done.stdout.endswith("60 True\n")


@pytest.mark.parametrize("model", [be.PCA(2), *MODELS])
def test_a_fit_gives_its_memory_back(real_card, model):
    is_svm = isinstance(getattr(model, "estimator", model), be.SVC)
    rows = np.random.default_rng(0).normal(size=(12_000 if is_svm else 1_000_000, 40))
    pool = real_card.xp.get_default_memory_pool()
    pool.free_all_blocks()
    before, peaks = pool.total_bytes(), []

    class Watch(real_card.xp.cuda.MemoryHook):
        def alloc_postprocess(self, **_):
            peaks.append(pool.total_bytes())

    with Watch():
        clone(model).set_params(device="cuda").fit(rows, rows[:, 0] > 0)
    assert max(peaks) - before > gpu.KEPT_BYTES >= pool.total_bytes() - before


def test_memory_goes_back_once_the_last_call_has_ended(emulated_card, monkeypatch):
    used = []
    monkeypatch.setattr(
        emulated_card, "release_memory", lambda _: used.append(emulated_card.heap.used)
    )
    clone(MODELS[3]).set_params(device="cuda", refit=False).fit(X[:300], Y[:300])
    assert len(used) == 1
    assert used[0] < X[:300].nbytes / 4
