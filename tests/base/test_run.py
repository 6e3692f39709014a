"""What happens when the GPU is absent, broken or full."""

import pytest

import breakeven as be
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
    monkeypatch.setattr("breakeven.runtime.cuda.current_index", lambda: 7)
    report = be.PCA(2).fit(X).report_
    assert (report.device, report.reason[:19]) == ("cpu", "GPU 7 did not start")


def test_cuda_without_a_gpu(no_gpu):
    with pytest.raises(RuntimeError, match="device='cuda' is not usable: no NVIDIA driver"):
        be.PCA(device="cuda").fit(X)


def test_a_gpu_that_does_not_exist(card):
    with pytest.raises(RuntimeError, match="GPU 99 did not start"):
        be.PCA(device="cuda:99").fit(X)
    assert be.PCA(device="cuda:0").fit(X).report_.device == "cuda"
