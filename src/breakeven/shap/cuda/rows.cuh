// What the SHAP kernels share: testing a row at a split, and adding to its sums.
//
// Macros:
//   REAL    the type of the values and the thresholds
//   SPILLS  whether the threads' own memory is too large to be shared memory

#include "shap/structs.py"

// One thread's row of a batch, whose values and sums are both [column or cell][row].
struct Row {
  const REAL* values;
  int64* sums;
  uint32 pitch;  // the batch's rows, rounded up to whole blocks

  __device__ bool goes_left(const SplitTable& table, int index, const Split& split) const {
    const REAL value = values[uint64(uint32(split.column)) * pitch];
    if (value != value) return split.flags & MISSING_GOES_LEFT;
    if (split.set_start < 0) return value <= static_cast<const REAL*>(table.thresholds)[index];
    const int category = value;
    return table.set_words[split.set_start + category / 32] >> category % 32 & 1;
  }

  __device__ void add(uint32 cell, float32 amount) const {
    const int64 fixed = llrintf(amount * FIXED_ONE);
    if (fixed) atomicAdd(reinterpret_cast<uint64*>(sums + uint64(cell) * pitch), uint64(fixed));
  }
};

// The twin of `cell_index` in cpu/tiles.py.
__device__ uint32 cell_index(uint32 n_used, bool has_pairs, int output, int i, int j) {
  if (!has_pairs) return output * n_used + i;
  const uint32 high = greater(i, j), low = lesser(i, j);
  return output * (n_used * (n_used + 1) >> 1) + (high * (high + 1) >> 1) + low;
}

// Each thread has `n_words` words of its own, with a block's threads side by side.
__device__ float32* thread_memory(float32* spilled, int64 n_words) {
  extern __shared__ float32 shared[];
  return (SPILLS ? spilled + blockIdx.x * n_words * BLOCK_ROWS : shared) + threadIdx.x;
}
