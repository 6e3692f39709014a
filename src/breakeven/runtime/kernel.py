"""CUDA kernels: their source text, their arguments, and their compilation through NVRTC."""

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias, get_type_hints

import numpy as np

from breakeven.runtime.arrays import DType, GpuArray, HostArray, address_of, steps_of
from breakeven.runtime.code_cache import CacheEntry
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


def struct_argument(*parts: Sequence[GpuArray | int | float]) -> HostArray:
    """The parts end to end, as a struct of 8-byte fields for a kernel to take by value.

    A field is float64 only if its NamedTuple declares it `float`. Others are pointers or int64.
    """
    codes = "".join(_field_codes(type(part), len(part)) for part in parts)
    words = (own if isinstance(own, _NUMBERS) else address_of(own) for own in chain(*parts))
    packed = struct.pack(codes, *words)
    return np.frombuffer(packed, f"V{len(packed)}")  # Named fields would slow every launch.


@cache
def _field_codes(kind: type[Any], n_fields: int) -> str:
    declared = get_type_hints(kind).values() or [int] * n_fields
    return "".join("d" if own is float else "q" for own in declared)


NO_MATRIX = struct_argument([0] * 5)  # It has no rows or columns.


def compile_cubin(program: Program, architecture: int) -> bytes:
    """Machine code for `sm_<architecture>`, from the disk cache if it is there. Needs no GPU."""
    from cupy.cuda import nvrtc

    source = program.source()
    fuses = "false" if _NO_CONTRACTION in source else "true"
    options = (f"--gpu-architecture=sm_{architecture}", f"--fmad={fuses}", *_LANGUAGE)
    entry = CacheEntry(program.path.name, (source, options, nvrtc.getVersion()))
    if cubin := entry.load():
        return cubin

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
    entry.save(cubin)
    return cubin
