// Draws the bootstrap samples of a batch. The twin of ../bootstrap.py. blockIdx.y is the tree.

#include "forest/cuda/batch.cuh"

// Counts how often each row is drawn, as [tree, row], and each tree's distinct rows in `sizes`.
extern "C" __global__ void draw_rows(const Batch batch, int64 is_weighted, int32* counts,
                                     int32* sizes) {
  const int64 key = batch.specs[blockIdx.y].bootstrap_key, step = int64(gridDim.x) * blockDim.x;
  int n_distinct = 0;
  for (int64 i = blockIdx.x * blockDim.x + threadIdx.x; i < batch.n_draws; i += step) {
    int64 row = uniform(key, i) * batch.n_rows;
    if (is_weighted) {
      const float64 point = uniform(key, i) * batch.cumulative_weights[batch.n_rows - 1];
      row = 0;
      for (int64 count = batch.n_rows; count > 1; count -= count / 2) {
        if (batch.cumulative_weights[row + count / 2 - 1] <= point) row += count / 2;
      }
    }
    n_distinct += !atomicAdd(counts + blockIdx.y * batch.n_rows + row, 1);
  }
  n_distinct = warp_sum(n_distinct);
  if (lane() == 0) atomicAdd(sizes + blockIdx.y, n_distinct);
}

// Makes a sample of each row that has a weight. `weights` has a row for each tree, or one for all.
// `ends` starts at each tree's first sample, and each block advances it once.
extern "C" __global__ void init_samples(const Batch batch, Matrix<const uint32> weights,
                                        Matrix<const float64> class_factors, int32* ends) {
  __shared__ int32 n_in_block, first;
  const int64 row = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  uint32 weight = row < batch.n_rows ? weights(blockIdx.y % weights.n_rows, row) : 0;
  if (threadIdx.x == 0) n_in_block = 0;
  __syncthreads();
  const int offset = claim_index(&n_in_block, weight);
  __syncthreads();
  if (threadIdx.x == 0) first = atomicAdd(ends + blockIdx.y, n_in_block);
  __syncthreads();
  if (!weight) return;
  if (class_factors.n_columns) {
    float64 product = weight;
    for (int output = 0; output < batch.n_outputs; output++) {
      product *= class_factors(blockIdx.y, int(batch.targets[output * batch.n_rows + row]));
    }
    weight = greater(rint(product), 1.0);
  }
  batch.samples[first + offset] = {int32(row), weight, batch.targets[row]};
}
