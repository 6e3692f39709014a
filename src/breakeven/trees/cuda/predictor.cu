// Takes rows down trees, with one thread per row: the twin of cpu/predictor.py.
//
// Macros:
//   REAL         the type of the values and the thresholds
//   WORD         the type of a node's word, which packing.py describes
//   HAS_SETS     whether the model has categorical columns
//   LARGE_TREES  whether a tree is too large to stay in the cache
//   STAGED       whether a block's rows are first copied to shared memory

#include "trees/cuda/rows.cuh"

// A thread walks this many trees at once, so that one tree's loads need not wait for another's.
constexpr int TREES_AT_ONCE = 4;

// The alignment lets a single instruction load a node.
struct __align__(sizeof(WORD) + sizeof(REAL) == 8 ? 8 : 16) PackedNode {
  WORD word;
  REAL threshold;
};

__device__ bool are_all_leaves(const PackedNode (&nodes)[TREES_AT_ONCE]) {
  WORD common_bits = -1;
#pragma unroll
  for (const PackedNode& node : nodes) common_bits &= node.word;
  return common_bits < 0;
}

// Adds the leaves' values to `sums`, or writes the leaves to `leaves`.
// `Traversal` in packing.py describes the arguments from `columns` on.
extern "C" __global__ void __launch_bounds__(MAX_PREDICTOR_THREADS)
    traverse_trees(Matrix<const REAL> values, PackedTrees trees, CategoryLookup lookup,
                   const int64* columns, int64 n_columns, int64 first_tree, int64 stop_tree,
                   Matrix<const uint8> skipped, Matrix<float64> sums, Matrix<int32> leaves) {
  extern __shared__ REAL tile[];
  const FeatureReader read = {values, columns, lookup};
  const int64 row = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (STAGED ? !stage_rows(read, n_columns, tile) : row >= values.n_rows) return;

  const bool has_one_output = sums.n_columns == 1;
  const int child_shift = trees.child_shift;
  // A word's column is used without shifting the flags out, and `tile_step` makes up for that.
  const WORD column_mask = (WORD(1) << child_shift) - (1 << FLAG_BITS);
  const char* staged_row = reinterpret_cast<const char*>(tile + threadIdx.x);
  const int tile_step = blockDim.x * sizeof(REAL) >> FLAG_BITS;
  float64 total = has_one_output ? sums(row, 0) : 0;
  for (int first = first_tree; first < stop_tree; first += TREES_AT_ONCE) {
    int roots[TREES_AT_ONCE], current[TREES_AT_ONCE];
    PackedNode nodes[TREES_AT_ONCE];
#pragma unroll
    for (int i = 0; i < TREES_AT_ONCE; i++) {
      current[i] = roots[i] = trees.roots[lesser<int>(first + i, stop_tree - 1)];
      nodes[i] = trees.nodes[current[i]];
    }
    // The integer units limit this loop, so it has no branch or shift that it can do without.
    while (!are_all_leaves(nodes)) {
#pragma unroll
      for (int i = 0; i < TREES_AT_ONCE; i++) {
        const PackedNode node = nodes[i];
        const WORD word = greater<WORD>(node.word, 0);  // A leaf reads column 0, and stays put.
        const int shifted = word & column_mask;
        const REAL value = STAGED ? *reinterpret_cast<const REAL*>(staged_row + shifted * tile_step)
                           : node.word < 0 ? 0
                                           : read(row, shifted >> FLAG_BITS);
        bool goes_left = value <= node.threshold || (value != value && (word & MISSING_LEFT));
        if (HAS_SETS && word & CATEGORICAL && value == value) {
          const int index = value;
          goes_left = trees.set_words[trees.set_starts[current[i]] + index / 32] >> index % 32 & 1;
        }
        // Reading a leaf again is cheaper than a branch only while the tree is in the cache.
        if (LARGE_TREES && node.word < 0) continue;
        if (node.word >= 0) current[i] = roots[i] + int(word >> child_shift) + !goes_left;
        nodes[i] = trees.nodes[current[i]];
      }
    }
    if (has_one_output && !skipped.n_rows && first + TREES_AT_ONCE <= stop_tree) {
#pragma unroll
      for (const PackedNode& leaf : nodes) total += trees.entries[~leaf.word].value;
      continue;
    }
#pragma unroll
    for (int i = 0; i < TREES_AT_ONCE; i++) {
      const int tree = first + i;
      if (tree >= stop_tree) break;
      if (skipped.n_rows && skipped(tree / 8, row) >> tree % 8 & 1) continue;
      const LeafEntry* entries = trees.entries + ~nodes[i].word;
      if (has_one_output) {
        total += entries->value;
      } else if (leaves.n_columns) {
        leaves(row, tree - first_tree) = current[i] - roots[i];
      } else {
        for (bool has_more = true; has_more; entries++) {
          const LeafEntry entry = *entries;
          sums(row, entry.output) += entry.value, has_more = !entry.is_last;
        }
      }
    }
  }
  if (has_one_output) sums(row, 0) = total;
}
