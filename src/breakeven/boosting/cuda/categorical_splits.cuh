// Finds a node's best set of categories in one column.

#include "boosting/cuda/splits.cuh"

// Tries each category against all the others.
__device__ BestSplit scan_one_hot(const ColumnSearch& search, const GainTerms& terms,
                                  const LaneBins& bins) {
  const TrainParams& params = search.fit.params;
  const int first = threadIdx.x % WARP * LANE_BINS, drawn = search.draw_threshold(search.n_bins);
  BestSplit best;
#pragma unroll
  for (int i = 0; i < LANE_BINS; i++) {
    if (first + i >= N_BINS - params.lightgbm_categories || !bins[i].hessian_count) continue;
    if (drawn >= 0 && first + i != drawn) continue;
    best.consider({terms.split_score(params, bins[i], 0), first + i}, bins[i]);
  }
  best.reduce();
  const int in_lane = best.entry.position - first;
  best.bin = ONE_CATEGORY, best.left_bits = 0 <= in_lane && in_lane < LANE_BINS ? 1 << in_lane : 0;
  return best;
}

// Marks the splits that are tried: each has `step` more rows on its left than the one before.
// `n_lefts` is 0 for a split that is forbidden.
__device__ uint32 spaced_splits(const int (&n_lefts)[LANE_BINS], int64 step) {
  uint32 marks = 0;
  if (step == 1) {
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) marks |= (n_lefts[i] > 0) << i;
    return marks;
  }
  for (int last = 0;;) {
    Scored next = {-infinity(), 0};
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) {
      const Scored other = {0, n_lefts[i]};
      if (n_lefts[i] >= last + step && other.beats(next)) next = other;
    }
    if (!(last = warp_best(next).position)) return marks;
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) marks |= (n_lefts[i] == last) << i;
  }
}

// Orders the categories by gradient over hessian, and tries up to half from either end. Nothing is
// moved: each category is broadcast to all lanes, which add it to the ranks and prefix sums of the
// categories that it precedes.
__device__ BestSplit scan_sorted(const ColumnSearch& search, const GainTerms& terms,
                                 const LaneBins& bins, bool is_grouped) {
  const TrainParams& params = search.fit.params;
  const int first = threadIdx.x % WARP * LANE_BINS, n_rows = count_of(params, terms.total);
  const float64 penalty = is_grouped ? search.tree.growth->group_penalty : 0;
  const float64 factor = is_grouped ? GROUPED_SMOOTHING : 1;
  const float64 smoothing = params.cat_smooth * factor * search.tree.growth->hessian_scale;
  bool is_used[LANE_BINS];
  float64 ratios[LANE_BINS];
#pragma unroll
  for (int i = 0; i < LANE_BINS; i++) {
    const float64 hessian = hessian_of(params, bins[i]);
    is_used[i] = first + i < N_BINS - params.lightgbm_categories && hessian > 0 &&
                 hessian * n_rows >= params.cat_support * factor * hessian_of(params, terms.total);
    ratios[i] = bins[i].gradient / (hessian + smoothing);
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
  const int drawn = search.draw_threshold(lesser<int64>(half, params.max_cat_threshold));
  for (int from_top = 0; from_top < 2 * (n_used > 1 - params.lightgbm_categories); from_top++) {
    const int n_choices =
        lesser(half - from_top * (1 - params.lightgbm_categories), params.max_cat_threshold);
    const auto taken = [&](int i) { return from_top ? n_used - 1 - ranks[i] : ranks[i]; };
    const auto left = [&](int i) { return from_top ? all_used - before[i] : before[i] + bins[i]; };
    int n_lefts[LANE_BINS] = {};
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) {
      if (!is_used[i] || taken(i) >= n_choices) continue;
      if (!terms.are_large_enough(params, left(i))) continue;
      const int n_left = count_of(params, left(i));
      if (n_rows - n_left >= params.min_cat_step) n_lefts[i] = n_left;
    }
    const uint32 marks = spaced_splits(n_lefts, params.min_cat_step);
#pragma unroll
    for (int i = 0; i < LANE_BINS; i++) {
      if (!(marks >> i & 1) || (drawn >= 0 && taken(i) != drawn)) continue;
      const float64 score = terms.split_score(params, left(i), 0) - penalty * n_used;
      best.consider({score, from_top * N_BINS + taken(i)}, left(i));
    }
  }

  best.reduce();
  best.bin = SORTED_CATEGORIES;
  const int last_taken = best.entry.position;
#pragma unroll
  for (int i = 0; i < LANE_BINS; i++) {
    const int taken = last_taken < N_BINS ? ranks[i] : N_BINS + n_used - 1 - ranks[i];
    best.left_bits |= (is_used[i] && taken <= last_taken) << i;
  }
  return best;
}
