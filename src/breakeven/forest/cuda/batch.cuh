// What all forest kernels share: their first argument, and a few warp-level helpers.
// forest/structs.py explains the fields, and defines ranks, channels and amounts.

#include "forest/structs.py"
#include "forest/cuda/structs.py"
#include "trees/cuda/arithmetic.cuh"

// A batch of trees, with the parameters and the data. Its methods are twins of cpu/targets.py.
struct Batch : ForestParams, ForestData, BatchArrays {
  __device__ float64 target_of(const TreeSample& sample, int output) const {
    return output ? targets[output * n_rows + sample.row] : sample.target;
  }

  // The exponent of the largest scale that this sample allows. A node takes the minimum.
  __device__ int scale_bits_of(const TreeSample& sample, int output) const {
    const float64 distance = fabs(target_of(sample, output) - origins[output]);
    return lesser<int>(target_bits + 1022 - (__double_as_longlong(distance) >> 52), MAX_SCALE_BITS);
  }

  __device__ uint64 amount_of(const TreeSample& sample, int output, int scale_bits) const {
    return int64(rint(sample.weight * scaled_target(sample, output, scale_bits)));
  }

  __device__ float64 scaled_target(const TreeSample& sample, int output, int scale_bits) const {
    return (target_of(sample, output) - origins[output]) * power_of_two(scale_bits);
  }

  // Reads one cell of the CSR matrix of ranks, by a binary search in its row.
  __device__ uint16 search_row(int row, int column) const {
    int64 entry = row_starts[row];
    int count = row_starts[row + 1] - entry;
    for (; count > 1; count -= count / 2) {
      if (stored_columns[entry + count / 2] <= column) entry += count / 2;
    }
    return count && stored_columns[entry] == column ? ranks[entry] : zero_ranks[column];
  }
};

__device__ int lane() { return threadIdx.x % WARP; }

__device__ int warp_min(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(WHOLE_WARP, value);
#else
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    value = lesser(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  }
  return value;
#endif
}

__device__ float64 warp_max(float64 value) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    value = greater(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  }
  return value;
}

// Adds atomically in two 32-bit halves, since shared memory has no native 64-bit add.
__device__ void atomic_add_64(uint64* cell, uint64 amount) {
  uint32* words = reinterpret_cast<uint32*>(cell);
  const uint32 low = amount;
  const uint32 high = (amount >> 32) + (low && atomicAdd(words, low) + low < low);
  if (high) atomicAdd(words + 1, high);
}

// A warp-aggregated increment: each lane that wants one gets a distinct index from `counter`.
// The whole warp must call it.
__device__ int claim_index(int32* counter, bool is_wanted) {
  const uint32 votes = __ballot_sync(WHOLE_WARP, is_wanted);
  const int first = votes && lane() == 0 ? atomicAdd(counter, __popc(votes)) : 0;
  return __shfl_sync(WHOLE_WARP, first, 0) + __popc(votes & (1u << lane()) - 1);
}
