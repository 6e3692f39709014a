// What split searches share. A warp takes one column of a pending node, and each lane holds
// eight bins of a page.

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

  // Reduces thresholds, whose positions are MAX_BINS higher if missing values go left.
  __device__ void reduce_thresholds() {
    reduce();
    const int first = threadIdx.x % WARP * LANE_BINS;
    bin = entry.position % MAX_BINS;
    left_bits = (1 << lesser(greater(lesser(bin + 1, MISSING_BIN) - first, 0), LANE_BINS)) - 1;
    if (first + LANE_BINS == N_BINS && entry.position >= MAX_BINS) left_bits |= MISSING_BIT;
  }
};

typedef GradientSums LaneBins[LANE_BINS];

// One warp's search.
struct ColumnSearch {
  const Fit& fit;
  GrowingTree tree;
  int pending, column, n_bins;

  __device__ int index() const { return tree.growth->first_pending + pending; }
  __device__ GrowingNode& node() const { return tree.nodes[index()]; }
  __device__ int64 position() const { return fit.first_candidate(blockIdx.z, pending) + column; }

  __device__ bool is_allowed() const { return fit.is_allowed(blockIdx.z, pending, column); }

  // The position of the one split that may be tried, or -1 if all are.
  __device__ int draw_threshold(int n_choices) const {
    if (!fit.params.random_thresholds) return -1;
    return uniform(mix(node().key, THRESHOLD_KEY) | 1, column) * n_choices;
  }

  // Reads the lane's bins of the page that starts at `page_start`, and returns their sum. The first
  // read of a page does the histogram subtraction, since the slot still holds the parent's sums.
  __device__ GradientSums read(LaneBins& bins, int page_start, int in_leaf, bool is_first) const {
    const int first = page_start + threadIdx.x % WARP * LANE_BINS, at = index();
    const auto bins_of = [&](const GrowingNode& owner) {
      return fit.histogram(blockIdx.z, owner.slot, column, in_leaf) + first * GROUP_WIDTH;
    };
    const auto load = [&](const HistogramBin* from, int i) {
      return has_bin(n_bins, first + i) ? HistogramBin(from[i * GROUP_WIDTH]).sums : GradientSums{};
    };
    HistogramBin* histogram = bins_of(tree.nodes[at]);
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) bins[i] = load(histogram, i);
    if (is_first && !tree.nodes[at].is_built) {
      const HistogramBin* sibling = bins_of(tree.nodes[at % 2 ? at + 1 : at - 1]);
#pragma unroll
      for (int i = 0; i < LANE_BINS; i++) bins[i] = bins[i] - load(sibling, i);
#pragma unroll
      for (int i = 0; i < LANE_BINS; i++) {
        if (has_bin(n_bins, first + i)) histogram[i * GROUP_WIDTH] = {bins[i]};
      }
    }
    GradientSums sum = {};
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) sum = sum + bins[i];
    return sum;
  }

  // Writes the column's candidate, and a root's sums.
  __device__ void write(BestSplit best, GradientSums total, GradientSums missing) const {
    const int lane = threadIdx.x % WARP;
    if (index() == 0 && column == 0 && lane == 0) sums_of(node()) = total;
    if (lane == WARP - 1 && !missing.hessian_count) {  // There are no missing values to learn from.
      const int64 missing_bin = fit.data.missing_bins[column];
      const bool is_larger = 2ll * count_of(fit.params, best.left) > count_of(fit.params, total);
      const bool is_left = missing_bin == LARGER_SIDE ? is_larger : missing_bin <= best.bin;
      best.left_bits |= is_left * MISSING_BIT;
    }
    SplitInfo& candidate = fit.state.candidates[position()];
    reinterpret_cast<uint8*>(candidate.left_bins)[lane] = best.left_bits;
    if (lane == 0) {
      candidate.gain = best.entry.score, sums_of(candidate) = best.left;
      candidate.column = column, candidate.bin = best.bin;
    }
  }
};

// Calls `search` for the warp's column in each pending node that may split. `takes_wide` chooses
// between the columns that fit in one page and the others.
template <typename Search>
__device__ void for_each_search(const Fit& fit, bool takes_wide, Search search) {
  const GrowingTree tree = fit.tree_of(blockIdx.z);
  const int column = blockIdx.x * GROUP_WIDTH + threadIdx.x / WARP;
  const int n_pending = tree.growth->n_nodes - tree.growth->first_pending;
  if (column >= fit.params.n_columns) return;
  const int n_bins = fit.data.n_bins[column];
  if (n_bins > N_BINS != takes_wide) return;
  for (int pending = blockIdx.y; pending < n_pending; pending += gridDim.y) {
    const ColumnSearch task = {fit, tree, pending, column, n_bins};
    if (task.node().is_splittable) search(task);
  }
}

// Tries the thresholds of one page, with missing values on either side. `below` sums the bins of
// the lower pages and lanes.
__device__ void scan_thresholds(const ColumnSearch& search, const GainTerms& terms,
                                const LaneBins& bins, int page_start, GradientSums below,
                                GradientSums missing, BestSplit& best) {
  const int first = page_start + threadIdx.x % WARP * LANE_BINS;
  const int drawn = search.draw_threshold(search.n_bins - 1);
  const float64 direction = search.fit.data.directions[search.column];
  for (int missing_left = 0; missing_left <= (missing.hessian_count > 0); missing_left++) {
    GradientSums left = missing_left ? below + missing : below;
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) {
      const int bin = first + i;
      if (bin >= search.n_bins || bin == MISSING_BIN) break;
      left = left + bins[i];
      if (drawn >= 0 && bin != drawn) continue;
      const float64 score = terms.split_score(search.fit.params, left, direction);
      best.consider({score, missing_left * MAX_BINS + bin}, left);
    }
  }
}
