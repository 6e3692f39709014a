// Rows down trees, a thread a row. Macros: REAL, WORD, HAS_SETS, LARGE_TREES and STAGED: whether a
// block's rows fit in shared memory, as [column][row] so that no two lanes share a bank.

#include "trees/cuda/arithmetic.cuh"
#include "trees/cuda/categories.cuh"

constexpr int MISSING_LEFT = 1, CATEGORICAL = 2, FLAG_BITS = 2;

constexpr int MOST_THREADS = 1024;
constexpr int AT_ONCE = 4;  // trees, so that one's loads need not wait for another's

// As in packing.py.
struct __align__(sizeof(WORD) + sizeof(REAL) == 8 ? 8 : 16) Node {
  WORD word;
  REAL threshold;
};

struct __align__(16) Value {
  float64 value;
  int32 output, is_last;
};

struct Trees {
  const Node* nodes;
  const int64* roots;
  const Value* values;
  const int32* set_starts;
  const uint32* set_words;
  const int64* columns;
  int64 link_shift;
  const void* only_for_the_cpu[2];
};

struct Input {
  Matrix<const REAL> values;
  const int64* columns;
  Lookup lookup;

  __device__ REAL operator()(int64 row, int place) const {
    const REAL value = values(row, columns[place]);
    if (!HAS_SETS || !lookup.is_categorical[place]) return value;
    const int index = lookup.index(place, value);
    return index < 0 ? __int_as_float(0x7fc00000) : REAL(index);
  }
};

__device__ bool are_leaves(const Node (&nodes)[AT_ONCE]) {
  WORD all = -1;
#pragma unroll
  for (const Node& node : nodes) all &= node.word;
  return all < 0;
}

// Adds the leaves' values to `sums`, or notes the leaves. One of the two has no columns.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
    descend(Matrix<const REAL> values, Trees trees, Lookup lookup, const int64* columns,
            int64 n_columns, int64 first_tree, int64 last_tree, Matrix<const uint8> skipped,
            Matrix<float64> sums, Matrix<int32> leaves) {
  extern __shared__ REAL tile[];
  const Input input = {values, columns, lookup};
  const int64 first_row = int64(blockIdx.x) * blockDim.x, row = first_row + threadIdx.x;
  const int n_rows = lesser<int64>(blockDim.x, values.n_rows - first_row);
  const int pitch = blockDim.x;
  if (STAGED && values.column_step < values.row_step) {
    // A warp reads 8 columns of 4 rows: whole sectors, for 8 lanes on each bank.
    const int lane = threadIdx.x % 8;
    for (int mine = threadIdx.x / 8; mine < n_rows; mine += blockDim.x / 8) {
#pragma unroll 8
      for (int place = lane; place < n_columns; place += 8) {
        tile[place * pitch + mine] = input(first_row + mine, place);
      }
    }
  } else if (STAGED && threadIdx.x < n_rows) {
    for (int place = 0; place < n_columns; place++) {
      tile[place * pitch + threadIdx.x] = input(row, place);
    }
  }
  __syncthreads();
  if (threadIdx.x >= n_rows) return;

  const bool has_one_output = sums.n_columns == 1;
  const int link_shift = trees.link_shift;
  const WORD place_mask = (WORD(1) << link_shift) - (1 << FLAG_BITS);
  const char* own_tile = reinterpret_cast<const char*>(tile + threadIdx.x);
  const int tile_step = pitch * sizeof(REAL) >> FLAG_BITS;
  float64 total = has_one_output ? sums(row, 0) : 0;
  for (int first = first_tree; first < last_tree; first += AT_ONCE) {
    int roots[AT_ONCE], at[AT_ONCE];
    Node nodes[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      at[i] = roots[i] = trees.roots[lesser<int>(first + i, last_tree - 1)];
      nodes[i] = trees.nodes[at[i]];
    }
    // The integer units limit this loop, so it has no branch or shift that it can do without.
    while (!are_leaves(nodes)) {
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        const Node node = nodes[i];
        const WORD test = greater<WORD>(node.word, 0);  // A leaf reads column 0, and stays.
        const int place = test & place_mask;
        const REAL value = STAGED ? *reinterpret_cast<const REAL*>(own_tile + place * tile_step)
                           : node.word < 0 ? 0
                                           : input(row, place >> FLAG_BITS);
        bool goes_left = value <= node.threshold || (value != value && (test & MISSING_LEFT));
        if (HAS_SETS && test & CATEGORICAL && value == value) {
          const int index = value;
          goes_left = trees.set_words[trees.set_starts[at[i]] + index / 32] >> index % 32 & 1;
        }
        // Reading a leaf again is cheaper than a branch only while the tree is in the cache.
        if (LARGE_TREES && node.word < 0) continue;
        if (node.word >= 0) at[i] = roots[i] + int(test >> link_shift) + !goes_left;
        nodes[i] = trees.nodes[at[i]];
      }
    }
    if (has_one_output && !skipped.n_rows && first + AT_ONCE <= last_tree) {
#pragma unroll
      for (const Node& leaf : nodes) total += trees.values[~leaf.word].value;
      continue;
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      const int tree = first + i;
      if (tree >= last_tree) break;
      if (skipped.n_rows && skipped(tree / 8, row) >> tree % 8 & 1) continue;
      const Value* values = trees.values + ~nodes[i].word;
      if (has_one_output) {
        total += values->value;
      } else if (leaves.n_columns) {
        leaves(row, tree - first_tree) = at[i] - roots[i];
      } else {
        for (bool goes_on = true; goes_on; values++) {
          const Value entry = *values;
          sums(row, entry.output) += entry.value, goes_on = !entry.is_last;
        }
      }
    }
  }
  if (has_one_output) sums(row, 0) = total;
}
