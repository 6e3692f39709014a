// The absolute error of a cut's two sides. The twin of cpu/medians.py, whose sums it equals.
//
// A side's error is the sum, over its samples in the order of their targets, of the target times
// the part of the sample's weight that lies above half of the side's, minus the part below. So each
// lane can score one cut in one pass over the sorted samples.

#include "forest/cuda/group.cuh"

// Writes the samples' indices in the order of one output's targets, by bitonic sort. All its
// comparisons are ascending, so those with a partner past the end can be skipped.
__device__ void sort_samples(const Batch& batch, const TreeSample* samples, uint32 n_samples,
                             int output, int32* order) {
  for (uint32 i = group::thread(); i < n_samples; i += group::size()) order[i] = i;
  for (uint32 half = 1; half < n_samples; half *= 2) {
    for (uint32 distance = half; distance; distance /= 2) {
      group::sync();
      for (uint32 i = group::thread(); i < n_samples; i += group::size()) {
        const uint32 partner = i ^ (distance == half ? 2 * half - 1 : distance);
        if (partner < i || partner >= n_samples) continue;
        const int low = order[i], high = order[partner];
        if (batch.target_of(samples[low], output) > batch.target_of(samples[high], output)) {
          order[i] = high, order[partner] = low;
        }
      }
    }
  }
}

// Takes a side's samples in the order of their targets.
struct AbsoluteError {
  int64 excess;  // It starts at minus the side's weight, and grows by twice each sample's.
  uint64 error = 0;
  int64 median = 0;  // the lower one

  __device__ void add(int64 weight, int64 target) {
    const int64 before = excess;
    excess += 2 * weight;
    error += uint64(target) * ((greater(excess, -excess) - greater(before, -before)) / 2);
    if (before < 0 && excess >= 0) median = target;
  }
};
