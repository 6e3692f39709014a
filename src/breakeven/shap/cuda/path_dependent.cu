// Path-dependent SHAP values, in float32. ../tree_shap.py defines the terms.
//
// Every row visits every split, so a warp never diverges, and it reads each split as a broadcast.
//
// Macros, beside those of rows.cuh:
//   POINTS     how many points of the quadrature one pass over a tree takes
//   HAS_PAIRS  whether to add interactions too

#include "shap/cuda/rows.cuh"

#define EACH_POINT(k) _Pragma("unroll") for (int k = 0; k < POINTS; k++)

// What a split keeps while the thread is below it. These are offsets in words.
constexpr int DEVIATION = 0, REACH = 1, LEFT_VALUE = REACH + POINTS;
constexpr int COLUMN = LEFT_VALUE + POINTS, LOG_SLOPE = COLUMN + 1;  // Only pairs need these two.
constexpr int FRAME_WORDS = HAS_PAIRS ? LOG_SLOPE + POINTS : COLUMN;

// One row's walk over whole trees, for some points of the quadrature.
struct Walk {
  const SplitTable& table;
  const Row& row;
  float32* frames;
  uint32 n_used;
  float32 t[POINTS], weight[POINTS];

  // These describe the current split. `value` is that of the subtree that ended last.
  int index;
  Split split;
  float32 shares[2], deviation, known[POINTS], slope[POINTS], reach[POINTS], value[POINTS];

  __device__ float32& frame(int depth, int word) const {
    return frames[(depth * FRAME_WORDS + word) * BLOCK_ROWS];
  }

  __device__ float32 number(int which) const {
    return table.numbers[int64(index) * N_NUMBERS + which];
  }

  __device__ void move_to(int split_index) {
    index = split_index, split = table.splits[index];
    shares[LEFT] = number(SHARE + LEFT), shares[RIGHT] = number(SHARE + RIGHT);
    if (split.earlier < 0) {  // Then z is 1, and most splits can skip the division.
      EACH_POINT(k) known[k] = t[k], slope[k] = 1;
      return;
    }
    const float32 z = number(EARLIER_SHARE);
    EACH_POINT(k) {
      const float32 inverse = __fdividef(1, t[k] + z * (1 - t[k]));
      known[k] = t[k] * inverse, slope[k] = z * inverse * inverse;
    }
  }

  // Begins a split. Returns whether its subtree has already ended.
  __device__ bool enter(int split_index) {
    move_to(split_index);
    if (split.depth == 0) EACH_POINT(k) reach[k] = weight[k];
    deviation = row.goes_left(table, index, split) ? shares[RIGHT] : -shares[LEFT];
    if (split.earlier >= 0) {
      const float32 earlier = frame(split.earlier, DEVIATION);
      if (split.flags & IS_RIGHT_OF_EARLIER ? earlier >= 0 : earlier <= 0) deviation = 0;
    }
    if ((split.flags & BOTH_ARE_LEAVES) == BOTH_ARE_LEAVES) return true;
    frame(split.depth, DEVIATION) = deviation;
    EACH_POINT(k) frame(split.depth, REACH + k) = reach[k];
    if (HAS_PAIRS) frame(split.depth, COLUMN) = __int_as_float(split.column);
    return false;
  }

  __device__ void descend(bool is_right) {
    const float32 share = is_right ? shares[RIGHT] : shares[LEFT];
    const float32 shift = is_right ? -deviation : deviation;
    EACH_POINT(k) {
      const float32 edge = share + known[k] * shift;
      reach[k] *= edge;
      if (HAS_PAIRS) {
        frame(split.depth, LOG_SLOPE + k) = edge > 1e-36f ? __fdividef(slope[k] * shift, edge) : 0;
      }
    }
  }

  // Finds the value of a split whose subtree has ended, and adds its integral to its column.
  __device__ void leave() {
    const bool is_left_leaf = split.flags & LEFT_IS_LEAF;
    const bool is_right_leaf = split.flags & RIGHT_IS_LEAF;
    const float32 left_leaf = number(LEAF_VALUE + LEFT), right_leaf = number(LEAF_VALUE + RIGHT);
    float32 terms[POINTS], total = 0;
    EACH_POINT(k) {
      const float32 right = is_right_leaf ? right_leaf : value[k];
      const float32 left = is_left_leaf    ? left_leaf
                           : is_right_leaf ? value[k]
                                           : frame(split.depth, LEFT_VALUE + k);
      const float32 change = (left - right) * deviation;
      value[k] = left * shares[LEFT] + right * shares[RIGHT] + change * known[k];
      total += terms[k] = reach[k] * change * slope[k];
    }
    row.add(cell_index(n_used, HAS_PAIRS, split.output, split.column, split.column), total);
    for (int depth = 0; HAS_PAIRS && depth < split.depth; depth++) {
      const int partner = __float_as_int(frame(depth, COLUMN));
      if (partner == split.column) continue;
      total = 0;
      EACH_POINT(k) total += terms[k] * frame(depth, LOG_SLOPE + k);
      row.add(cell_index(n_used, true, split.output, split.column, partner), total);
    }
  }

  // Returns to the parent. Returns whether its subtree has ended too.
  __device__ bool ascend() {
    const bool has_ended = split.flags & IS_LAST_CHILD;
    move_to(split.parent);
    deviation = frame(split.depth, DEVIATION);
    EACH_POINT(k) reach[k] = frame(split.depth, REACH + k);
    if (!has_ended) EACH_POINT(k) frame(split.depth, LEFT_VALUE + k) = value[k];
    return has_ended;
  }

  __device__ void explain(int first_split, int stop_split) {
    for (int next = first_split; next < stop_split; next++) {
      bool has_ended = enter(next);
      const bool goes_right = has_ended || split.flags & LEFT_IS_LEAF;
      while (has_ended) {
        leave();
        if (split.depth == 0) break;
        has_ended = ascend();
      }
      if (!has_ended) descend(goes_right);
    }
  }
};

// A task is a block of rows, a pass, and the whole trees between two of `starts`. Tasks of the same
// rows are consecutive, so that their sums stay in the cache. `quadrature` is [2][pass][point].
extern "C" __global__ void __launch_bounds__(BLOCK_ROWS)
    add_path_dependent(SplitTable table, const int64* starts, int64 n_spans,
                       const float32* quadrature, int64 n_passes, const REAL* values, int64* sums,
                       int64 n_used, int64 pitch, float32* spilled, int64 n_words) {
  for (int64 task = blockIdx.x; task < pitch / BLOCK_ROWS * n_passes * n_spans; task += gridDim.x) {
    const int span = task % n_spans, pass = task / n_spans % n_passes;
    const int64 row_index = task / n_spans / n_passes * BLOCK_ROWS + threadIdx.x;
    const Row row = {values + row_index, sums + row_index, uint32(pitch)};
    Walk walk = {table, row, thread_memory(spilled, n_words), uint32(n_used)};
    EACH_POINT(k) {
      walk.t[k] = quadrature[pass * POINTS + k];
      walk.weight[k] = quadrature[(n_passes + pass) * POINTS + k];
    }
    walk.explain(starts[span], starts[span + 1]);
  }
}
