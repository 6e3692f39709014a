// Finds splits for a tree with vector leaves, whose gain is summed over the outputs.

#include "boosting/cuda/splits.cuh"

__device__ void search_vector_column(const ColumnSearch& search) {
  const TrainParams& params = search.fit.params;
  const GainTerms terms(params, *search.tree.growth, search.node(), {});
  const int first = threadIdx.x % WARP * LANE_BINS;
  float64 scores[2][LANE_BINS] = {}, hessians[2][LANE_BINS] = {}, node_score = 0, node_hessian = 0;
  LaneBins bins;
  GradientSums below, total, missing;
  const auto read = [&](int in_leaf, bool is_first) {
    const GradientSums lane_sum = search.read(bins, 0, in_leaf, is_first);
    const GradientSums prefix = warp_prefix(lane_sum);
    below = prefix - lane_sum, total = from_lane(prefix, WARP - 1);
    missing = from_lane(bins[LANE_BINS - 1], WARP - 1);
  };
  // Calls `visit(missing_left, i, left)` for each of the lane's thresholds.
  const auto for_each_threshold = [&](auto visit) {
#pragma unroll
    for (int missing_left = 0; missing_left < 2; missing_left++) {
      if (missing_left && !missing.hessian_count) break;
      GradientSums left = missing_left ? below + missing : below;
#pragma unroll
      for (int i = 0; i < LANE_BINS; i++) {
        left = left + bins[i];
        if (first + i < search.n_bins) visit(missing_left, i, left);
      }
    }
  };

  for (int in_leaf = 0; in_leaf < params.leaf_size; in_leaf++) {
    read(in_leaf, true);
    node_score += terms.output_score(params, total), node_hessian += hessian_of(params, total);
    for_each_threshold([&](int side, int i, GradientSums left) {
      scores[side][i] +=
          terms.output_score(params, left) + terms.output_score(params, total - left);
      hessians[side][i] += hessian_of(params, left);
    });
  }

  read(0, false);
  BestSplit best;
  if (search.is_allowed()) {
    for_each_threshold([&](int side, int i, GradientSums left) {
      const float64 gain = scores[side][i] - node_score, hessian = hessians[side][i];
      if (lesser(count_of(params, left), count_of(params, total - left)) >= params.min_leaf_rows &&
          lesser(hessian, node_hessian - hessian) >= terms.min_hessian &&
          gain > node_score * GAIN_TOLERANCE) {
        best.consider({gain, side * MAX_BINS + first + i}, left);
      }
    });
    best.reduce_thresholds();
  }
  search.write(best, total, missing);
}

extern "C" __global__ void __launch_bounds__(THREADS) find_vector_splits(Fit fit) {
  for_each_search(fit, false, [](const ColumnSearch& search) { search_vector_column(search); });
}
