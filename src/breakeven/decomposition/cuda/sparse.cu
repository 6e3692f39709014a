// Products with the stored entries of sparse rows, each as it differs from a zero in its place.
// A warp takes a row, and blockIdx.y picks WIDTH of the vectors, which are columns here.

#include "decomposition/cuda/centring.cuh"

constexpr int WIDTH = 4;

__device__ inline double deviation(VALUE value, const Centring& centring) {
  return value == value ? value * centring.factor : centring.fill - centring(0);
}

extern "C" __global__ void project_stored(const VALUE* data, const int32* indices,
                                          const int64* indptr, const Centring* centring,
                                          Matrix<const double> vectors, Matrix<double> scores) {
  const int64 row = (int64(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
  if (row >= scores.n_rows) return;
  const int lane = threadIdx.x % WARP, first = blockIdx.y * WIDTH;
  double sums[WIDTH] = {};
  for (int64 entry = indptr[row] + lane; entry < indptr[row + 1]; entry += WARP) {
    const int32 column = indices[entry];
    const double value = deviation(data[entry], centring[column]);
#pragma unroll
    for (int v = 0; v < WIDTH; v++) {
      if (first + v < scores.n_columns) sums[v] += value * vectors(column, first + v);
    }
  }
#pragma unroll
  for (int v = 0; v < WIDTH; v++) {
    const double sum = warp_sum(sums[v]);
    if (lane == 0 && first + v < scores.n_columns) scores(row, first + v) = sum;
  }
}

extern "C" __global__ void back_project_stored(const VALUE* data, const int32* indices,
                                               const int64* indptr, const Centring* centring,
                                               Matrix<const double> weights,
                                               Matrix<double> totals) {
  const int64 row = (int64(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
  const int64 vector = blockIdx.y * WIDTH + threadIdx.x % WIDTH;
  if (row >= weights.n_rows || vector >= weights.n_columns) return;
  const double weight = weights(row, vector);
  // Neighbouring lanes share an entry, so that their atomics fall into one sector.
  const int64 first = indptr[row] + threadIdx.x % WARP / WIDTH;
  for (int64 entry = first; entry < indptr[row + 1]; entry += WARP / WIDTH) {
    const int32 column = indices[entry];
    atomicAdd(&totals(column, vector), weight * deviation(data[entry], centring[column]));
  }
}
