"""An emulated GPU: the real kernel sources built by g++, in place of `cuda/cupy_api.py`."""

from breakeven.cuda import cupy_api, gpu, nvml, staging, transfers
from breakeven.planner.cards import REFERENCE
from tests.emulator.arrays import current
from tests.emulator.device import CudaDevice, adopt


def install(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpu, "_process", gpu._ProcessState())
    monkeypatch.setattr(cupy_api, "CudaDevice", CudaDevice)
    monkeypatch.setattr(cupy_api, "adopt", adopt)
    monkeypatch.setattr(cupy_api, "import_cupy", lambda index: None)
    monkeypatch.setattr(cupy_api, "current_index", lambda: current.index)
    monkeypatch.setattr(cupy_api, "device_count", lambda: CudaDevice.count)
    monkeypatch.setattr(cupy_api, "missing_software", lambda: None)
    monkeypatch.setattr(nvml, "read_specs", lambda *ids: REFERENCE._replace(name=CudaDevice.name))
    monkeypatch.setattr(nvml, "count_visible", lambda: CudaDevice.count)
    monkeypatch.setattr(nvml, "free_bytes", lambda index: CudaDevice.total_bytes)
    # With a tiny ring, tiny inputs still take several chunks and several threads.
    monkeypatch.setattr(transfers, "MIN_STAGED_BYTES", 1 << 10)
    monkeypatch.setattr(staging, "BUFFER_BYTES", 1 << 12)
    monkeypatch.setattr(staging, "UPLOAD_PIECE_BYTES", 1 << 8)
    monkeypatch.setattr(staging, "DOWNLOAD_PIECE_BYTES", 1 << 9)
    monkeypatch.setattr(staging, "MAX_NONTEMPORAL_BYTES", 12 << 12)
    monkeypatch.setattr(staging, "FILLER_BYTES", 1 << 10)
    monkeypatch.setattr(staging, "MIN_BYTES_PER_THREAD", 1 << 14)
