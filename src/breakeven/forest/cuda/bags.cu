// Each tree's entries. The twin of bagging.py. blockIdx.y is the tree.

#include "forest/cuda/layout.cuh"
#include "forest/cuda/members.cuh"
#include "forest/cuda/scores.cuh"

// Counts how often each row is drawn, and into `sizes` the distinct rows.
extern "C" __global__ void draw(const Wave wave, int64 has_chances, int32* counts, int32* sizes) {
  const int64 key = wave.trees[blockIdx.y].bag_key, step = int64(gridDim.x) * blockDim.x;
  int n_new = 0;
  for (int64 i = blockIdx.x * blockDim.x + threadIdx.x; i < wave.n_draws; i += step) {
    int64 row = uniform(key, i) * wave.n_rows;
    if (has_chances) {
      const float64 point = uniform(key, i) * wave.cumulative_chances[wave.n_rows - 1];
      row = 0;
      for (int64 count = wave.n_rows; count > 1; count -= count / 2) {
        if (wave.cumulative_chances[row + count / 2 - 1] <= point) row += count / 2;
      }
    }
    n_new += !atomicAdd(counts + blockIdx.y * wave.n_rows + row, 1);
  }
  n_new = warp_sum(n_new);
  if (lane() == 0) atomicAdd(sizes + blockIdx.y, n_new);
}

// `ends` start at each tree's first entry. `weights` has a row for each tree, or one for all.
extern "C" __global__ void fill_bags(const Wave wave, Matrix<const uint32> weights,
                                     Matrix<const float64> factors, int32* ends) {
  __shared__ int32 n_claimed, first;
  const int64 row = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  uint32 weight = row < wave.n_rows ? weights(blockIdx.y % weights.n_rows, row) : 0;
  if (threadIdx.x == 0) n_claimed = 0;
  __syncthreads();
  const int place = claim(&n_claimed, weight);
  __syncthreads();
  if (threadIdx.x == 0) first = atomicAdd(ends + blockIdx.y, n_claimed);
  __syncthreads();
  if (!weight) return;
  if (factors.n_columns) {
    float64 product = weight;
    for (int output = 0; output < wave.n_outputs; output++) {
      product *= factors(blockIdx.y, int(wave.targets[output * wave.n_rows + row]));
    }
    weight = greater(rint(product), 1.0);
  }
  wave.entries[first + place] = {int32(row), weight, wave.targets[row]};
}
