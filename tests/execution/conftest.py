import pytest

import breakeven as be
from tests import emulator


@pytest.fixture
def gpus(card, monkeypatch):
    """Return a block in which calls take that many ranks."""
    monkeypatch.setattr(emulator.CudaDevice, "count", 8)
    is_emulated = isinstance(card, emulator.CudaDevice)

    def use(count):
        numbers = ",".join(str(rank * is_emulated) for rank in range(count))
        return be.config(device=f"cuda:{numbers}", n_workers=count)

    return use


@pytest.fixture
def four_cards(cold_gpu, monkeypatch):
    monkeypatch.setattr(emulator.CudaDevice, "count", 4)
