"""Everything that breakeven asks of CuPy. The tests' emulated GPU replaces this module."""

import ctypes
import importlib.util
import math
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from importlib.metadata import distributions
from typing import Any

import numpy as np

from breakeven.cuda import nvml, rmm_pool
from breakeven.cuda.driver import check_status
from breakeven.cuda.errors import CudaError
from breakeven.cuda.program import Launch, Program, compile_cubin
from breakeven.utils.arrays import DType, GpuArray, HostArray

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_PINNED_MEMORY_TYPE, _OLDEST_FOR_CUDA_13 = 1, 75
# Up to this size, the driver copies faster than CuPy. Beyond it, the driver may block the stream.
MAX_DIRECT_BYTES = 64 << 10
_STATIC_SHARED_BYTES, _MAX_DYNAMIC_SHARED_BYTES = 1, 8  # CUfunction_attribute
_CAPTURE_INVALIDATED, _MAX_CAPTURES = 901, 10


@cache
def missing_software() -> str | None:
    """Say what must be installed before a GPU can work, if anything, without starting CUDA."""
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        return (
            "no NVIDIA driver was found. If this machine has an NVIDIA GPU, install its driver; "
            "a container also needs `--gpus all`"
        )
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    major = version.value // 1000
    if major < 12:
        return f"the NVIDIA driver runs CUDA {major}, and 12 or newer is needed. Update the driver"
    # CUDA 13 cannot compile for Pascal or Volta, though their driver runs it.
    is_old = [number < _OLDEST_FOR_CUDA_13 for number in nvml.architectures()]
    if importlib.util.find_spec("cupy") is None:
        extra = "cuda12" if major == 12 or any(is_old) else "cuda13"
        return f"CuPy is not installed. Install breakeven with its `{extra}` extra"
    if is_old and all(is_old) and any(distributions(name="cupy-cuda13x")):
        return (
            "CUDA 13 cannot compile for a Pascal or Volta GPU. Uninstall cupy-cuda13x, and install "
            "breakeven with its `cuda12` extra"
        )
    return None


def is_fault(error: Exception) -> bool:
    """Whether the GPU or its software is to blame, and not the user's data or code."""
    is_missing_library = isinstance(error, ImportError) and re.search("lib(cu|nv)|DLL", str(error))
    is_foreign = type(error).__module__.startswith(("cupy", "cuda."))
    return isinstance(error, CudaError) or is_foreign or bool(is_missing_library)


def is_out_of_memory(message: str) -> bool:
    """Whether an error means a full GPU. cuBLAS and cuSOLVER then say NOT_INITIALIZED."""
    return bool(re.search("out of memory|ALLOC_FAILED|NOT_INITIALIZED", message))


def import_cupy(index: int | None) -> None:
    """Import CuPy while another thread starts that GPU, since each takes much of a second."""
    if "cupy" in sys.modules:
        return
    if index is None:  # Another library may have made a GPU current. If not, this stays 0.
        ctypes.CDLL(_DRIVER).cuCtxGetDevice(ctypes.byref(device := ctypes.c_int()))
        index = device.value
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_retain_context, index)  # `CudaDevice` meets any error again, and raises it.
        importlib.import_module("cupy")


def _retain_context(index: int) -> ctypes.c_void_p:
    """The GPU's primary context, which CuPy and other libraries use too."""
    driver, device, context = ctypes.CDLL(_DRIVER), ctypes.c_int(), ctypes.c_void_p()
    check_status(driver.cuInit(0), "cuInit")
    check_status(driver.cuDeviceGet(ctypes.byref(device), index), "cuDeviceGet")
    check_status(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device), "its start")
    return context


def current_index() -> int:
    import cupy

    return cupy.cuda.runtime.getDevice()


def device_count() -> int:
    import cupy

    return cupy.cuda.runtime.getDeviceCount()


def adopt(array: Any) -> GpuArray:
    """View another library's GPU array as a CuPy array, without a copy."""
    import cupy

    if isinstance(array, cupy.ndarray):
        return array
    # DLPack comes first: it orders the two libraries' streams, which PyTorch's interface does not.
    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)


class CudaDevice:
    """One GPU's properties and CUDA calls. Use its methods and `xp` inside `activate()`."""

    def __init__(self, index: int) -> None:
        import cupy

        self.xp = cupy
        self.driver = ctypes.CDLL(_DRIVER)
        self.index = index
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        self._context = _retain_context(index)
        self.name: str = properties["name"].decode()
        self.architecture: int = 10 * properties["major"] + properties["minor"]
        self.bus_id = "{pciDomainID:04x}:{pciBusID:02x}:{pciDeviceID:02x}.0".format(**properties)
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.total_bytes: int = properties["totalGlobalMem"]
        attributes = cupy.cuda.Device(index).attributes
        self.float64_slowdown: int = attributes["SingleToDoublePrecisionPerfRatio"]
        self.shared_bytes: int = attributes["MaxSharedMemoryPerBlockOptin"]

    @contextmanager
    def activate(self) -> Iterator[None]:
        if current_index() == self.index:
            self.xp.cuda.runtime.setDevice(self.index)  # This gives the thread a CUDA context.
            yield
            return
        # Going back with `setDevice` would create a context on the other GPU.
        check_status(self.driver.cuCtxPushCurrent_v2(self._context), "cuCtxPushCurrent")
        try:
            yield
        finally:
            self.driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))

    def bind(self, function: Callable[..., None]) -> Callable[..., None]:
        """Let any thread call a function on this GPU, and on the stream that is current now."""
        stream = self.xp.cuda.get_current_stream()

        def call(*arguments: Any) -> None:
            with self.activate(), stream:
                function(*arguments)

        return call

    def current_stream(self) -> int:
        return self.xp.cuda.get_current_stream().ptr

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def new_stream(self) -> Any:
        return self.xp.cuda.Stream(non_blocking=True)

    @contextmanager
    def on_stream(self, stream: Any) -> Iterator[None]:
        """Run a block on `stream`, after the work that the current stream holds so far."""
        stream.wait_event(self.xp.cuda.get_current_stream().record())
        with stream:
            try:
                yield
            finally:
                stream.synchronize()

    def free_bytes(self) -> int:
        free = self.xp.cuda.runtime.memGetInfo()[0]
        if pool := rmm_pool.active_pool(self.index):
            return free + rmm_pool.spare_bytes(pool, free)
        return free + self.xp.get_default_memory_pool().free_bytes()

    def release_memory(self, max_kept_bytes: int) -> None:
        """Return the free memory in CuPy's pool to the driver, so that others can use it."""
        pool = self.xp.get_default_memory_pool()
        if pool.free_bytes() > max_kept_bytes:
            pool.free_all_blocks()

    def new_pool(self, max_bytes: int) -> Any:
        """Make a pool that never holds more than this, used or free, for `allocating_from`."""
        shared, allocator = self.xp.get_default_memory_pool(), self.xp.cuda.get_allocator()
        shared.free_all_blocks()
        # The shared pool would keep what the new one frees. Another allocator is the user's choice.
        pool = self.xp.cuda.MemoryPool(None if allocator == shared.malloc else allocator)
        pool.set_limit(max_bytes)
        return pool

    def allocating_from(self, pool: Any) -> AbstractContextManager[None]:
        """Make this thread's new arrays in that pool, inside a block."""
        return self.xp.cuda.using_allocator(pool.malloc)

    def write(self, array: HostArray, out: GpuArray) -> None:
        """Copy up to `MAX_DIRECT_BYTES` between arrays of one type and contiguous layout."""
        out.data.copy_from_host_async(array.ctypes.data, array.nbytes)

    def copy_in(self, array: HostArray) -> GpuArray:
        """Copy a small contiguous host array to the GPU. It may be changed once this returns."""
        if array.nbytes > MAX_DIRECT_BYTES:
            return self.xp.asarray(array)
        out = self.xp.ndarray(
            array.shape, array.dtype, order="C" if array.flags.c_contiguous else "F"
        )
        if array.size:
            self.write(array, out)
        return out

    def pinned_bytes(self, count: int) -> HostArray:
        # CuPy's pool would round the size up to a power of two, and never unpin the memory.
        memory = self.xp.cuda.PinnedMemory(max(count, 1))
        return np.frombuffer(self.xp.cuda.PinnedMemoryPointer(memory, 0), np.uint8, count)

    def mapped_empty(self, shape: tuple[int, ...], dtype: DType) -> GpuArray:
        """Make an array in pinned host memory, which kernels can use as if it were on the GPU."""
        cuda, host = self.xp.cuda, self.pinned_bytes(math.prod(shape) * dtype.itemsize)
        memory = cuda.UnownedMemory(host.ctypes.data, host.nbytes, host, self.index)
        return self.xp.ndarray(shape, dtype, cuda.MemoryPointer(memory, 0))

    def enable_peer_access(self, index: int) -> None:
        """Let copies to and from that GPU bypass the host, if the two are linked."""
        runtime = self.xp.cuda.runtime
        if index != self.index and runtime.deviceCanAccessPeer(self.index, index):
            with suppress(runtime.CUDARuntimeError):  # It may be enabled already.
                runtime.deviceEnablePeerAccess(index)

    def is_pinned(self, address: int) -> bool:
        return self.xp.cuda.runtime.pointerGetAttributes(address).type == _PINNED_MEMORY_TYPE

    def multiply_halves(self, left: GpuArray, right: GpuArray, scale: float, out: GpuArray) -> None:
        """Set the float32 `out` to `scale * left @ right.T`, from float16. All are C-ordered."""
        cublas, runtime = self.xp.cuda.cublas, self.xp.cuda.runtime
        factors, length = np.array([scale, 0], np.float32), left.shape[1]
        cublas.gemmEx(
            *(self.xp.cuda.device.get_cublas_handle(), cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N),
            *(len(right), len(left), length, factors.ctypes.data),
            *(right.data.ptr, runtime.CUDA_R_16F, length),
            *(left.data.ptr, runtime.CUDA_R_16F, length, factors[1:].ctypes.data),
            *(out.data.ptr, runtime.CUDA_R_32F, len(right)),
            *(cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT),
        )

    def capture_graph(self, launch_all: Callable[[], None]) -> Callable[[], None]:
        """Capture the launches as a CUDA graph, and return a function that replays it.

        A thread that waits for the whole GPU invalidates a capture, so it may take several tries.
        """
        for _ in range(_MAX_CAPTURES - 1):
            try:
                return self._capture_once(launch_all)
            except self.xp.cuda.runtime.CUDARuntimeError as error:
                if error.status != _CAPTURE_INVALIDATED:
                    raise
        return self._capture_once(launch_all)

    def _capture_once(self, launch_all: Callable[[], None]) -> Callable[[], None]:
        with self.xp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                launch_all()
            finally:
                graph = stream.end_capture()
        return graph.launch

    def load(self, program: Program, name: str) -> Launch:
        """Compile the program for this GPU, and load one of its kernels."""
        module = self.xp.cuda.Module()
        module.load(compile_cubin(program, self.architecture))
        function, driver = module.get_function(name), self.xp.cuda.driver
        # Without this, a launch may ask for no more than 48 KiB.
        spare = self.shared_bytes - driver.funcGetAttribute(_STATIC_SHARED_BYTES, function.ptr)
        driver.funcSetAttribute(function.ptr, _MAX_DYNAMIC_SHARED_BYTES, spare)
        return function
