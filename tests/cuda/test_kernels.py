"""Every kernel file compiles for real cards, and the emulator notices what a card would not run."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import breakeven
from breakeven.cuda.gpu import start_gpu
from breakeven.cuda.program import Program, compile_cubin
from tests.emulator import kernels
from tests.emulator.arrays import Heap

FILES = sorted(Path(breakeven.__file__).parent.rglob("*.cu"))
VARIANTS = [
    {"VALUE": "float32", "CELL": "float32", "REAL": "float32", "WIDTH": 4, "TRANSPOSED": 0}
    | {"CODE": "uint8", "WORD": "int32", "HAS_SETS": 0, "STAGED": 1, "TABLE_WIDTH": 32}
    | {"SET_WARPS": 1, "TIER": 0, "TAKES_LOGS": 0, "LARGE_TREES": 0, "HAS_SPARE_SHARED": 1}
    | {"POINTS": 3, "HAS_PAIRS": 0, "SPILLS": 0, "TAKES_MEDIANS": 1, "HAS_OPTIONS": 1},
    {"VALUE": "int8", "CELL": "float64", "REAL": "float64", "WIDTH": 8, "TRANSPOSED": 1}
    | {"CODE": "uint16", "WORD": "int64", "HAS_SETS": 1, "STAGED": 0, "TABLE_WIDTH": 16}
    | {"SET_WARPS": 8, "TIER": 2, "TAKES_LOGS": 1, "LARGE_TREES": 1, "HAS_SPARE_SHARED": 0}
    | {"POINTS": 4, "HAS_PAIRS": 1, "SPILLS": 1, "TAKES_MEDIANS": 0, "HAS_OPTIONS": 0},
]


@pytest.mark.parametrize("is_oldest", [True, False])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_compiles(path, is_oldest):
    from cupy.cuda import nvrtc

    architecture = 90 if not is_oldest else 61 if nvrtc.getVersion()[0] == 12 else 75
    text = Program(path, ()).source()
    # Only the macros that a file uses are given, so a file without any is compiled once.
    names = [n for n in VARIANTS[0] if re.search(rf"\b{n}\b", text) and f"int {n} " not in text]
    for variant in VARIANTS:
        macros = tuple((name, variant[name]) for name in names)
        assert compile_cubin(Program(path, macros), architecture).startswith(b"\x7fELF")


def test_a_compile_error_names_its_line(tmp_path):
    (tmp_path / "broken.cu").write_text("\n__global__ void f() { nonsense; }")
    with pytest.raises(RuntimeError, match=r"broken\.cu\(2\)"):
        compile_cubin(Program(tmp_path / "broken.cu", ()), 75)


def test_a_compile_error_keeps_its_cause():
    with pytest.raises(RuntimeError, match=r"for sm_1 \(NVRTC_ERROR_INVALID_OPTION"):
        compile_cubin(Program(FILES[0], ()), 1)


def test_barriers_shuffles_and_atomics(card, tmp_path):
    (tmp_path / "mirror.cu").write_text("""
        extern "C" __global__ void mirror(double* values, double* total) {
          __shared__ double shared[64];
          double* mine = values + blockIdx.x * 64 + threadIdx.x;
          shared[threadIdx.x] = *mine;
          __syncthreads();
          *mine = warp_sum(shared[63 - threadIdx.x]);
          atomicAdd(total, shared[threadIdx.x]);
        }""")
    values, total = card.xp.arange(128.0), card.xp.zeros(1)
    card.load(Program(tmp_path / "mirror.cu", ()), "mirror")((2,), (64,), (values, total))
    sums = np.arange(128).reshape(2, 2, 32).sum(axis=2)
    assert values.get().tolist() == np.repeat(sums[:, ::-1], 32).tolist()
    assert total.get()[0] == sums.sum()


@pytest.mark.parametrize(
    ("body", "argument", "fault"),
    [
        ("if (threadIdx.x) __syncthreads(); else __shfl_xor_sync(~0, n, 1);", np.int32, "deadlock"),
        ("if (threadIdx.x) __shfl_xor_sync(~0, n, 1);", np.int32, "lane that had ended"),
        ("", np.int64, "sizes of arguments"),
        ("__shared__ volatile char all[49153]; all[n] = 1;", np.int32, "bytes of shared memory"),
    ],
)
def test_the_emulator_reports_faults(body, argument, fault):
    launch = kernels.load(
        f"__global__ void faulty(int n) {{ {body} }}", "faulty", 48 << 10, Heap(0)
    )
    with pytest.raises(RuntimeError, match=fault):
        launch((1,), (32,), (argument(0),))


def test_threads_that_load_one_kernel_at_once_all_get_the_copy_that_is_kept(card, monkeypatch):
    """Any other copy is unloaded, perhaps while a graph holds its address."""

    def load_slowly(*arguments):
        if both_missed.wait(10):
            first_has_it.wait(10)
        return load(*arguments)

    def ask(_):
        with card.activate():
            kernel = start_gpu().kernel("boosting/cuda/schedule.cu", "check_growth")
        first_has_it.set()
        return kernel

    both_missed, first_has_it, load = threading.Barrier(2), threading.Event(), card.load
    monkeypatch.setattr(card, "load", load_slowly)
    monkeypatch.setattr(start_gpu(), "_kernels", {})
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(ask, range(2))
    assert first is second


def test_a_capture_survives_another_thread_that_waits_for_the_gpu(real_card):
    import cupy

    def launch():
        if not attempts:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(cupy.cuda.runtime.deviceSynchronize).exception()
        attempts.append(True)
        cupy.add(total, 1, out=total)

    attempts, total = [], cupy.zeros(1) + 1
    start_gpu().cuda.capture_graph(launch)()
    assert total.get().tolist() == [2] and len(attempts) == 2
