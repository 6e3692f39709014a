"""The launcher of decision_function.cu."""

from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory
from breakeven.svm.kernel_functions import KernelParams
from breakeven.svm.structs import BINARY_THREADS, QUERIES_PER_BLOCK, QueryRows, SupportVectors
from breakeven.utils.arrays import GpuArray, ceil_div, round_up

_WARP, _THREADS, _MIN_TERMS_PER_THREAD = 32, 256, 16


def add_kernel_terms(
    memory: GpuMemory, kernel: KernelParams, support: SupportVectors, rows: QueryRows, out: GpuArray
) -> None:
    """Add coefficient * K(support vector, query) to `out[query, problem]`, for every term."""
    name, n_blocks, n_threads = "add_kernel_terms", ceil_div(len(out), QUERIES_PER_BLOCK), _THREADS
    if out.shape[1] == 1:
        n_threads = round_up(ceil_div(len(support.columns), _MIN_TERMS_PER_THREAD), _WARP)
        name, n_blocks, n_threads = "add_binary_terms", len(out), min(n_threads, BINARY_THREADS)
    launch = memory.gpu.kernel("svm/cuda/decision_function.cu", name, REAL=rows.dots.dtype)
    structs = map(struct_argument, (kernel, support, rows))
    launch((n_blocks,), (n_threads,), (*structs, rows.dots.shape[1], matrix_argument(out)))
