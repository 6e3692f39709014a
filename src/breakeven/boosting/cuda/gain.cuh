// The value of a leaf and the gain of a split. ../cpu/gain.py defines G, H and C.

#include "boosting/cuda/fit.cuh"

// A node's sums and limits.
struct GainTerms {
  GradientSums total;
  float64 lower, upper, l1, l2, max_step, bonus;
  float64 value;  // of the node, which its children are smoothed towards
  int64 min_hessian;

  __device__ GainTerms(const TrainParams& params, const GrowthState& growth,
                       const GrowingNode& node, GradientSums sums, bool pays_cat_l2 = false)
      : total(sums),
        lower(node.lower),
        upper(node.upper),
        l1(growth.l1),
        l2(growth.l2 + growth.cat_l2 * pays_cat_l2),
        max_step(growth.max_step),
        value(node.value),
        min_hessian(growth.min_hessian) {
    const float64 hessian = hessian_of(params, sums) + 1.0, step = sums.gradient / hessian;
    bonus = params.balance_bonus * step * step / hessian;
    if (params.path_smooth > 0 && !node.depth) {  // A root's value is not yet known.
      const float64 h = greater(hessian_of(params, sums) + growth.l2, 1.0);
      value = clamp_abs(negative_gradient(sums) / h, max_step);
    }
  }

  // Computes G.
  __device__ float64 negative_gradient(GradientSums sums) const {
    const float64 gradient = sums.gradient;
    return clamp_abs(gradient, l1) - gradient;
  }

  // Computes C.
  __device__ float64 clip_gradient(GradientSums sums, float64 h) const {
    return clamp_abs(negative_gradient(sums), max_step * h);
  }

  __device__ float64 smooth(const TrainParams& params, float64 step, GradientSums sums) const {
    const float64 n_rows = count_of(params, sums);
    return (step * n_rows + value * params.path_smooth) / (n_rows + params.path_smooth);
  }

  __device__ float64 leaf_value(const TrainParams& params, GradientSums sums) const {
    const float64 h = hessian_of(params, sums) + l2;
    const bool has_hessian = hessian_of(params, sums) >= min_hessian;
    const float64 step = has_hessian ? clip_gradient(sums, h) / h : 0;
    return clamp(params.path_smooth > 0 ? smooth(params, step, sums) : step, lower, upper);
  }

  __device__ float64 node_score(const TrainParams& params) const {
    const float64 h = hessian_of(params, total) + l2, step = leaf_value(params, total);
    const float64 c = params.path_smooth > 0 ? h * step : clip_gradient(total, h);
    return (2 * negative_gradient(total) - c) * step;
  }

  // One output's part of a vector leaf's score.
  __device__ float64 output_score(const TrainParams& params, GradientSums sums) const {
    const float64 h = greater(hessian_of(params, sums) + l2, 1.0), c = clip_gradient(sums, h);
    return (2 * negative_gradient(sums) - c) * c / h;
  }

  // Whether both sides have enough rows and enough hessian.
  __device__ bool are_large_enough(const TrainParams& params, GradientSums left) const {
    const GradientSums right = total - left;
    return lesser(count_of(params, left), count_of(params, right)) >= params.min_leaf_rows &&
           lesser(hessian_of(params, left), hessian_of(params, right)) >= min_hessian;
  }

  // The children's total score, without constraints or smoothing.
  __device__ float64 plain_score(const TrainParams& params, GradientSums left) const {
    const GradientSums right = total - left;
    const float64 left_h = hessian_of(params, left) + l2, right_h = hessian_of(params, right) + l2;
    const float64 left_c = clip_gradient(left, left_h), right_c = clip_gradient(right, right_h);
    const float64 left_factor = 2 * negative_gradient(left) - left_c;
    const float64 right_factor = 2 * negative_gradient(right) - right_c;
    const float64 numerator = left_factor * left_c * right_h + right_factor * right_c * left_h;
    return numerator / (left_h * right_h) + bonus * (left_h * right_h);
  }

  // The children's total score, or -infinity for a forbidden split.
  __device__ float64 split_score(const TrainParams& params, GradientSums left,
                                 float64 direction) const {
    if (!are_large_enough(params, left)) return -infinity();
    if (!params.is_monotonic && params.path_smooth == 0) return plain_score(params, left);
    const GradientSums right = total - left;
    const float64 left_h = hessian_of(params, left) + l2, right_h = hessian_of(params, right) + l2;
    const float64 left_c = clip_gradient(left, left_h), right_c = clip_gradient(right, right_h);
    float64 left_factor = 2 * negative_gradient(left) - left_c;
    float64 right_factor = 2 * negative_gradient(right) - right_c;
    float64 left_value = left_c / left_h, right_value = right_c / right_h;
    if (params.path_smooth > 0) {
      left_value = clamp(smooth(params, left_value, left), lower, upper);
      right_value = clamp(smooth(params, right_value, right), lower, upper);
      left_factor = 2 * negative_gradient(left) - left_h * left_value;
      right_factor = 2 * negative_gradient(right) - right_h * right_value;
    }
    left_value = clamp(left_value, lower, upper), right_value = clamp(right_value, lower, upper);
    if (direction * (right_value - left_value) < 0) return -infinity();
    return left_factor * left_value + right_factor * right_value + bonus * (left_h * right_h);
  }
};

// A score and its position. Among equal scores, the lowest position wins.
struct Scored {
  float64 score;
  int position;

  __device__ bool beats(Scored other) const {
    return score > other.score || (score == other.score && position < other.position);
  }
};

// Returns the warp's best to every lane.
__device__ Scored warp_best(Scored best) {
#pragma unroll
  for (int distance = WARP / 2; distance; distance /= 2) {
    const Scored other = {__shfl_xor_sync(WHOLE_WARP, best.score, distance),
                          __shfl_xor_sync(WHOLE_WARP, best.position, distance)};
    if (other.beats(best)) best = other;
  }
  return best;
}

// Keeps both sides of a monotonic split from passing the midpoint of their values.
__device__ void bound_siblings(GrowingNode& left, GrowingNode& right, float64 direction) {
  const float64 middle = (left.value + right.value) / 2;
  if (direction > 0) left.upper = right.lower = middle;
  if (direction < 0) left.lower = right.upper = middle;
}
