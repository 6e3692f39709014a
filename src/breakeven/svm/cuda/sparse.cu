// Dot products of sparse rows. A block takes one row's entries in turn, and its threads add each to
// the rows that share its column. No two of those adds meet, so the sums are repeatable.

#include "svm/cuda/layout.cuh"
#include "svm/cuda/similarity.cuh"

struct Compressed {
  const REAL* data;
  const int32* indices;
  const int64* starts;
};

extern "C" __global__ void scatter(const Compressed by_row, const Compressed by_column,
                                   const Matrix<REAL> out) {
  REAL* sums = &out(blockIdx.x, 0);
  for (int64 other = threadIdx.x; other < out.n_columns; other += blockDim.x) sums[other] = 0;
  for (int64 entry = by_row.starts[blockIdx.x]; entry < by_row.starts[blockIdx.x + 1]; entry++) {
    const int column = by_row.indices[entry];
    const REAL value = by_row.data[entry];
    const int64 start = by_column.starts[column], stop = by_column.starts[column + 1];
    __syncthreads();
    for (int64 i = start + threadIdx.x; i < stop; i += blockDim.x) {
      sums[by_column.indices[i]] += value * by_column.data[i];
    }
  }
}
