// Products with a block of rows, dense or sparse. A warp takes one row at a time, and blockIdx.y
// selects a live problem. A vector ends with the constant feature's entry.
// Macros: REAL is the data's type. Sums are always in float64.

#include "svm/linear/cuda/rows.cuh"

// One row's stored cells.
struct Row {
  const REAL* values;
  const int32* indices;  // It is null for a dense row.
  int64 length;

  __device__ Row(const RowBlock& block, int64 row) {
    const int64 start = block.is_sparse ? block.indptr[row] : row * block.n_columns;
    values = static_cast<const REAL*>(block.data) + start;
    indices = block.is_sparse ? block.indices + start : nullptr;
    length = block.is_sparse ? block.indptr[row + 1] - start : block.n_columns;
  }

  __device__ int64 column(int64 entry) const { return indices ? indices[entry] : entry; }
};

__device__ inline int64 first_warp() {
  return (int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x) / WARP;
}

__device__ inline int64 n_warps() { return int64(gridDim.x) * BLOCK_THREADS / WARP; }

// Every lane of the warp gets the row's score.
__device__ inline float64 dot(const RowBlock& block, int64 row, float64 bias,
                              const float64* vectors) {
  const float64* vector = vectors + blockIdx.y * (block.n_columns + 1);
  const Row cells(block, row);
  float64 sum = 0;
#pragma unroll 4
  for (int64 entry = threadIdx.x % WARP; entry < cells.length; entry += WARP) {
    sum += cells.values[entry] * vector[cells.column(entry)];
  }
  return warp_sum(sum) + bias * vector[block.n_columns];
}

extern "C" __global__ void row_scores(RowBlock block, float64 bias, const int64* live,
                                      const float64* vectors, Matrix<float64> out) {
  for (int64 row = first_warp(); row < block.n_rows; row += n_warps()) {
    const float64 score = dot(block, row, bias, vectors);
    if (threadIdx.x % WARP == 0) out(live[blockIdx.y], block.first_row + row) = score;
  }
}

// Writes each row's `RowFactor`, which is zero for most rows once the solver is near its end.
extern "C" __global__ void row_factors(RowBlock block, float64 bias, int64 factor, RowState state,
                                       const int64* live, const float64* vectors,
                                       float64* factors) {
  const int64 first = live[blockIdx.y] * state.n_rows + block.first_row;
  // Only a score takes a whole warp.
  const int lanes = factor == CURVATURE ? WARP : 1;
  const int64 thread = int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x;
  for (int64 row = thread / lanes; row < block.n_rows; row += n_warps() * WARP / lanes) {
    float64 value = factor == GRADIENT ? state.derivatives[first + row] : 0;
    if (factor != GRADIENT) value = active_weight(state, first + row);
    if (factor == CURVATURE && value != 0) value *= dot(block, row, bias, vectors);
    if (thread % lanes == 0) factors[blockIdx.y * block.n_rows + row] = value;
  }
}

// Adds the rows to the totals, each times its factor. With `is_squared`, it adds their squares.
extern "C" __global__ void sum_rows(RowBlock block, float64 bias, int64 is_squared,
                                    const float64* factors, float64* totals) {
  constexpr int COLUMNS_PER_LANE = 8;
  const int lane = threadIdx.x % WARP;
  const auto cell = [&](float64 value) { return is_squared ? value * value : value; };
  factors += blockIdx.y * block.n_rows;
  totals += blockIdx.y * (block.n_columns + 1);

  float64 sum = 0;
  for (int64 row = first_warp() * WARP + lane; row < block.n_rows; row += n_warps() * WARP) {
    sum += factors[row];
  }
  sum = warp_sum(sum);
  if (lane == 0 && sum != 0) atomicAdd(totals + block.n_columns, sum * cell(bias));

  if (block.is_sparse) {
    for (int64 row = first_warp(); row < block.n_rows; row += n_warps()) {
      const float64 factor = factors[row];
      if (factor == 0) continue;
      const Row cells(block, row);
      for (int64 entry = lane; entry < cells.length; entry += WARP) {
        atomicAdd(totals + cells.indices[entry], factor * cell(cells.values[entry]));
      }
    }
    return;
  }
  // Dense columns are summed in registers, so a warp makes one atomic addition for each.
  for (int64 left = lane; left < block.n_columns; left += COLUMNS_PER_LANE * WARP) {
    float64 sums[COLUMNS_PER_LANE] = {};
    for (int64 row = first_warp(); row < block.n_rows; row += n_warps()) {
      const float64 factor = factors[row];
      if (factor == 0) continue;
      const REAL* values = Row(block, row).values;
#pragma unroll
      for (int i = 0; i < COLUMNS_PER_LANE; i++) {
        if (left + i * WARP < block.n_columns) sums[i] += factor * cell(values[left + i * WARP]);
      }
    }
#pragma unroll
    for (int i = 0; i < COLUMNS_PER_LANE; i++) {
      if (sums[i] != 0) atomicAdd(totals + left + i * WARP, sums[i]);
    }
  }
}

// Fills two dense matrices of zeros for cuBLAS: one with the listed rows, and one with each of them
// times the change in its weight. The new weights are then recorded as known.
extern "C" __global__ void gather_changes(RowBlock block, float64 bias, RowState state,
                                          int64 problem, const int32* rows, int64 n_rows,
                                          float64* known_weights, float64* out) {
  const int64 position = first_warp(), dim = block.n_columns + 1;
  if (position >= n_rows) return;
  const int lane = threadIdx.x % WARP;
  float64 *plain = out + position * dim, *weighted = plain + n_rows * dim, change = 0;
  if (lane == 0) {
    const int64 index = problem * state.n_rows + block.first_row + rows[position];
    const float64 weight = active_weight(state, index);
    change = weight - known_weights[index], known_weights[index] = weight;
    plain[dim - 1] = bias, weighted[dim - 1] = change * bias;
  }
  change = __shfl_sync(WHOLE_WARP, change, 0);
  const Row cells(block, rows[position]);
  for (int64 entry = lane; entry < cells.length; entry += WARP) {
    plain[cells.column(entry)] = cells.values[entry];
    weighted[cells.column(entry)] = change * cells.values[entry];
  }
}
