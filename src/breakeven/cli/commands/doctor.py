"""The `breakeven doctor` command."""

import platform
import timeit
from collections.abc import Callable
from importlib.metadata import distributions

import numpy as np

from breakeven.cli.terminal import escape, show_table
from breakeven.compat.numba_target import loadable_targets, why_not_precompiled
from breakeven.cuda import cupy_api
from breakeven.cuda.errors import GpuUnavailableError
from breakeven.cuda.gpu import Gpu, start_gpu
from breakeven.data.memory import HostMemory
from breakeven.data.transfer import pinned_empty, to_device, to_host
from breakeven.decomposition.estimators.pca import PCA
from breakeven.utils.arrays import HostArray
from breakeven.utils.code_cache import cache_root, is_writable
from breakeven.utils.config import n_threads
from breakeven.utils.units import format_bytes

_COPY_BYTES = 256 << 20
_PACKAGES = ("breakeven", "numpy", "scipy", "scikit-learn", "numba", "pyarrow", "matplotlib")


def doctor() -> None:
    """Check the installation, the CPU and each GPU.

    This shows versions and copy rates. If a GPU is unusable, it names the cause and the fix.
    """
    show_table("Versions", [list(row) for row in package_versions().items()])
    _show_cpu()
    try:
        start_gpu()
        for index in range(cupy_api.device_count()):
            _show_gpu(start_gpu(index))
    except GpuUnavailableError as error:
        print(escape(f"The GPU is not usable: {error.cause}."))
        print("Until that is fixed, every fit with device 'auto' runs on the CPU.")


def package_versions(*extra: str) -> dict[str, str]:
    """The versions of Python, breakeven's main dependencies and any `extra` packages."""
    # Of two copies of a package, the one that is first on the path is the one that is imported.
    installed = {package.name: package.version for package in reversed(list(distributions()))}
    # Two builds of CuPy side by side are a common fault, so list every one.
    cupy_builds = sorted(name for name in installed if name and name.startswith("cupy"))
    names = [name for name in (*_PACKAGES, *cupy_builds, *extra) if name in installed]
    return {"python": platform.python_version()} | {name: installed[name] for name in names}


def _show_cpu() -> None:
    source = np.ones(_COPY_BYTES, np.uint8)
    destination = np.empty_like(source)
    rows = [
        ["threads", str(n_threads())],
        ["free memory", format_bytes(HostMemory().capacity)],
        ["copy, one thread", _measure_rate(lambda: np.copyto(destination, source))],
    ]
    show_table(f"cpu: {platform.machine()}, {platform.system()}", rows)
    if obstacle := why_not_precompiled():
        print(f"The wheel's compiled kernels are not in use: {obstacle}.")
        print("Kernels compile at first use, or all at once in `breakeven calibrate`.\n")
    else:
        print(f"The wheel's compiled kernels are in use, for {loadable_targets()[0].processor}.\n")
    if not is_writable(cache_root()):
        print("Compiled code cannot be cached. Set BREAKEVEN_CACHE_DIR to a writable folder.\n")


def _show_gpu(gpu: Gpu) -> None:
    """Run a small fit on a GPU, and print its properties and copy rates."""
    device = gpu.cuda
    with device.activate():
        free_bytes = device.free_bytes()
        try:
            PCA(1, device=f"cuda:{device.index}").fit(np.eye(3))
            rates = _measure_transfers(gpu)
        except Exception as error:  # NVRTC, cuBLAS and the driver each raise different types.
            raise GpuUnavailableError(
                f"{device.name} started, but a small fit failed ({str(error).strip()}). Free some "
                "of its memory if it is full; otherwise reinstall breakeven's `cuda12` or `cuda13` "
                "extra. Pascal and Volta need `cuda12`, as does a driver that runs only CUDA 12"
            ) from error
    rows = [
        ["architecture", f"sm_{device.architecture}"],
        ["multiprocessors", str(device.multiprocessors)],
        ["free memory", f"{format_bytes(free_bytes)} of {format_bytes(device.total_bytes)}"],
    ]
    show_table(f"{gpu.device}: {device.name}", rows + rates)


def _measure_transfers(gpu: Gpu) -> list[list[str]]:
    pageable, pinned = np.ones(_COPY_BYTES, np.uint8), pinned_empty(_COPY_BYTES, np.uint8)
    on_gpu = to_device(pageable)

    def upload(array: HostArray) -> None:
        to_device(array)
        gpu.cuda.synchronize()

    return [
        ["pinned to GPU", _measure_rate(lambda: upload(pinned))],
        ["NumPy to GPU", _measure_rate(lambda: upload(pageable))],
        ["GPU to NumPy", _measure_rate(lambda: to_host(on_gpu))],
    ]


def _measure_rate(copy: Callable[[], object]) -> str:
    """Time a copy of `_COPY_BYTES` four times, and format the best rate."""
    return f"{format_bytes(_COPY_BYTES / min(timeit.repeat(copy, number=1, repeat=4)))}/s"
