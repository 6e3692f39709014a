// Products with S, the sparse part of the standardized data that decomposition/sparse.py describes.
// Each warp takes one CSR row. Vectors are columns here, and blockIdx.y selects a group of them.

#include "decomposition/cuda/standardizer.cuh"
#include "decomposition/structs.py"

// An entry's value in S is its standardized value minus a standardized zero. Only NaN differs from
// itself, and it takes the fill value.
__device__ inline double sparse_entry(VALUE value, const ColumnStandardizer& standardize) {
  return value == value ? value * standardize.factor : standardize.fill - standardize(0);
}

// Adds each entry to its column's four totals, which are those of `SumStored`.
extern "C" __global__ void sum_stored(const VALUE* data, const int32* indices, int64 n_entries,
                                      const double* shifts, double* totals) {
  const int64 entry = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (entry >= n_entries) return;
  const double shifted = data[entry] - shifts[indices[entry]];
  double* sums = totals + 4 * int64(indices[entry]);
  atomicAdd(sums, 1.0);
  if (data[entry] != data[entry]) return;
  atomicAdd(sums + 1, 1.0);
  atomicAdd(sums + 2, shifted);
  atomicAdd(sums + 3, shifted * shifted);
}

// Computes scores = S vectors, a product of a sparse and a dense matrix (SpMM).
extern "C" __global__ void project_stored(const VALUE* data, const int32* indices,
                                          const int64* indptr, const ColumnStandardizer* columns,
                                          Matrix<const double> vectors, Matrix<double> scores) {
  const int64 row = (int64(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
  if (row >= scores.n_rows) return;
  const int lane = threadIdx.x % WARP, first = blockIdx.y * SPARSE_GROUP_WIDTH;
  double sums[SPARSE_GROUP_WIDTH] = {};
  for (int64 entry = indptr[row] + lane; entry < indptr[row + 1]; entry += WARP) {
    const int32 column = indices[entry];
    const double value = sparse_entry(data[entry], columns[column]);
#pragma unroll
    for (int v = 0; v < SPARSE_GROUP_WIDTH; v++) {
      if (first + v < scores.n_columns) sums[v] += value * vectors(column, first + v);
    }
  }
#pragma unroll
  for (int v = 0; v < SPARSE_GROUP_WIDTH; v++) {
    const double sum = warp_sum(sums[v]);
    if (lane == 0 && first + v < scores.n_columns) scores(row, first + v) = sum;
  }
}

// Computes totals += transpose(S) weights, with atomic additions.
extern "C" __global__ void back_project_stored(
    const VALUE* data, const int32* indices, const int64* indptr,
    const ColumnStandardizer* columns, Matrix<const double> weights, Matrix<double> totals) {
  const int64 row = (int64(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
  const int64 vector = blockIdx.y * SPARSE_GROUP_WIDTH + threadIdx.x % SPARSE_GROUP_WIDTH;
  if (row >= weights.n_rows || vector >= weights.n_columns) return;
  const double weight = weights(row, vector);
  // Neighbouring lanes take the same entry, so that their atomics fall in one memory sector.
  const int64 first = indptr[row] + threadIdx.x % WARP / SPARSE_GROUP_WIDTH;
  for (int64 entry = first; entry < indptr[row + 1]; entry += WARP / SPARSE_GROUP_WIDTH) {
    const int32 column = indices[entry];
    atomicAdd(&totals(column, vector), weight * sparse_entry(data[entry], columns[column]));
  }
}
