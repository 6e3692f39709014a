import ctypes
import importlib.util
import subprocess
from functools import cache
from types import SimpleNamespace

import pynvml
import pytest

from breakeven.cuda import cupy_api, nvml

# Two cards, told apart by their cores. A third does not know its clocks, and a fourth is lost.
STAND_IN = """
#include <cstring>
#define ANSWER(name, value) \\
  int nvmlDeviceGet##name(long card, unsigned* out) { return *out = value, 0; }
extern "C" {
int nvmlInitWithFlags(unsigned) { return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, long* card) { return *card = i + 1, 2 * (i > 2); }
int nvmlDeviceGetHandleByUUID(char* id, long* card) { return *card = 2, strcmp(id, "GPU-b") != 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 4, 0; }
int nvmlDeviceGetHandleByPciBusId_v2(char* id, long* card) { return *card = id[6] - '0', 0; }
int nvmlDeviceGetName(long, char* name, unsigned) { return strcpy(name, "Tesla T4"), 0; }
int nvmlDeviceGetCudaComputeCapability(long, int* a, int* b) { return *a = 7, *b = 5, 0; }
int nvmlDeviceGetMaxClockInfo(long card, int of, unsigned* out) {
  return *out = of == 1 ? 1590 : 5000, 3 * (card == 3);
}
int nvmlDeviceGetMemoryInfo(long card, long* out) { return out[0] = 16e9, out[1] = card * 5e9, 0; }
ANSWER(NumGpuCores, 2560 * card) ANSWER(MemoryBusWidth, 256)
ANSWER(MaxPcieLinkGeneration, 3) ANSWER(MaxPcieLinkWidth, 8)
}"""


@pytest.fixture(autouse=True)
def unloaded_library(monkeypatch):
    for name in ("_handle", "_all_handles"):
        monkeypatch.setattr(nvml, name, cache(getattr(nvml, name).__wrapped__))
    monkeypatch.setattr(pynvml, "nvmlLib", None)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})


@pytest.fixture
def stand_in(request, tmp_path, monkeypatch):
    command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "nvml.so"]
    subprocess.run(command, input=getattr(request, "param", STAND_IN), text=True, check=True)
    monkeypatch.setattr(pynvml, "CDLL", lambda name: ctypes.CDLL(tmp_path / "nvml.so"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.usefixtures("stand_in")
def test_the_data_sheet_is_read():
    assert nvml.read_specs(0) == ("Tesla T4", 75, 2560, 1.59, 16, 320, 3, 8)
    assert (nvml.free_bytes(1), nvml.read_specs(2), nvml.read_specs(3)) == (10**10, None, None)


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize(("visible", "index"), [("1", 0), ("0, 1", 1), ("GPU-b,GPU-a", 0)])
def test_gpus_are_numbered_as_cuda_sees_them(visible, index, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert nvml.read_specs(index).cores == 5120


TWO_MODELS = STAND_IN.replace("*count = 4", "*count = 2").replace(
    'long, char* name, unsigned) { return strcpy(name, "Tesla T4")',
    'long card, char* name, unsigned) { return strcpy(name, card == 1 ? "GT 1030" : "RTX 4090")',
)


@pytest.mark.parametrize("stand_in", [TWO_MODELS], indirect=True, ids=[""])
@pytest.mark.parametrize(("order", "name"), [("", "RTX 4090"), ("PCI_BUS_ID", "GT 1030")])
def test_the_fastest_gpu_is_first_and_a_bus_id_decides(stand_in, order, name, monkeypatch):
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    assert nvml.read_specs(0).name == name
    names = [nvml.read_specs(0, f"0000:0{bus}:00.0").name for bus in (1, 2)]
    assert names == ["GT 1030", "RTX 4090"]


@pytest.mark.parametrize(
    ("architectures", "installed", "advice"),
    [
        ([61], None, "its `cuda12` extra"),
        ([75], None, "its `cuda13` extra"),
        ([89, 70], None, "its `cuda12` extra"),
        ([70], "cupy-cuda13x", "Uninstall cupy-cuda13x"),
        ([70], "cupy-cuda12x", "None"),
        ([89, 61], "cupy-cuda13x", "None"),
    ],
)
def test_a_cuda_13_driver_gets_the_extra_that_suits_its_gpu(
    architectures, installed, advice, monkeypatch
):
    driver = SimpleNamespace(cuDriverGetVersion=lambda out: setattr(out._obj, "value", 13_000))
    monkeypatch.setattr(ctypes, "CDLL", lambda name: driver)
    monkeypatch.setattr(nvml, "architectures", lambda: architectures)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: installed)
    monkeypatch.setattr(cupy_api, "distributions", lambda name: [name] * (name == installed))
    assert advice in str(cupy_api.missing_software.__wrapped__())


@pytest.mark.parametrize("stand_in", [STAND_IN.replace("NumGpuCores", "Other")], indirect=True)
def test_an_old_driver_still_tells_its_free_memory(stand_in):
    assert (nvml.read_specs(0), nvml.free_bytes(0)) == (None, 5 * 10**9)


def test_without_the_library(monkeypatch):
    monkeypatch.setattr(pynvml, "CDLL", lambda name: ctypes.CDLL("libabsent.so"))
    assert (nvml.read_specs(0), nvml.free_bytes(0)) == (None, None)


def test_it_agrees_with_cuda(real_card, pytestconfig):
    if pytestconfig.getoption("pascal"):
        pytest.skip("The card pretends to be another.")
    specs = nvml.read_specs(real_card.index, real_card.bus_id)
    assert (specs.name, specs.architecture) == (real_card.name, real_card.architecture)
    assert specs.cores / real_card.multiprocessors in (64, 128)
    assert 1e9 * specs.memory_gb == pytest.approx(real_card.total_bytes, rel=0.05)
