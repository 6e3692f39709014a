// What the kernels that build histograms share: dividing the pending nodes' rows among blocks.

#include "boosting/cuda/fit.cuh"

// One node's rows in one stripe.
struct Task {
  RowList rows;
  const uint8* binned;
  const GradientPair* gradients;
  uint64* words;  // of the histogram, from the stripe's first column on
  const int64* n_bins;  // likewise
  bool is_whole;
  int stripe_width, n_columns, count_bits;
  float32 gradient_scale, hessian_scale;

  __device__ uint64* bin_words(int bin, int column) const {
    return words + column / GROUP_WIDTH * PAGE_WORDS + bin * BIN_WORDS + column % GROUP_WIDTH * 2;
  }
};

// Clears the block's table, and calls `sum(task, start, stop)` for each range of rows that falls to
// the block. Each stripe has `n_parts` blocks, except the last, which may have fewer.
template <typename Sum>
__device__ void for_each_task(const Fit& fit, int64 n_parts, int32* table, int table_size,
                              Sum sum) {
  const bool has_vector_leaves = fit.params.leaf_size > 1;
  const int tree = has_vector_leaves ? 0 : blockIdx.y, in_leaf = blockIdx.y - tree;
  const int stripe = blockIdx.x / int(n_parts), part = blockIdx.x % int(n_parts);
  const GrowthState& growth = fit.state.growth[tree];
  const GrowingNode* pending = fit.tree_of(tree).nodes + growth.first_pending;
  const int n_pending = growth.n_nodes - growth.first_pending;
  const auto range_of = [&](int i) {
    return fit.range_of(fit.tree_of(tree), growth.first_pending + i);
  };
  const auto read_length = [&](int i) -> int32 {
    return pending[i].is_built * range_of(i).count;
  };
#if HAS_SPARE_SHARED
  __shared__ int32 lengths[MAX_PENDING];
  if (threadIdx.x < n_pending) lengths[threadIdx.x] = read_length(threadIdx.x);
  __syncthreads();
  const auto length = [&](int i) { return lengths[i]; };
#else  // On Pascal, the table takes all of a block's shared memory.
  const auto length = read_length;
#endif

  // The nodes' rows are laid end to end, and the block takes `part_rows` of them from `start`.
  int64 total = 0;
  for (int i = 0; i < n_pending; i++) total += length(i) ? length(i) + int64(EMPTYING_ROWS) : 0;
  n_parts = lesser<int64>(n_parts, gridDim.x - stripe * n_parts);
  const int64 part_rows = greater<int64>((total + n_parts - 1) / n_parts, EMPTYING_ROWS);
  int64 start = part * part_rows;
  if (start >= total) return;
  for (int i = threadIdx.x; i < table_size; i += HISTOGRAM_THREADS) table[i] = 0;
  __syncthreads();

  const int width = fit.capacity.stripe_width, first_column = stripe * width;
  const int n_columns = lesser<int>(width, fit.params.n_columns - first_column);
  for (int i = 0; i < n_pending && start + part_rows > 0; i++) {
    if (!length(i)) continue;
    const bool is_whole = fit.is_summed_whole(length(i));  // It then goes with its first row.
    const int64 from = is_whole ? (start > 0) * length(i) : greater<int64>(start, 0);
    const int64 to = is_whole ? length(i) : lesser<int64>(start + part_rows, length(i));
    start -= length(i) + int64(EMPTYING_ROWS);
    if (from >= to) continue;
    const GrowingNode& node = pending[i];
    const Task task = {
        fit.rows(tree, node.depth),
        fit.in_stripe(first_column).first,
        fit.gradients(fit.workspace.schedule->first_output + blockIdx.y),
        reinterpret_cast<uint64*>(fit.histogram(tree, node.slot, first_column, in_leaf)),
        fit.data.n_bins + first_column,
        is_whole,
        width,
        n_columns,
        int(fit.params.count_bits),
        growth.gradient_scale,
        growth.hessian_scale};
    const int first = range_of(i).start;
    sum(task, first + from, first + to);
  }
}
