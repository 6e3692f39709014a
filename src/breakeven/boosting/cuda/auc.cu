// Counts ordered pairs for ../auc.py. blockIdx.y is a round.
//
// One class's scores are sorted by a merge sort, in which each key finds its own place by a binary
// search in the other run. Unlike a library's sort, this takes all rounds in the same few launches.

#include "boosting/cuda/fit.cuh"

// An integer in the scores' order. The sum turns -0.0 into 0.0.
__device__ int64 key_of(float64 score) {
  const int64 bits = __double_as_longlong(score + 0.0);
  // CUDA 12 compiles the usual `bits >> 63 & mask` as an unsigned shift, which is wrong.
  return bits < 0 ? bits ^ 0x7fffffffffffffffll : bits;
}

template <typename Index>
__device__ Index count_below(const int64* sorted, Index n_keys, int64 key, bool counts_equal) {
  Index low = 0, high = n_keys;
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    const int64 other = sorted[middle];
    other < key || (counts_equal && other == key) ? low = middle + 1 : high = middle;
  }
  return low;
}

// Where key `i` goes when neighbouring sorted runs are merged. `run_length` is a power of two.
template <typename Index>
__device__ Index merged_position(const int64* keys, Index n_keys, Index run_length, Index i) {
  const Index in_run = i & (run_length - 1), other = (i - in_run) ^ run_length;
  const Index n_others = lesser(greater<Index>(n_keys - other, 0), run_length);
  return (other & ~run_length) + in_run + count_below(keys + other, n_others, keys[i], other < i);
}

// Writes the keys of `rows`, in sorted runs of SORTED_TILE.
extern "C" __global__ void sort_tiles(Matrix<float64> scores, const int64* rows, int64 n_rows,
                                      int64* out) {
  __shared__ int64 tiles[2][SORTED_TILE];
  const int64 first = blockIdx.x * int64(SORTED_TILE);
  const int n_keys = lesser<int64>(n_rows - first, SORTED_TILE);
  for (int i = threadIdx.x; i < n_keys; i += THREADS) {
    tiles[0][i] = key_of(scores(blockIdx.y, rows[first + i]));
  }
  int side = 0;
  for (int run_length = 1; run_length < n_keys; run_length *= 2, side ^= 1) {
    __syncthreads();
    for (int i = threadIdx.x; i < n_keys; i += THREADS) {
      tiles[side ^ 1][merged_position(tiles[side], n_keys, run_length, i)] = tiles[side][i];
    }
  }
  __syncthreads();
  out += blockIdx.y * n_rows + first;
  for (int i = threadIdx.x; i < n_keys; i += THREADS) out[i] = tiles[side][i];
}

extern "C" __global__ void merge_runs(const int64* keys, int64 n_keys, int64 run_length,
                                      int64* out) {
  keys += blockIdx.y * n_keys, out += blockIdx.y * n_keys;
  FOR_EACH_IN_GRID(i, n_keys) out[merged_position(keys, n_keys, run_length, i)] = keys[i];
}

extern "C" __global__ void count_half_pairs(Matrix<float64> scores, const int64* rows, int64 n_rows,
                                            const int64* sorted, int64 n_keys, uint64* counts) {
  sorted += blockIdx.y * n_keys;
  int64 count = 0;
  FOR_EACH_IN_GRID(i, n_rows) {
    const int64 key = key_of(scores(blockIdx.y, rows[i]));
    const int64 n_below = count_below(sorted, n_keys, key, false);
    count += 2 * n_below;
    if (n_below < n_keys && sorted[n_below] == key) {
      count += count_below(sorted + n_below, n_keys - n_below, key, true);
    }
  }
  count = warp_sum(count);
  if (threadIdx.x % WARP == 0) atomicAdd(counts + blockIdx.y, uint64(count));
}
