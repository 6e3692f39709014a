"""Building kernel sources with g++, and launching them as CuPy would."""

import ctypes
import hashlib
import re
import subprocess
import threading
from functools import cache, partial
from pathlib import Path

import numpy as np

from breakeven.utils.atomic_file import atomic_write
from tests.emulator.arrays import DeviceArray

_HERE = Path(__file__).parent
_BUILDS = _HERE.parents[1] / ".cache" / "emulator"
# Fortified longjmp refuses to change stacks.
_COMPILER = "g++ -std=c++17 -O1 -shared -fPIC -U_FORTIFY_SOURCE -fno-strict-aliasing -w"
_KERNEL_NAME = re.compile(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)")
_FAULTS = {
    1: "was given the wrong number or sizes of arguments",
    2: "deadlocked: its threads wait in different places",
    3: "shuffled from a lane that had ended",
}
_DYNAMIC_SHARED = re.compile(r"extern __shared__ (\w+) (\w+)\[\];")
_STATIC_VARIABLE = re.compile(r"(?m)^\w+ (\w+) [bBuV] (?!emulator::)(.*::.*)")
_GUARD_BYTES = 4096
_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_capture = threading.local()


@cache
def driver():
    return ctypes.CDLL(_build((_HERE / "driver.cpp").read_text()))


def capture_graph(launch_all):
    """As with a CUDA graph, nothing runs yet, and the arguments are fixed now."""
    launches = _capture.launches = []
    try:
        launch_all()
    finally:
        del _capture.launches
    return lambda: [launch() for launch in launches]


def load(source, name, max_shared_bytes, heap):
    function = getattr(_library(source), f"launch_{name}")
    spare_shared_bytes = max_shared_bytes - _static_shared_bytes(source, name)

    def launch(grid, block, arguments, shared_bytes=0):
        heap.require_current()
        shape = np.array([(*sizes, 1, 1)[:3] for sizes in (grid, block)])
        if shape.min() < 1 or (shape[0] > _LARGEST_GRID).any() or shape[1].prod() > 1024:
            raise RuntimeError(f"{name} has an invalid launch shape: {grid}, {block}")
        if shared_bytes > spare_shared_bytes:
            raise RuntimeError(f"{name} needs more than {max_shared_bytes} bytes of shared memory")
        values = [_by_value(argument) for argument in arguments]
        if hasattr(_capture, "launches"):
            _capture.launches.append(partial(run, shape, values, shared_bytes))
        else:
            run(shape, values, shared_bytes)

    def run(shape, values, shared_bytes):
        shared = np.full(shared_bytes + _GUARD_BYTES, 0xFF, np.uint8)
        tables = (
            shape.astype(np.uint32),
            np.array([value.ctypes.data for value in values], np.uintp),
            np.array([value.nbytes for value in values] + [0], np.uintp),
            shared,
        )
        if fault := function(*(ctypes.c_void_p(table.ctypes.data) for table in tables)):
            raise RuntimeError(f"{name} {_FAULTS[fault]}")
        if (shared[shared_bytes:] != 0xFF).any():
            raise RuntimeError(f"{name} wrote past its shared memory")

    return launch


@cache
def _library(source):
    exports = (f"EXPORT_KERNEL({name})" for name in _KERNEL_NAME.findall(source))
    source = _DYNAMIC_SHARED.sub(r"\1* \2 = (\1*)emulator::dynamic_shared;", source)
    # PyDLL keeps the GIL, which guards the scheduler's globals.
    return ctypes.PyDLL(_build("\n".join([(_HERE / "fibers.h").read_text(), source, *exports])))


@cache
def _static_shared_bytes(source, name):
    """Shared variables are static here. Those of all device functions count, called or not."""
    command = ["nm", "--demangle", "--print-size", _library(source)._name]
    others = tuple(f"{other}::" for other in _KERNEL_NAME.findall(source) if other != name)
    variables = _STATIC_VARIABLE.findall(subprocess.check_output(command, text=True))
    return sum(int(size, 16) for size, symbol in variables if not symbol.startswith(others))


def _build(source):
    path = _BUILDS / f"{hashlib.sha256(repr((source, _COMPILER)).encode()).hexdigest()[:24]}.so"
    if not path.exists():
        _BUILDS.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as draft:
            command = [*_COMPILER.split(), "-x", "c++", "-", "-o", draft]
            subprocess.run(command, input=source, text=True, check=True)
    return path


def _by_value(argument):
    if isinstance(argument, DeviceArray):
        if not argument.flags.c_contiguous:
            raise ValueError("A kernel sees only a pointer, so the array must be C-contiguous.")
        return np.array(argument.data.ptr, np.uintp)
    if np.size(argument) != 1:
        raise TypeError("A host array was passed to a kernel.")
    return np.array(argument)
