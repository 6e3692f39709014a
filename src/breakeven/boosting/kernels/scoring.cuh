// The twin of cpu/scoring.py.

struct Terms {
  Sums whole;
  float64 lower, upper, l1, l2;
  int64 least_hessian;

  __device__ Terms(const Growth& growth, const Node& node, Sums sums)
      : whole(sums),
        lower(node.lower),
        upper(node.upper),
        l1(growth.l1),
        l2(growth.l2),
        least_hessian(growth.least_hessian) {}

  __device__ float64 pull(Sums sums) const {
    const float64 gradient = sums.gradient;
    return within(gradient, l1) - gradient;
  }

  __device__ float64 value(const Rules& rules, Sums sums) const {
    const float64 stiffness = rules.hessian(sums) + l2;
    return clamp(stiffness > 0 ? pull(sums) / stiffness : 0, lower, upper);
  }

  __device__ float64 split_score(const Rules& rules, Sums left, float64 direction) const {
    const Sums right = whole - left;
    if (lesser(rules.count(left), rules.count(right)) < rules.least_leaf_rows ||
        lesser(rules.hessian(left), rules.hessian(right)) < least_hessian) {
      return -infinity();
    }
    const float64 left_pull = pull(left), left_stiffness = rules.hessian(left) + l2;
    const float64 right_pull = pull(right), right_stiffness = rules.hessian(right) + l2;
    if (!rules.is_monotonic) {
      return (left_pull * left_pull * right_stiffness + right_pull * right_pull * left_stiffness) /
             (left_stiffness * right_stiffness);
    }
    const float64 left_value = clamp(left_pull / left_stiffness, lower, upper);
    const float64 right_value = clamp(right_pull / right_stiffness, lower, upper);
    if (direction * (right_value - left_value) < 0) return -infinity();
    return left_pull * left_value + right_pull * right_value;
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
