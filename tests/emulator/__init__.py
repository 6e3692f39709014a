"""A stand-in GPU: the real kernel sources built by g++, behind the seam in `runtime/cuda.py`."""

from breakeven.planner.cards import REFERENCE
from breakeven.runtime import bus, cuda, gpu, nvml, staging
from tests.emulator.card import Card, adopt


def install(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpu, "_process", gpu._Process())
    monkeypatch.setattr(cuda, "Card", Card)
    monkeypatch.setattr(cuda, "adopt", adopt)
    monkeypatch.setattr(cuda, "current_index", lambda: 0)
    monkeypatch.setattr(cuda, "device_count", lambda: 1)
    monkeypatch.setattr(cuda, "missing_software", lambda: None)
    monkeypatch.setattr(nvml, "read_specs", lambda index: REFERENCE._replace(name=Card.name))
    monkeypatch.setattr(nvml, "free_bytes", lambda index: Card.total_bytes)
    # With a tiny ring, tiny inputs still take several laps and several threads.
    monkeypatch.setattr(bus, "LEAST_STAGED_BYTES", 1 << 10)
    monkeypatch.setattr(staging, "BUFFER_BYTES", 1 << 12)
    monkeypatch.setattr(staging, "UPLOAD_PIECE_BYTES", 1 << 8)
    monkeypatch.setattr(staging, "DOWNLOAD_PIECE_BYTES", 1 << 9)
    monkeypatch.setattr(staging, "MOST_UNCACHED_BYTES", 12 << 12)
    monkeypatch.setattr(staging, "FILLER_BYTES", 1 << 10)
    monkeypatch.setattr(staging, "LEAST_SHARE_BYTES", 1 << 14)
