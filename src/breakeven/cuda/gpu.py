"""Starting a GPU, and the state that this process keeps for each one."""

import os
import threading
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np

from breakeven.cuda import cupy_api
from breakeven.cuda.array_module import ArrayModule
from breakeven.cuda.driver import Driver
from breakeven.cuda.errors import GpuUnavailableError
from breakeven.cuda.program import Launch, Program
from breakeven.cuda.staging import PinnedRing
from breakeven.utils.arrays import Array, DType, GpuArray
from breakeven.utils.config import check_device, gpu_index, is_gpu_list
from breakeven.utils.fork import register_at_fork
from breakeven.utils.source_digest import PACKAGE

# So much memory stays in CuPy's pool after a call. Allocating it anew adds a tenth to a small fit.
KEPT_BYTES = 64 << 20
_DLPACK_GPU_TYPES = (2, 13)  # CUDA, and CUDA managed memory


class Gpu:
    """A started GPU, with the kernels, streams and pinned buffers that last between calls."""

    def __init__(self, index: int) -> None:
        self.cuda = cupy_api.CudaDevice(index)
        self.driver = Driver(self.cuda.driver)
        self.xp = ArrayModule(self.cuda, self.kernel)
        self.device = f"cuda:{index}" if index else "cuda"
        self.is_warm = False  # Whether cuBLAS has been loaded.
        self._kernels: dict[tuple[object, ...], Launch] = {}
        self._default_stream_lock, self._thread = threading.Lock(), threading.local()
        self._idle_streams: list[Any] = []  # They are reused, since CuPy pools memory by stream.
        self._n_streams = 0
        self._calls: list[None] = []  # A list counts without a lock.
        with self.cuda.activate():
            self.ring = PinnedRing(self.cuda, self.driver)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Activate the GPU for a call. When the last call ends, memory goes back to the driver."""
        with self.cuda.activate():
            self._calls.append(None)
            try:
                yield
            except MemoryError as error:
                traceback.clear_frames(error.__traceback__)  # They hold the call's arrays.
                raise
            finally:
                self._calls.pop()
                if not self._calls:
                    self.cuda.release_memory(KEPT_BYTES)

    @contextmanager
    def own_stream(self) -> Iterator[None]:
        """Give this thread a stream to itself, so that concurrent fits overlap on the GPU.

        The first thread keeps its current stream, and the others borrow one. No array that is made
        inside the block may be used after it.
        """
        with ExitStack() as stack:
            if not hasattr(self._thread, "has_stream"):
                self._thread.has_stream = True
                stack.callback(delattr, self._thread, "has_stream")
                if self._default_stream_lock.acquire(blocking=False):
                    stack.callback(self._default_stream_lock.release)
                else:
                    stack.callback(self.return_stream, stream := self.borrow_stream())
                    stack.enter_context(self.cuda.on_stream(stream))
            yield

    @property
    def is_shared(self) -> bool:
        """Whether several threads are using this GPU."""
        return len(self._idle_streams) < self._n_streams

    def borrow_stream(self) -> Any:
        """Take a stream that nothing else uses until `return_stream`."""
        try:
            return self._idle_streams.pop()
        except IndexError:
            self._n_streams += 1
            return self.cuda.new_stream()

    def return_stream(self, stream: Any) -> None:
        self._idle_streams.append(stream)

    def copy(self, source: int, destination: int, n_bytes: int) -> None:
        """Copy on the current stream, between addresses on any GPUs or in pinned memory."""
        self.driver.call("cuMemcpyAsync", destination, source, n_bytes, self.cuda.current_stream())

    def kernel(self, file: str, name: str, **macros: DType | int) -> Launch:
        """Load a kernel from a file such as "data/cuda/unpack.cu", compiled with these macros."""
        key = file, name, *macros.items()
        if key not in self._kernels:
            # Replacing another thread's copy would unload a kernel that its graph is to launch.
            launch = self.cuda.load(Program.of(PACKAGE / file, macros), name)
            self._kernels.setdefault(key, launch)
        return self._kernels[key]


class _ProcessState:
    """The GPUs that this process has started."""

    def __init__(self) -> None:
        self.gpus: dict[int, Gpu] = {}
        self.lock = threading.Lock()
        self.forked_from_cuda = False


_process = _ProcessState()


def _after_fork() -> None:
    _process.lock = threading.Lock()
    _process.forked_from_cuda = bool(_process.gpus)


register_at_fork(after_in_child=_after_fork)


def why_no_gpu() -> str | None:
    """Why no GPU can be used, as far as that shows without starting CUDA."""
    if _process.forked_from_cuda:
        return (
            "this process was forked after CUDA started. "
            "Start it with multiprocessing's 'spawn' method instead"
        )
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU. Unset it"
    return cupy_api.missing_software()


def started_gpu(index: int | None = None) -> Gpu | None:
    """The GPU of that index, by default the current one, or None if it has not started."""
    if not _process.gpus or _process.forked_from_cuda:
        return None
    return _process.gpus.get(cupy_api.current_index() if index is None else index)


def start_gpu(index: int | None = None) -> Gpu:
    """Start the GPU of that index, by default the current one, unless it has started."""
    if obstacle := why_no_gpu():
        raise GpuUnavailableError(obstacle)
    with _process.lock:
        try:
            cupy_api.import_cupy(index)
            index = cupy_api.current_index() if index is None else index
            if index not in _process.gpus:
                _process.gpus[index] = Gpu(index)
        except (ImportError, OSError, RuntimeError) as error:
            raise GpuUnavailableError(
                f"GPU {index or 0} did not start ({str(error).strip()}). Check that `nvidia-smi` "
                "lists it, and that the CuPy installed matches the CUDA version shown there"
            ) from error
        return _process.gpus[index]


def start_named_gpu(device: str) -> Gpu:
    if not check_device(device).startswith("cuda") or is_gpu_list(device):
        raise ValueError(f"device must be 'cuda' or 'cuda:N' here; got {device!r}.")
    return start_gpu(gpu_index(device))


def is_gpu_array(candidate: Any) -> bool:
    if hasattr(candidate, "__cuda_array_interface__"):
        return True
    try:
        return candidate.__dlpack_device__()[0] in _DLPACK_GPU_TYPES
    except (AttributeError, TypeError):  # Arrow refuses to answer for a column with nulls.
        return False


def activated_for(candidate: Any) -> AbstractContextManager[None]:
    """Make an array's GPU the current one inside a block. For other input, do nothing."""
    if not (hasattr(type(candidate), "__dlpack_device__") and is_gpu_array(candidate)):
        return nullcontext()
    return start_gpu(int(candidate.__dlpack_device__()[1])).cuda.activate()


def array_module(array: Array) -> Any:
    """The module whose functions take this array, which is NumPy's or on the active GPU."""
    return np if isinstance(array, np.ndarray) else start_gpu().xp


def as_gpu_array(array: Any) -> GpuArray:
    """A CuPy view of any library's GPU array."""
    if obstacle := why_no_gpu():
        raise GpuUnavailableError(obstacle)
    return cupy_api.adopt(array)
