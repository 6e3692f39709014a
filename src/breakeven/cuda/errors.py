"""The errors of a GPU and its software."""


class CudaError(RuntimeError):
    """A call to the driver or to NVRTC failed."""


class GpuUnavailableError(RuntimeError):
    """The GPU that was asked for is absent, does not start, or has failed."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"device='cuda' is not usable: {self.cause}."
