"""The costs that algorithms share: start-up, validation, moving data, and matrix products.

These functions do none of that work. They count it, for an algorithm's `cost.py`.
"""

import sys

from breakeven.comm import nccl
from breakeven.comm.peer_copies import PeerCopyReducer
from breakeven.cuda.staging import max_copy_threads
from breakeven.cuda.transfers import MIN_STAGED_BYTES
from breakeven.data.prepared import MAX_RESIDENT_FRACTION
from breakeven.data.source import BLOCK_BYTES
from breakeven.distributed.workers import LOOPBACK
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, Bound, DataSummary, Operation
from breakeven.utils.arrays import FLOAT32, DType

# A process pays each of these once.
FIRST_CALL = Operation("loading compiled code", serial=0.35)
CUPY_IMPORT = Operation("importing CuPy", serial=0.43)
CUDA_CONTEXT = Operation("starting CUDA", serial=0.43)
GPU_LIBRARIES = Operation("loading the GPU's libraries and kernels", serial=0.2)
START_UP_STEPS = FIRST_CALL, CUPY_IMPORT, CUDA_CONTEXT, GPU_LIBRARIES

SCORE = Operation("scoring", serial=1.9e-3)
ALLOCATION = Operation("allocating GPU memory", gpu=3e-4, bound=Bound.LATENCY)
_CALL = Operation("checking the arguments", serial=5e-4)
_TARGET = Operation("checking the targets", serial=6.9e-9)
_DECODED_BYTE = Operation("decoding files", parallel=1.6e-9, serial=5e-11)
_COLUMN = Operation("gathering columns", serial=2e-5)
_UPLOAD = Operation("starting uploads", serial=5e-4)
_UPLOADED_BYTE = Operation("uploading", 2.5e-10, 6.5e-12, 4.2e-11, Bound.BUS)
_DOWNLOAD = Operation("starting downloads", serial=4e-4)
_DOWNLOADED_BYTE = Operation("downloading", 2.4e-10, 8.9e-11, 5.3e-12, Bound.BUS)

_FLOP32 = Operation("multiplying in float32", 2.5e-11, 4.7e-13, 2.2e-14, Bound.ARITHMETIC)
_FLOP64 = Operation("multiplying in float64", 3.5e-11, 2.3e-12, 2.2e-14, Bound.FLOAT64)
_MIN_FLOPS_PER_THREAD = 1 << 24

# These hold for workers on loopback.
_WORKER_START = Operation("starting the workers", serial=2.5e-2)
_MESSAGE = Operation("waiting for other workers", serial=LOOPBACK.seconds_per_message)
_SENT_BYTE = Operation("sending between workers", serial=LOOPBACK.seconds_per_byte)
# These hold for the threads that drive one process's GPUs.
_THREAD_START = Operation("starting a thread for each GPU", serial=2e-3)
_THREAD_MESSAGE = Operation("waiting for other GPUs", serial=1e-4)
_COPIED_BYTE = Operation("copying between the GPUs' threads", serial=3e-10)
_PEER_COPY = Operation("starting copies between GPUs", serial=4e-5)
# The planner does not know of NVLink, so this is half the rate of the bus, as through the host.
_PEER_BYTE = Operation("copying between GPUs", gpu=4e-11, bound=Bound.BUS)


def gpu_start_up(has_context: bool) -> list[Amount]:
    """Count what this process has yet to pay before it has a CUDA context."""
    return [] if has_context else [CUPY_IMPORT("cupy" not in sys.modules), CUDA_CONTEXT(1)]


def validation(n_targets: int) -> list[Amount]:
    """Count the checks on a call's parameters and targets."""
    return [_CALL(1), _TARGET(n_targets)]


def input_pass(data: DataSummary, machine: Machine) -> list[Amount]:
    """Count one pass that brings the input to the device: any decoding, and then any upload."""
    amounts = [_DECODED_BYTE(data.n_bytes)] if data.is_file else []
    amounts += [_COLUMN(data.n_columns)] * data.is_columnar
    if machine.is_gpu and data.gpu_index is None:
        amounts += upload(data.n_bytes)
    return amounts


def copied_bytes(data: DataSummary, machine: Machine) -> int:
    """Count the bytes of a copy of the input on the device, or 0 if it is already there."""
    is_resident = data.gpu_index is not None if machine.is_gpu else not data.is_file
    return 0 if is_resident else data.n_bytes


def is_streamed(data: DataSummary, machine: Machine) -> bool:
    """Whether the input is too large to keep on the device, so that each pass reads it again."""
    return copied_bytes(data, machine) > MAX_RESIDENT_FRACTION * machine.capacity


def block_bytes(n_bytes: float, machine: Machine) -> float:
    """Count the memory of the two blocks through which `n_bytes` are streamed."""
    return min(n_bytes, 2 * BLOCK_BYTES, machine.capacity / 8)


def upload(n_bytes: float) -> list[Amount]:
    """Count a copy from the host to the GPU."""
    n_copies = min(n_bytes / MIN_STAGED_BYTES, 1) + n_bytes / BLOCK_BYTES
    return [_UPLOAD(n_copies), _UPLOADED_BYTE(n_bytes, max_copy_threads(n_bytes, is_upload=True))]


def download(n_bytes: float) -> list[Amount]:
    """Count a copy from the GPU to the host."""
    threads = max_copy_threads(n_bytes, is_upload=False)
    return [_DOWNLOAD(min(n_bytes / MIN_STAGED_BYTES, 1)), _DOWNLOADED_BYTE(n_bytes, threads)]


def matmul(flops: float, dtype: DType, max_threads: float | None = None) -> Amount:
    """Count a matrix product. By default it keeps as many threads busy as its size is worth."""
    operation = _FLOP32 if dtype == FLOAT32 else _FLOP64
    return operation(flops, max_threads or flops / _MIN_FLOPS_PER_THREAD)


def worker_start_up(n_workers: int, n_moved_bytes: float, machine: Machine) -> list[Amount]:
    """Count starting a fit on workers, and sending them their input."""
    start = _THREAD_START(n_workers) if machine.is_thread else _WORKER_START(1)
    return [start, *_messages(3 * n_workers, n_moved_bytes, machine)]


def allreduce(n_calls: float, n_bytes: float, machine: Machine) -> list[Amount]:
    """Count all-reduces or broadcasts of `n_bytes` in all. Each takes log2(workers) hops."""
    if machine.n_workers == 1:
        return []
    n_hops = (machine.n_workers - 1).bit_length()
    return _messages(n_calls * n_hops, n_bytes * n_hops, machine)


def gpu_allreduce(n_calls: float, n_bytes: float, machine: Machine) -> list[Amount]:
    """Count all-reduces of arrays on the workers' GPUs, as their `Reducer` makes them."""
    n_hops = 2 * (machine.n_workers - 1)  # They go to the first GPU and back, or round a ring.
    if machine.is_thread:
        return [_PEER_COPY(n_calls * n_hops), _PEER_BYTE(n_bytes * n_hops)]
    before_start = nccl.START_UP_BYTES / (n_bytes + n_calls * nccl.BYTES_PER_MESSAGE)
    if not machine.has_nccl or before_start >= 1:
        return allreduce(n_calls, n_bytes, machine)
    # In NCCL's ring, a worker sends less than twice the array, however many workers there are.
    n_ring_bytes = (1 - before_start) * n_bytes * 2 * (1 - 1 / machine.n_workers)
    return [
        *allreduce(before_start * n_calls, before_start * n_bytes, machine),
        _SENT_BYTE(nccl.START_UP_BYTES),
        _PEER_COPY((1 - before_start) * n_calls * n_hops),
        *(_messages(0, n_ring_bytes, machine) if machine.link else [_PEER_BYTE(n_ring_bytes)]),
    ]


def max_padded_bytes(machine: Machine) -> int:
    """The most that the workers' `Reducer` would sum to spare the host a wait."""
    if machine.is_thread:
        return PeerCopyReducer.max_padded_bytes
    return nccl.MAX_PADDED_BYTES if machine.has_nccl else 0


def allgather(n_calls: float, n_bytes: float, machine: Machine) -> list[Amount]:
    """Count all-gathers of `n_bytes` in all. This worker already has its fraction of them."""
    if machine.n_workers == 1:
        return []
    return _messages(n_calls * machine.n_workers / 2, n_bytes * (1 - machine.fraction), machine)


def _messages(count: float, n_bytes: float, machine: Machine) -> list[Amount]:
    if machine.is_thread:
        return [_THREAD_MESSAGE(count), _COPIED_BYTE(n_bytes)]
    if link := machine.link:  # A slower link counts as that much more traffic on loopback.
        count *= link.seconds_per_message / _MESSAGE.serial
        n_bytes *= link.seconds_per_byte / _SENT_BYTE.serial
    return [_MESSAGE(count), _SENT_BYTE(n_bytes)]
