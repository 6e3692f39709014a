// Adds the leaves of complete trees, which complete_trees.py describes, with one thread per row.
// The macro REAL is the type of the values and the thresholds.

#define HAS_SETS 0
#include "trees/cuda/rows.cuh"

// A thread walks this many trees at once, so that one tree's loads need not wait for another's.
constexpr int TREES_AT_ONCE = 4;

struct __align__(2 * sizeof(REAL)) HeapNode {
  int32 word;  // twice the column, plus 1 if missing values go left
  REAL threshold;
};

// Takes N trees. Testing for NaN would add a third to the instructions, so most rows skip that.
template <int N, bool HAS_NAN, int N_OUTPUTS>
__device__ void add_leaves(const HeapNode* nodes, const float64* values, int depth, uint32 first,
                           const REAL* staged_row, float64 (&totals)[N_OUTPUTS]) {
  uint32 positions[N];
#pragma unroll
  for (uint32& position : positions) position = 1;
  for (int level = 0; level < depth; level++) {
#pragma unroll
    for (int i = 0; i < N; i++) {
      const HeapNode node = nodes[((first + i) << depth) + positions[i]];
      const REAL value = staged_row[uint32(node.word) / 2 * blockDim.x];
      const bool is_missing = HAS_NAN && value != value;
      const bool goes_right = is_missing ? !(node.word & 1) : value > node.threshold;
      positions[i] = 2 * positions[i] + goes_right;
    }
  }
#pragma unroll
  for (int i = 0; i < N; i++) {
    const float64* leaf = values + (((first + i - 1) << depth) + positions[i]) * N_OUTPUTS;
#pragma unroll
    for (int output = 0; output < N_OUTPUTS; output++) totals[output] += leaf[output];
  }
}

// Adds all trees to a row's sums. Each number of outputs has its own instance.
template <bool HAS_NAN, int N_OUTPUTS = MAX_COMPLETE_OUTPUTS>
__device__ void add_trees(const HeapNode* nodes, const float64* values, int depth, int n_trees,
                          const REAL* staged_row, const Matrix<float64>& sums, int64 row) {
  if constexpr (N_OUTPUTS > 1) {
    if (sums.n_columns < N_OUTPUTS) {
      add_trees<HAS_NAN, N_OUTPUTS - 1>(nodes, values, depth, n_trees, staged_row, sums, row);
      return;
    }
  }
  float64 totals[N_OUTPUTS];
#pragma unroll
  for (int output = 0; output < N_OUTPUTS; output++) totals[output] = sums(row, output);
  int tree = 0;
  for (; tree + TREES_AT_ONCE <= n_trees; tree += TREES_AT_ONCE) {
    add_leaves<TREES_AT_ONCE, HAS_NAN>(nodes, values, depth, tree, staged_row, totals);
  }
  for (; tree < n_trees; tree++) {
    add_leaves<1, HAS_NAN>(nodes, values, depth, tree, staged_row, totals);
  }
#pragma unroll
  for (int output = 0; output < N_OUTPUTS; output++) sums(row, output) = totals[output];
}

extern "C" __global__ void add_complete_trees(Matrix<const REAL> rows, const int64* columns,
                                              int64 n_columns, const HeapNode* nodes,
                                              const float64* values, int64 depth, int64 n_trees,
                                              Matrix<float64> sums) {
  extern __shared__ REAL tile[];
  const bool has_row = stage_rows({rows, columns, {}}, n_columns, tile);
  const REAL* staged_row = tile + threadIdx.x;
  bool has_nan = false;
  for (int column = 0; has_row && column < n_columns; column++) {
    has_nan |= staged_row[column * blockDim.x] != staged_row[column * blockDim.x];
  }
  has_nan = __ballot_sync(WHOLE_WARP, has_nan);
  if (!has_row) return;
  const int64 row = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (has_nan) add_trees<true>(nodes, values, depth, n_trees, staged_row, sums, row);
  else add_trees<false>(nodes, values, depth, n_trees, staged_row, sums, row);
}
