// The twin of cpu/scoring.py.

struct Terms {
  Sums whole;
  float64 lower, upper, l1, l2, max_step, bonus;
  int64 least_hessian;

  __device__ Terms(const Rules& rules, const Growth& growth, const Node& node, Sums sums)
      : whole(sums),
        lower(node.lower),
        upper(node.upper),
        l1(growth.l1),
        l2(growth.l2),
        max_step(growth.max_step),
        least_hessian(growth.least_hessian) {
    const float64 hessian = rules.hessian(sums) + 1.0, step = sums.gradient / hessian;
    bonus = rules.balance_bonus * step * step / hessian;
  }

  __device__ float64 pull(Sums sums) const {
    const float64 gradient = sums.gradient;
    return within(gradient, l1) - gradient;
  }

  __device__ float64 clipped(Sums sums, float64 stiffness) const {
    return within(pull(sums), max_step * stiffness);
  }

  __device__ float64 value(const Rules& rules, Sums sums) const {
    const float64 stiffness = rules.hessian(sums) + l2;
    const bool has_hessian = rules.hessian(sums) >= least_hessian;
    return clamp(has_hessian ? clipped(sums, stiffness) / stiffness : 0, lower, upper);
  }

  __device__ float64 own_score(const Rules& rules, float64 value) const {
    return (2 * pull(whole) - clipped(whole, rules.hessian(whole) + l2)) * value;
  }

  __device__ float64 split_score(const Rules& rules, Sums left, float64 direction) const {
    const Sums right = whole - left;
    if (lesser(rules.count(left), rules.count(right)) < rules.least_leaf_rows ||
        lesser(rules.hessian(left), rules.hessian(right)) < least_hessian) {
      return -infinity();
    }
    const float64 left_stiffness = rules.hessian(left) + l2;
    const float64 right_stiffness = rules.hessian(right) + l2;
    const float64 left_clipped = clipped(left, left_stiffness);
    const float64 right_clipped = clipped(right, right_stiffness);
    const float64 left_pull = 2 * pull(left) - left_clipped;
    const float64 right_pull = 2 * pull(right) - right_clipped;
    const float64 product = left_stiffness * right_stiffness;
    if (!rules.is_monotonic) {
      const float64 above =
          left_pull * left_clipped * right_stiffness + right_pull * right_clipped * left_stiffness;
      return above / product + bonus * product;
    }
    const float64 left_value = clamp(left_clipped / left_stiffness, lower, upper);
    const float64 right_value = clamp(right_clipped / right_stiffness, lower, upper);
    if (direction * (right_value - left_value) < 0) return -infinity();
    return left_pull * left_value + right_pull * right_value + bonus * product;
  }
};

// A score, and its place in the order that breaks ties.
struct Entry {
  float64 score;
  int place;

  __device__ bool beats(Entry other) const {
    return score > other.score || (score == other.score && place < other.place);
  }
};

// Every lane gets the best.
__device__ Entry warp_best(Entry best) {
#pragma unroll
  for (int distance = WARP / 2; distance; distance /= 2) {
    const Entry other = {__shfl_xor_sync(WHOLE_WARP, best.score, distance),
                         __shfl_xor_sync(WHOLE_WARP, best.place, distance)};
    if (other.beats(best)) best = other;
  }
  return best;
}

// Across a monotonic split, neither side may pass the middle of the two values.
__device__ void bound_siblings(Node& left, Node& right, float64 direction) {
  const float64 middle = (left.value + right.value) / 2;
  if (direction > 0) left.upper = right.lower = middle;
  if (direction < 0) left.lower = right.upper = middle;
}
