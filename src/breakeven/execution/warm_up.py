"""`warm_up`, which starts the GPU ahead of the first fit."""

import numpy as np

from breakeven.cuda.errors import GpuUnavailableError
from breakeven.cuda.gpu import start_gpu
from breakeven.cuda.transfers import MIN_STAGED_BYTES, Transfers
from breakeven.planner.choice import requested_device
from breakeven.utils.config import gpu_index


def warm_up(device: str = "auto") -> None:
    """Start the GPU and load its libraries now, not in the first fit.

    From then on `device="auto"` no longer counts start-up against the GPU.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "cuda:N"}
        With "auto", a host without a usable GPU does nothing.
    """
    request = requested_device(device)
    if request == "cpu":
        return
    try:
        gpu = start_gpu(gpu_index(request))
    except GpuUnavailableError:
        if request == "auto":
            return
        raise
    with gpu.cuda.activate():
        # The matrix is just large enough for a staged copy. @ loads cuBLAS, and eigh cuSOLVER.
        transfers = Transfers(gpu)
        square = transfers.upload(np.eye(1 + int(np.sqrt(MIN_STAGED_BYTES / 8))))
        transfers.download(gpu.cuda.xp.linalg.eigh(square @ square)[1])
    gpu.is_warm = True
