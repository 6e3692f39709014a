// Finds each pending node's best split in each column. A warp takes one column of a node, and each
// lane holds eight of its bins.

#include "boosting/cuda/fit.cuh"
#include "boosting/cuda/gain.cuh"

constexpr int LANE_BINS = N_BINS / WARP;
constexpr int MISSING_BIT = 1 << MISSING_BIN % LANE_BINS;  // in the last lane

__device__ GradientSums from_lane(GradientSums sums, int lane) {
  return {__shfl_sync(WHOLE_WARP, sums.gradient, lane),
          __shfl_sync(WHOLE_WARP, sums.hessian_count, lane)};
}

// The inclusive prefix sum over the warp's lanes.
__device__ GradientSums warp_prefix(GradientSums sums) {
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const GradientSums below = {__shfl_up_sync(WHOLE_WARP, sums.gradient, distance),
                                __shfl_up_sync(WHOLE_WARP, sums.hessian_count, distance)};
    if (threadIdx.x % WARP >= distance) sums = sums + below;
  }
  return sums;
}

// The best split that a lane has seen.
struct BestSplit {
  Scored entry = {-infinity(), 0};
  GradientSums left = {};
  int bin = 0;
  uint32 left_bits = 0;  // A bit for each of the lane's bins that goes left.

  __device__ void consider(Scored other, GradientSums other_left) {
    if (other.beats(entry)) entry = other, left = other_left;
  }

  // Gives every lane the warp's best.
  __device__ void reduce() {
    const Scored winner = warp_best(entry);
    const uint32 winners = __ballot_sync(WHOLE_WARP, !winner.beats(entry));
    entry = winner, left = from_lane(left, __ffs(winners) - 1);
  }
};

// Tries every threshold, with missing values on either side. `below` sums the lower lanes' bins.
__device__ BestSplit scan_numeric(const TrainParams& params, const GainTerms& terms,
                                  const GradientSums (&bins)[LANE_BINS], int n_bins,
                                  GradientSums below, GradientSums missing, float64 direction) {
  const int first = threadIdx.x % WARP * LANE_BINS;
  BestSplit best;
  for (int missing_left = 0; missing_left <= (missing.hessian_count > 0); missing_left++) {
    GradientSums left = missing_left ? below + missing : below;
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) {
      left = left + bins[i];
      if (first + i >= n_bins) break;
      best.consider(
          {terms.split_score(params, left, direction), missing_left * N_BINS + first + i}, left);
    }
  }
  best.reduce();
  best.bin = best.entry.position % N_BINS;
  best.left_bits = (1 << lesser(greater(best.bin + 1 - first, 0), LANE_BINS)) - 1;
  if (first + LANE_BINS == N_BINS && best.entry.position >= N_BINS) best.left_bits |= MISSING_BIT;
  return best;
}

// Orders the categories by gradient over hessian, and tries up to half from either end. Nothing is
// moved: each category is broadcast to all lanes, which add it to the ranks and prefix sums of the
// categories that it precedes.
__device__ BestSplit scan_categorical(const TrainParams& params, const GainTerms& terms,
                                      const GradientSums (&bins)[LANE_BINS],
                                      float64 hessian_scale) {
  const int first = threadIdx.x % WARP * LANE_BINS;
  bool is_used[LANE_BINS];
  float64 ratios[LANE_BINS];
#pragma unroll
  for (int i = 0; i < LANE_BINS; i++) {
    const float64 hessian = hessian_of(params, bins[i]);
    is_used[i] = hessian > 0 && hessian * count_of(params, terms.total) >=
                                    CATEGORY_SUPPORT * hessian_of(params, terms.total);
    ratios[i] = bins[i].gradient / (hessian + CATEGORY_SUPPORT * hessian_scale);
  }
  int n_used = 0, ranks[LANE_BINS] = {};
  GradientSums all_used = {}, before[LANE_BINS] = {};
#pragma unroll
  for (int j = 0; j < LANE_BINS; j++) {
    for (uint32 lanes = __ballot_sync(WHOLE_WARP, is_used[j]); lanes; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const Scored other = {-__shfl_sync(WHOLE_WARP, ratios[j], lane), lane * LANE_BINS + j};
      const GradientSums sums = from_lane(bins[j], lane);
      n_used++, all_used = all_used + sums;
#pragma unroll
      for (int i = 0; i < LANE_BINS; i++) {
        if (other.beats({-ratios[i], first + i})) ranks[i]++, before[i] = before[i] + sums;
      }
    }
  }

  BestSplit best;
  const int half = (n_used + 1) / 2;
#pragma unroll
  for (int i = 0; i < LANE_BINS; i++) {
    const int from_top = n_used - 1 - ranks[i];
    const bool is_low = ranks[i] < half;
    if (!is_used[i] || n_used < 2 || !(is_low || from_top < half - 1)) continue;
    const GradientSums left = is_low ? before[i] + bins[i] : all_used - before[i];
    const int position = is_low ? ranks[i] : N_BINS + from_top;
    best.consider({terms.split_score(params, left, 0), position}, left);
  }
  best.reduce();
  const int last_taken = best.entry.position;
#pragma unroll
  for (int i = 0; i < LANE_BINS; i++) {
    const int taken = last_taken < N_BINS ? ranks[i] : N_BINS + n_used - 1 - ranks[i];
    best.left_bits |= (is_used[i] && taken <= last_taken) << i;
  }
  return best;
}

__device__ void search_column(const Fit& fit, const GrowingTree& tree, int pending, int column,
                              int n_bins) {
  const TrainParams& params = fit.params;
  const int lane = threadIdx.x % WARP, index = tree.growth->first_pending + pending;
  GrowingNode& node = tree.nodes[index];
  if (!node.is_splittable) return;
  const int first = lane * LANE_BINS;
  HistogramBin* histogram = fit.histogram(blockIdx.z, node.slot, column) + first * GROUP_WIDTH;
  const auto read = [=](const HistogramBin* from, int i) {
    return has_bin(n_bins, first + i) ? HistogramBin(from[i * GROUP_WIDTH]).sums : GradientSums{};
  };
  GradientSums bins[LANE_BINS], lane_sum = {};
#pragma unroll
  for (int i = 0; i < LANE_BINS; i++) bins[i] = read(histogram, i);
  if (!node.is_built) {  // Histogram subtraction: the slot still holds the parent's histogram.
    const int sibling = index % 2 ? index + 1 : index - 1;
    const HistogramBin* sibling_histogram =
        fit.histogram(blockIdx.z, tree.nodes[sibling].slot, column) + first * GROUP_WIDTH;
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) bins[i] = bins[i] - read(sibling_histogram, i);
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) {
      if (has_bin(n_bins, first + i)) histogram[i * GROUP_WIDTH] = {bins[i]};
    }
  }
#pragma unroll
  for (int i = 0; i < LANE_BINS; i++) lane_sum = lane_sum + bins[i];
  const GradientSums prefix = warp_prefix(lane_sum), total = from_lane(prefix, WARP - 1);
  const GradientSums missing = from_lane(bins[LANE_BINS - 1], WARP - 1);
  if (index == 0 && column == 0 && lane == 0) sums_of(node) = total;

  const GainTerms terms(params, *tree.growth, node, total);
  const int64 position = fit.first_candidate(blockIdx.z, pending) + column;
  BestSplit best;
  if (!params.limits_columns || fit.state.is_allowed[position]) {
    best = fit.data.is_categorical[column]
               ? scan_categorical(params, terms, bins, tree.growth->hessian_scale)
               : scan_numeric(params, terms, bins, n_bins, prefix - lane_sum, missing,
                              fit.data.directions[column]);
  }
  if (lane == WARP - 1 && !missing.hessian_count) {  // There are no missing values to learn from.
    const int missing_bin = fit.data.missing_bins[column];
    const bool is_larger = 2ll * count_of(params, best.left) > count_of(params, total);
    const bool goes_left = missing_bin == LARGER_SIDE ? is_larger : missing_bin <= best.bin;
    best.left_bits |= goes_left * MISSING_BIT;
  }
  SplitInfo& candidate = fit.state.candidates[position];
  reinterpret_cast<uint8*>(candidate.left_bins)[lane] = best.left_bits;
  if (lane == 0) {
    candidate.gain = best.entry.score, sums_of(candidate) = best.left;
    candidate.column = column, candidate.bin = best.bin;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2) find_splits(Fit fit) {
  const GrowingTree tree = fit.tree_of(blockIdx.z);
  const int column = blockIdx.x * GROUP_WIDTH + threadIdx.x / WARP;
  const int n_pending = tree.growth->n_nodes - tree.growth->first_pending;
  if (column >= fit.params.n_columns) return;
  const int n_bins = fit.data.n_bins[column];
  for (int pending = blockIdx.y; pending < n_pending; pending += gridDim.y) {
    search_column(fit, tree, pending, column, n_bins);
  }
}
