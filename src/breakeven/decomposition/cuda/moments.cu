// Each column's count, mean and sum of squared distances from the mean, skipping NaN.

#include "decomposition/cuda/centring.cuh"

constexpr int THREADS = 256;
constexpr int LOADS_IN_FLIGHT = 8;

struct Moments {
  double count, mean, squares;

  __device__ void merge(const Moments& other) {
    if (other.count == 0) return;
    const double step = other.mean - mean, share = other.count / (count + other.count);
    squares += other.squares + step * (share * count) * step;
    mean += step * share;
    count += other.count;
  }
};

// Sums around the first value, which keeps a large mean from cancelling.
struct Sums {
  int count = 0;
  double shift = 0, total = 0, squares = 0;

  __device__ void add(VALUE value) {
    const bool present = value == value;
    shift = count == 0 && present ? double(value) : shift;
    const double distance = present ? double(value) - shift : 0.0;
    count += present;
    total += distance;
    squares += distance * distance;
  }

  __device__ Moments moments() const {
    const double distance = count ? total / count : 0.0;
    return {double(count), shift + distance, squares - distance * total};
  }
};

// A block takes `lanes` columns, a power of two, and the rows of chunk blockIdx.y. Neighbouring
// threads read neighbouring cells: lanes is as large as can be for row-major data, and else 1.
extern "C" __global__ void chunk_moments(Matrix<const VALUE> data, int64 lanes, int64 chunk_rows,
                                         Moments* chunks) {
  const int64 column = blockIdx.x * lanes + threadIdx.x % lanes, stride = THREADS / lanes;
  const int64 stop = lesser(data.n_rows, (blockIdx.y + 1) * chunk_rows);
  Sums sums;
  if (column < data.n_columns) {
    int64 row = blockIdx.y * chunk_rows + threadIdx.x / lanes;
    for (; row + (LOADS_IN_FLIGHT - 1) * stride < stop; row += LOADS_IN_FLIGHT * stride) {
      VALUE values[LOADS_IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < LOADS_IN_FLIGHT; i++) values[i] = data(row + i * stride, column);
#pragma unroll
      for (int i = 0; i < LOADS_IN_FLIGHT; i++) sums.add(values[i]);
    }
    for (; row < stop; row += stride) sums.add(data(row, column));
  }

  __shared__ Moments parts[THREADS];
  parts[threadIdx.x] = sums.moments();
  for (int half = THREADS / 2; half >= lanes; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) parts[threadIdx.x].merge(parts[threadIdx.x + half]);
  }
  if (threadIdx.x < lanes && column < data.n_columns) {
    chunks[blockIdx.y * data.n_columns + column] = parts[threadIdx.x];
  }
}

// A thread a column. The first chunk becomes the whole.
extern "C" __global__ void merge_chunks(Moments* chunks, int64 n_chunks, int64 n_columns) {
  const int64 column = int64(blockIdx.x) * THREADS + threadIdx.x;
  if (column >= n_columns) return;
  Moments whole = chunks[column];
#pragma unroll 8
  for (int64 chunk = 1; chunk < n_chunks; chunk++) whole.merge(chunks[chunk * n_columns + column]);
  chunks[column] = whole;
}
