// Interventional SHAP values, in float32: the twin of cpu/interventional.py's `add_interventional`.
// rows.cuh describes the macros.

#include "shap/cuda/rows.cuh"

// A thread's memory: the words of its row's pattern, and each slot's gain and column.
struct Slots {
  float32* memory;
  int n_words, max_slots;

  __device__ int32& misses(int word) const { return as_int(word); }
  __device__ float32& gain(int slot) const { return memory[(n_words + slot) * BLOCK_ROWS]; }
  __device__ int32& column(int slot) const { return as_int(n_words + max_slots + slot); }
  __device__ int32& as_int(int at) const {
    return reinterpret_cast<int32*>(memory)[at * BLOCK_ROWS];
  }
};

// Finds the row's pattern at a leaf, and each slot's column. Returns the number of slots.
__device__ int find_misses(const SplitTable& table, int index, bool is_right, const Row& row,
                           const Slots& slots) {
  int n_slots = 0;
  for (int word = 0; word < slots.n_words; word++) slots.misses(word) = 0;
  while (index >= 0) {
    const Split split = table.splits[index];
    const uint32 is_missed = row.goes_left(table, index, split) == is_right;
    slots.misses(split.slot / WORD_BITS) |= is_missed << split.slot % WORD_BITS;
    slots.column(split.slot) = split.column, slots.gain(split.slot) = 0;
    n_slots = greater(n_slots, split.slot + 1);
    index = split.parent, is_right = split.flags & IS_RIGHT_CHILD;
  }
  return n_slots;
}

// Sums the weights of the patterns that share no slot with the row's, in all and by slot.
__device__ float32 sum_patterns(const Patterns& patterns, int leaf, const float32* row_weights,
                                const Slots& slots) {
  const int n_words = slots.n_words, first_misses = slots.misses(0), stop = patterns.stops[leaf];
  float32 total = 0;
  for (int pattern = patterns.starts[leaf]; pattern < stop; pattern++) {
    const int32* words = patterns.words + int64(pattern) * n_words;
    int shared = words[0] & first_misses;
    for (int word = 1; word < n_words; word++) shared |= words[word] & slots.misses(word);
    if (shared) continue;
    const int size = patterns.sizes[pattern];
    const float32 weight = row_weights[size] * patterns.counts[pattern];
    const float32 gain = __fdividef(weight, greater(size, 1));
    total += weight;
    for (int word = 0; word < n_words; word++) {
      for (uint32 bits = words[word]; bits; bits &= bits - 1) {
        slots.gain(word * WORD_BITS + __ffs(bits) - 1) += gain;
      }
    }
  }
  return total;
}

// A task is a block of rows and `span_splits` splits. Tasks of the same rows are consecutive.
extern "C" __global__ void __launch_bounds__(BLOCK_ROWS)
    add_interventional(SplitTable table, Patterns patterns, int64 span_splits,
                       const float32* weights, int64 max_slots, const REAL* values, int64* sums,
                       int64 n_used, int64 pitch, float32* spilled, int64 n_words) {
  const Slots slots = {thread_memory(spilled, n_words), int(patterns.n_words), int(max_slots)};
  const int64 n_spans = (patterns.n_splits + span_splits - 1) / span_splits;
  for (int64 task = blockIdx.x; task < pitch / BLOCK_ROWS * n_spans; task += gridDim.x) {
    const int64 row_index = task / n_spans * BLOCK_ROWS + threadIdx.x;
    const Row row = {values + row_index, sums + row_index, uint32(pitch)};
    const int first = task % n_spans * span_splits;
    const int stop = lesser<int>(first + span_splits, patterns.n_splits);
    for (int leaf = 2 * first; leaf < 2 * stop; leaf++) {
      if (patterns.starts[leaf] == patterns.stops[leaf]) continue;
      const int index = patterns.first_split + leaf / 2, output = table.splits[index].output;
      const int n_slots = find_misses(table, index, leaf % 2, row, slots);
      int n_missed = 0;
      for (int word = 0; word < slots.n_words; word++) n_missed += __popc(slots.misses(word));
      const float32* row_weights = weights + n_missed * (max_slots + 1);
      const float32 total = sum_patterns(patterns, leaf, row_weights, slots);
      const float32 loss = -__fdividef(total, greater(n_missed, 1));
      const float32 value = table.numbers[int64(index) * N_NUMBERS + LEAF_VALUE + leaf % 2];
      for (int slot = 0; slot < n_slots; slot++) {
        const bool is_missed = slots.misses(slot / WORD_BITS) >> slot % WORD_BITS & 1;
        const uint32 cell = cell_index(n_used, false, output, slots.column(slot), 0);
        row.add(cell, value * (is_missed ? loss : slots.gain(slot)));
      }
    }
  }
}
