// The standardised data, or its transpose, times a few vectors, at the speed of memory.
// Macros: WIDTH, the vectors that a block takes; TRANSPOSED, whether the data's features are the
// rows of `data` here.
//
// blockIdx.y picks a chunk of the terms of each sum, and blockIdx.z a group of WIDTH vectors.
// Chunks get their own partial sums, added up later, so results do not depend on timing.
// `vectors` is laid out [term][group], and `partials` [chunk][row][group].

#include "decomposition/cuda/centring.cuh"

constexpr int THREADS = 256;

struct alignas(16) Group {
  REAL at[WIDTH];

  __device__ void add(REAL weight, const Group& other) {
#pragma unroll
    for (int v = 0; v < WIDTH; v++) at[v] += weight * other.at[v];
  }
};

// For rows that are contiguous: a warp walks along ROWS of them, reusing each vector it loads.
extern "C" __global__ void __launch_bounds__(THREADS)
    multiply_along(Matrix<const VALUE> data, const Centring* __restrict__ centring,
                   const Group* __restrict__ vectors, int64 chunk_terms, Group* partials) {
  constexpr int ROWS = 4, STEPS = 4;
  const int lane = threadIdx.x % WARP;
  const int64 first_row = (int64(blockIdx.x) * THREADS + threadIdx.x) / WARP * ROWS;
  if (first_row >= data.n_rows) return;
  const int64 stop = lesser(data.n_columns, (blockIdx.y + 1) * chunk_terms);

  int64 rows[ROWS];
  Centring of_row[ROWS];
  Group sums[ROWS] = {};
#pragma unroll
  for (int r = 0; r < ROWS; r++) {
    rows[r] = lesser(first_row + r, data.n_rows - 1);
    if (TRANSPOSED) of_row[r] = centring[rows[r]];
  }
  for (int64 first = blockIdx.y * chunk_terms + lane; first < stop; first += STEPS * WARP) {
    VALUE values[STEPS][ROWS];  // All loads are issued before the first is needed.
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      const int64 term = lesser(first + step * WARP, stop - 1);
#pragma unroll
      for (int r = 0; r < ROWS; r++) values[step][r] = data(rows[r], term);
    }
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      const int64 term = first + step * WARP;
      if (term >= stop) break;
      const Group vector = vectors[term * gridDim.z + blockIdx.z];
      const Centring of_term = centring[TRANSPOSED ? 0 : term];
#pragma unroll
      for (int r = 0; r < ROWS; r++) {
        sums[r].add(TRANSPOSED ? of_row[r](values[step][r]) : of_term(values[step][r]), vector);
      }
    }
  }
#pragma unroll
  for (int r = 0; r < ROWS; r++) {
#pragma unroll
    for (int v = 0; v < WIDTH; v++) sums[r].at[v] = warp_sum(sums[r].at[v]);
    if (lane == 0 && first_row + r < data.n_rows) {
      partials[(blockIdx.y * data.n_rows + rows[r]) * gridDim.z + blockIdx.z] = sums[r];
    }
  }
}

// For columns that are contiguous, and for short rows: a thread a row.
extern "C" __global__ void __launch_bounds__(THREADS)
    multiply_across(Matrix<const VALUE> data, const Centring* __restrict__ centring,
                    const Group* __restrict__ vectors, int64 chunk_terms, Group* partials) {
  constexpr int STEPS = 8;
  const int64 row = int64(blockIdx.x) * THREADS + threadIdx.x;
  if (row >= data.n_rows) return;
  const int64 stop = lesser(data.n_columns, (blockIdx.y + 1) * chunk_terms);
  const Centring of_row = centring[TRANSPOSED ? row : 0];

  Group sum = {};
  const auto add = [&](VALUE value, int64 term) {
    const Centring of_value = TRANSPOSED ? of_row : centring[term];
    const Group vector = vectors[term * gridDim.z + blockIdx.z];
    sum.add(of_value(value), vector);
  };
  int64 term = blockIdx.y * chunk_terms;
  for (; term + STEPS <= stop; term += STEPS) {
    VALUE values[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; step++) values[step] = data(row, term + step);
#pragma unroll
    for (int step = 0; step < STEPS; step++) add(values[step], term + step);
  }
  for (; term < stop; term++) add(data(row, term), term);
  partials[(blockIdx.y * data.n_rows + row) * gridDim.z + blockIdx.z] = sum;
}
