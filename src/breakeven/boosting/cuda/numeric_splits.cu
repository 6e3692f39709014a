// Finds each pending node's best split in each group of columns, for the usual fit: one with only
// numeric columns, and no option that changes the formula of a split's score.
//
// It finds what splits.cu would, with less work. A block takes a whole page, so its loads are
// coalesced. Every threshold is scored in float32, and only those that come within rounding error
// of the best are scored again exactly.

#include "boosting/cuda/gain.cuh"

// A thread takes adjacent bins of one column. Neighbouring threads take neighbouring columns.
constexpr int THREAD_BINS = N_BINS * GROUP_WIDTH / THREADS;
// A rough score is a sum of products without cancellation, so its error is far below these.
constexpr float32 RELATIVE_SLACK = 1e-5f, ABSOLUTE_SLACK = 1e-30f;

// A threshold's position orders ties by column, then by the side of missing values, then by bin.
constexpr int MISSING_LEFT_STEP = N_BINS, COLUMN_STEP = 2 * N_BINS;

// `GainTerms::split_score` in float32. It gives -1 for a forbidden split.
struct RoughTerms {
  GradientSums total;
  int64 min_hessian;
  float32 l2, max_step;

  __device__ float32 side_score(const TrainParams& params, GradientSums sums) const {
    const float32 g = fabsf(float32(sums.gradient)), h = float32(hessian_of(params, sums)) + l2;
    const float32 c = lesser(max_step * h, g);
    return (2 * g - c) * __fdividef(c, h);
  }

  __device__ float32 split_score(const TrainParams& params, GradientSums left) const {
    const GradientSums right = total - left;
    const bool is_allowed =
        lesser(count_of(params, left), count_of(params, right)) >= params.min_leaf_rows &&
        lesser(hessian_of(params, left), hessian_of(params, right)) >= min_hessian;
    return is_allowed ? side_score(params, left) + side_score(params, right) : -1;
  }
};

// A column's sums, for one of the threads that share it.
struct ColumnSums {
  GradientSums below, total, missing;
};

__device__ ColumnSums sum_column(const GradientSums (&bins)[THREAD_BINS]) {
  __shared__ HistogramBin of_warps[WARPS][GROUP_WIDTH], missing[GROUP_WIDTH];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, column = lane % GROUP_WIDTH;
  GradientSums own = {};
#pragma unroll
  for (const GradientSums& sums : bins) own = own + sums;
  GradientSums prefix = own;
#pragma unroll
  for (int distance = GROUP_WIDTH; distance < WARP; distance *= 2) {
    const GradientSums below = {__shfl_up_sync(WHOLE_WARP, prefix.gradient, distance),
                                __shfl_up_sync(WHOLE_WARP, prefix.hessian_count, distance)};
    if (lane >= distance) prefix = prefix + below;
  }
  if (lane >= WARP - GROUP_WIDTH) of_warps[warp][column] = {prefix};
  if (threadIdx.x >= THREADS - GROUP_WIDTH) missing[column] = {bins[THREAD_BINS - 1]};
  __syncthreads();
  ColumnSums sums = {{}, {}, missing[column].sums};
#pragma unroll
  for (int other = 0; other < WARPS; other++) {
    if (other == warp) sums.below = sums.total + (prefix - own);
    sums.total = sums.total + HistogramBin(of_warps[other][column]).sums;
  }
  return sums;
}

__device__ float32 block_max(float32 value) {
  __shared__ float32 of_warps[WARPS];
#pragma unroll
  for (int distance = WARP / 2; distance; distance /= 2) {
    value = greater(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  }
  if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = value;
  __syncthreads();
#pragma unroll
  for (int warp = 0; warp < WARPS; warp++) value = greater(value, of_warps[warp]);
  return value;
}

// Whether the thread has the block's best entry. Few threads have any.
__device__ bool is_block_best(Scored own, bool has_entry) {
  __shared__ Scored of_warps[WARPS];
  const Scored of_warp = __ballot_sync(WHOLE_WARP, has_entry) ? warp_best(own) : own;
  if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = of_warp;
  __syncthreads();
  for (int warp = 0; has_entry && warp < WARPS; warp++) has_entry = !of_warps[warp].beats(own);
  return has_entry;
}

__device__ void write_split(const Fit& fit, int column, const ColumnSums& sums, Scored best,
                            GradientSums left, SplitInfo& out) {
  const int bin = best.position % N_BINS;
  bool is_missing_left = best.position & MISSING_LEFT_STEP;
  if (!sums.missing.hessian_count) {  // There are no missing values to learn from.
    const int64 followed = fit.data.missing_bins[column];
    const bool is_larger = 2ll * count_of(fit.params, left) > count_of(fit.params, sums.total);
    is_missing_left = followed == LARGER_SIDE ? is_larger : followed <= bin;
  }
  out.gain = best.score, sums_of(out) = left, out.column = column, out.bin = bin;
#pragma unroll
  for (int word = 0; word < BITSET_WORDS; word++) {
    const int n_left = bin + 1 - 64 * word;
    const uint64 bits = n_left <= 0 ? 0 : ~0ull >> greater(64 - n_left, 0);
    out.left_bins[word] = bits | uint64(is_missing_left && word == MISSING_BIN / 64) << 63;
  }
}

__device__ void search_group(const Fit& fit, const GrowingTree& tree, int pending) {
  const TrainParams& params = fit.params;
  const int index = tree.growth->first_pending + pending;
  GrowingNode& node = tree.nodes[index];
  if (!node.is_splittable) return;
  const int in_group = threadIdx.x % GROUP_WIDTH, column = blockIdx.x * GROUP_WIDTH + in_group;
  const int first = threadIdx.x / GROUP_WIDTH * THREAD_BINS;
  const int n_bins = column < params.n_columns ? fit.data.n_bins[column] : 0;
  const auto bins_of = [&](const GrowingNode& owner) {
    return fit.histogram(blockIdx.z, owner.slot, column) + first * GROUP_WIDTH;
  };
  HistogramBin* histogram = bins_of(node);
  const HistogramBin* sibling =
      node.is_built ? nullptr : bins_of(tree.nodes[index % 2 ? index + 1 : index - 1]);
  const auto load = [&](const HistogramBin* from, int i) {
    const bool exists = n_bins && has_bin(n_bins, first + i);
    return exists ? HistogramBin(from[i * GROUP_WIDTH]).sums : GradientSums{};
  };

  // The slot of a node that was not built still holds its parent's sums.
  GradientSums bins[THREAD_BINS];
#pragma unroll
  for (int i = 0; i < THREAD_BINS; i++) bins[i] = load(histogram, i);
  if (sibling) {
#pragma unroll
    for (int i = 0; i < THREAD_BINS; i++) bins[i] = bins[i] - load(sibling, i);
  }
  if (sibling && n_bins && node.depth + 1 < params.max_depth) {  // Its children will need it.
#pragma unroll
    for (int i = 0; i < THREAD_BINS; i++) {
      if (has_bin(n_bins, first + i)) histogram[i * GROUP_WIDTH] = {bins[i]};
    }
    sibling = nullptr;
  }
  const ColumnSums sums = sum_column(bins);
  if (index == 0 && column == 0 && first == 0) sums_of(node) = sums.total;

  // An empty bin repeats the split before it, which wins the tie.
  const int64 position = fit.first_candidate(blockIdx.z, pending) + column;
  const bool is_allowed = n_bins && fit.is_allowed(blockIdx.z, pending, column);
  const int n_sides = is_allowed ? 1 + (sums.missing.hessian_count > 0) : 0;
  const auto is_tried = [&](int i, GradientSums bin) {
    return first + i < n_bins && (bin.hessian_count || first + i == 0);
  };
  const GrowthState& growth = *tree.growth;
  const RoughTerms rough = {sums.total, growth.min_hessian, float32(growth.l2),
                            float32(growth.max_step)};
  float32 top_score = -1, second_score = -1;
  int top_position = 0;
  GradientSums top_left = {};
  for (int side = 0; side < n_sides; side++) {
    GradientSums left = side ? sums.below + sums.missing : sums.below;
#pragma unroll
    for (int i = 0; i < THREAD_BINS; i++) {
      left = left + bins[i];
      const float32 score = is_tried(i, bins[i]) ? rough.split_score(params, left) : -1;
      second_score = greater(second_score, lesser(score, top_score));
      if (score > top_score) {
        top_score = score, top_left = left, top_position = side * MISSING_LEFT_STEP + first + i;
      }
    }
  }

  const float32 highest = block_max(top_score);
  const float32 cutoff = greater(highest * (1 - RELATIVE_SLACK) - ABSOLUTE_SLACK, 0.0f);
  Scored best = {-infinity(), 0};
  if (top_score >= cutoff) {
    const GainTerms terms(params, growth, node, sums.total);
    best = {terms.plain_score(params, top_left), in_group * COLUMN_STEP + top_position};
    // If several of the thread's thresholds come close, it reads its bins again to score them all.
    for (int side = 0; second_score >= cutoff && side < n_sides; side++) {
      GradientSums left = side ? sums.below + sums.missing : sums.below;
#pragma unroll 1
      for (int i = 0; i < THREAD_BINS && first + i < n_bins; i++) {
        left = left + load(histogram, i) - (sibling ? load(sibling, i) : GradientSums{});
        if (!terms.are_large_enough(params, left)) continue;
        const int at = in_group * COLUMN_STEP + side * MISSING_LEFT_STEP + first + i;
        const Scored other = {terms.plain_score(params, left), at};
        if (other.beats(best)) best = other, top_left = left;
      }
    }
  }
  SplitInfo& candidate = fit.state.candidates[position - in_group];
  if (is_block_best(best, top_score >= cutoff)) {
    write_split(fit, column, sums, best, top_left, candidate);
  } else if (highest < 0 && threadIdx.x == 0) {
    candidate.gain = -infinity();
  }
}

// Writes each group's candidate in the place of its first column's.
extern "C" __global__ void __launch_bounds__(THREADS, 3) find_numeric_splits(Fit fit) {
  const GrowingTree tree = fit.tree_of(blockIdx.z);
  const int n_pending = tree.growth->n_nodes - tree.growth->first_pending;
  for (int pending = blockIdx.y; pending < n_pending; pending += gridDim.y) {
    search_group(fit, tree, pending);
  }
}
