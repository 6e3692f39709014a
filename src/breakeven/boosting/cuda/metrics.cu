// The kernels of ../metrics.py. ../cpu/metrics.py explains them.

#include "boosting/cuda/fit.cuh"

extern "C" __global__ void apply_exp_or_log(int64 n_values, float64* values, int64 takes_log) {
  FOR_EACH_IN_GRID(i, n_values) {
    values[i] = takes_log ? portable_log(values[i]) : portable_exp(values[i]);
  }
}

extern "C" __global__ void make_sort_keys(int64 n_rows, const float64* scores,
                                          const bool* is_positive, int64* keys) {
  FOR_EACH_IN_GRID(row, n_rows) {
    const int64 bits = __double_as_longlong(scores[row] + 0.0);
    keys[row] = (bits ^ (bits >> 63 & 0x7fffffffffffffffll)) & ~1ll | is_positive[row];
  }
}

// The number of sorted keys that are not above `key`.
__device__ int64 count_up_to(const int64* keys, int64 n_keys, int64 key) {
  int64 low = 0, high = n_keys;
  while (low < high) {
    const int64 middle = (low + high) / 2;
    keys[middle] <= key ? low = middle + 1 : high = middle;
  }
  return low;
}

extern "C" __global__ void sum_positive_ranks(int64 n_rows, const int64* keys, uint64* total) {
  int64 sum = 0;
  FOR_EACH_IN_GRID(row, n_rows) {
    const int64 key = keys[row];
    if (key & 1) sum += count_up_to(keys, n_rows, key - 2) + count_up_to(keys, n_rows, key);
  }
  sum = warp_sum(sum);
  if (threadIdx.x % WARP == 0) atomicAdd(total, uint64(sum));
}
