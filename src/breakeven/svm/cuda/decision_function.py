"""The launcher of decision_function.cu."""

from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory
from breakeven.svm.kernel_functions import KernelParams
from breakeven.svm.structs import QUERIES_PER_BLOCK, QueryRows, SupportVectors
from breakeven.utils.arrays import GpuArray, ceil_div

_THREADS = 256


def add_kernel_terms(
    memory: GpuMemory, kernel: KernelParams, support: SupportVectors, rows: QueryRows, out: GpuArray
) -> None:
    """Add coefficient * K(support vector, query) to `out[query, problem]`, for every term."""
    launch = memory.gpu.kernel(
        "svm/cuda/decision_function.cu", "add_kernel_terms", REAL=rows.dots.dtype
    )
    structs = map(struct_argument, (kernel, support, rows))
    arguments = *structs, rows.dots.shape[1], matrix_argument(out)
    launch((ceil_div(len(out), QUERIES_PER_BLOCK),), (_THREADS,), arguments)
