// Mirrors layout.py, which explains the fields and the criteria.

#include "trees/cuda/arithmetic.cuh"

constexpr int FEW_ROWS = 32, N_BINS = 256, MISSING = 65535, CODE_BITS = 16;
constexpr int SET_BYTES = N_BINS / 8, SET_WORDS = N_BINS / 32;
constexpr int NO_SLOT = 0x7fffffff, LEAF = -1, NUMERIC = -1, MAX_SCALE_BITS = 1000;
constexpr int LEFT_CHILD = 0, FIRST_SHUFFLE = 2, N_SHUFFLES = 4, ROTATION = 6, FIRST_COLUMN = 7;
enum Draw { THRESHOLD, MISSING_SIDE, LEAD_OUTPUT, LEAD_ROW, FIRST_CATEGORY };

struct __align__(16) Entry {
  int32 row;
  uint32 weight;
  float64 target;
};

struct Tree {
  int64 key, bag_key, least_weight;
  float64 least_gain, gain_unit;
};

struct Node {
  int64 key;
  float64 threshold, gain;
  int32 tree, start, n_rows, n_left, depth, column, children;
  int8 missing_left, is_pure;
  int16 scale_bits;
  int32 place, forks, values, sets;
};

struct Window {
  int32 first, last;
};

struct Candidate {
  float64 gain, threshold;
  int32 slot, column, cut, missing_left;
  Window window;
  uint8 set[SET_BYTES];
};

// `Rules`, `Data`, and a wave's own arrays.
struct Wave {
  int64 n_rows, n_columns, stripe_bits, most_codes, n_outputs, n_classes, first_channel;
  int64 takes_logs, is_random, max_features, most_depth, most_leaves;
  int64 least_split_rows, least_leaf_rows, n_shared_values, n_draws, target_bits;
  float64 scale;

  const uint16* codes;
  const float64 *targets, *origins, *edges, *tops;
  const bool *is_exact, *is_categorical;
  const float64* cumulative_chances;
  const uint32* weights;

  const Tree* trees;
  Entry *entries, *spare;

  __device__ float64 target_of(const Entry& entry, int output) const {
    return output ? targets[output * n_rows + entry.row] : entry.target;
  }

  // The most that an entry allows. A node takes the least over its entries and outputs.
  __device__ int scale_bits(const Entry& entry, int output) const {
    const float64 distance = fabs(target_of(entry, output) - origins[output]);
    return lesser<int>(target_bits + 1022 - (__double_as_longlong(distance) >> 52), MAX_SCALE_BITS);
  }

  __device__ uint64 amount_of(const Entry& entry, int output, int bits) const {
    const float64 scaled = (target_of(entry, output) - origins[output]) * power_of_two(bits);
    return int64(rint(entry.weight * scaled));
  }
};

// The nodes of all the wave's trees at one depth, in no fixed order.
struct Level {
  Node* nodes;
  uint32* sets;
  int64 n_nodes;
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

// In two words, since shared memory has no 64-bit add of its own.
__device__ void add_wide(uint64* cell, uint64 amount) {
  uint32* words = reinterpret_cast<uint32*>(cell);
  const uint32 low = amount;
  const uint32 high = (amount >> 32) + (low && atomicAdd(words, low) + low < low);
  if (high) atomicAdd(words + 1, high);
}

// For a whole warp: a place of its own, from `counter` on, for each lane that wants one.
__device__ int claim(int32* counter, bool is_wanted) {
  const uint32 votes = __ballot_sync(WHOLE_WARP, is_wanted);
  const int first = votes && lane() == 0 ? atomicAdd(counter, __popc(votes)) : 0;
  return __shfl_sync(WHOLE_WARP, first, 0) + __popc(votes & (1u << lane()) - 1);
}
