"""Assembling a kernel file's source text, and compiling it with NVRTC."""

import ctypes
import importlib.metadata
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

from breakeven.cuda.errors import CudaError
from breakeven.cuda.structs import declarations
from breakeven.utils.code_cache import CacheEntry
from breakeven.utils.progress import announce_compilation
from breakeven.utils.source_digest import PACKAGE

# It is called as launch(grid, block, arguments[, shared_bytes]). Python integers arrive as int64.
Launch: TypeAlias = Callable[..., None]

_INCLUDE = re.compile(r'#include "(.*)"')
_PRELUDE = Path(__file__).with_name("prelude.cuh")
_NO_CONTRACTION = "#pragma STDC FP_CONTRACT OFF"  # NVRTC knows this only as an option.
# NVRTC 13.0 and older take a generic lambda for host code unless told otherwise.
_LANGUAGE = "--std=c++17", "--device-as-default-execution-space"
_JETSON = 62, 72, 87  # Other GPUs also run the code of an earlier one with the same major number.
_ANY_DRIVER = "CUDA 12"  # This stands for the compiler's version in the name of a wheel's entry.


@dataclass(frozen=True)
class Program:
    """A .cu file and its macros: the types and sizes that this variant is compiled for."""

    path: Path
    macros: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, path: Path, macros: Mapping[str, object]) -> "Program":
        """Spell the macros in one way and one order, so that equal variants are equal."""
        return cls(path, tuple(sorted((name, str(value)) for name, value in macros.items())))

    def source(self) -> str:
        """The whole program as one text, so that its hash covers all that it includes."""
        defines = [f"#define {name} {value}" for name, value in self.macros]
        included: set[Path] = set()
        return "\n".join([*defines, _expand(_PRELUDE, included), _expand(self.path, included)])


def _expand(path: Path, included: set[Path]) -> str:
    """A file's text with its includes in place. Their paths start at the package's folder."""
    if path in included:
        return ""
    included.add(path)
    if path.suffix == ".py":
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        return f'#line 1 "{path.name}"\n{declarations(importlib.import_module(".".join(parts)))}'
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if include := _INCLUDE.match(line):
            line = f'{_expand(PACKAGE / include[1], included)}\n#line {number + 1} "{path.name}"'
        lines.append(line)
    return "\n".join(lines)


def compile_cubin(program: Program, architecture: int) -> bytes:
    """Return code that runs on `sm_<architecture>`: the wheel's, the cache's, or newly compiled."""
    source = program.source()
    oldest = architecture if architecture in _JETSON else architecture // 10 * 10
    for earlier in range(architecture, oldest - 1, -1):
        if cubin := _entry(program, source, earlier, _ANY_DRIVER).load():
            return cubin

    from cupy.cuda import nvrtc

    entry = _entry(program, source, architecture, nvrtc.getVersion())
    if not (cubin := entry.load()):
        announce_compilation()
        entry.save(cubin := _run_nvrtc(program, source, architecture))
    return cubin


def precompile_cubin(program: Program, architecture: int) -> None:
    """Cache code for a wheel. That needs CUDA 12, whose code every supported driver loads."""
    _load_nvrtc_12()
    source = program.source()
    _entry(program, source, architecture, _ANY_DRIVER).save(
        _run_nvrtc(program, source, architecture)
    )


@cache
def _load_nvrtc_12() -> None:
    """Load its libraries by path, since CuPy does not look in pip's isolated build environment."""
    for file in importlib.metadata.files("nvidia-cuda-nvrtc-cu12") or ():
        if re.search(r"\.(so|dll)\b", file.name) and ".alt." not in file.name:
            ctypes.CDLL(str(file.locate()))


def _entry(program: Program, source: str, architecture: int, compiler: object) -> CacheEntry:
    variant = program.macros, _options(source, architecture)
    return CacheEntry(program.path.name, variant, (source, compiler))


def _options(source: str, architecture: int) -> tuple[str, ...]:
    fuses = "false" if _NO_CONTRACTION in source else "true"
    return f"--gpu-architecture=sm_{architecture}", f"--fmad={fuses}", *_LANGUAGE


def _run_nvrtc(program: Program, source: str, architecture: int) -> bytes:
    """Compile without a GPU."""
    from cupy.cuda import nvrtc

    handle = nvrtc.createProgram(source, program.path.name, (), ())
    try:
        nvrtc.compileProgram(handle, _options(source, architecture))
        return nvrtc.getCUBIN(handle)
    except nvrtc.NVRTCError as error:
        raise CudaError(
            f"{program.path.name} does not compile for sm_{architecture} ({error}):\n"
            f"{nvrtc.getProgramLog(handle)}"
        ) from error
    finally:
        nvrtc.destroyProgram(handle)
