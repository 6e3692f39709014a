// LambdaMART's gradients, and the metrics of a ranking. Each warp takes one query at a time.

#include "boosting/cuda/fit.cuh"

#define FOR_EACH_QUERY(query, count)                                                 \
  for (int64 query = int64(blockIdx.x) * WARPS + threadIdx.x / WARP; query < (count); \
       query += int64(gridDim.x) * WARPS)

#define FOR_EACH_IN_WARP(index, count) \
  for (int index = threadIdx.x % WARP; index < (count); index += WARP)

// A query's part of the scratch arrays, by position in its ranking.
struct Positions {
  int32* rows;
  float64 *scores, *odds, *gains, *uppers, *lowers, *gradients, *hessians;
};

__device__ void describe_positions(const QueryData& queries, const float64* scores,
                                   const float64* gains, int size, const Positions& at) {
  FOR_EACH_IN_WARP(row, size) {
    const float64 score = scores[row];
    int position = 0;
    for (int other = 0; other < size; other++) {
      position += scores[other] > score || (scores[other] == score && other < row);
    }
    at.rows[position] = row, at.scores[position] = score, at.gains[position] = gains[row];
  }
  __syncwarp();
  FOR_EACH_IN_WARP(position, size) {
    at.odds[position] = portable_exp(at.scores[position] - at.scores[0]);
    if (queries.metric != MAP) {
      at.uppers[position] = at.lowers[position] = queries.discounts[position];
    }
  }
  if (queries.metric == MAP && threadIdx.x % WARP == 0) {
    float64 n_relevant = 0, reciprocals = 0;
    for (int position = 0; position < size; position++) {
      const float64 gain = at.gains[position], rank = position + 1;
      at.uppers[position] = (n_relevant + 1) / rank - (reciprocals + gain / rank);
      at.lowers[position] = (n_relevant + gain) / rank - reciprocals;
      n_relevant += gain, reciprocals += gain / rank;
    }
  }
  __syncwarp();
}

// Sums one position's pairs, and returns the total size of their gradients. Both positions of a
// pair compute it, which costs less than atomics would.
__device__ int64 sum_pairs(const QueryData& queries, float64 norm, int size, int position,
                           const Positions& at) {
  const bool is_spread = at.scores[0] != at.scores[size - 1];
  int64 gradient = 0, hessian = 0, total = 0;
  const int n_others = !norm ? 0 : position < queries.cutoff ? size : queries.cutoff;
  for (int other = 0; other < n_others; other++) {
    const int i = lesser(position, other), j = greater(position, other);
    const float64 gap = at.gains[i] - at.gains[j];
    if (gap == 0) continue;
    float64 weight =
        queries.metric == PAIRWISE ? 1 : fabs(gap) * (at.uppers[i] - at.lowers[j]) * norm;
    if (is_spread) weight /= SCORE_SMOOTHING + (at.scores[i] - at.scores[j]);
    const float64 wrong = at.odds[gap > 0 ? j : i] / (at.odds[i] + at.odds[j]);
    const int64 pair_gradient = rint(wrong * weight * LAMBDA_SCALE);
    gradient += (gap > 0) == (position == j) ? pair_gradient : -pair_gradient;
    hessian += int64(rint(wrong * (1 - wrong) * weight * LAMBDA_SCALE));
    total += pair_gradient * (position == i);
  }
  at.gradients[position] = gradient, at.hessians[position] = hessian;
  return total;
}

extern "C" __global__ void compute_lambdas(int64 n_rows, QueryData queries, int64 n_queries,
                                           const float64* scores, int32* order, float64* scratch,
                                           GradientPair* out) {
  FOR_EACH_QUERY(query, n_queries) {
    const int64 start = queries.starts[query];
    const int size = queries.starts[query + 1] - start;
    const auto part = [&](int i) { return scratch + i * n_rows + start; };
    const Positions at = {order + start, part(0), part(1), part(2),
                          part(3), part(4), part(5), part(6)};
    describe_positions(queries, scores + start, queries.gains + start, size, at);

    int64 total = 0;
    FOR_EACH_IN_WARP(i, size) total += sum_pairs(queries, queries.norms[query], size, i, at);
    total = warp_sum(total);
    const float64 sum = 2 * (total / LAMBDA_SCALE);
    const float64 factor = total ? portable_log(1 + sum) / portable_log(2) / sum / LAMBDA_SCALE : 0;
    FOR_EACH_IN_WARP(i, size) {
      out[start + at.rows[i]] = {float32(at.gradients[i] * factor),
                                 float32(at.hessians[i] * factor)};
    }
  }
}

extern "C" __global__ void compute_metric_terms(int64 n_rows, QueryData queries, int64 n_queries,
                                                const float64* all_scores, float64* out) {
  FOR_EACH_QUERY(query, n_queries) {
    const int64 start = queries.starts[query];
    const int size = queries.starts[query + 1] - start;
    const float64 norm = queries.norms[query];
    const float64 *scores = all_scores + start, *gains = queries.gains + start;
    FOR_EACH_IN_WARP(row, size) {
      float64& term = out[start + row] = norm ? 0 : 1.0 / size;
      if (!gains[row]) continue;
      int n_above = 0, n_down_to = 0, n_relevant = 0;
      for (int other = 0; other < size; other++) {
        n_above += scores[other] > scores[row];
        n_down_to += scores[other] >= scores[row];
        n_relevant += scores[other] >= scores[row] && gains[other] > 0;
      }
      const float64* cumulative = queries.cumulative_discounts;
      const float64 discount =
          (cumulative[n_down_to] - cumulative[n_above]) / (n_down_to - n_above);
      term = queries.metric == MAP ? float64(n_relevant) / n_down_to : gains[row] * discount;
      term *= norm;
    }
  }
}
