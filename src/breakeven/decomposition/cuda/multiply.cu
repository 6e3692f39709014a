// The fused kernels, which standardize dense data and multiply it by a few vectors. They are
// limited by memory bandwidth.
// Macros: WIDTH is the number of vectors in a group. TRANSPOSED says that `data` is the transpose
// of the input, so that its rows are the features.
//
// Each result is a sum with one term per column of `data`. blockIdx.y selects a chunk of those
// terms, and blockIdx.z a group of vectors. Every chunk writes its own partial sums, which the
// launcher adds up, so the result does not depend on the order in which blocks run.
// `vectors` is indexed [term][group], and `partials` [chunk][row][group].

#include "decomposition/cuda/standardizer.cuh"
#include "decomposition/structs.py"

// One element of each vector in a group, aligned for vectorized loads.
struct alignas(16) Group {
  REAL values[WIDTH];

  __device__ void add(REAL weight, const Group& other) {
#pragma unroll
    for (int v = 0; v < WIDTH; v++) values[v] += weight * other.values[v];
  }
};

// The kernel for long, contiguous rows. A warp reads along several rows at once, so each element
// of the vectors that it loads is used several times.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    multiply_by_warps(Matrix<const VALUE> data, const ColumnStandardizer* __restrict__ features,
                      const Group* __restrict__ vectors, int64 chunk_terms, Group* partials) {
  constexpr int STEPS = 4;
  const int lane = threadIdx.x % WARP;
  const int64 first_row = (int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x) / WARP * ROWS_PER_WARP;
  if (first_row >= data.n_rows) return;
  const int64 stop = lesser(data.n_columns, (blockIdx.y + 1) * chunk_terms);

  int64 rows[ROWS_PER_WARP];
  ColumnStandardizer by_row[ROWS_PER_WARP];
  Group sums[ROWS_PER_WARP] = {};
#pragma unroll
  for (int r = 0; r < ROWS_PER_WARP; r++) {
    rows[r] = lesser(first_row + r, data.n_rows - 1);
    if (TRANSPOSED) by_row[r] = features[rows[r]];
  }
  for (int64 first = blockIdx.y * chunk_terms + lane; first < stop; first += STEPS * WARP) {
    VALUE values[STEPS][ROWS_PER_WARP];  // All loads are issued before the first is needed.
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      const int64 term = lesser(first + step * WARP, stop - 1);
#pragma unroll
      for (int r = 0; r < ROWS_PER_WARP; r++) values[step][r] = data(rows[r], term);
    }
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      const int64 term = first + step * WARP;
      if (term >= stop) break;
      const Group vector = vectors[term * gridDim.z + blockIdx.z];
      const ColumnStandardizer by_term = features[TRANSPOSED ? 0 : term];
#pragma unroll
      for (int r = 0; r < ROWS_PER_WARP; r++) {
        sums[r].add(TRANSPOSED ? by_row[r](values[step][r]) : by_term(values[step][r]), vector);
      }
    }
  }
#pragma unroll
  for (int r = 0; r < ROWS_PER_WARP; r++) {
#pragma unroll
    for (int v = 0; v < WIDTH; v++) sums[r].values[v] = warp_sum(sums[r].values[v]);
    if (lane == 0 && first_row + r < data.n_rows) {
      partials[(blockIdx.y * data.n_rows + rows[r]) * gridDim.z + blockIdx.z] = sums[r];
    }
  }
}

// The kernel for contiguous columns, and for short rows. Each thread takes one row.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    multiply_by_threads(Matrix<const VALUE> data, const ColumnStandardizer* __restrict__ features,
                        const Group* __restrict__ vectors, int64 chunk_terms, Group* partials) {
  constexpr int STEPS = 8;
  const int64 row = int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x;
  if (row >= data.n_rows) return;
  const int64 stop = lesser(data.n_columns, (blockIdx.y + 1) * chunk_terms);
  const ColumnStandardizer by_row = features[TRANSPOSED ? row : 0];

  Group sum = {};
  const auto add = [&](VALUE value, int64 term) {
    const ColumnStandardizer standardize = TRANSPOSED ? by_row : features[term];
    const Group vector = vectors[term * gridDim.z + blockIdx.z];
    sum.add(standardize(value), vector);
  };
  int64 term = blockIdx.y * chunk_terms;
  for (; term + STEPS <= stop; term += STEPS) {
    VALUE values[STEPS];  // All loads are issued before the first is needed.
#pragma unroll
    for (int step = 0; step < STEPS; step++) values[step] = data(row, term + step);
#pragma unroll
    for (int step = 0; step < STEPS; step++) add(values[step], term + step);
  }
  for (; term < stop; term++) add(data(row, term), term);
  partials[(blockIdx.y * data.n_rows + row) * gridDim.z + blockIdx.z] = sum;
}
