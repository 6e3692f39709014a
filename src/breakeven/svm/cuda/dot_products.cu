// The dot products of sparse rows, by Gustavson's method.
//
// A block computes one row of `out`. It takes that row's entries in turn, and its threads add each
// entry's products to the sums of the rows that share its column. Those rows are distinct, so no
// atomics are needed, and the sums are repeatable.

#include "svm/structs.py"

extern "C" __global__ void multiply_sparse(const CsrArrays by_row, const CsrArrays by_column,
                                           const Matrix<REAL> out) {
  REAL* sums = &out(blockIdx.x, 0);
  for (int64 other = threadIdx.x; other < out.n_columns; other += blockDim.x) sums[other] = 0;
  for (int64 entry = by_row.indptr[blockIdx.x]; entry < by_row.indptr[blockIdx.x + 1]; entry++) {
    const int column = by_row.indices[entry];
    const REAL value = by_row.data[entry];
    const int64 start = by_column.indptr[column], stop = by_column.indptr[column + 1];
    __syncthreads();
    for (int64 i = start + threadIdx.x; i < stop; i += blockDim.x) {
      sums[by_column.indices[i]] += value * by_column.data[i];
    }
  }
}
