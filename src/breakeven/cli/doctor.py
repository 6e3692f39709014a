"""`breakeven doctor`."""

import platform
import timeit
from collections.abc import Callable
from importlib.metadata import distributions

import numpy as np

from breakeven.cli.terminal import printable, show
from breakeven.cuda import cupy_api
from breakeven.cuda.gpu import Gpu, GpuUnavailableError, start_gpu
from breakeven.data.memory import HostMemory
from breakeven.data.transfer import pinned_empty, to_device, to_host
from breakeven.decomposition.estimator import PCA
from breakeven.utils.arrays import HostArray
from breakeven.utils.code_cache import cache_root, is_writable
from breakeven.utils.config import n_threads
from breakeven.utils.units import format_bytes

_COPIED_BYTES = 256 << 20
_PACKAGES = ("breakeven", "numpy", "scipy", "scikit-learn", "numba", "pyarrow", "matplotlib")


def doctor() -> None:
    """Show the devices, versions and copy rates, and what to fix if a GPU is unusable."""
    show("Versions", [list(row) for row in versions().items()])
    _show_cpu()
    try:
        start_gpu()
        for index in range(cupy_api.device_count()):
            _show_gpu(start_gpu(index))
    except GpuUnavailableError as error:
        print(printable(f"The GPU is not usable: {error.cause}."))
        print("Until then, every fit with device 'auto' runs on the CPU.")


def versions(*others: str) -> dict[str, str]:
    """Two builds of CuPy side by side are a common fault, so each is listed."""
    installed = {package.name: package.version for package in reversed(list(distributions()))}
    cupys = sorted(name for name in installed if name and name.startswith("cupy"))
    found = {name: installed[name] for name in (*_PACKAGES, *cupys, *others) if name in installed}
    return {"python": platform.python_version(), **found}


def _show_cpu() -> None:
    source = np.ones(_COPIED_BYTES, np.uint8)
    destination = np.empty_like(source)
    rows = [
        ["threads", str(n_threads())],
        ["free memory", format_bytes(HostMemory().capacity)],
        ["copy, one thread", _rate(lambda: np.copyto(destination, source))],
    ]
    show(f"cpu: {platform.machine()}, {platform.system()}", rows)
    if not is_writable(cache_root()):
        print("Compiled code cannot be kept. Set BREAKEVEN_CACHE_DIR to a writable folder.\n")


def _show_gpu(gpu: Gpu) -> None:
    card = gpu.cuda
    with card.activate():
        free_bytes = card.free_bytes()
        try:
            PCA(1, device=f"cuda:{card.index}").fit(np.eye(3))
            rates = _copy_rates(gpu)
        except Exception as error:  # NVRTC, cuBLAS and the driver each have errors of their own.
            raise GpuUnavailableError(
                f"{card.name} started, but a small fit failed ({str(error).strip()}). Free some of "
                "its memory if it is full; otherwise reinstall breakeven's `cuda12` or `cuda13` "
                "extra, whichever matches the CUDA version that `nvidia-smi` shows"
            ) from error
    rows = [
        ["architecture", f"sm_{card.architecture}"],
        ["multiprocessors", str(card.multiprocessors)],
        ["free memory", f"{format_bytes(free_bytes)} of {format_bytes(card.total_bytes)}"],
    ]
    show(f"{gpu.device}: {card.name}", rows + rates)


def _copy_rates(gpu: Gpu) -> list[list[str]]:
    ordinary, pinned = np.ones(_COPIED_BYTES, np.uint8), pinned_empty(_COPIED_BYTES, np.uint8)
    on_gpu = to_device(ordinary)

    def upload(array: HostArray) -> None:
        to_device(array)
        gpu.cuda.synchronize()

    return [
        ["pinned to GPU", _rate(lambda: upload(pinned))],
        ["NumPy to GPU", _rate(lambda: upload(ordinary))],
        ["GPU to NumPy", _rate(lambda: to_host(on_gpu))],
    ]


def _rate(copy: Callable[[], object]) -> str:
    return f"{format_bytes(_COPIED_BYTES / min(timeit.repeat(copy, number=1, repeat=4)))}/s"
