// Finds each pending node's best split in each column.

#include "boosting/cuda/categorical_splits.cuh"

__device__ void search_column(const ColumnSearch& search) {
  const TrainParams& params = search.fit.params;
  LaneBins bins;
  const GradientSums lane_sum = search.read(bins, 0, 0, true), prefix = warp_prefix(lane_sum);
  const GradientSums total = from_lane(prefix, WARP - 1);
  const GradientSums missing = from_lane(bins[LANE_BINS - 1], WARP - 1);
  BestSplit best;
  if (search.is_allowed()) {
    const GrowthState& growth = *search.tree.growth;
    const int kind = search.fit.data.kinds[search.column];
    if (kind == NUMERIC || kind == GROUPED) {
      const GainTerms terms(params, growth, search.node(), total);
      scan_thresholds(search, terms, bins, 0, prefix - lane_sum, missing, best);
      best.reduce_thresholds();
    }
    if (kind == ONE_HOT) {
      best = scan_one_hot(search, GainTerms(params, growth, search.node(), total), bins);
    } else if (kind != NUMERIC) {
      const GainTerms terms(params, growth, search.node(), total, true);
      const BestSplit set = scan_sorted(search, terms, bins, kind == GROUPED);
      if (set.entry.score > best.entry.score) best = set;
    }
  }
  search.write(best, total, missing);
}

// Takes the columns that fit in one page.
extern "C" __global__ void __launch_bounds__(THREADS, 2) find_splits(Fit fit) {
  for_each_search(fit, false, [](const ColumnSearch& search) { search_column(search); });
}

// A first pass over the pages finds the node's sums, and a second tries the thresholds.
__device__ void search_wide_column(const ColumnSearch& search) {
  LaneBins bins;
  GradientSums total = {}, missing = {}, below = {};
  for (int start = 0; start < search.n_bins; start += N_BINS) {
    total = total + from_lane(warp_prefix(search.read(bins, start, 0, true)), WARP - 1);
    if (!start) missing = from_lane(bins[LANE_BINS - 1], WARP - 1);
  }
  BestSplit best;
  if (search.is_allowed()) {
    const GainTerms terms(search.fit.params, *search.tree.growth, search.node(), total);
    for (int start = 0; start < search.n_bins; start += N_BINS) {
      const GradientSums lane_sum = search.read(bins, start, 0, false);
      const GradientSums prefix = warp_prefix(lane_sum);
      scan_thresholds(search, terms, bins, start, below + prefix - lane_sum, missing, best);
      below = below + from_lane(prefix, WARP - 1);
      if (!start) below = below - missing;
    }
    best.reduce_thresholds();
  }
  search.write(best, total, missing);
}

extern "C" __global__ void __launch_bounds__(THREADS, 2) find_wide_splits(Fit fit) {
  for_each_search(fit, true, [](const ColumnSearch& search) { search_wide_column(search); });
}
