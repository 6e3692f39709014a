"""The launcher of dot_products.cu. Dense products go to cuBLAS."""

from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory
from breakeven.svm.structs import CsrArrays
from breakeven.utils.arrays import GpuArray

_THREADS = 256


def multiply_sparse(
    memory: GpuMemory, by_row: CsrArrays, by_column: CsrArrays, out: GpuArray
) -> None:
    """Compute `left @ right.T`, from `left` by row and `right` by column."""
    launch = memory.gpu.kernel("svm/cuda/dot_products.cu", "multiply_sparse", REAL=out.dtype)
    arguments = struct_argument(by_row), struct_argument(by_column), matrix_argument(out)
    launch((len(out),), (_THREADS,), arguments)
