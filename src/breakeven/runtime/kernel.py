"""CUDA kernels: their source text, their arguments, and their compilation through NVRTC."""

import hashlib
import re
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from breakeven.runtime.arrays import DType, GpuArray, HostArray, address_of, steps_of
from breakeven.runtime.disk import atomic_write, cache_folder
from breakeven.runtime.progress import announce_compilation
from breakeven.runtime.streams import CudaError

# Called as launch(grid, block, arguments[, shared_bytes]). Python integers arrive as int64.
Launch: TypeAlias = Callable[..., None]

_PACKAGE, _INCLUDE = Path(__file__).parents[1], re.compile(r'#include "(.*)"')
_PRELUDE = Path(__file__).parent / "kernels" / "prelude.cuh"
_NUMBERS = int, float, np.generic
_NO_CONTRACTION = "#pragma STDC FP_CONTRACT OFF"  # NVRTC knows this only as an option.
# NVRTC 13.0 and older take a generic lambda for host code unless told otherwise.
_LANGUAGE = "--std=c++17", "--device-as-default-execution-space"


@dataclass(frozen=True)
class Program:
    """A .cu file and its macros: the types and sizes that this variant is compiled for."""

    path: Path
    macros: tuple[tuple[str, DType | int], ...]

    @classmethod
    def named(cls, file: str, macros: dict[str, DType | int]) -> "Program":
        folder, stem = file.split("/")
        return cls(_PACKAGE / folder / "kernels" / f"{stem}.cu", tuple(macros.items()))

    def source(self) -> str:
        """One text, so that its hash covers the folder's headers and what they include."""
        parts = [f"#define {name} {value}" for name, value in self.macros]
        for path in (_PRELUDE, *sorted(self.path.parent.glob("*.cuh")), self.path):
            text = path.read_text(encoding="utf-8")
            parts += [_numbered(_PACKAGE / name) for name in _INCLUDE.findall(text)]
            parts += [_INCLUDE.sub("", _numbered(path))]
        return "\n".join(parts)


def _numbered(path: Path) -> str:
    return f'#line 1 "{path.name}"\n{path.read_text(encoding="utf-8")}'


def matrix_argument(matrix: GpuArray) -> HostArray:
    """A 2-D GPU array as the prelude's `Matrix`, which kernels take by value."""
    return struct_argument([matrix, *matrix.shape, *steps_of(matrix)])


def struct_argument(fields: Iterable[GpuArray | int | float]) -> HostArray:
    """A struct whose fields are pointers, int64 and float64, for a kernel to take by value."""
    words = [own if isinstance(own, _NUMBERS) else address_of(own) for own in fields]
    packed = struct.pack("".join("d" if isinstance(word, float) else "q" for word in words), *words)
    return np.frombuffer(packed, f"V{len(packed)}")  # Named fields would slow every launch.


NO_MATRIX = struct_argument([0] * 5)  # It has no rows or columns.


def compile_cubin(program: Program, architecture: int) -> bytes:
    """Machine code for `sm_<architecture>`, from the disk cache if it is there. Needs no GPU."""
    from cupy.cuda import nvrtc

    source = program.source()
    fuses = "false" if _NO_CONTRACTION in source else "true"
    options = (f"--gpu-architecture=sm_{architecture}", f"--fmad={fuses}", *_LANGUAGE)
    key = hashlib.sha256(repr((source, options, nvrtc.getVersion())).encode()).hexdigest()[:32]
    folder = cache_folder("cuda")
    cached = folder and folder / f"{program.path.stem}-{key}.cubin"
    if cached and cached.exists():
        return cached.read_bytes()

    announce_compilation()
    handle = nvrtc.createProgram(source, program.path.name, (), ())
    try:
        nvrtc.compileProgram(handle, options)
        cubin = nvrtc.getCUBIN(handle)
    except nvrtc.NVRTCError as error:
        log = nvrtc.getProgramLog(handle)
        raise CudaError(f"{program.path.name} does not compile:\n{log}") from error
    finally:
        nvrtc.destroyProgram(handle)
    if cached:
        with suppress(OSError), atomic_write(cached) as draft:
            draft.write_bytes(cubin)
    return cubin
