// Each column's count, mean and sum of squared deviations. NaN is skipped.
// `chunk_moments` reduces chunks of rows in parallel, and `merge_chunks` combines them in order.
// Macros: VALUE is the data's type.

#include "decomposition/structs.py"

constexpr int LOADS_IN_FLIGHT = 8;

// Chan, Golub and LeVeque's pairwise update, as in `Moments.__add__`.
__device__ inline void merge(ColumnMoments& total, const ColumnMoments& other) {
  if (other.n_observed == 0) return;
  const double delta = other.mean - total.mean;
  const double fraction = other.n_observed / (total.n_observed + other.n_observed);
  total.sum_squares += other.sum_squares + delta * (fraction * total.n_observed) * delta;
  total.mean += delta * fraction;
  total.n_observed += other.n_observed;
}

// One thread's running sums. Shifting by the first value avoids cancellation if the mean is large.
struct ShiftedSums {
  int count = 0;
  double shift = 0, total = 0, squares = 0;

  __device__ void add(VALUE value) {
    const bool is_observed = value == value;
    shift = count == 0 && is_observed ? double(value) : shift;
    const double shifted = is_observed ? double(value) - shift : 0.0;
    count += is_observed;
    total += shifted;
    squares += shifted * shifted;
  }

  __device__ ColumnMoments moments() const {
    const double shifted_mean = count ? total / count : 0.0;
    return {double(count), shift + shifted_mean, squares - shifted_mean * total};
  }
};

// A block takes `width` columns and the rows of chunk blockIdx.y. The width is a power of two: as
// large as possible for row-major data, and 1 otherwise, so that the loads are coalesced.
extern "C" __global__ void chunk_moments(Matrix<const VALUE> data, int64 width, int64 chunk_rows,
                                         ColumnMoments* chunks) {
  const int64 column = blockIdx.x * width + threadIdx.x % width, stride = BLOCK_THREADS / width;
  const int64 stop = lesser(data.n_rows, (blockIdx.y + 1) * chunk_rows);
  ShiftedSums sums;
  if (column < data.n_columns) {
    int64 row = blockIdx.y * chunk_rows + threadIdx.x / width;
    for (; row + (LOADS_IN_FLIGHT - 1) * stride < stop; row += LOADS_IN_FLIGHT * stride) {
      VALUE values[LOADS_IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < LOADS_IN_FLIGHT; i++) values[i] = data(row + i * stride, column);
#pragma unroll
      for (int i = 0; i < LOADS_IN_FLIGHT; i++) sums.add(values[i]);
    }
    for (; row < stop; row += stride) sums.add(data(row, column));
  }

  // A tree reduction merges the threads that read the same column.
  __shared__ ColumnMoments parts[BLOCK_THREADS];
  parts[threadIdx.x] = sums.moments();
  for (int half = BLOCK_THREADS / 2; half >= width; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) merge(parts[threadIdx.x], parts[threadIdx.x + half]);
  }
  if (threadIdx.x < width && column < data.n_columns) {
    chunks[blockIdx.y * data.n_columns + column] = parts[threadIdx.x];
  }
}

// One thread per column merges all the chunks into the first.
extern "C" __global__ void merge_chunks(ColumnMoments* chunks, int64 n_chunks, int64 n_columns) {
  const int64 column = int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x;
  if (column >= n_columns) return;
  ColumnMoments total = chunks[column];
#pragma unroll 8
  for (int64 chunk = 1; chunk < n_chunks; chunk++) merge(total, chunks[chunk * n_columns + column]);
  chunks[column] = total;
}
