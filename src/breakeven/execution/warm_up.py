"""`warm_up`, which starts the GPU ahead of the first fit."""

import numpy as np

from breakeven.cuda.errors import GpuUnavailableError
from breakeven.cuda.gpu import Gpu, start_gpu
from breakeven.cuda.transfers import MIN_STAGED_BYTES, Transfers
from breakeven.planner.choice import requested_device
from breakeven.planner.gpus import allowed_indices
from breakeven.utils.config import gpu_index, is_gpu_list


def warm_up(device: str = "auto") -> None:
    """Start the GPU and load its libraries now, not in the first fit.

    From then on `device="auto"` no longer counts start-up against the GPU.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}
        With "auto", a host without a usable GPU does nothing.
    """
    request = requested_device(device)
    if request == "cpu":
        return
    try:
        indices = allowed_indices(request) if is_gpu_list(request) else [gpu_index(request)]
        gpus = list(map(start_gpu, indices))
    except GpuUnavailableError:
        if request == "auto":
            return
        raise
    for gpu in gpus:
        _load_libraries(gpu)


def _load_libraries(gpu: Gpu) -> None:
    with gpu.cuda.activate():
        # The matrix is just large enough for a staged copy. @ loads cuBLAS, and eigh cuSOLVER.
        transfers = Transfers(gpu)
        square = transfers.upload(np.eye(1 + int(np.sqrt(MIN_STAGED_BYTES / 8))))
        transfers.download(gpu.cuda.xp.linalg.eigh(square @ square)[1])
    gpu.is_warm = True
