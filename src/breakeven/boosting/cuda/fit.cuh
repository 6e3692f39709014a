// `Fit`, the argument of every boosting kernel, and helpers for the structs that Python defines.

#include "boosting/structs.py"
#include "boosting/cuda/structs.py"
#include "trees/cuda/arithmetic.cuh"

constexpr int WARPS = THREADS / WARP;

#define FOR_EACH_IN_GRID(index, count)                                           \
  for (int64 index = int64(blockIdx.x) * THREADS + threadIdx.x; index < (count); \
       index += int64(gridDim.x) * THREADS)

__device__ GradientSums operator+(GradientSums a, GradientSums b) {
  return {a.gradient + b.gradient, a.hessian_count + b.hessian_count};
}
__device__ GradientSums operator-(GradientSums a, GradientSums b) {
  return {a.gradient - b.gradient, a.hessian_count - b.hessian_count};
}

// The sums of a node, or of a split's left side. Both structs derive from `GradientSums`.
__device__ GradientSums& sums_of(GradientSums& sums) { return sums; }
__device__ const GradientSums& sums_of(const GradientSums& sums) { return sums; }

__device__ int count_of(const TrainParams& params, GradientSums sums) {
  return sums.hessian_count & ((1ll << params.count_bits) - 1);
}
__device__ int64 hessian_of(const TrainParams& params, GradientSums sums) {
  return sums.hessian_count >> params.count_bits;
}

// The alignment of these two lets one instruction load each.
struct __align__(16) HistogramBin {
  GradientSums sums;
};
struct __align__(8) GradientPair {
  float32 gradient, hessian;
};

// Counts, flags and categories leave most of a column's bins unused, and kernels skip those.
__device__ bool has_bin(int n_bins, int bin) { return bin < n_bins || bin == MISSING_BIN; }

__device__ bool in_bitset(const int64* words, int bin) {
  return reinterpret_cast<const uint8*>(words)[bin / 8] >> bin % 8 & 1;
}

// Takes a `SplitInfo` or a `FinishedNode`. Past the bitset, a threshold decides.
template <typename Split>
__device__ bool goes_left(const Split& split, int bin) {
  return bin < N_BINS ? in_bitset(split.left_bins, bin) : bin <= split.bin;
}

// Whether the batch is at this stage, and has this tree.
__device__ bool is_at(const Schedule& schedule, BatchStage stage, int tree = 0) {
  return schedule.stage == stage && tree < schedule.n_trees;
}

// Whether the batch has grown, and is the last of its round.
__device__ bool ends_round(const Schedule& schedule, const TrainParams& params) {
  return schedule.stage == GROWN && schedule.first_output + schedule.n_trees == params.n_trees;
}

// One tree's part of the `TrainState`.
struct GrowingTree {
  GrowthState* growth;
  GrowingNode* nodes;
  SplitInfo* splits;

  // Whether the replay has reached the node's split, which is then part of the finished tree.
  __device__ bool is_internal(int index) const {
    return nodes[index].left && nodes[nodes[index].left].final_index != NOT_IN_TREE;
  }

  // Whether an ancestor of the node splits on the column.
  __device__ bool is_on_path(int index, int column) const {
    int ancestor = nodes[index].parent;
    while (ancestor >= 0 && splits[ancestor].column != column) ancestor = nodes[ancestor].parent;
    return ancestor >= 0;
  }
};

// A list of rows. A null pointer stands for all rows in order.
struct RowList {
  const int32* rows;

  __device__ int operator[](int64 position) const { return rows ? rows[position] : position; }
};

// A node's positions in a list of rows.
struct RowRange {
  int start, count;
};

// One column's bin indices, which take one or two bytes each.
struct BinnedColumn {
  const uint8* first;
  int64 row_bytes;
  bool is_wide;

  __device__ int operator[](int64 row) const {
    const uint8* bin = first + row * row_bytes;
    return is_wide ? *reinterpret_cast<const uint16*>(bin) : *bin;
  }
};

// All the parameters and arrays of a fit. `tree` is always an index within the current batch.
struct Fit {
  TrainParams params;
  Capacity capacity;
  BinnedData data;
  TrainState state;
  CudaWorkspace workspace;

  __device__ GrowingTree tree_of(int tree) const {
    const int64 first = tree * capacity.max_nodes;
    return {state.growth + tree, state.nodes + first, state.splits + first};
  }

  __device__ FinishedNode* finished(const Schedule& schedule, int tree) const {
    return schedule.trees + tree * (2 * params.max_leaves - 1);
  }

  __device__ GradientPair* gradients(int64 output) const {
    return reinterpret_cast<GradientPair*>(state.gradients) + output * params.n_rows;
  }

  __device__ const float64* targets(int64 output) const {
    return data.targets + lesser(output, params.n_targets - 1) * params.n_rows;
  }

  __device__ BinnedColumn in_stripe(int column) const {
    const int offset = column & (capacity.stripe_width - 1);  // The width is a power of two.
    const bool is_paged = column >= workspace.first_paged_column;
    const int first = column - offset - (is_paged ? workspace.first_paged_column : 0);
    const int64 position = first * params.n_rows + offset, size = capacity.bin_bytes;
    const uint8* stripes = is_paged ? workspace.paged : data.binned;
    return {stripes + position * size, capacity.stripe_width * size, size > 1};
  }

  __device__ BinnedColumn binned(int column) const {
    if (column < workspace.first_copied_column) return in_stripe(column);
    return {copy_of(column), 1, false};
  }

  __device__ uint8* copy_of(int64 column) const {
    return workspace.by_column + (column - workspace.first_copied_column) * params.n_rows;
  }

  // One column's part of a histogram. Its bins are GROUP_WIDTH apart.
  // `in_leaf` is the output, if leaves are vectors, and then each group has one page.
  __device__ HistogramBin* histogram(int tree, int slot, int column, int in_leaf = 0) const {
    const int group = column / GROUP_WIDTH;
    int64 page = capacity.bin_bytes > 1 ? data.first_pages[group] : group;
    page += (tree * capacity.n_slots + slot) * capacity.n_pages + in_leaf * capacity.n_groups;
    HistogramBin* bins = reinterpret_cast<HistogramBin*>(state.histograms);
    return bins + page * (N_BINS * GROUP_WIDTH) + column % GROUP_WIDTH;
  }

  // Where a pending node's entries start in `candidates` and `is_allowed`.
  __device__ int64 first_candidate(int tree, int pending) const {
    return (tree * capacity.max_pending + pending) * params.n_columns;
  }

  // Whether a pending node may split on the column.
  __device__ bool is_allowed(int tree, int pending, int column) const {
    if (!params.limits_columns) return true;
    if (workspace.limits_nodes) return state.is_allowed[first_candidate(tree, pending) + column];
    return workspace.schedule->tree_columns[tree * params.n_columns + column];
  }

  // A split moves rows from one of a tree's two lists to the other, so the depth picks the list.
  __device__ int32* list(int tree, int depth) const {
    return state.rows + (2 * tree + depth % 2) * params.n_rows;
  }

  // The list that holds the rows of a node at this depth. A root's is the round's sample.
  __device__ RowList rows(int tree, int depth) const {
    return {depth ? list(tree, depth) : workspace.uses_all_rows ? nullptr : workspace.sampled};
  }

  // A left child's rows run up from its `start`, and a right child's down from its `start`. They
  // are counted as they are divided, since a node's sums include the rows of other GPUs.
  __device__ RowRange range_of(const GrowingTree& tree, int index) const {
    if (index == 0) return {0, n_sampled()};
    const int start = tree.nodes[index].start;
    if (index % 2) return {start, int(uint32(tree.nodes[index].cursor))};
    const int count = tree.nodes[index - 1].cursor >> 32;
    return {start - count, count};
  }

  __device__ bool is_summed_whole(int n_rows) const {
    return 0 < n_rows && n_rows <= workspace.max_whole_rows;
  }

  __device__ int n_sampled() const {
    return workspace.uses_all_rows ? params.n_rows : *workspace.n_sampled;
  }

  // Walks a row down a finished tree.
  __device__ int leaf_of(const FinishedNode* nodes, int64 row) const {
    int index = 0;
    while (const int left = nodes[index].left) {
      index = left + !goes_left(nodes[index], binned(nodes[index].column)[row]);
    }
    return index;
  }
};
