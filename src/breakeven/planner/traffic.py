"""The work that all algorithms share: starting up, checking a call, and moving its data."""

import sys

from breakeven.cuda.staging import most_threads
from breakeven.cuda.transfers import MIN_STAGED_BYTES
from breakeven.data.dataset import RESIDENT_SHARE
from breakeven.data.source import BLOCK_BYTES
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, DataProfile, Limit, Operation

FIRST_CALL = Operation("loading compiled code", serial=0.35)
IMPORT = Operation("importing CuPy", serial=0.43)
CONTEXT = Operation("starting CUDA", serial=0.43)
LIBRARIES = Operation("loading the GPU's libraries and kernels", serial=0.2)
START_UP_STEPS = FIRST_CALL, IMPORT, CONTEXT, LIBRARIES

_CALL = Operation("checking the arguments", serial=9.4e-4)
SCORE = Operation("scoring", serial=1.9e-3)
_TARGET = Operation("checking the targets", serial=6.9e-9)
ALLOCATION = Operation("allocating GPU memory", gpu=3e-4, limit=Limit.LATENCY)
_DECODED_BYTE = Operation("decoding files", shared=1.6e-9, serial=5e-11)
_UPLOAD = Operation("starting uploads", serial=5e-4)
_UPLOADED_BYTE = Operation("uploading", 2.5e-10, 6.5e-12, 4.2e-11, Limit.BUS)
_DOWNLOAD = Operation("starting downloads", serial=4e-4)
_DOWNLOADED_BYTE = Operation("downloading", 2.4e-10, 8.9e-11, 5.3e-12, Limit.BUS)
# Between workers, on loopback or on a network of 10 Gbit/s or more.
_HIRING = Operation("starting the workers", serial=2.5e-2)
_MESSAGE = Operation("waiting for other workers", serial=1.3e-3)
_SENT_BYTE = Operation("sending between workers", serial=2e-9)


def waking_the_gpu(has_context: bool) -> list[Amount]:
    """The part that is yet to be paid."""
    return [] if has_context else [IMPORT("cupy" not in sys.modules), CONTEXT(1)]


def checking(n_targets: int) -> list[Amount]:
    return [_CALL(1), _TARGET(n_targets)]


def reading(data: DataProfile, machine: Machine) -> list[Amount]:
    """One pass over the input, from where it is to the machine's memory."""
    amounts = [_DECODED_BYTE(data.n_bytes)] if data.is_file else []
    if machine.is_gpu and data.gpu_index is None:
        amounts += upload(data.n_bytes)
    return amounts


def copied_bytes(data: DataProfile, machine: Machine) -> int:
    """What it takes to hold the input in the machine's memory."""
    is_there = data.gpu_index is not None if machine.is_gpu else not data.is_file
    return 0 if is_there else data.n_bytes


def is_streamed(data: DataProfile, machine: Machine) -> bool:
    """Whether each pass has to read the input again."""
    return copied_bytes(data, machine) > RESIDENT_SHARE * machine.capacity


def block_bytes(n_bytes: float, machine: Machine) -> float:
    """The memory that streaming so much takes."""
    return min(n_bytes, 2 * BLOCK_BYTES, machine.capacity / 8)


def upload(n_bytes: float) -> list[Amount]:
    n_copies = min(n_bytes / MIN_STAGED_BYTES, 1) + n_bytes / BLOCK_BYTES
    return [_UPLOAD(n_copies), _UPLOADED_BYTE(n_bytes, most_threads(n_bytes, is_upload=True))]


def download(n_bytes: float) -> list[Amount]:
    n_copies = min(n_bytes / MIN_STAGED_BYTES, 1)
    return [_DOWNLOAD(n_copies), _DOWNLOADED_BYTE(n_bytes, most_threads(n_bytes, is_upload=False))]


def hiring(n_workers: int, n_moved_bytes: float) -> list[Amount]:
    return [_HIRING(1), _MESSAGE(3 * n_workers), _SENT_BYTE(n_moved_bytes)]


def summing(n_sums: float, n_bytes: float, machine: Machine) -> list[Amount]:
    """So many sums or broadcasts over all workers, of so many bytes in all."""
    if machine.n_workers == 1:
        return []
    n_hops = (machine.n_workers - 1).bit_length()
    return [_MESSAGE(n_sums * n_hops), _SENT_BYTE(n_bytes * n_hops)]


def gathering(n_rounds: float, n_bytes: float, machine: Machine) -> list[Amount]:
    """So many bytes in all, of which the machine has its share and fetches the rest."""
    if machine.n_workers == 1:
        return []
    n_messages = n_rounds * machine.n_workers / 2
    return [_MESSAGE(n_messages), _SENT_BYTE(n_bytes * (1 - machine.share))]
